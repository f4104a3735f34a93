"""Which of a text dump's cells are the values. Where lines break is no shape, so they are flat."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain, islice

import numpy as np

from refimpl.bits import Array
from refimpl.vectors.dumps.numerals import Numerals
from refimpl.vectors.dumps.packed import Packed
from refimpl.vectors.dumps.request import Request, is_usual_name
from refimpl.vectors.dumps.rows import Rows

ALL = "all"  # as a column: every one that holds values, row by row
INDEX_NAMES = ("", "#", "i", "id", "idx", "index", "n", "no", "no.", "row", "unnamed: 0")

_WIDEST_TABLE = 64  # a longer row is a list of values, perhaps after a label
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?: \d{3})+(?:[.\x01]\d+)?")


def choose_cells(request: Request, rows: Rows) -> Numerals:
    widths = np.fromiter((len(row) if row[-1] else len(_trimmed(row)) for row in rows), np.int32)
    width = int(widths.max())
    header = _trimmed(rows.header) if rows.header else None
    if header and len(header) == width - 1 and index_order(rows.column(0), named=True) is not None:
        header = ["", *header]  # the index has no name
    if header and len(header) == 1 < width:
        header = None  # it is a title
    if header and len(header) < width:
        raise _ragged(request, rows, int(widths.argmax()), f"the header has {len(header)}")
    if header and len(header) > 1:
        width = len(header)
    elif width == 1:
        name = header[0] if header else ""
        if request.column not in (None, ALL):
            request.choose("column", [name or "0"])
        return Numerals(request, Packed(rows.column(0)), rows.lines.numbers, column=name)
    elif (widths != width).any() and not _has_empty_last_cells(rows, widths):
        return _flattened(request, rows, widths)
    if widths.size == 1 and not header and request.column is None:
        row = _trimmed(rows[0])
        row = row[not row[0] :]
        if width > _WIDEST_TABLE or "" in row or all(map(request.is_number, row)):
            row = row[next((at for at, cell in enumerate(row) if request.is_number(cell)), 0) :]
            return Numerals(request, Packed(row), rows.lines.numbers, len(row))
    return _from_table(request, rows, width, header)


def index_order(column: Iterable[str], *, named: bool) -> Array | None:
    """The rows in order, if this column counts them from 0 or 1."""
    try:
        indices = np.fromiter((int(cell if cell.isdigit() else "") for cell in column), np.int32)
    except (ValueError, OverflowError):
        return None
    first = int(indices.min())
    if first > 1 or indices.max() != first + indices.size - 1:
        return None
    order = np.full(indices.size, -1, np.int32)
    order[indices - first] = np.arange(indices.size, dtype=np.int32)
    # A few small whole numbers are more likely data that count by chance.
    enough = named or indices.size >= (8 if _is_shuffled(order) else 3)
    return order if enough and order.min() == 0 else None


def _is_shuffled(order: Array) -> bool:
    return bool((order[1:] < order[:-1]).any())


def refuse_mixed_types(
    request: Request, names: list[str], column: Callable[[int], Iterable[str]]
) -> None:
    for at, name in enumerate(names):
        if name.lower() == "dtype" and len(types := sorted(set(column(at)) - {""})) > 1:
            raise request.error(
                f"its rows are of several types ({', '.join(map(repr, types[:4]))}), but a dump "
                "has one. Put each type's rows in a file of their own"
            )


def _has_empty_last_cells(rows: Rows, widths: Array) -> bool:
    width = widths.max()
    return bool(widths[:-1].min() < width) and all(len(row) == width for row in rows)


def _trimmed(row: list[str]) -> list[str]:
    end = len(row)
    while end > 1 and not row[end - 1]:
        end -= 1
    return row[:end]


def _ragged(request: Request, rows: Rows, at: int, others: str) -> Exception:
    found = len(_trimmed(rows[at]))
    return request.error(
        f"this row has {found} cell{'s' * (found > 1)}, but {others}", rows.lines.numbers[at]
    )


def _flattened(request: Request, rows: Rows, widths: Array) -> Numerals:
    """Values that run on from line to line."""
    odd_one, least = int((widths != np.median(widths)).argmax()), int(widths.min())
    if request.column not in (None, ALL):
        raise _ragged(request, rows, odd_one, "others do not, so there are no columns to choose")
    wide = np.flatnonzero(widths > least)[:100].tolist()
    grouped = [at for at in wide if _GROUPED.fullmatch(" ".join(_trimmed(rows[at])[least - 1 :]))]
    if len(grouped) == len(wide) and (widths[:-1] != widths[0]).any():
        raise _ragged(request, rows, grouped[0], "others have fewer: remove thousands separators")
    if widths.size > 3 and list(islice(rows.column(0), 3)) in (list("012"), list("123")):
        raise _ragged(request, rows, odd_one, "others of this table do not")
    label = rows[0][0]  # or an empty first column
    skipped = not request.is_number(label) and all(row[0] == label for row in rows)
    tokens = Packed(chain.from_iterable(_trimmed(row)[skipped:] for row in rows))
    return Numerals(request, tokens, rows.lines.numbers, widths - skipped)


def _from_table(request: Request, rows: Rows, width: int, header: list[str] | None) -> Numerals:
    samples = _samples(rows, width)
    if header:
        names = dict(enumerate(header))
        refuse_mixed_types(request, header, rows.column)
    else:
        names = _labelled(request, rows, samples)
    # An empty column of the usual name is the one that is meant, and is refused as empty.
    numeric = [
        at
        for at, name in names.items()
        if _are_numbers(request, samples[at])
        or (not samples[at] and is_usual_name(name, request.role))
    ]
    if not numeric:
        raise request.error("no column holds numbers")

    order = None
    index_name = names[numeric[0]].lower() if header else None
    if len(numeric) > 1 and (index_name is None or index_name in INDEX_NAMES):
        order = index_order(rows.column(numeric[0]), named=index_name is not None)
        if order is not None and not header and request.column is None and request.role == "input":
            raise request.error(
                f"the first column may be an index or the inputs; choose one with {request.flag}"
            )
        if order is not None or index_name is not None:
            numeric = numeric[1:]
    if order is not None and _is_shuffled(order):
        rows.lines.reorder(order)
        request.note("put the rows in the order of their indices")

    # Without names, columns that are spelt alike are one matrix.
    alike = len({names[at] for at in numeric}) == 1 and not header
    alike = alike and (
        len({samples[at][0].lower().startswith("0x") for at in numeric}) == 1 or len(numeric) > 3
    )
    # A table of outputs shows by its length if it is misread, but nothing checks the inputs'.
    alike &= request.role == "output" or len(numeric) != 2
    name = ""
    if request.column != ALL and (request.column is not None or not alike):
        places, shown, uses = list(names), list(names.values()), Counter(names.values())
        if not header:
            shown = [each if uses[each] == 1 else str(n) for n, each in enumerate(shown)]
        wanted = set(numeric)
        chosen = request.choose("column", shown, [n for n, at in enumerate(places) if at in wanted])
        numeric, name = [places[chosen]], shown[chosen] or str(chosen)
        request.note(f"took column {shown[chosen] or chosen!r}")
        if not samples[numeric[0]]:
            raise request.error(
                f"the column {name!r}, which should hold the {request.role}s, is empty"
            )
        # Inputs and outputs would both lose such a row, so no length would show it.
        if rows.stray:
            raise request.error(
                "this line starts like a row of the table, but lacks a number that the others "
                "have. If it is no row, put # before it",
                rows.stray,
            )
    elif order is not None:
        request.note("took the first column as an index")
    tokens = Packed(row[at] if at < len(row) else "" for row in rows for at in numeric)
    return Numerals(request, tokens, rows.lines.numbers, len(numeric), name)


def _samples(rows: Rows, width: int) -> list[list[str]]:
    """A few of each column's cells that are not empty."""
    count = len(rows.lines)
    samples: list[list[str]] = [[] for _ in range(width)]
    for row in (rows[at] for at in range(0, count, max(1, count // 8))):
        for sample, cell in zip(samples, row, strict=False):
            sample += [cell] if cell else []
    if not all(samples):
        for row in rows:
            for sample, cell in zip(samples, row, strict=False):
                sample += [cell] if cell and not sample else []
    return samples


def _are_numbers(request: Request, sample: list[str]) -> bool:
    return bool(sample) and 2 * sum(map(request.is_number, sample)) >= len(sample)


def _labelled(request: Request, rows: Rows, samples: list[list[str]]) -> dict[int, str]:
    """The columns of numbers, each named by the word before it, as in `x=1 y=2`."""
    names, labels, label, first = {}, {}, "", rows[0]
    for at, sample in enumerate(samples):
        if _are_numbers(request, sample):
            names[at] = label
        else:
            label = labels[at] = first[at].rstrip("0123456789")
    for line, row in zip(rows.lines.numbers, rows if labels else (), strict=False):
        for at, label in labels.items():
            if row[at].rstrip("0123456789") != label:
                place = "starts with" if at == 0 else "has"
                raise request.error(
                    f"this line {place} {row[at][:40]!r}, but line {rows.lines.numbers[0]} {place} "
                    f"{first[at][:40]!r}. Keep one kind of line, or give the table a header",
                    line,
                )
    return names
