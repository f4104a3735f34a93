"""The heart of the special-function unit: a row of a table, and a fixed-point quadratic.

The design is Oberman and Siu's (ARITH-17, 2005), and envytools first described the squarer. The
rows in tables.json were fitted to an H200's outputs.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from refimpl.formats import F32, F64
from refimpl.ir.expression import Expr, lookup

OFFSET_BITS = 17
I32, _U16 = np.dtype(np.int32), np.dtype(np.uint16)


@cache
def _tables() -> Any:
    return json.loads((files(__package__) / "tables.json").read_bytes())


def square(t: Expr) -> Expr:
    """The squarer drops every partial product below column 18, and then one more bit.

    That leaves all of the high part's square, some of the cross terms, and none of the low part's.
    """
    high, low = (t >> 9).resize(_U16), (t & 0x1FF).resize(_U16)
    cross = ((high >> i & 1) * (low >> 9 - i) for i in range(1, 8))
    return sum(cross, high * high >> 1).resize(I32)


def _coefficients(rows: list[list[int]], row: Expr) -> tuple[Expr, Expr, Expr]:
    """A row is one word, so that it takes one look-up: 27 bits of c0, 20 of c1 and 17 of c2."""
    c0, c1, c2 = np.array(rows, np.int64).T
    word = lookup(c0 << 37 | c1 % 2**20 << 17 | c2 % 2**17, row).bits
    return (word >> 37).resize(I32), (word >> 5).resize(I32) >> 12, word.resize(I32) << 15 >> 15


def quadratic(name: str, row: Expr, t: Expr, bits: int = OFFSET_BITS) -> Expr:
    """c0 + c1·t + c2·t², for an offset `t` of so many bits.

    The sum has up to 42 bits. So each term is cut at bit 12, and the parts are added in 32 bits.
    """
    table = _tables()[name]
    c0, c1, c2 = _coefficients(table["rows"], row)
    curve, shift = c2 * square(t << OFFSET_BITS - bits), table["c2_shift"]
    high = (c0 << table["c0_shift"] - 12) + c1 * (t >> 12) + (curve >> 12 - shift)
    low = c1 * (t & 0xFFF) + (curve << shift & 0xFFF) + table["bias"]
    total: Expr = (high.to(F64.dtype) * 2.0**12 + low.to(F64.dtype)) * 2.0 ** -table["scale"]
    return total


def truncated(value: Expr) -> Expr:
    """Its first 24 bits, as an f32. A table's bias is the only rounding."""
    dropped = F64.precision - F32.precision
    return (value.bits >> dropped << dropped).view(F64.dtype).to(F32.dtype)


def interpolated(name: str, position: Expr, bits: int = OFFSET_BITS) -> Expr:
    """The table's value at a position, whose low `bits` are the offset and the rest the row."""
    return truncated(quadratic(name, position >> bits, position & (1 << bits) - 1, bits))
