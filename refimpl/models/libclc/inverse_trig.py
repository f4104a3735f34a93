"""libclc's f32 asin, acos and atan (generic/lib/math/asin.cl, acos.cl and atan.cl)."""

import math

from refimpl.bits import (
    EXPBIAS_SP32,
    EXPSHIFTBITS_SP32,
    EXSIGNBIT_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_SP32,
    SIGNBIT_SP32,
    as_float,
    as_uint,
)
from refimpl.formats import F32
from refimpl.frontends.python.intrinsics import as_int, mad, select, sqrt
from refimpl.ir.expression import Expr
from refimpl.models.constants import above, both_signs, hex_float, hex_floats

PI, HALF_PI, QUARTER_PI = hex_floats("0x1.921fb6p+1 0x1.921fb6p+0 0x1.921fb6p-1")
HALF_PI_BITS = 0x3FC90FDB
QUARTER_PI_HEAD, HALF_PI_TAIL = hex_floats("0x1.921fb4p-1 0x1.4442dp-24")
HALF_PI_TAIL_F64 = hex_float("0x1.1a6264p-54")  # acos keeps the tail that suits a double

# A fit of (asin(s) - s) / s^3 as A / B, for s up to 1/2. Item k goes with (s^2)^k.
A = hex_floats("0x1.7929b8p-3 -0x1.cf17bap-5 -0x1.b67fc2p-7 -0x1.039cd6p-8")
B = hex_floats("0x1.1adf4ap+0 -0x1.ac3e1ap-1")

ASIN_TINY, ACOS_TINY = -14, -26  # exponents below which the series' second term is lost
ASIN_THRESHOLDS = both_signs(0.0, 2.0**ASIN_TINY, 0.5, 1.0, above(1.0, F32))
ACOS_THRESHOLDS = both_signs(0.0, 2.0**ACOS_TINY, 0.5, 1.0, above(1.0, F32))


def asin(x: Expr) -> Expr:
    """A rational function below 1/2, and pi/2 - 2 asin(sqrt((1 - |x|) / 2)) from there.

    Worst error over all inputs:
      fused    0.852 ULP at 0x1.0391bep-1: got 0x1.1036b8p-1, want 0x1.1036b6p-1
      unfused  0.858 ULP at 0x1.008582p-1: got 0x1.0caf5cp-1, want 0x1.0caf5ap-1
    Zeros keep their sign. Infinities and NaNs give the default NaN, as all beyond +-1 does.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32
    sign = bits ^ magnitude
    signed_half_pi = as_float(sign | HALF_PI_BITS)
    exponent = as_int(magnitude >> EXPSHIFTBITS_SP32) - EXPBIAS_SP32
    y = as_float(magnitude)

    is_outer = exponent >= -1

    y2 = y * y
    r_outer = 0.5 * (1.0 - y)
    r = select(is_outer, r_outer, y2)

    a = mad(r, mad(r, mad(r, A[3], A[2]), A[1]), A[0])
    b = mad(r, B[1], B[0])
    u = r * (a / b)

    # s1 + c is the root to twice the precision, and s1 is short enough to square exactly.
    s = sqrt(r)
    s1 = as_float(as_uint(s) & 0xFFFF0000)
    c = mad(-s1, s1, r) / (s + s1)
    p = mad(2.0 * s, u, -mad(c, -2.0, HALF_PI_TAIL))
    q = mad(s1, -2.0, QUARTER_PI_HEAD)
    v_outer = QUARTER_PI_HEAD - (p - q)
    v = mad(y, u, y)
    v = select(is_outer, v_outer, v)

    z = as_float(sign | as_uint(v))
    z = select(magnitude > ONEEXPBITS_SP32, math.nan, z)
    z = select(magnitude == ONEEXPBITS_SP32, signed_half_pi, z)
    return select(exponent < ASIN_TINY, x, z)


def acos(x: Expr) -> Expr:
    """pi/2 - asin(x) below 1/2. From there, 2 asin(sqrt((1 - |x|) / 2)), or pi less that.

    Worst error over all inputs:
      fused    1.257 ULP at -0x1.06a9c4p-1: got 0x1.0e03bcp+1, want 0x1.0e03bap+1
      unfused  1.256 ULP at -0x1.0203fcp-1: got 0x1.0caa4cp+1, want 0x1.0caa4ap+1
    Zeros give pi/2. Infinities and NaNs give the default NaN, as all beyond +-1 does.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32
    is_negative = bits != magnitude
    exponent = as_int(magnitude >> EXPSHIFTBITS_SP32) - EXPBIAS_SP32
    y = as_float(magnitude)

    is_outer = exponent >= -1

    y2 = y * y
    r_outer = 0.5 * (1.0 - y)
    r = select(is_outer, r_outer, y2)

    a = mad(r, mad(r, mad(r, A[3], A[2]), A[1]), A[0])
    b = mad(r, B[1], B[0])
    u = r * (a / b)

    s = sqrt(r)
    s1 = as_float(as_uint(s) & 0xFFFF0000)
    c = mad(s1, -s1, r) / (s + s1)
    z_negative = mad(s + mad(s, u, -HALF_PI_TAIL_F64), -2.0, PI)
    z_positive = 2.0 * (s1 + mad(s, u, c))
    z_outer = select(is_negative, z_negative, z_positive)
    z = HALF_PI - (x - mad(x, -u, HALF_PI_TAIL_F64))

    z = select(is_outer, z_outer, z)
    z = select(magnitude > ONEEXPBITS_SP32, math.nan, z)
    z = select(bits == ONEEXPBITS_SP32, 0.0, z)
    z = select(bits == SIGNBIT_SP32 | ONEEXPBITS_SP32, PI, z)
    return select(exponent < ACOS_TINY, HALF_PI, z)


ATAN_HALF, ATAN_THREE_HALVES = hex_floats("0x1.dac67p-2 0x1.f730bep-1")
# A fit of (t - atan(t)) / t^3 as N / D, for |t| up to 7/16.
N = hex_floats("0x1.2fa532p-2 0x1.89e174p-3 0x1.3476a8p-8")
D = hex_floats("0x1.c777cap-1 0x1.1c587ap+0 0x1.327e3ep-2")

TINY_BITS, HUGE_BITS = 0x36000000, 0x4C800000  # 2^-19 and 2^26: the result rounds to x, or pi/2
BITS_7_16, BITS_11_16, BITS_19_16, BITS_39_16 = 0x3EE00000, 0x3F300000, 0x3F980000, 0x401C0000
ATAN_THRESHOLDS = both_signs(0.0, 2.0**-19, 7 / 16, 11 / 16, 19 / 16, 39 / 16, 2.0**26)


def atan(x: Expr) -> Expr:
    """c + atan(t), where c is a known angle near atan(|x|), and t the tangent of the rest.

    Worst error over all inputs:
      either   1.216 ULP at 0x1.653d86p-1: got 0x1.37e9ap-1, want 0x1.37e99ep-1
    Zeros and NaNs come back as they are, and infinities give +-pi/2.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32
    sign = bits ^ magnitude

    signed_half_pi = as_float(sign | HALF_PI_BITS)

    v = as_float(magnitude)

    result = select(magnitude <= PINFBITPATT_SP32, signed_half_pi, x)

    t = -(1.0 / v)

    below = magnitude < BITS_39_16
    t = select(below, (v - 1.5) / mad(v, 1.5, 1.0), t)
    c = select(below, ATAN_THREE_HALVES, HALF_PI)

    below = magnitude < BITS_19_16
    t = select(below, (v - 1.0) / (1.0 + v), t)
    c = select(below, QUARTER_PI, c)

    below = magnitude < BITS_11_16
    t = select(below, mad(v, 2.0, -1.0) / (2.0 + v), t)
    c = select(below, ATAN_HALF, c)

    below = magnitude < BITS_7_16
    t = select(below, v, t)
    c = select(below, 0.0, c)

    s = t * t
    a = mad(s, mad(s, N[2], N[1]), N[0])
    b = mad(s, mad(s, D[2], D[1]), D[0])

    q = t * s * (a / b)

    z = c - (q - t)
    signed_z = as_float(sign | as_uint(z))

    result = select(magnitude < HUGE_BITS, signed_z, result)
    return select(magnitude < TINY_BITS, x, result)
