"""Division, roots and the library's functions, over intervals.

Each is monotonic between a few points. So its extremes lie at the ends of its operands, or at one
of those points.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import odd_quotient
from refimpl.bits import Array
from refimpl.formats import F64, I32
from refimpl.ir.evaluators.intervals.landing import Corner, landed
from refimpl.ir.evaluators.intervals.licence import Move, Why
from refimpl.ir.evaluators.intervals.values import QUIET, SIGNALLING, Interval, also
from refimpl.ops import Op, Truth, true_values
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.truth import settled, ulp_of

# Where these turn or have a pole: once in each period, at this phase.
_WAVES = {
    **dict.fromkeys(("sin", "tan"), (math.pi, math.pi / 2)),
    **dict.fromkeys(("sinpi", "tanpi"), (1.0, 0.5)),
    "cos": (math.pi, 0.0),
    "cospi": (1.0, 0.0),
}
_FAR = 2.0**24  # periods, beyond which float64 cannot place an interval in one
# These are monotonic only while this number stays the same.
_PIECES: dict[str, Callable[..., Array]] = {
    "fmod": lambda a, b: np.trunc(a / b),
    "remainder": lambda a, b: np.rint(a / b),
    "frexp": lambda x: np.frexp(x)[1] * np.sign(x),
    "tgamma": lambda x: x,
    "lgamma": lambda x: x,
}
_POWERS = ("pow", "pown", "rootn")


def function(move: Move, *operands: Interval) -> Interval:
    result = _over(move, [x.ends for x in operands], operands)
    turns = [inside for x in operands for inside, _ in _turning_points(move, x)]

    def with_turns(*some: Interval) -> Interval:
        points = [
            (*x.ends, *(np.where(at, c, x.low) for at, c in _turning_points(move, x) if at.any()))
            for x in some
        ]
        return _over(move, points, some)

    result = also(result, reduce(np.logical_or, turns), with_turns, operands)
    name, first, last = move.operation.name, operands[0], operands[-1]
    unfollowed = partial(move.number_of, Why.UNFOLLOWED)
    if name in _PIECES:
        pieces = [_PIECES[name](*x) for x in itertools.product(*(x.ends for x in operands))]
        differ = reduce(np.logical_or, (np.abs(x - pieces[0]) > 0 for x in pieces))
        result = result.anything(differ & ~(first.is_point & last.is_point), unfollowed)
    if name in _POWERS:
        result = result.anything((first.low < 0) & ~last.is_point, unfollowed)
    signals = reduce(np.bitwise_or, (x.nan for x in operands)) & SIGNALLING != 0
    return result._replace(nan=result.nan | signals * QUIET)


def _turning_points(move: Move, x: Interval) -> Iterator[tuple[Array, Array | float]]:
    """The lanes whose interval holds each, and a point at which the function has its value."""
    name = move.operation.name
    if name in _WAVES:
        period, phase = _WAVES[name]
        first = np.ceil((x.low - phase) / period)
        is_far = x.magnitude > _FAR * period
        for nth in (0, 1):
            # A pole has both signs.
            inside = (first + nth * ("tan" not in name)) * period + phase <= x.high
            side = np.where(is_far, nth, (first + nth) % 2)
            yield (inside | is_far) & ~x.is_point, phase - side * period
        return
    for zero in (-0.0, 0.0):
        yield x.holds_both_zeros & ~x.is_point, zero
    for one in (-1.0, 1.0) if name not in ("div", "sqrt", "exp", "exp2") else ():
        yield (x.low < one) & (one < x.high), one


def _over(move: Move, points: Sequence[Sequence[Array]], operands: Sequence[Interval]) -> Interval:
    is_point = reduce(np.logical_and, (x.is_point for x in operands))
    # A NaN may have a result that is a number, as in pow(NaN, 0).
    points = [
        (*own, np.where(x.nan, np.nan, x.low)) if ((x.nan != 0) & ~np.isnan(x.low)).any() else own
        for own, x in zip(points, operands, strict=True)
    ]
    corners = [
        _corner(move, np.broadcast_arrays(*each), is_point) for each in itertools.product(*points)
    ]
    return landed(move, corners, is_point)


def _corner(move: Move, xs: Sequence[Array], is_point: Array) -> Corner:
    name = move.operation.name
    if name == "div":
        return Corner(xs, xs[0] / xs[1] if move.fmt is F64 else odd_quotient(*xs))
    if name == "sqrt":
        return Corner(xs, np.sqrt(xs[0]))
    op = FUNCTIONS[name]
    if move.licence.lands:
        return _exact_corner(move, op, xs, np.broadcast_to(is_point, xs[0].shape))
    assert op.estimate is not None
    value = op.estimate(*xs)
    if name in ("exp", "exp2"):
        # float64 takes exp(1e-30) for 1, whose ULP is half that of anything above it.
        value = np.where((xs[0] > 0) & (value == 1), 1 + 2.0**-52, value)
    return Corner(xs, value)


def _exact_corner(move: Move, op: Op, xs: Sequence[Array], is_point: Array) -> Corner:
    """For one input it is as the judge has it, so that a lone built-in gets just its own bound."""
    fmt = move.fmt
    typed = [narrow(x, I32 if n == "n" else fmt) for n, x in zip(op.operands, xs, strict=True)]
    if fmt is F64:
        truth = true_values(op, typed, fmt)
        return Corner(xs, truth.value, truth)
    assert op.estimate is not None
    value, size = np.array(op.estimate(*xs)), xs[0].size
    ulp, is_open = ulp_of(value * (1 + op.margin), fmt), is_point.copy()
    truth = Truth(
        value, np.zeros(size), ulp, np.zeros(size), narrow(value, fmt), np.ones(size, bool)
    )

    def settle(end: Array) -> None:
        is_close = np.abs(end - widen(narrow(end, fmt))) < op.margin * np.abs(value)
        if (lanes := np.flatnonzero(is_close & is_open)).size:
            truth.put(lanes, settled(op, [x[lanes] for x in typed], fmt))
            is_open[lanes] = False

    settle(value)
    return Corner(xs, value, truth, settle)
