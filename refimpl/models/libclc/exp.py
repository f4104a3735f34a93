"""libclc's exp (generic/lib/math/exp.cl and exp_helper.cl).

f32, over all inputs with a normal result: 0.910 ULP at 0xC2171ADB, fused or not. It returns 0
wherever the true result is subnormal. f64 has no `mad`, and so one answer.
"""

import math

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import (
    EXPBIAS_DP64,
    EXPSHIFTBITS_DP64,
    EXPSHIFTBITS_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_DP64,
    PINFBITPATT_SP32,
    Array,
)
from refimpl.formats import F32, F64
from refimpl.models.libclc.tables import powers_of_two
from refimpl.models.pieces import Piecewise, constant, hex_floats, horner, unchanged

INVERSE_LN2, LN2_HEAD, LN2_TAIL = hex_floats("0x1.715476p+0 0x1.62e3p-1 0x1.2fefa2p-17")
# The kernel negates this polynomial's value; negating each coefficient rounds alike.
MINUS_REMEZ = hex_floats(
    "-0x1.637698p-25 0x1.bbd41cp-20 -0x1.1566aap-14 0x1.6c16c2p-9 -0x1.555556p-3"
)

STEPS_PER_LN2, STEP_HEAD, STEP_TAIL = hex_floats(
    "0x1.71547652b82fep+6 0x1.62e42fefap-7 0x1.cf79abc9e3b39p-46"
)
TAYLOR = hex_floats(
    "0x1.6c16c16c16c17p-10 0x1.1111111111111p-7 0x1.5555555555555p-5 0x1.5555555555555p-3"
    " 0x1p-1 0x1p+0"
)
LARGEST_ARGUMENT = float.fromhex("0x1.62e42fefa39efp+9")  # 1024 ln 2


def exp_in_range(fp: Arithmetic, x: Array, half: Array | float) -> Array:
    """e^x in f32 as 2^p * e^t, where the result is normal. `half` is 0.5 with the sign of x."""
    p = fp.to_int(fp.mad(x, INVERSE_LN2, half))
    whole = fp.from_int(p, F32)
    high = fp.mad(whole, -LN2_HEAD, x)
    minus_low = fp.mul(whole, LN2_TAIL)
    t = fp.sub(high, minus_low)
    square = fp.mul(t, t)
    v = fp.mad(square, horner(fp.mad, square, MINUS_REMEZ), t)
    correction = fp.sub(minus_low, fp.div(fp.mul(t, v), fp.sub(2.0, v)))
    y = fp.sub(1.0, fp.sub(correction, high))
    return (y.view(np.int32) + (p << EXPSHIFTBITS_SP32)).view(np.float32)


def _ordinary(fp: Arithmetic, x: Array) -> Array:
    return exp_in_range(fp, x, fp.copysign(0.5, x))


def _zero_if_negative(fp: Arithmetic, x: Array) -> Array:
    return fp.select(fp.lt(x, 0.0), 0.0, _ordinary(fp, x))


def _saturated(fp: Arithmetic, x: Array) -> Array:
    return fp.select(fp.lt(x, 0.0), 0.0, x.dtype.type(math.inf))


exp_f32 = Piecewise(
    F32,
    {
        0: constant(ONEEXPBITS_SP32),  # what the next piece would give, sooner
        0x32800000: _ordinary,  # 2^-26
        0x42AEAC4F + 1: _zero_if_negative,  # past -ln(smallest normal)
        0x42B17218: _saturated,  # ln(largest)
        PINFBITPATT_SP32 + 1: unchanged,
    },
)


def _power_of_two(exponent: Array) -> Array:
    return ((exponent.astype(np.int64) + EXPBIAS_DP64) << EXPSHIFTBITS_DP64).view(np.float64)


def exp_by_table(fp: Arithmetic, x: Array) -> Array:
    """e^x in f64 as 2^m * 2^(j/64) * e^r, for |x| up to 1075 ln 2."""
    n = fp.to_int(fp.mul(x, STEPS_PER_LN2))
    steps = fp.from_int(n, F64)
    r = fp.fma(steps, -STEP_TAIL, fp.fma(steps, -STEP_HEAD, x))
    expm1 = fp.mul(r, horner(fp.fma, r, TAYLOR))
    head, tail = (column[n & 63] for column in powers_of_two())
    z = fp.add(fp.fma(fp.add(head, tail), expm1, tail), head)
    # The kernel scales a normal result by ldexp, and a subnormal one in two steps, as here. Both
    # steps are exact for a normal result.
    m = n >> 6
    return fp.mul(fp.mul(z, _power_of_two(m >> 2)), _power_of_two(m - (m >> 2)))


def _by_table_unless_too_large(fp: Arithmetic, x: Array) -> Array:
    def by_table(x: Array) -> Array:
        return exp_by_table(fp, x)

    return fp.branch(fp.gt(x, LARGEST_ARGUMENT), lambda x: _saturated(fp, x), by_table, x)


exp_f64 = Piecewise(
    F64,
    {
        0: exp_by_table,
        0x40862E42FEFA39EF + 1: _by_table_unless_too_large,  # past 1024 ln 2
        0x40874910D52D3051 + 1: _saturated,  # past 1075 ln 2
        PINFBITPATT_DP64 + 1: unchanged,
    },
)
