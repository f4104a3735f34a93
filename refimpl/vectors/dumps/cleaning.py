"""Taking away what surrounds the numbers in a text dump. Every line keeps its number."""

import re

from refimpl.vectors.dumps.characters import line_at
from refimpl.vectors.dumps.request import Request

_TIME = r"(?:(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d| *\d+)\.\d{3,9}(?: [+-]\d{4})? +"
_LOGCAT_FORMS = [
    re.compile(form + "(?P<message>.*)")
    for form in (
        _TIME + r"(?:\w+ +)?\d+ +\d+ [VDIWEFA] (?P<tag>[^:]{0,99}):",  # threadtime, the default
        rf"(?:{_TIME})?(?:\d+-\d+/\S+ )?[VDIWEFA]/(?P<tag>[^:(]{{1,99}})(?:\( *\d+\))?:",
        _TIME + r"\d+-\d+ +(?P<tag>\S+) +\S+ +[VDIWEFA] ",  # Android Studio
        r"[VDIWEFA]\( *(?P<tag>\d+): *\w+\)",
    )
]
_DROPPED_BY_LOGCAT = re.compile(r"(?:identical|expire) \d+ lines?")
# Neither 1.#INF nor a spreadsheet's #NUM! starts a comment.
_COMMENT = re.compile(
    r"(?:#(?<!\d\.#)(?!N/A|[A-Z/0]{3,6}[!?]|#{3,99}[ \t]{0,99}(?:$|[,;\t]))|//)(.*)"
    r"|^[ \t]*(?:%|-- )(.*)",
    re.MULTILINE,
)
_RULER = re.compile(r"^[ \t]*(?:#{4,}|sep=.)[ \t]*$", re.MULTILINE)
_NAN_DETAIL = re.compile(r"(?<=nan)\(\w{0,20}\)", re.IGNORECASE)
_VERILOG_HEX = re.compile(r"\b\d{1,2}'[hH]")
_DECLARATION = re.compile(r"^[\w \t*\[\]<>:,.]{1,200}=\s{0,200}(?=[{\[])", re.MULTILINE)
_CONSTRUCTOR = re.compile(r"(?:\b\w{1,9}\.)?\b(?:array|[tT]ensor|float\d\d|u?int\d\d?)\(")
_ATTRIBUTES = re.compile(r"\b(?:dtype|device|grad_fn|requires_grad|shape)=(?:\([\d, ]*\))?[^)\n]*")
_TIMESTAMP = re.compile(
    r"^(?:\[ *\d+\.\d{6}\]|\[?(?:[-\d]{5,10}[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?:?) (?= *[^\s,;])",
    re.MULTILINE,
)
# tanh(0.5) = 0.46, or 0.5 -> 0.46
_MAPPING = re.compile(r"^ {0,20}(?:\w+\( *([-+.\w]+) *\) *=|([-+.\w]+) +->)", re.MULTILINE)
_CUT_MAPPING = re.compile(r"^ {0,20}\w+\((?: *([-+.\w]+) *\)?)?\s*\Z", re.MULTILINE)
_OPEN_QUOTE = re.compile(r'^(?>[^"\n]*+"[^"\n]*+")*+[^"\n]*+"', re.MULTILINE)
_ADDRESS = re.compile(r"(?<!\S)@([0-9a-fA-F]{1,16})(?!\S)")
_SAMPLED_LINES = 200
_LINES_IN_A_CELL = 10


def clean(request: Request, text: str) -> tuple[str, list[str]]:
    """The text without prefixes, comments, addresses and array syntax; and its first comments."""
    text = _without_logcat(request, text)
    if '"' in text and _OPEN_QUOTE.search(text):
        text = _with_cells_on_one_line(text)
    text = _without_block_comments(request, text)
    comments = []
    if any(mark in text for mark in ("#", "//", "%", "-- ", "sep=")):
        comments = [first or second for first, second in _COMMENT.findall(text[:10_000])]
        text = _COMMENT.sub("", text)
        # Among numbers, ##### is a spreadsheet's cell that was too narrow; above them, a ruler.
        first_digit = re.search(r"^[ \t]*[-+]?\d", text, re.MULTILINE)
        top = first_digit.start() if first_digit else len(text)
        text = _RULER.sub("", text[:top]) + text[top:]
    if "(" in text:
        text = _NAN_DETAIL.sub("", text)
        text, calls = _CONSTRUCTOR.subn("", text)
        if calls:
            text = _ATTRIBUTES.sub("", text).replace(")", " ")
    if _TIMESTAMP.search(text[:10_000]):
        text = _TIMESTAMP.sub("", text)
    if _MAPPING.search(text[:10_000]):
        text = _CUT_MAPPING.sub(r"x=\1 y=", _MAPPING.sub(r"x=\1\2 y=", text))
    if "'" in text:
        text = _VERILOG_HEX.sub("0x", text)
    if "=" in text and ("{" in text or "[" in text):
        bare, declarations = _DECLARATION.subn(_newlines, text)
        if declarations == 1:
            text = bare
    if "};" in text or "];" in text:
        text = text.replace("};", "}").replace("];", "]")
    return _without_addresses(request, text), comments


def _newlines(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def _with_cells_on_one_line(text: str) -> str:
    """Join the lines of a spreadsheet's cell that has line breaks in it."""
    lines = text.split("\n")
    unpaired = [at for at, line in enumerate(lines) if line.count('"') % 2]
    for first, last in zip(unpaired[::2], unpaired[1::2], strict=False):
        if last - first < _LINES_IN_A_CELL and re.search(r'(?:^|[,;\t])"[^"]*$', lines[first]):
            lines[first : last + 1] = [" ".join(lines[first : last + 1]), *[""] * (last - first)]
    return "\n".join(lines)


def _without_block_comments(request: Request, text: str) -> str:
    kept, position = [], 0
    for opening in re.finditer(r"/\*", text):
        start = opening.start()
        if start < position or not (start == 0 or text[start - 1] in " \t\n,;{"):
            continue  # inside a comment, or part of a path such as out/*.bin
        end = text.find("*/", start + 2)
        if end < 0:
            raise request.error("the comment that starts here never ends", line_at(text, start))
        kept += [text[position:start], " " + "\n" * text.count("\n", start, end)]
        position = end + 2
    return "".join([*kept, text[position:]])


def _without_addresses(request: Request, text: str) -> str:
    """Take out `$readmemh`'s @addresses, which must leave no gap between the words."""
    if "@" not in text:
        return text
    following, position = None, 0
    for match in _ADDRESS.finditer(text):
        address = int(match[1], 16)
        if following is not None:
            following += len(text[position : match.start()].split())
            if address != following:
                raise request.error(
                    f"{match[0]} should be @{following:x}, so words are missing or repeated",
                    line_at(text, match.start()),
                )
        following, position = address, match.end()
    return _ADDRESS.sub("", text)


def _without_logcat(request: Request, text: str) -> str:
    """The messages of the one tag that prints numbers."""
    first_lines = text[:100_000].split("\n")[:_SAMPLED_LINES]
    form = next((f for f in _LOGCAT_FORMS if any(map(f.match, first_lines))), None)
    if form is None:
        return text
    lines = text.split("\n")
    matches = list(map(form.match, lines))
    by_tag: dict[str, list[str]] = {}
    for number, match in enumerate(matches, 1):
        if match:
            tag, message = match.groups()
            by_tag.setdefault(tag.strip(), []).append(message)
            if tag.startswith("chatty") and _DROPPED_BY_LOGCAT.search(message):
                raise request.error(
                    "logcat dropped repeated lines here, so values are missing. Write the dump "
                    "to a file, or print an index on each line",
                    number,
                )
    tags = [tag for tag, texts in by_tag.items() if any(_is_data(request, t) for t in texts)]
    if len(tags) != 1 and len(by_tag) > 1:
        listed = ", ".join(map(repr, (tags or list(by_tag))[:10]))
        raise request.error(
            f"cannot tell which logcat tag holds the dump: {listed}. Keep one with logcat -s TAG"
        )
    (wanted,) = tags or by_tag
    for number, (line, match) in enumerate(zip(lines, matches, strict=True), 1):
        if not match and _is_data(request, line):
            raise request.error("this line has numbers, but not the others' logcat prefix", number)
    if len(by_tag) > 1:
        request.note(f"took the lines with the logcat tag {wanted!r}")
    return "\n".join(m[2] if m and m[1].strip() == wanted else "" for m in matches)


def _is_data(request: Request, message: str) -> bool:
    kinds = request.census(message)
    return kinds.endswith("n") and kinds.count("w") <= min(kinds.count("n"), 2)
