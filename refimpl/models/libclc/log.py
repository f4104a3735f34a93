"""libclc's f32 log2, and log, which scales it (generic/lib/math/log_base.h and log.cl).

log, over all inputs: 1.291 ULP at 0x3F8782AF fused, 1.298 ULP at 0x3F8E8116 unfused.
"""

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import (
    EXPBIAS_SP32,
    EXPSHIFTBITS_SP32,
    HALFEXPBITS_SP32,
    IMPBIT_SP32,
    MANTBITS_SP32,
    NINFBITPATT_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_SP32,
    QNANBITPATT_SP32,
    SIGNBIT_SP32,
    Array,
    as_float,
    as_uint,
)
from refimpl.formats import F32
from refimpl.models.libclc.tables import logarithms, reciprocals
from refimpl.models.pieces import Piecewise, Routine, constant, hex_floats, unchanged

LOG2E, LOG2E_HEAD, LOG2E_TAIL = hex_floats("0x1.715476p+0 0x1.7p+0 0x1.547652p-8")
LN2 = float.fromhex("0x1.62e43p-1")
THIRD, TWELFTH, EIGHTIETH = hex_floats("0x1.555556p-2 0x1.555556p-4 0x1.99999ap-7")


def _near_one(fp: Arithmetic, x: Array) -> Array:
    """The series of 2 atanh(r / (2 + r)), where the table would cancel."""
    r = fp.sub(x, 1.0)
    half_u = fp.div(r, fp.add(2.0, r))
    u = fp.add(half_u, half_u)
    v = fp.mul(u, u)
    rest = fp.mad(u, fp.mul(fp.mad(v, EIGHTIETH, TWELFTH), v), fp.neg(fp.mul(half_u, r)))
    head = as_float(as_uint(r) & 0xFFFF0000)
    tail = fp.add(rest, fp.sub(r, head))
    low = fp.mad(tail, LOG2E_HEAD, fp.mad(head, LOG2E_TAIL, fp.mul(tail, LOG2E_TAIL)))
    return fp.mad(head, LOG2E_HEAD, low)


def _by_table(fp: Arithmetic, x: Array, bias: int = EXPBIAS_SP32) -> Array:
    """The exponent, plus the nearest of 129 tabled logarithms, less a cubic in what is left."""
    bits = x.view(np.int32)
    exponent = fp.from_int((bits >> EXPSHIFTBITS_SP32) - bias, F32)
    fraction = bits & MANTBITS_SP32
    index = (fraction + 0x8000) >> 16
    gap = fp.sub(as_float(HALFEXPBITS_SP32 | index << 16), as_float(HALFEXPBITS_SP32 | fraction))
    index = index.astype(np.intp)
    head, tail = (column.take(index) for column in logarithms())
    r = fp.mul(gap, reciprocals().take(index))
    cubic = fp.mad(fp.mad(r, THIRD, 0.5), fp.mul(r, r), r)
    return fp.add(fp.add(head, exponent), fp.mad(cubic, -LOG2E, tail))


def _subnormal(fp: Arithmetic, x: Array) -> Array:
    scaled = fp.sub(as_float(as_uint(x) | ONEEXPBITS_SP32), 1.0)  # x * 2^126
    return _by_table(fp, scaled, EXPBIAS_SP32 + 126)


def _logarithm(from_log2: Routine, of_nan: Routine) -> Piecewise:
    def scaled(log2: Routine) -> Routine:
        return lambda fp, x: from_log2(fp, log2(fp, x))

    pieces = {
        0: constant(NINFBITPATT_SP32),
        1: scaled(_subnormal),
        IMPBIT_SP32: scaled(_by_table),
        0x3F700000 + 1: scaled(_near_one),  # past 15/16
        0x3F880000: scaled(_by_table),  # 17/16
        PINFBITPATT_SP32: unchanged,
        PINFBITPATT_SP32 + 1: of_nan,
        SIGNBIT_SP32: constant(NINFBITPATT_SP32),
        SIGNBIT_SP32 + 1: constant(QNANBITPATT_SP32),
    }
    return Piecewise(F32, pieces, signed=True)


log2_f32 = _logarithm(lambda fp, y: y, unchanged)
# Scaling quiets a NaN.
log_f32 = _logarithm(
    lambda fp, y: fp.mul(y, LN2), lambda fp, x: as_float(as_uint(x) | F32.quiet_bit)
)
