"""A table as hex text, CSV or npz, and the choice among the formats."""

from pathlib import Path

import numpy as np

from refimpl.arithmetic import BLOCK, widen
from refimpl.errors import InputError, unknown
from refimpl.exporting import csource
from refimpl.exporting.calls import RunnerCall
from refimpl.exporting.table import LEGEND, Table
from refimpl.files import atomic_file, explained
from refimpl.vectors import manifest

FORMATS = ("c", "hex", "csv", "npz")


def check_target(path: Path, kind: str, prefix: str) -> None:
    """Refuse what would fail, or would destroy something, before any work is done."""
    if kind not in FORMATS:
        raise unknown("export format", kind, FORMATS)
    with explained("write", path):
        if kind == "c":
            csource.check_target(path, prefix)
        elif path.is_dir():
            raise InputError(f"{path} is a folder; name a file, such as {path / f'vectors.{kind}'}")
    manifest.refuse_member(path)


def write_export(
    table: Table, path: Path, kind: str, prefix: str, call: RunnerCall | None
) -> list[Path]:
    """Write the table, and return the files that hold it."""
    if kind == "c":
        return csource.write_c(table, path, prefix, call)
    {"hex": _hex, "csv": _csv, "npz": _npz}[kind](table, path)
    return [path]


def _hex(table: Table, path: Path) -> None:
    """Words of one width, so that a single `$readmemh` loads them all."""
    columns, size = table.columns(), table.flags.size
    fmt = max(table.vectors.files().values(), key=lambda each: each.size)
    comments = [
        f"Written by refimpl export. {table.about()}",
        *LEGEND,
        f"reg [{fmt.width - 1}:0] vectors [0:{len(columns) * size - 1}];"
        f" has {len(columns)} words for each of {size} places:",
        " ".join(columns),
    ]
    row = " ".join([f"%0{2 * fmt.size}x"] * len(columns)) + "\n"
    _write_rows(path, "".join(f"// {line}\n" for line in comments), row, [*columns.values()])


def _csv(table: Table, path: Path) -> None:
    """Bit patterns, then the inputs and the expected output again as decimals, for people."""
    bits, vectors = table.columns(), table.vectors
    names = ["index", *bits]
    cells = ["%d", *(f"0x%0{2 * column.itemsize}x" for column in bits.values())]
    cells[-1] = "%d"
    columns = [np.arange(table.flags.size), *bits.values()]
    buffers = [*table.inputs, vectors.expected]
    for (name, fmt), buffer in zip(vectors.files().items(), buffers, strict=True):
        names.append(f"{Path(name).stem}_value")
        cells.append("%.17g" if fmt.size == 8 else "%.9g" if fmt.is_float else "%d")
        columns.append(widen(buffer))
    _write_rows(path, ",".join(names) + "\n", ",".join(cells) + "\n", columns)


def _npz(table: Table, path: Path) -> None:
    arrays = table.columns() | table.operands()
    arrays |= {"format": np.array(table.format), "about": np.array(table.about())}
    with atomic_file(path) as stream:
        np.savez_compressed(stream, **arrays)  # type: ignore[arg-type]


def _write_rows(path: Path, heading: str, row: str, columns: list[np.ndarray]) -> None:
    with atomic_file(path) as stream:
        stream.write(heading.encode())
        for start in range(0, columns[0].size, BLOCK):
            rows = zip(*(column[start : start + BLOCK].tolist() for column in columns), strict=True)
            stream.write("".join(row % cells for cells in rows).encode())
