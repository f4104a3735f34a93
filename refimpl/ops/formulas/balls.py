"""The last evaluator, a lane at a time: an exact fraction, plus an Arb ball around the rest.

A lane's value is a `Real`; a float for a zero, an infinity or NaN; a bool for a test; or None where
the precision cannot tell. The fraction keeps exact results and ties exact, and leaves the ball to
hold only the hair in a value such as 1 - exp(-1e30).
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from refimpl.ops.deferred import flint
from refimpl.ops.formulas.far import Far, UndecidedError, as_ball
from refimpl.ops.formulas.functions import FUNCTIONS, TAILS_FROM, Function

_LONGEST = 20_000  # bits; a fraction that is any longer becomes a ball
_NOT_WHOLE = 0.25  # not 0.5, which NumPy takes for sqrt, with its own ways at -0 and -inf
_FAR = 2.0**40  # beyond this, an exponential need only be known to be far out


class Real(NamedTuple):
    """`anchor + rest`, which is finite. With no rest it is not zero."""

    anchor: Any  # an fmpq
    rest: Any = None  # an arb or a Far


Number = Real | float


def from_float(value: float) -> Number:
    return Real(flint.fmpq(*value.as_integer_ratio())) if value and math.isfinite(value) else value


def exact(fraction: Any) -> Number:
    if not fraction:
        return 0.0
    if fraction.height_bits() > _LONGEST:
        return Real(flint.fmpq(), flint.arb(fraction))
    return Real(fraction)


def from_ball(ball: Any) -> Number:
    if not isinstance(ball, Far):
        if not ball.is_finite():
            raise UndecidedError
        if ball.is_exact() and abs(ball.man_exp()[1]) < _LONGEST:
            return exact(ball.fmpq())
    return Real(flint.fmpq(), ball)


def _real(anchor: Any, rest: Any) -> Number:
    if rest is None:
        return exact(anchor)
    if anchor.height_bits() > _LONGEST:
        return from_ball(rest + anchor)
    return Real(anchor, rest) if isinstance(rest, Far) or not rest.is_zero() else exact(anchor)


def total(u: Real) -> Any:
    """One ball, or a Far."""
    if u.rest is None:
        return flint.arb(u.anchor)
    return u.rest + u.anchor if u.anchor else u.rest


def sign(u: Number) -> float:
    """±1 for a Real; anything else is its own."""
    if isinstance(u, float):
        return u
    value = u.anchor if u.rest is None else total(u)
    value = value.bound if isinstance(value, Far) else value
    if value > 0 or value < 0:
        return 1.0 if value > 0 else -1.0
    raise UndecidedError


def negate(u: Number) -> Number:
    if isinstance(u, float):
        return -u
    return Real(-u.anchor, None if u.rest is None else -u.rest)


def absolute(u: Number) -> Number:
    if isinstance(u, float):
        return abs(u)
    try:
        return u if sign(u) > 0 else negate(u)
    except UndecidedError:
        return from_ball(abs(total(u)))


def _plus(p: Any, q: Any) -> Any:
    return q if p is None else p if q is None else p + q


def add(p: Number, q: Number) -> Number:
    if isinstance(p, float):
        return p + q if isinstance(q, float) else p if p else q
    if isinstance(q, float):
        return q if q else p
    return _real(p.anchor + q.anchor, _plus(p.rest, q.rest))


def subtract(p: Number, q: Number) -> Number:
    return add(p, negate(q))


def multiply(p: Number, q: Number) -> Number:
    if isinstance(p, float) or isinstance(q, float):
        return math.nan if p != p or q != q else sign(p) * sign(q)
    rest = None if p.rest is None else p.rest * (q.anchor if q.rest is None else total(q))
    if q.rest is not None and p.anchor:
        rest = _plus(rest, q.rest * p.anchor)
    return _real(p.anchor * q.anchor, rest)


def divide(p: Number, q: Number) -> Number:
    if isinstance(p, float) or isinstance(q, float):
        return math.nan if p != p or q != q else float(np.float64(sign(p)) / sign(q))
    if q.rest is None:
        return _real(p.anchor / q.anchor, None if p.rest is None else p.rest / q.anchor)
    if p.anchor and _is_anchored(q):
        quotient = p.anchor / q.anchor
        return _real(quotient, _plus(p.rest, q.rest * -quotient) / total(q))
    return from_ball(total(p) / total(q))


def _is_anchored(u: Real) -> bool:
    """Whether the anchor is most of the value."""
    if not u.anchor or (isinstance(u.rest, Far) and not u.rest.is_tiny):
        return False
    return u.rest is None or bool(2 * abs(as_ball(u.rest)) < abs(u.anchor))


def order(p: Number, q: Number) -> float:
    """The sign of p - q, or NaN. Equal infinities give 0."""
    return 0.0 if isinstance(p, float) and p == q else sign(subtract(p, q))


def function(name: str, u: Number) -> Number:
    own = FUNCTIONS[name]
    if isinstance(u, float):
        return _at_point(name, repr(u), flint.ctx.prec)
    for end, outward in zip(own.domain, (-1, 1), strict=True):
        if math.isfinite(end) and (side := order(u, from_float(float(end))) * outward) >= 0:
            return math.nan if side else _at_point(name, repr(end), flint.ctx.prec)
    if u.rest is None and name in _EXACTLY and (found := _EXACTLY[name](u.anchor)) is not None:
        return exact(found)
    if name == "log" and u.anchor == 1 and _is_anchored(u):
        return function("log1p", from_ball(u.rest))
    value = total(u)
    beyond = value.bound if isinstance(value, Far) and not value.is_tiny else as_ball(value)
    for tail in own.tails:
        if beyond * tail.side > TAILS_FROM:
            dying = function(tail.function, multiply(u, from_float(float(tail.scale))))
            line = u if tail.slope else from_float(float(tail.level))
            return add(line, multiply(dying, from_float(float(tail.factor))))
    if isinstance(value, Far):
        return _at_far(own, value)
    result = own.ball(value)
    if not result.rel_accuracy_bits() > 40 and math.isfinite(own.reach[bool(value > 0)]):
        return _at_far(own, Far(value, False)) if abs(value) > 1 << 12 else from_ball(result)
    return from_ball(result)


@cache
def _at_point(name: str, point: str, precision: int) -> Number:
    """The value at a special value, or at an end of the domain."""
    own = FUNCTIONS[name]
    value = float(own.estimate(np.array([float(point)]))[0])
    if not math.isfinite(value) or (2 * value).is_integer():
        return from_float(value)
    return from_ball(own.ball(flint.arb(float(point))))


def _at_far(own: Function, u: Far) -> Number:
    """Far enough out, the value lies between the one at the bound and the limit."""
    side = 1.0 if u.bound > 0 else -1.0
    limit = float(own.estimate(np.array([side * (0.0 if u.is_tiny else math.inf)]))[0])
    if math.isnan(limit) or not (abs(u.bound) < 2.0**-10 if u.is_tiny else abs(u.bound) > 64):
        raise UndecidedError
    bound = u.bound.abs_upper() if u.is_tiny else u.bound.abs_lower()
    if not u.is_tiny and math.isfinite(own.reach[side > 0]):
        bound = bound.min(_FAR)
    value = own.ball(bound * side)
    if limit == 0 or math.isinf(limit):
        return from_ball(Far(value, limit == 0))
    return from_ball(value.union(own.ball(flint.arb(0 if u.is_tiny else side * math.inf))))


def _root(fraction: Any, degree: int) -> Any:
    """The root, if it is a fraction too."""
    above, below = abs(fraction.p).root(degree), fraction.q.root(degree)
    if above**degree != abs(fraction.p) or below**degree != fraction.q:
        return None
    return flint.fmpq(above if fraction > 0 else -above, below)


def _logarithm(fraction: Any, base: int) -> Any:
    if fraction.p != 1 and fraction.q != 1:
        return None
    count = round((math.log(int(fraction.p)) - math.log(int(fraction.q))) / math.log(base))
    return flint.fmpq(count) if flint.fmpq(base) ** count == fraction else None


def _exact_power(base: Any, exponent: Any) -> Any:
    if exponent.q > 64 or abs(exponent.p) * base.height_bits() > _LONGEST * exponent.q:
        return None
    root = base if exponent.q == 1 else _root(base, int(exponent.q))
    return None if root is None else root ** int(exponent.p)


# Where a fraction's value is a fraction. For the other functions that is only at 0 or 1.
_EXACTLY: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda u: _root(u, 2),
    "cbrt": lambda u: _root(u, 3),
    "log": lambda u: flint.fmpq() if u == 1 else None,
    "log2": lambda u: _logarithm(u, 2),
    "log10": lambda u: _logarithm(u, 10),
    "exp2": lambda u: _exact_power(flint.fmpq(2), u),
    "exp10": lambda u: _exact_power(flint.fmpq(10), u),
}


def power(base: Number, exponent: Number) -> Number:
    if isinstance(exponent, float):
        if isinstance(base, Real) and math.isinf(exponent):
            base = 2.0 ** order(absolute(base), from_float(1.0))
        elif isinstance(base, Real):
            base = 1.0 if exponent == 0 or order(base, from_float(1.0)) == 0 else 2.0
        return from_float(_special_power(base, exponent))
    if base != base:
        return math.nan
    is_negative = math.copysign(1, sign(base)) < 0
    parity = _parity(exponent) if is_negative else 2.0
    if isinstance(base, float):
        return _special_power(base, sign(exponent) * parity)
    if parity == _NOT_WHOLE:
        return math.nan
    size, found = absolute(base), None
    assert isinstance(size, Real)
    if size.rest is None and exponent.rest is None:
        found = _exact_power(size.anchor, exponent.anchor)
    result = exact(found) if found else function("exp", multiply(exponent, function("log", size)))
    return negate(result) if parity == 1 else result


def _special_power(base: float, exponent: float) -> float:
    base, exponent = (math.nan if each != each else each for each in (base, exponent))
    return float(np.power(base, exponent))


def _parity(u: Real) -> float:
    """A number of the same kind: 1 if odd, 2 if even, or else a fraction."""
    whole, is_whole = floor(u)
    return (1.0 if whole % 2 else 2.0) if is_whole else _NOT_WHOLE


def floor(u: Number) -> tuple[Any, bool]:
    """The fmpz at or below a finite number, and whether they are equal."""
    if isinstance(u, float):
        return flint.fmpz(), True
    if u.rest is None:
        return u.anchor.floor(), bool(u.anchor.q == 1)
    start, rest = u.anchor.floor(), as_ball(u.rest)
    if not rest.rad() < 0.25 or not abs(rest) < flint.arb(2) ** flint.ctx.prec:
        raise UndecidedError
    nearest = start + (rest + (u.anchor - start) + 0.5).mid().floor().unique_fmpz()
    side = order(u, exact(flint.fmpq(nearest)))
    return nearest - int(side < 0), side == 0


def remainder(p: Number, q: Number) -> Number:
    if isinstance(p, float) or isinstance(q, float):
        return math.nan if math.isnan(np.fmod(sign(p), sign(q))) else p
    size, step = absolute(p), absolute(q)
    left = subtract(size, multiply(exact(flint.fmpq(floor(divide(size, step))[0])), step))
    return left if sign(p) > 0 else negate(left)


def _special(predicate: Callable[[float], bool]) -> Callable[[Number], bool]:
    return lambda u: isinstance(u, float) and predicate(u)


STEPS: dict[str, Callable[..., Any]] = {
    "add": add,
    "mul": multiply,
    "div": divide,
    "neg": negate,
    "abs": absolute,
    "pow": power,
    "fmod": remainder,
    "function": function,
    "less": lambda p, q: order(p, q) < 0,
    "equal": lambda p, q: order(p, q) == 0,
    "isnan": _special(math.isnan),
    "isinf": _special(math.isinf),
    "signbit": lambda u: math.copysign(1, sign(u)) < 0,
    "not": operator.not_,
}
