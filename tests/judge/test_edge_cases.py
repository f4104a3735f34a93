"""Special values, domains, flushing and conversions under the APIs' rules, a case at a time."""

import math

import gmpy2
import numpy as np
import pytest

from refimpl import register_op
from refimpl.formats import BF16, F8E4M3, F16, F32, F64, I8, I32, U8
from refimpl.judge import FIRST_FAILURE, Block, Code, Conditions, default_rule, get_rule
from refimpl.ops import OPS, Call, get_op
from refimpl.outcome import DeviceInfo

NAN, INF, PI = math.nan, math.inf, math.pi
TINY, ULP = 2.0**-140, 2.0**-23
KEEP, FLUSH, SPECIALS = "DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve"
RTE, RTZ = "RoundingModeRTE", "RoundingModeRTZ"
PASS, FAIL, FREE = "pass", "fail", "unjudged"


def conditions(rule, op, fmt=F32, output=None, compute=None, params=None, **device):
    params = params or ({"lo": 0, "hi": 6} if op == "clamp" else {})
    device = DeviceInfo(api=rule.partition("-")[0], name="mock", **device)
    return Conditions(call=Call(get_op(op), fmt, compute, output, params), device=device)


def verdict(rule, op, row, y, *types, **options):
    under = conditions(rule, op, *types, **options)
    inputs = [np.array([x], under.storage.dtype) for x in row]
    (code,) = get_rule(rule).assess(Block(under, inputs, np.array([y], under.output.dtype)))
    return FAIL if code >= FIRST_FAILURE else FREE if code == Code.UNJUDGED else PASS


def declaring(*modes, types=("f32",)):
    return {"float_controls": tuple((mode, name) for mode in modes for name in types)}


def beside(value):
    return np.nextafter(np.float32(value), np.float32(0 if value else 1))


@pytest.mark.parametrize(
    ("op", "row", "result"),
    [
        *(("pow", row, 1) for row in [(2.5, 0), (NAN, -0.0), (1, NAN), (1, 7.3), (-1, INF)]),
        ("pow", (0.5, INF), 0),
        ("pow", (-0.0, 3), -0.0),
        ("pow", (-INF, -3), -0.0),
        ("pow", (0, -INF), INF),
        ("atan2", (0, -1), PI),
        ("atan2", (-0.0, -0.0), -PI),
        ("atan2", (-0.0, 0), -0.0),
        ("atan2", (3, 0), PI / 2),
        ("atan2", (-INF, -INF), -0.75 * PI),
        ("hypot", (-3.3, 0), 3.3),
        ("hypot", (NAN, -INF), INF),
        ("div", (-3, INF), -0.0),
        ("div", (3, -0.0), -INF),
        ("erfc", (-INF,), 2),
        ("erfc", (INF,), 0),
        ("exp10", (-INF,), 0),
        ("cbrt", (-0.0,), -0.0),
        ("sub", (3, 3), 0),
        ("fmod", (-6, 3), -0.0),
        ("fma", (-1, 0, 0), 0),
        ("fmin", (NAN, 2), 2),
        ("fmax", (-0.0, -0.0), -0.0),
        ("minimum", (0, -0.0), -0.0),
        ("relu", (-1,), 0),
    ],
)
def test_opencl_allows_no_error_in_a_prescribed_result(op, row, result):
    assert verdict("opencl", op, row, result) == PASS
    for wrong in (beside(result), -np.float32(result), NAN):
        assert verdict("opencl", op, row, wrong) == FAIL


@pytest.mark.parametrize(
    ("op", "row", "result"),
    [
        ("exp10", (0,), 1),
        ("erfc", (0,), 1),
        ("pow", (-1, 3), -1),
        ("pow", (2.5, 1), 2.5),
        ("div", (3, 1), 3),
        ("hypot", (3, 4), 5),
    ],
)
def test_an_exact_result_that_is_not_prescribed_has_the_usual_bound(op, row, result):
    assert verdict("opencl", op, row, beside(result)) == PASS


def test_a_double_that_only_rounds_to_the_true_value_is_not_prescribed():
    assert verdict("opencl", "acos", (0,), np.nextafter(PI / 2, 2), F64) == PASS


FLUSHES, TRUNCATES = {"flushes": ("f32",)}, {"truncates": ("f32",)}
ROUNDED_DIVISION = {"build_options": ("-cl-fp32-correctly-rounded-divide-sqrt",)}


@pytest.mark.parametrize(
    ("op", "row", "y", "device", "without", "under"),
    [
        ("fmin", (0, -0.0), 0, {}, PASS, PASS),
        ("fmax", (-0.0, 0), -0.0, {}, PASS, PASS),
        ("relu", (-0.0,), 0, {}, PASS, PASS),
        ("relu", (NAN,), 0, {}, FAIL, FAIL),
        ("maximum", (NAN, 1), 1, {}, FAIL, FAIL),
        ("clamp", (NAN,), NAN, {}, PASS, PASS),
        ("clamp", (NAN,), 0, {}, PASS, PASS),
        ("clamp", (NAN,), 6, {}, FAIL, FAIL),
        ("clamp", (-INF,), NAN, {}, FAIL, FAIL),
        ("pow", (-2, 0.5), 0, {}, FAIL, FAIL),
        ("hypot", (1e30, 1e30), INF, {}, FAIL, FAIL),
        ("fma", (1 + ULP, 1 - ULP, -1), 0, {}, FAIL, FAIL),
        ("div", (1, 3), beside(1 / 3), ROUNDED_DIVISION, PASS, FAIL),
        ("add", (1, 0.75 * ULP), 1, TRUNCATES, FAIL, PASS),
        ("add", (1, 0.25 * ULP), 1 + ULP, TRUNCATES, FAIL, FAIL),
        ("fma", (1, 1, 0.75 * ULP), 1, TRUNCATES, FAIL, PASS),
        ("mul", (1e30, 1e30), F32.largest, TRUNCATES, FAIL, PASS),
        ("mul", (INF, 2), F32.largest, TRUNCATES, FAIL, FAIL),
        ("div", (1, 0), 7, {"no_inf_nan": ("f32",)}, FAIL, FREE),
        ("pow", (0, -1), 7, {"no_inf_nan": ("f32",)}, FAIL, FAIL),
        # Any subset of the operands may flush, each to either zero.
        ("add", (TINY, 2 * TINY), TINY, FLUSHES, FAIL, PASS),
        ("div", (TINY, TINY), -INF, FLUSHES, FAIL, PASS),
        ("div", (TINY, TINY), NAN, FLUSHES, FAIL, PASS),
        ("div", (TINY, TINY), 2, FLUSHES, FAIL, FAIL),
        ("fma", (TINY, 2.0**30, 2 * TINY), 2.0**-110, FLUSHES, PASS, PASS),
        ("fma", (TINY, 2.0**30, 2 * TINY), 2 * TINY, FLUSHES, FAIL, PASS),
        ("atan2", (TINY, -TINY), PI, FLUSHES, FAIL, PASS),
        ("relu", (-TINY,), -TINY, FLUSHES, FAIL, FAIL),
        ("copy", (TINY,), 0, FLUSHES, FAIL, FAIL),
    ],
)
def test_opencl_follows_the_op_and_the_device(op, row, y, device, without, under):
    assert verdict("opencl", op, row, y) == without
    assert verdict("opencl", op, row, y, **device) == under


def test_a_signalling_nan_need_not_be_ignored():
    signalling = F32.from_bits(0x7F800001)
    for op, other in [("fmin", 1), ("pow", 0), ("hypot", INF)]:
        assert verdict("opencl", op, (signalling, other), NAN) == FREE
        assert verdict("opencl", op, (NAN, other), NAN) == FAIL
    assert verdict("opencl", "pow", (signalling, 2), 1) == FAIL


def test_the_embedded_profile_may_give_plus_zero_for_minus_zero():
    assert verdict("opencl-embedded", "mul", (-1, 0), 0) == PASS
    assert verdict("opencl-embedded", "mul", (1, 0), -0.0) == FAIL
    assert verdict("opencl-embedded", "mul", (-1, 0), 0, F64) == FAIL
    assert verdict("opencl-embedded", "div", (-0.0, 1), 0) == FAIL


@pytest.mark.parametrize(
    ("rule", "op", "row", "y", "expected"),
    [
        ("opencl-relaxed", "pow", (0, 0), 5, FREE),
        ("opencl-relaxed", "pow", (-1, 2.0**25), 5, FREE),
        ("opencl-relaxed", "pow", (-2, 0.5), 5, FREE),
        ("opencl-relaxed", "pow", (-2, 3), 8, FAIL),
        ("opencl-relaxed", "pow", (0, 2), 1, FAIL),
        ("opencl-relaxed", "pow", (1.0001, 1e5), 22500, PASS),  # log2's absolute error, magnified
        ("opencl-relaxed", "pow", (1.0001, 1e5), 23500, FAIL),
        ("opencl-relaxed", "atan2", (1, -1), -PI / 4, FAIL),
        ("opencl-relaxed", "fmin", (NAN, 1), NAN, FREE),
        ("vulkan", "pow", (-2, 3), 8, FREE),
        ("vulkan", "pow", (0, 0), NAN, FREE),
        ("vulkan", "atan2", (0, -0.0), 2.36, FREE),
        ("vulkan", "atan2", (TINY, TINY), NAN, FREE),
        ("vulkan", "atan2", (0, -1), 0, FAIL),
        ("vulkan", "div", (1, 0), 7, FREE),
        ("vulkan", "div", (3e38, 3e38), 0, FREE),
        ("vulkan", "div", (3e38, 2), 0, FAIL),
        ("vulkan", "floor_mod", (3, 3), 3, PASS),
        ("vulkan", "floor_mod", (4, 3), 4, FAIL),
        ("vulkan", "floor_mod", (-4, 3), -1, FAIL),
        ("vulkan", "floor_mod", (4, 0), 7, FREE),
        ("vulkan", "fmod", (-4, 3), 2, FAIL),
        ("vulkan", "fma", (1 + ULP, 1 - ULP, -1), 0, PASS),
        ("vulkan", "fmax", (NAN, 1), NAN, FREE),
        ("vulkan", "minimum", (0, -0.0), 0, PASS),
        ("vulkan", "add", (1, ULP / 4), 1 + ULP, PASS),
        ("vulkan", "add", (1, ULP / 4), 1 - ULP / 2, FAIL),  # under 1 ULP off, but no neighbour
        ("vulkan", "add", (1, 2.0**-100), 1 + ULP, PASS),
        ("vulkan", "add", (1, 2), beside(3), FAIL),
        ("vulkan", "add", (TINY, TINY), 0, PASS),
        ("vulkan", "copy", (TINY,), 0, FAIL),
    ],
)
def test_domains_and_inherited_bounds(rule, op, row, y, expected):
    assert verdict(rule, op, row, y) == expected


@pytest.mark.parametrize(
    ("mode", "op", "row", "y", "without", "under"),
    [
        (KEEP, "add", (TINY, TINY), 0, PASS, FAIL),
        (KEEP, "fmax", (TINY, 0), 0, PASS, FAIL),
        (KEEP, "clamp", (TINY,), 0, PASS, FAIL),
        (KEEP, "fma", (2.0**-70, 2.0**-70, 0), 0, PASS, FAIL),
        (KEEP, "div", (TINY, 1), 0, PASS, PASS),
        (KEEP, "atan2", (TINY, 1), 0, PASS, PASS),
        (FLUSH, "mul", (2.0**-70, 2.0**-70), TINY, PASS, FAIL),
        (FLUSH, "div", (2.0**-70, 2.0**70), TINY, PASS, FAIL),
        (FLUSH, "fmax", (TINY, 0), TINY, PASS, FAIL),
        (FLUSH, "relu", (TINY,), TINY, PASS, PASS),
        (FLUSH, "copy", (TINY,), TINY, PASS, PASS),
        (SPECIALS, "sub", (INF, INF), 0, FREE, FAIL),
        (SPECIALS, "mul", (-1, 0), 0, PASS, FAIL),
        (SPECIALS, "div", (1, -0.0), INF, FREE, FAIL),
        (SPECIALS, "div", (0, 3e38), 1, FREE, FREE),
        (SPECIALS, "copy", (NAN,), 0, FREE, FAIL),
        (SPECIALS, "fmin", (NAN, 1), NAN, FREE, FREE),
        (SPECIALS, "fma", (INF, 1, 1), 0, FREE, FREE),
        (RTE, "add", (1, ULP / 4), 1 + ULP, PASS, FAIL),
        (RTE, "div", (1, 3), beside(1 / 3), PASS, PASS),
        (RTE, "fma", (1, 1, ULP / 4), 1 + ULP, PASS, PASS),
        (RTZ, "add", (1, 0.75 * ULP), 1, PASS, PASS),
        (RTZ, "add", (1, 0.75 * ULP), 1 + ULP, PASS, FAIL),
        (RTZ, "sub", (1, 2.0**-100), 1, PASS, FAIL),
    ],
)
def test_float_controls(mode, op, row, y, without, under):
    assert verdict("vulkan", op, row, y) == without
    assert verdict("vulkan", op, row, y, **declaring(mode)) == under


STEP = 2.0**-10  # of f16, above 1
SAT, DOWN = {"saturate": True}, {"rounding": "rtz"}


@pytest.mark.parametrize(
    ("fmt", "output", "params", "x", "y", "opencl", "vulkan"),
    [
        (F32, F16, {}, 1 + 0.75 * STEP, 1 + STEP, PASS, PASS),
        (F32, F16, {}, 1 + 0.75 * STEP, 1, FAIL, PASS),
        (F32, F16, {}, 1 + 0.25 * STEP, 1 - STEP / 2, FAIL, FAIL),
        (F32, F16, {}, 1.5, 1.5 + STEP, FAIL, FAIL),
        (F32, F16, {}, 1e6, 65504, FAIL, FREE),
        (F32, F16, {}, NAN, INF, FAIL, FREE),
        (F32, F16, {}, 2.0**-20, 0, FAIL, PASS),
        (F32, F16, DOWN, 1 + 0.75 * STEP, 1, PASS, PASS),
        (F32, F16, DOWN, 1 + 0.75 * STEP, 1 + STEP, FAIL, FAIL),
        (F32, F16, DOWN, 1e6, INF, FAIL, FAIL),
        (F16, F32, {}, 1.5, 1.5 + ULP, FAIL, FAIL),
        (BF16, F8E4M3, SAT, 1000, NAN, FAIL, FAIL),
        (I32, F32, {}, 2**24 + 3, 2**24 + 2, FAIL, PASS),
        (F32, I32, DOWN, -2.7, -2, PASS, PASS),
        (F32, I32, DOWN, -2.7, -3, FAIL, FAIL),
        (F32, I32, {}, 2.5, 3, FAIL, FAIL),
        (F32, I8, DOWN, 300, 44, FREE, FREE),
        (F32, U8, DOWN, -3, 253, FREE, FREE),
        (F32, I8, DOWN, NAN, 5, FREE, FREE),
        (F32, I8, SAT, 300, 44, FAIL, FAIL),
        (F32, I8, SAT, -INF, 0, FAIL, FREE),
        (F32, I8, SAT, NAN, 0, PASS, FREE),
        (F32, I8, SAT, NAN, -128, FAIL, FREE),
    ],
)
def test_conversions(fmt, output, params, x, y, opencl, vulkan):
    assert verdict("opencl", "cast", (x,), y, fmt, output, params=params) == opencl
    assert verdict("vulkan", "cast", (x,), y, fmt, output, params=params) == vulkan


@pytest.mark.parametrize(
    ("rule", "device", "fmt", "output", "x", "y", "expected"),
    [
        ("opencl", {"truncates": ("f16",)}, F32, F16, 1 + 0.75 * STEP, 1, PASS),
        ("opencl", {"flushes": ("f16",)}, F32, F16, 2.0**-20, 0, PASS),
        ("opencl", FLUSHES, F32, F16, 2.0**-20, 0, FAIL),
        ("opencl", FLUSHES, F16, F32, 2.0**-20, 0, FAIL),
        ("opencl", FLUSHES, F64, F32, TINY, 0, PASS),
        ("opencl-embedded", {}, F32, F16, 2.0**-20, 0, PASS),
        ("vulkan", declaring(RTE, types=("f32", "f64")), F64, F32, 1 + 0.75 * ULP, 1, FAIL),
        ("vulkan", declaring(RTZ), I32, F32, 2**24 + 3, 2**24 + 4, FAIL),
        ("vulkan", declaring(RTE, types=("f16", "f32")), F32, F16, 1 + 0.75 * STEP, 1, PASS),
        ("vulkan", declaring(KEEP, types=("f16", "f32")), F32, F16, 2.0**-20, 0, FAIL),
        ("vulkan", declaring(SPECIALS, types=("f32", "f64")), F32, F64, INF, 0, FAIL),
    ],
)
def test_a_conversion_follows_the_device(rule, device, fmt, output, x, y, expected):
    assert verdict(rule, "cast", (x,), y, fmt, output, **device) == expected


@pytest.mark.parametrize(
    ("op", "row", "fmt", "output", "y", "opencl", "vulkan"),
    [
        ("add", (1, 0.75 * STEP), F32, F16, 1, FAIL, PASS),
        ("add", (1, 2), F32, F16, 3 + 2 * STEP, FAIL, FAIL),
        ("add", (1, STEP / 4), F16, F32, 1, PASS, PASS),  # the sum is rounded in f16
        ("add", (60000, 60000), F16, F32, INF, PASS, FREE),
        ("exp", (1,), F32, F64, float(beside(math.e)), PASS, PASS),
        ("exp", (1,), F32, F64, 2.7183, FAIL, FAIL),
        ("exp", (1,), F32, U8, 1, FAIL, FAIL),
        ("exp", (9,), F32, U8, 1, FREE, FREE),
        ("add", (100, 100), I8, I32, -56, FAIL, FAIL),
        ("add", (2**24, 3), I32, F32, 2**24 + 2, FAIL, PASS),
    ],
)
def test_an_output_of_another_type(op, row, fmt, output, y, opencl, vulkan):
    assert verdict("opencl", op, row, y, fmt, output) == opencl
    assert verdict("vulkan", op, row, y, fmt, output) == vulkan


@pytest.mark.parametrize("rule", ["opencl", "vulkan"])
def test_only_the_catalogues_op_has_its_names_bound(rule, monkeypatch):
    assert default_rule(conditions(rule, "pow")) == rule
    for name in ("pow", "cast"):
        monkeypatch.setitem(OPS, name, OPS[name])
        register_op(name, gmpy2.exp)
        assert f"your own {name}" in get_rule(rule).lacks(conditions(rule, name))
        assert default_rule(conditions(rule, name)) == "ulp:4"
    assert "no bound" in get_rule(rule).lacks(conditions(rule, "exp(x) + 1"))
    linear = {"scale": 1, "zero_point": 0}
    assert "no bound" in get_rule(rule).lacks(conditions(rule, "dequantize", I8, params=linear))
    assert "try --compute f32" in get_rule(rule).lacks(conditions(rule, "add", F8E4M3))
