"""The same roundings at NumPy's own speed, for code that has set its NaNs aside."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from refimpl.arithmetic.core import Arithmetic, Operand
from refimpl.arithmetic.fused import single_fma
from refimpl.arithmetic.rounding import Rounding
from refimpl.bits import Array
from refimpl.formats import F32


class _Unchecked(Arithmetic):
    """Skips the checks on operands and the search for NaNs, which cost more than the operation."""

    _widened: list[Any]  # the last first operand of an fma, and the same in float64

    def __init__(self, base: Arithmetic) -> None:
        super().__init__(**base.settings())
        object.__setattr__(self, "_widened", [None, None])

    def add(self, a: Operand, b: Operand) -> Array:
        return np.asarray(np.add(a, b))

    def sub(self, a: Operand, b: Operand) -> Array:
        return np.asarray(np.subtract(a, b))

    def mul(self, a: Operand, b: Operand) -> Array:
        return np.asarray(np.multiply(a, b))

    def div(self, a: Operand, b: Operand) -> Array:
        if self.divides_by_reciprocal:
            return super().div(a, b)
        return np.asarray(np.divide(a, b))

    def mad(self, a: Operand, b: Operand, c: Operand) -> Array:
        if self.fuses:
            return self.fma(a, b, c)
        result = np.asarray(np.multiply(a, b))
        result += c
        return result

    def fma(self, a: Operand, b: Operand, c: Operand) -> Array:
        if not isinstance(a, np.ndarray) or a.itemsize != F32.size:
            return super().fma(a, b, c)
        # A polynomial multiplies by the same array at every step.
        if self._widened[0] is not a:
            self._widened[:] = a, a.astype(np.float64)
        b, c = np.asarray(b, np.float32), np.asarray(c, np.float32)
        return single_fma(a, b, c, self._widened[1])

    def to_int(self, a: Operand, dtype: DTypeLike = np.int32, rounding: Rounding = "rtz") -> Array:
        if rounding != "rtz":
            return super().to_int(a, dtype, rounding)
        return np.asarray(a).astype(dtype)

    def from_int(self, a: Array, dtype: Any, rounding: Rounding = "rte") -> Array:
        if dtype is not F32 or rounding != "rte" or a.itemsize > F32.size:
            return super().from_int(a, dtype, rounding)
        return a.astype(np.float32)

    def trunc(self, a: Operand) -> Array:
        return np.asarray(np.trunc(a))

    def abs(self, a: Operand) -> Array:
        return np.asarray(np.abs(a))

    def neg(self, a: Operand) -> Array:
        return np.asarray(np.negative(a))


@contextmanager
def without_nans(fp: Arithmetic) -> Iterator[Arithmetic]:
    """A faster `fp` for a caller who promises that no arithmetic will take or make a NaN.

    Operands must be Python numbers and native 1-D blocks of f32 or of f64, with an array in every
    product, and are not modified afterwards. `to_int` must be in range. An arithmetic that flushes,
    or that is being observed, is used as it is.
    """
    if type(fp) is not Arithmetic or fp.flushes:
        yield fp
    else:
        with np.errstate(all="ignore"):
            yield _Unchecked(fp)
