"""Outputs exactly on a bound, or nearer to it than float64 can tell."""

import math
from dataclasses import replace

import numpy as np
import pytest

from judging import outcome, report_on
from refimpl import InputError, compare, evaluate
from refimpl.bits import as_uint
from refimpl.formats import F16, F32, F64
from refimpl.judge import Block, Code, Conditions, default_rule, get_rule
from refimpl.judge.rules.bounds import Ulps
from refimpl.judge.rules.inherited import Inherited
from refimpl.ops import OPS, Call, Formula

INF, LEAST_NORMAL = math.inf, 2.0**-126


def stepped(x, steps, fmt=F32):
    return float(fmt.unrank([int(fmt.rank(np.array([x], fmt.dtype))[0]) + steps])[0])


@pytest.mark.parametrize("rule", ["ulp:1", f"ulp:0,abs:{2.0**-20!r}"])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_bound_is_inclusive(rule, side):
    assert outcome("square", 3, stepped(9, side), rule) == "pass"
    assert outcome("square", 3, stepped(9, 2 * side), rule) == "inaccurate"


@pytest.mark.parametrize(("x", "fmt"), [(1.3e-20, F32), (1.3e-100, F64), (-1.3e-100, F64)])
def test_a_hair_beyond_the_bound_fails(x, fmt):
    # tanh(x) is a hair nearer to zero than x, and sinh(x) a hair farther.
    outward = 1 if x > 0 else -1
    gap = abs(stepped(x, 1, fmt) - stepped(x, 0, fmt))
    for rule in ("ulp:1", f"ulp:0,abs:{gap!r}"):
        for op, side in (("tanh", -outward), ("sinh", outward)):
            assert outcome(op, x, stepped(x, side, fmt), rule, fmt) == "pass"
            assert outcome(op, x, stepped(x, -side, fmt), rule, fmt) == "inaccurate"


@pytest.mark.parametrize("rule", ["ulp:1", f"ulp:0,abs:{2.0**-90!r}"])
@pytest.mark.parametrize("skew", [1 - 2.0**-49, 1 + 2.0**-49])
def test_an_estimate_may_err_anywhere_within_its_margin(rule, skew):
    op = replace(OPS["tanh"], estimate=lambda x: np.tanh(x) * skew)
    x = np.float32([1.3e-20] * 2)
    y = np.float32([stepped(1.3e-20, -1), stepped(1.3e-20, 1)])
    codes = get_rule(rule).assess(Block(Conditions(call=Call(op, F32)), [x], y))
    assert codes.tolist() == [Code.PASSED, Code.INACCURATE]


def test_a_true_value_too_small_to_subtract_still_counts():
    rule = f"ulp:0,abs:{2.0**-10!r}"
    assert outcome("neg", -1e-30, 2**-10, rule) == "pass"
    assert outcome("neg", -1e-30, -(2**-10), rule) == "inaccurate"


@pytest.mark.parametrize("x", [-800, -1e10, -1e300])
def test_an_underflow_is_above_zero_however_deep(x):
    assert outcome("exp", x, 3 * 5e-324, "opencl", F64) == "pass"
    assert outcome("exp", x, -3 * 5e-324, "opencl", F64) == "inaccurate"
    assert outcome("exp", x, -0.0, "opencl", F64) == "pass"
    assert outcome("sigmoid", x, -3 * 5e-324, "ulp:3", F64) == "inaccurate"


def test_an_exact_result_has_no_neighbours():
    for side in (-1, 1):
        assert outcome("square", 3, stepped(9, side), "vulkan") == "inaccurate"


def test_an_f64_error_on_an_asymptote_is_measured():
    x = np.float64([1e-9])
    assert compare("tanh", x, x).max_ulp == pytest.approx(1e-27 / 3 / math.ulp(1e-9))


def test_an_f64_error_just_under_a_power_of_two_is_measured():
    error = compare("tanh", np.float64([19.5]), np.float64([1])).max_ulp
    assert error == pytest.approx(2 * math.exp(-39) * 2**53)


@pytest.mark.parametrize("sign", [1, -1])
def test_only_what_may_be_subnormal_before_rounding_may_flush(sign):
    def flushing(op, rule):
        return outcome(op, sign * LEAST_NORMAL, 0, rule, allow_flush=True)

    assert flushing("tanh", "ulp:0") == "pass"
    assert flushing("neg", "ulp:0") == flushing("sinh", "ulp:0") == "inaccurate"
    assert flushing("neg", "ulp:0.5") == flushing("sinh", "opencl") == "pass"
    assert (
        outcome("neg", stepped(sign * LEAST_NORMAL, sign), 0, "ulp:1", allow_flush=True) != "pass"
    )


def test_a_flushed_operand_may_be_either_zero():
    for y in (INF, -INF):
        assert outcome("reciprocal", 1e-38, y, "opencl", allow_flush=True) == "pass"
        assert outcome("rsqrt", 1e-38, y, "opencl", allow_flush=True) == "pass"
    assert outcome("ceil", 1e-40, 0, "opencl") == "flushed"
    assert outcome("ceil", 1e-40, 2, "opencl") == "inaccurate"
    assert outcome("sqrt", 1e-40, 0, "opencl", build_options=("-cl-denorms-are-zero",)) == "pass"


def test_a_permitted_flush_inside_the_bound_is_no_measure_of_error():
    report = report_on("exp2", -148, 0, "opencl", flushes=("f32",))
    assert (report.rules["opencl"].permitted_flushes, report.max_ulp) == (1, None)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_of_a_formula_may_flush(sign):
    # atan2 may give zero, so the inherited bound reaches as far on the other side.
    assert outcome("asin", sign * 1e-40, sign * 1.9e-40, "vulkan") == "pass"
    assert outcome("asin", sign * 1e-40, sign * 2.1e-40, "vulkan") == "inaccurate"
    assert outcome("asin", sign * 1e-37, sign * 1.1e-37, "vulkan") == "inaccurate"


@np.errstate(all="ignore")
def ends(source, x):
    """The outcomes for one x, where division is exact for dividends in [1/16, 16]."""
    steps = dict.fromkeys(("div", "sqrt"), Ulps(0))
    bound = Inherited(source, Formula(source), steps, (2.0**-4, 16.0), symmetric=False)
    x = np.array([x], np.float64)
    low, high = (end.item() for end in bound.allowance([x], x, F32).span)
    return None if math.isnan(low) and math.isnan(high) else (low, high)


def test_the_steps_of_a_formula():
    for tiny, lost in ((1e-30, (1, 1 + 2**-23)), (-1e-30, (1 - 2**-24, 1))):
        assert ends("1 + x", tiny) == ends("x + 1", tiny) == lost
    assert ends("x + 2", 1) == (3, 3)
    assert ends("x * 1", LEAST_NORMAL) == (LEAST_NORMAL, LEAST_NORMAL)
    assert ends("x * 1", -LEAST_NORMAL) == (-LEAST_NORMAL, -LEAST_NORMAL)
    assert ends("either(x, -x) * 1", F32.largest) == (-F32.largest, F32.largest)
    assert ends("either(x, 1) * 2", F32.largest) is ends("either(x, 1) * 2", -F32.largest) is None
    assert ends("either(x, 16) / 2", 2**-4) == (2**-5, 8)
    assert ends("1 / either(x, -x)", 1) is ends("x / 1", 17) is None
    assert ends("either(x + 1, -x)", 3) == (-3, 4)


def test_formulas_end_where_their_steps_do():
    assert outcome("tanh", 42.9, 0, "opencl-relaxed") == "inaccurate"
    assert outcome("tanh", 43.1, 0, "opencl-relaxed") == "unjudged"  # exp(x) is over 2^62
    for x in (LEAST_NORMAL, F32.largest):
        assert outcome("rsqrt", x, 1, "vulkan", F64) == "inaccurate"
    for x in (LEAST_NORMAL / 2, F32.largest * 2):
        assert outcome("rsqrt", x, 1, "vulkan", F64) == "unjudged"


@pytest.mark.parametrize(
    ("op", "rule", "x", "inside", "outside"),
    [
        ("sin", "vulkan", 0.011, 60, 68),  # 2^-11 is 64 steps of f16 here
        ("expm1", "opencl-relaxed", 1e-6, 5, 9),  # three ULP of exp are six
        ("exp", "ulp:3", 0.5, 2, 4),  # a budget counts in the stored type
    ],
)
def test_a_bound_carries_over_to_a_narrower_stored_type(op, rule, x, inside, outside):
    nearest = evaluate(op, np.float16([x]))[0]
    for side in (-1, 1):
        assert outcome(op, x, stepped(nearest, side * inside, F16), rule, F16, F32) == "pass"
        assert outcome(op, x, stepped(nearest, side * outside, F16), rule, F16, F32) == "inaccurate"


def test_abs_and_neg_change_only_the_sign_of_a_nan():
    nans = F32.from_bits([0x7F800001, 0xFF800001])
    assert as_uint(evaluate("abs", nans)).tolist() == [0x7F800001, 0x7F800001]
    assert as_uint(evaluate("neg", nans)).tolist() == [0xFF800001, 0x7F800001]


def test_two_is_no_boolean():
    assert outcome("less", (0, 1), 2, "bits") == "not-boolean"


@pytest.mark.parametrize("rule", ["ulp:inf", "ulp:1,abs:inf"])
def test_an_infinite_budget_is_refused(rule):
    with pytest.raises(InputError, match="finite numbers"):
        get_rule(rule)


def test_bits_is_the_default_for_models_and_for_comparisons():
    def default(op, **options):
        return default_rule(Conditions(call=Call(OPS[op], F32)), **options)

    assert [default("less"), default("exp", model_bits=True), default("exp")] == [
        "bits",
        "bits",
        "ulp:4",
    ]


@pytest.mark.parametrize(
    ("op", "rule", "fmt", "text"),
    [
        ("floor", "opencl", F32, "exact, subnormals kept ("),
        ("square", "opencl", F32, "correctly rounded, subnormals kept ("),
        ("exp", "opencl", F16, "3 ULP in f32, then stored as f16, subnormals kept ("),
        ("exp", "opencl-relaxed", F32, "3 + floor(2|x|) ULP, subnormals may flush ("),
        ("sin", "vulkan", F32, "absolute error ≤ 2^-11 for x in [-pi, pi], "),
        ("log", "vulkan", F32, "absolute error < 2^-21 for x in [0.5, 2], else 3 ULP, "),
        ("reciprocal", "vulkan", F32, "2.5 ULP for |x| in [2^-126, 2^126], "),
        ("round_away", "vulkan", F32, "exact, ties either way, "),
        (
            "cosh",
            "opencl-relaxed",
            F32,
            "8192 ULP or inherited from (exp(x) + exp(-x)) / 2 for x in [-88, 88]",
        ),
        ("sqrt", "vulkan", F32, "inherited from 1 / inversesqrt(x), "),
        ("exp", "bits", F32, "the model's bits, any NaN matching any NaN"),
        ("exp", "ulp:2,abs:1e-6", F32, "within 2 ULP or within 1e-06"),
    ],
)
def test_a_report_states_the_bound_that_applied(op, rule, fmt, text):
    assert report_on(op, 1, 1, rule, fmt, F32).rules[rule].bound.startswith(text)
