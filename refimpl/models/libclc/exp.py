"""libclc's exp (generic/lib/math/exp.cl and exp_helper.cl)."""

import math

from refimpl.bits import EXPBIAS_DP64, EXPSHIFTBITS_DP64, EXPSHIFTBITS_SP32, as_float
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import as_int, fma, isnan, mad, select
from refimpl.ir.expression import Expr, lookup
from refimpl.models.constants import above, both_signs, hex_float, hex_floats
from refimpl.models.libclc.tables import powers_of_two

LN2_HEAD, LN2_TAIL = hex_floats("0x1.62e3p-1 0x1.2fefa2p-17")
INVERSE_LN2 = hex_float("0x1.715476p+0")
# A fit of (t - v) / t^2, where e^t = 1 + 2t / (2 - v). Item k goes with (t^2)^k.
P = hex_floats("0x1.555556p-3 -0x1.6c16c2p-9 0x1.1566aap-14 -0x1.bbd41cp-20 0x1.637698p-25")
UPPER_LIMIT = hex_float("0x1.62e43p+6")  # ln of the largest f32
LOWER_LIMIT = hex_float("-0x1.5d589ep+6")  # ln of the smallest normal one

FIRST_STEPS = both_signs(math.log(2) / 64, math.log(2) / 2)  # of n in f64, and of p in f32
# Below 2^-26 the result is 1.
THRESHOLDS = both_signs(0.0, 2.0**-26, above(-LOWER_LIMIT, F32), UPPER_LIMIT) + FIRST_STEPS


def exp(x: Expr) -> Expr:
    """2^p * e^t in f32, where p is the whole number nearest x / ln 2.

    Worst error over all inputs whose true result is normal:
      either   0.910 ULP at -0x1.2e35b6p+5: got 0x1.6a2544p-55, want 0x1.6a2546p-55
    It gives 0 wherever that is subnormal, and at -inf. Zeros give 1, and +inf and NaNs come
    back as they are.
    """
    half = select(x < 0.0, -0.5, 0.5)
    p = mad(x, INVERSE_LN2, half).to("int32")
    whole = p.to("float32")
    high = mad(whole, -LN2_HEAD, x)  # the head is short, so its product is exact
    low = -whole * LN2_TAIL

    t = high + low
    tt = t * t
    v = mad(tt, -mad(tt, mad(tt, mad(tt, mad(tt, P[4], P[3]), P[2]), P[1]), P[0]), t)

    y = 1.0 - ((-low - t * v / (2.0 - v)) - high)

    r = as_float(as_int(y) + (p << EXPSHIFTBITS_SP32))

    r = select(x < LOWER_LIMIT, 0.0, r)
    r = select(x < UPPER_LIMIT, r, math.inf)
    return select(isnan(x), x, r)


X_MIN = hex_float("-0x1.74910d52d3051p+9")  # ln(2^-1075), half the smallest subnormal
X_MAX = hex_float("0x1.62e42fefa39efp+9")  # ln(2^1024)
STEPS_PER_UNIT = hex_float("0x1.71547652b82fep+6")  # a step is ln(2) / 64
STEP_HEAD, STEP_TAIL = hex_floats("0x1.62e42fefap-7 0x1.cf79abc9e3b39p-46")
T = tuple(1 / math.factorial(k) for k in range(7))  # the Taylor series of e^r
THRESHOLDS_F64 = both_signs(0.0, above(X_MAX, F64), above(-X_MIN, F64)) + FIRST_STEPS


def exp_f64(x: Expr) -> Expr:
    """2^m * 2^(j/64) * e^r in f64, with the middle factor from a table. It has no `mad`.

    Worst error among 100,000 evenly spaced inputs within +-700:
      either   0.541 ULP at 0x1.0402b6b0449bp+5:
               got 0x1.da3fb3a3eb85p+46, want 0x1.da3fb3a3eb851p+46
    Subnormal results are kept. Zeros give 1, -inf gives 0, and +inf and NaNs come back as they are.
    """
    n = (x * STEPS_PER_UNIT).to("int32")
    r = fma(-STEP_TAIL, n.to("float64"), fma(-STEP_HEAD, n.to("float64"), x))
    return exp_helper(x, r, n)


def exp_helper(x: Expr, r: Expr, n: Expr) -> Expr:
    j = n & 0x3F
    m = n >> 6

    z = r * fma(r, fma(r, fma(r, fma(r, fma(r, T[6], T[5]), T[4]), T[3]), T[2]), T[1])

    head, tail = (lookup(column, j) for column in powers_of_two())
    z = fma(head + tail, z, tail) + head

    is_subnormal = (m < F64.emin) | ((m == F64.emin) & (z < 1.0))

    # 2^m itself may be out of range, so scale in two steps. Only the second rounds.
    m1 = m >> 2
    m2 = m - m1
    subnormal = z * as_float((m1.to("int64") + EXPBIAS_DP64) << EXPSHIFTBITS_DP64)
    subnormal = subnormal * as_float((m2.to("int64") + EXPBIAS_DP64) << EXPSHIFTBITS_DP64)

    z = as_float(as_int(z) + (m.to("int64") << EXPSHIFTBITS_DP64))  # ldexp, for a normal result
    z = select(is_subnormal, subnormal, z)

    z = select(isnan(x), x, z)

    z = select(x > X_MAX, math.inf, z)
    return select(x < X_MIN, 0.0, z)
