"""Identities that take cancellation and overflow out of the usual ways to write a function.

With them, float64 alone settles a far tail, and sin(pi * x) is exactly zero at a whole number. Each
keeps the real value, and the result at infinities, NaN and both zeros. That is why some add 0,
which turns -0 into +0.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

from refimpl.ops.formulas.terms import (
    ONE,
    PI,
    Grid,
    Term,
    constant,
    equal,
    function,
    in_order,
    isinf,
    isnan,
    rational,
    rebuilt,
    rounded,
    term,
    where,
)

_NEVER_NEGATIVE = ("exp", "erfc", "sigmoid", "softplus")
_LEVELS = 4  # how far into a term to look; shared parts would make a full search exponential


def simplified(root: Term) -> Term:
    for each in in_order([root], lambda each: each.simplest is None):
        if each.simplest is None:
            own = rebuilt(each, [part.simplest or part for part in each.arguments])
            if own is each and own.kind in _RULES:
                own = next(_RULES[own.kind](own), own)
            each.simplest = each if own is each else simplified(own)
    return root.simplest or root


def _inside(u: Term | None, name: str) -> Term | None:
    """The argument, if `u` is a call of this function."""
    return u.arguments[0] if u and u.kind == "function" and u.detail == name else None


def _parts(u: Term, kind: str) -> list[tuple[Term, Term]]:
    """The two parts of a sum or a product, in both orders."""
    if u.kind != kind:
        return []
    p, q = u.arguments
    return [(p, q), (q, p)]


def _beside_one(u: Term) -> Term | None:
    return next((p for p, q in _parts(u, "add") if q is ONE), None)


def _scaled(u: Term) -> tuple[Fraction, Term]:
    """`u` as a constant factor and the rest."""
    if u.kind == "neg":
        factor, rest = _scaled(u.arguments[0])
        return -factor, rest
    if u.kind == "mul" and (given := rational(u.arguments[1])):
        factor, rest = _scaled(u.arguments[0])
        return given * factor, rest
    return Fraction(1), u


def _never_negative(u: Term, levels: int = _LEVELS) -> bool:
    if u.kind in ("add", "mul") and levels:
        return all(_never_negative(each, levels - 1) for each in u.arguments)
    return u.detail in _NEVER_NEGATIVE or (rational(u) or 0) > 0


def _over_pi(u: Term, levels: int = _LEVELS) -> Term | None:
    """u / pi, if pi is one of its factors."""
    if u is PI or not levels:
        return ONE if u is PI else None
    if u.kind in ("neg", "div") and (rest := _over_pi(u.arguments[0], levels - 1)):
        return -rest if u.kind == "neg" else rest / u.arguments[1]
    found = ((_over_pi(p, levels - 1), q) for p, q in _parts(u, "mul"))
    return next((rest * q for rest, q in found if rest), None)


def _nan_if(test: Term, value: Term) -> Term:
    return where(test, math.nan, value)


def _for_sum(u: Term) -> Iterator[Term]:
    p, q = u.arguments
    factor, rest = _scaled(p)
    if p is -q:
        yield _nan_if(isnan(p) | isinf(p), constant(0))
    if q.kind == "constant" and q.detail == 0 and factor > 0 and rest.detail in _NEVER_NEGATIVE:
        yield p
    if level := rational(q):
        yield from (whole * level + 0 for whole in _one_plus(factor / level, rest))
    for grows, shrinks in _parts(u, "add"):
        if power := _inside(grows, "exp"):
            if shrinks is function("exp", -power) and power.kind != "neg":
                yield function("cosh", power) * 2
            if shrinks is -function("exp", -power):
                yield function("sinh", power) * 2 + 0


def _one_plus(factor: Fraction, u: Term) -> Iterator[Term]:
    """1 + factor * u, for the functions that level off at 1 or pass through it."""
    if u.kind != "function":
        return
    (inner,) = u.arguments
    match u.detail, factor:
        case "erf", 1 | -1:
            yield function("erfc", inner * -factor)
        case "erfc", -1:
            yield function("erf", inner)
        case "tanh", 1 | -1:
            yield function("sigmoid", inner * (2 * factor)) * 2
        case "sigmoid", -1:
            yield function("sigmoid", -inner)
        case "sigmoid", -2:
            yield function("tanh", inner / -2)
        case "exp", -1:
            yield -function("expm1", inner)
        case "cos", -1:
            yield function("sin", inner / 2) ** 2 * 2


def _for_quotient(u: Term) -> Iterator[Term]:
    p, q = u.arguments
    if p is q:
        yield _nan_if(isnan(p) | isinf(p) | equal(p, 0), ONE)
    if power := _inside(_beside_one(q), "exp"):
        # With E = exp(power) above the line too, inf / inf is still NaN.
        grown, overflows = function("exp", power), equal(power, math.inf)
        for part, factor in [(p, ONE), *_parts(p, "mul")]:
            if part is grown:
                yield _nan_if(overflows, factor * function("sigmoid", power))
        for sign in (1, -1):
            if p is simplified(grown - 1 if sign > 0 else 1 - grown):
                yield _nan_if(overflows, function("tanh", power / (2 * sign)) + 0)
        yield p * function("sigmoid", -power)
    for part, other in _parts(q, "add"):
        if part is p and (power := _inside(p, "exp")) and (rival := _inside(other, "exp")):
            yield _nan_if(equal(power, math.inf), function("sigmoid", power - rival))
        for above, factor in [(p, ONE), *_parts(p, "mul")]:
            if above is part and rational(other) and _never_negative(q):
                yield _nan_if(isinf(part), factor * (1 / (1 + other / part)))
    scale, rest = _scaled(q)
    if (angle := _inside(rest, "cosh")) and scale > 0:
        sinh, tanh = function("sinh", angle) * scale, function("tanh", angle)
        if p is sinh or p is sinh + 0:
            yield _nan_if(isinf(angle), tanh if p is sinh else tanh + 0)


def _for_function(u: Term) -> Iterator[Term]:
    (inner,) = u.arguments
    if u.detail == "log1p" and (power := _inside(inner, "exp")):
        yield function("softplus", power)
    if u.detail in ("sin", "cos", "tan") and (half_turns := _over_pi(inner)):
        yield _of_half_turns(u.detail, half_turns)
    if u.detail != "log":
        return
    if rest := _beside_one(inner):
        yield function("log1p", rest + 0)
    if power := _inside(inner, "exp"):
        yield power + 0
    if logit := _inside(inner, "sigmoid"):
        yield 0 - function("softplus", -logit)
    for p, q in _parts(inner, "add"):
        if _inside(q, "sqrt") is p * p + 1:
            yield _nan_if(equal(p, -math.inf), function("asinh", p) + 0)
        if (first := _inside(p, "exp")) and (second := _inside(q, "exp")):
            most = where(first > second, first, second)
            excess = function("softplus", -abs(first - second))
            yield where(isinf(most) & ~isnan(first), most, most + excess)
    for p, q in _parts(inner, "div")[:1]:
        if (rest := _beside_one(p)) and q is 1 - rest:
            yield function("atanh", rest) * 2 + 0


def _of_half_turns(name: str, count: Term) -> Term:
    """name(pi * count), whose zeros have the signs of IEEE 754's sinPi, cosPi and tanPi."""
    whole = rounded(count, Grid(None))
    rest, sign = count - whole, 1 - 2 * abs(term("fmod", whole, constant(2)))
    angle = simplified(PI * (0.5 - abs(rest) if name == "cos" else rest))
    reduced = function("tan" if name == "tan" else "sin", angle)
    reduced.simplest = reduced  # or this rule would take it up again
    at_whole = {"sin": count * 0, "cos": sign, "tan": count * 0 * sign}[name]
    return where(equal(rest, 0), at_whole, reduced if name == "tan" else sign * reduced + 0)


_RULES = {"add": _for_sum, "div": _for_quotient, "function": _for_function}
