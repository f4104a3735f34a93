"""The few kinds of step that evaluators know.

operand, constant, pi, unknown     leaves; a constant is a Fraction, or ±0, ±inf or NaN
add mul div neg abs pow fmod
function                           one of `functions.FUNCTIONS`
round                              to a `Grid`
opaque                             an op that has only its `precise`
less equal isnan isinf signbit not and or       tests
where
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from refimpl.formats import Format

_FOLDED_BITS = 4096  # a constant that is any longer is left as steps
_SHORT = 1 << 26  # an f32 times a whole number below this is exact in float64
_MULTIPLIED_OUT = 64  # the largest power that becomes products
_TESTS = ("less", "equal", "isnan", "isinf", "signbit", "not", "and", "or")

Value = TypeVar("Value")


class Grid(NamedTuple):
    """The values of a float type, or else the whole numbers; and how to round to them."""

    fmt: Format | None
    rounding: str = "rte"  # rte, rtz, rtp or rtn; or for whole numbers, away


class Term:
    """Equal terms are one object, so `is` compares them."""

    def __init__(self, kind: str, arguments: "tuple[Term, ...]", detail: Any) -> None:
        self.kind, self.arguments, self.detail = kind, arguments, detail
        self.varies: bool = kind == "operand" or any(each.varies for each in arguments)
        self.simplest: Term | None = None  # once `identities` has looked at it

    @property
    def is_test(self) -> bool:
        return self.kind in _TESTS

    def __neg__(self) -> "Term":
        if self.kind == "neg":
            return self.arguments[0]
        return constant(-self.detail) if self.kind == "constant" else term("neg", self)

    def __abs__(self) -> "Term":
        return term("abs", self)

    def __add__(self, other: "Termlike") -> "Term":
        return _add(self, constant(other))

    def __sub__(self, other: "Termlike") -> "Term":
        return _add(self, -constant(other))

    def __mul__(self, other: "Termlike") -> "Term":
        return _multiply(self, constant(other))

    def __truediv__(self, other: "Termlike") -> "Term":
        return _divide(self, constant(other))

    def __rsub__(self, other: "Termlike") -> "Term":
        return constant(other) - self

    def __rtruediv__(self, other: "Termlike") -> "Term":
        return constant(other) / self

    def __pow__(self, other: "Termlike") -> "Term":
        return _power(self, constant(other))

    def __lt__(self, other: "Termlike") -> "Term":
        other = constant(other)
        return isnan(self) & ~isnan(self) if other is self else term("less", self, other)

    def __gt__(self, other: "Termlike") -> "Term":
        return constant(other) < self

    def __and__(self, other: "Term") -> "Term":
        return term("and", self, other)

    def __or__(self, other: "Term") -> "Term":
        return term("or", self, other)

    def __invert__(self) -> "Term":
        return term("not", self)

    __radd__, __rmul__ = __add__, __mul__


Termlike = Term | Fraction | float
_MADE: "WeakValueDictionary[Any, Term]" = WeakValueDictionary()


def term(kind: str, *arguments: Term, detail: Any = None) -> Term:
    told = repr(detail) if isinstance(detail, float) else detail  # -0.0 is not 0.0, and NaN is NaN
    key = (kind, tuple(map(id, arguments)), told)
    return _MADE.setdefault(key, Term(kind, arguments, detail))


def constant(value: Termlike) -> Term:
    if isinstance(value, Term):
        return value
    is_special = value == 0 or (isinstance(value, float) and not math.isfinite(value))
    return term("constant", detail=float(value) if is_special else Fraction(value))


ONE, PI, UNKNOWN = constant(1), term("pi"), term("unknown")
X = term("operand", detail=0)  # the first, or the only one


def where(test: Term, chosen: Termlike, other: Termlike) -> Term:
    return term("where", test, constant(chosen), constant(other))


def equal(p: Term, q: Termlike) -> Term:
    return ~isnan(p) if p is q else term("equal", p, constant(q))


def isnan(u: Term) -> Term:
    return term("isnan", u)


def isinf(u: Term) -> Term:
    return term("isinf", u)


def signbit(u: Term) -> Term:
    """Hosts differ on the sign of a NaN that they compute, so only an operand's counts."""
    return term("signbit", u) if u.kind == "operand" else term("signbit", u) & ~isnan(u)


def rounded(u: Term, grid: Grid) -> Term:
    return term("round", u, detail=grid)


def function(name: str, u: Term) -> Term:
    return term("function", u, detail=name)


def rational(u: Term) -> Fraction | None:
    return u.detail if u.kind == "constant" and isinstance(u.detail, Fraction) else None


def _folded(value: Fraction) -> Term | None:
    size = value.numerator.bit_length() + value.denominator.bit_length()
    return constant(value) if size <= _FOLDED_BITS else None


def _add(p: Term, q: Term) -> Term:
    if p.kind == "constant":
        p, q = q, p
    first, level = rational(p), rational(q)
    if first and level:
        return _folded(first + level) or term("add", p, q)
    return term("add", p, q)


def _multiply(p: Term, q: Term) -> Term:
    if p.kind == "constant":
        p, q = q, p
    first, factor = rational(p), rational(q)
    if first and factor:
        return _folded(first * factor) or term("mul", p, q)
    if factor and abs(factor) == 1:
        return p if factor > 0 else -p
    if factor and factor.denominator.bit_count() > 1 and _is_short(factor):
        # 1.1 * x is often a tie, which 11 * x / 10 shows without leaving float64.
        return term("div", p * factor.numerator, constant(factor.denominator))
    return term("mul", p, q)


def _is_short(factor: Fraction) -> bool:
    return abs(factor.numerator) < _SHORT and factor.denominator < _SHORT


def _divide(p: Term, q: Term) -> Term:
    if divisor := rational(q):
        return p * (1 / divisor)
    return term("div", p, q)


def _power(base: Term, exponent: Term) -> Term:
    count = rational(exponent)
    if not count or count.denominator != 1 or abs(count) > _MULTIPLIED_OUT:
        return term("pow", base, exponent)
    result = base
    for bit in f"{abs(count.numerator):b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result if count > 0 else 1 / result


def rebuilt(old: Term, arguments: Sequence[Term]) -> Term:
    """The same step on other arguments."""
    if old.kind == "neg":
        return -arguments[0]
    return term(old.kind, *arguments, detail=old.detail)


def in_order(roots: Iterable[Term], enters: Callable[[Term], bool] = lambda _: True) -> list[Term]:
    """Each term once, after its arguments. Those that it does not enter count as leaves."""
    done: dict[Term, None] = {}
    pending = list(roots)
    while pending:
        top = pending[-1]
        waiting = [each for each in top.arguments if each not in done] if enters(top) else []
        if waiting:
            pending += reversed(waiting)
        else:
            done[pending.pop()] = None
    return list(done)


class Schedule:
    """The steps that lead from the operands, and from terms that do not vary, to one term."""

    def __init__(self, root: Term) -> None:
        order = in_order([root], lambda each: each.varies)
        self.root = root
        self.constants = [each for each in order if not each.varies]
        self.steps = [each for each in order if each.varies and each.arguments]
        self._last_use = {argument: step for step in self.steps for argument in step.arguments}

    def run(
        self,
        operands: Sequence[Value],
        constants: Mapping[Term, Value],
        apply: Callable[[Term, list[Value]], Value],
    ) -> Value:
        values = {term("operand", detail=n): each for n, each in enumerate(operands)}
        values.update(constants)
        for step in self.steps:
            values[step] = apply(step, [values[each] for each in step.arguments])
            for each in step.arguments:
                if self._last_use[each] is step:
                    values.pop(each, None)
        return values[self.root]
