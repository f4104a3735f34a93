"""The arithmetic of one operation, where the module overrules the device's choices."""

from dataclasses import dataclass, replace

import numpy as np

from refimpl.arithmetic import Arithmetic, widen
from refimpl.arithmetic.core import Operand
from refimpl.arithmetic.rounding import redirect, to_odd, two_sum
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array
from refimpl.models.base import Setting

TRUNCATED = ("add", "sub", "mul", "mad", "fma")  # Vulkan gives the others an error bound instead


@dataclass(frozen=True)
class Directions:
    flushes: bool | None = None  # None leaves it to the device
    truncates: bool = False  # for f16 and f32 only
    divides_exactly: bool = False

    def applied(self, setting: Setting) -> Setting:
        return replace(setting, arithmetic=_Directed(setting.arithmetic, self))


class _Directed(Arithmetic):
    _base: Arithmetic
    _nearest: Arithmetic
    _directions: Directions

    def __init__(self, base: Arithmetic, directions: Directions) -> None:
        choices = base.settings()
        if directions.flushes is not None:
            choices["subnormals"] = "flush" if directions.flushes else "keep"
        if directions.divides_exactly:
            choices["divide"] = "exact"
        super().__init__(**choices)
        vars(self).update(_base=base, _nearest=Arithmetic(**choices), _directions=directions)

    def add(self, a: Operand, b: Operand) -> Array:
        return self._directed("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Array:
        return self._directed("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Array:
        return self._directed("mul", a, b)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Array:
        return self._directed("fma", a, b, c)

    def abs(self, a: Operand) -> Array:
        return self._directed("abs", a)

    def neg(self, a: Operand) -> Array:
        return self._directed("neg", a)

    def _directed(self, name: str, *values: Operand) -> Array:
        operands = self._typed(*values)
        result: Array = getattr(self._nearest, name)(*operands)
        if self._directions.truncates and name in TRUNCATED:
            wide = [widen(flushed(x) if self.flushes else x) for x in operands]
            result = redirect(result, _to_odd(name, *wide) - widen(result), "rtz")
        elif self._directions.flushes and name not in TRUNCATED:
            result = flushed(result)  # DenormFlushToZero reaches even abs and negation
        return self._seen(name, operands, result)

    def _seen(self, name: str, operands: list[Array], result: Array) -> Array:
        return self._base._seen(name, operands, result)


def _to_odd(name: str, a: Array, b: Array, c: Array | None = None) -> Array:
    """The exact result, rounded to odd in float64, where a product of narrower floats is exact."""
    if name == "mul":
        return np.asarray(a * b)
    terms = (a * b, c) if c is not None else (a, b if name == "add" else -b)
    return to_odd(*map(np.asarray, two_sum(*terms)))
