"""Each kind of step in `formulas.terms`, on wide numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import odd_sum
from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ops.formulas.estimates import on_grid
from refimpl.ops.formulas.terms import Grid, Term
from refimpl.ops.wide.functions import FUNCTIONS, power
from refimpl.ops.wide.numbers import (
    INWARD,
    LOST,
    NAN,
    NO_NUMBER,
    OUTWARD,
    ROUNDING,
    STAND_IN,
    Answer,
    Wide,
    chosen,
    exactly,
)

ZERO, INFINITY, MINUS_INFINITY = map(exactly, (0.0, np.inf, -np.inf))

_ROOM = 1.0625  # pays for products of errors, and for the roundings of the bounds themselves


def ends(u: Wide) -> tuple[Array, Array]:
    """An inexact lane's true `low` is strictly between these, of which the first is inward."""
    reach = u.high * (u.error * _ROOM) + np.copysign(u.low * ROUNDING, u.high)
    return u.low - reach * u.has(INWARD), u.low + reach * u.has(OUTWARD)


def odd_ends(u: Wide) -> tuple[Array, Array]:
    """Both ends as float64, rounded to odd: a grid with two bits fewer sees each as it is."""
    inner, outer = (np.copysign(odd_sum(u.high, end), u.high) for end in ends(u))
    return np.ldexp(inner, u.exponent), np.ldexp(outer, u.exponent)


def _is_lost(u: Wide) -> Array:
    return np.asarray((u.flags & NO_NUMBER) == LOST)


def _is_plain(u: Wide) -> Array:
    """The lanes whose `high` has a float64 of its own."""
    return np.asarray((np.frexp(u.plain)[0] == u.high) & ~u.has(STAND_IN))


def _round_to(grid: Grid, u: Wide) -> Wide:
    inner, outer = (on_grid(end, grid) for end in odd_ends(u))
    is_exact = (u.flags == 0) & (u.low == 0)
    has_bits = (u.exponent > F64.emin) & (u.exponent <= 51 if grid.fmt is None else True)
    is_known = is_exact | (has_bits & (inner == outer) & (grid.fmt is not F64) & ~u.has(NO_NUMBER))
    rounded = exactly(inner).lost_at(~(is_known & _is_plain(u)))
    return rounded.flagged(u.flags & NAN)


def _remainder(p: Wide, q: Wide) -> Wide:
    is_known = ((p.flags | q.flags) == 0) & (p.low == 0) & (q.low == 0)
    return exactly(np.fmod(p.plain, q.plain)).lost_at(~(is_known & _is_plain(p) & _is_plain(q)))


def _compare(relation: np.ufunc) -> Callable[[Wide, Wide], Answer]:
    def compare(p: Wide, q: Wide) -> Answer:
        # Against these constants, a number's sign decides, or just that it is finite.
        for own, other in ((p, q), (q, p)):
            if other is ZERO or other is INFINITY or other is MINUS_INFINITY:
                return Answer(relation(p.high, q.high) & ~own.has(NAN), _is_lost(own))
        gap = p - q
        return Answer(relation(gap.high, 0) & ~gap.has(NAN), _is_lost(gap))

    return compare


def _connective(join: np.ufunc, decides: bool) -> Callable[[Answer, Answer], Answer]:
    def connect(p: Answer, q: Answer) -> Answer:
        is_decided = ((p.holds == decides) & ~p.is_lost) | ((q.holds == decides) & ~q.is_lost)
        return Answer(join(p.holds, q.holds), (p.is_lost | q.is_lost) & ~is_decided)

    return connect


def _where(test: Answer, p: Wide, q: Wide) -> Wide:
    size = max(test.holds.size, p.high.size, q.high.size)
    is_unused = q.high.size == size and not test.holds.any()
    u = q if is_unused else chosen(np.broadcast_to(test.holds, size), p, q)
    return u.lost_at(test.is_lost)


_STEPS: dict[str, Callable[..., Any]] = {
    "less": _compare(np.less),
    "equal": _compare(np.equal),
    "isnan": lambda u: Answer(u.has(NAN), _is_lost(u)),
    "isinf": lambda u: Answer(np.zeros(u.high.size, bool), _is_lost(u)),
    "signbit": lambda u: Answer(np.signbit(u.high), u.has(NO_NUMBER)),
    "not": lambda test: Answer(~test.holds, test.is_lost),
    "and": _connective(np.logical_and, decides=False),
    "or": _connective(np.logical_or, decides=True),
    "add": operator.add,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "pow": power,
    "fmod": _remainder,
    "function": lambda name, u: FUNCTIONS[name](u),
    "round": _round_to,
    "where": _where,
}


def apply(step: Term, arguments: list[Any]) -> Any:
    details = () if step.detail is None else (step.detail,)
    return _STEPS[step.kind](*details, *arguments)
