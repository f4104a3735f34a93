"""What a report leads with, in every form."""

import html
import json
import math
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import refimpl
from judging import report_on
from refimpl import InputError, Layout, compare, diff_pair, evaluate, render_report
from refimpl.arithmetic import BLOCK
from refimpl.arithmetic.special import flushed
from refimpl.bits import as_uint
from refimpl.formats import F16, F32, F64
from refimpl.judge import Explanation
from refimpl.judge.results import Summary
from support import need_module

X = np.float32([-3, 1e-30, 0.5, 2, 100, 200])


def headline(result):
    return str(result).splitlines()[0]


@pytest.fixture(scope="module")
def overflowing():
    y = evaluate("softplus", X)
    as_uint(y)[[0, 2]] += np.uint32([1, 9])
    y[X > 88] = np.inf
    return compare("softplus", X, y)


def test_an_infinity_leads_though_it_has_no_size(overflowing):
    assert headline(overflowing) == (
        "FAIL  softplus f32: 6 checked, 3 failed, 0 unjudged, "
        "worst: infinity instead of a finite number"
    )
    assert "at x = 100 (0x1.9p+6, 0x42c80000): got inf, want 100" in str(overflowing)
    assert (overflowing.worst_case.kind, overflowing.worst_case.index) == ("unexpected-infinity", 4)
    # These keep to finite errors.
    assert (round(overflowing.max_ulp), overflowing.max_ulp_at.index) == (9, 2)


def test_every_form_leads_with_the_same_failure(overflowing):
    need_module("matplotlib")
    phrase = "worst: infinity instead of a finite number"
    failure = ElementTree.fromstring(render_report(overflowing, "junit")).find(".//failure")
    assert f"{phrase}; infinity for every x" in failure.get("message")
    assert phrase in render_report(overflowing, "html").partition("<table")[0]
    data = json.loads(render_report(overflowing, "json"))
    assert data["worst_case"] == data["rules"]["ulp:4"]["worst_case"]
    assert data["worst_case"]["output"]["decimal"] == "inf"


def test_several_ops_and_two_dumps_name_the_worst_of_all(overflowing):
    need_module("matplotlib")
    right = evaluate("exp", X[:4])
    mild = compare("exp", X[:4], right * np.float32(1.001))
    summary = Summary((mild, compare("exp", X[:4], right), overflowing), {}, {})
    phrase = "1 of 3 passed; worst in softplus f32: infinity instead of a finite number"
    assert headline(summary) == f"FAIL  {phrase}"
    assert phrase in html.unescape(render_report(summary, "html"))
    (row,) = (line for line in str(summary).splitlines() if line.startswith("softplus"))
    assert "unexpected-infinity  infinity for every x in [100, 200]" in row

    wrong = np.full(4, np.nan, np.float32)
    assert headline(diff_pair("exp", wrong, wrong, inputs=X[:4])) == (
        "FAIL  two dumps: 0 real disagreements; worst in the first: NaN instead of a number"
    )
    assert "worst in the second" in headline(diff_pair("exp", right * 2, wrong, inputs=X[:4]))
    assert headline(diff_pair("exp", right, right, inputs=X[:4])).endswith("0 real disagreements")


def test_a_passing_input_with_more_ulp_never_leads():
    x, y = np.float32([1e-30, 1]), np.float32([0, math.tanh(1) + 1e-4])
    report = compare("tanh", x, y, rule="ulp:4,abs:1e-6")
    assert report.max_ulp_at.index == 0
    assert headline(report).endswith("worst: 0.0001 absolute (1e-06 allowed)")
    assert "inaccurate, 0.0001 absolute" in str(report)
    assert "e+07" not in str(report)


@pytest.mark.parametrize(
    ("bound", "ending"),
    [
        ("1e-2", "worst error 0.005 absolute (0.01 allowed)"),
        ("1e-5", "worst: 0.005 absolute (1e-05 allowed)"),
    ],
)
def test_the_largest_absolute_error_leads_though_others_have_more_ulp(bound, ending):
    x = np.append(np.linspace(1e-9, 1e-8, BLOCK), [1.0, 2.0]).astype(np.float32)
    y = evaluate("tanh", x) + np.float32(1e-4)
    y[-2] += np.float32(0.0049)
    report = compare("tanh", x, y, rule=f"ulp:4,abs:{bound}")
    assert headline(report).endswith(ending)
    assert report.worst_case.index == BLOCK != report.max_ulp_at.index


def test_under_bits_the_worst_is_farthest_from_the_model_not_from_the_truth():
    x = np.linspace(1, 2, 8, dtype=np.float32)

    def rough(fp, x):
        return fp.mul(evaluate("exp", x), 1.01)

    y = evaluate("exp", x, model=rough)
    as_uint(y)[:] += 1
    as_uint(y)[5] -= 51
    report = compare("exp", x, y, model=rough, rule="bits")
    assert headline(report).endswith("worst: 50 steps from the expected bits")


def test_a_rare_grave_failure_leads_a_common_mild_one():
    x = np.linspace(1, 2, 50, dtype=np.float32)
    y = evaluate("exp", x) * np.float32(1.00001)
    y[7] = np.nan
    report = compare("exp", x, y)
    lines = str(report).splitlines()
    assert next(line for line in lines if line.startswith("  - ")).startswith("  - NaN at x")
    assert next(line for line in lines if " got " in line[:16]).endswith("unexpected-nan")
    assert report.rules["ulp:4"].ranges[0].kind == "inaccurate"  # the data keeps its order


def test_the_worst_failure_under_any_rule_leads():
    y = evaluate("sin", X[:4])
    y[2] += 1e-5
    report = compare("sin", X[:4], y, rule=["vulkan", "ulp:100", "opencl"])
    assert headline(report).endswith("ULP (4 allowed)")
    names = [
        case.get("name")
        for case in ElementTree.fromstring(render_report(report, "junit")).iter("testcase")
    ]
    assert names == ["rule opencl", "rule vulkan", "rule ulp:100"]


@pytest.mark.parametrize(
    ("op", "rule", "x", "y", "ending"),
    [
        ("tanh", "ulp:0,abs:1e-6", 1e-30, 5e-7, "worst error 5e-07 absolute (1e-06 allowed)"),
        ("sin", "vulkan", 1e-30, 1e-4, "worst error 0.0001 absolute (0.000488 allowed)"),
        ("log", "opencl-relaxed", 1, 2**-22, "worst error 2.38e-07 absolute (4.77e-07 allowed)"),
        ("sinh", "vulkan", 1e-30, 1e-7, "worst error 1e-07 absolute (2.68e-07 allowed)"),
        ("exp2", "ulp:4,abs:1e-6", 20.5, 1482910.625, "max error 1.80 ULP"),
        ("sin", "vulkan", 1e-30, 1e-3, "worst: 0.001 absolute (0.000488 allowed)"),
        ("log2", "vulkan", 8, 3 + 2**-20, "worst: 4.00 ULP (3 allowed)"),
        ("expm1", "opencl-relaxed", 1e-30, -1e-6, "worst: 1e-06 absolute (3.58e-07 allowed)"),
        ("exp2", "vulkan", 10, 1024 - 2**-9, "worst: 32.00 ULP (23 allowed)"),
        ("exp2", "ulp:0,abs:1", 0.5, 2**0.5, "max error 0.20 ULP"),
        ("exp2", "bits", 1, 2 + 3 * 2**-22, "worst: 3 steps from the expected bits"),
        ("exp2", "bits", 0.5, 2**0.5, "bit-exact"),
        ("tanh", "opencl", -0.0, 0, "worst: zero of the wrong sign"),
        ("less", "bits", (1, 2), 0, "worst: wrong result"),
    ],
)
def test_errors_are_in_the_rules_own_terms(op, rule, x, y, ending):
    report = report_on(op, x, y, rule)
    assert render_report(report).splitlines()[0].endswith(f" unjudged, {ending}")
    json.loads(render_report(report, "json"), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("op", "rule", "x", "y", "fmt", "compute", "expected"),
    [
        ("exp2", "bits", 1, 2 - 2**-22, F32, F32, (-2, "steps", None)),
        ("exp2", "bits", 1, math.inf, F32, F32, (None, None, None)),
        ("exp2", "ulp:0", 1, 2 - 2**-22, F32, F32, (-2, "ulp", 0.5)),
        ("exp2", "ulp:0,abs:1", 1, math.inf, F32, F32, (None, None, None)),
        ("exp2", "vulkan", 0.5, 1.5, F16, F32, (87.85, "ulp", 0.8453)),
        ("square", "vulkan", 3, 10, F64, F64, (1, "absolute", 2.0**-20)),
        ("expm1", "opencl-relaxed", 1e-30, 1e-6, F32, F32, (1e-6, "absolute", 3 * 2**-23)),
    ],
)
def test_a_case_has_its_error_and_its_bound_as_data(op, rule, x, y, fmt, compute, expected):
    case = report_on(op, x, y, rule, fmt, compute).worst_case
    wanted = [pytest.approx(v, rel=1e-3) if isinstance(v, float) else v for v in expected]
    assert [case.error, case.unit, case.allowed] == wanted


def test_a_float_control_says_what_it_wanted():
    for mode, x, y, want in [
        ("DenormFlushToZero", 2**-70, 2**-140, "0"),
        ("RoundingModeRTZ", 1 + 7 * 2**-14, 1 + 7170 * 2**-23, "1.0008546"),
    ]:
        report = report_on("square", x, y, "vulkan", float_controls=((mode, "f32"),))
        assert f", want {want}\n" in render_report(report)


def test_a_report_with_no_failing_element_says_why_it_fails():
    vectors = refimpl.generate("exp", layout=Layout([2, 3], strides=[4, 1]))
    output = vectors.expected.copy()
    output[3] = 0
    report = refimpl.diff(vectors, output)
    assert (report.failed, report.worst_case) == (0, None)
    assert headline(report).startswith("FAIL  exp f32: padding overwritten: 1 of the")
    assert "ULP" not in str(report).partition("\n\n")[0]
    assert "; in exp f32: padding overwritten" in headline(Summary((report,), {}, {}))
    nothing = compare("sin", [9.0], [0.0], rule="vulkan")
    assert headline(nothing).startswith("FAIL  sin f32: nothing was judged; 0 checked")


def test_a_sweep_leads_likewise(tmp_path):
    def sweep(model, **options):
        return refimpl.sweep("tanh", model=model, dtype="f16", **options)

    def dead_zone(fp, x):
        return fp.select(fp.lt(fp.abs(x), 1e-3), 0.0, evaluate("tanh", x))

    assert headline(sweep(dead_zone, rule="ulp:1,abs:2e-3")).endswith(", all within the bound")
    assert "absolute (0.0001 allowed)" in headline(sweep(dead_zone, rule="ulp:1,abs:1e-4"))
    assert "NaN instead of a number" in headline(sweep(lambda fp, x: fp.div(x, x)))
    shard = sweep("exact", shard=(1, 2), checkpoint=tmp_path / "shard.json")
    assert "just one shard of a sweep; " in headline(shard)


def test_a_minor_cause_is_not_shown_as_the_cause(overflowing):
    minor = Explanation(name="a detail", rank=2, exact=False, matches=1)
    assert "Cause: unexplained" in str(replace(overflowing, explanations=(minor,)))


def test_advice_on_a_flushed_comparison_works():
    a, b = refimpl.generate("less", count=4000).inputs
    y = evaluate("less", flushed(a), flushed(b))
    plain, report = (
        compare("less", (a, b), y, allow_flush=flag, explain=True) for flag in (False, True)
    )
    assert plain.explanations[0].fix.endswith("accept it with --rule ulp:0 --allow-flush")
    assert report.explanations[0].fix.endswith("accept it with --rule ulp:0")
    (note,) = report.notes
    assert "judge by --rule ulp:0 instead, with --allow-flush" in note
    assert compare("less", (a, b), y, rule="ulp:0", allow_flush=True)
    budget = compare("less", (a, b), y, rule="ulp:0", explain=True)
    assert budget.explanations[0].fix.endswith("accept it with --allow-flush")


def test_a_wider_compute_type_is_advised_only_where_it_has_a_bound():
    with pytest.raises(InputError, match="try --compute f32"):
        compare("exp", [0.0], [1.0], dtype="bf16", rule="opencl")
    assert compare("exp", [0.0], [1.0], dtype="bf16", rule="opencl", compute="f32")
    with pytest.raises(InputError, match="no bound for gelu; use ulp:N"):
        compare("gelu", [0.0], [0.0], dtype="bf16", rule="opencl")
