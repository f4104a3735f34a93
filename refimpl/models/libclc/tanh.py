"""libclc's tanh (generic/lib/math/tanh.cl)."""

from refimpl.bits import (
    EXSIGNBIT_DP64,
    EXSIGNBIT_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_DP64,
    PINFBITPATT_SP32,
    as_float,
    as_uint,
)
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import fma, mad, select
from refimpl.ir.expression import Expr
from refimpl.models.constants import above, both_signs, hex_float, hex_floats
from refimpl.models.libclc.exp import exp, exp_f64

TINY_BITS = 0x39000000  # 2^-13: below it, x^3 / 3 is lost in rounding
SECOND_FIT = hex_float("0x1.ccccccp-1")  # 0.9
LARGE = hex_float("0x1.0a2b24p+3")  # ln(2^12): e^-y is then 2^-24 of e^y
THRESHOLDS = both_signs(0.0, 2.0**-13, SECOND_FIT, above(1.0, F32), above(LARGE, F32))

# Two fits of (tanh(y) - y) / y^3 as A / B. Item k is the coefficient of (y^2)^k.
A1 = hex_floats("-0x1.20b1cp-2 -0x1.7f793cp-10 0x1.9a56fap-15")
B1 = hex_floats("0x1.b10aap-1 0x1.5eed38p-2")
A2 = hex_floats("-0x1.ecf362p-3 -0x1.431cp-10 0x1.4113bp-15")
B2 = hex_floats("0x1.71b6cp-1 0x1.2b8cbep-2")


def tanh(x: Expr) -> Expr:
    """A rational function of |x| up to 1, and 1 - 2 / (e^2|x| + 1) from there, in f32.

    Worst error over all inputs:
      either   2.000 ULP at 0x1.0a2b26p+3: got 0x1p+0, want 0x1.fffffcp-1
    Zeros and NaNs come back as they are, and infinities give +-1.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_SP32
    sign = bits ^ magnitude

    y = as_float(magnitude)
    y2 = y * y

    a1 = mad(y2, mad(y2, A1[2], A1[1]), A1[0])
    b1 = mad(y2, B1[1], B1[0])

    a2 = mad(y2, mad(y2, A2[2], A2[1]), A2[0])
    b2 = mad(y2, B2[1], B2[0])

    first_fit = y < SECOND_FIT
    a = select(first_fit, a1, a2)
    b = select(first_fit, b1, b2)
    z_low = mad(a / b, y * y2, y)

    # This form would cancel below 1.
    p = exp(2.0 * y) + 1.0
    z_high = 1.0 - 2.0 / p

    z = select(y <= 1.0, z_low, z_high)
    z = as_float(sign | as_uint(z))

    signed_one = as_float(ONEEXPBITS_SP32 | sign)
    z = select(y > LARGE, signed_one, z)
    return select((magnitude < TINY_BITS) | (magnitude > PINFBITPATT_SP32), x, z)


TINY_F64 = hex_float("0x1p-28")
LARGE_F64 = hex_float("0x1.2b708872320e2p+4")  # ln(2^27)
THRESHOLDS_F64 = both_signs(0.0, TINY_F64, 0.9, above(1.0, F64), above(LARGE_F64, F64))

# The two fits, as N / D.
N1 = hex_floats(
    "-0x1.189b6e8007758p-2 -0x1.20629b90302aep-6 -0x1.a387bfaf479c9p-13 -0x1.e82d10d09af81p-27"
)
D1 = hex_floats(
    "0x1.a4e925c00b304p-1 0x1.86cd01c4ab94cp-2 0x1.4a3d4cc7a88a9p-6 0x1.b68b3cecad284p-13"
)
N2 = hex_floats(
    "-0x1.d28597c5ae288p-3 -0x1.defad6e212118p-7 -0x1.5b483c69835ddp-13 -0x1.8cc5a847e6cecp-27"
)
D2 = hex_floats(
    "0x1.5de431d442afdp-1 0x1.44d1459bcc5f6p-2 0x1.12335baec487fp-6 0x1.6af77f334e75p-13"
)


def tanh_f64(x: Expr) -> Expr:
    """The same method in f64, with longer fits.

    Worst error among 100,000 evenly spaced inputs within +-20:
      either   1.000 ULP at -0x1.2b7168153cebcp+4:
               got -0x1p+0, want -0x1.fffffffffffffp-1
    Zeros and NaNs come back as they are, and infinities give +-1.
    """
    bits = as_uint(x)
    magnitude = bits & EXSIGNBIT_DP64
    sign = bits ^ magnitude
    y = as_float(magnitude)
    y2 = y * y

    n1 = fma(y2, fma(y2, fma(y2, N1[3], N1[2]), N1[1]), N1[0])
    d1 = fma(y2, fma(y2, fma(y2, D1[3], D1[2]), D1[1]), D1[0])

    n2 = fma(y2, fma(y2, fma(y2, N2[3], N2[2]), N2[1]), N2[0])
    d2 = fma(y2, fma(y2, fma(y2, D2[3], D2[2]), D2[1]), D2[0])

    first_fit = y < 0.9
    n = select(first_fit, n1, n2)
    d = select(first_fit, d1, d2)
    z = mad(y * y2, n / d, y)  # the source has a product and a sum, which a target may fuse

    p = exp_f64(2.0 * y) + 1.0
    z_high = 1.0 - 2.0 / p

    z = select(y > 1.0, z_high, z)

    z = select((y < TINY_F64) | (magnitude > PINFBITPATT_DP64), x, z)
    z = select(y > LARGE_F64, 1.0, z)

    return as_float(sign | as_uint(z))
