"""The rule `inference`, relative budgets, and the notes on what other rules would have said."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from scipy.special import erf

import refimpl
from refimpl import InputError, compare
from refimpl.formats import get_format
from support import need_module

F = np.float32
ACTIVATIONS = ("gelu", "gelu_tanh", "silu", "softplus", "sigmoid", "tanh", "erf")


@cache
def default_inputs(op, dtype="f32"):
    return np.ascontiguousarray(refimpl.generate(op, dtype=dtype).inputs[0])


def noted(report, text):
    return any(text in note for note in report.notes)


@pytest.mark.parametrize("op", ACTIVATIONS)
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("framework", ["torch", "jax", "onnxruntime"])
def test_frameworks_pass(framework, dtype, op):
    need_module(framework)
    # ONNX Runtime's CPU provider has none of these ops in bf16, so a model casts around them.
    compute = "f32" if (framework, dtype) == ("onnxruntime", "bf16") else None
    report = refimpl.run(op, device=framework, dtype=dtype, compute=compute, rule="inference")
    assert report.passed
    assert report.checked > 48_000


def tanh_gelu(x, cubic=0.044715):
    return F(0.5) * x * (1 + np.tanh(F(np.sqrt(2 / np.pi)) * (x + F(cubic) * x * x * x)))


def erf_gelu(x):
    return F(0.5) * x * (1 + erf(x * F(np.sqrt(0.5))))


@pytest.mark.parametrize(
    ("op", "broken", "sound"),
    [
        ("gelu", tanh_gelu, erf_gelu),
        ("gelu_tanh", lambda x: tanh_gelu(x, 0.0447), tanh_gelu),
        ("gelu", lambda x: np.where(x < -4, 0, erf_gelu(x)), erf_gelu),
        ("gelu_tanh", lambda x: np.where(x < -4, 0, tanh_gelu(x)), tanh_gelu),
        ("sigmoid", lambda x: np.exp(x) / (1 + np.exp(x)), lambda x: 1 / (1 + np.exp(-x))),
    ],
    ids=["tanh for erf", "0.0447", "cut-off", "cut-off of the tanh form", "E / (1 + E)"],
)
@np.errstate(all="ignore")
def test_broken_activations_fail_and_only_their_twins_are_offered_the_rule(op, broken, sound):
    x = default_inputs(op)
    assert compare(op, x, broken(x), rule="inference").failed
    assert not noted(compare(op, x, broken(x)), "inference")
    assert compare(op, x, sound(x), rule="inference").passed
    usual = compare(op, x, sound(x))
    assert usual.failed
    assert noted(usual, "would pass --rule inference")


@pytest.mark.parametrize(
    ("dtype", "share"),
    [
        *(("f64", 2.0**-48), ("f32", 2.0**-19), ("f16", 2.0**-9), ("bf16", 2.0**-6)),
        *(("f8e4m3", 2.0**-2), ("f8e5m2", 2.0**-1)),
    ],
)
@pytest.mark.parametrize("true", [0.0, 1.0, -64.0])
def test_the_bound_is_inclusive_and_one_step_more_fails(dtype, share, true):
    fmt = get_format(dtype)
    x = np.array([true], fmt.dtype)
    for side in (-1, 1):
        edge = np.array([true + side * share * max(abs(true), 1)], fmt.dtype)
        beyond = fmt.unrank([int(fmt.rank(edge)[0]) + side])
        assert compare("copy", x, edge, rule="inference").passed
        assert compare("copy", x, beyond, rule="inference").failed


def test_epsilon_is_the_output_types():
    x, y = np.ones(1, F), np.array([1 + 2.0**-9], np.float16)
    assert compare("copy", x, y, rule="inference", out_dtype="f16").passed
    wide = {"rule": "inference", "out_dtype": "f32"}
    assert compare("copy", x.astype(np.float16), y.astype(F), **wide).failed


def test_what_inference_leaves_unjudged():
    x = F([2.0**64, -(2.0**64), 2.0**64 * (1 + 2.0**-23), np.inf, -np.inf, np.nan])
    report = compare("tanh", x, np.full(6, 7, F), rule="inference")
    assert (report.failed, report.unjudged) == (2, 4)
    report = compare("fmin", (np.ones(6, F), x), np.full(6, 7, F), rule="inference")
    assert (report.failed, report.unjudged) == (2, 4)


def test_inference_lets_operands_flush_but_not_a_nan_go_missing():
    assert compare("log", [1e-40], [-np.inf], rule="inference").passed
    assert compare("log", [-1.0], [0.0], rule="inference").failed


@pytest.mark.parametrize("options", [{"dtype": "i32"}, {"out_dtype": "i8"}])
def test_inference_refuses_integer_results(options):
    with pytest.raises(InputError, match="inference is for float results"):
        compare("abs", [1], [1], rule="inference", **options)


@pytest.mark.parametrize(
    "rule",
    ["rel:3e-7", "abs:1e-3", "abs:1e-6,ulp:2", "rel:2e-7, abs:1e-5,ulp:1.5", "ulp:3,rel:1e-7"],
)
def test_a_budget_accepts_what_exact_arithmetic_says(rule):
    limits = {k: Fraction(float(v)) for k, v in (p.strip().split(":") for p in rule.split(","))}
    chance = np.random.default_rng(5)
    a, b = (chance.uniform(1, 2, (2, 400)) * 2.0 ** chance.integers(-8, 9, (2, 400))).astype(F)
    y = ((a * b).view(np.int32) + chance.integers(-6, 7, 400, np.int32)).view(F)
    passing = np.zeros(400, bool)
    for n in range(400):
        true = Fraction(float(a[n])) * Fraction(float(b[n]))
        units = {"ulp": Fraction(2) ** int(np.frexp(float(true))[1] - 24), "rel": true, "abs": 1}
        allowed = max(limit * units[name] for name, limit in limits.items())
        passing[n] = y[n] == a[n] * b[n] or abs(Fraction(float(y[n])) - true) <= allowed
    assert 20 < passing.sum() < 380
    assert compare("mul", (a[passing], b[passing]), y[passing], rule=rule).passed
    report = compare("mul", (a, b), y, rule=rule)
    assert report.rules[rule].failed == 400 - passing.sum()


def test_an_error_is_given_in_the_terms_of_the_widest_limit():
    def worst(x, y):
        case = compare("copy", [x], [y], rule="ulp:4,rel:1e-3,abs:1e-2").worst_case
        return case.unit, case.error, case.allowed

    assert worst(128.0, 160.0) == ("relative", 0.25, 1e-3)
    assert worst(1.0, 1.5) == ("absolute", 0.5, 1e-2)
    assert "0.25 relative (0.001 allowed)" in str(
        compare("copy", [128.0], [160.0], rule="rel:1e-3")
    )


def test_infinity_is_within_a_relative_bound_only_near_the_end_of_the_range():
    assert compare("copy", [3.4e38], [np.inf], rule="rel:1e-3").passed
    assert compare("copy", [3.39e38], [np.inf], rule="rel:1e-3").failed
    assert compare("copy", [3.4e38], [-np.inf], rule="rel:1e-3").failed
    assert compare("copy", [np.inf], [3.4e38], rule="rel:0.5").failed


@pytest.mark.parametrize(
    "rule", ["rel:", "rel:-1", "rel:nan", "abs:1,abs:2", "ulp:1,", "ulp:1,re:1"]
)
def test_a_bad_budget_is_refused(rule):
    with pytest.raises(InputError, match="write ulp:N, rel:R or abs:E"):
        compare("exp", [0.0], [1.0], rule=rule)


def test_inference_is_offered_only_for_the_default_rule_and_if_every_output_would_pass():
    assert noted(compare("tanh", [1e-8], [0.0]), "inference")
    assert not noted(compare("tanh", [1e-8], [0.0], rule="ulp:4"), "inference")
    assert not noted(compare("tanh", [1e-8], [1e-8]), "inference")
    # In f16, 4 ULP can be more than inference allows, so an output that passes may not.
    report = compare("sqrt", np.float16([1e-6, 1.25**2]), np.float16([0, 1.25 + 3 * 2.0**-10]))
    assert report.failed == 1
    assert not noted(report, "inference")


@pytest.mark.parametrize("rule", [None, "ulp:16", "inference", "vulkan", "monotonic"])
def test_a_result_outside_the_range_gets_a_note_under_any_rule(rule):
    report = compare("tanh", [-20.0, 0.0, 20.0], [-1.0000001, 0.0, 1.0000001], rule=rule)
    assert report.passed
    assert report.notes == (
        "2 results are outside the range of tanh, [-1, 1]; the farthest is "
        "tanh(-20) = -1.0000001 (0xbf800001).",
    )


def test_a_right_result_gets_no_note_on_its_range():
    assert not compare("atan", [np.inf], [np.pi / 2]).notes
    assert not compare("rsqrt", [-0.0], [-np.inf]).notes
    assert not noted(compare("sqrt", [-1.0], [-1.0]), "range")


def test_a_sweep_notes_what_its_cases_show():
    def model(fp, x):
        return np.where(x > 9, F(1.0000001), F(0))

    report = refimpl.sweep("tanh", model=model, range="9.5:9.6", jobs=1)
    assert report.passed
    assert noted(report, "outside the range of tanh")
    assert noted(refimpl.sweep("tanh", model=model, range="1e-8:1.01e-8", jobs=1), "inference")
    assert not noted(refimpl.sweep("tanh", model=model, range="1:1.01", jobs=1), "inference")
