"""libclc's tanh (generic/lib/math/tanh.cl).

A rational function up to 1, with other coefficients from 0.9; then 1 - 2 / (e^2x + 1).
f32, over all inputs: 2.000 ULP at 0x41051593, fused or not.
"""

from collections.abc import Callable, Sequence

from refimpl.arithmetic import Arithmetic
from refimpl.bits import (
    ONEEXPBITS_DP64,
    ONEEXPBITS_SP32,
    PINFBITPATT_DP64,
    PINFBITPATT_SP32,
    Array,
)
from refimpl.formats import F32, F64
from refimpl.models.libclc.exp import exp_by_table, exp_in_range
from refimpl.models.pieces import (
    Piecewise,
    Routine,
    hex_floats,
    horner,
    odd,
    signed_constant,
    unchanged,
)

# Numerator and denominator of (tanh(x) - x) / x^3, in powers of x^2.
INNER_F32 = (
    hex_floats("0x1.9a56fap-15 -0x1.7f793cp-10 -0x1.20b1cp-2"),
    hex_floats("0x1.5eed38p-2 0x1.b10aap-1"),
)
OUTER_F32 = (
    hex_floats("0x1.4113bp-15 -0x1.431cp-10 -0x1.ecf362p-3"),
    hex_floats("0x1.2b8cbep-2 0x1.71b6cp-1"),
)
INNER_F64 = (
    hex_floats(
        "-0x1.e82d10d09af81p-27 -0x1.a387bfaf479c9p-13 -0x1.20629b90302aep-6 -0x1.189b6e8007758p-2"
    ),
    hex_floats(
        "0x1.b68b3cecad284p-13 0x1.4a3d4cc7a88a9p-6 0x1.86cd01c4ab94cp-2 0x1.a4e925c00b304p-1"
    ),
)
OUTER_F64 = (
    hex_floats(
        "-0x1.8cc5a847e6cecp-27 -0x1.5b483c69835ddp-13 -0x1.defad6e212118p-7 -0x1.d28597c5ae288p-3"
    ),
    hex_floats(
        "0x1.6af77f334e75p-13 0x1.12335baec487fp-6 0x1.44d1459bcc5f6p-2 0x1.5de431d442afdp-1"
    ),
)


def _rational(numerator: Sequence[float], denominator: Sequence[float]) -> Routine:
    # The kernel works on |x|, but each step is symmetric, so the sign can stay on.
    def routine(fp: Arithmetic, x: Array) -> Array:
        step: Callable[..., Array] = fp.mad if x.itemsize == F32.size else fp.fma
        square = fp.mul(x, x)
        ratio = fp.div(horner(step, square, numerator), horner(step, square, denominator))
        return fp.mad(ratio, fp.mul(x, square), x)

    return routine


def _from_exp(fp: Arithmetic, exp_of_twice: Array) -> Array:
    return fp.sub(1.0, fp.div(2.0, fp.add(exp_of_twice, 1.0)))


tanh_f32 = Piecewise(
    F32,
    {
        0: unchanged,
        0x39000000: _rational(*INNER_F32),  # 2^-13
        0x3F666666: _rational(*OUTER_F32),  # 0.9
        ONEEXPBITS_SP32 + 1: odd(lambda fp, y: _from_exp(fp, exp_in_range(fp, fp.add(y, y), 0.5))),
        0x41051592 + 1: signed_constant(ONEEXPBITS_SP32),  # past ln(2^12)
        PINFBITPATT_SP32 + 1: unchanged,
    },
)

tanh_f64 = Piecewise(
    F64,
    {
        0: unchanged,
        0x3E30000000000000: _rational(*INNER_F64),  # 2^-28
        0x3FECCCCCCCCCCCCD: _rational(*OUTER_F64),  # 0.9
        ONEEXPBITS_DP64 + 1: odd(lambda fp, y: _from_exp(fp, exp_by_table(fp, fp.add(y, y)))),
        0x4032B708872320E2 + 1: signed_constant(ONEEXPBITS_DP64),  # past ln(2^27)
        PINFBITPATT_DP64 + 1: unchanged,
    },
)
