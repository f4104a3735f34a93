"""Steps in any of the four roundings, and flushing that goes by the rounded result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import Rounding, narrow, odd_sum, widen
from refimpl.arithmetic.special import flushed, settle_nans
from refimpl.bits import Array, as_uint
from refimpl.formats import F64, Format, format_of

_MPFR_ROUNDINGS = {
    "rte": "RoundToNearest",
    "rtz": "RoundToZero",
    "rtp": "RoundUp",
    "rtn": "RoundDown",
}


def rounded(
    name: str,
    operands: Sequence[Any],
    fmt: Format,
    rounding: Rounding,
    *,
    flushes: bool,
    late: bool,
) -> Array:
    """add, sub, mul, div, sqrt, fma or convert, with a result in `fmt`.

    Flushing zeroes what is subnormal before rounding. If `late`, it zeroes only what is still
    subnormal after rounding to the format's precision with no limit on the exponent.
    """
    arrays = np.broadcast_arrays(*operands)
    flat = [flushed(x.reshape(-1)) if flushes else x.reshape(-1) for x in arrays]
    if format_of(flat[0]) is F64 and name != "convert":
        wide = _by_mpfr(name, flat, rounding)
    else:
        wide = _to_odd(name, rounding, *map(widen, flat))
    result = narrow(wide, fmt, rounding)
    if flushes:
        size = widen(narrow(4 * wide, fmt, rounding)) / 4 if late else wide
        zero = fmt.from_bits(as_uint(result) & fmt.sign_mask)
        result = np.where(np.abs(size) < fmt.smallest_normal, zero, result)
    return settle_nans(result, flat).reshape(arrays[0].shape)


def _to_odd(name: str, rounding: Rounding, a: Array, *others: Array) -> Array:
    """A float64 that any narrower format rounds as it would the exact result."""
    match name, others:
        case "convert", ():
            return a
        case "sqrt", ():
            return np.sqrt(a)
        case "mul", (b,):
            return a * b
        case "div", (b,):
            return a / b
        case "fma", (b, c):
            a, b = a * b, c
        case _:
            b = others[0] if name == "add" else -others[0]
    # Terms that cancel give -0 when rounding down.
    return -odd_sum(-a, -b) if rounding == "rtn" else odd_sum(a, b)


def _by_mpfr(name: str, operands: Sequence[Array], rounding: Rounding) -> Array:
    import gmpy2

    context = gmpy2.ieee(64)
    context.round = getattr(gmpy2, _MPFR_ROUNDINGS[rounding])
    results = map(getattr(context, name), *(x.tolist() for x in operands))
    return np.fromiter(results, np.float64, operands[0].size)
