"""What each float step does to intervals."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.arithmetic.rounding import odd_sum, ties_away
from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ir.evaluators.intervals.functions import function
from refimpl.ir.evaluators.intervals.landing import Corner, flushed, is_tiny, landed
from refimpl.ir.evaluators.intervals.licence import Move, Why
from refimpl.ir.evaluators.intervals.values import (
    QUIET,
    SIGNALLING,
    Interval,
    also,
    either,
    first_cause,
    greater,
    lesser,
    spanning,
)
from refimpl.ir.opcodes import Opcode

_EVERYWHERE, _NOWHERE = np.ones(1, bool), np.zeros(1, bool)


def step(move: Move, *operands: Interval) -> Interval:
    """All that a device may return for a step that takes and gives floats."""
    licence, opcode = move.licence, move.operation.opcode
    entry = partial(_TABLE[opcode], move)
    result = entry(*operands)
    # Each operand that may be read as a zero is tried as one, alone and with the others.
    zeroed = [] if opcode is Opcode.COPYSIGN else [may_be_zeroed(move, x) for x in operands]
    which = [n for n, where in enumerate(zeroed) if where.any()]
    for chosen in (c for n in range(len(which)) for c in itertools.combinations(which, n + 1)):
        where = reduce(np.logical_and, (zeroed[n] for n in chosen))
        zero = Interval(np.array([-0.0]), np.array([0.0]))
        result = also(
            result, where, entry, [zero if n in chosen else x for n, x in enumerate(operands)]
        )
    if licence.any_zero:
        result = result.with_zeros(result.holds_zero)
    own = Interval(result.low, result.high, cause=first_cause(x.cause for x in operands))
    if licence.is_unbounded:
        own = own.anything(_EVERYWHERE, partial(move.number_of, Why.UNPROMISED))
    not_finite = partial(move.number_of, Why.NOT_FINITE)
    if licence.finite_only:
        own = own.anything(reduce(np.logical_or, (x.is_unusual for x in operands)), not_finite)
    result = result._replace(cause=first_cause((own.cause, result.cause)))
    return result.anything(result.is_unusual, not_finite) if licence.finite_only else result


def may_be_zeroed(move: Move, x: Interval) -> Array:
    """Where a device may read an operand as a zero that its interval lacks."""
    where = is_tiny(x, move.source) if move.licence.flushes_operands else _NOWHERE
    if move.licence.any_zero:
        where = where | x.holds_zero
    return np.asarray(where & ~x.holds_both_zeros & (x.cause == 0)) if where.any() else where


def _exactly(
    move: Move, exact: Callable[..., Array], rows: Sequence[Sequence[Array]], *operands: Interval
) -> Interval:
    """A step whose true value is `exact` of one of these rows of operands, at its extremes."""
    result = landed(move, [Corner(row, exact(*row)) for row in rows], _NOWHERE)
    nan = reduce(np.bitwise_or, (x.nan for x in operands), result.nan)
    return result._replace(nan=(nan != 0) * QUIET)


def _corners(*operands: Interval) -> list[tuple[Array, ...]]:
    return list(itertools.product(*(x.ends for x in operands)))


def _add(move: Move, a: Interval, b: Interval) -> Interval:
    a, b = (x.unrounded if move.licence.fuses and x.unrounded else x for x in (a, b))
    rows = _corners(a, b)
    if not (np.isinf(a.magnitude) & np.isinf(b.magnitude)).any():
        rows = [rows[0], rows[-1]][: len(rows)]
    return _exactly(move, np.add if move.fmt is F64 else odd_sum, rows, a, b)


def _negate(a: Interval) -> Interval:
    low = -a.high
    unrounded = a.unrounded and _negate(a.unrounded)
    return a._replace(low=low, high=low if a.low is a.high else -a.low, unrounded=unrounded)


def _magnitude(a: Interval) -> Interval:
    if a.low is a.high:
        return Interval(size := np.abs(a.low), size, a.nan)
    nearest = np.minimum(np.abs(a.low), np.abs(a.high))
    return Interval(np.where(a.holds_zero, 0.0, nearest), a.magnitude, a.nan)


def _times_infinity(a: Interval, b: Interval) -> Array:
    """0 * inf is NaN, wherever in its interval the zero lies."""
    return np.asarray(
        (a.holds_zero & np.isinf(b.magnitude)) | (b.holds_zero & np.isinf(a.magnitude))
    )


def _multiply(move: Move, a: Interval, b: Interval) -> Interval:
    rows = [(x, x) for x in _magnitude(a).ends] if a is b else _corners(a, b)
    result = _exactly(move, np.multiply, rows, a, b)
    result = result._replace(nan=result.nan | _times_infinity(a, b) * (a is not b) * QUIET)
    if not move.licence.fuses or "rtn" in move.licence.roundings:  # which take the product in
        return result
    exact = spanning([x * y for x, y in rows])
    if move.fmt is F64:
        exact = Interval(np.nextafter(exact.low, -np.inf), np.nextafter(exact.high, np.inf))
        is_special = (result.magnitude == 0) | np.isinf(a.magnitude) | np.isinf(b.magnitude)
        exact = either(result, is_special, exact, ~is_special)
    return result._replace(unrounded=either(result, _EVERYWHERE, exact, _EVERYWHERE))


def _multiply_add(move: Move, a: Interval, b: Interval, c: Interval) -> Interval:
    if move.operation.opcode is Opcode.MAD or move.licence.splits:
        product = _multiply(move, a, b)
        total = _add(move, product, c)
        return total._replace(cause=first_cause((product.cause, total.cause)))

    def exact(x: Array, y: Array, z: Array) -> Array:
        return Arithmetic().fma(x, y, z) if move.fmt is F64 else odd_sum(x * y, z)

    result = _exactly(move, exact, _corners(a, b, c), a, b, c)
    return result._replace(nan=result.nan | _times_infinity(a, b) * QUIET)


def _to_whole(whole: Callable[[Array], Array], move: Move, x: Interval) -> Interval:
    if move.operation.attributes.builtin != "Round":
        return spanning(list(map(whole, x.ends)))._replace(nan=(x.nan != 0) * QUIET)
    # GLSL's round() may send a tie either way.
    low, high = (
        np.where(np.abs(end - np.trunc(end)) == 0.5, way(end), whole(end))
        for end, way in ((x.low, np.floor), (x.high, np.ceil))
    )
    return Interval(low, high, x.nan)


def _extreme(
    pick: Callable[[Array, Array], Array], move: Move, a: Interval, b: Interval
) -> Interval:
    """A quiet NaN loses, a signalling one may, and of two zeros either may win."""
    result = Interval(pick(a.low, b.low), pick(a.high, b.high))
    for x, other in ((a, b), (b, a)):
        if x.nan.any():
            result = either(result, _EVERYWHERE, Interval(other.low, other.high), x.nan != 0)
    is_nan = ((a.nan != 0) & (b.nan != 0)) | ((a.nan | b.nan) & SIGNALLING != 0)
    differ = (np.signbit(a.low) != np.signbit(b.high)) | (np.signbit(b.low) != np.signbit(a.high))
    result = result._replace(nan=is_nan * QUIET).with_zeros(a.holds_zero & b.holds_zero & differ)
    return flushed(move, result, result)


def _copysign(move: Move, a: Interval, b: Interval) -> Interval:
    size, is_open = _magnitude(a), b.nan != 0
    result = either(_negate(size), np.signbit(b.low) | is_open, size, ~np.signbit(b.high) | is_open)
    return flushed(move, result, result)


def _sign_change(change: Callable[[Interval], Interval], move: Move, x: Interval) -> Interval:
    result = change(x)
    return flushed(move, result, result)


_WHOLE_NUMBERS: dict[Opcode, Callable[[Array], Array]] = {
    Opcode.FLOOR: np.floor,
    Opcode.CEIL: np.ceil,
    Opcode.TRUNC: np.trunc,
    Opcode.ROUND_EVEN: np.rint,
    Opcode.ROUND_AWAY: ties_away,
}
_TABLE: dict[Opcode, Callable[..., Interval]] = {
    Opcode.ADD: _add,
    Opcode.SUB: lambda move, a, b: _add(move, a, _negate(b)),
    Opcode.MUL: _multiply,
    Opcode.FMA: _multiply_add,
    Opcode.MAD: _multiply_add,
    Opcode.DIV: function,
    Opcode.SQRT: function,
    Opcode.CALL: function,
    **{opcode: partial(_to_whole, whole) for opcode, whole in _WHOLE_NUMBERS.items()},
    Opcode.MIN: partial(_extreme, lesser),
    Opcode.MAX: partial(_extreme, greater),
    Opcode.ABS: partial(_sign_change, _magnitude),
    Opcode.NEG: partial(_sign_change, _negate),
    Opcode.COPYSIGN: _copysign,
    Opcode.CONVERT: lambda move, x: _exactly(move, np.asarray, _corners(x), x),
    Opcode.FROM_INT: lambda move, x: _exactly(move, np.asarray, _corners(x), x),
}
