"""What models are written with: polynomials, bit fields, and functions defined range by range."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from refimpl.arithmetic import Arithmetic, Operand
from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of

Routine: TypeAlias = Callable[[Arithmetic, Array], Array]

# Below this many lanes, looking for unused pieces saves nothing, and would hide steps of a trace.
_WORTH_PRUNING = 256


def hex_floats(text: str) -> tuple[float, ...]:
    return tuple(float.fromhex(word) for word in text.split())


def horner(multiply_add: Callable[..., Array], x: Array, coefficients: Sequence[Operand]) -> Array:
    """A polynomial in x, highest power first, with one `fp.mad` or `fp.fma` a step."""
    result = multiply_add(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        result = multiply_add(x, result, coefficient)
    return result


def unchanged(fp: Arithmetic, x: Array) -> Array:
    return x.copy()


def constant(bits: int) -> Routine:
    return lambda fp, x: np.full(x.shape, bits, format_of(x).uint).view(x.dtype)


def signed_constant(bits: int) -> Routine:
    """The routine that gives these bits the sign of x."""

    def routine(fp: Arithmetic, x: Array) -> Array:
        result: Array = as_uint(x) & format_of(x).sign_mask
        result |= bits
        return result.view(x.dtype)

    return routine


def odd(of_magnitude: Routine) -> Routine:
    """The routine that works on |x|, and flips the result's sign bit where x has one."""

    def routine(fp: Arithmetic, x: Array) -> Array:
        sign: Array = as_uint(x) & format_of(x).sign_mask
        sign ^= as_uint(of_magnitude(fp, fp.abs(x)))
        return sign.view(x.dtype)

    return routine


class Piecewise:
    """A function with one routine for each range of inputs, run on just the lanes in that range.

    `pieces` maps the first bit pattern of each range, ascending from 0, to its routine. The
    patterns are those of |x|, or with `signed`, of x. Routines are given x itself.
    """

    def __init__(self, fmt: Format, pieces: dict[int, Routine], *, signed: bool = False) -> None:
        self._fmt, self._signed = fmt, signed
        self._starts, self._routines = list(pieces), list(pieces.values())

    def thresholds(self) -> list[float]:
        """The finite inputs at which a range starts."""
        starts = self._fmt.from_bits(self._starts)
        values = [float(value) for value in starts[np.isfinite(starts)]]
        return values if self._signed else values + [-value for value in values]

    def __call__(self, fp: Arithmetic, x: Array) -> Array:
        first, last = 0, len(self._starts) - 1
        if x.size >= _WORTH_PRUNING:
            first, last = (bisect_right(self._starts, key) - 1 for key in self._key_range(x))
        return self._among(fp, first, last, x)

    def _among(self, fp: Arithmetic, first: int, last: int, x: Array) -> Array:
        if first == last:
            return self._routines[first](fp, x)
        middle = (first + last) // 2 + 1
        above = partial(self._among, fp, middle, last)
        below = partial(self._among, fp, first, middle - 1)
        return fp.branch(self._keys(x) >= self._starts[middle], above, below, x)

    def _keys(self, x: Array) -> Array:
        bits = x.view(self._fmt.uint)
        return bits if self._signed else bits & self._fmt.magnitude_mask

    def _key_range(self, x: Array) -> tuple[int, int]:
        keys = self._keys(x)
        return int(keys.min()), int(keys.max())
