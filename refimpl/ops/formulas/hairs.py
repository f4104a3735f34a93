"""The second evaluator: an exact float64 anchor, plus an estimate of the rest.

It tells on which side of a tie or of a power of two a value lies when it is only a hair away, as
sigmoid(50) is from 1 and silu(x) from x / 2 for a tiny x. Callers silence NumPy's warnings.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np

from refimpl.arithmetic.rounding import odd_sum, two_product, two_sum
from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ops.formulas import estimates
from refimpl.ops.formulas.estimates import LARGER, LOST, ROUNDING, SMALLER, Estimate, is_regular
from refimpl.ops.formulas.functions import FUNCTIONS, SERIES_TO, TAILS_FROM, Series
from refimpl.ops.formulas.terms import Grid, Term

_SAFE = 2.0**960  # within this of 1, either way, a product's error is itself a float64


class Split:
    """The true value is `anchor + rest`. A zero, an infinity or a NaN is all anchor."""

    def __init__(self, anchor: Array, rest: Estimate) -> None:
        self.anchor, self.rest = anchor, rest

    @cached_property
    def total(self) -> Estimate:
        if self.anchor.dtype.kind == "b":
            return Estimate(self.anchor, flags=self.rest.flags)
        total = estimates.add(Estimate(self.anchor), self.rest)
        return total._replace(value=np.where(self.rest.value == 0, self.anchor, total.value))

    @cached_property
    def is_number(self) -> Array:
        """The lanes that are surely finite."""
        return np.asarray(np.isfinite(self.total.value) & ~self.total.has(LOST))

    def take(self, lanes: Array) -> "Split":
        return Split(self.anchor[lanes], self.rest.take(lanes))


def whole(u: Estimate) -> Split:
    """An estimate, whose exact lanes become the anchor."""
    if u.value.dtype.kind == "b":
        split = Split(u.value, u)
    else:
        exact = u.exact_lanes
        rest = Estimate(np.where(exact, 0.0, u.value), u.error * ~exact, u.flags)
        split = Split(np.where(exact, u.value, 0.0), rest)
    split.total = u
    return split


def _constant(value: float, like: Split) -> Split:
    return whole(Estimate(np.full(like.anchor.shape, float(value)), bits=1))


def _choose(mask: Array, p: Split, q: Split) -> Split:
    return Split(
        np.where(mask, p.anchor, q.anchor), estimates.where(Estimate(mask), p.rest, q.rest)
    )


def _mended(base: Split, lanes: Array, part: Split) -> Split:
    """`base`, with `part` in these lanes."""
    mask, places = np.zeros(base.anchor.size, bool), np.zeros(base.anchor.size, np.intp)
    mask[lanes], places[lanes] = True, np.arange(lanes.size)
    return _choose(mask, part.take(places), base)


def _sum(*parts: Estimate) -> Estimate:
    return reduce(estimates.add, parts)


def _is_safe(*values: Array) -> Array:
    sizes = list(map(np.abs, values))
    return np.asarray(np.all([(u < _SAFE) & (u > 1 / _SAFE) for u in sizes], axis=0))


def negate(u: Split) -> Split:
    return Split(-u.anchor, estimates.negate(u.rest))


def add(p: Split, q: Split) -> Split:
    if estimates.is_zero(q.total):
        return Split(p.anchor + q.total.value, p.rest)
    anchor, slip = two_sum(p.anchor, q.anchor)
    split = Split(anchor, _sum(p.rest, q.rest, Estimate(slip)))
    fits = p.is_number & q.is_number & np.isfinite(slip)
    return split if fits.all() else _choose(fits, split, whole(estimates.add(p.total, q.total)))


def multiply(p: Split, q: Split) -> Split:
    anchor, slip = two_product(p.anchor, q.anchor)
    cross = estimates.multiply(Estimate(p.anchor), q.rest), estimates.multiply(p.rest, q.total)
    fits = p.is_number & q.is_number & _is_safe(p.anchor, q.anchor, anchor)
    plain = whole(estimates.multiply(p.total, q.total))
    fits &= is_regular(plain.total.value)
    return _choose(fits, Split(anchor, _sum(*cross, Estimate(slip))), plain)


def divide(p: Split, q: Split) -> Split:
    anchor = p.anchor / q.anchor
    product, slip = two_product(anchor, q.anchor)
    left = Estimate((p.anchor - product) - slip)
    rest = _sum(p.rest, estimates.multiply(Estimate(-anchor), q.rest), left)
    plain = whole(estimates.divide(p.total, q.total))
    fits = _is_anchored(p) & _is_anchored(q) & _is_safe(p.anchor, q.anchor, anchor)
    return _choose(fits, Split(anchor, estimates.divide(rest, q.total)), plain)


def _is_anchored(u: Split) -> Array:
    """The lanes in which the anchor is most of the value."""
    is_less = np.abs(u.rest.value) < np.abs(u.anchor) / 2
    return np.asarray(u.is_number & is_less & ~u.rest.has(LARGER))


def function(name: str, u: Split) -> Split:
    own, total = FUNCTIONS[name], u.total
    result = whole(estimates.function(name, total))
    pieces: list[tuple[Array, Callable[[Split], Split]]] = []
    if series := own.series:
        is_small = (np.abs(total.value) < SERIES_TO) & ~total.has(LARGER)
        is_small &= (total.value != 0) | (series.level != 0)
        pieces.append((is_small, lambda part: _near_zero(series, part)))
    if name == "sqrt":
        pieces.append((_is_anchored(u) & _is_safe(u.anchor) & (u.anchor > 0), _root))
    if name == "log":
        is_near = (np.abs(total.value - 1) < 0.5) & ~total.has(SMALLER | LARGER)
        pieces.append((is_near, lambda part: function("log1p", add(part, _constant(-1, part)))))
    for mask, piece in pieces:
        if (lanes := np.flatnonzero(mask & u.is_number)).size:
            result = _mended(result, lanes, piece(u.take(lanes)))
    for tail in own.tails:
        is_far = (total.value * tail.side > TAILS_FROM) & ~total.has(SMALLER | LOST)
        if (lanes := np.flatnonzero(is_far)).size:
            part = u.take(lanes)
            inner = estimates.multiply(part.total, _constant(tail.scale, part).total)
            dying = estimates.function(tail.function, inner)
            hair = whole(estimates.multiply(dying, _constant(tail.factor, part).total))
            result = _mended(result, lanes, add(_line(tail.level, tail.slope, part), hair))
    return result


def _line(level: float, slope: float, u: Split) -> Split:
    if not slope:
        return _constant(level, u)
    sloped = u if slope == 1 else multiply(u, _constant(slope, u))
    return add(sloped, _constant(level, u)) if level else sloped


def _near_zero(series: Series, u: Split) -> Split:
    near, total = u.total.value**series.step, u.total
    # The first coefficient is nearly all of the sum, so the others' errors hardly show.
    error = 8 * ROUNDING + total.error + total.has(SMALLER) * 2 * np.abs(near)
    factor = Estimate(np.polyval(series.coefficients[::-1], near), error)
    last = reduce(estimates.multiply, [u.total] * series.order, factor)
    return add(_line(series.level, series.slope, u), whole(last))


def _root(u: Split) -> Split:
    """sqrt(u) = s + (u - s^2) / (sqrt(u) + s), for any s."""
    anchor = np.sqrt(u.anchor)
    square, slip = two_product(anchor, anchor)
    left = _sum(u.rest, Estimate((u.anchor - square) - slip))
    both = _sum(estimates.function("sqrt", u.total), Estimate(anchor))
    return Split(anchor, estimates.divide(left, both))


def round_to(grid: Grid, u: Split) -> Split:
    plain = whole(estimates.round_to(grid, u.total))
    if grid.fmt is F64:
        return plain
    # Rounding to odd keeps the hair, so long as float64 has two bits to spare.
    inner, outer = (odd_sum(u.anchor, end) for end in u.rest.ends())
    close = estimates.rounded_ends(inner, outer, grid, ~u.is_number)
    fits = _is_anchored(u) & ((np.abs(u.anchor) < 2.0**50) | (grid.fmt is not None))
    return _choose(fits, whole(close), plain)


def _compare(relation: np.ufunc) -> Callable[[Split, Split], Split]:
    def compare(p: Split, q: Split) -> Split:
        gap = add(p, negate(q)).total
        are_finite = np.isfinite(p.total.value) & np.isfinite(q.total.value)
        value = np.where(are_finite, relation(gap.value, 0), relation(p.total.value, q.total.value))
        return whole(Estimate(value, flags=gap.has(LOST) * LOST))

    return compare


def where(test: Split, p: Split, q: Split) -> Split:
    return Split(
        np.where(test.anchor, p.anchor, q.anchor), estimates.where(test.total, p.rest, q.rest)
    )


_STEPS: dict[str, Callable[..., Split]] = {
    "add": add,
    "mul": multiply,
    "div": divide,
    "neg": negate,
    "abs": lambda u: _choose(np.signbit(u.total.value) & u.is_number, negate(u), _plain_abs(u)),
    "function": function,
    "round": round_to,
    "less": _compare(np.less),
    "equal": _compare(np.equal),
    "where": where,
}


def _plain_abs(u: Split) -> Split:
    return _choose(u.is_number, u, whole(u.total._replace(value=np.abs(u.total.value))))


def apply(step: Term, arguments: list[Split]) -> Split:
    if step.kind not in _STEPS:
        return whole(estimates.apply(step, [each.total for each in arguments]))
    details = () if step.detail is None else (step.detail,)
    return _STEPS[step.kind](*details, *arguments)
