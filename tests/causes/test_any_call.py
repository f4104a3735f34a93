"""Faults of two-input ops, conversions and formulas, in kernels written with NumPy."""

import functools
import json
import math

import ml_dtypes
import numpy as np
import pytest
from scipy.special import erf, expit

import refimpl

F2, F4, F8, BF16 = np.float16, np.float32, np.float64, ml_dtypes.bfloat16
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def to(out, dtype="f32", **params):
    return {"dtype": dtype, "out_dtype": out, "params": params}


def flush(x):
    return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal, x * 0, x)


def away(x):
    return np.trunc(F8(x) + np.copysign(0.5, x))


def to_i8(x):
    return np.clip(np.nan_to_num(x), -128, 127).astype(np.int8)


def top_half(x, added):
    return ((x.view(np.uint32) + added) >> 16).astype(np.uint16).view(BF16)


def to_nearest(x):
    return 0x7FFF + (x.view(np.uint32) >> 16 & 1)


def keeping_nans(x, result):
    return np.where(np.isnan(x), x.astype(result.dtype), result)


def silu(x):
    return np.where(x == -np.inf, -0.0, F8(x) * expit(F8(x)))


def ieee_remainder(a, b):
    def one(p, q):
        return math.remainder(p, q) if math.isfinite(p) and q else math.nan

    return np.array(list(map(one, a.tolist(), b.tolist())))


def wide(function):
    """A built-in that is right to the last bit, or nearly."""
    return lambda *operands: function(*map(F8, operands)).astype(operands[0].dtype)


Q = to("i8", scale=0.1, zero_point=3)
S = F4(0.1)

# The op, its options, the kernel, the best explanation's kind, and words of its name.
FAULTS = [
    ("hardsigmoid", {}, lambda x: np.clip(F4(0.2) * x + F4(0.5), 0, 1), "other-op", "ONNX"),
    ("cast", to("f16", "f64"), lambda x: F2(F4(x)), "double-rounding", "f32 first"),
    ("cast", to("f8e4m3"), lambda x: F2(x).astype(E4M3), "double-rounding", "f16 first"),
    ("cast", to("f8e5m2"), lambda x: x.astype(BF16).astype(E5M2), "double-rounding", "bf16 first"),
    ("cast", to("bf16", "i32"), lambda x: F4(x).astype(BF16), "double-rounding", "f32 first"),
    ("fma", {}, lambda a, b, c: F8(a) * b + c, "double-rounding", "f64 first"),
    ("cast", to("bf16"), lambda x: top_half(x, 0), "rounding-mode", "truncation"),
    ("cast", to("f16", rounding="rtz"), F2, "rounding-mode", "to nearest, not toward zero"),
    ("cast", to("i8"), lambda x: to_i8(np.trunc(x)), "rounding-mode", "truncation"),
    ("cast", to("i8"), lambda x: to_i8(np.trunc(x + F4(0.5))), "rounding-mode", "negative values"),
    ("exp", {"dtype": "bf16", "rule": "ulp:0.5"}, lambda x: top_half(np.exp(F4(x)), 0),
     "rounding-mode", "truncation"),
    ("cast", to("bf16"), lambda x: keeping_nans(x, top_half(x, 0x8000)), "tie-rule", "away from"),
    ("cast", to("i8"), lambda x: to_i8(np.floor(x + F4(0.5))), "tie-rule", "floor(x + 0.5)"),
    ("cast", to("i8"), lambda x: to_i8(np.copysign(np.ceil(np.abs(F8(x)) - 0.5), x)), "tie-rule",
     "toward zero"),
    ("quantize", Q, lambda x: to_i8(away(x / S) + 3), "tie-rule", "away from zero"),
    ("quantize", Q, lambda x: to_i8(np.rint(x / S + F4(3))), "tie-rule", "zero point is added"),
    ("quantize", Q, lambda x: to_i8(np.rint(x * (1 / S)) + 3), "division-by-reciprocal", "1 / sc"),
    ("quantize", Q, lambda x: to_i8(away(x * (1 / S)) + 3), "tie-rule", "also it multiplies"),
    ("quantize", Q | {"dtype": "f16"}, lambda x: to_i8(np.rint(F4(x) / F4(F2(0.1))) + 3),
     "wide-arithmetic", "in f32, not in f16"),
    ("quantize", Q, lambda x: np.int32(np.rint(x / S) + 3).astype(np.int8), "saturation", "wrap"),
    ("quantize", Q, lambda x: np.maximum(to_i8(np.rint(x / S) + 3), -127), "saturation", "-127"),
    ("cast", to("i8", "i32", saturate=True), lambda x: x.astype(np.int8), "saturation", "wrap"),
    ("cast", to("f16", saturate=True), F2, "saturation", "become infinite"),
    ("cast", to("f8e4m3", saturate=True), lambda x: x.astype(E4M3), "saturation", "become NaN"),
    ("cast", to("f8e5m2", saturate=True),
     lambda x: np.where(np.isinf(x), x, x.clip(-57344, 57344)).astype(E5M2),
     "saturation", "infinities only"),
    ("cast", to("f8e4m3"), lambda x: x.clip(-448, 448).astype(E4M3), "saturation", "not asked"),
    ("add", {"dtype": "i8"}, lambda a, b: to_i8(F4(a) + b), "saturation", "do not wrap"),
    ("cast", to("bf16"), lambda x: top_half(x, to_nearest(x)), "nan-assumed-absent", "carry"),
    ("cast", to("f8e4m3", saturate=True), lambda x: np.fmax(np.fmin(x, 448), -448).astype(E4M3),
     "nan-assumed-absent", "gives a number"),
    ("minimum", {}, lambda a, b: refimpl.evaluate("fmin", a, b), "nan-assumed-absent", "other op"),
    ("maximum", {}, lambda a, b: np.where(a > b, a, b), "nan-assumed-absent", "the result is b"),
    ("fmax", {}, lambda a, b: refimpl.evaluate("maximum", a, b), "nan-assumed-absent", "through"),
    ("relu", {}, lambda x: np.where(x >= 0, x, 0), "nan-assumed-absent", "gives a number"),
    ("relu(a) * b", {}, lambda a, b: np.where(a >= 0, a, 0) * b, "nan-assumed-absent", "NaN in a"),
    ("minimum", {}, lambda a, b: np.where((b < a) | np.isnan(b), b, a), "zero-sign", "returns a"),
    ("maximum", {"dtype": "f16"}, lambda a, b: np.where((a > b) | np.isnan(a), a, b), "zero-sign",
     "returns b"),
    ("floor_mod", {}, np.fmod, "remainder-sign", "a's sign"),
    ("fmod", {}, np.mod, "remainder-sign", "b's sign"),
    ("fmod", {}, lambda a, b: a - b * np.floor(a / b), "remainder-sign", "b's sign"),
    ("fmod", {}, ieee_remainder, "remainder-sign", "IEEE"),
    ("fmod", {}, lambda a, b: a - b * np.trunc(a / b), "cancellation", "trunc(a / b)"),
    ("sub", {}, lambda a, b: b - a, "swapped-operands", "a and b"),
    ("sub", {"dtype": "i16"}, lambda a, b: b - a, "swapped-operands", "a and b"),
    ("div", {"dtype": "f8e5m2"}, lambda a, b: F4(b) / F4(a), "swapped-operands", "a and b"),
    ("atan2", {}, lambda a, b: np.arctan2(b, a), "swapped-operands", "a and b"),
    ("pow", {"dtype": "f16"}, lambda a, b: F4(b) ** F4(a), "swapped-operands", "a and b"),
    ("fma", {}, lambda a, b, c: F8(a) * c + b, "swapped-operands", "b and c"),
    ("silu(a) * b", {}, lambda a, b: b / (1 + np.exp(-b)) * a, "swapped-operands", "a and b"),
    ("mul", {}, lambda a, b: a * a, "wrong-operand", "a in place of b"),
    ("add", {}, np.subtract, "other-op", "sub"),
    ("add", {}, lambda a, b: a, "never-written", "the operand a"),
    ("gelu", {}, lambda x: silu(1.702 * F8(x)) / 1.702, "other-op", "gelu_quick"),
    ("silu", {"dtype": "f16"}, lambda x: refimpl.evaluate("hardswish", x), "other-op", "hardswish"),
    ("softplus", {"dtype": "f8e4m3"}, lambda x: np.maximum(F4(x), 0), "other-op", "relu"),
    ("div", {"rule": "ulp:0.5"}, lambda a, b: a * (1 / b), "division-by-reciprocal", "1 / b"),
    ("div", {"rule": "ulp:2.5"}, lambda a, b: a * (1 / b), "division-by-reciprocal", "div as"),
    ("fma", {}, lambda a, b, c: a * b + c, "unfused", "a * b + c"),
    ("hypot", {}, lambda a, b: np.sqrt(a * a + b * b), "overflow", "underflows"),
    ("pow", {"rule": "ulp:16"}, lambda a, b: wide(np.exp2)(b * wide(np.log2)(np.abs(a))),
     "lost-sign", "abs(a)"),
    ("atan2", {}, lambda a, b: np.arctan(a / b), "lost-sign", "atan(a / b)"),
    ("mul", {}, lambda a, b: flush(flush(a) * flush(b)), "subnormals", "operands and results"),
    ("cast", to("f16"), lambda x: flush(F2(x)), "subnormals", "results"),
    ("cast", to("f32", "f16"), flush, "subnormals", "operands"),
    ("add", {}, lambda a, b: F2(a) + F2(b), "narrow-arithmetic", "computes in f16"),
    ("exp", to("f32", "f16"), wide(np.exp), "narrow-arithmetic", "f16"),
    ("dequantize", to("f32", "u8", scale=0.5, zero_point=3), lambda x: (F4(x.view("i1")) - 3) / 2,
     "signedness", "read as i8"),
    ("leaky_relu", {"params": {"alpha": 0.2}}, lambda x: np.where(x > 0, x, x * F4(0.01)),
     "wrong-parameter", "alpha is 0.01 (the default), not 0.2"),
    ("elu", {}, lambda x: np.where(x > 0, x, F4(1.67) * np.expm1(x)), "wrong-parameter", "is 1.67"),
    ("clamp", {"params": {"lo": 0, "hi": 6}}, lambda x: x.clip(0, 8), "wrong-parameter", "hi is 8"),
    ("quantize", Q, lambda x: to_i8(np.rint(x / S)), "wrong-parameter", "zero_point is 0, not 3"),
    ("quantize", Q, lambda x: to_i8(np.rint(x / F4(10)) + 3), "wrong-parameter", "scale is 10"),
    ("cap * tanh(x / cap)", {"params": {"cap": 30}}, lambda x: 50 * np.tanh(x / 50),
     "wrong-parameter", "cap is 50"),
    ("x * (1 + erf(x / sqrt(2))) / 2", {}, lambda x: x * (1 + wide(erf)(x / F4(2**0.5))) / 2,
     "cancellation", "as written"),
    ("sqrt(a * a + b * b)", {}, lambda a, b: np.sqrt(a * a + b * b), "overflow", "as written"),
    ("exp(a * b)", {}, lambda a, b: wide(np.exp)(a * b), "magnified-rounding", "as written"),
    ("a * b * c", {"rule": "ulp:0.5", "range": "0.001:1000"}, lambda a, b, c: a * b * c,
     "rounded-steps", "as written"),
    ("sigmoid(a) * b", {}, lambda a, b: np.exp(a) / (1 + np.exp(a)) * b, "overflow", "E / (1 + E)"),
    ("swiglu", {}, lambda a, b: np.where(a < -12, 0, silu(a)) * b, "cut-off", "is 0 for a < -12"),
    ("mish", to("f16"), lambda x: np.where(x < -5, 0, x * np.tanh(np.logaddexp(0, F8(x)))),
     "cut-off", "0 for x < -5"),
]  # fmt: skip


@functools.cache
def generated(op, count, options):
    return refimpl.generate(op, count=count, **json.loads(options))


def explained(op, options, kernel, count=2047, **more):
    own = dict(options)
    more |= {"rule": own.pop("rule")} if "rule" in own else {}
    vectors = generated(op, count, json.dumps(own))
    with np.errstate(all="ignore"):
        output = kernel(*vectors.inputs).astype(vectors.expected.dtype)
    return refimpl.explain(vectors, output, **more)


@pytest.mark.parametrize(
    ("op", "options", "kernel", "kind", "words"), FAULTS, ids=[f"{r[0]}: {r[4]}" for r in FAULTS]
)
def test_a_fault_is_named(op, options, kernel, kind, words):
    report = explained(op, options, kernel)
    assert report.failed
    best = [each for each in report.explanations if each.rank == 1 and each.kind != "model"]
    assert {each.kind for each in best} == {kind}
    assert any(words in each.name for each in best), [each.name for each in best]
    assert all(each.fix and "reproduces" in each.evidence for each in best)


def kinds_of(report):
    return [each.kind for each in report.explanations]


def test_each_of_two_faults_is_named():
    def kernel(x):
        return np.where(np.abs(x) < 2**-14, x * 0, x.clip(-65504, 65504))

    assert set(kinds_of(explained("cast", to("f16"), kernel))) == {"subnormals", "saturation"}


def test_a_swapped_comparison_is_also_the_other_one():
    report = explained("less", {}, lambda a, b: b < a)
    assert kinds_of(report) == ["other-op", "swapped-operands"]
    assert report.explanations[1].rank == 1


def test_ties_at_every_other_element_are_no_bad_lane():
    x = np.arange(-100, 100, 0.5, dtype=F4)
    report = refimpl.explain("cast", x, to_i8(away(x)), out_dtype="i8")
    assert kinds_of(report) == ["tie-rule"]


def test_what_a_kernel_does_outside_the_range_is_no_evidence():
    def kernel(a, b):
        return np.where((np.abs(a) <= 100) & (np.abs(b) <= 100), b - a, 7)

    assert kinds_of(explained("sub", {}, kernel)) == []
    assert kinds_of(explained("sub", {}, kernel, range="-100:100")) == ["swapped-operands"]


def test_a_follow_up_keeps_the_range(tmp_path):
    def kernel(a, b):
        return np.where((np.abs(a) <= 100) & (np.abs(b) <= 100) & (a != 1), a - b, 7)

    explained("sub", {}, kernel, count=511, range="-100:100", follow_up=tmp_path / "set")
    more = refimpl.load_set(tmp_path / "set")
    with np.errstate(all="ignore"):
        report = refimpl.diff(more, kernel(*more.inputs))
    a, b = more.inputs
    assert report.failed == np.count_nonzero((a == 1) & (np.abs(b) <= 100) & (b != -6))


def test_a_rule_that_pins_no_value_gives_no_cause():
    def kernel(x):
        return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)

    report = explained("tanh", {"rule": "in-range"}, kernel)
    assert report.failed
    assert kinds_of(report) == []


@pytest.mark.parametrize(
    ("op", "options", "kernel", "words"),
    [
        ("cast", to("i8"), lambda x: to_i8(away(x)), "away from zero"),
        ("quantize", Q | {"params": {"scale": 2, "zero_point": 4}},
         lambda x: to_i8(away(x / 2) + 4), "away from zero"),
    ],
)  # fmt: skip
def test_a_follow_up_tells_tie_rules_apart(tmp_path, op, options, kernel, words):
    x = np.arange(0.5, 60, 0.5, dtype=F4)
    report = refimpl.explain(op, x, kernel(x), follow_up=tmp_path / "set", **options)
    assert len([each for each in report.explanations if each.rank == 1]) > 1
    more = refimpl.load_set(tmp_path / "set")
    (found,) = refimpl.explain(more, kernel(*more.inputs)).explanations
    assert words in found.name


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("fma", {"dtype": "f64"}),
        ("pow", {"dtype": "f8e4m3"}),
        ("maximum", {"dtype": "u8"}),
        ("add", to("f32", "i16")),
        ("less", to("f16", "f8e5m2")),
        ("tanh", to("i8", "bf16")),
        ("clamp", {"dtype": "i8", "params": {"lo": 0, "hi": 6}}),
        ("cast", to("u8", "f64", saturate=True)),
        ("quantize", to("f8e4m3", "bf16", scale=3, zero_point=0)),
        ("dequantize", to("f16", "f8e5m2", scale=3, zero_point=0)),
        ("bf16(a / k) == b", {"params": {"k": 3}}),
        ("a * k + b", {"dtype": "i32", "params": {"k": 3}}),
    ],
)
def test_any_call_gets_a_follow_up_around_its_failures(tmp_path, op, options):
    vectors, rng = refimpl.generate(op, count=511, **options), np.random.default_rng(0)
    output = rng.permutation(vectors.expected)
    report = refimpl.explain(vectors, output, follow_up=tmp_path / "set")
    assert (report.passed, report.explanations) == (False, ())
    more = refimpl.load_set(tmp_path / "set")
    assert more.inputs[0].size > 4096
    assert refimpl.diff(more, more.expected).passed
    assert (more.inputs[0].dtype, more.expected.dtype) == (vectors.inputs[0].dtype, output.dtype)


@np.errstate(all="ignore")
def test_mish_by_log1p_underflows_and_does_not_cancel():
    vectors = refimpl.generate("mish", count=8000, range="finite")
    (x,) = vectors.inputs
    report = refimpl.diff(vectors, x * np.tanh(np.log1p(np.exp(x))), explain=True)
    assert [each.kind for each in report.explanations][:1] == ["underflow"]


@pytest.mark.parametrize(("op", "scale"), [("x * x * x", 1), ("x * x * x * 3", 3)])
def test_rounded_steps_are_not_blamed_for_what_flushing_does(op, scale):
    x = np.geomspace(1e-15, 9, 2000, dtype=np.float32)
    x = np.random.default_rng(0).permutation(x)
    y = x * x * x
    y = np.where(y < np.finfo(np.float32).tiny, np.float32(0), y) * np.float32(scale)
    report = refimpl.explain(op, x, y)
    assert report.failed
    assert [each.kind for each in report.explanations] == ["subnormals"]
