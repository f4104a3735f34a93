"""libclc's f32 sin, cos and tan (generic/lib/math/sin.cl, cos.cl, clc_tan.cl, sincos_helpers.cl).

Worst errors over all inputs, in ULP:
         fused                 unfused
    sin  2.478 at 0x4A04F83D   2.410 at 0x4A80CCA2
    cos  2.374 at 0x49899C66   2.374 at 0x49899C66
    tan  3.471 at 0x4AB66E20   3.563 at 0x4AB40E92
"""

from collections.abc import Callable
from functools import partial

from refimpl.arithmetic import Arithmetic
from refimpl.bits import (
    EXSIGNBIT_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_SP32,
    QNANBITPATT_SP32,
    Array,
    as_float,
    as_uint,
)
from refimpl.formats import F32
from refimpl.models.libclc.reduction import Angle, reduce_large, reduce_small
from refimpl.models.pieces import Piecewise, Routine, constant, hex_floats, horner, odd, unchanged

SIXTH = float.fromhex("0x1.555556p-3")
SINE = hex_floats("0x1.5d93a6p-33 -0x1.ae5e68p-26 0x1.6dbe4ap-19 -0x1.a013a8p-13 0x1.11110ep-7")
COSINE = hex_floats(
    "-0x1.8fae9cp-37 0x1.1ee9ecp-29 -0x1.252474p-22 0x1.a015c4p-16 -0x1.6c16cp-10 0x1.555556p-5"
)
TANGENT_NUMERATOR = hex_floats("-0x1.19dba6p-6 0x1.8a8b0ep-2")
TANGENT_DENOMINATOR = hex_floats("0x1.2e29p-6 -0x1.07266ep-1 0x1.27e84ap+0")

# From 0.3 the cosine moves x/4, and past 25/32 a constant, from x^2/2 to the 1 that it is taken
# from, so that the last subtraction loses less.
OFFSET_FROM, OFFSET_FIXED_PAST, FIXED_OFFSET = 0x3E99999A, 0x3F480000, 0.28125


def _sine(fp: Arithmetic, x: Array, tail: Array) -> Array:
    square = fp.mul(x, x)
    cube = fp.mul(square, x)
    series = fp.mad(tail, 0.5, fp.mul(fp.neg(cube), horner(fp.mad, square, SINE)))
    return fp.sub(x, fp.mad(cube, SIXTH, fp.mad(square, series, fp.neg(tail))))


def _cosine(fp: Arithmetic, x: Array, tail: Array) -> Array:
    square = fp.mul(x, x)
    series = fp.mul(square, horner(fp.mad, square, COSINE))
    magnitude = as_uint(x) & EXSIGNBIT_SP32
    offset = fp.select(magnitude >= OFFSET_FROM, as_float(magnitude - 0x01000000), 0.0)
    offset = fp.select(magnitude > OFFSET_FIXED_PAST, FIXED_OFFSET, offset)
    half_square = fp.mad(square, 0.5, fp.neg(offset))
    rest = fp.mad(square, series, fp.mul(fp.neg(x), tail))
    return fp.sub(fp.sub(1.0, offset), fp.sub(half_square, rest))


def _sin(fp: Arithmetic, angle: Angle) -> Array:
    quadrant, head, tail = angle
    value = fp.branch((quadrant & 1) != 0, partial(_cosine, fp), partial(_sine, fp), head, tail)
    return as_float(as_uint(value) ^ (quadrant >> 1 << 31))


def _cos(fp: Arithmetic, angle: Angle) -> Array:
    return _sin(fp, angle._replace(quadrant=angle.quadrant + 1))


def _tan(fp: Arithmetic, angle: Angle) -> Array:
    x = fp.add(angle.head, angle.tail)
    square = fp.mul(x, x)
    numerator = horner(fp.mad, square, TANGENT_NUMERATOR)
    denominator = horner(fp.mad, square, TANGENT_DENOMINATOR)
    tangent = fp.mad(fp.mul(x, square), fp.div(numerator, denominator), x)
    return fp.select((angle.quadrant & 1) != 0, fp.div(-1.0, tangent), tangent)


def _even(of_magnitude: Routine) -> Routine:
    return lambda fp, x: of_magnitude(fp, fp.abs(x))


def _periodic(
    of_angle: Callable[[Arithmetic, Angle], Array],
    symmetry: Callable[[Routine], Routine],
    near_zero: Routine,
) -> Piecewise:
    pieces = {
        0: near_zero,  # what the next piece would give, sooner
        0x39000000: symmetry(lambda fp, x: of_angle(fp, reduce_small(fp, x))),  # 2^-13
        0x4B000000: symmetry(lambda fp, x: of_angle(fp, reduce_large(fp, x))),  # 2^23
        PINFBITPATT_SP32: constant(QNANBITPATT_SP32),
    }
    return Piecewise(F32, pieces)


sin_f32 = _periodic(_sin, odd, unchanged)
cos_f32 = _periodic(_cos, _even, constant(ONEEXPBITS_SP32))
tan_f32 = _periodic(_tan, odd, unchanged)
