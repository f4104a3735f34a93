"""ACL's NEON vector routines (NEMath.inl at v19.08, and its exp at v24.11), NaN bits included.

They are fast rather than careful: log has no special cases, the 2019 exp overflows into NaN
patterns, and sin reduces its argument by a single f32 pi.
"""

import math
from collections.abc import Sequence

from refimpl.bits import (
    EXPBIAS_SP32,
    EXPSHIFTBITS_SP32,
    MANTBITS_SP32,
    ONEEXPBITS_SP32,
    as_float,
    as_uint,
)
from refimpl.formats import F32
from refimpl.frontends.python.intrinsics import as_int, fma, mad, select
from refimpl.ir.expression import Expr
from refimpl.models.acl.a64 import frsqrte, frsqrts, saturate


def _floats(*patterns: int) -> tuple[float, ...]:
    return tuple(as_float(patterns).tolist())


LN2, INVERSE_LN2 = _floats(0x3F317218, 0x3FB8AA3B)
PI, HALF_PI, INVERSE_PI = _floats(0x40490FDB, 0x3FC90FDB, 0x3EA2F983)

# Coefficients from the constant term up.
EXP_POLYNOMIAL = _floats(
    0x3F800000, 0x3F800001, 0x3F00000A, 0x3E2AAA6A, 0x3D2AA390, 0x3C0897A6, 0x3AB91BCB, 0x394D4A8B
)
LOG_POLYNOMIAL = _floats(
    0xC012EB5B, 0x40A5A113, 0xC0B5FB4C, 0x4092B3E3, 0xC01E2024, 0x3F5810D8, 0xBE29383A, 0x3C677861
)
SINE_RATIOS = _floats(0x3E2AAAAB, 0x3D4CCCCD, 0x3CC30C31, 0x3C638E39)  # 1/6, 1/20, 1/42, 1/72

EXP_2024_POLYNOMIAL = _floats(0x3F7FFFF6, 0x3EFFFEDB, 0x3E2AAF33, 0x3D2B9F17, 0x3C072010)  # from t
ROUNDING_SHIFT = 2.0**23 + EXPBIAS_SP32
MINUS_LN2_HEAD, MINUS_LN2_TAIL = _floats(0xBF317200, 0xB5BFBE8E)
EXP_2024_LEAST, EXP_2024_GREATEST = _floats(0xC2AD47AE, 0x42B0BD71)  # -86.64, 88.37


def _estrin(t: Expr, k: Sequence[float]) -> Expr:
    p01, p23, p45, p67 = (mad(t, k[power + 1], k[power]) for power in (0, 2, 4, 6))
    t2 = t * t
    return mad(mad(p67, t2, p45), t2 * t2, mad(p23, t2, p01))


def exp_2019(x: Expr) -> Expr:
    m = (x * INVERSE_LN2).to("int32")
    t = mad(-m.to("float32"), LN2, x)
    scale = saturate(m.to("int64") << EXPSHIFTBITS_SP32)
    bits = saturate(as_int(_estrin(t, EXP_POLYNOMIAL)).to("int64") + scale)
    return select(m < F32.emin, 0.0, as_float(bits.to("int32")))


def exp_2024(x: Expr) -> Expr:
    d1, d2, d3, d4, d5 = EXP_2024_POLYNOMIAL
    shifted = fma(x, INVERSE_LN2, ROUNDING_SHIFT)
    n = shifted - ROUNDING_SHIFT
    scale = as_float(as_uint(shifted) << EXPSHIFTBITS_SP32)
    t = fma(n, MINUS_LN2_TAIL, fma(n, MINUS_LN2_HEAD, x))
    t2 = t * t
    expm1 = fma(fma(fma(t, d5, d4), t2, fma(t, d3, d2)), t2, t * d1)
    y = select(x < EXP_2024_LEAST, 0.0, fma(expm1, scale, scale))
    return select(x > EXP_2024_GREATEST, math.inf, y)


def log(x: Expr) -> Expr:
    bits = as_uint(x)
    # The sign bit is not masked, so it adds 256 to the exponent.
    m = as_int(bits >> EXPSHIFTBITS_SP32) - EXPBIAS_SP32
    t = as_float(bits & MANTBITS_SP32 | ONEEXPBITS_SP32)
    return mad(m.to("float32"), LN2, _estrin(t, LOG_POLYNOMIAL))


def sin(x: Expr) -> Expr:
    s1, s2, s3, s4 = SINE_RATIOS
    n = abs((x * INVERSE_PI).to("int32"))  # -2^31 wraps to itself
    flip = ((n & 1) == 1) ^ (x <= 0.0)
    a = mad(-n.to("float32"), PI, abs(x))
    a = select(a >= HALF_PI, PI - a, a)
    square = a * a
    # Each term is needed again for the next, so a compiler can fuse only the last.
    third = a * square * s1
    fifth = third * square * s2
    seventh = fifth * square * s3
    y = mad(seventh * square, s4, a - third + fifth - seventh)
    return select(flip, -y, y)


def rsqrt(x: Expr) -> Expr:
    """Two Newton steps in x's own type. The order of each product gives GCC's NaN signs."""
    estimate = frsqrte(x)
    for _ in range(2):
        estimate = estimate * frsqrts(x * estimate, estimate)
    return estimate
