"""The grid and the count that suit a CUDA kernel, which does not declare either."""

import re
from dataclasses import replace

from refimpl.formats import Format
from refimpl.harness.interfaces.interface import Convention
from refimpl.harness.interfaces.syntax import read_exprs
from refimpl.harness.signature import Kind, Signature

UNKNOWN = "0"
_BYTES = re.compile(r"(n|num|size|total|len)?_?(in_?)?bytes", re.IGNORECASE)
_WIDEST_VECTOR = 16  # elements


def count_texts(output: Format, signature: Signature) -> dict[int, str]:
    """By position, what to pass for each number that tells the kernel where to stop."""
    if (sharing := signature.sharing) is None:
        return {}
    if sharing.row is not None:
        return {sharing.row: "shape[-1]" if sharing.loops else UNKNOWN}
    units = {position: size // output.size for position, size in sharing.counts}
    texts = {position: f"cdiv(n, {unit})" if unit > 1 else "n" for position, unit in units.items()}
    numbers = (each for each in signature.parameters or () if each.kind is Kind.VALUE)
    return texts | {each.number: "bytes" for each in numbers if _BYTES.fullmatch(each.name)}


def with_grid(
    output: Format, convention: Convention, signature: Signature
) -> tuple[Convention, int]:
    """The convention with the grid that the kernel needs, or else the width that gives that."""
    sharing = signature.sharing
    assert sharing is not None
    each, block = sharing.thread_bytes // output.size, sharing.block_bytes // output.size
    if 1 < each <= _WIDEST_VECTOR and sharing.gap == sharing.thread_bytes:
        return convention, each
    grid = None
    if not sharing.has_blocks:
        grid = "local[0]"
    elif sharing.row is not None:
        rows = (convention.args or ())[sharing.row : sharing.row + 1]
        grid = next((f"cdiv(n, {row.text}) * local[0]" for row in rows), None)
        # One long row would be left to one block, and would not show where the next one starts.
        convention = replace(convention, axes=2) if "shape" in convention.words() else convention
    elif each > 1:
        grid = f"cdiv(n, {each})"
    elif block and convention.local is not None and signature.local_size is None:
        # Blocks that are too large for the kernel's stride must not make up for it by overlapping.
        grid = f"cdiv(n, max({block}, {sharing.gap // output.size} * local[0])) * local[0]"
    elif block and block != sharing.threads:
        grid = f"cdiv(n, {block}) * {sharing.threads}"
    if grid is None or convention.grid is not None:
        return convention, 1
    return convention.with_lists({"grid": read_exprs(grid)}), 1
