"""Whether a comma between digits separates two values or lies inside one."""

import re
from itertools import islice

from refimpl.vectors.dumps.packed import Packed
from refimpl.vectors.dumps.request import Request

DECIMAL_COMMA = "\x01"  # stands for a comma inside a number while a line is being split

_BETWEEN_DIGITS = re.compile(r",(?<=\d,)(?=\d)")
_QUOTED = re.compile(r'"[^"\n]*"')
_ONE_NUMBER = re.compile(r'"\s*[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*"')
_GROUPED = re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:{DECIMAL_COMMA}\d{{3}})+")
_LONG_FRACTION = re.compile(r"\s*[-+]?\d{1,3},\d{5,}")


def protect_decimal_commas(
    request: Request, body: Packed, sample: list[str], titles: list[str]
) -> None:
    """Put `DECIMAL_COMMA` for each comma of the data lines that is inside a number."""
    if not body.matches(_BETWEEN_DIGITS):
        return
    if body.has('"'):
        body.edit(lambda block: _QUOTED.sub(_protect_quoted, block))
    if not body.has(DECIMAL_COMMA) and _are_decimal(request, body, sample, titles):
        body.edit(lambda block: _BETWEEN_DIGITS.sub(DECIMAL_COMMA, block))


def restore_decimal_points(request: Request, tokens: Packed) -> None:
    """Turn the decimal commas of the chosen values into points."""
    first = tokens.find(DECIMAL_COMMA)
    if first is None:
        return
    with_comma = (token for token in tokens if DECIMAL_COMMA in token)
    example = tokens[first].replace(DECIMAL_COMMA, ",")
    if tokens.matches(r"\.\d"):
        raise request.error(
            f"the numbers have both points and commas, as in {example!r}; "
            "write them without thousands separators"
        )
    if request.encoding != "decimal-comma" and all(map(_GROUPED.fullmatch, with_comma)):
        raise request.error(
            f"the comma in {example!r} may be a decimal comma or a thousands separator. "
            "Pass --encoding decimal-comma, or write the numbers without separators"
        )
    tokens.edit(lambda block: block.replace(DECIMAL_COMMA, "."))


def _protect_quoted(match: re.Match[str]) -> str:
    return match[0].replace(",", DECIMAL_COMMA) if _ONE_NUMBER.fullmatch(match[0]) else match[0]


def _are_decimal(request: Request, body: Packed, sample: list[str], titles: list[str]) -> bool:
    if request.encoding not in (None, "exact", "raw"):
        return request.encoding == "decimal-comma"
    seen = "\n".join(sample)
    if re.search(r"(?i)0x|[a-df]\d|\d[a-df]|\d,\d[\deE+-]*,[-+\d]", seen):
        return ";" in seen and "x" not in seen
    if re.search(r"[;|]|\S\t", seen):
        return "." not in seen or re.search(r"\S *[;|\t] *\S", seen) is not None
    if re.search(r"\d\.\d", seen) or (request.fmt is not None and not request.fmt.is_float):
        return False
    if re.search(r"\d,?\s+[-+]?\d|[=:]", seen.replace("\n", "|")):
        return True
    # One comma on a line: 0,5 is a half, or two whole numbers.
    if body.matches(r"(?i),[-+in]|[fn],") or (titles and titles[-1].count(",") == 1):
        return False
    lone = any("," not in line for line in islice(body, len(body) - 1))
    if lone or body.matches(r",0\d|,\d\d+[eE][-+]"):
        return True
    if titles and titles[-1].strip(' "').isidentifier():  # one name, so one column
        return True
    starts = [line.partition(",")[0].strip() for line in islice(body, 3)]
    counts_up = starts in (list("012"), list("123"))
    if not counts_up and 2 * sum(bool(_LONG_FRACTION.match(line)) for line in sample) > len(sample):
        return True
    raise request.error(
        f"{sample[0].strip()[:40]!r} may be one number with a decimal comma, or two whole numbers. "
        "Pass --encoding decimal-comma or --encoding decimal"
    )
