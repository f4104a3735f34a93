"""Finding a text dump's data among its titles, and splitting it into rows of cells."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from refimpl.vectors.dumps.base import Request
from refimpl.vectors.dumps.commas import protect_decimal_commas
from refimpl.vectors.dumps.words import census, is_number, split_loosely

_DELIMITERS = ";\t|,"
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


@dataclass
class Rows:
    cells: list[list[str]]
    lines: list[int]  # each row's line in the file
    header: list[str] | None


def find_rows(request: Request, text: str, comments: list[str], notes: list[str]) -> Rows:
    every = text.split("\n")
    # A lone "" is not a blank row: it is how pandas writes a NaN.
    numbers = [n for n, line in enumerate(every, 1) if line.strip(' \t\f,;|"[]{}') or line == '""']
    lines = [every[number - 1].lstrip(" ") for number in numbers]
    sample = _typical_lines(request, lines)
    usual = census(sample[0])
    first = _count_titles(lines, usual)
    last = len(lines) - _count_titles(lines[: -_MAX_TITLES - 1 : -1], usual)
    if first >= last:
        raise request.error("cannot find where the numbers start")
    if lines[first].lstrip()[0] in ",;" and lines[first + 1 : last]:
        # pandas names unnamed columns 0, 1, ... and leaves the index's name empty.
        first += re.fullmatch(r"\s*[,;]0(?:[,;]\d+)*\s*", lines[first]) is not None

    delimiter = next((mark for mark in _DELIMITERS if mark in sample[0].strip(" ")), None)
    header_at = _header_line(request, lines[:first], sample[0], delimiter)
    if header_at is not None and delimiter:
        # Under a header, a row with numbers is data however many words it has.
        first = next((n for n in range(header_at + 1, first) if "n" in census(lines[n])), first)
        while last < len(lines) and _is_wordy_row(lines[last], sample[0], delimiter):
            last += 1
    for at in [*range(first), *range(last, len(lines))]:
        if _FRACTIONS_AT_END.search(lines[at][-200:]) and (header_at is None or at > header_at):
            raise request.error("values share this line with words; separate them", numbers[at])
    skipped = [n for n in [*range(first), *range(last, len(lines))] if n != header_at]
    if skipped:
        notes.append(
            f"{request.path}: skipped {len(skipped)} line{'s' * (len(skipped) > 1)} of text, "
            f"starting with line {numbers[skipped[0]]}, {lines[skipped[0]].strip()[:40]!r}."
        )

    body = protect_decimal_commas(request, lines[first:last], sample, lines[:first])
    body, numbers = _without_indices(request, body, numbers[first:last], notes)
    cells, delimiter = _split(request, body, numbers, has_header=header_at is not None)
    if header_at is not None:
        return Rows(cells, numbers, _fields(lines[header_at], delimiter))
    named = (_fields(comment, delimiter) for comment in reversed(comments))
    fitting = (f for f in named if len(f) == len(cells[0]) and any(map(request.recognises, f)))
    return Rows(cells, numbers, next(fitting, None))


def _typical_lines(request: Request, lines: list[str]) -> list[str]:
    """The starts of some lines that have the mix of words and numbers that most values are in."""
    spread = lines[:: max(1, len(lines) // _SAMPLED)]
    kinds = [census(line) for line in spread]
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


def _count_titles(lines: list[str], usual: str) -> int:
    count = 0
    for at, line in enumerate(lines[:_MAX_TITLES]):
        if _outline(census(line)) == _outline(usual):
            break
        if line != '""':  # beside the data it is an empty cell, and among titles a blank row
            count = at + 1
    return count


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
        if any(map(is_number, named)) and names[:2] != ["", "0"]:
            continue
        values = len([cell for cell in _fields(typical, delimiter) if cell])
        if named and len(named) in (values, values - 1):
            known = any(map(request.recognises, names))
            if known or len(named) == values or not names[0]:
                fitting.append((at, known))
    return max(fitting, key=lambda each: (each[1], each[0]))[0] if fitting else None


def _is_wordy_row(line: str, typical: str, delimiter: str) -> bool:
    kinds = census(line)
    same_width = len(_fields(line, delimiter)) == len(_fields(typical, delimiter))
    return same_width and "n" in kinds and kinds[0] == census(typical)[0]


def _fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return split_loosely(re.sub(r"(?<=\w) ?\([^()]{0,20}\)", "", line[:20_000]))
    reader = csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=delimiter != "\t")
    return [cell.strip() for cell in next(reader, [])]


def _without_indices(
    request: Request, body: list[str], numbers: list[int], notes: list[str]
) -> tuple[list[str], list[int]]:
    """Take `y[7] =` or `0010:` off each line, and put the lines in the order that these give."""
    if not (_INDEX.match(body[0]) and _INDEX.match(body[-1])):
        return body, numbers
    labels, rest = [], []
    for line, number in zip(body, numbers, strict=True):
        match = _INDEX.match(line)
        if match is None:
            raise request.error(f"{line.strip()[:40]!r} lacks the index that others have", number)
        labels.append(match[1] or match[2])
        # The name stays where it tells two values on a line apart.
        rest.append(line[match.end() :] if "[" not in line[match.end() :] else line)
    problem = None
    for base in (10, 16):
        try:
            indices = np.array([int(label, base) for label in labels], np.uint64)
        except ValueError:
            continue
        order = np.argsort(indices, kind="stable")
        steps = np.diff(indices[order])
        uneven = np.flatnonzero((steps != steps[:1]) | (steps == 0))
        if uneven.size == 0:
            if (order[1:] > order[:-1]).all():
                return rest, numbers
            notes.append(f"{request.path}: put the lines in the order of their indices.")
            return [rest[at] for at in order], [numbers[at] for at in order]
        problem = problem or order[uneven[0] : uneven[0] + 2].tolist()
    before, after = problem or (0, 0)
    raise request.error(
        f"index {labels[after]} follows index {labels[before]}, so lines are missing or repeated",
        numbers[after],
    )


def _split(
    request: Request, body: list[str], numbers: list[int], *, has_header: bool
) -> tuple[list[list[str]], str | None]:
    """Cells between delimiters if this is a table, where a cell can be empty; else loose tokens."""
    text = "\n".join(body)

    def refuse(pattern: re.Pattern[str], problem: str) -> None:
        if found := pattern.search(text):
            raise request.error(problem, numbers[text.count("\n", 0, found.end())])

    if "(" in text:
        refuse(_IN_PARENTHESES, "a number in parentheses may be negative; write it with its sign")
    if "[" in text or "{" in text:
        text = _SUBSCRIPT.sub("", text).translate(_BRACKETS)
    body = text.split("\n")
    typical = body[(len(body) - 1) // 2][:2000]
    delimiter = next((mark for mark in _DELIMITERS if mark in typical.strip(" ")), None)
    if delimiter and not has_header:
        cells = _fields(typical, delimiter)
        if any(split_loosely(cell) != [cell] for cell in cells if cell):
            delimiter = None
    if delimiter is None:
        if "," in text or ";" in text:
            refuse(_EMPTY_BETWEEN, "a value is missing between two separators")
        if re.search(r"[^-+.\w\s]", text):
            return [split_loosely(line) or [""] for line in body], None
        return [line.split() for line in body], None
    if '"' in text:
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=delimiter != "\t")
        rows: list[list[str]] = []
        try:
            for row in reader:
                if reader.line_num > len(rows) + 1:
                    raise csv.Error("a quotation mark is not closed")
                rows.append(row)
        except csv.Error as error:
            raise request.error(f"not valid CSV: {error}", numbers[len(rows)]) from None
    else:
        rows = [line.split(delimiter) for line in body]
    if " " in text or (delimiter != "\t" and "\t" in text):
        rows = [[cell.strip() for cell in row] for row in rows]
    return rows, delimiter
