import operator
import pickle
from functools import partial

import gfloat
import gfloat.formats
import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refimpl.arithmetic import Arithmetic, Observed, directed, widen
from refimpl.bits import EXSIGNBIT_SP32, SIGNBIT_DP64, as_float, as_uint
from refimpl.errors import InputError
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, FLOATS, WIDE_FLOATS
from support import assert_same_bits, shared

FP = Arithmetic()
FLUSH = Arithmetic(subnormals="flush")
MODES = {
    "rte": gmpy2.RoundToNearest,
    "rtz": gmpy2.RoundToZero,
    "rtp": gmpy2.RoundUp,
    "rtn": gmpy2.RoundDown,
}


def mpfr(fmt, function, *arrays, rounding="rte"):
    """What MPFR gives in `fmt`, element by element."""
    context = gmpy2.context(
        precision=fmt.precision,
        emin=fmt.emin - fmt.precision + 2,
        emax=fmt.emax + 1,
        subnormalize=True,
        round=MODES[rounding],
    )
    columns = [a.tolist() if a.dtype.kind in "iu" else widen(a).tolist() for a in arrays]
    rows = [[gmpy2.mpfr(value, 64) for value in row] for row in zip(*columns, strict=True)]
    with context:
        return np.array([float(function(*row)) for row in rows]).astype(fmt.dtype)


def random_floats(fmt, seed, count=3000):
    """Any pattern, with many short fractions and extreme exponents."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(0, 1 << fmt.width, count, dtype=fmt.uint)
    cut = rng.integers(0, fmt.precision, count, dtype=fmt.uint) * (rng.random(count) < 0.5)
    bits = bits >> cut << cut
    bits[::7] &= fmt.sign_mask | (4 * fmt.fraction_mask + 3)
    bits[:6] = [0, fmt.sign_mask, fmt.overflow_bits, 1, fmt.overflow_bits - 1, fmt.nan_bits]
    return fmt.from_bits(rng.permutation(bits))


@pytest.mark.parametrize("fmt", [F16, F32, F64], ids=str)
def test_fma_matches_softfloat(fmt):
    data = np.load(shared(f"data/fma/{fmt}_mulAdd.npz"))
    a, b, c, y = (fmt.from_bits(data[key]) for key in "abcy")
    assert_same_bits(FP.fma(a, b, c), y, any_nan=True)


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@given(data=st.data())
def test_fma_matches_mpfr(fmt, data):
    pattern = st.integers(0, (1 << fmt.width) - 1)
    rows = data.draw(st.lists(st.tuples(pattern, pattern, pattern), min_size=1, max_size=8))
    a, b, c = fmt.from_bits(rows).T
    cancelling = fmt.from_bits(as_uint(FP.neg(FP.mul(a, b))) ^ (as_uint(c) & 3))
    for addend in (c, cancelling):
        assert_same_bits(FP.fma(a, b, addend), mpfr(fmt, gmpy2.fma, a, b, addend), any_nan=True)


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_fma_with_subnormal_results(fmt):
    rng = np.random.default_rng(5)
    half = (fmt.emin - 2) // 2
    a, b = (
        np.ldexp(rng.uniform(-2, 2, 20000), half + rng.integers(-3, 3, 20000)).astype(fmt.dtype)
        for _ in range(2)
    )
    c = fmt.from_bits(rng.integers(0, fmt.fraction_mask, 20000))
    assert_same_bits(FP.fma(a, b, c), mpfr(fmt, gmpy2.fma, a, b, c))


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("name", "reference", "arity"),
    [
        ("add", operator.add, 2),
        ("sub", operator.sub, 2),
        ("mul", operator.mul, 2),
        ("div", operator.truediv, 2),
        ("fma", gmpy2.fma, 3),
        ("sqrt", gmpy2.sqrt, 1),
        ("floor", gmpy2.rint_floor, 1),
        ("ceil", gmpy2.rint_ceil, 1),
        ("trunc", gmpy2.rint_trunc, 1),
        ("round_even", gmpy2.rint, 1),
        ("round_away", gmpy2.rint_round, 1),
        ("min", gmpy2.minnum, 2),
        ("max", gmpy2.maxnum, 2),
    ],
)
def test_operations_match_mpfr(fmt, name, reference, arity):
    arrays = [random_floats(fmt, seed) for seed in range(arity)]
    assert_same_bits(getattr(FP, name)(*arrays), mpfr(fmt, reference, *arrays), any_nan=True)


@pytest.mark.parametrize("rounding", MODES)
@pytest.mark.parametrize("target", WIDE_FLOATS, ids=str)
def test_conversions_match_mpfr(target, rounding):
    for x in (random_floats(F64, 1), random_floats(F32, 2), random_floats(F16, 3)):
        expected = mpfr(target, lambda v: v * 1, x, rounding=rounding)
        assert_same_bits(FP.convert(x, target, rounding), expected, any_nan=True)
    for dtype in ("i8", "u8", "i4", "u2"):
        n = as_uint(random_floats(F64, 4)).view(dtype)[:3000]
        expected = mpfr(target, lambda v: v * 1, n, rounding=rounding)
        assert_same_bits(FP.from_int(n, target, rounding), expected)


FP8 = {F8E4M3: gfloat.formats.format_info_ocp_e4m3, F8E5M2: gfloat.formats.format_info_ocp_e5m2}
GFLOAT_MODES = {
    "rte": gfloat.RoundMode.TiesToEven,
    "rtz": gfloat.RoundMode.TowardZero,
    "rtp": gfloat.RoundMode.TowardPositive,
    "rtn": gfloat.RoundMode.TowardNegative,
}


@np.errstate(all="ignore")
def by_gfloat(fmt, wide, rounding="rte"):
    return gfloat.round_ndarray(FP8[fmt], wide, GFLOAT_MODES[rounding]).astype(fmt.dtype)


@pytest.mark.parametrize("fmt", FP8, ids=str)
@np.errstate(all="ignore")
def test_every_pair_of_fp8_matches_gfloat(fmt):
    a, b = (fmt.from_bits(grid.ravel()) for grid in np.mgrid[:256, :256])
    for name in ("add", "sub", "mul", "truediv"):
        expected = by_gfloat(fmt, getattr(operator, name)(widen(a), widen(b)))
        assert_same_bits(getattr(FP, name.removeprefix("true"))(a, b), expected, any_nan=True)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        assert_same_bits(getattr(FP, name)(a, b), getattr(operator, name)(widen(a), widen(b)))


@pytest.mark.parametrize("rounding", MODES)
@pytest.mark.parametrize("fmt", FP8, ids=str)
def test_fp8_conversions_match_gfloat(fmt, rounding):
    halves = F16.from_bits(np.arange(1 << 16))
    finite = widen(halves)[np.isfinite(halves)]
    for x in (halves, np.nextafter(finite, np.inf), np.nextafter(finite, -np.inf)):
        expected = by_gfloat(fmt, widen(x), rounding)
        assert_same_bits(FP.convert(x, fmt, rounding), expected, any_nan=True)
    n = np.arange(-70_000, 70_000, dtype=np.int32)
    assert_same_bits(
        FP.from_int(n, fmt, rounding), by_gfloat(fmt, widen(n), rounding), any_nan=True
    )
    x = fmt.from_bits(np.arange(256))
    whole = {"rte": np.rint, "rtz": np.trunc, "rtp": np.ceil, "rtn": np.floor}[rounding]
    values = gfloat.decode_ndarray(FP8[fmt], np.arange(256))
    assert_same_bits(FP.convert(x, F64), values, any_nan=True)
    expected = np.clip(np.nan_to_num(whole(values)), -128, 127).astype(np.int8)
    assert_same_bits(FP.to_int(x, np.int8, rounding), expected)


def test_an_fp8_constant_is_rounded_once():
    assert as_uint(FP.mul(F8E4M3.from_bits([0x38]), 1 + 2**-4 + 2**-40)) == 0x39


def test_f64_to_bf16_rounds_once():
    assert as_uint(FP.convert(np.float64(1 + 2**-8 + 2**-40), BF16)) == 0x3F81


def test_to_int_saturates_and_sends_nan_to_zero():
    x = np.float32([np.nan, np.inf, -np.inf, 2**31, -(2**31), 2.5, -2.5, -0.5])
    top = 2**31 - 1
    assert FP.to_int(x).tolist() == [0, top, -top - 1, top, -top - 1, 2, -2, 0]
    assert FP.to_int(x, np.uint8, "rtp").tolist() == [0, 255, 0, 255, 0, 3, 0, 0]
    assert FP.to_int(np.float64([2.0**63, -(2.0**63)]), np.int64).tolist() == [2**63 - 1, -(2**63)]


def test_nan_bits_do_not_depend_on_the_host():
    first, second, inf = as_float(0xFF800001), as_float(0x7FC00002), as_float(0x7F800000)
    assert as_uint(FP.add(first, second)) == 0xFFC00001
    assert as_uint(FP.fma(1.0, second, first)) == 0x7FC00002
    assert as_uint(FP.sub(inf, inf)) == as_uint(FP.sqrt(np.float32(-1))) == 0x7FC00000
    assert as_uint(FP.abs(first)) == 0x7F800001
    assert as_uint(FP.convert(as_float(0xFFA02000), F16)) == 0xFF01


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_flush_looks_at_the_result_before_rounding(fmt):
    normal = fmt.from_bits([fmt.fraction_mask + 1])
    just_under_one = 1 - 2.0**-fmt.precision
    assert_same_bits(FP.mul(normal, just_under_one), normal)
    assert as_uint(FLUSH.mul(normal, -just_under_one)) == fmt.sign_mask
    assert_same_bits(FLUSH.mul(normal, 1.0), normal)
    assert as_uint(FLUSH.mul(fmt.from_bits([1]), 256.0)) == 0
    assert FLUSH.eq(fmt.from_bits([1]), 0.0).all()


def test_settings_change_the_bits():
    a = np.float32(1 + 2**-12)
    assert FP.mad(a, a, -1.0) == 2**-11 + 2**-24
    assert Arithmetic(mad="unfused").mad(a, a, -1.0) == 2**-11
    assert FP.div(np.float32(41), 41.0) == 1
    assert Arithmetic(divide="reciprocal").div(np.float32(41), 41.0) == 1 - 2**-24


def test_any_shape_stride_and_byte_order():
    x = random_floats(F32, 1, 300_000).reshape(600, 500)
    before = x.copy()
    expected = FP.fma(x.T.copy(), 3.0, x[:, 0].copy())
    swapped = x.byteswap().view(">f4")
    assert_same_bits(FP.fma(swapped.T, 3.0, x[:, 0]), expected)
    assert_same_bits(x, before)
    assert FP.fma(x[:0], 1.0, 1.0).shape == (0, 500)


def test_branch_runs_each_side_on_its_own_lanes():
    x, sizes = np.float32([1, -2, 3]), []
    y = FP.branch(FP.gt(x, 0.0), lambda v: sizes.append(v.size) or FP.mul(v, 2.0), FP.neg, x)
    assert (y.tolist(), sizes) == ([2, 2, 6], [2])


def test_an_arithmetic_is_an_immutable_value_that_can_be_observed():
    assert pickle.loads(pickle.dumps(FLUSH)) == FLUSH != FP
    with pytest.raises(AttributeError):
        FP.fuses = False
    steps = []
    Observed(Arithmetic(mad="unfused"), steps.append).mad(np.float32(2), 3.0, 1.0)
    assert [(step.name, step.result) for step in steps] == [("mul", 6), ("add", 7)]


def test_bad_operands_are_named():
    with pytest.raises(InputError, match="f32 and f64"):
        FP.add(np.float32(1), np.float64(1))
    with pytest.raises(InputError, match="Did you mean 'fused'"):
        Arithmetic(mad="fuse")
    with pytest.raises(InputError, match="float64 and float32"):
        FP.branch(np.array([True, False]), FP.neg, lambda v: FP.convert(v, F32), np.ones(2))
    with pytest.raises(InputError, match="broadcast"):
        FP.add(np.ones(2), np.ones(3))


def test_masks_work_on_bit_views():
    assert as_float(as_uint(np.float32([-2])) & EXSIGNBIT_SP32) == 2
    assert as_float(as_uint(np.array([2.0], ">f8")) | SIGNBIT_DP64) == -2
    with pytest.raises(InputError, match="bit pattern"):
        as_float(1 << 40)


@pytest.mark.parametrize("rounding", ["rtz", "rtp", "rtn"])
@pytest.mark.parametrize("fmt", [F16, BF16, F32], ids=str)
def test_directed_steps_match_mpfr(fmt, rounding):
    a, b, c = (random_floats(fmt, seed, 1000) for seed in range(3))
    b[:50] = a[:50]
    c[50:100], b[50:100] = FP.neg(a[50:100]), 1
    steps = {"sqrt": [a], "fma": [a, b, c]} | {x: [a, b] for x in ("add", "sub", "mul", "div")}
    for name, operands in steps.items():
        with np.errstate(all="ignore"):
            found = directed.rounded(name, operands, fmt, rounding, flushes=False, late=False)
        expected = mpfr(fmt, getattr(gmpy2, name), *operands, rounding=rounding)
        assert_same_bits(found, expected, any_nan=True)


def test_directed_f64_steps_overflow_underflow_and_cancel_as_ieee_says():
    a, b = np.array([F64.largest, 5e-324, 1.0, -0.0]), np.array([2.0, 0.25, 1.0, 3.0])
    rounded = partial(directed.rounded, fmt=F64, flushes=False, late=False)
    with np.errstate(all="ignore"):
        assert_same_bits(rounded("mul", [a, b], rounding="rtz"), [F64.largest, 0.0, 1.0, -0.0])
        assert_same_bits(rounded("mul", [a, b], rounding="rtp"), [np.inf, 5e-324, 1.0, -0.0])
        assert_same_bits(rounded("sub", [a, a], rounding="rtn"), [-0.0] * 4)


def test_late_flushing_spares_what_rounds_to_normal_with_24_bits():
    """The products are 2^-126 less 2^-150, which f32 rounds up, and 2^-126 less 2^-172."""
    a, b = F32.from_bits([0x00800000, 0x00800001]), F32.from_bits([0x3F7FFFFF, 0x3F7FFFFE])
    rounded = partial(directed.rounded, "mul", [a, b], F32, "rte")
    assert as_uint(rounded(flushes=False, late=False)).tolist() == [0x00800000] * 2
    assert as_uint(rounded(flushes=True, late=False)).tolist() == [0, 0]
    assert as_uint(rounded(flushes=True, late=True)).tolist() == [0, 0x00800000]
