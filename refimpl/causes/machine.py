"""Evaluating a formula as some device might: an arithmetic, and built-ins with chosen errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from refimpl.arithmetic import Arithmetic, narrow, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array
from refimpl.causes.leeway import leeway
from refimpl.formats import Format, format_of
from refimpl.models import Setting
from refimpl.models.builtins import call_builtin
from refimpl.ops import OPS
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.deferred import special
from refimpl.ops.truth import ulp_of

_IN_LIBCLC = ("exp", "log", "log2", "sin", "cos", "tanh", "atan")
_POLYNOMIAL_ERROR = 2.0**-10  # relative; a home-made exp may be this rough


def _erfc(x: Array) -> Array:
    return np.asarray(special.erfc(x))


_IN_FLOAT64: dict[str, Callable[[Array], Array]] = {
    "erf": lambda x: np.copysign(special.erf(x), x),
    "erfc": _erfc,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    **{
        name: getattr(np, name)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "sin", "cos", "tanh")
    },
}


@dataclass(kw_only=True)
class Machine:
    """One evaluation, which notes where a step overflowed or an exponent wrapped."""

    fmt: Format
    fp: Arithmetic = field(default_factory=Arithmetic)
    builtins: str | None = None  # a model that supplies them; by default float64, rounded
    # Successive calls err in these directions by turns, by one ULP or by all their leeway.
    errs: tuple[int, int] = (0, 0)
    far: bool = False
    wraps: tuple[int, ...] = ()  # the ends of the range, +1 or -1, at which exp has no guard

    def run(self, formula: "Expression", x: Array) -> Array:
        """The result in the type of `x`."""
        self.calls = 0
        self.overflowed, self.wrapped, self.unknown = np.zeros((3, x.size), bool)
        storage = format_of(x)
        if storage is self.fmt:
            return formula(Value(self, x)).array
        return narrow(widen(formula(Value(self, narrow(widen(x), self.fmt))).array), storage)

    def call(self, name: str, x: Array) -> Array:
        direction = self.errs[self.calls % 2]
        self.calls += 1
        if self.builtins == "libclc" and name in _IN_LIBCLC:
            return call_builtin(name, x, Setting(self.fp, "libclc"))
        wide = widen(flushed(x) if self.fp.flushes else x)
        if self.wraps and name in ("exp", "exp2"):
            return self._unguarded(wide if name == "exp2" else wide * math.log2(math.e), direction)
        value = _IN_FLOAT64[name](wide)
        if direction:
            step = (
                leeway(FUNCTIONS.get(name) or OPS[name], wide, value, self.fmt)
                if self.far
                else ulp_of(value, self.fmt)
            )
            value = np.where(value == 0, value, value + direction * step)
        result = narrow(value, self.fmt)
        if name.startswith(("exp", "sinh", "cosh")):
            self.overflowed |= np.isinf(result)
        return flushed(result) if self.fp.flushes else result

    def divide(self, a: Array | float, b: Array | float) -> Array:
        quotient, direction = self.fp.div(a, b), self.errs[self.calls % 2]
        self.calls += 1
        if not self.far or not direction:
            return quotient
        return narrow(widen(quotient) * (1 + direction * 2.0 ** (2 - self.fmt.precision)), self.fmt)

    def _unguarded(self, power: Array, direction: int) -> Array:
        """2^power with its exponent added to the bits. How it was reduced makes no difference."""
        fmt = self.fmt
        doubt = np.abs(power) * 2.0 ** (2 - fmt.fraction_bits)
        lost = ~(doubt < 2.0**-5) & ~(np.abs(power) < 8 * fmt.emax)
        power = np.where(lost, 0.0, power + self.far * direction * (_POLYNOMIAL_ERROR + doubt))
        whole = np.floor(power)
        exponent = whole.astype(np.int64) + fmt.emax
        fraction = np.rint((np.exp2(power - whole) - 1) * 2.0**fmt.fraction_bits).astype(np.int64)
        side = np.sign(power) * ((exponent <= 0) | (exponent > 2 * fmt.emax))
        # Beside the fields of zero and infinity, adding to the bits and scaling by 2^m part ways.
        at_edge = (exponent + 2) % (2 * fmt.emax + 2) < 4
        self.unknown |= lost | at_edge | ((side != 0) & ~np.isin(side, self.wraps))
        self.wrapped |= side != 0
        return fmt.from_bits(((exponent << fmt.fraction_bits) + fraction).astype(fmt.uint))


@dataclass(frozen=True)
class Value:
    """An array whose operators round through a machine."""

    machine: Machine
    array: Array
    factors: tuple[Array | float, Array | float] | None = None  # a sum may fuse with this product

    def __add__(self, other: "Value | float") -> "Value":
        fp, addend = self.machine.fp, _plain(other)
        if isinstance(other, Value) and other.factors and not self.factors:
            return other + self
        total = fp.mad(*self.factors, addend) if self.factors else fp.add(self.array, addend)
        return self._checked(total, addend)

    def __mul__(self, other: "Value | float") -> "Value":
        factors = self.array, _plain(other)
        product = self._checked(self.machine.fp.mul(*factors), factors[1])
        return Value(self.machine, product.array, factors)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        factors = self.factors and (-self.factors[0], self.factors[1])
        return Value(self.machine, self.machine.fp.neg(self.array), factors)

    def __sub__(self, other: "Value | float") -> "Value":
        return self + -other

    def __rsub__(self, other: float) -> "Value":
        return -self + other

    def __truediv__(self, other: "Value | float") -> "Value":
        return Value(self.machine, self.machine.divide(self.array, _plain(other)))

    def __rtruediv__(self, other: float) -> "Value":
        return Value(self.machine, self.machine.divide(other, self.array))

    def __abs__(self) -> "Value":
        return Value(self.machine, self.machine.fp.abs(self.array))

    def call(self, name: str) -> "Value":
        return Value(self.machine, self.machine.call(name, self.array))

    def signed_as(self, other: "Value") -> "Value":
        return Value(self.machine, self.machine.fp.copysign(self.array, other.array))

    def if_negative(self, then: "Value | float", otherwise: "Value | float") -> "Value":
        fp = self.machine.fp
        return Value(self.machine, fp.select(fp.lt(self.array, 0), _plain(then), _plain(otherwise)))

    def clamped(self, limit: float) -> "Value":
        clipped = np.clip(widen(self.array), -limit, limit)
        return Value(self.machine, narrow(clipped, self.machine.fmt))

    def _checked(self, result: Array, other: Array | float) -> "Value":
        self.machine.overflowed |= np.isinf(result) & np.isfinite(self.array) & np.isfinite(other)
        return Value(self.machine, result)


def _plain(operand: Value | float) -> Array | float:
    return operand.array if isinstance(operand, Value) else operand


Expression: TypeAlias = Callable[[Value], Value]
