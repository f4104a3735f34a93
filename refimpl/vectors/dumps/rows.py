"""Finding a text dump's data among its titles, and splitting it into rows of cells."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from refimpl.bits import Array
from refimpl.vectors.dumps.commas import protect_decimal_commas
from refimpl.vectors.dumps.packed import Packed, each_line
from refimpl.vectors.dumps.request import Request
from refimpl.vectors.dumps.tokens import split_loosely

_DELIMITERS = ";\t|,"
_BETWEEN_CELLS = "\0"
_SAMPLED = 200  # lines
_MAX_TITLES = 1000  # lines above the data, and lines below it
_BRACKETS = str.maketrans("[]{}", "    ")
_INDEX = re.compile(
    r"\s*+(?:[A-Za-z_][\w.]*)?\s*+\[\s*+(\d{1,12})\s*+\](?:\s*+[:=]|\s)(?=\s*+[-+.\w])"
    r"|\s*+(?:[A-Za-z_]+ +)?((?:0x)?(?=[a-f]*\d)[0-9a-f]{1,16})\s*+:(?!\d\d:)"
)
_SUBSCRIPT = re.compile(r"(?<=[\w\]])\[[\d, ]{1,40}\]")
_EMPTY_BETWEEN = re.compile(r"[^\s,;][ \t]*[,;][ \t]*[,;][ \t,;]*[^\s,;]")
_IN_PARENTHESES = re.compile(r'(?:^|[,;\t])[ "]*\([\d.\x01]+\)', re.MULTILINE)
_FRACTIONS_AT_END = re.compile(r"(?:[\s,;\[][-+]?\d+\.\d+(?:e[-+]?\d+)?[,;\]]?){2}\s*$")


class Lines(Packed):
    """The lines of a text that are not blank, and their `numbers` in it."""

    def __init__(self, text: str) -> None:
        numbers = array("i")

        def filled() -> Iterator[str]:
            for number, line in enumerate(each_line(text), 1):
                # A lone "" is not a blank row: it is how pandas writes a NaN.
                if line.strip(' \t\f,;|"[]{}') or line == '""':
                    numbers.append(number)
                    yield line.lstrip(" ")

        super().__init__(filled())
        self.numbers = np.asarray(numbers)

    def reorder(self, order: Array) -> None:
        self.keep(map(list(self).__getitem__, order))
        self.numbers = self.numbers[order]


@dataclass(frozen=True)
class Rows:
    lines: Lines  # each with a mark between its cells
    header: list[str] | None
    stray: int | None  # a line that was skipped as text, though it starts like a row

    def __iter__(self) -> Iterator[list[str]]:
        return (row.split(_BETWEEN_CELLS) for row in self.lines)

    def __getitem__(self, at: int) -> list[str]:
        return self.lines[at].split(_BETWEEN_CELLS)

    def column(self, at: int) -> Iterator[str]:
        return (row[at] if at < len(row) else "" for row in self)


def find_rows(request: Request, lines: Lines, comments: list[str]) -> Rows:
    """Leave in `lines` just the data, split into cells."""
    numbers = lines.numbers
    sample = _typical_lines(request, lines)
    usual = request.census(sample[0])
    everywhere = range(len(lines))
    first = _count_titles(request, lines, everywhere, usual)
    last = len(lines) - _count_titles(request, lines, everywhere[::-1], usual)
    if first >= last:
        raise request.error("cannot find where the numbers start")
    if lines[first].lstrip()[0] in ",;" and first + 1 < last:
        # pandas names unnamed columns 0, 1, ... and leaves the index's name empty.
        first += re.fullmatch(r"\s*[,;]0(?:[,;]\d+)*\s*", lines[first]) is not None

    delimiter = next((mark for mark in _DELIMITERS if mark in sample[0].strip(" ")), None)
    header_at = _header_line(request, list(islice(lines, first)), sample[0], delimiter)
    if header_at is not None and delimiter:
        # Under a header, a row with numbers is data however many words it has.
        first = next(
            (n for n in range(header_at + 1, first) if "n" in request.census(lines[n])), first
        )
        while last < len(lines) and _is_wordy_row(request, lines[last], sample[0], delimiter):
            last += 1
    skipped = [at for at in [*range(first), *range(last, len(lines))] if at != header_at]
    stray = None
    for at in skipped:
        if header_at is None or at > header_at:
            if _FRACTIONS_AT_END.search(lines[at][-200:]):
                raise request.error("values share this line with words; separate them", numbers[at])
            if not stray and _labels(request, lines[at], delimiter) == _labels(
                request, sample[0], delimiter
            ):
                stray = numbers[at]
    if skipped:
        request.note(
            f"skipped {len(skipped)} line{'s' * (len(skipped) > 1)} of text, "
            f"starting with line {numbers[skipped[0]]}, {lines[skipped[0]].strip()[:40]!r}"
        )

    titles = list(islice(lines, first))
    lines.keep(islice(lines, first, last))
    lines.numbers = numbers[first:last]
    protect_decimal_commas(request, lines, sample, titles)
    _remove_indices(request, lines)
    delimiter = _split(request, lines, has_header=header_at is not None)
    if header_at is not None:
        return Rows(lines, _fields(titles[header_at], delimiter), stray)
    width = lines[0].count(_BETWEEN_CELLS) + 1
    named = (_fields(comment, delimiter) for comment in reversed(comments))
    fitting = (f for f in named if len(f) == width and any(map(request.recognises, f)))
    return Rows(lines, next(fitting, None), stray)


def _typical_lines(request: Request, lines: Packed) -> list[str]:
    """The starts of some lines that have the mix of words and numbers that most values are in."""
    spread = lines.spread(_SAMPLED)
    kinds = [request.census(line) for line in spread]
    votes: Counter[str] = Counter()
    for kind in kinds:
        votes[_outline(kind)] += kind.count("n") * (1 if "w" in kind else 4)
    if not +votes:
        found = f"; it starts with {lines[0].strip()[:40]!r}" if lines else ""
        raise request.error(f"the file has no numbers in it, so the dump is empty{found}")
    ((winner, _),) = votes.most_common(1)
    return [line[:2000] for line, k in zip(spread, kinds, strict=True) if _outline(k) == winner]


def _outline(kinds: str) -> str:
    return re.sub("n+", "n", kinds)


def _count_titles(request: Request, lines: Packed, inwards: Sequence[int], usual: str) -> int:
    count = 0
    for at, line in enumerate(lines[each] for each in inwards[:_MAX_TITLES]):
        if _outline(request.census(line)) == _outline(usual):
            break
        if line != '""':  # beside the data it is an empty cell, and among titles a blank row
            count = at + 1
    return count


def _labels(request: Request, line: str, delimiter: str | None) -> list[str] | None:
    """The cells before a line's first number, if it has one."""
    cells = _fields(line, delimiter)
    numeric = (at for at, cell in enumerate(cells) if " " not in cell and request.is_number(cell))
    return next((cells[:at] for at in numeric), None)


def _header_line(
    request: Request, titles: list[str], typical: str, delimiter: str | None
) -> int | None:
    """Which of the titles names the columns: one with a known name, or else the last that fits."""
    fitting = []
    for at, line in enumerate(titles):
        names = _fields(line, delimiter)
        named = [name for name in names if name]
        if delimiter and delimiter not in line:
            # The typical line's only delimiter may be a decimal comma.
            if any(map(request.recognises, names)):
                fitting.append((at, True))
            continue
        if any(map(request.is_number, named)) and names[:2] != ["", "0"]:
            continue
        values = len([cell for cell in _fields(typical, delimiter) if cell])
        if len(named) > values and sum(map(request.recognises, named)) > 1:
            fitting.append((at, True))  # some of its columns are empty
        elif named and len(named) in (values, values - 1):
            known = any(map(request.recognises, names))
            if known or len(named) == values or not names[0]:
                fitting.append((at, known))
    return max(fitting, key=lambda each: (each[1], each[0]))[0] if fitting else None


def _is_wordy_row(request: Request, line: str, typical: str, delimiter: str) -> bool:
    kinds = request.census(line)
    same_width = len(_fields(line, delimiter)) == len(_fields(typical, delimiter))
    return same_width and "n" in kinds and kinds[0] == request.census(typical)[0]


def _fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return split_loosely(re.sub(r"(?<=\w) ?\([^()]{0,20}\)", "", line[:20_000]))
    reader = csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=delimiter != "\t")
    return [cell.strip() for cell in next(reader, [])]


def _remove_indices(request: Request, body: Lines) -> None:
    """Take `y[7] =` or `0010:` off each line, and put the lines in the order that these give."""
    if not (_INDEX.match(body[0]) and _INDEX.match(body[-1])):
        return

    def label(line: str, number: int) -> str:
        if match := _INDEX.match(line):
            return match[1] or match[2]
        raise request.error(f"{line.strip()[:40]!r} lacks the index that others have", number)

    def rest(line: str) -> str:
        after = _INDEX.sub("", line, count=1)
        return line if "[" in after else after  # a name stays if it tells two values apart

    labels = Packed(map(label, body, body.numbers))
    body.keep(map(rest, body))
    problem = None
    for base in (10, 16):
        try:
            indices = np.fromiter((int(each, base) for each in labels), np.uint64)
        except ValueError:
            continue
        order = np.argsort(indices, kind="stable")
        steps = np.diff(indices[order])
        uneven = np.flatnonzero((steps != steps[:1]) | (steps == 0))
        if uneven.size == 0:
            if (order[1:] < order[:-1]).any():
                request.note("put the lines in the order of their indices")
                body.reorder(order)
            return
        problem = problem or order[uneven[0] : uneven[0] + 2].tolist()
    before, after = problem or (0, 0)
    raise request.error(
        f"index {labels[after]} follows index {labels[before]}, so lines are missing or repeated",
        body.numbers[after],
    )


def _split(request: Request, body: Lines, *, has_header: bool) -> str | None:
    """Split each line into cells. Returns the delimiter of a table, where a cell can be empty."""

    def refuse(pattern: re.Pattern[str], problem: str) -> None:
        if (at := body.find(pattern)) is not None:
            raise request.error(problem, body.numbers[at])

    if body.has("("):
        refuse(_IN_PARENTHESES, "a number in parentheses may be negative; write it with its sign")
    if body.has("[") or body.has("{"):
        body.edit(lambda block: _SUBSCRIPT.sub("", block).translate(_BRACKETS))
    typical = body[(len(body) - 1) // 2][:2000]
    delimiter = next((mark for mark in _DELIMITERS if mark in typical.strip(" ")), None)
    if delimiter and not has_header:
        cells = _fields(typical, delimiter)
        if any(split_loosely(cell) != [cell] for cell in cells if cell):
            delimiter = None
    rows: Iterator[list[str]]
    if delimiter is None:
        if body.has(",") or body.has(";"):
            refuse(_EMPTY_BETWEEN, "a value is missing between two separators")
        rows = map(split_loosely if body.matches(r"[^-+.\w\s]") else str.split, body)
    elif body.has('"'):
        rows = _quoted_rows(request, body, delimiter)
    else:
        rows = (line.split(delimiter) for line in body)
    body.keep(_BETWEEN_CELLS.join(map(str.strip, row)) for row in rows)
    return delimiter


def _quoted_rows(request: Request, body: Lines, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    done = 0
    try:
        for row in reader:
            if reader.line_num > done + 1:
                raise csv.Error("a quotation mark is not closed")
            done += 1
            yield row
    except csv.Error as error:
        raise request.error(f"not valid CSV: {error}", body.numbers[done]) from None
