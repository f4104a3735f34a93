"""libclc's reduction of an f32 angle by multiples of pi/2 (generic/lib/math/sincos_helpers.cl).

This is the variant for targets with a hardware fma, which is the one that libclc builds.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import (
    EXPBIAS_SP32,
    EXPSHIFTBITS_SP32,
    IMPBIT_SP32,
    MANTBITS_SP32,
    Array,
    as_float,
    as_uint,
)
from refimpl.models.pieces import hex_floats

TWO_BY_PI = float.fromhex("0x1.45f306p-1")
TWO_BY_PI_224 = 0xA2F9836E_4E441529_FC2757D1_F534DDC0_DB629599_3C439041_FE5163AB  # times 2^224
HALF_PI = hex_floats("0x1.921fb4p+0 0x1.4442dp-24 0x1.846988p-48")  # 72 bits in three parts


class Angle(NamedTuple):
    """quadrant * pi/2 + head + tail. Only the quadrant's low two bits count."""

    quadrant: Array  # uint32
    head: Array
    tail: Array


def _exact_product(fp: Arithmetic, a: Array, b: float) -> tuple[Array, Array]:
    product = fp.mul(a, b)
    return product, fp.fma(a, b, fp.neg(product))


def reduce_small(fp: Arithmetic, x: Array) -> Angle:
    """Subtract n * pi/2 in three exact parts, for 0 <= x < 2^23."""
    n = fp.trunc(fp.mad(x, TWO_BY_PI, 0.5))
    for part in HALF_PI[:2]:
        head, tail = _exact_product(fp, n, part)
        rough = fp.sub(x, head)
        x = fp.add(rough, fp.sub(fp.sub(fp.sub(x, rough), head), tail))
    head, tail = _exact_product(fp, n, HALF_PI[2])
    rough = fp.sub(x, head)
    rest = fp.add(rough, fp.sub(fp.sub(x, rough), head))
    return Angle(as_uint(fp.to_int(n)), rest, fp.neg(tail))


@cache
def _windows() -> Array:
    """For each exponent field, the 128 bits of 2/pi that matter, as words of 64, 32 and 32 bits.

    Bits above them make whole turns. The kernel multiplies by all 224 bits and then shifts; the
    bits left out below never carry into any that it keeps, as a run of every input shows.
    """
    windows = [(TWO_BY_PI_224 << field >> 248) % 2**128 for field in range(256)]
    return np.array([(w >> 64, (w >> 32) % 2**32, w % 2**32) for w in windows], np.uint64).T.copy()


def _leading_zeros(words: Array) -> Array:
    """Of 32-bit words. Adding a half makes zero come out as 32."""
    exponent = (words + 0.5).view(np.uint64) >> 52
    return np.asarray(1023 + 31 - exponent.astype(np.uint32))


def _shifted_left(high: Array, low: Array, count: Array) -> Array:
    """The top word of high:low << count, with OpenCL's shift counts, which wrap at 32."""
    return np.asarray(high << (count & 31) | low >> (-count & 31))


def reduce_large(fp: Arithmetic, x: Array) -> Angle:
    """Multiply by 2/pi in integers (Payne and Hanek), for finite x from 2^23."""
    bits = as_uint(x)
    significand = (bits & MANTBITS_SP32 | IMPBIT_SP32).astype(np.uint64)
    field = (bits >> EXPSHIFTBITS_SP32).astype(np.intp)
    top, middle, bottom = (significand * word.take(field) for word in _windows())
    middle += bottom >> 32
    top += middle >> 32
    high, mid, low = (word.astype(np.uint32) for word in (top >> 32, top, middle))

    # Two bits of quadrant, then the fraction. From a half up, measure back from the next quadrant.
    past_half = high >> 29 & 1
    quadrant = (high >> 30) + past_half
    flip, sign = -past_half, past_half << 31
    high, mid, low = (high << 2 | mid >> 30) ^ flip, (mid << 2 | low >> 30) ^ flip, low << 2 ^ flip

    # Cut two floats from the fraction, each starting at the next set bit.
    shift = _leading_zeros(high) + 1
    high, mid = _shifted_left(high, mid, shift), _shifted_left(mid, low, shift)
    exponent = EXPBIAS_SP32 - shift
    first = as_float(sign | exponent << EXPSHIFTBITS_SP32 | high >> 9)
    high = high << 23 | mid >> 9
    shift = _leading_zeros(high) + 1
    high = _shifted_left(high, mid, shift)  # the kernel reads `mid` from its top again
    second = as_float(sign | (exponent - 23 - shift) << EXPSHIFTBITS_SP32 | high >> 9)

    head, tail = _exact_product(fp, first, HALF_PI[0])
    tail = fp.fma(second, HALF_PI[0], fp.fma(first, HALF_PI[1], tail))
    total = fp.add(head, tail)
    return Angle(quadrant, total, fp.sub(tail, fp.sub(total, head)))
