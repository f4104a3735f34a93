"""a * b + c with a single rounding, in every format.

Operands are 1-D arrays of one length, or 0-D. NaN bits are the host's; the caller settles them.
"""

import numpy as np

from refimpl.arithmetic.rounding import narrow, to_odd, two_product, two_sum, widen
from refimpl.bits import Array
from refimpl.formats import F32, F64, Format

_INT32_MIN = -(1 << 31)
_F32_DROPPED_BITS = (1 << 29) - 1
_F32_MIDPOINT = 1 << 28

# An exact f64 product has 106 bits. An addend this many binades above it hides it; one this many
# below it acts only by its sign.
_OUT_OF_REACH = 120


def fused_multiply_add(fmt: Format, a: Array, b: Array, c: Array) -> Array:
    if fmt is F32:
        return single_fma(a, b, c)
    if fmt is F64:
        return _double(*np.broadcast_arrays(a, b, c))
    return _by_way_of_odd(fmt, a, b, c)


def _by_way_of_odd(fmt: Format, a: Array, b: Array, c: Array) -> Array:
    """The product is exact in float64, and a sum rounded to odd can safely be rounded again."""
    return narrow(to_odd(*two_sum(widen(a) * widen(b), widen(c))), fmt)


def single_fma(a: Array, b: Array, c: Array) -> Array:
    """Round twice, then repair the lanes where that can be wrong: midpoints and subnormals."""
    wide = a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)
    result: Array = wide.astype(np.float32)
    # Shifting leaves just the sign bit of a midpoint's low word, and a minimum finds that fast.
    midpoints = (wide.view(np.int32) << 3).min() == _INT32_MIN
    magnitude = np.abs(result)
    if midpoints or not magnitude.min() > F32.smallest_normal:
        doubtful = (wide.view(np.uint64) & _F32_DROPPED_BITS) == _F32_MIDPOINT
        doubtful |= (magnitude <= F32.smallest_normal) & (wide != 0)
        lanes = np.flatnonzero(doubtful)
        if lanes.size:
            result[lanes] = _by_way_of_odd(F32, *(v[lanes] if v.ndim else v for v in (a, b, c)))
    return result


def _double(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's sum of an exact product, scaled so that nothing leaves the range."""
    (a_part, a_exponent), (b_part, b_exponent) = np.frexp(a), np.frexp(b)
    c_part, c_exponent = np.frexp(c)
    scale = a_exponent + b_exponent
    gap = c_exponent - scale
    high, low = two_product(a_part, b_part)
    head, rest = two_sum(np.ldexp(c_part, np.clip(gap, -_OUT_OF_REACH, _OUT_OF_REACH)), high)
    total, residual = two_sum(head, to_odd(*two_sum(rest, low)))
    result = np.ldexp(total, scale)

    # Scaling into the subnormals rounds a second time, which matters only on a false tie.
    half_step = np.ldexp(0.5, F64.emin - F64.fraction_bits - scale)
    false_tie = (np.abs(total - np.ldexp(result, -scale)) == half_step) & (residual != 0)
    false_tie &= np.abs(result) <= F64.smallest_normal
    if false_tie.any():
        nudged = np.nextafter(total, np.copysign(np.inf, residual))
        result = np.where(false_tie, np.ldexp(nudged, scale), result)

    ordinary_product = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    addend_wins = ~np.isfinite(c) | ((gap > _OUT_OF_REACH) & (c != 0))
    return np.where(ordinary_product, np.where(addend_wins, c, result), a * b + c)
