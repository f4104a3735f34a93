"""Sorting the elements of an op with several operands into a bounded number of cells.

A cell holds elements that are alike in each operand's sign, band of magnitudes and parity, in how
the operands compare, and in the kind of true result. Checkpoints store cells by number, so all of
this is part of their format 3.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.formats import F64, Format
from refimpl.judge.buckets import Buckets
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED
from refimpl.judge.measure import Block
from refimpl.ops import Op
from refimpl.ops.catalogue import FIRST_RELEASE

_CODES = 32


class Parity(IntEnum):
    FRACTIONAL = 0  # or not finite
    EVEN = 1
    ODD = 2


class Ratio(IntEnum):
    """|a| against |b|; for three operands, |a * b| against |c|."""

    FAR_BELOW = 0  # by a factor of 2^precision or more
    BELOW = 1
    JUST_BELOW = 2  # within `closeness`
    EQUAL = 3
    JUST_ABOVE = 4
    ABOVE = 5
    FAR_ABOVE = 6
    OVERFLOWS = 7  # their quotient is beyond a float type
    UNORDERED = 8


class Magnitude(IntEnum):
    """Of the true result, in the output type."""

    ZERO = 0
    VANISHING = 1  # it rounds to zero
    SUBNORMAL = 2
    ORDINARY = 3
    BEYOND = 4  # finite, but out of range
    INFINITE = 5
    NAN = 6


class Cells(NamedTuple):
    """A table of counts, decoded. The first four have a row for each operand."""

    places: Array  # among the bands of both signs, in the order of the values
    parities: Array
    lows: Array  # the least and the greatest value that was counted, in float64
    highs: Array
    ratios: Array
    results: Array
    codes: Array  # the kind of failure, or 0
    counts: Array


def is_comparison(op: Op) -> bool:
    """Whether it is one of the six, whose cases, ranges and sweeps go by the first operand."""
    return op.arity == 2 and op.name in FIRST_RELEASE


def closeness(fmt: Format) -> int:
    """Two magnitudes are close if they differ by no more than one part in so many."""
    return 1 << max(3, (fmt.precision or fmt.width) // 3)


def farness(fmt: Format) -> int:
    """The exponent of the ratio at which the lesser of two magnitudes is lost beside the other."""
    return fmt.precision or fmt.width // 2


@cache
def band_starts(fmt: Format, arity: int) -> Array:
    """The least magnitude in each band. Zero and one are bands, and so are infinity and NaN."""
    if fmt.is_float:
        low, high, p = fmt.emin, fmt.emax, fmt.precision
        exponents = {low, low // 2, -p, 0, p, (high + 1) // 2}
        if arity == 2:
            exponents |= {low + 1, low + p, -14, -8, -4, -2, -1, p - 1, 16, 31, high - 1, high}
            exponents |= {*range(9), *range(-high - 1, high, high // 8 + 1 if high > 15 else 1)}
        others = [fmt.smallest_subnormal, 1 + 2.0**-fmt.fraction_bits, np.nan]
        others += [np.inf] * fmt.has_infinity
    else:
        low, high, others = 0, fmt.width - 1, []
        exponents = {*range(0, high, 1 if arity == 2 else fmt.width // 4), 1, high}
    powers = [2.0**exponent for exponent in exponents if low <= exponent <= high]
    return np.unique([0.0, *others, *powers])


@np.errstate(all="ignore")
def cells_of(block: Block) -> Array:
    """Each element's cell."""
    fmt, arity = block.conditions.storage, len(block.inputs)
    cells = np.zeros(block.output.size, np.int32)
    for x in block.inputs:
        cells *= _level_count(fmt, arity)
        cells += (
            _level_table(fmt, arity).take(as_uint(x)) if fmt.size < 4 else _levels(x, fmt, arity)
        )
    return np.asarray((cells * len(Ratio) + _ratios(block)) * len(Magnitude) + _results(block))


def count_cells(block: Block, cells: Array, codes: Array) -> Buckets:
    """The elements that a rule checked, by cell and kind of failure, for a table to `add`."""
    keys, fmt = cells * _CODES, block.conditions.storage
    ranks = np.stack([fmt.rank(x) for x in block.inputs])
    if codes.max() > LAST_CHECKED:
        failed = codes >= FIRST_FAILURE
        checked = np.flatnonzero(failed | (codes <= LAST_CHECKED))
        keys, ranks = (keys + codes * failed)[checked], ranks.take(checked, axis=1)
    if not keys.size:
        return Buckets()
    # In a sweep, neighbours mostly share a cell. That leaves little to sort.
    starts = np.r_[0, np.flatnonzero(keys[1:] != keys[:-1]) + 1]
    ends = (extreme.reduceat(ranks, starts, axis=1) for extreme in (np.minimum, np.maximum))
    return Buckets(keys[starts], np.diff(starts, append=keys.size), *ends)


def recoded(table: Buckets, codes: Sequence[int]) -> Buckets:
    """A stored table, whose codes are places in this list."""
    cells, places = np.divmod(table.buckets, _CODES)
    return replace(table, buckets=cells * _CODES + np.array(codes)[places])


def decode(table: Buckets, fmt: Format) -> Cells:
    arity = len(table.firsts)
    places = 2 * band_starts(fmt, arity).size
    shape = (*(places, len(Parity)) * arity, len(Ratio), len(Magnitude), _CODES)
    *levels, ratios, results, codes = np.unravel_index(table.buckets, shape)
    lows, highs = (widen(fmt.unrank(ranks)) for ranks in (table.firsts, table.lasts))
    operands = np.array(levels[::2]), np.array(levels[1::2]), lows, highs
    return Cells(*operands, ratios, results, codes, table.counts)


def _level_count(fmt: Format, arity: int) -> int:
    return int(2 * band_starts(fmt, arity).size * len(Parity))


def _levels(x: Array, fmt: Format, arity: int) -> Array:
    """The place and the parity of each value, as one number. Three operands do without parity."""
    wide, starts = widen(x), band_starts(fmt, arity)
    top = (as_uint(wide) >> F64.fraction_bits).astype(np.uint16) << 1
    bands = _band_table(fmt, arity)[top | (as_uint(wide) & F64.fraction_mask != 0)]
    negative = (as_uint(x) >= fmt.sign_mask) & (fmt.lowest < 0)
    levels = np.where(negative, starts.size - 1 - bands, starts.size + bands) * len(Parity)
    if arity == 2:
        whole = (np.trunc(wide) == wide) & np.isfinite(wide)
        levels += whole
        levels += whole & (np.trunc(wide / 2) * 2 != wide)
    return np.asarray(levels, np.int32)


@cache
def _band_table(fmt: Format, arity: int) -> Array:
    """By a float64's sign and exponent, and whether it has a fraction. Those decide its band."""
    values = F64.from_bits(np.arange(1 << 13, dtype=np.uint64) << (F64.fraction_bits - 1))
    return np.asarray(band_starts(fmt, arity).searchsorted(np.abs(values), "right") - 1, np.int32)


@cache
def _level_table(fmt: Format, arity: int) -> Array:
    return _levels(fmt.from_bits(np.arange(1 << fmt.width)), fmt, arity)


def _ratios(block: Block) -> Array:
    fmt, (first, *others) = block.conditions.storage, map(widen, block.inputs)
    top, bottom = np.abs(first * others[0] if others[1:] else first), np.abs(others[-1])
    ratio, near, far = top / bottom, 1 + 1 / closeness(fmt), 2.0 ** farness(fmt)
    ratio[top == bottom] = 1
    passed = (ratio > 1 / far, ratio >= 1 / near, ratio >= 1, ratio > 1, ratio > near, ratio >= far)
    overflows = ratio > (fmt.largest if fmt.is_float else np.inf)
    unordered: Array = np.isnan(ratio) * np.uint8(Ratio.UNORDERED)
    return _how_many(*passed, overflows) + unordered


def _results(block: Block) -> Array:
    op, fmt = block.conditions.op, block.conditions.output
    if op.is_boolean:
        return np.full(block.output.size, Magnitude.ORDINARY, np.uint8)
    if block.conditions.has_true_value:
        value, nonzero = block.truth.value, ~block.truth.is_zero
    else:
        assert op.estimate is not None
        value = op.estimate(*map(widen, block.inputs))  # before it wraps
        nonzero = value != 0
    size, beyond = np.abs(value), ~((value >= fmt.lowest) & (value <= fmt.largest))
    seen = nonzero & ~(size <= fmt.smallest_subnormal / 2)
    normal = seen & ~(size < fmt.smallest_normal)
    return _how_many(nonzero, seen, normal, beyond, ~(size < np.inf), np.isnan(size))


def _how_many(first: Array, *masks: Array) -> Array:
    return sum((mask.view(np.uint8) for mask in masks), first.view(np.uint8))
