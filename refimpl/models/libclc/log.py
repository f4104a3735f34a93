"""libclc's f32 log2, and log, which scales it (generic/lib/math/log_base.h and log.cl)."""

import math

from refimpl.bits import (
    EXPBIAS_SP32,
    EXPSHIFTBITS_SP32,
    EXSIGNBIT_SP32,
    HALFEXPBITS_SP32,
    MANTBITS_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_SP32,
    as_float,
    as_uint,
)
from refimpl.formats import F32
from refimpl.frontends.python.intrinsics import as_int, mad, select
from refimpl.ir.expression import Expr, lookup
from refimpl.models.constants import above, hex_float, hex_floats
from refimpl.models.libclc.tables import logarithms, reciprocals

LOG2E, LOG2E_HEAD, LOG2E_TAIL = hex_floats("0x1.715476p+0 0x1.7p+0 0x1.547652p-8")
LN2 = hex_float("0x1.62e43p-1")
THIRD, TWELFTH, EIGHTIETH = hex_floats("0x1.555556p-2 0x1.555556p-4 0x1.99999ap-7")
NEAR = hex_float("0x1p-4")  # any nearer to 1, the table's entry would cancel the exponent

SUBNORMALS = (F32.smallest_subnormal, F32.smallest_normal)
THRESHOLDS = (0.0, *SUBNORMALS, above(1 - NEAR, F32), 1 + NEAR, -0.0, -F32.smallest_subnormal)


def log2(x: Expr) -> Expr:
    """The exponent, plus the nearest of 129 tabled logarithms, less a cubic (Tang's method).

    Near 1 it is a series instead. Worst error over all inputs:
      fused    0.586 ULP at 0x1.1107a2p+0: got 0x1.7c942p-4, want 0x1.7c941ep-4
      unfused  0.593 ULP at 0x1.16f54cp+0: got 0x1.fb83ecp-4, want 0x1.fb83eap-4
    Zeros give -inf, and all else with a sign bit gives NaN. +inf and NaN come back as they are.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32

    # ln(1 + r) = 2 atanh(u / 2), where u = 2r / (2 + r) = r - correction.
    r = x - 1.0
    is_near_one = abs(r) < NEAR
    half_u = r / (2.0 + r)
    correction = half_u * r
    u = half_u + half_u
    v = u * u

    z2 = mad(u, mad(v, EIGHTIETH, TWELFTH) * v, -correction)

    z1 = as_float(as_uint(r) & 0xFFFF0000)
    z2 = z2 + (r - z1)
    near_one = mad(z1, LOG2E_HEAD, mad(z2, LOG2E_HEAD, mad(z1, LOG2E_TAIL, z2 * LOG2E_TAIL)))

    m = as_int(bits >> EXPSHIFTBITS_SP32) - EXPBIAS_SP32

    # This multiplies a subnormal by 2^126, and cannot be flushed.
    scaled_bits = as_uint(as_float(bits | ONEEXPBITS_SP32) - 1.0)
    scaled_m = as_int(scaled_bits >> EXPSHIFTBITS_SP32) - (EXPBIAS_SP32 + 126)
    is_subnormal = m == -EXPBIAS_SP32
    m = select(is_subnormal, scaled_m, m)
    normal_bits = select(is_subnormal, scaled_bits, bits)

    exponent = m.to("float32")
    index = (normal_bits & 0x007F0000) + ((normal_bits & 0x00008000) << 1)  # rounded to 7 bits

    tabled = as_float(HALFEXPBITS_SP32 | index)
    f = tabled - as_float(HALFEXPBITS_SP32 | (normal_bits & MANTBITS_SP32))

    index = index >> 16
    r = f * lookup(reciprocals(), index)

    cubic = mad(mad(r, THIRD, 0.5), r * r, r)  # -ln(1 - r)

    head, tail = (lookup(column, index) for column in logarithms())
    z1 = head + exponent
    z2 = mad(cubic, -LOG2E, tail)

    z = z1 + z2
    z = select(is_near_one, near_one, z)

    z = select(magnitude >= PINFBITPATT_SP32, x, z)
    z = select(bits != magnitude, math.nan, z)
    return select(magnitude == 0, -math.inf, z)


def log(x: Expr) -> Expr:
    """log2(x) * ln 2.

    Worst error over all inputs:
      fused    1.291 ULP at 0x1.0f055ep+0: got 0x1.d318f8p-5, want 0x1.d318f6p-5
      unfused  1.298 ULP at 0x1.1d022cp+0: got 0x1.b7abbcp-4, want 0x1.b7abbap-4
    Zeros, infinities and NaNs give what they do in log2, but a NaN is quieted.
    """
    return log2(x) * LN2
