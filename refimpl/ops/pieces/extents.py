"""Intervals that keep their sign through underflow and overflow.

They are plain floats, since one range of inputs at a time is too little work for NumPy.
Callers silence its floating-point warnings.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from refimpl.formats import F32, F64
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.estimates import LOST, ROUNDING, Estimate, on_grid
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.formulas.terms import Grid, Term, X

_COARSE = 2.0**-700  # under this, a float64 result may have lost its bits, or be a stand-in
_WHOLE = 2.0**F32.fraction_bits  # every f32 from here up is a whole number


class Extent(NamedTuple):
    """Finite numbers from `low` to `high`. An end may be infinite, where there is no bound."""

    low: float
    high: float
    is_nonzero: bool = False  # if so, an end at zero is not reached
    copies: int = 0  # 1 if it is the operand itself, and -1 if it is that negated

    @property
    def sign(self) -> int:
        """0 unless every one is positive, or every one is negative."""
        if self.low > 0 or (self.low == 0 and self.is_nonzero):
            return 1
        return -int(self.high < 0 or (self.high == 0 and self.is_nonzero))

    @property
    def negated(self) -> "Extent":
        return Extent(-self.high, -self.low, self.is_nonzero, -self.copies)

    @property
    def size(self) -> "Extent":
        if self.sign:
            return self if self.sign > 0 else self.negated
        return Extent(0.0, max(-self.low, self.high))


# A float is one exact zero, infinity or NaN; a bool is a test's answer; None is anything at all.
Found = Extent | float | None


def extents_of(evaluator: Evaluator, low: float, high: float) -> dict[Term, Found]:
    """What is known of each step for the f32 inputs from `low` to `high`."""
    found = {each: _constant(u) for each, u in evaluator.constants.items()}
    found[X] = _operand(float(low), float(high))
    for step in evaluator.schedule.steps:
        found[step] = _apply(step, [found[each] for each in step.arguments])
    return found


def _operand(low: float, high: float) -> Found:
    if math.isfinite(low) and math.isfinite(high) and (low or high):
        return Extent(low, high, copies=int(low > 0 or high < 0))
    return low if repr(low) == repr(high) else None


def _exactly(value: float) -> Extent | float:
    return Extent(value, value) if math.isfinite(value) and value else value


def _constant(u: Estimate) -> Found:
    if u.flags is not None and u.flags[0] & LOST:
        return None
    if u.is_exact:
        value: float = u.value.item()
        return value if isinstance(value, bool) else _exactly(value)
    low, high = sorted(end.item() for end in u.ends())
    return _around(low, high, 1 if low > 0 else -1)


def _around(low: float, high: float, sign: int, error: float = 0.0) -> Extent:
    """From ends that were rounded, and may have underflowed or overflowed; and a sign, if known."""
    low, high, slack = min(low, F64.largest), max(high, -F64.largest), error + 2 * ROUNDING
    low, high = low - abs(low) * slack - _COARSE, high + abs(high) * slack + _COARSE
    return Extent(
        max(low, 0.0) if sign > 0 else low, min(high, 0.0) if sign < 0 else high, sign != 0
    )


def _like(u: Extent | float) -> float | None:
    """A number that a zero, an infinity or NaN treats as it would `u`."""
    return (float(u.sign) or None) if isinstance(u, Extent) else u


def _special(step: np.ufunc, p: Extent | float, q: Extent | float) -> Found:
    first, second = _like(p), _like(q)
    return None if first is None or second is None else float(step(first, second))


def _add(p: Extent | float, q: Extent | float) -> Found:
    if not isinstance(p, Extent):
        return (p or q) if isinstance(q, Extent) else p + q
    if not isinstance(q, Extent):
        return q or p
    if p.copies * q.copies < 0:
        return 0.0
    is_never_negative, is_never_positive = min(p.low, q.low) >= 0, max(p.high, q.high) <= 0
    sign = (p.sign or q.sign) if is_never_negative or is_never_positive else 0
    return _around(p.low + q.low, p.high + q.high, sign)


def _multiply(p: Extent | float, q: Extent | float) -> Found:
    if not (isinstance(p, Extent) and isinstance(q, Extent)):
        return _special(np.multiply, p, q)
    ends = [a * b if a and b else 0.0 for a in p[:2] for b in q[:2]]
    return _around(min(ends), max(ends), p.sign * q.sign)


def _divide(p: Extent | float, q: Extent | float) -> Found:
    if not (isinstance(p, Extent) and isinstance(q, Extent)):
        return _special(np.divide, p, q)
    if not q.sign:
        return None
    low, high = sorted(1 / end if end else q.sign * math.inf for end in q[:2])
    return _multiply(p, _around(low, high, q.sign))


def _function(name: str, u: Extent | float) -> Found:
    own = FUNCTIONS[name]
    if not isinstance(u, Extent):
        value = float(own.estimate(np.array([u]))[0])
        is_exact = not math.isfinite(value) or (2 * value).is_integer()
        return _exactly(value) if is_exact else _around(value, value, 0, own.margin)
    first, last = own.domain
    if u.high < first or u.low > last or (first == 0 and u.sign < 0):
        return math.nan
    if (u.low <= first > -math.inf and not (first == 0 and u.sign)) or u.high >= last < math.inf:
        return None
    op = CATALOGUE[name]
    if op.turning_points != () and u.size.high > 1:
        return Extent(*op.range) if math.isfinite(op.range[1]) else None  # or it has poles
    # What is left is monotonic on each side of zero, and inside its domain.
    *values, at_zero = own.estimate(np.array([u.low, u.high, 0.0])).tolist()
    values += [at_zero] * (u.low < 0 < u.high)
    sign = 1 if op.range[0] >= 0 and (at_zero or u.sign) else u.sign * (at_zero == 0)
    return _around(min(values), max(values), sign, own.margin)


def _power(base: Extent | float, exponent: Extent | float) -> Found:
    if not isinstance(exponent, Extent):
        is_nan = math.isnan(exponent) and _equal(base, Extent(1.0, 1.0)) is False
        return math.nan if is_nan else None
    if not isinstance(base, Extent):
        is_plain = exponent.sign and (math.isnan(base) or math.copysign(1, base) > 0)
        return float(np.power(base, exponent.sign)) if is_plain else None
    is_whole = exponent.low == exponent.high and exponent.low.is_integer()
    if base.sign < 0 and not is_whole:
        has_no_whole = exponent.size.high < _WHOLE and math.ceil(exponent.low) > exponent.high
        return math.nan if has_no_whole else None
    logarithm = _function("log", base.size)
    product = None if logarithm is None else _multiply(logarithm, exponent)
    size = None if product is None else _function("exp", product)
    return size.negated if isinstance(size, Extent) and base.sign < 0 and exponent.low % 2 else size


def _remainder(p: Extent | float, q: Extent | float) -> Found:
    if isinstance(p, Extent) and p.size.high < (q.size.low if isinstance(q, Extent) else abs(q)):
        return p
    if isinstance(p, Extent) and (isinstance(q, Extent) or q):
        return None
    return _special(np.fmod, p, q)


def _round_to(grid: Grid, u: Extent | float) -> Found:
    if not isinstance(u, Extent):
        return float(on_grid(np.array([u]), grid)[0])
    if u.copies and (grid.fmt in (F32, F64) or (grid.fmt is None and u.size.low >= _WHOLE)):
        return u
    if not u.sign:
        return None
    inner, outer = on_grid(np.copysign(u.size[:2], u.sign), grid).tolist()
    if repr(inner) == repr(outer):
        return _exactly(inner)
    may_overflow = grid.fmt is not None and not math.isfinite(outer)
    return None if may_overflow else Extent(min(inner, outer), max(inner, outer))


def _less(p: Extent | float, q: Extent | float) -> Found:
    if isinstance(p, Extent) and isinstance(q, Extent):
        return True if p.high < q.low else False if p.low >= q.high else None
    if 0 not in (p, q):  # beside an infinity or NaN, one finite number is as good as another
        p, q = (0.0 if isinstance(each, Extent) else each for each in (p, q))
    first, second = _like(p), _like(q)
    return None if first is None or second is None else first < second


def _equal(p: Extent | float, q: Extent | float) -> Found:
    if not (isinstance(p, Extent) or isinstance(q, Extent)):
        return p == q
    below, above = _less(p, q), _less(q, p)
    return False if below or above else None if None in (below, above) else p == p and q == q


def _signbit(u: Extent | float) -> Found:
    like = _like(u)
    return None if like is None or math.isnan(like) else math.copysign(1, like) < 0


_STEPS: dict[str, Callable[..., Found]] = {
    "add": _add,
    "mul": _multiply,
    "div": _divide,
    "neg": lambda u: u.negated if isinstance(u, Extent) else -u,
    "abs": lambda u: u.size if isinstance(u, Extent) else abs(u),
    "pow": _power,
    "fmod": _remainder,
    "function": _function,
    "round": _round_to,
    "less": _less,
    "equal": _equal,
    "isnan": lambda u: not isinstance(u, Extent) and math.isnan(u),
    "isinf": lambda u: not isinstance(u, Extent) and math.isinf(u),
    "signbit": _signbit,
    "not": lambda test: not test,
}


def _apply(step: Term, given: list[Found]) -> Found:
    if step.kind == "where":
        test, p, q = given
        return _either(p, q) if test is None else p if test else q
    if step.kind in ("and", "or"):
        decides = step.kind == "or"
        return decides if decides in given else None if None in given else not decides
    if step.kind in ("add", "mul", "div", "fmod") and any(each != each for each in given):
        return math.nan
    if None in given:
        return None
    details = () if step.detail is None else (step.detail,)
    return _STEPS[step.kind](*details, *given)


def _either(p: Found, q: Found) -> Found:
    if isinstance(p, Extent) and isinstance(q, Extent):
        return Extent(min(p.low, q.low), max(p.high, q.high), p.sign == q.sign != 0)
    return p if repr(p) == repr(q) else None
