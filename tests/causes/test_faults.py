"""Each kind of fault, as a compiled kernel on the default inputs, and its corrected twin."""

from pathlib import Path

import pytest

import refimpl
from devices import LAVAPIPE, POCL, RUSTICL

KERNELS = Path(__file__).with_name("faults.cl")

# The op, the faulty function, its twin, the kind, words of the name, and the rule for both.
ROWS = [
    # OpenCL allows 3 ULP in expm1, which M / (M + 2) at most doubles, 0.5 in the sum and 2.5 in
    # the division.
    ("tanh", "tanh_by_exp", "tanh_by_expm1", "overflow", "(E - 1) / (E + 1)", "ulp:9"),
    # 2u takes five roundings and two rounded constants, each up to 2^-24 of it, and exp turns that
    # into |2u| <= 88 times as many ULP. Beyond, exp is subnormal: 11 times its 3 ULP is 5e-44.
    ("gelu_tanh", "gelu_by_exp", "gelu_by_sigmoid", "overflow", "exp(2u)", "ulp:640,abs:1e-43"),
    # Likewise erfc magnifies two roundings by 2z^2 <= 180, and may itself be 16 ULP off.
    ("gelu", "gelu_by_erf", "gelu_by_erfc", "cancellation", "erf", "ulp:400,abs:2e-43"),
    # Near zero E - 1 keeps E's absolute error, 2 ULP of 1, which the division halves.
    ("tanh", "tanh_wrapping", "tanh_guarded", "exponent-wrap", "unguarded", "ulp:8,abs:2.4e-7"),
    # OpenCL's own bound for expm1.
    ("expm1", "expm1_by_exp", "expm1", "cancellation", "exp(x) - 1", "ulp:3"),
    # log1p's 2 ULP, and up to 8 in its argument from a sqrt, a division and four roundings.
    ("asinh", "asinh_by_log", "asinh_by_log1p", "cancellation", "log(x + sqrt", "ulp:10"),
    # The built-in's 4 ULP; the polynomial and its reduction are good to 2^-22 below 100.
    ("sin", "sin_by_three_pieces", "sin_by_enough_pieces", "range-reduction", "pi",
     "ulp:4,abs:2.4e-7"),
    # rsqrt's 2 ULP, doubled if the product lands at the top of a binade, and one rounding.
    ("sqrt", "sqrt_by_rsqrt", "sqrt_guarded", "estimate-times-operand", "x * rsqrt(x)", "ulp:4.5"),
    # Rounding is exact.
    ("round_even", "round", "rint", "tie-rule", "away from zero", "ulp:0"),
    ("round_away", "rint", "round", "tie-rule", "to even", "ulp:0"),
    # OpenCL's own bounds for exp and log.
    ("exp", "exp_stored_as_half", "exp", "narrow-arithmetic", "rounded to f16", "ulp:3"),
    ("log", "log_of_bfloat", "log", "narrow-arithmetic", "inputs are truncated to bf16", "ulp:3"),
]  # fmt: skip


def run(op, function, device=POCL, **options):
    return refimpl.run(
        op, device=device, kernel=KERNELS, defines=[f"F={function}"], explain=True, **options
    )


def best(report):
    """The best explanation, having checked that its ties are of one kind."""
    assert not report.passed
    assert report.explanations, "unexplained"
    first = report.explanations[0]
    assert {each.kind for each in report.explanations if each.rank == 1} == {first.kind}
    assert "contradicts no passing value" in first.evidence
    assert first.fix
    return first


@pytest.mark.parametrize(
    ("op", "faulty", "twin", "kind", "words", "rule"), ROWS, ids=[row[1] for row in ROWS]
)
def test_a_fault_is_explained_and_its_twin_passes(op, faulty, twin, kind, words, rule):
    report = run(op, faulty, rule=rule)
    cause = best(report)
    assert (cause.kind, report.faults) == (kind, ())
    assert words in cause.name
    assert run(op, twin, rule=rule).passed


def test_the_evidence_counts_failures_and_locates_an_overflow():
    report = run("tanh", "tanh_by_exp")
    cause = best(report)
    assert f"reproduces {report.failed:,} of {report.failed:,} failures" in cause.evidence
    assert "from x = 44.36142" in cause.evidence
    assert "also cancellation" in cause.name
    assert cause.matches == report.checked
    assert "from x = 10.06096" in best(run("gelu_tanh", "gelu_by_exp")).evidence


def test_softplus_overflows_in_f16():
    # The twin is good to far below an f16 ULP, so what is left is the store, which may truncate.
    options = {"device": LAVAPIPE, "dtype": "f16", "rule": "ulp:2", "allow_flush": True}
    cause = best(refimpl.run("softplus", expr="log(exp(x) + 1.0hf)", explain=True, **options))
    assert cause.kind == "overflow"
    assert "from x = 11.09" in cause.evidence
    e = "exp(-abs(float(x)))"
    twin = f"float16_t(max(float(x), 0.0) + ({e} < 1e-2 ? {e} - 0.5 * {e} * {e} : log(1.0 + {e})))"
    assert refimpl.run("softplus", expr=twin, **options).passed


@pytest.mark.parametrize(
    ("op", "function", "words"), [("square", "square", "results"), ("sqrt", "sqrt", "operands")]
)
def test_flushing(op, function, words):
    # One product is correctly rounded, and OpenCL allows sqrt 3 ULP.
    rule = "ulp:0" if op == "square" else "ulp:3"
    cause = best(run(op, function, rule=rule, build_options="-cl-denorms-are-zero"))
    assert cause.kind == "subnormals"
    assert cause.name.endswith(f": {words}")
    assert run(op, function, rule=rule).passed


@pytest.mark.parametrize(
    ("op", "faulty", "twin"),
    [("greater_equal", "!(a < b)", "a >= b"), ("not_equal", "a < b || a > b", "a != b")],
)
def test_nan_assumed_absent(op, faulty, twin):
    # A comparison has one right answer, so the rule is bits.
    cause = best(refimpl.run(op, device=POCL, expr=faulty, explain=True))
    assert (cause.kind, cause.exact) == ("nan-assumed-absent", True)
    assert faulty in cause.name
    assert refimpl.run(op, device=POCL, expr=twin).passed


@pytest.mark.parametrize(
    ("op", "function", "kind"),
    [
        ("tanh", "tanh_by_exp", "overflow"),
        ("exp", "exp_by_bits", "exponent-wrap"),
        ("tanh", "tanh_wrapping", "exponent-wrap"),
        ("sigmoid", "sigmoid_wrapping_above", "exponent-wrap"),
        ("tanh", "tanh_by_halves", "overflow"),
        ("expm1", "expm1_by_cube", "cancellation"),
        ("gelu", "gelu_by_sigmoid", "other-op"),
        ("gelu", "gelu_by_exp", "overflow"),
    ],
)
def test_variants_on_rusticl(op, function, kind):
    assert best(run(op, function, RUSTICL)).kind == kind


@pytest.mark.parametrize(
    ("op", "expr", "dtype", "kind"),
    [
        ("tanh", "(exp(x) - exp(-x)) / (exp(x) + exp(-x))", "f32", "overflow"),
        ("tanh", "(exp(x + x) - 1.0hf) / (exp(x + x) + 1.0hf)", "f16", "overflow"),
        ("sigmoid", "1.0 / (1.0 + exp(-x))", "f32", "overflow"),
        ("sinh", "0.5 * (exp(x) - exp(-x))", "f32", "cancellation"),
        ("log1p", "log(1.0 + x)", "f32", "cancellation"),
        ("cos", "cos(x - 6.2831853 * roundEven(x * 0.15915494))", "f32", "range-reduction"),
        ("round_even", "floor(x + 0.5hf)", "f16", "tie-rule"),
        ("log", "log2(x)", "f32", "other-op"),
    ],
)
def test_variants_on_lavapipe(op, expr, dtype, kind):
    report = refimpl.run(op, device=LAVAPIPE, expr=expr, dtype=dtype, count=8191, explain=True)
    assert best(report).kind == kind


def test_variants_in_vectors_and_other_types():
    options = {"device": POCL, "explain": True, "count": 4095}
    cause = best(refimpl.run("softplus", expr="log(exp(x) + 1.0f)", width=8, **options))
    assert cause.kind == "overflow"
    cause = best(refimpl.run("expm1", expr="exp(x) - 1.0", dtype="f64", **options))
    assert cause.kind == "cancellation"
    report = refimpl.run("sigmoid", expr="exp(x) / (1.0f + exp(x))", dtype="bf16", **options)
    assert best(report).kind == "overflow"


@pytest.mark.usefixtures("faulty_pocl")
def test_pocls_tanh_of_infinity_is_given_no_cause():
    report = refimpl.run("tanh", device=POCL, explain=True)
    assert report.failed
    assert (report.explanations, report.faults) == ((), ())
