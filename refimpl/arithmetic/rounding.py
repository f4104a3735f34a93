"""Rounding float64 to each format once, and the exact sums and products that make it possible.

Callers silence NumPy's floating-point warnings, except for `widen` and `narrow`.
"""

from typing import Literal

import numpy as np

from refimpl.bits import ML_DTYPES, Array, as_uint
from refimpl.formats import F32, Format, format_of

Rounding = Literal["rte", "rtz", "rtp", "rtn"]

TO_WHOLE = {"rte": np.rint, "rtz": np.trunc, "rtp": np.ceil, "rtn": np.floor}
_SPLITTER = 2.0**27 + 1


@np.errstate(all="ignore")
def widen(values: Array) -> Array:
    """The same numbers as float64. A NaN stays a NaN, with the host's choice of bits."""
    return values.astype(np.float64, copy=False)


@np.errstate(all="ignore")
def narrow(wide: Array, fmt: Format, rounding: Rounding = "rte") -> Array:
    """Round float64 to `fmt` once. A NaN has the host's choice of bits.

    An integer type saturates, and has 0 for NaN.
    """
    if not fmt.is_float:
        whole = np.nan_to_num(TO_WHOLE[rounding](wide))
        return np.asarray(np.clip(whole, fmt.lowest, fmt.largest)).astype(fmt.dtype)
    if rounding != "rte":
        nearest = narrow(wide, fmt)
        # An overflow to NaN has gone as far as one to infinity.
        reached = np.where(fmt.is_nan(nearest), wide * np.inf, widen(nearest))
        return redirect(nearest, wide - reached, rounding)
    if fmt.name in ML_DTYPES:
        # ml_dtypes goes by way of f32, which rounds twice unless the first step is to odd.
        single = wide.astype(F32.dtype)
        return to_odd(single, wide - single).astype(fmt.dtype)
    return wide.astype(fmt.dtype, copy=False)


def to_odd(nearest: Array, residual: Array) -> Array:
    """Turn a nearest rounding into a rounding to odd, given the sign of what it left out."""
    inexact = (np.abs(residual) > 0) & np.isfinite(nearest)
    overshot = inexact & (np.signbit(residual) != np.signbit(nearest))
    return np.asarray((as_uint(nearest) - overshot) | inexact).view(nearest.dtype)


def redirect(nearest: Array, residual: Array, rounding: Rounding) -> Array:
    """Turn a nearest rounding into a directed one, given the sign of what it left out."""
    if rounding == "rte":
        return nearest
    bits = as_uint(nearest)
    negative = bits >= format_of(nearest).sign_mask
    short = np.where(negative, residual < 0, residual > 0)
    over = np.where(negative, residual > 0, residual < 0)
    outward = {"rtz": np.zeros_like(negative), "rtp": ~negative, "rtn": negative}[rounding]
    return np.asarray(bits + (short & outward) - (over & ~outward)).view(nearest.dtype)


def ties_away(x: Array) -> Array:
    """The nearest whole numbers, with ties away from zero."""
    whole = np.trunc(x)
    return np.asarray(np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x))


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b as a rounded sum and its exact error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """a * b as a rounded product and its exact error (Dekker), far from the range's ends."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def odd_sum(a: Array, b: Array) -> Array:
    """a + b rounded to odd, which any narrower format rounds as it would the exact sum."""
    return to_odd(*two_sum(a, b))


def odd_product(a: Array, b: Array) -> Array:
    return to_odd(*two_product(a, b))


def odd_quotient(a: Array, b: Array) -> Array:
    quotient = a / b
    product, error = two_product(quotient, b)
    return to_odd(quotient, ((a - product) - error) * np.sign(b))


def _halves(a: Array) -> tuple[Array, Array]:
    scaled = a * _SPLITTER
    high = scaled - (scaled - a)
    return high, a - high
