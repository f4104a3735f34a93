"""The same roundings at NumPy's own speed, for code that has set its NaNs aside."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from refimpl.arithmetic.core import Arithmetic, Operand
from refimpl.arithmetic.fused import single_fma
from refimpl.bits import Array


class _Unchecked(Arithmetic):
    """Skips the checks on operands and the search for NaNs, which cost more than the operation."""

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
        if isinstance(a, np.ndarray) and a.itemsize == 4:
            return single_fma(a, np.asarray(b, np.float32), np.asarray(c, np.float32))
        return super().fma(a, b, c)

    def abs(self, a: Operand) -> Array:
        return np.asarray(np.abs(a))

    def neg(self, a: Operand) -> Array:
        return np.asarray(np.negative(a))


@contextmanager
def without_nans(fp: Arithmetic) -> Iterator[Arithmetic]:
    """A faster `fp` for a caller who promises that no arithmetic will take or make a NaN.

    Its operands must be Python numbers and native 1-D blocks of f32 or of f64, with an array in
    every product. An arithmetic that flushes, or that is being observed, is used as it is.
    """
    if type(fp) is not Arithmetic or fp.flushes:
        yield fp
    else:
        with np.errstate(all="ignore"):
            yield _Unchecked(**fp.settings())
