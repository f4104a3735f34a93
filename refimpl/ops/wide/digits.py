"""The digits of a true value that are kept: those that the first pass and MPFR both know.

An error must not depend on which of the two found its true value, or a sweep's report would depend
on how its inputs were shared out. So the reals are cut into cells, each 2^-30 of an f64 ULP wide,
and every value in a cell is held as the cell's middle. A value on an edge stays as it is.
"""

from typing import NamedTuple

import numpy as np

from refimpl.bits import EXPBITS_DP64, Array

HAIR = 2.0**-900  # stands for an amount that has a sign but no size worth knowing
OUT_OF_REACH = 2000  # binades; beyond so many, only a value's sign is kept

_CELL = 2.0**-83
# Toward a float64 the cells halve, so that 1 ULP + 2^-40 is still seen to be more than 1 ULP.
LAST_CELL = 2.0**-117  # this one reaches the float64, and is held as a hair


class Digits(NamedTuple):
    """Within `doubt` * 2^exponent of (high + low) * 2^exponent; `high` is as `frexp` gives it."""

    high: Array
    low: Array
    exponent: Array
    doubt: Array | float = 0.0


def clamped(x: Array, least: float, most: float) -> Array:
    """As `np.clip`, which on a few lanes takes four times as long."""
    return np.asarray(np.minimum(np.maximum(x, least), most))


def cell_of(low: Array) -> tuple[Array, Array]:
    """The middle of the cell that holds each `low`, and half its width. Both are 0 for a hair."""
    size = np.abs(low)
    binade = (size.view(np.uint64) & EXPBITS_DP64).view(np.float64)
    width = clamped(binade, LAST_CELL, _CELL)
    edge = np.floor(size / width) * width
    half = width * 0.5 * ((edge != size) & (edge > 0))
    return np.copysign(np.maximum(edge + half, HAIR * (size > 0)), low), half


def kept(found: Digits) -> Digits:
    """The digits to keep of values that are in no doubt."""
    high, exponent = found.high, clamped(found.exponent, -OUT_OF_REACH, OUT_OF_REACH)
    low, doubt = cell_of(found.low)
    if (is_far := np.abs(exponent) == OUT_OF_REACH).any():
        high = np.where(is_far, np.copysign(0.5, high), high)
        low, doubt = np.where(is_far, 0.0, low), doubt * ~is_far
    return Digits(high, low, exponent, doubt)
