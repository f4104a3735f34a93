"""The eight instructions of the special-function unit, bit for bit.

Each reduces its input to a position in a table, interpolates there, and scales the value by a
power of two. Except in tanh, a subnormal input counts as a zero, and a subnormal result is one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from refimpl.formats import BF16, F16, F32, F64
from refimpl.ir.expression import Expr, apply, lookup, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U32, U64, DType
from refimpl.nvidia.interpolator import I32, OFFSET_BITS, interpolated, quadratic, truncated

_NAN = 0x7FFFFFFF
_FRACTION, _ONE = F32.fraction_mask, 1 << 23  # a position has an f32's 23 bits of fraction
# tanh's table has 2^k rows for each binade from 2^-8 to 8, in order.
_TANH_K = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3], I32)
_TANH_FIRST_ROWS = (np.cumsum(1 << _TANH_K) - (1 << _TANH_K)).astype(I32)


class Fields:
    """An f32, or the high word of an f64, which is all that the unit reads of one."""

    def __init__(self, x: Expr) -> None:
        self._format = fmt = F32 if x.width == 32 else F64
        self._point = fmt.fraction_bits % 32  # the bits of fraction in the word
        word = (x.bits >> x.width - 32).resize(U32).view(I32)
        self.infinity = fmt.infinity_bits >> x.width - 32
        self.size, self.sign, self.is_negative = word & _NAN, word & ~_NAN, word < 0
        self.exponent = (self.size >> self._point) - fmt.bias
        self.fraction = self.size << 23 - self._point & _FRACTION
        self.is_zero = self.size < 1 << self._point
        self.is_infinite, self.is_nan = self.size == self.infinity, self.size > self.infinity

    def fixed(self, bits: int) -> Expr:
        """floor(|x| · 2^bits), modulo 2^32. A shift by a negative count leaves nothing."""
        significand, shift = (self.fraction | _ONE).bits, self.exponent + (bits - 23)
        return (significand << shift.bits | significand >> (-shift).bits).view(I32)

    def scaled(self, value: Expr, power: Expr) -> Expr:
        """The word for a positive f32 times 2^power."""
        rebias = self._format.bias - F32.bias
        word = (value.view(I32) >> 23 - self._point) + (power + rebias << self._point)
        return where(word < 1 << self._point, 0, word)

    def result(self, word: Expr, *exceptions: tuple[Expr, Expr | int]) -> Expr:
        """`word`, unless the input is NaN or a condition holds. The first that holds counts."""
        for condition, instead in reversed([(self.is_nan, _NAN), *exceptions]):
            word = where(condition, instead, word)
        bits = word if self._format is F32 else word.bits.resize(U64) << 32
        return bits.view(self._format.dtype)


def rcp(number: Expr) -> Expr:
    x = Fields(number)
    size = x.scaled(interpolated("rcp", x.fraction, bits=16), -x.exponent)
    return x.result(size | x.sign, (x.is_zero, x.sign | x.infinity), (x.is_infinite, x.sign))


def _root(name: str, x: Fields) -> Expr:
    """The table has one half for even exponents, and one for odd."""
    return interpolated(name, (x.exponent & 1) << 23 | x.fraction)


def rsqrt(number: Expr) -> Expr:
    x = Fields(number)
    value = where((x.exponent & 1 | x.fraction) == 0, 1.0, _root("rsqrt", x))
    return x.result(
        x.scaled(value, -(x.exponent >> 1)),
        (x.is_zero, x.sign | x.infinity),
        (x.is_negative, _NAN),
        (x.is_infinite, 0),
    )


def sqrt(number: Expr) -> Expr:
    x = Fields(number)
    return x.result(
        x.scaled(_root("sqrt", x), x.exponent >> 1),
        (x.is_zero, x.sign),
        (x.is_negative, _NAN),
        (x.is_infinite, x.infinity),
    )


def ex2(number: Expr) -> Expr:
    x = Fields(number)
    size = x.fixed(23)
    power = where(x.is_negative, where(size & _FRACTION == 0, -size, ~size), size)
    word = x.scaled(interpolated("ex2", power & _FRACTION), power >> 23)
    is_beyond = x.exponent >= 7
    return x.result(word, (is_beyond & x.is_negative, 0), (is_beyond, x.infinity))


def lg2(number: Expr) -> Expr:
    x = Fields(number)
    part = quadratic("lg2", x.fraction >> OFFSET_BITS, x.fraction & (1 << OFFSET_BITS) - 1)
    fixed = apply(Opcode.FLOOR, part * 2.0**36) + x.exponent.to(F64.dtype) * 2.0**36
    # A negative sum is read in one's complement.
    value = truncated(where(fixed < 0, -(-1.0 - fixed), fixed) * 2.0**-36)
    return x.result(
        value.view(I32),
        (x.is_zero, x.infinity | ~_NAN),
        (x.is_negative, _NAN),
        (x.is_infinite, x.infinity),
        ((x.exponent | x.fraction) == 0, 0),
    )


def _wave(x: Fields, phase: Expr) -> Expr:
    """The sine of phase / 2^25 turns. The table holds the first quarter."""
    position = where(phase & _ONE == 0, phase, ~phase) & _FRACTION
    sign = phase >> 24 << 31
    return x.result(interpolated("sin", position).view(I32) | sign, (x.is_infinite, _NAN))


def sin(turns: Expr) -> Expr:
    x = Fields(turns)
    return _wave(x, x.fixed(25) ^ x.sign >> 7)  # half a turn on, for a negative input


def cos(turns: Expr) -> Expr:
    x = Fields(turns)
    return _wave(x, x.fixed(25) + _ONE)


def tanh(number: Expr) -> Expr:
    x = Fields(number)
    binade = x.exponent + 8
    position = (lookup(_TANH_FIRST_ROWS, binade) << OFFSET_BITS) + (
        x.fraction >> 6 - lookup(_TANH_K, binade)
    )
    return x.result(
        interpolated("tanh", position).view(I32) | x.sign,
        (x.exponent < -8, x.size | x.sign),
        (x.exponent >= 3, x.sign | F32.bias << 23),
    )


def _in_16_bits(function: Callable[[Expr], Expr], x: Expr) -> Expr:
    """The f32 result, rounded toward zero, except that an f16 overflows to infinity."""
    wide = function(x.convert(F32.dtype, flushes=False))
    if x.dtype == F16.dtype:
        wide = where(abs(wide) >= 2.0**16, wide * np.inf, wide)
    return wide.convert(x.dtype, rounding="rtz", flushes=False, one_nan=True)


_EIGHT = (rcp, rsqrt, sqrt, ex2, lg2, sin, cos, tanh)
# By their names in the IR's library, and the type that they take and give.
INSTRUCTIONS: dict[tuple[str, DType], Callable[[Expr], Expr]] = {
    **{(f"sfu.{f.__name__}", F32.dtype): f for f in _EIGHT},
    **{(f"sfu.{f.__name__}", F64.dtype): f for f in (rcp, rsqrt)},
    **{(f"sfu.{f.__name__}", F16.dtype): partial(_in_16_bits, f) for f in _EIGHT},
    **{(f"sfu.{f.__name__}", BF16.dtype): partial(_in_16_bits, f) for f in (ex2, tanh)},
}
