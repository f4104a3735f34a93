"""Sines and cosines that turn too fast for a polynomial, by angle addition.

A term that is a polynomial in them is a sum of waves, each times an amplitude that varies slowly.
Along a piece a wave's angle grows by equal steps, which are the same for every piece of a binade.
"""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.ops.deferred import mp
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.formulas.terms import ONE, Term, constant, function, in_order, rational, where

# What `turned` may be off by: the library's margin, and the angle's roundings.
TURNING_ERROR = FUNCTIONS["sin"].margin + 2.0**-49

_BITS = 400  # of a rate and of pi, so that an angle of up to 2^230 is still good to 2^-160
_FASTEST = 2**100
_MOST_WAVES = 9
_ZERO = constant(0)


class Wave(NamedTuple):
    """sin(rate * x) or cos(rate * x). The rate is never negative."""

    rate: Fraction
    is_sine: bool


LEVEL = Wave(Fraction(0), is_sine=False)

Sum = dict[Wave, Term]  # each wave's amplitude


@lru_cache(maxsize=64)
def angles(root: Term) -> Mapping[Term, tuple[Fraction, Term]]:
    """The rate and the phase of each sine and cosine whose argument is a straight line."""
    lines: dict[Term, tuple[Term, Term]] = {}
    found = {}
    for each in in_order([root]):
        if line := _line(each, lines):
            lines[each] = line
        elif each.detail in ("sin", "cos") and each.arguments[0] in lines:
            slope, level = lines[each.arguments[0]]
            if rate := _rate(slope):
                found[each] = rate, level
    return found


def _line(u: Term, lines: Mapping[Term, tuple[Term, Term]]) -> tuple[Term, Term] | None:
    """Its slope and its level, given those of its arguments."""
    if not u.varies or u.kind == "operand":
        return (ONE, _ZERO) if u.varies else (_ZERO, u)
    if not all(each in lines for each in u.arguments):
        return None
    (slope, level), (other_slope, other) = lines[u.arguments[0]], lines[u.arguments[-1]]
    match u.kind, [each.varies for each in u.arguments]:
        case "neg", _:
            return -slope, level if level is _ZERO else -level
        case "add", _:
            return _plus(slope, other_slope), _plus(level, other)
        case "mul", [True, False]:
            return slope * other, level if level is _ZERO else level * other
        case "mul", [False, True]:
            return other_slope * level, other if other is _ZERO else other * level
        case "div", [True, False]:
            return slope / other, level if level is _ZERO else level / other
    return None


def _plus(p: Term, q: Term) -> Term:
    return q if p is _ZERO else p if q is _ZERO else p + q


def _rate(slope: Term) -> Fraction | None:
    if not (rate := rational(slope)):
        with mp.context(precision=_BITS):
            value = Evaluator(slope).precise(mp.mpfr(0))
        if not 1 / _FASTEST < abs(value) < _FASTEST:
            return None
        rate = Fraction(*map(int, value.as_integer_ratio()))
    return rate if abs(rate) < _FASTEST else None


@lru_cache(maxsize=64)
def as_waves(root: Term, fast: frozenset[Term]) -> Sum | None:
    """The term as a short sum in which no amplitude holds any of `fast`, if it is one."""
    sums: dict[Term, Sum | None] = {}
    for each in in_order([root], lambda each: each not in fast):
        if each in fast:
            sums[each] = _shifted(each.detail == "sin", *angles(root)[each])
        elif any(part in sums for part in each.arguments):
            given = [sums.get(part, {LEVEL: part}) for part in each.arguments]
            is_slow = [part not in sums for part in each.arguments]
            found = None if None in given else _step(each.kind, given, is_slow)  # type: ignore[arg-type]
            sums[each] = found if found and len(found) <= _MOST_WAVES else None
    return sums[root]


def _step(kind: str, given: list[Sum], is_slow: list[bool]) -> Sum | None:
    p, q = given[0], given[-1]
    match kind:
        case "neg":
            return {wave: -amplitude for wave, amplitude in p.items()}
        case "add":
            return _gathered(iter([*p.items(), *q.items()]))
        case "mul":
            return _gathered(_products(p, q))
        case "div" if is_slow[1]:
            return {wave: amplitude / q[LEVEL] for wave, amplitude in p.items()}
        case "where" if is_slow[0]:
            test, p = p[LEVEL], given[1]
            return {wave: where(test, p.get(wave, 0), q.get(wave, 0)) for wave in p | q}
    return None


def _shifted(is_sine: bool, rate: Fraction, phase: Term) -> Sum:
    """The sine or cosine of rate * x + phase."""
    if phase is _ZERO:
        return _gathered(_wave(rate, is_sine, ONE))
    across = function("sin", phase) if is_sine else -function("sin", phase)
    parts = *_wave(rate, is_sine, function("cos", phase)), *_wave(rate, not is_sine, across)
    return _gathered(iter(parts))


def _wave(rate: Fraction, is_sine: bool, amplitude: Term) -> Iterator[tuple[Wave, Term]]:
    if rate or not is_sine:
        yield Wave(abs(rate), is_sine), -amplitude if is_sine and rate < 0 else amplitude


def _products(p: Sum, q: Sum) -> Iterator[tuple[Wave, Term]]:
    for (first, a), (second, b) in product(p.items(), q.items()):
        if LEVEL in (first, second):
            yield second if first == LEVEL else first, a * b
            continue
        half, is_sine = a * b / 2, first.is_sine != second.is_sine
        both_sines = first.is_sine and second.is_sine
        yield from _wave(first.rate + second.rate, is_sine, -half if both_sines else half)
        apart = second.rate - first.rate if second.is_sine else first.rate - second.rate
        yield from _wave(apart, is_sine, half)


def _gathered(parts: Iterator[tuple[Wave, Term]]) -> Sum:
    found: Sum = {}
    for wave, amplitude in parts:
        found[wave] = found[wave] + amplitude if wave in found else amplitude
    return found


def turned(step: Fraction, counts: Array) -> tuple[Array, Array]:
    """The cosine and the sine of so many steps of an angle, for whole numbers under 2^25."""
    high, low = _turns(step)
    # Whole turns drop out as the integers wrap.
    turns = (counts.astype(np.uint64) * high).view(np.int64) + counts * low
    angle = turns * (2 * math.pi / 2**64)
    return np.cos(angle), np.sin(angle)


@lru_cache(maxsize=64)
def _turns(angle: Fraction) -> tuple[np.uint64, float]:
    """What is left after whole turns, in 2^-64 of one: a whole number and a fraction."""
    with mp.context(precision=_BITS):
        turn = 2 * Fraction(*map(int, mp.const_pi().as_integer_ratio()))
    high, low = divmod(angle / turn % 1 * 2**64, 1)
    return np.uint64(high), float(low)
