"""Casts against gfloat and ml_dtypes, and quantisation against ONNX's definition in fractions."""

from fractions import Fraction

import gfloat
import gfloat.formats
import numpy as np
import pytest

from refimpl.arithmetic import widen
from refimpl.errors import InputError
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I16, I32, INTEGERS, U8
from refimpl.ops import OPS, Call, rounded, true_values
from support import assert_same_bits

THEIRS = {
    F16: gfloat.formats.format_info_binary16,
    BF16: gfloat.formats.format_info_bfloat16,
    F32: gfloat.formats.format_info_binary32,
    F8E4M3: gfloat.formats.format_info_ocp_e4m3,
    F8E5M2: gfloat.formats.format_info_ocp_e5m2,
}
MODES = {
    "rte": gfloat.RoundMode.TiesToEven,
    "rtz": gfloat.RoundMode.TowardZero,
    "rtp": gfloat.RoundMode.TowardPositive,
    "rtn": gfloat.RoundMode.TowardNegative,
}


def inputs(fmt):
    """Every value of a narrow type. In a wider one, 16-bit values, ties and neighbours."""
    if fmt.size <= 2:
        return fmt.from_bits(np.arange(1 << fmt.width))
    if not fmt.is_float:
        return np.random.default_rng(1).integers(-(2**31), 2**31, 9000).astype(fmt.dtype) >> (
            np.arange(9000, dtype=fmt.dtype) % 32
        )
    values = np.concatenate([widen(inputs(each))[::7] for each in (F16, BF16)])
    x = np.concatenate([values, values * (1 + 2.0**-11), values * (1 + 2.0**-8)]).astype(fmt.dtype)
    return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


def converted(name, x, fmt, output, **params):
    return true_values(Call(OPS[name], fmt, None, output, params).op, [x], output)


@pytest.mark.parametrize("output", THEIRS, ids=str)
@pytest.mark.parametrize("fmt", [F16, BF16, I16, F8E4M3, F8E5M2, U8, F32, F64, I32], ids=str)
@np.errstate(all="ignore")
def test_casts_to_floats_agree_with_gfloat_and_ml_dtypes(fmt, output):
    x = inputs(fmt)
    for rounding, mode in MODES.items():
        for saturate in (False, True):
            ours = converted("cast", x, fmt, output, rounding=rounding, saturate=saturate).nearest
            theirs = gfloat.round_ndarray(THEIRS[output], widen(x), mode, saturate)
            assert_same_bits(widen(ours), theirs, any_nan=True)
    if fmt not in (F64, I32):  # which ml_dtypes rounds twice
        theirs = x.astype(np.float32).astype(output.dtype)
        assert_same_bits(converted("cast", x, fmt, output).nearest, theirs, any_nan=True)


@pytest.mark.parametrize("output", INTEGERS, ids=str)
@pytest.mark.parametrize("fmt", [F16, BF16, I16], ids=str)
@np.errstate(all="ignore")
def test_casts_to_integers_have_no_value_out_of_range_unless_they_saturate(fmt, output):
    x = inputs(fmt)
    wide, info = widen(x), np.iinfo(output.dtype)
    by_mode = {"rte": np.round, "rtz": np.fix, "rtp": np.ceil, "rtn": np.floor}
    for rounding, function in by_mode.items():
        whole = function(wide)
        for saturate, wanted in [(False, whole), (True, np.clip(whole, info.min, info.max))]:
            truth = converted("cast", x, fmt, output, rounding=rounding, saturate=saturate)
            assert np.array_equal(truth.known, (wanted >= info.min) & (wanted <= info.max))
            assert np.array_equal(truth.nearest[truth.known], wanted[truth.known])


@pytest.mark.parametrize(("output", "zero_point"), [(I8, -3), (U8, 128), (I16, 23), (I32, 0)])
@pytest.mark.parametrize("fmt", [F16, F32, F64], ids=str)
@np.errstate(all="ignore")
def test_quantize_rounds_the_quotient_then_adds_and_saturates(fmt, output, zero_point):
    scale = fmt.dtype.type(0.1)
    ties = ((np.arange(-300, 300) + 0.5) * float(scale)).astype(fmt.dtype)
    x = np.concatenate([ties, np.nextafter(ties, np.inf), inputs(F16)[::29].astype(fmt.dtype)])
    truth = converted("quantize", x, fmt, output, scale=scale, zero_point=zero_point)
    wanted = np.clip(np.rint(widen(x / scale)) + zero_point, output.lowest, output.largest)
    assert np.array_equal(truth.known, ~np.isnan(x))
    assert np.array_equal(truth.nearest[truth.known], wanted[truth.known])


@pytest.mark.parametrize("fmt", [I8, U8, I32, F8E4M3], ids=str)
def test_dequantize_rounds_once(fmt):
    x = inputs(fmt)[:256]
    x = x[np.isfinite(widen(x))]
    for output in (F32, F64):
        scale = Fraction(float(output.dtype.type(0.1)))
        op = Call(OPS["dequantize"], fmt, None, output, {"scale": 0.1, "zero_point": 3}).op
        for value, got in zip(widen(x).tolist(), rounded(op, [x], output), strict=True):
            true = (Fraction(value) - 3) * scale
            beside = [got, np.nextafter(got, np.inf), np.nextafter(got, -np.inf)]
            errors = [abs(Fraction(float(each)) - true) for each in beside]
            assert errors[0] == min(errors)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"scale": 0, "zero_point": 0}, "finite and not 0"),
        ({"scale": 1e-60, "zero_point": 0}, "finite and not 0"),
        ({"scale": 1, "zero_point": 128}, "holds only -128 to 127"),
    ],
)
def test_a_quantisation_that_cannot_be_is_refused(params, message):
    with pytest.raises(InputError, match=message):
        Call(OPS["quantize"], F32, None, I8, params)
