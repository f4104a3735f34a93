"""Typical faults of several operands and of conversions, each written in NumPy.

Each is right but for its fault, so it differs from the true result only where an input exposes it.
"""
# ruff: noqa: E501 (a kernel to a line)

from functools import cache

import numpy as np
import pytest

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import ties_away
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E4M3, F16, F32, I8, TYPES
from refimpl.ops import Call, get_op
from refimpl.ops.truth import true_values
from refimpl.vectors.inputs import inputs_of

TINY, HUGE = F32.smallest_normal, F32.largest


def single(x):
    return widen(narrow(x, F32))


def flushed(x):
    return np.where(np.abs(x) < TINY, x * 0, x)


def away_at_ties(x, fmt=F32):
    return widen(narrow(x * (1 + 2.0**-52), fmt))


def cut(x, bits):
    """Toward zero, to so many significant bits."""
    significand, exponent = np.frexp(x)
    return np.ldexp(np.trunc(significand * 2.0**bits), exponent - bits)


def signed_power(a, b, is_odd):
    whole = (a < 0) & np.isfinite(b) & (b == np.rint(b))
    return np.where(whole, np.where(is_odd, -1, 1) * np.abs(a) ** b, a**b)


def bf16_by_adding(x):
    bits = as_uint(x)
    return BF16.from_bits((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def bf16_by_cutting(x, added=0):
    return widen(BF16.from_bits((as_uint(x) + added) >> 16))


def twice_if_tiny(x, fmt):
    """Rounded to the full precision first, and then to a subnormal."""
    return np.where(abs(x) < fmt.smallest_normal, widen(narrow(x * 2.0**20, fmt)) / 2.0**20, x)


def rough_power(a, b, change):
    return np.where(a > 0, np.exp2(change(np.log2(a), b)), a**b)


def rounded_quotient_remainder(a, b):
    rest = np.copysign(a - b * np.trunc(single(a / b)), a)
    return np.where(abs(a / b) < 16, rest, np.fmod(a, b))


# Kernels for f32, on operands widened to float64. A name starts with its op.
AT_ANY_SIZE = {
    "add flushes a result": lambda a, b: np.where(np.fmin(abs(a), abs(b)) > TINY, flushed(a + b), a + b),
    "add is finite at the last tie": lambda a, b: np.where(a + b == HUGE + 2.0**103, HUGE, a + b),
    "mul rounds subnormals twice": lambda a, b: twice_if_tiny(a * b, F32),
    "div flushes a reciprocal": lambda a, b: a * flushed(1 / b),
    "pow drops the sign of -0": lambda a, b: np.where((a == 0) & (b > 1), 0, a**b),
    "pow overflows early": lambda a, b: np.where((b > 1) & (a**b > 0.999 * HUGE), np.inf, a**b),
    "atan2 takes -0 for +0": lambda a, b: np.arctan2(np.where(b < 0, a + 0.0, a), b),
    "hypot overflows in a square": lambda a, b: np.where(a * a > HUGE, np.inf, np.hypot(a, b)),
    "hypot lets NaN beat infinity": lambda a, b: np.sqrt(a * a + b * b),
    "minimum has equal zeros": lambda a, b: np.where(np.isnan(b) | (b < a), b, a),
    "fmax lets a NaN b win": lambda a, b: np.where((a > b) | ((a == b) & np.signbit(b)), a, b),
    "copysign tests b < 0": lambda a, b: np.where(b < 0, -abs(a), abs(a)),
    "fma overflows in the product": lambda a, b, c: np.where(abs(a * b) > HUGE, single(a * b), a * b) + c,
}  # fmt: skip
# These must show on operands of moderate size, where no special value gives them away.
AT_MODERATE_SIZES = {
    "add takes ties away": lambda a, b: away_at_ties(a + b),
    "add has no sticky bit": lambda a, b: cut(a + b, 30),
    "sub is -(b - a)": lambda a, b: -(b - a),
    "mul takes ties away": lambda a, b: away_at_ties(a * b),
    "mul has a short sticky bit": lambda a, b: cut(a * b, 45),
    "div has a reciprocal of 40 bits": lambda a, b: a * cut(1 / b, 40),
    "pow has no negative bases": lambda a, b: np.where(b % 1 == 0, abs(a), a) ** b,
    "pow finds parity in int32": lambda a, b: signed_power(a, b, (b % 2 == 1) | (b >= 2**31)),
    "pow has no odd b from 2^23": lambda a, b: signed_power(a, b, (b % 2 == 1) & (abs(b) < 2**23)),
    "pow has an absolute error in log2": lambda a, b: rough_power(a, b, lambda t, b: b * (t + 2**20 - 2**20)),
    "atan2 misses a diagonal": lambda a, b: np.where(a == -b, 0, np.arctan2(a, b)),
    "hypot drops a side too soon": lambda a, b: np.hypot(a, np.where(abs(b) < abs(a) / 2**9, 0, b)),
    "fmod rounds the quotient": rounded_quotient_remainder,
    "fmod has a quotient in int32": lambda a, b: np.where(abs(a / b) < 2**31, np.fmod(a, b), a),
    "floor_mod adds b to a zero": lambda a, b: np.where(a * b < 0, np.fmod(a, b) + b, np.fmod(a, b)),
    "fma is not fused": lambda a, b, c: single(a * b) + c,
    "fma goes through f64": lambda a, b, c: a * b + c,
    "swiglu flushes silu": lambda a, b: flushed(a / (1 + np.exp(-a))) * b,
}  # fmt: skip
ALLOWED_ULP = {"pow": 16, "atan2": 6, "hypot": 4, "swiglu": 16, "div flushes a reciprocal": 3}

# A name starts with the two types, and any parameter. The kernel gets inputs in their own type.
CASTS = {
    "f32 bf16: cuts NaN to infinity": lambda x: np.where(np.isnan(x), bf16_by_cutting(x), x),
    "f32 bf16: carries out of NaN": lambda x: np.where(as_uint(x) << 1 < 0xFFFF0000, x, bf16_by_adding(x)),
    "f32 bf16: ties away": lambda x: np.where(np.isnan(x), x, bf16_by_cutting(x, 0x8000)),
    "f32 bf16: ignores one bit": lambda x: np.where(np.isnan(x), x, F32.from_bits(as_uint(x) & 0xFFFFFF7F)),
    "f32 f16: overflows above its largest": lambda x: np.where(abs(x) > 65504, x * np.inf, x),
    "f32 f16: is zero below its least": lambda x: np.where(abs(x) < 2**-24, x * 0, x),
    "f32 f16: rounds subnormals twice": lambda x: twice_if_tiny(widen(x), F16),
    "f64 f16: through f32": single,
    "f64 bf16: through f32": single,
    "f64 f8e4m3: through f32": single,
    "f64 f32: ties away": away_at_ties,
    "f32 f8e4m3: through f16": lambda x: x.astype("f2"),
    "f32 f8e5m2: through f16": lambda x: x.astype("f2"),
    "i32 bf16: through f32": lambda x: x.astype("f4"),
    "i32 f32: ties away": lambda x: away_at_ties(widen(x)),
    "f32 f8e4m3: is NaN above 448": lambda x: np.where(abs(x) > 448, np.nan, x),
    "f32 f8e4m3 saturate=true: does not": lambda x: narrow(widen(x), F8E4M3),
    "f32 f8e4m3 saturate=true: loses NaN": lambda x: np.fmax(np.fmin(x, 448), -448),
    "f32 i8: adds a half": lambda x: np.where(x % 1 == 0.5, x, np.floor(x + np.float32(0.5))),
    "f32 i8: ties away": ties_away,
    "f32 i8 saturate=true: stops at -127": lambda x: np.clip(x, -127, 127),
    "i32 i8 saturate=true: through i16": lambda x: x.astype("i2"),
    "f32 i32: adds a magic number": lambda x: np.where(abs(x) < 2**23, x + (3 << 22) - (3 << 22), x),
    "f32 bf16 rounding=rtp: ignores the last bit": lambda x: narrow(cut(widen(x), 23), BF16, "rtp"),
}  # fmt: skip

SCALE = np.float32(0.1)
QUANTIZE = {
    "ties away": lambda x: ties_away(x / SCALE) + 3,
    "rounds after the zero point": lambda x: widen(x / SCALE) + 3,
    "multiplies by a reciprocal": lambda x: np.rint(x * (1 / SCALE)) + 3,
    "does not round the quotient": lambda x: np.rint(widen(x) / SCALE) + 3,
    "saturates before the zero point": lambda x: narrow(widen(x / SCALE), I8) + 3.0,
}

COUNTS = pytest.mark.parametrize("count", [None, 1000])


@cache
def inputs_and_truth(call, count):
    inputs = inputs_of(call, count=count)
    return inputs, true_values(call.op, inputs, call.output)


@np.errstate(all="ignore")
def exposures(call, count, kernel, ulp=0, *, moderate=False):
    inputs, truth = inputs_and_truth(call, count)
    got, want = widen(narrow(widen(kernel(*inputs)), call.output)), widen(truth.nearest)
    same = (got == want) & (np.signbit(got) == np.signbit(want)) | np.isnan(got) & np.isnan(want)
    near = (abs(got - want) <= ulp * truth.ulp) & (got != want)
    counts = ((np.abs(inputs) > 1e-12) & (np.abs(inputs) < 1e12)).all(axis=0) if moderate else True
    return np.count_nonzero(truth.known & counts & ~same & ~near)


@COUNTS
@pytest.mark.parametrize("fault", AT_ANY_SIZE | AT_MODERATE_SIZES)
def test_a_fault_of_several_operands(fault, count):
    op, kernel = fault.split()[0], (AT_ANY_SIZE | AT_MODERATE_SIZES)[fault]
    call, ulp = Call(get_op(op), F32), ALLOWED_ULP.get(op) or ALLOWED_ULP.get(fault, 0)
    moderate = fault in AT_MODERATE_SIZES
    assert exposures(call, count, lambda *x: kernel(*map(widen, x)), ulp, moderate=moderate)


@COUNTS
@pytest.mark.parametrize("fault", CASTS)
def test_a_fault_of_a_cast(fault, count):
    storage, output, *params = fault.partition(":")[0].split()
    params = dict(param.split("=") for param in params)
    call = Call(get_op("cast"), TYPES[storage], None, TYPES[output], params)
    assert exposures(call, count, CASTS[fault])


@COUNTS
@pytest.mark.parametrize("fault", QUANTIZE)
def test_a_fault_of_quantize(fault, count):
    call = Call(get_op("quantize"), F32, None, I8, {"scale": 0.1, "zero_point": 3})
    assert exposures(call, count, QUANTIZE[fault])
    assert not exposures(call, count, lambda x: np.rint(x / SCALE) + 3)
