"""The A64 instructions that ACL leans on, where they go beyond IEEE 754."""

from functools import cache
from math import inf, isqrt

import numpy as np

from refimpl.bits import EXPBIAS_DP64, EXPSHIFTBITS_DP64, Array, as_float
from refimpl.frontends.python.intrinsics import as_int, fma, select, sqrt
from refimpl.ir.expression import Expr, lookup

_INT32_MIN, _INT32_MAX = -(2**31), 2**31 - 1


def saturate(n: Expr) -> Expr:
    """An exact int64 clamped to the int32 range, as SQADD and SQSHL do."""
    return select(n < _INT32_MIN, _INT32_MIN, select(n > _INT32_MAX, _INT32_MAX, n))


@cache
def _estimates() -> Array:
    """The 8 fraction bits of 1/sqrt at the middle of each interval of [128/512, 1), by index."""

    def estimate(index: int) -> int:
        midpoint = 2 * index + 1 if index < 256 else 2 * ((index & ~1) + 1)
        return (isqrt((2**28 - 1) // midpoint) + 1) // 2 - 256

    return np.array([0] * 128 + [estimate(index) for index in range(128, 512)], np.int64)


def frsqrte(x: Expr) -> Expr:
    """An 8-bit estimate of 1 / sqrt(x)."""
    # In f64 even a subnormal is a fraction in [1/2, 1) times 2^exponent. An odd one halves that.
    bits, below_estimate = as_int(x.to("float64")), EXPSHIFTBITS_DP64 - 8
    exponent = (bits >> EXPSHIFTBITS_DP64) - (EXPBIAS_DP64 - 1)
    is_odd = exponent & 1
    index = (0x100 | ((bits >> below_estimate) & 0xFF)) >> is_odd
    field = EXPBIAS_DP64 - ((exponent + is_odd) >> 1)
    estimate = field << EXPSHIFTBITS_DP64 | lookup(_estimates(), index) << below_estimate
    return select((x > 0.0) & (x < inf), as_float(estimate).to(x.dtype), 1.0 / sqrt(x))


def frsqrts(a: Expr, b: Expr) -> Expr:
    """(3 - a * b) / 2 with one rounding. It negates `a` first, even a NaN; 0 * inf gives 1.5."""
    # Halving the larger factor is exact, unless the product is far too small to matter.
    a_is_larger = abs(a) > abs(b)
    left = select(a_is_larger, -a * 0.5, -a)
    right = select(a_is_larger, b, b * 0.5)
    zero_by_infinity = ((a == 0.0) & (abs(b) == inf)) | ((b == 0.0) & (abs(a) == inf))
    return select(zero_by_infinity, 1.5, fma(left, right, 1.5))
