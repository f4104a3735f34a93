"""The library functions that no driver has a say in, since a definition fixes their bits."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, widen
from refimpl.arithmetic.special import flushed, settle_nans
from refimpl.bits import Array
from refimpl.formats import format_of
from refimpl.ops.catalogue.library import divide_to_nearest


def _integer_of(function: Callable[..., Any]) -> Callable[..., Array]:
    """A 32-bit integer that `function` finds from the float64 values of some floats."""

    def lanes(fp: Arithmetic, *values: Array) -> Array:
        wide = (widen(flushed(x) if fp.flushes else x) for x in values)
        return np.asarray(function(*wide)).astype(np.int32).view(np.uint32)

    return lanes


def _exponent(x: Any) -> Any:
    return np.where(np.isfinite(x), np.frexp(x)[1], 0)


def _ilogb(x: Any) -> Any:
    limits = np.iinfo(np.int32)
    return np.where(x == 0, limits.min, np.where(np.isfinite(x), _exponent(x) - 1, limits.max))


def _gamma_sign(x: Any) -> Any:
    pole = (x <= 0) & (x == np.floor(x))
    return np.where(pole | np.isnan(x), 0, np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1))


def _quotient(x: Any, y: Any) -> Any:
    return divide_to_nearest(x, y)[1] * np.where(np.signbit(x) == np.signbit(y), 1, -1)


def _next_after(fp: Arithmetic, a: Array, b: Array) -> Array:
    result = np.where(a == b, b, np.nextafter(a, b))
    flat = [np.broadcast_to(each, result.shape).reshape(-1) for each in (a, b)]
    return settle_nans(result.reshape(-1), flat).reshape(result.shape)


def _rescaled(fp: Arithmetic, vector: Sequence[Array]) -> tuple[list[Array], Array, Array]:
    """A vector times a power of two that keeps its squares in range, its length, and that power."""

    def squares(parts: Sequence[Array]) -> Array:
        return reduce(fp.add, (fp.mul(x, x) for x in parts))

    fmt, total = format_of(vector[0]), squares(vector)
    up, down = min(fmt.fraction_bits - fmt.emin // 2, fmt.emax - 1), fmt.emax // 2 + 3
    exponent = np.where(total < fmt.smallest_normal, up, np.where(np.isinf(total), -down, 0))
    scale = np.ldexp(1.0, exponent).astype(fmt.dtype)
    scaled = [fp.mul(x, scale) for x in vector]
    return scaled, fp.sqrt(squares(scaled)), scale


def _length(fp: Arithmetic, *vector: Array) -> Array:
    _, length, scale = _rescaled(fp, vector)
    return fp.mul(length, 1 / scale)


def _normalize(fp: Arithmetic, *vector: Array, component: int) -> Array:
    """Beside an infinity, which counts as 1, every finite component counts as 0."""
    infinite = reduce(np.bitwise_or, map(np.isinf, vector))
    limits = (fp.select(np.isinf(x), fp.copysign(1.0, x), fp.mul(x, 0.0)) for x in vector)
    finite = [fp.select(infinite, limit, x) for limit, x in zip(limits, vector, strict=True)]
    scaled, length, _ = _rescaled(fp, finite)
    return fp.select(length == 0, vector[component], fp.div(scaled[component], length))


DEFINED: dict[str, Callable[..., Array]] = {
    "ilogb": _integer_of(_ilogb),
    "exponent": _integer_of(_exponent),  # the second results of frexp, lgamma_r and remquo
    "gamma_sign": _integer_of(_gamma_sign),
    "quotient": _integer_of(_quotient),
    "nextafter": _next_after,
    "length": _length,  # OpenCL C's, whose parts may neither overflow nor underflow
    "normalize": _normalize,
}
