"""The heart of the special-function unit: a row of a table, and a fixed-point quadratic.

The design is Oberman and Siu's (ARITH-17, 2005), and envytools first described the squarer. The
rows in tables.json were fitted to an H200's outputs.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32, F64
from refimpl.ir.expression import Expr, lookup

OFFSET_BITS = 17


@cache
def _tables() -> Any:
    return json.loads((files(__package__) / "tables.json").read_bytes())


@cache
def squares() -> Array:
    """The squarer's answer to each offset. It drops every partial product below column 18."""
    t = np.arange(1 << OFFSET_BITS, dtype=np.int32)
    return np.asarray(sum((t >> i & 1) * (t >> 18 - i) for i in range(OFFSET_BITS)) >> 1)


def quadratic(name: str, row: Expr, t: Expr, bits: int = OFFSET_BITS) -> Expr:
    """c0 + c1·t + c2·t², for an offset `t` of so many bits.

    The terms are fixed-point numbers of at most 42 bits, so f64 holds them and their sum exactly.
    """
    table = _tables()[name]
    (c0, c1, c2), unit = np.array(table["rows"], np.int64).T, 2.0 ** -table["scale"]
    c0, c2 = (c0 << table["c0_shift"]) + table["bias"], c2 << table["c2_shift"]
    square = lookup(squares(), t << OFFSET_BITS - bits)
    linear = lookup(c0 * unit, row) + lookup(c1 * unit, row) * t.to(F64.dtype)
    return linear + lookup(c2 * unit, row) * square.to(F64.dtype)


def truncated(value: Expr) -> Expr:
    """Its first 24 bits, as an f32. A table's bias is the only rounding."""
    dropped = F64.precision - F32.precision
    return (value.bits >> dropped << dropped).view(F64.dtype).to(F32.dtype)


def interpolated(name: str, position: Expr, bits: int = OFFSET_BITS) -> Expr:
    """The table's value at a position, whose low `bits` are the offset and the rest the row."""
    return truncated(quadratic(name, position >> bits, position & (1 << bits) - 1, bits))
