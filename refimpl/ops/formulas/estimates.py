"""The first evaluator: float64, with a running bound on the relative error.

Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from refimpl.arithmetic.rounding import TO_WHOLE, narrow, ties_away, widen
from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ops.formulas.functions import FUNCTIONS, Function
from refimpl.ops.formulas.terms import Grid, Term

ROUNDING = 2.0**-52  # twice what one step can lose, which pays for the bounds' own roundings
SMALLER, LARGER, LOST = np.uint8(1), np.uint8(2), np.uint8(4)

_WORST = 2.0**-12  # up to here, errors add up much as if they were infinitely small
_LEAST, _MOST = F64.smallest_normal, 2.0**1023
_ALL_WHOLE = 2.0**44  # beyond this, rounding to a whole number is just one more small error


class Estimate(NamedTuple):
    """Each true value is within `error` of `value`, relatively. Zeros, infinities and NaN are true.

    That is, unless a lane has a flag. SMALLER and LARGER mark a stand-in: the true value has its
    sign, but may be any amount smaller or larger in size. LOST says that nothing is known.
    A test's `value` is boolean.
    """

    value: Array
    error: Any = 0.0  # one float for all lanes, where that will do
    flags: Array | None = None
    bits: int = F64.precision  # no exact value has more significant ones

    @property
    def is_exact(self) -> bool:
        return self.flags is None and isinstance(self.error, float) and self.error == 0

    @property
    def exact_lanes(self) -> Array:
        if self.is_exact:
            return np.ones(self.value.shape, bool)
        exact = (self.error == 0) | ~is_regular(self.value)
        return np.asarray(exact if self.flags is None else exact & (self.flags == 0))

    def has(self, flag: np.uint8) -> Array:
        return np.zeros(self.value.shape, bool) if self.flags is None else (self.flags & flag) != 0

    def take(self, lanes: Array) -> "Estimate":
        error = self.error if isinstance(self.error, float) else self.error[lanes]
        flags = None if self.flags is None else self.flags[lanes]
        return Estimate(self.value[lanes], error, flags, self.bits)

    def spread(self, size: int) -> "Estimate":
        """One lane's estimate in every lane."""
        flags = None if self.flags is None else np.full(size, self.flags[0])
        return Estimate(np.broadcast_to(self.value, size), self.error, flags, self.bits)

    def ends(self) -> tuple[Array, Array]:
        """The true value lies from the first, which is nearer to zero, to the second."""
        inner, outer = self.value * (1 - 2 * self.error), self.value * (1 + 2 * self.error)
        if self.flags is not None:
            inner = np.where(self.has(SMALLER), np.copysign(F64.smallest_subnormal, inner), inner)
            outer = np.where(self.has(LARGER), np.copysign(F64.largest, outer), outer)
        return inner, outer


def is_regular(value: Array) -> Array:
    return np.asarray(np.isfinite(value) & (value != 0))


def _union(*flags: Array | None) -> Array | None:
    given = [each for each in flags if each is not None]
    for more in given[1:]:
        given[0] = given[0] | more
    return given[0] if given else None


def _lost(*sources: Estimate) -> Array | None:
    flags = _union(*(each.flags for each in sources))
    return None if flags is None else flags & LOST


def _inverted(flags: Array | None) -> Array | None:
    """The flags of a reciprocal."""
    if flags is None:
        return None
    return np.asarray((flags & LOST) | (flags & SMALLER) * LARGER | ((flags & LARGER) != 0))


def _checked(
    value: Array, error: Any, flags: Array | None, sources: Sequence[Estimate], floor: float
) -> Estimate:
    """Lose the lanes whose error is too great. A special source gives an error of just `floor`."""
    if isinstance(error, float) and error >= _WORST:
        error = np.full(value.shape, error)
    if not isinstance(error, float) and (lanes := np.flatnonzero(~(error < _WORST))).size:
        parts = [each.take(lanes) for each in sources]
        excused = np.all([each.exact_lanes for each in parts], axis=0)
        excused |= ~np.all([np.isfinite(each.value) for each in parts], axis=0)
        error[lanes] = floor
        if not excused.all():
            flags = np.zeros(value.shape, np.uint8) if flags is None else flags.copy()
            flags[lanes[~excused]] = LOST
    if flags is not None:
        flags = flags & (is_regular(value) * (SMALLER | LARGER) | LOST) if flags.any() else None
    return Estimate(value, error, flags)


def _in_range(step: np.ufunc, p: Estimate, q: Estimate) -> tuple[Array, Array | None]:
    """The step's results, with a flagged stand-in for each that leaves float64's range."""
    try:
        with np.errstate(over="raise", under="raise"):
            return step(p.value, q.value), None
    except FloatingPointError:
        value = step(p.value, q.value)
    size, regular = np.abs(value), is_regular(p.value) & is_regular(q.value)
    small, large = regular & (size < _LEAST) & (step is not np.add), regular & (size > _MOST)
    held = np.copysign(np.clip(size, _LEAST, _MOST), value)
    return np.where(small | large, held, value), small * SMALLER | large * LARGER


def negate(u: Estimate) -> Estimate:
    return u._replace(value=-u.value)


def multiply(p: Estimate, q: Estimate) -> Estimate:
    value, flags = _in_range(np.multiply, p, q)
    bits = p.bits + q.bits - (min(p.bits, q.bits) == 1)
    error = p.error + q.error if bits <= F64.precision else p.error + (q.error + ROUNDING)
    if bits <= F64.precision and min(p.bits, q.bits) > 1 and not (p.is_exact and q.is_exact):
        error = error + ROUNDING * (error > 0)
    product = _checked(value, error, _union(flags, p.flags, q.flags), (p, q), ROUNDING)
    return product._replace(bits=min(bits, F64.precision))


def divide(p: Estimate, q: Estimate) -> Estimate:
    value, flags = _in_range(np.divide, p, q)
    flags = _union(flags, p.flags, _inverted(q.flags))
    return _checked(value, p.error + (q.error + ROUNDING), flags, (p, q), ROUNDING)


def add(p: Estimate, q: Estimate) -> Estimate:
    if is_zero(q):
        return p._replace(value=p.value + q.value)
    value, flags = _in_range(np.add, p, q)
    either = _union(p.flags, q.flags)
    is_rough = any(isinstance(each.error, float) and each.error > 0 for each in (p, q))
    if is_rough and either is None and not _cancel(p.value, q.value):
        worse = np.maximum(p.error, q.error)
        return _checked(value, worse + ROUNDING, flags, (p, q), ROUNDING)
    error: Any = ROUNDING
    if not is_rough:
        inexact = (value - p.value != q.value) | (value - q.value != p.value)
        error = ROUNDING * (inexact | ~(p.exact_lanes & q.exact_lanes))
    for each in (p, q):
        if not (isinstance(each.error, float) and each.error == 0):
            error = error + np.abs(each.value / value) * each.error
    flags = _union(flags, _lost(p, q))
    if either is not None:
        lanes = np.flatnonzero(either & (SMALLER | LARGER))
        assert flags is not None
        error[lanes], own = _sum_with_stand_in(p.take(lanes), q.take(lanes), error[lanes])
        flags[lanes] |= own
    return _checked(value, error, flags, (p, q), 0.0)


def _cancel(p: Array, q: Array) -> bool:
    """Whether any lane has opposite signs."""
    return bool(((np.minimum(p, q) < 0) & (np.maximum(p, q) > 0)).any())


def is_zero(u: Estimate) -> bool:
    """Whether it is a constant zero."""
    return u.is_exact and u.value.strides == (0,) and u.value[0] == 0


def _sum_with_stand_in(p: Estimate, q: Estimate, error: Array) -> tuple[Array, Array]:
    total, flags = np.abs(p.value + q.value), _union(p.flags, q.flags)
    assert flags is not None
    vague = (np.abs(p.value) * p.has(SMALLER) + np.abs(q.value) * q.has(SMALLER)) / total
    agree = (np.signbit(p.value) == np.signbit(q.value)) | (p.value == 0) | (q.value == 0)
    keeps_sign = agree.copy()
    for big, other in ((p, q), (q, p)):
        dominates = np.abs(big.value) > 2 * np.abs(other.value)
        keeps_sign |= dominates & ~big.has(SMALLER) & ~other.has(LARGER)
    stays_vague = agree & (vague > ROUNDING)
    flags = (flags & LARGER) | stays_vague * SMALLER | (~keeps_sign & np.isfinite(total)) * LOST
    return error + np.where(stays_vague, 0, 2 * vague) + ROUNDING, flags


def function(name: str, u: Estimate) -> Estimate:
    own, argument = FUNCTIONS[name], u.value
    flags = None if u.flags is None else u.flags & LOST
    for end, beyond in zip(own.reach, (np.less, np.greater), strict=True):
        if math.isfinite(end) and (held := beyond(argument, end)).any():
            infinite = np.flatnonzero(argument == end * math.inf)
            argument = np.maximum(argument, end) if end < 0 else np.minimum(argument, end)
            argument[infinite] = end * math.inf
            flags = _union(
                flags, held * (SMALLER if abs(own.estimate(np.array(end))) < 1 else LARGER)
            )
    value = own.estimate(argument)
    error = u.error
    if own.magnifies and not (isinstance(error, float) and error == 0):
        error = own.magnifies(argument, value) * error
    if own.underflows and (coarse := (np.abs(argument) < _LEAST) & (argument != 0)).any():
        flags = _union(flags, coarse * LOST)
    if u.flags is not None and flags is not None:
        lanes = np.flatnonzero(u.flags & (SMALLER | LARGER))
        flags[lanes] |= _at_stand_in(own, u.take(lanes), value[lanes])
    return _checked(value, error + own.margin, flags, (u,), own.margin)


def _at_stand_in(own: Function, u: Estimate, value: Array) -> Array:
    """Far enough out, the true value lies between the one at the stand-in and the limit."""
    size = np.abs(u.value)
    small, large = (u.flags == SMALLER) & (size < 2.0**-60), (u.flags == LARGER) & (size > 64)
    limit = own.estimate(np.copysign(np.where(small, 0, np.inf), u.value))
    flags = np.select(
        [np.isnan(value) | (value == limit), limit == 0, np.isinf(limit)],
        [np.uint8(0), SMALLER, LARGER],
        LOST,
    )
    return np.where(small | large, flags, LOST).astype(np.uint8)


def power(base: Estimate, exponent: Estimate) -> Estimate:
    # A C library may tell a signalling NaN from a quiet one, as in pow(NaN, 0).
    b, n = (np.where(np.isnan(each.value), np.nan, each.value) for each in (base, exponent))
    regular = is_regular(b) & is_regular(n)
    # NumPy may take a power of 0.5 for sqrt, which differs at -0 and -inf.
    value = np.power(b, np.where(regular | (n != 0.5), n, 0.25))
    binades = n * np.log2(np.abs(b))
    moved = np.abs(n) * base.error + np.abs(binades) * exponent.error
    moved = np.where(regular & ~np.isnan(value), moved, 0)
    least = np.abs(binades) * (1 - _WORST) - 2 * moved
    far = regular & ~np.isnan(value) & (least > 1000)
    value = np.where(far, np.copysign(np.where(binades > 0, 2.0**1000, 2.0**-1000), value), value)
    error = np.where(far, 0, moved) + 2.0**-48

    lost = exponent.has(SMALLER | LARGER | LOST) | (regular & np.isinf(binades) & ~far)
    near_one = ~(np.abs(np.abs(b) - 1) > 2 * base.error) | base.has(SMALLER | LARGER)
    lost |= ~np.isfinite(n) & np.isfinite(b) & near_one & ~base.exact_lanes
    if not exponent.is_exact:
        inner, outer = map(np.abs, exponent.ends())
        lost |= np.signbit(b) & ~exponent.exact_lanes & (np.ceil(inner) <= outer)
    flags = lost * LOST | far * np.where(binades > 0, LARGER, SMALLER)
    if base.flags is not None:
        flags |= np.where(n < 0, _inverted(base.flags), base.flags) * (n != 0)  # type: ignore[arg-type]
    return _checked(value, error, flags, (base, exponent), 2.0**-48)


def remainder(p: Estimate, q: Estimate) -> Estimate:
    value = np.fmod(p.value, q.value)
    if p.is_exact and q.is_exact:
        return Estimate(value, bits=max(p.bits, q.bits))
    moved = np.abs(p.value) * (p.error + q.error) + F64.smallest_subnormal
    error = np.abs(p.value / value) * (p.error + q.error)
    wraps = np.abs(q.value) * (1 - 2 * q.error) - np.abs(value) <= 2 * moved
    vague = (wraps & ~(p.exact_lanes & q.exact_lanes)) | p.has(~np.uint8(0)) | q.has(~np.uint8(0))
    error[~is_regular(p.value) | np.isnan(value)] = 0
    return _checked(value, error, vague * LOST, (p, q), 0.0)


def on_grid(value: Array, grid: Grid) -> Array:
    fmt, rounding = grid
    if fmt is None:
        return np.asarray(ties_away(value) if rounding == "away" else TO_WHOLE[rounding](value))
    return widen(narrow(value, fmt, rounding))  # type: ignore[arg-type]


def rounded_ends(inner: Array, outer: Array, grid: Grid, lost: Array) -> Estimate:
    """A rounding is known where both ends of the true value's range have the same one."""
    value, other = on_grid(inner, grid), on_grid(outer, grid)
    lost = lost | ((value != other) & ~(np.isnan(value) & np.isnan(other)))
    bits = grid.fmt.precision if grid.fmt else F64.precision
    return Estimate(value, 0.0, lost * LOST if lost.any() else None, bits)


def round_to(grid: Grid, u: Estimate) -> Estimate:
    if u.is_exact:
        return Estimate(on_grid(u.value, grid), bits=min(u.bits, (grid.fmt or F64).precision))
    result = rounded_ends(*u.ends(), grid, u.has(LOST if grid.fmt is not F64 else LOST | LARGER))
    if grid.fmt is None and (huge := (np.abs(u.value) > _ALL_WHOLE) & ~u.has(SMALLER)).any():
        own = u._replace(error=u.error + ~u.exact_lanes / _ALL_WHOLE)
        return where(Estimate(huge & ~u.exact_lanes), own, result)
    return result


def _compare(relation: np.ufunc) -> Callable[[Estimate, Estimate], Estimate]:
    def compare(p: Estimate, q: Estimate) -> Estimate:
        value = relation(p.value, q.value)
        is_special = (u.value.strides == (0,) and not is_regular(u.value[0]) for u in (p, q))
        if (p.is_exact and q.is_exact) or any(is_special):
            return Estimate(value, flags=_lost(p, q))
        return Estimate(value, flags=_lost(add(p, negate(q))))

    return compare


def _connective(join: np.ufunc, decides: bool) -> Callable[[Estimate, Estimate], Estimate]:
    def connect(p: Estimate, q: Estimate) -> Estimate:
        flags = _lost(p, q)
        if flags is not None:
            flags = flags * ~np.any([(u.value == decides) & ~u.has(LOST) for u in (p, q)], axis=0)
        return Estimate(join(p.value, q.value), flags=flags)

    return connect


def where(test: Estimate, p: Estimate, q: Estimate) -> Estimate:
    mask = test.value
    if not mask.any():
        return q._replace(flags=_union(q.flags, test.flags))
    if isinstance(p.error, float) and isinstance(q.error, float) and p.error == q.error:
        error: Any = p.error
    else:
        error = np.where(mask, p.error, q.error)
    own = (None if u.flags is None else u.flags * m for u, m in ((p, mask), (q, ~mask)))
    flags = _union(test.flags, *own)
    return Estimate(np.where(mask, p.value, q.value), error, flags, max(p.bits, q.bits))


def _test(predicate: np.ufunc) -> Callable[[Estimate], Estimate]:
    return lambda u: Estimate(predicate(u.value), flags=_lost(u))


def unknown(size: int) -> Estimate:
    return Estimate(np.ones(size), flags=np.full(size, LOST))


_STEPS: dict[str, Callable[..., Estimate]] = {
    "add": add,
    "mul": multiply,
    "div": divide,
    "neg": negate,
    "abs": lambda u: u._replace(value=np.abs(u.value)),
    "pow": power,
    "fmod": remainder,
    "function": function,
    "round": round_to,
    "opaque": lambda op, *operands: unknown(operands[0].value.size),
    "less": _compare(np.less),
    "equal": _compare(np.equal),
    "isnan": _test(np.isnan),
    "isinf": _test(np.isinf),
    "signbit": _test(np.signbit),
    "not": _test(np.logical_not),
    "and": _connective(np.logical_and, decides=False),
    "or": _connective(np.logical_or, decides=True),
    "where": where,
}


def apply(step: Term, arguments: list[Estimate]) -> Estimate:
    details = () if step.detail is None else (step.detail,)
    return _STEPS[step.kind](*details, *arguments)
