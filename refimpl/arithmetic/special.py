"""NaN bits and flushed subnormals, settled the same way on every host."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from refimpl.arithmetic.rounding import widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of


def has_nan(values: Array, fmt: Format) -> bool:
    if fmt.size <= 2:
        return bool(fmt.is_nan(values).any())
    least = np.minimum.reduce(values)
    return bool(least != least)


def settle_nans(result: Array, operands: Sequence[Array]) -> Array:
    """Make each NaN in `result` the first NaN operand, quieted, or else the default NaN."""
    fmt = format_of(result)
    if result.size == 0 or not fmt.is_float or not has_nan(result, fmt):
        return result
    is_nan = fmt.is_nan(result) if fmt.size <= 2 else np.isnan(result)
    lanes = is_nan.nonzero() if np.count_nonzero(is_nan) < result.size else ...
    nans = np.asarray(fmt.nan_bits, fmt.uint)
    for operand in reversed([x for x in operands if format_of(x).is_float]):
        source, values = format_of(operand), np.broadcast_to(operand, result.shape)[lanes]
        nans = np.where(source.is_nan(values), _carry_payload(values, source, fmt), nans)
    bits = as_uint(result).copy()
    bits[lanes] = nans
    return bits.view(fmt.dtype)


def with_one_nan(values: Array) -> Array:
    """Each NaN replaced by the one whose bits are all set, but for the sign."""
    fmt = format_of(values)
    if not has_nan(values.reshape(-1), fmt):
        return values
    return np.where(fmt.is_nan(values), fmt.from_bits(fmt.magnitude_mask), values)


def _carry_payload(nans: Array, source: Format, target: Format) -> Array:
    """Quiet NaNs of `target` with the same sign, and the payload aligned at the top."""
    bits = as_uint(nans)
    if source is target:
        return np.asarray(bits | target.quiet_bit)
    bits = bits.astype(np.uint64)
    sign = bits >> (source.width - 1) << (target.width - 1)
    payload = bits << (64 - source.fraction_bits) >> (64 - target.fraction_bits)
    return np.asarray(sign | payload | target.nan_bits).astype(target.uint)


def flushed(values: Array) -> Array:
    """Subnormals replaced by zeros of the same sign."""
    fmt, bits = format_of(values), as_uint(values)
    if not fmt.is_float:
        return values.copy()
    normal = (bits & fmt.exponent_mask) != 0
    if normal.all():
        return values.copy()
    return np.asarray((bits * normal) | (bits & fmt.sign_mask)).view(fmt.dtype)


def flush_result(
    result: Array, operands: Sequence[Array], exact: Callable[..., Fraction] | None
) -> Array:
    """Zero what was subnormal before rounding; `exact` tells where rounding has hidden that."""
    fmt = format_of(result)
    result = flushed(result)
    if exact is None:
        return result
    bits = as_uint(result)
    lanes = np.flatnonzero((bits & fmt.magnitude_mask) == fmt.fraction_mask + 1)
    if lanes.size:
        rows = np.stack([widen(np.broadcast_to(v, result.shape)[lanes]) for v in operands], axis=1)
        cases, case_of = np.unique(rows, axis=0, return_inverse=True)
        tiny = np.array([abs(exact(*map(Fraction, row))) < fmt.smallest_normal for row in cases])
        bits[lanes[tiny[case_of.reshape(-1)]]] &= fmt.sign_mask
    return result
