"""From a step's true values to all that a device may make of them."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import Rounding, narrow, widen
from refimpl.arithmetic.rounding import redirect, to_odd, two_sum
from refimpl.bits import Array
from refimpl.formats import F64, Format
from refimpl.ir.evaluators.intervals.licence import Move, Why
from refimpl.ir.evaluators.intervals.values import Interval, greater, lesser, spanning
from refimpl.ops import Truth
from refimpl.ops.truth import ulp_of

# Near one end, a bound may grow this much faster than the value does, as it does at a power of two.
_JUMP = 4


class Corner(NamedTuple):
    """Operands at which a step may have its least or greatest value, and that value."""

    operands: Sequence[Array]
    value: Array  # float64; exact, or rounded to odd, unless there is a `truth`
    truth: Truth | None = None
    # Removes the doubt from `value` and `truth`, wherever that could move these ends past a float.
    settle: Callable[[Array], None] | None = None


def landed(move: Move, corners: Sequence[Corner], is_point: Array) -> Interval:
    """`is_point` says where the corners are all the operands that there can be."""
    licence = move.licence
    if licence.reach is not None:
        real, result = _within_reach(move, corners, is_point)
    else:
        real = spanning([each.value for each in corners])
        exact = [widen(x.truth.nearest) if x.truth else x.value for x in corners]
        result = rounded(spanning(exact) if corners[0].truth else real, move.fmt, licence.roundings)
    if licence.finite_only:
        beyond = np.fmax(real.magnitude, result.magnitude) > move.fmt.largest
        overflows = result._replace(cause=np.zeros_like(result.cause))
        overflows = overflows.anything(beyond, partial(move.number_of, Why.OVERFLOW))
        result = result._replace(cause=np.where(beyond, overflows.cause, result.cause))
    return flushed(move, real, result)


def rounded(
    real: Interval, fmt: Format, roundings: Sequence[Rounding] = ("rtn", "rtp")
) -> Interval:
    def end(x: Array, outward: Rounding) -> list[Array]:
        ways = [outward] if outward in roundings else roundings
        return [widen(narrow(x, fmt, way)) for way in ways]

    low = reduce(lesser, end(real.low, "rtn"))
    is_one = real.low is real.high and len(roundings) == 1
    high = low if is_one else reduce(greater, end(real.high, "rtp"))
    return Interval(low, high, real.nan)


def is_tiny(x: Interval, fmt: Format) -> Array:
    """Where it may be subnormal."""
    least = fmt.smallest_normal
    return np.asarray((x.low < least) & (x.high > -least) & ((x.low != 0) | (x.high != 0)))


def flushed(move: Move, real: Interval, result: Interval) -> Interval:
    """A result counts as subnormal if it was so before it was rounded."""
    licence, least = move.licence, move.fmt.smallest_normal
    if not (licence.flushes_results or licence.must_flush):
        return result
    if licence.must_flush:
        low, high = (np.where(np.abs(x) < least, x * 0, x) for x in (result.low, result.high))
        result = result._replace(low=low, high=high)
    return result.with_zeros(is_tiny(real, move.fmt))


def _within_reach(
    move: Move, corners: Sequence[Corner], is_point: Array
) -> tuple[Interval, Interval]:
    """The real numbers within the step's bound, and the results among them."""
    reaches = [_reach(move, each, is_point) for each in corners]
    widest = [reduce(np.fmax, side) for side in zip(*reaches, strict=True)]
    lows, highs, real, is_open = [], [], [], np.zeros(1, bool)
    for corner, own in zip(corners, reaches, strict=True):
        below, above = own
        is_open = is_open | (np.isnan(below) & ~np.isnan(corner.value))
        if move.licence.lands and len(corners) > 1:
            below, above = (
                np.where(is_point, x, np.minimum(most, _JUMP * x))
                for x, most in zip(own, widest, strict=True)
            )
        elif len(corners) > 1:
            below, above = widest
        real += [corner.value - below, corner.value + above]
        if move.licence.lands:
            lows.append(_end(move, corner, -below, "rtp"))
            highs.append(_end(move, corner, above, "rtn"))
    span = Interval(reduce(np.fmin, real), reduce(np.fmax, real))
    result = Interval(reduce(lesser, lows), reduce(greater, highs)) if lows else span
    nan = reduce(np.logical_or, (np.isnan(each.value) for each in corners))
    result = result._replace(nan=nan.astype(np.uint8))
    return span, result.anything(is_open, partial(move.number_of, Why.OUTSIDE))


def _reach(move: Move, corner: Corner, is_point: Array) -> tuple[Array, Array]:
    licence, fmt, value = move.licence, move.fmt, corner.value
    assert licence.reach is not None
    truth = corner.truth
    if truth is not None:  # a hair above a power of two, the ULP is twice what it is at it
        value = np.where(truth.ulp > ulp_of(value, fmt), np.nextafter(value, 2 * value), value)
    below, above = licence.reach(corner.operands, value)
    is_fixed = np.isinf(value) & ~np.isnan(below)
    if licence.prescribed_at:
        if truth is None:
            zero, ulp = np.zeros(1), np.ones(1)
            truth = Truth(value, zero, ulp, zero, narrow(value, fmt), np.ones(1, bool))
        is_fixed |= is_point & licence.prescribed_at(corner.operands, truth)
    return np.where(is_fixed, 0.0, below), np.where(is_fixed, 0.0, above)


def _end(move: Move, corner: Corner, distance: Array, inward: Rounding) -> Array:
    """The last float within `distance` of the true value, or else the nearest to that value."""
    fmt, truth, is_upper = move.fmt, corner.truth, inward == "rtn"
    if corner.settle:
        corner.settle(corner.value + distance)
    end, rest = two_sum(corner.value, distance)
    if truth is not None:
        end, rest = two_sum(end, np.nan_to_num(rest) + truth.offset * truth.ulp)
        rest = np.where(rest == 0, np.sign(truth.offset) * (truth.offset * truth.ulp == 0), rest)
    end = np.where(np.isfinite(corner.value), end, corner.value)
    last = redirect(end, rest, inward) if fmt is F64 else narrow(to_odd(end, rest), fmt, inward)
    # An infinity stands for the first value past the range.
    past = 2.0 * 2.0**fmt.emax
    last = np.where(np.abs(end) >= past, end * np.inf, widen(last))
    if move.licence.saturates:
        stops = np.isinf(last) & np.isfinite(corner.value) & ((last < 0) == is_upper)
        last = np.where(stops, np.copysign(fmt.largest, last), last)
    nearest = widen(truth.nearest if truth else narrow(corner.value, fmt))
    return np.where(distance == 0, nearest, (greater if is_upper else lesser)(last, nearest))
