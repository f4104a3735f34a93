"""What follows from a formula's form: its range, whether it is monotonic, and where it works."""

import math
from collections.abc import Mapping
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.formats import F64, Format
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.estimates import on_grid
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.formulas.terms import Term, in_order
from refimpl.ops.formulas.tree import Node, Step, Tree, walk
from refimpl.ops.op import Op

Focus = tuple[tuple[float, float], ...]

_USUAL_FOCUS = (*Op.focus, (-1.0, 1.0))
_MOST_RANGES = 6


class Outline(NamedTuple):
    """Every value but NaN is from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf
    trend: int | None = None  # as x grows: 1 never falls, -1 never rises, 0 is constant

    @property
    def sign(self) -> int | None:
        return 1 if self.low >= 0 else -1 if self.high <= 0 else None


def value_range(root: Term) -> tuple[float, float]:
    return _outline(root, Outline())[:2]


def turning_points(root: Term) -> tuple[float, ...] | None:
    """As `Op.turning_points`: none if it is surely monotonic on each side of zero."""
    sides = Outline(-math.inf, -0.0, 1), Outline(0.0, math.inf, 1)
    return () if all(_outline(root, side).trend is not None for side in sides) else None


def is_exact(root: Term, fmt: Format) -> bool:
    """Whether it only picks among operands and constants of `fmt`, or rounds them."""
    for each in in_order([root]):
        if each.kind in ("add", "mul", "div", "pow", "function", "opaque", "pi"):
            return False
        if each.kind == "constant" and isinstance(each.detail, Fraction):
            value = float(each.detail) if abs(each.detail) <= fmt.largest else 0.0
            if float(widen(narrow(np.array([value]), fmt))[0]) != each.detail:
                return False
    return True


def _outline(root: Term, operand: Outline) -> Outline:
    evaluator, fixed = Evaluator(root), {}
    for each, found in evaluator.constants.items():
        is_known = found.flags is None and not np.isnan(found.value[0])
        ends = sorted(float(end[0]) for end in found.ends()) if is_known else Outline()[:2]
        fixed[each] = Outline(ends[0], ends[1], 0 if is_known else None)
    found_for: dict[Term, Outline] = dict(fixed)

    def apply(step: Term, given: list[Outline]) -> Outline:
        found_for.update(zip(step.arguments, given, strict=True))
        return _step(step, given, found_for)

    return evaluator.schedule.run([operand] * 3, fixed, apply)


def _step(step: Term, given: list[Outline], outlines: Mapping[Term, Outline]) -> Outline:
    u = given[0]
    match step.kind:
        case "neg":
            return _negated(u)
        case "abs":
            return _size(u)
        case "add":
            v = given[1]
            low, high = _bounds(u.low, v.low, False)[0], _bounds(u.high, v.high, False)[1]
            return Outline(low, high, _together(u.trend, v.trend))
        case "mul" if step.arguments[0] is step.arguments[1]:
            return _product(_size(u), _size(u))
        case "mul":
            return _product(u, given[1])
        case "div":
            return _product(u, _reciprocal(given[1], step.arguments[1]))
        case "round" if step.detail.fmt is None or step.detail.fmt.has_infinity:
            low, high = on_grid(np.array(u[:2]), step.detail).tolist()
            return Outline(low, high, u.trend)
        case "function":
            return _function(step.detail, u, step.arguments[0])
        case "where":
            return _choice(step, given[1], given[2], outlines)
    return Outline()


def _times(*signs: int | None) -> int | None:
    return None if None in signs else math.prod(signs)  # type: ignore[arg-type]


def _together(first: int | None, second: int | None) -> int | None:
    """The trend of a sum."""
    return second if first == 0 else first if second in (0, first) else None


def _negated(u: Outline) -> Outline:
    return Outline(-u.high, -u.low, _times(u.trend, -1))


def _size(u: Outline) -> Outline:
    return u if u.sign == 1 else _negated(u) if u.sign else Outline(0.0, max(-u.low, u.high))


def _around(value: Fraction) -> tuple[float, float]:
    """The floats at or below, and at or above."""
    nearest = float(max(min(value, Fraction(F64.largest)), -Fraction(F64.largest)))
    below, above = (math.nextafter(nearest, end) for end in (-math.inf, math.inf))
    return nearest if nearest <= value else below, nearest if nearest >= value else above


def _bounds(p: float, q: float, multiplies: bool) -> tuple[float, float]:
    """Floats around the product or sum of two ends."""
    if math.isfinite(p) and math.isfinite(q):
        return _around(Fraction(p) * Fraction(q) if multiplies else Fraction(p) + Fraction(q))
    value = (p * q if p and q else 0.0) if multiplies else p + q
    return (-math.inf, math.inf) if math.isnan(value) else (value, value)


def _product(p: Outline, q: Outline) -> Outline:
    ends = [end for pair in product(p[:2], q[:2]) for end in _bounds(*pair, True)]
    parts = (0 if u.trend == 0 else _times(u.trend, v.sign) for u, v in ((p, q), (q, p)))
    return Outline(min(ends), max(ends), _together(*parts))


def _reciprocal(u: Outline, divisor: Term) -> Outline:
    """A zero may have either sign, and give either infinity, unless it is x or an exponential."""
    has_its_sign = divisor.kind == "operand" or divisor.detail in ("exp", "exp2", "sigmoid")
    if not (u.low > 0 or u.high < 0 or (u.sign and has_its_sign)):
        return Outline()
    size = _size(u)
    low = 0.0 if math.isinf(size.high) or not size.high else _around(1 / Fraction(size.high))[0]
    high = math.inf if math.isinf(size.low) or not size.low else _around(1 / Fraction(size.low))[1]
    result = Outline(low, high, _times(size.trend, -1))
    return result if u.sign == 1 else _negated(result)


def _function(name: str, u: Outline, argument: Term) -> Outline:
    op, own = CATALOGUE[name], FUNCTIONS[name]
    # An end such as pi / 2 has been rounded, perhaps inward.
    low, high = (end * (1 + 2.0**-52) if end % 1 else end for end in op.range)
    if op.turning_points != ():
        return Outline(low, high)
    # It is monotonic on each side of zero, so one point on each side shows which way.
    points = np.array(
        [-0.75, -0.5, 0.0, 1.25, 1.5] if own.domain[0] == 1 else [-0.75, -0.5, 0.0, 0.5, 0.75]
    )
    far_left, left, middle, right, far_right = own.estimate(points).tolist()
    trends = {1: 1 if far_right > right else -1, -1: -1 if far_left > left else 1}
    trend = trends[u.sign] if u.sign else trends[1] if trends[1] == trends[-1] else None
    if u.sign and (2 * middle).is_integer():
        low, high = (middle, high) if trends[u.sign] == u.sign else (low, middle)
    is_defined = own.domain[0] <= u.low and u.high <= own.domain[1]
    return Outline(
        low, high, _times(trend, u.trend) if is_defined or argument.kind == "operand" else None
    )


def _choice(step: Term, p: Outline, q: Outline, outlines: Mapping[Term, Outline]) -> Outline:
    test, chosen, other = step.arguments
    # A NaN in the chosen side would let the other through, whatever it is.
    is_number = p.trend == 0 or (chosen.kind == "operand" and p.trend is not None)
    if test.kind == "less" and is_number and {*test.arguments} == {chosen, other}:
        extreme = min if chosen is test.arguments[0] else max
        return Outline(extreme(p.low, q.low), extreme(p.high, q.high), _together(p.trend, q.trend))
    if test.kind == "less" and test.varies:
        less, more = test.arguments
        if chosen in test.arguments:
            p = _held(p, outlines[more if chosen is less else less], chosen is less)
        if other in test.arguments:
            q = _held(q, outlines[more if other is less else less], other is more)
    return Outline(min(p.low, q.low), max(p.high, q.high))


def _held(u: Outline, limit: Outline, is_under: bool) -> Outline:
    """A constant limit, which is not NaN, bounds what a test has compared with it."""
    if limit.trend != 0:
        return u
    return (
        Outline(u.low, min(u.high, limit.high))
        if is_under
        else Outline(max(u.low, limit.low), u.high)
    )


def focus(tree: Tree, terms: Mapping[Node, Term]) -> Focus:
    """The usual ranges, and those in which a straight-line argument is where its op works."""
    found: list[tuple[float, float]] = []
    for step in walk(tree.root):
        if isinstance(step, Step) and step.op and step.op.arity == 1 and not step.op.is_exact:
            argument = terms[step.arguments[0]]
            if _is_straight(argument):
                found += _mapped_back(step.op.focus, argument)
    return tuple(dict.fromkeys([*found[:_MOST_RANGES], *_USUAL_FOCUS]))


def _is_straight(u: Term) -> bool:
    """Whether it is slope * operand + level."""
    varying = [each for each in u.arguments if each.varies]
    while len(varying) == 1 and u.kind in ("add", "mul", "div", "neg", "abs"):
        if u.kind == "div" and u.arguments[1].varies:
            return False
        u = varying[0]
        varying = [each for each in u.arguments if each.varies]
    return u.kind == "operand"


def _mapped_back(ranges: Focus, argument: Term) -> list[Any]:
    truth = Evaluator(argument).truth([np.array([0.0, 1.0])] * 3, F64)
    level, slope = truth.nearest[0], truth.nearest[1] - truth.nearest[0]
    ends = np.sort((np.array(ranges) - level) / slope)
    kept = truth.known.all() & np.isfinite(ends).all(axis=1) & (ends[:, 0] < ends[:, 1])
    return list(map(tuple, (ends[kept] + 0.0).tolist()))
