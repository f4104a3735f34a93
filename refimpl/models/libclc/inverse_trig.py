"""libclc's f32 asin, acos and atan (generic/lib/math/asin.inc, acos.inc and atan.cl, as built).

Worst errors over all inputs, in ULP:
          fused                 unfused
    asin  0.852 at 0x3F01C8DF   0.858 at 0x3F0042C1
    acos  1.257 at 0xBF0354E2   1.256 at 0xBF0101FE
    atan  1.216 at 0x3F329EC3   1.216 at 0x3F329EC3
"""

from refimpl.arithmetic import Arithmetic
from refimpl.bits import (
    HALFEXPBITS_SP32,
    ONEEXPBITS_SP32,
    PINFBITPATT_SP32,
    QNANBITPATT_SP32,
    Array,
    as_float,
    as_uint,
)
from refimpl.formats import F32
from refimpl.models.pieces import (
    Piecewise,
    Routine,
    constant,
    hex_floats,
    horner,
    odd,
    signed_constant,
    unchanged,
)

PI, HALF_PI, QUARTER_PI = hex_floats("0x1.921fb6p+1 0x1.921fb6p+0 0x1.921fb6p-1")
HALF_PI_BITS = 0x3FC90FDB
QUARTER_PI_HEAD, HALF_PI_TAIL = hex_floats("0x1.921fb4p-1 0x1.4442dp-24")
HALF_PI_TAIL_F64 = float.fromhex("0x1.1a6264p-54")  # acos keeps the tail that suits a double
ATAN_HALF, ATAN_THREE_HALVES = hex_floats("0x1.dac67p-2 0x1.f730bep-1")

ASIN_NUMERATOR = hex_floats("-0x1.039cd6p-8 -0x1.b67fc2p-7 -0x1.cf17bap-5 0x1.7929b8p-3")
ASIN_DENOMINATOR = hex_floats("-0x1.ac3e1ap-1 0x1.1adf4ap+0")
ATAN_NUMERATOR = hex_floats("0x1.3476a8p-8 0x1.89e174p-3 0x1.2fa532p-2")
ATAN_DENOMINATOR = hex_floats("0x1.327e3ep-2 0x1.1c587ap+0 0x1.c777cap-1")


def _excess(fp: Arithmetic, square: Array) -> Array:
    """asin(s) / s - 1, given s^2."""
    ratio = fp.div(horner(fp.mad, square, ASIN_NUMERATOR), horner(fp.mad, square, ASIN_DENOMINATOR))
    return fp.mul(square, ratio)


def _half_angle(fp: Arithmetic, y: Array) -> tuple[Array, Array, Array, Array]:
    """s = sqrt((1 - y) / 2), its head and tail, and its excess: acos(y) is 2 asin(s)."""
    square = fp.mul(fp.sub(1.0, y), 0.5)
    root = fp.sqrt(square)
    head = as_float(as_uint(root) & 0xFFFF0000)
    tail = fp.div(fp.mad(fp.neg(head), head, square), fp.add(root, head))
    return root, head, tail, _excess(fp, square)


def _asin_inner(fp: Arithmetic, x: Array) -> Array:
    return fp.mad(x, _excess(fp, fp.mul(x, x)), x)


def _asin_outer(fp: Arithmetic, y: Array) -> Array:
    root, head, tail, excess = _half_angle(fp, y)
    small = fp.mad(fp.mul(root, 2.0), excess, fp.neg(fp.mad(tail, -2.0, HALF_PI_TAIL)))
    return fp.add(fp.sub(fp.mad(head, -2.0, QUARTER_PI_HEAD), small), QUARTER_PI_HEAD)


asin_f32 = Piecewise(
    F32,
    {
        0: unchanged,
        0x38800000: _asin_inner,  # 2^-14
        HALFEXPBITS_SP32: odd(_asin_outer),
        ONEEXPBITS_SP32: signed_constant(HALF_PI_BITS),
        ONEEXPBITS_SP32 + 1: constant(QNANBITPATT_SP32),
    },
)


def _acos_inner(fp: Arithmetic, x: Array) -> Array:
    small = fp.mad(x, fp.neg(_excess(fp, fp.mul(x, x))), HALF_PI_TAIL_F64)
    return fp.add(fp.sub(small, x), HALF_PI)


def _acos_outer(fp: Arithmetic, x: Array) -> Array:
    root, head, tail, excess = _half_angle(fp, fp.abs(x))
    if_negative = fp.mad(fp.add(root, fp.mad(root, excess, -HALF_PI_TAIL_F64)), -2.0, PI)
    if_positive = fp.mul(fp.add(fp.mad(root, excess, tail), head), 2.0)
    return fp.select(fp.lt(x, 0.0), if_negative, if_positive)


acos_f32 = Piecewise(
    F32,
    {
        0: constant(HALF_PI_BITS),
        0x32800000: _acos_inner,  # 2^-26
        HALFEXPBITS_SP32: _acos_outer,
        ONEEXPBITS_SP32: lambda fp, x: fp.select(fp.lt(x, 0.0), PI, 0.0),
        ONEEXPBITS_SP32 + 1: constant(QNANBITPATT_SP32),
    },
)


def _atan_around(angle: float, tangent_of_rest: Routine) -> Routine:
    """atan(y) as a known angle plus the arctangent of something under 7/16."""

    def of_magnitude(fp: Arithmetic, y: Array) -> Array:
        t = tangent_of_rest(fp, y)
        square = fp.mul(t, t)
        numerator = horner(fp.mad, square, ATAN_NUMERATOR)
        denominator = horner(fp.mad, square, ATAN_DENOMINATOR)
        shortfall = fp.mul(fp.mul(t, square), fp.div(numerator, denominator))
        return fp.sub(angle, fp.sub(shortfall, t))

    return odd(of_magnitude)


atan_f32 = Piecewise(
    F32,
    {
        0: unchanged,
        0x36000000: _atan_around(0.0, lambda fp, y: y),  # 2^-19
        0x3EE00000: _atan_around(  # 7/16
            ATAN_HALF, lambda fp, y: fp.div(fp.mad(y, 2.0, -1.0), fp.add(y, 2.0))
        ),
        0x3F300000: _atan_around(  # 11/16
            QUARTER_PI, lambda fp, y: fp.div(fp.sub(y, 1.0), fp.add(y, 1.0))
        ),
        0x3F980000: _atan_around(  # 19/16
            ATAN_THREE_HALVES, lambda fp, y: fp.div(fp.sub(y, 1.5), fp.mad(y, 1.5, 1.0))
        ),
        0x401C0000: _atan_around(HALF_PI, lambda fp, y: fp.div(-1.0, y)),  # 39/16
        0x4C800000: signed_constant(HALF_PI_BITS),  # 2^26
        PINFBITPATT_SP32 + 1: unchanged,
    },
)
