"""a * b + c with a single rounding, in every format.

Operands are 1-D arrays of one length, or 0-D. NaN bits are the host's; the caller settles them.
"""

import numpy as np

from refimpl.arithmetic.rounding import narrow, to_odd, two_product, two_sum, widen
from refimpl.bits import Array
from refimpl.formats import F32, F64, Format

_INT32_MIN = -(1 << 31)
_LOW_WORD = 0 if np.little_endian else 1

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
    """Round twice, then repair the lanes where that can be wrong: midpoints and subnormals.

    The factors may already be in float64.
    """
    wide = np.empty(max(a.size, b.size, c.size))
    narrower, wider = sorted((a, b), key=lambda x: x.itemsize if x.ndim else 16)
    wide[:] = narrower
    wide *= wider.astype(np.float64, copy=False)
    wide += c.astype(np.float64)
    result: Array = wide.astype(np.float32)
    # Shifting leaves just the sign bit of a midpoint's low word, and a minimum finds that fast.
    words = wide.view(np.int32)
    words <<= 3
    doubtful = words[_LOW_WORD::2] == _INT32_MIN if words[words.argmin()] == _INT32_MIN else None
    if not _tiny_sums_are_exact(a, b, c):
        # A sum that rounds to zero has cancelled, or had no addend, and either way was exact.
        tiny = (np.abs(result) <= F32.smallest_normal) & (result != 0)
        doubtful = tiny if doubtful is None else doubtful | tiny
    if doubtful is not None and (lanes := doubtful.nonzero()[0]).size:
        result[lanes] = _by_way_of_odd(F32, *(v[lanes] if v.ndim else v for v in (a, b, c)))
    return result


def _tiny_sums_are_exact(a: Array, b: Array, c: Array) -> bool:
    """Whether a constant operand rules out a subnormal sum that float64 has had to round.

    Such a sum has bits below 2^-179, so both factors are small, and so is the addend.
    """
    if c.ndim == 0 and abs(float(c)) >= 2.0**-125:
        return True
    return any(factor.ndim == 0 and abs(float(factor)) >= 2.0**-7 for factor in (a, b))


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
