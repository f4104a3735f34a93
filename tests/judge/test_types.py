"""Verdicts for integers, fp8, an output type of its own, three operands and a range of inputs."""

import numpy as np
import pytest

import refimpl
from refimpl import compare
from refimpl.arithmetic import narrow, widen
from refimpl.formats import BF16, get_format

NAN, INF = np.nan, np.inf
TINY = 1e-40  # subnormal in f32


def verdict(op, x, y, rule=None, types="f32", **options):
    """pass, unjudged, or the kind of failure. `types` is the operands', and then the output's."""
    storage, output = get_format(types.split()[0]), get_format(types.split()[-1])
    inputs = tuple(np.array([each], storage.dtype) for each in np.atleast_1d(x))
    options |= {"dtype": storage, "out_dtype": output, "rule": rule}
    report = compare(op, inputs, np.array([y], output.dtype), **options)
    if report.unjudged:
        return "unjudged"
    return "pass" if report.passed else report.worst_case.kind


@pytest.mark.parametrize(
    ("x", "y", "rule", "found"),
    [
        (2.5, 2, "ulp:0", "pass"),
        (2.5, 3, "ulp:0", "inaccurate"),
        (2.5, 3, "ulp:0.5", "pass"),
        (2.25, 3, "ulp:0.75", "pass"),
        (2.25, 1, "ulp:1", "inaccurate"),  # one step from the rounded value, but 1.25 from x
        (2.25, 1, "bits", "bits-differ"),
        (-100, -110, "rel:0.1", "pass"),
        (127.25, -128, "ulp:4", "inaccurate"),
        *((x, 5, rule, "unjudged") for x in (127.5, INF, NAN) for rule in ("ulp:0", "bits")),
    ],
)
def test_an_integers_ulp_is_one_step_from_the_unrounded_value(x, y, rule, found):
    assert verdict("cast", x, y, rule, "f32 i8") == found


def test_a_sets_stand_ins_are_unjudged_but_a_models_bits_are_not():
    x, y = np.float32([1, NAN, 300]), np.int8([1, 5, 5])
    vectors = refimpl.generate("cast", inputs=x, out_dtype="i8")
    for report in (
        refimpl.diff(vectors, y, rule="bits"),
        compare("cast", x, y, out_dtype="i8", model="exact"),
    ):
        assert (report.passed, report.unjudged) == (True, 2)
    report = compare("cast", x, y, out_dtype="i8", model=lambda fp, x: np.ones(x.size, np.int8))
    assert report.failed == 2


def test_a_test_that_no_precision_settles_is_unjudged():
    report = compare("sin(x)**2 + cos(x)**2 == 1", np.float32([0, 1]), np.uint8([1, 0]))
    assert (report.passed, report.unjudged) == (True, 1)


@pytest.mark.parametrize(
    ("x", "y", "rule", "found"),
    [
        (464, 448, "ulp:0", "pass"),
        (464, NAN, "ulp:0", "unexpected-nan"),
        (465, 448, "ulp:0", "missing-nan"),
        *((x, y, "ulp:0", "pass") for x in (465, -1e9, INF, NAN) for y in (NAN, -NAN)),
        (-448, NAN, "ulp:1", "pass"),  # as an infinity would, it stands for -480
        (447, NAN, "ulp:1", "unexpected-nan"),
        (1, NAN, "abs:1e9", "unexpected-nan"),
        (INF, 448, "ulp:1e9", "missing-nan"),
    ],
)
def test_f8e4m3_overflows_to_nan(x, y, rule, found):
    assert verdict("cast", x, y, rule, "f32 f8e4m3") == found


@pytest.mark.parametrize("rule", ["ulp:0", "ulp:4", "rel:0.5", "inference"])
def test_no_overflow_passes_where_the_largest_value_is_due(rule):
    for params, sign in (
        ({"saturate": True}, 1),
        ({"rounding": "rtz"}, 1),
        ({"rounding": "rtp"}, -1),
    ):
        for output, largest in (("f16", 65504), ("f8e4m3", 448)):
            options = {"rule": rule, "types": f"f32 {output}", "params": params}
            assert verdict("cast", sign * 1e6, sign * largest, **options) == "pass"
            assert verdict("cast", sign * 1e6, sign * INF, **options).startswith("unexpected")


def test_a_directed_cast_is_held_to_its_direction():
    options = {"types": "f32 f16", "params": {"rounding": "rtp"}}
    assert verdict("cast", 1.0001, 1 + 2.0**-10, **options) == "pass"
    assert verdict("cast", 1.0001, 1, **options) == "bits-differ"
    assert verdict("cast", 65505, 65504, **options) == "missing-infinity"


@pytest.mark.parametrize(
    ("op", "x", "y", "types", "strictly", "leniently"),
    [
        ("cast", 1e-5, 0, "f32 f16", "flushed", "pass"),  # the result is subnormal
        ("cast", 1e-5, 0, "f16 f32", "flushed", "pass"),  # the operand is
        ("square", 1e-3, 0, "f16 f32", "inaccurate", "inaccurate"),  # neither is
        ("reciprocal", 1e-5, INF, "f32 f16", "pass", "pass"),
        ("log", 1e-5, -INF, "f32 f16", "unexpected-infinity", "unexpected-infinity"),
        ("ceil", TINY, 0, "f32 i32", "flushed", "pass"),
        ("cast", 1, 0, "i8 f16", "inaccurate", "inaccurate"),
        ("fma", (1e30, TINY, 0), 0, "f32", "flushed", "pass"),
        ("fma", (1, 2e-38, 1e-38), 2e-38, "f32", "flushed", "pass"),
        ("fma", (0.5, 2e-38, 1e-38), 0, "f32", "inaccurate", "pass"),  # c, and then the result
        ("fma", (1e30, TINY, 1e-11), 0, "f32", "inaccurate", "inaccurate"),
    ],
)
def test_operands_and_results_flush_by_their_own_types(op, x, y, types, strictly, leniently):
    assert verdict(op, x, y, "ulp:0", types) == strictly
    assert verdict(op, x, y, "ulp:0", types, allow_flush=True) == leniently


@pytest.mark.parametrize(
    ("op", "options", "rule"),
    [
        *((op, {}, "bits") for op in ("copy", "copysign", "minimum", "maximum")),
        *((op, {}, "ulp:0") for op in ("neg", "relu", "fmin", "fmod", "add", "mul", "fma")),
        *((op, {}, "ulp:4") for op in ("square", "div", "pow", "mish", "a + b")),
        ("cast", {"out_dtype": "u8"}, "ulp:0"),
        ("add", {"dtype": "i16"}, "bits"),
        ("add", {"dtype": "bf16", "compute": "f32"}, "ulp:0"),
        ("mul", {"dtype": "i8", "out_dtype": "i16"}, "ulp:0"),
        ("sub", {"dtype": "i16", "out_dtype": "f32"}, "ulp:0"),
        ("fma", {"dtype": "bf16"}, "ulp:0.75"),
        ("add", {"out_dtype": "f16"}, "ulp:0.75"),
        ("exp", {"out_dtype": "u8"}, "ulp:1"),
        ("exp", {"dtype": "f8e5m2"}, "ulp:0.75"),
    ],
)
def test_default_rules(op, options, rule):
    vectors = refimpl.generate(op, count=256, **options)
    report = refimpl.diff(vectors, vectors.expected)
    assert (list(report.rules), report.passed) == ([rule], True)


@pytest.mark.parametrize(
    ("op", "options"),
    [("add", {"out_dtype": "bf16"}), ("div", {"dtype": "f8e4m3"}), ("fma", {"dtype": "bf16"})],
)
def test_the_default_rule_tells_two_roundings_from_a_truncation(op, options):
    vectors = refimpl.generate(op, count=2000, range="0.5:2", **options)
    in_f32 = refimpl.evaluate(op, *(x.astype(np.float32) for x in vectors.inputs))
    assert refimpl.diff(vectors, narrow(widen(in_f32), vectors.output)).passed
    assert not refimpl.diff(vectors, narrow(widen(in_f32), vectors.output, "rtz")).passed


def test_a_widening_integer_product_may_not_be_one_off():
    a, b = np.int8([100, -7]), np.int8([100, 3])
    assert compare("mul", (a, b), np.int16([10000, -21]), out_dtype="i16").passed
    assert compare("mul", (a, b), np.int16([10001, -21]), out_dtype="i16").failed == 1


def test_a_result_may_flush_by_its_bound_in_the_compute_type():
    """2.5 ULP under the least normal f32 is a subnormal, though no bf16 shows that."""
    a, b, zero = (np.array([each], BF16.dtype) for each in (2.0**-125, 2, 0))
    assert compare("div", (a, b), zero, rule="vulkan", compute="f32").passed
    assert not compare("div", (a + a, b), zero, rule="vulkan", compute="f32").passed


def test_a_converted_nan_may_lose_its_sign():
    a, b, y = np.float16([1, 1]), np.float16([-2, -NAN]), np.float16([-1, 1])
    assert compare("copysign", (a, b), y, rule="opencl").failed == 1
    report = compare("copysign", (a, b), y, rule="opencl", compute="f32")
    assert (report.passed, report.unjudged) == (True, 1)


@pytest.mark.parametrize(
    ("op", "y", "reason"),
    [
        ("exp", np.int8([3, 0, 0]), "the true value is NaN or does not fit in i8"),
        ("sqrt(x) * sqrt(x) - x", np.float32([0, 5, 5]), "the formula has no value there"),
    ],
)
def test_a_note_says_why_there_is_no_result(op, y, reason):
    report = compare(op, np.float32([1, 5, 7]), y, out_dtype=y.dtype)
    assert (report.passed, report.unjudged) == (True, 2)
    assert f"2 elements are unjudged because {reason}" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("op", "x"), [("copy", -0.0), ("copysign", (0.0, -1)), ("minimum", (0.0, -0.0))]
)
def test_a_zeros_sign_counts_by_default_where_the_op_defines_it(op, x):
    assert (verdict(op, x, -0.0), verdict(op, x, 0.0)) == ("pass", "zero-sign")


@pytest.mark.parametrize("rule", ["bits", "ulp:4", "opencl", "inference", "in-range"])
def test_an_element_with_any_operand_outside_the_range_is_unjudged(rule):
    a, b = np.float32([3, 3, 5, NAN, 4]), np.float32([4, 5, 3, 3, 3])
    report = compare("hypot", (a, b), np.float32([5, -1, -1, -1, -1]), rule=rule, range="3:4")
    assert (report.checked, report.failed, report.unjudged) == (2, 1, 3)
    assert "An element with an operand outside the range 3:4 is unjudged." in report.notes


def test_an_operand_may_flush_to_a_zero_outside_the_range():
    assert verdict("log", TINY, -INF, allow_flush=True, range="1e-45:1") == "pass"
    assert verdict("log", TINY, 5, allow_flush=True, range="1e-45:1") == "inaccurate"
