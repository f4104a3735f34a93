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

_FEW_LANES = 256  # as in a trace; more are sorted into their pieces in one go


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
        if x.size < _FEW_LANES:
            return self._from_piece(fp, 0, x)
        keys = self._keys(x)
        first, last = (bisect_right(self._starts, int(k)) - 1 for k in (keys.min(), keys.max()))
        if first == last:
            return self._routines[first](fp, x)
        result = np.empty_like(x)
        left = np.ones(x.size, bool)
        for piece in range(first, last + 1):
            beyond = keys >= self._starts[piece + 1] if piece < last else np.zeros_like(left)
            (lanes,) = (left ^ beyond).nonzero()
            if lanes.size:
                result[lanes] = self._routines[piece](fp, x.take(lanes))
            left = beyond
        return result

    def _from_piece(self, fp: Arithmetic, piece: int, x: Array) -> Array:
        """The same as a chain of branches, each of which an observer sees."""
        here = partial(self._routines[piece], fp)
        if piece + 1 == len(self._starts):
            return here(x)
        beyond = self._keys(x) >= self._starts[piece + 1]
        return fp.branch(beyond, partial(self._from_piece, fp, piece + 1), here, x)

    def _keys(self, x: Array) -> Array:
        bits = x.view(self._fmt.uint)
        return bits if self._signed else bits & self._fmt.magnitude_mask
