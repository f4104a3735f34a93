"""libclc's f32 sin, cos and tan (generic/lib/math/sin.cl, cos.cl, clc_tan.cl, sincos_helpers.cl).

Each reduces |x| to r0 + r1 within pi/4 of zero, and applies a polynomial or a rational function.
"""

import math

from refimpl.bits import EXSIGNBIT_SP32, PINFBITPATT_SP32, as_float, as_uint
from refimpl.frontends.python.intrinsics import mad, select
from refimpl.ir.expression import Expr
from refimpl.models.constants import both_signs, hex_floats
from refimpl.models.libclc.reduction import LARGE, reduce_argument

# Fits of (sin(x) - x) / x^3, of (cos(x) - 1 + x^2 / 2) / x^4, and of (tan(x) - x) / x^3 as A / B.
# Item k goes with (x^2)^k.
S = hex_floats(
    "-0x1.555556p-3 0x1.11110ep-7 -0x1.a013a8p-13 0x1.6dbe4ap-19 -0x1.ae5e68p-26 0x1.5d93a6p-33"
)
C = hex_floats(
    "0x1.555556p-5 -0x1.6c16cp-10 0x1.a015c4p-16 -0x1.252474p-22 0x1.1ee9ecp-29 -0x1.8fae9cp-37"
)
A = hex_floats("0x1.8a8b0ep-2 -0x1.19dba6p-6")
B = hex_floats("0x1.27e84ap+0 -0x1.07266ep-1 0x1.2e29p-6")

OFFSET_FROM_BITS, OFFSET_FIXED_BITS = 0x3E99999A, 0x3F480000  # 0.3 and 25/32
# Below 2^-13 the result is x, or 1. The others are the cosine's, in the first two quadrants.
THRESHOLDS = both_signs(0.0, 2.0**-13, LARGE) + both_signs(
    0.3, 25 / 32, math.pi / 4, math.pi / 2 - 25 / 32, math.pi / 2 - 0.3
)


def sin(x: Expr) -> Expr:
    """Worst error over all inputs:
      fused    2.478 ULP at 0x1.09f07ap+21: got 0x1.ffb594p-4, want 0x1.ffb598p-4
      unfused  2.410 ULP at 0x1.019944p+22: got -0x1.ff214p-3, want -0x1.ff2144p-3
    Zeros keep their sign. Infinities and NaNs give the default NaN.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32

    quadrant, r0, r1 = reduce_argument(as_float(magnitude))

    sine = sin_piby4(r0, r1)
    cosine = cos_piby4(r0, r1)

    s = select((quadrant & 1) != 0, cosine, sine)
    s = as_float(as_uint(s) ^ ((quadrant > 1).to("uint32") << 31) ^ (bits ^ magnitude))

    s = select(magnitude >= PINFBITPATT_SP32, math.nan, s)
    return select(x == 0.0, x, s)  # where subnormals flush, they too compare equal


def cos(x: Expr) -> Expr:
    """Worst error over all inputs:
      either   2.374 ULP at 0x1.1338ccp+20: got 0x1.fffa62p-5, want 0x1.fffa66p-5
    Zeros give 1. Infinities and NaNs give the default NaN.
    """
    magnitude = as_uint(x) & EXSIGNBIT_SP32

    quadrant, r0, r1 = reduce_argument(as_float(magnitude))

    minus_sine = -sin_piby4(r0, r1)
    cosine = cos_piby4(r0, r1)

    c = select((quadrant & 1) != 0, minus_sine, cosine)
    c = as_float(as_uint(c) ^ ((quadrant > 1).to("uint32") << 31))

    return select(magnitude >= PINFBITPATT_SP32, math.nan, c)


def tan(x: Expr) -> Expr:
    """Worst error over all inputs:
      fused    3.471 ULP at 0x1.6cdc4p+22: got -0x1.ed3c26p-1, want -0x1.ed3c2cp-1
      unfused  3.563 ULP at 0x1.681d24p+22: got -0x1.fcb8a8p-1, want -0x1.fcb8bp-1
    Zeros keep their sign. Infinities and NaNs give the default NaN.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32

    quadrant, r0, r1 = reduce_argument(as_float(magnitude))

    t = tan_piby4(r0 + r1, quadrant)
    t = as_float(as_uint(t) ^ (bits ^ magnitude))

    t = select(magnitude >= PINFBITPATT_SP32, math.nan, t)
    return select(x == 0.0, x, t)


def sin_piby4(x: Expr, y: Expr) -> Expr:
    """sin(x + y), where y is the tail of x."""
    z = x * x
    v = z * x
    r = mad(z, mad(z, mad(z, mad(z, S[5], S[4]), S[3]), S[2]), S[1])
    return x - mad(v, -S[0], mad(z, mad(y, 0.5, -v * r), -y))


def cos_piby4(x: Expr, y: Expr) -> Expr:
    """cos(x + y), where y is the tail of x."""
    z = x * x
    r = z * mad(z, mad(z, mad(z, mad(z, mad(z, C[5], C[4]), C[3]), C[2]), C[1]), C[0])

    # An offset comes off both 1 and x^2 / 2, so that the last subtraction loses less.
    magnitude = as_uint(x) & EXSIGNBIT_SP32
    quarter = as_float(magnitude - 0x01000000)  # |x| / 4
    is_middling = (magnitude >= OFFSET_FROM_BITS) & (magnitude <= OFFSET_FIXED_BITS)
    offset = select(is_middling, quarter, 0.0)
    offset = select(magnitude > OFFSET_FIXED_BITS, 9 / 32, offset)

    half_z = mad(z, 0.5, -offset)
    a = 1.0 - offset
    return a - (half_z - mad(z, r, -x * y))


def tan_piby4(x: Expr, quadrant: Expr) -> Expr:
    r = x * x

    a = mad(r, A[1], A[0])
    b = mad(r, mad(r, B[2], B[1]), B[0])

    t = mad(x * r, a / b, x)
    minus_cotangent = -(1.0 / t)

    return select((quadrant & 1) != 0, minus_cotangent, t)
