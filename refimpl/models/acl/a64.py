"""The A64 instructions that ACL leans on, where they go beyond IEEE 754."""

from functools import cache
from math import isqrt

import numpy as np

from refimpl.arithmetic import Arithmetic, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array, as_uint
from refimpl.formats import format_of

_INT32 = np.iinfo(np.int32)


def saturate(values: Array) -> Array:
    """Exact int64 values clamped to the int32 range, as SQADD and SQSHL do."""
    return np.clip(values, _INT32.min, _INT32.max)


@cache
def _estimates() -> Array:
    """The 8 fraction bits of 1/sqrt at the middle of each interval of [128/512, 1), by index."""

    def estimate(index: int) -> int:
        midpoint = 2 * index + 1 if index < 256 else 2 * ((index & ~1) + 1)
        return (isqrt((2**28 - 1) // midpoint) + 1) // 2 - 256

    return np.array([0] * 128 + [estimate(index) for index in range(128, 512)])


def frsqrte(fp: Arithmetic, x: Array) -> Array:
    """An 8-bit estimate of 1 / sqrt(x)."""
    fmt = format_of(x)
    x = flushed(x) if fp.flushes else x
    bits = as_uint(x)
    ordinary = (bits > 0) & (bits < fmt.infinity_bits)
    # frexp normalises subnormals too. Its fraction is in [1/2, 1); an odd exponent halves that.
    fraction, exponent = np.frexp(widen(np.where(ordinary, x, 1)))
    is_odd = exponent & 1
    index = np.ldexp(fraction, 9 - is_odd).astype(np.intp)
    field = fmt.emax - (exponent + is_odd) // 2
    estimate = field << fmt.fraction_bits | _estimates()[index] << (fmt.fraction_bits - 8)
    special = np.select(
        [fmt.is_nan(x), (bits & fmt.magnitude_mask) == 0, bits == fmt.infinity_bits],
        [bits | fmt.quiet_bit, bits | fmt.infinity_bits, np.zeros_like(bits)],
        np.full_like(bits, fmt.nan_bits),
    )
    return fmt.from_bits(np.where(ordinary, estimate, special))


def frsqrts(fp: Arithmetic, a: Array, b: Array) -> Array:
    """(3 - a * b) / 2 with one rounding. It negates `a` first, even a NaN; 0 * inf gives 1.5."""
    # Halving the larger factor is exact, unless the product is far too small to matter.
    a_is_larger = fp.gt(fp.abs(a), fp.abs(b))
    minus_a = fp.neg(a)
    left = fp.select(a_is_larger, fp.mul(minus_a, 0.5), minus_a)
    right = fp.select(a_is_larger, b, fp.mul(b, 0.5))
    zero_by_infinity = (fp.eq(a, 0.0) & fp.eq(fp.abs(b), np.inf)) | (
        fp.eq(b, 0.0) & fp.eq(fp.abs(a), np.inf)
    )
    return fp.select(zero_by_infinity, 1.5, fp.fma(left, right, 1.5))
