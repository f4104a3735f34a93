"""What a device's properties and a shader's declarations do to an API's rule."""

import math

import numpy as np
import pytest

from judging import outcome, report_on
from refimpl import InputError
from refimpl.formats import F16, F32, F64

NAN, INF = math.nan, math.inf
TINY, LARGEST = 1e-40, F32.largest
KEEP, FLUSH, SPECIALS = "DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve"
RTE, RTZ = "RoundingModeRTE", "RoundingModeRTZ"
# (1 + 3 * 2^-13)^2 lies an eighth of the way from DOWN to the next float, and (1 + 7 * 2^-14)^2
# more than half way from LOW to HIGH.
ROUNDS_DOWN, DOWN, UP = 1 + 3 * 2**-13, 1 + 6145 * 2**-23, 1 + 6146 * 2**-23
ROUNDS_UP, LOW, HIGH = 1 + 7 * 2**-14, 1 + 7169 * 2**-23, 1 + 7170 * 2**-23


def declaring(*modes, types=("f32",)):
    return {"float_controls": tuple((mode, name) for mode in modes for name in types)}


@pytest.mark.parametrize(
    ("mode", "op", "x", "y", "without", "under"),
    [
        (KEEP, "neg", TINY, 0, "pass", "flushed"),
        (KEEP, "abs", -TINY, 0, "pass", "flushed"),
        (KEEP, "sign", TINY, 0, "pass", "flushed"),
        (KEEP, "square", 1e-20, 0, "pass", "flushed"),
        (KEEP, "greater", (TINY, 0), 0, "pass", "flushed"),
        (KEEP, "neg", TINY, -TINY, "pass", "pass"),
        (KEEP, "ceil", TINY, 0, "pass", "pass"),
        (KEEP, "exp", -100, 0, "pass", "pass"),
        (FLUSH, "neg", TINY, -TINY, "pass", "special-value"),
        (FLUSH, "abs", TINY, TINY, "pass", "special-value"),
        (FLUSH, "square", 2**-70, 2**-140, "pass", "special-value"),
        (FLUSH, "exp2", -140, 2**-140, "pass", "special-value"),
        (FLUSH, "sin", 1e-20, TINY, "pass", "special-value"),
        (FLUSH, "tanh", TINY, TINY, "pass", "special-value"),
        (FLUSH, "exp2", -140, -0.0, "pass", "pass"),
        (FLUSH, "exp2", -126, 2**-126, "pass", "pass"),
        (FLUSH, "exp2", 1, TINY, "inaccurate", "inaccurate"),
        (FLUSH, "ceil", TINY, 1, "pass", "pass"),
        (FLUSH, "ceil", TINY, 0, "pass", "pass"),
        (FLUSH, "greater", (TINY, 0), 1, "pass", "pass"),
        (FLUSH, "sin", 4, TINY, "unjudged", "unjudged"),
        (SPECIALS, "neg", 0, 0, "pass", "zero-sign"),
        (SPECIALS, "neg", INF, -INF, "unjudged", "pass"),
        (SPECIALS, "neg", INF, -LARGEST, "unjudged", "missing-infinity"),
        (SPECIALS, "neg", NAN, 0, "unjudged", "missing-nan"),
        (SPECIALS, "neg", TINY, 0, "pass", "pass"),
        (SPECIALS, "square", 1e30, NAN, "unjudged", "unexpected-nan"),
        (SPECIALS, "square", 1e30, INF, "unjudged", "pass"),
        (SPECIALS, "square", 1e30, LARGEST, "unjudged", "pass"),
        (SPECIALS, "square", 1e30, -LARGEST, "unjudged", "missing-infinity"),
        (SPECIALS, "square", 1e19, LARGEST, "inaccurate", "inaccurate"),
        (SPECIALS, "reciprocal", -0.0, -INF, "unjudged", "pass"),
        (SPECIALS, "reciprocal", -0.0, 1, "unjudged", "missing-infinity"),
        (SPECIALS, "reciprocal", NAN, 1, "unjudged", "missing-nan"),
        (SPECIALS, "reciprocal", 3e38, 1, "unjudged", "unjudged"),
        (SPECIALS, "less", (NAN, 1), 1, "unjudged", "nan-operand"),
        (SPECIALS, "less", (-INF, 1), 1, "unjudged", "pass"),
        (SPECIALS, "abs", NAN, 0, "unjudged", "unjudged"),
        (SPECIALS, "floor", -0.0, 0, "pass", "pass"),
        (SPECIALS, "exp", 100, NAN, "unjudged", "unjudged"),
        (RTE, "square", ROUNDS_DOWN, DOWN, "pass", "pass"),
        (RTE, "square", ROUNDS_DOWN, UP, "pass", "inaccurate"),
        (RTE, "square", ROUNDS_UP, LOW, "pass", "inaccurate"),
        (RTZ, "square", ROUNDS_UP, LOW, "pass", "pass"),
        (RTZ, "square", ROUNDS_UP, HIGH, "pass", "special-value"),
        (RTZ, "square", 3, 9, "pass", "pass"),
        (RTZ, "square", 2**-70, 2**-140, "pass", "pass"),
        (RTE, "reciprocal", 3, 0.33333328, "pass", "pass"),
        (RTZ, "reciprocal", 3, 0.33333337, "pass", "pass"),
    ],
)
def test_a_mode_binds_the_ops_that_it_covers_in_its_own_type(mode, op, x, y, without, under):
    assert outcome(op, x, y, "vulkan") == without
    assert outcome(op, x, y, "vulkan", **declaring(mode, types=("f16", "f64"))) == without
    assert outcome(op, x, y, "vulkan", **declaring(mode)) == under


def test_doubles_need_not_follow_a_rounding_mode():
    for mode in (RTE, RTZ):
        assert (
            outcome("square", 3, 9 + 1e-7, "vulkan", F64, **declaring(mode, types=["f64"]))
            == "pass"
        )


def test_a_narrowing_store_follows_only_denorm_preserve_in_both_types():
    both = ("f16", "f32")
    for controls, y, expected in [
        (declaring(KEEP), 0, "pass"),
        (declaring(KEEP, types=["f16"]), 0, "pass"),
        (declaring(KEEP, types=both), 0, "flushed"),
        (declaring(FLUSH, types=both), 1e-6, "pass"),
    ]:
        assert outcome("abs", 1e-6, y, "vulkan", F16, F32, **controls) == expected


def test_modes_read_back_from_json_still_bind():
    assert outcome("neg", TINY, 0, "vulkan", float_controls=([KEEP, "f32"],)) == "flushed"


def test_the_user_may_still_allow_flushing():
    assert outcome("neg", TINY, 0, "vulkan", allow_flush=True, **declaring(KEEP)) == "pass"


def test_the_description_says_which_modes_applied():
    def bound(op, *modes):
        return report_on(op, 1, 1, "vulkan", **declaring(*modes)).rules["vulkan"].bound

    assert bound("square").startswith("either neighbour of the true value, subnormals may flush (")
    assert bound("square").endswith(")")
    text = bound("square", KEEP, RTZ)
    assert text.startswith("rounded toward zero, subnormals kept (")
    assert text.endswith(f"; float controls applied: {KEEP}, {RTZ}")
    text = bound("exp", FLUSH, RTE)
    assert "subnormal results must flush" in text
    assert text.endswith(f"applied: {FLUSH}; declared, but not applied here: {RTE}")
    assert bound("sign", FLUSH).endswith(f"); declared, but not applied here: {FLUSH}")


@pytest.mark.parametrize("compute", [F32, F16], ids=str)
def test_relaxed_precision_has_no_bounds(compute):
    with pytest.raises(InputError, match=r"RelaxedPrecision.*ulp:N,abs:E"):
        report_on("square", 1.1, 1.21, "vulkan", F32, compute, relaxed_precision=True)
    assert outcome("square", 1.1, 1.21, "ulp:0,abs:1e-3", relaxed_precision=True) == "pass"


@pytest.mark.parametrize(
    ("op", "x", "fmt", "compute"),
    [
        ("exp", 100, F32, F32),
        ("exp", 88.72283, F32, F32),  # the true value is finite, but its bound reaches overflow
        ("exp2", 128, F32, F32),
        ("square", -1e20, F32, F32),
        ("square", 1e200, F64, F64),
        ("exp", 12, F16, F16),
        ("square", 256, F16, F16),
        ("exp", 12, F16, F32),
        ("sinh", -12, F16, F32),
    ],
)
def test_overflow_is_unjudged_without_float_controls(op, x, fmt, compute):
    for y in (NAN, 1, INF):
        assert outcome(op, x, y, "vulkan", fmt, compute) == "unjudged"


def test_what_cannot_overflow_is_judged():
    assert outcome("exp", 88.7228, NAN, "vulkan") == "unexpected-nan"
    assert outcome("exp", 88.7228, INF, "vulkan") == "unexpected-infinity"
    assert outcome("abs", -LARGEST, INF, "vulkan") == "unexpected-infinity"
    assert outcome("abs", -65504, INF, "vulkan", F16, F32) == "unexpected-infinity"


@pytest.mark.parametrize(
    ("rule", "embedded", "expected"),
    [
        ("opencl", False, "flushed"),
        ("opencl-embedded", False, "pass"),
        ("opencl-relaxed", False, "flushed"),
        ("opencl-relaxed", True, "pass"),
    ],
)
def test_the_embedded_profile_may_flush_half_loads_and_stores(rule, embedded, expected):
    assert outcome("exp", -12, 0, rule, F16, F32, embedded=embedded) == expected
    assert outcome("sqrt", 1e-6, 0, rule, F16, F32, embedded=embedded) == expected
    assert outcome("exp", -12, 0, rule, F16, embedded=embedded) == "flushed"


@pytest.mark.parametrize(
    ("version", "options", "remark"),
    [
        ("OpenCL 1.2 Mesa", "", "this device has only 1.x"),
        ("OpenCL 2.1 AMD-APP", "", "without -cl-std=CL2.0"),
        ("OpenCL 3.0 PoCL", "-cl-std=CL1.2", "without -cl-std=CL3.0"),
        ("OpenCL 3.0 PoCL", "-cl-std=CL3.0 -cl-std=CL1.1", "without -cl-std=CL3.0"),
        ("OpenCL 3.0 PoCL", "-cl-std=CL3.0", None),
        ("OpenCL 2.1 AMD-APP", "-cl-std=CL1.2 -cl-std=CL2.0", None),
        ("OpenCL C", "", None),  # the interpreter
    ],
)
def test_relaxed_bounds_are_not_promised_below_opencl_c_2(version, options, remark):
    device = {"version": version, "build_options": ("-cl-fast-relaxed-math", *options.split())}
    bound = report_on("exp", 0, 1, "opencl-relaxed", **device).rules["opencl-relaxed"].bound
    assert ("not promised below OpenCL C 2.0" in bound) == (remark is not None)
    assert bound.endswith(remark or ")")
    assert report_on("exp", 0, 1, "opencl", **device).rules["opencl"].bound.endswith(")")


@pytest.mark.parametrize(
    ("device", "op", "x", "y", "without", "under"),
    [
        ({"no_inf_nan": ("f32",)}, "square", 1e30, 0, "missing-infinity", "unjudged"),
        ({"no_inf_nan": ("f32",)}, "less", (NAN, 1), 1, "nan-operand", "unjudged"),
        ({"no_inf_nan": ("f32",)}, "exp", 100, 0, "missing-infinity", "missing-infinity"),
        ({"no_inf_nan": ("f16",)}, "square", 1e30, 0, "missing-infinity", "missing-infinity"),
        (
            {"build_options": ("-cl-finite-math-only",)},
            "exp",
            100,
            0,
            "missing-infinity",
            "unjudged",
        ),
        ({"build_options": ("-cl-no-signed-zeros",)}, "sin", -0.0, 0, "zero-sign", "pass"),
        ({"truncates": ("f32",)}, "square", ROUNDS_UP, LOW, "inaccurate", "pass"),
        ({"truncates": ("f32",)}, "square", ROUNDS_UP, HIGH, "pass", "pass"),
        ({"truncates": ("f32",)}, "square", 1e30, LARGEST, "missing-infinity", "pass"),
        ({"images": ("x",)}, "neg", TINY, 0, "flushed", "pass"),
        ({"images": ("x", "out")}, "square", ROUNDS_UP, LOW, "inaccurate", "inaccurate"),
    ],
)
def test_opencl_follows_the_device_and_the_build_options(device, op, x, y, without, under):
    assert outcome(op, x, y, "opencl") == without
    assert outcome(op, x, y, "opencl", **device) == under


def test_the_witnesses_of_rounding_lie_where_they_should():
    assert np.float32(ROUNDS_DOWN) ** 2 == DOWN < ROUNDS_DOWN**2 < UP
    assert LOW < ROUNDS_UP**2 < HIGH == np.float32(ROUNDS_UP) ** 2
