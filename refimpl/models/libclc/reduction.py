"""libclc's reduction of an f32 angle by multiples of pi/2 (generic/lib/math/sincos_helpers.cl).

This is the variant for targets with a hardware fma, which is the one that libclc builds. Each
reduction gives a quadrant from 0 to 3, and the rest of the angle as a head and a tail.
"""

from refimpl.bits import (
    EXPBIAS_SP32,
    EXPSHIFTBITS_SP32,
    IMPBIT_SP32,
    MANTBITS_SP32,
    SIGNBIT_SP32,
    as_float,
    as_uint,
)
from refimpl.frontends.python.intrinsics import clz, fma, mad, mul_hi, select, trunc
from refimpl.ir.expression import Expr
from refimpl.models.constants import hex_float, hex_floats

HALF_PI = hex_floats("0x1.921fb4p+0 0x1.4442dp-24 0x1.846988p-48")  # 72 bits in three parts
TWO_BY_PI = hex_float("0x1.45f306p-1")
# Its first 224 bits, from the lowest word up.
WORDS = (0xFE5163AB, 0x3C439041, 0xDB629599, 0xF534DDC0, 0xFC2757D1, 0x4E441529, 0xA2F9836E)
LARGE = hex_float("0x1p+23")  # every f32 from here is a whole number


def full_mul(a: Expr, b: float) -> tuple[Expr, Expr]:
    """The rounded product, and exactly what it leaves out."""
    product = a * b
    return product, fma(a, b, -product)


def reduce_small(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Subtract n * pi/2 in three exact parts."""
    n = trunc(mad(x, TWO_BY_PI, 0.5))

    head, tail = full_mul(n, HALF_PI[0])
    v = x - head
    rest = v + (((x - v) - head) - tail)

    head, tail = full_mul(n, HALF_PI[1])
    v = rest - head
    rest = v + (((rest - v) - head) - tail)

    head, tail = full_mul(n, HALF_PI[2])
    v = rest - head

    return as_uint(n.to("int32")) & 3, v + ((rest - v) - head), -tail


def bitalign(high: Expr, low: Expr, shift: Expr | int) -> Expr:
    """The low word of high:low >> shift. OpenCL's counts wrap, so 0 and 32 give high | low."""
    return (high << ((32 - shift) & 31)) | (low >> (shift & 31))


def reduce_large(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Multiply by 2/pi in integers, and keep two bits of the whole part (Payne and Hanek)."""
    exponent = (as_uint(x) >> EXPSHIFTBITS_SP32) - EXPBIAS_SP32
    significand = IMPBIT_SP32 | (as_uint(x) & MANTBITS_SP32)

    p, carry = [significand * WORDS[0]], mul_hi(significand, WORDS[0])
    for word in WORDS[1:]:
        p.append(significand * word + carry)
        carry = mul_hi(significand, word) + (p[-1] < carry).to("uint32")
    p.append(carry)

    # Bring those two bits to the top of the product's 256: first by words, and then by bits.
    fraction_bits = 224 + 23 - exponent
    shift = 256 - 2 - fraction_bits
    for lowest in (1, 2, 3, 4):
        moves = shift > 31
        p[lowest:] = [select(moves, p[k - 1], p[k]) for k in range(lowest, 8)]
        shift = shift - select(moves, 32, 0)

    moves = shift > 0
    p7, p6, p5 = (select(moves, bitalign(p[k], p[k - 1], 32 - shift), p[k]) for k in (7, 6, 5))

    eighths = p7 >> 29  # of a turn
    p7, p6, p5 = bitalign(p7, p6, 30), bitalign(p6, p5, 30), bitalign(p5, p[4], 30)

    # From half a quadrant up, measure back from the next one.
    flip = select((eighths & 1) != 0, 0xFFFFFFFF, 0)
    sign = select((eighths & 1) != 0, SIGNBIT_SP32, 0)
    p7, p6, p5 = p7 ^ flip, p6 ^ flip, p5 ^ flip

    # Cut two floats from the fraction, each starting at the next set bit.
    lead = clz(p7) + 1
    p7, p6 = bitalign(p7, p6, 32 - lead), bitalign(p6, p5, 32 - lead)
    q1 = as_float(sign | ((EXPBIAS_SP32 - lead) << EXPSHIFTBITS_SP32) | (p7 >> 9))

    p7 = bitalign(p7, p6, 32 - 23)
    gap = clz(p7) + 1
    p7 = bitalign(p7, p6, 32 - gap)  # the kernel reads p6 from its top again
    q0 = as_float(sign | ((EXPBIAS_SP32 - (lead + 23 + gap)) << EXPSHIFTBITS_SP32) | (p7 >> 9))

    head = q1 * HALF_PI[0]
    tail = fma(q0, HALF_PI[0], fma(q1, HALF_PI[1], fma(q1, HALF_PI[0], -head)))

    total = head + tail
    return ((eighths >> 1) + (eighths & 1)) & 3, total, tail - (total - head)


def reduce_argument(x: Expr) -> list[Expr]:
    is_small = x < LARGE
    return [select(is_small, *pair) for pair in zip(reduce_small(x), reduce_large(x), strict=True)]
