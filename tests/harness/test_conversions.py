"""Generated kernels for casts, quantisation and the narrow types, against gfloat and NumPy."""

import numpy as np
import pytest

from devices import LAVAPIPE, POCL, RUSTICL, run_on
from refimpl.arithmetic import Arithmetic
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I16, I32, U8
from refimpl.models.base import Setting
from support import assert_same_bits, need_module, need_programs

BOTH = pytest.mark.parametrize("device", [RUSTICL, LAVAPIPE])
THEIRS = {F16: "binary16", BF16: "bfloat16", F32: "binary32"}
THEIRS |= {F8E4M3: "ocp_e4m3", F8E5M2: "ocp_e5m2"}
MODES = {"rte": "TiesToEven", "rtz": "TowardZero", "rtp": "TowardPositive", "rtn": "TowardNegative"}


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


def by_gfloat(x, fmt, rounding="rte", saturate=False):
    gfloat = need_module("gfloat.formats")
    info = getattr(gfloat.formats, f"format_info_{THEIRS[fmt]}")
    mode = gfloat.RoundMode[MODES[rounding]]
    return gfloat.round_ndarray(info, x.astype(np.float64), mode, saturate).astype(fmt.dtype)


def every(fmt):
    return fmt.from_bits(np.arange(1 << fmt.width))


def around_ties(source, target):
    """Some of the target's values, the ties beside them, and the source's neighbours of both."""
    top = target.overflow_bits - 1
    bits = np.concatenate([[0, 1, top], np.random.default_rng(1).integers(0, top, 300)])
    low, high = (target.from_bits(b).astype(np.float64) for b in (bits, np.minimum(bits + 1, top)))
    beyond = target.largest * (1 + 2.0 ** -np.arange(0, 12))
    points = np.concatenate([low, (low + high) / 2, beyond, [np.inf, np.nan]])
    points = np.concatenate([points, -points])
    if not source.is_float:
        points = points[np.abs(points) < source.largest]
    centre = points.astype(source.dtype).view(source.uint)
    return source.from_bits(np.concatenate([centre - 1, centre, centre + 1]))


@pytest.mark.parametrize(
    ("device", "source", "target", "rounding", "saturate", "width"),
    [
        (RUSTICL, F32, F8E4M3, "rte", False, 1),
        (RUSTICL, F32, F8E5M2, "rtn", True, 3),
        (RUSTICL, F32, BF16, "rtp", False, 4),
        (RUSTICL, I32, BF16, "rte", False, 2),
        (POCL, F64, F16, "rtz", True, 1),
        (LAVAPIPE, F32, F8E4M3, "rtp", True, 1),
        (LAVAPIPE, F32, F16, "rte", False, 3),
        (LAVAPIPE, F64, BF16, "rte", False, 1),
        (LAVAPIPE, F64, F32, "rtn", False, 1),
        (LAVAPIPE, I32, F32, "rtz", False, 1),
        ("interp:glsl", F16, F8E5M2, "rtz", False, 1),
    ],
    ids=str,
)
def test_a_cast_to_a_float_rounds_once(device, source, target, rounding, saturate, width):
    need_programs("glslangValidator")
    x, params = around_ties(source, target), {"rounding": rounding, "saturate": saturate}
    outcome = run_on(device, "cast", x, output=target, params=params, width=width)
    assert_same_bits(outcome.output, by_gfloat(x, target, rounding, saturate), any_nan=True)
    assert not outcome.faults


@BOTH
@pytest.mark.parametrize("fmt", [F8E4M3, F8E5M2, I8], ids=str)
def test_every_narrow_value_is_loaded_exactly(device, fmt):
    x = every(fmt)
    assert_same_bits(run_on(device, "cast", x, output=F32).output, x.astype("f4"), any_nan=True)


@BOTH
@pytest.mark.parametrize(
    ("fmt", "rounding", "whole"), [(U8, "rte", np.rint), (I32, "rtn", np.floor)]
)
def test_a_cast_to_an_integer_saturates(device, fmt, rounding, whole):
    x = np.float32(
        [-np.inf, -3e9, -(2**31), -1.5, -0.5, 0.5, 2.5, 254.5, 255.5, 2**31 - 128, 2**31]
    )
    outcome = run_on(device, "cast", x, output=fmt, params={"rounding": rounding, "saturate": True})
    assert (
        outcome.output.tolist() == np.clip(whole(x.astype("f8")), fmt.lowest, fmt.largest).tolist()
    )


@BOTH
@pytest.mark.parametrize(("fmt", "output"), [(F32, I8), (F16, U8), (F32, I32)], ids=str)
def test_quantize_has_onnxs_ties_and_ends(device, fmt, output):
    scale = fmt.dtype.type(0.3)
    ties = np.concatenate([np.arange(-300, 300) + 0.5, [2.0**31, -(2.0**31)]]) * float(scale)
    centre = ties.astype(fmt.dtype)
    x = np.concatenate([centre, *(np.nextafter(centre, end) for end in (np.inf, -np.inf))])
    outcome = run_on(device, "quantize", x, output=output, params={"scale": 0.3, "zero_point": 23})
    expected = np.clip(np.rint(x / scale).astype("f8") + 23, output.lowest, output.largest)
    assert outcome.output.tolist() == expected.tolist()


def test_quantize_does_not_rest_on_a_drivers_division():
    need_programs("clang-15", "llvm-spirv-15")
    x = ((np.arange(-128, 128) + 0.5) * 0.3).astype("f4")
    rough = Setting(Arithmetic(divide="reciprocal"))
    options = {"output": I8, "params": {"scale": 0.3, "zero_point": 0}, "setting": rough}
    own = run_on("interp:opencl", "quantize", x, **options).output
    assert own.tolist() == np.clip(np.rint(x / np.float32(0.3)), -128, 127).tolist()
    plain = run_on(
        "interp:opencl", "quantize", x, expr="convert_char_sat_rte(x / scale)", **options
    )
    assert (plain.output != own).any()


@BOTH
def test_a_zero_point_in_fp8_is_added_without_a_rounding_of_its_own(device):
    x = np.float32([-1e-20, 0, 1e-20, 1e9])
    outcome = run_on(device, "quantize", x, output=F8E4M3, params={"scale": 1, "zero_point": 17})
    assert outcome.output.astype("f4").tolist() == [16, 16, 18, 448]


@BOTH
def test_dequantize(device):
    x = every(U8)
    outcome = run_on(device, "dequantize", x, params={"scale": 0.1, "zero_point": 200}, width=4)
    assert_same_bits(outcome.output, (x.astype("f4") - 200) * np.float32(0.1))
    x = np.append(np.random.default_rng(5).integers(-(2**31), 2**31, 999), [-9, 2**31 - 1])
    outcome = run_on(
        device, "dequantize", x.astype("i4"), params={"scale": -1e-42, "zero_point": -9}
    )
    assert_same_bits(outcome.output, by_gfloat((x + 9) * float(np.float32(-1e-42)), F32))


@BOTH
@pytest.mark.parametrize(("name", "fmt"), [("add", I8), ("mul", I16), ("sub", I32)], ids=str)
def test_integers_wrap(device, name, fmt):
    ends = np.array([fmt.lowest, -3, 0, 100, fmt.largest], fmt.dtype)
    a, b = np.repeat(ends, 5), np.tile(ends, 5)
    expected = {"add": a + b, "mul": a * b, "sub": a - b}[name]
    assert_same_bits(run_on(device, name, a, b, width=4).output, expected)


@BOTH
def test_with_a_type_of_its_own_a_product_does_not_wrap(device):
    a = np.int32([2**31 - 1, -(2**31), 2**24 + 1, -7])
    outcome = run_on(device, "mul", a, a[::-1].copy(), output=BF16)
    assert_same_bits(outcome.output, by_gfloat(a.astype("f8") * a[::-1], BF16))


@BOTH
def test_three_operands_in_fp8(device):
    a, b, c = np.random.default_rng(2).choice(every(F8E4M3), (3, 999))
    exact = a.astype("f8") * b.astype("f8") + c.astype("f8")
    assert_same_bits(run_on(device, "fma", a, b, c).output, by_gfloat(exact, F8E4M3), any_nan=True)


@BOTH
def test_a_comparison_may_give_a_float(device):
    a = np.uint8([0, 200, 7])
    assert run_on(device, "less", a, a[::-1].copy(), output=F16, width=2).output.tolist() == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("device", "expr"),
    [
        (RUSTICL, "convert_char4_sat(rint(x / scale) + zero_point)"),
        (RUSTICL, "clamp(rint(x / 2) + 23, -128.0f, 127.0f)"),
        (LAVAPIPE, "clamp(int(roundEven(x / scale) + zero_point), -128, 127)"),
        (LAVAPIPE, "clamp(roundEven(x / 2) + 23, -128, 127)"),
    ],
)
def test_an_expression_may_give_the_output_type_or_a_float(device, expr):
    options = {"output": I8, "params": {"scale": 2, "zero_point": 23}, "width": 4}
    outcome = run_on(device, "quantize", np.float32([1, 3, -999, 999]), expr=expr, **options)
    assert outcome.output.tolist() == [23, 25, -128, 127]


@BOTH
def test_the_store_does_none_of_an_expressions_work(device):
    x = np.float32([300, 1e6, 2049.5])
    params = {"rounding": "rtz", "saturate": True}
    assert run_on(device, "cast", x, expr="x", output=U8, params=params).output[0] == 44
    halves = run_on(device, "cast", x, expr="x", output=F16, params=params).output
    assert halves.tolist() == [300, np.inf, 2050]


@BOTH
def test_an_expressions_integer_does_not_pass_through_a_float(device):
    x = np.int32([2**30 + 1, -(2**31)])
    assert run_on(device, "cast", x, expr="x", output=I32).output.tolist() == x.tolist()
