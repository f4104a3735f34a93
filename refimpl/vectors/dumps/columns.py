"""Which of a text dump's cells are the values. Where lines break is no shape, so they are flat."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from refimpl.vectors.dumps.base import Request
from refimpl.vectors.dumps.rows import Rows
from refimpl.vectors.dumps.words import is_number

ALL = "all"  # as a column: every one that holds values, row by row

_WIDEST_TABLE = 64  # a longer row is a list of values, perhaps after a label
_INDEX_NAMES = ("", "#", "i", "id", "idx", "index", "n", "no", "no.", "row", "unnamed: 0")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?: \d{3})+(?:[.\x01]\d+)?")


@dataclass(frozen=True)
class Cells:
    tokens: list[str]
    line_of: Callable[[int], int]  # from a token's position


def choose_cells(request: Request, rows: Rows, notes: list[str]) -> Cells:
    cells = [row if row[-1] or len(row) == 1 else _trimmed(row) for row in rows.cells]
    widths = np.fromiter(map(len, cells), np.intp, len(cells))
    width = int(widths.max())
    header = _trimmed(rows.header) if rows.header else None
    if header and len(header) == width - 1 and _index_order([r[0] for r in cells], named=True):
        header = ["", *header]  # the index has no name
    if header and len(header) == 1 < width:
        header = None  # it is a title
    if header and len(header) < width and width > 1:
        raise _ragged(request, rows, int(widths.argmax()), f"the header has {len(header)}")
    if header and len(header) > 1 and width > 1:
        width = len(header)
    elif width == 1:
        if request.column not in (None, ALL):
            request.choose(header[:1] if header else ["0"], [0], "column")
        return Cells(list(chain.from_iterable(cells)), rows.lines.__getitem__)
    elif (widths != width).any():
        if all(len(row) == width for row in rows.cells) and widths[:-1].min() < width:
            pass  # a table whose last cells are sometimes empty
        else:
            return _flattened(request, rows, cells, widths)
    for at in np.flatnonzero(widths < width):
        cells[at] = cells[at] + [""] * (width - len(cells[at]))
    if len(cells) == 1 and not header and request.column is None:
        row = cells[0][not cells[0][0] :]
        if width > _WIDEST_TABLE or "" in row or all(map(is_number, row)):
            row = row[next((at for at, cell in enumerate(row) if is_number(cell)), 0) :]
            return Cells(row, lambda _: rows.lines[0])
    flat = list(chain.from_iterable(cells))
    return _from_table(request, [flat[at::width] for at in range(width)], header, rows.lines, notes)


def _trimmed(row: list[str]) -> list[str]:
    end = len(row)
    while end > 1 and not row[end - 1]:
        end -= 1
    return row[:end]


def _ragged(request: Request, rows: Rows, at: int, others: str) -> Exception:
    found = len(_trimmed(rows.cells[at]))
    return request.error(
        f"this row has {found} cell{'s' * (found > 1)}, but {others}", rows.lines[at]
    )


def _flattened(request: Request, rows: Rows, cells: list[list[str]], widths: np.ndarray) -> Cells:
    """Values that run on from line to line."""
    odd_one = int((widths != np.median(widths)).argmax())
    if request.column not in (None, ALL):
        raise _ragged(request, rows, odd_one, "others do not, so there are no columns to choose")
    wide = np.flatnonzero(widths > widths.min())[:100].tolist()
    grouped = [at for at in wide if _GROUPED.fullmatch(" ".join(cells[at][widths.min() - 1 :]))]
    if len(grouped) == len(wide) and (widths[:-1] != widths[0]).any():
        raise _ragged(request, rows, grouped[0], "others have fewer: remove thousands separators")
    if len(cells) > 3 and [row[0] for row in cells[:3]] in (list("012"), list("123")):
        raise _ragged(request, rows, odd_one, "others of this table do not")
    if not is_number(cells[0][0]) and all(row[0] == cells[0][0] for row in cells):
        cells, widths = [row[1:] for row in cells], widths - 1  # a label, or an empty first column
    ends = np.cumsum(widths)
    return Cells(
        list(chain.from_iterable(cells)),
        lambda position: rows.lines[int(np.searchsorted(ends, position, side="right"))],
    )


def _from_table(
    request: Request,
    columns: list[list[str]],
    header: list[str] | None,
    lines: list[int],
    notes: list[str],
) -> Cells:
    names = header
    if names is None:
        columns, names = _labelled(request, columns, lines)
    numeric = [at for at, column in enumerate(columns) if _holds_numbers(column)]
    if not numeric:
        raise request.error("no column holds numbers")

    order = None
    index_name = names[numeric[0]].lower() if header else None
    if len(numeric) > 1 and (index_name is None or index_name in _INDEX_NAMES):
        order = _index_order(columns[numeric[0]], named=index_name is not None)
        if order is not None and not header and request.column is None and request.role == "input":
            raise request.error(
                f"the first column may be an index or the inputs; choose one with {request.flag}"
            )
        if order is not None or index_name is not None:
            numeric = numeric[1:]
    if order is not None and order != sorted(order):
        columns = [[column[at] for at in order] for column in columns]
        lines = [lines[at] for at in order]
        notes.append(f"{request.path}: put the rows in the order of their indices.")

    # Without names, columns that are spelt alike are one matrix.
    alike = len({names[at] for at in numeric}) == 1 and not header
    alike &= (
        len({columns[at][0].lower().startswith("0x") for at in numeric}) == 1 or len(numeric) > 3
    )
    # A table of outputs shows by its length if it is misread, but nothing checks the inputs'.
    alike &= request.role == "output" or len(numeric) != 2
    if request.column != ALL and (request.column is not None or not alike):
        if not header and len(set(names)) < len(names):
            names = [name if names.count(name) == 1 else str(n) for n, name in enumerate(names)]
        numeric = [request.choose(names, numeric, "column")]
        notes.append(f"{request.path}: took column {names[numeric[0]] or numeric[0]!r}.")
    elif order is not None:
        notes.append(f"{request.path}: took the first column as an index.")
    width = len(numeric)
    if width == 1:
        return Cells(columns[numeric[0]], lines.__getitem__)
    tokens = list(chain.from_iterable(zip(*(columns[at] for at in numeric), strict=True)))
    return Cells(tokens, lambda position: lines[position // width])


def _labelled(
    request: Request, columns: list[list[str]], lines: list[int]
) -> tuple[list[list[str]], list[str]]:
    """The columns of numbers, each named by the word before it, as in `x=1 y=2`."""
    kept, names, label = [], [], ""
    for position, column in enumerate(columns):
        if _holds_numbers(column):
            kept.append(column)
            names.append(label)
            continue
        stems = {word: word.rstrip("0123456789") for word in set(column)}
        label = stems[column[0]]
        if len(set(stems.values())) > 1:
            at = next(at for at, word in enumerate(column) if stems[word] != label)
            place = "starts with" if position == 0 else "has"
            raise request.error(
                f"this line {place} {column[at][:40]!r}, but line {lines[0]} {place} "
                f"{column[0][:40]!r}. Keep one kind of line, or give the table a header",
                lines[at],
            )
    return kept, names


def _holds_numbers(column: list[str]) -> bool:
    spread = [cell for cell in column[:: max(1, len(column) // 8)] if cell]
    spread = spread or [cell for cell in column if cell][:8]
    return bool(spread) and 2 * sum(map(is_number, spread)) >= len(spread)


def _index_order(column: list[str], *, named: bool) -> list[int] | None:
    """The rows in order, if this column counts them from 0 or 1."""
    if not all(cell.isascii() and cell.isdigit() and len(cell) < 13 for cell in column):
        return None
    indices = np.array(list(map(int, column)))
    order = np.argsort(indices, kind="stable")
    first = int(indices[order[0]])
    if first > 1 or not np.array_equal(indices[order], np.arange(first, first + len(column))):
        return None
    # A few small whole numbers are more likely data that count by chance.
    in_order = bool((np.diff(indices) == 1).all())
    return order.tolist() if named or len(column) >= (3 if in_order else 8) else None
