"""Each rule on outputs that just pass and just fail."""

import math

import numpy as np
import pytest

from judging import judge_outcome
from refimpl import Arithmetic, InputError, Layout, compare, evaluate
from refimpl.formats import F16, F32, F64, format_of
from refimpl.judge import Conditions
from refimpl.ops import OPS, Call
from refimpl.outcome import DeviceInfo, Outcome
from support import shared

NAN, INF = math.nan, math.inf


def verdict(op, x, y, rule, dtype="f32", **options):
    """pass, unjudged, or the kind of failure, for one element."""
    inputs = tuple([each] for each in x) if isinstance(x, tuple) else [x]
    report = compare(op, inputs, [y], rule=rule, dtype=dtype, **options)
    if report.unjudged:
        assert not report.passed
        return "unjudged"
    return "pass" if report.passed else report.rules[rule].worst[0].kind


def edges(op, x, rule, fmt, **options):
    """How far below and above the true value the last accepted outputs lie, in ULP."""
    x = np.array([x], fmt.dtype)
    centre = int(fmt.rank(evaluate(op, x))[0])

    def report(steps):
        return compare(op, x, fmt.unrank([centre + steps]), rule=rule, **options)

    found = []
    for direction in (-1, 1):
        good, bad = 0, 1
        while report(direction * bad).passed:
            good, bad = bad, 2 * bad
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if report(direction * middle).passed else (good, middle)
        found.append(report(direction * good).max_ulp)
    return found


@pytest.mark.parametrize(
    ("rule", "op", "x", "fmt", "bound"),
    [
        ("ulp:2.5", "tanh", 1, F32, 2.5),
        ("ulp:7", "gelu", -3, F64, 7),
        ("ulp:1,abs:1e-6", "tanh", 1, F32, 1e-6 * 2**24),
        ("opencl", "tanh", 1, F32, 5),
        ("opencl", "tanh", 1, F16, 2),
        ("opencl", "tan", 1, F16, 2.5),
        ("opencl", "sin", 1e30, F32, 4),
        ("opencl", "log1p", 1, F64, 2),
        ("opencl", "exp", 1, F64, 3),
        ("opencl", "erf", 1, F32, 16),
        ("opencl", "erf", 1, F16, 4),
        ("opencl", "reciprocal", 3, F32, 2.5),
        ("opencl", "sqrt", 2, F32, 3),
        ("opencl-embedded", "sqrt", 2, F32, 4),
        ("opencl-embedded", "exp", 1, F32, 4),
        ("opencl-embedded", "tanh", 1, F16, 3),
        ("opencl-relaxed", "exp", 10.4, F32, 3 + 20),
        ("opencl-relaxed", "log", 1.9, F32, 2**-21 * 2**24),
        ("opencl-relaxed", "log", 3, F32, 3),
        ("opencl-relaxed", "sin", 1, F32, 2**-11 * 2**24),
        ("opencl-relaxed", "asin", 0.6, F32, 4096),
        ("opencl-relaxed", "tanh", 1, F32, 8192),
        ("opencl-relaxed", "rsqrt", 2, F32, 2),
        ("vulkan", "exp", 10.4, F32, 3 + 20.8),
        ("vulkan", "exp", 1, F16, 1 + 2),
        ("vulkan", "log", 3, F32, 3),
        ("vulkan", "cos", 1, F16, 2**-7 * 2**11),
        ("vulkan", "atan", 1, F32, 4096),
        ("vulkan", "atan", 1, F16, 5),
        ("vulkan", "rsqrt", 2, F32, 2),
        ("vulkan", "rsqrt", 2, F64, 2 * 2**29),
        ("vulkan", "square", 1.1, F32, 1),
    ],
)
def test_the_last_accepted_outputs_lie_at_the_bound(rule, op, x, fmt, bound):
    for distance in edges(op, x, rule, fmt):
        assert bound - 1 < distance <= bound


def test_correctly_rounded_means_one_answer():
    for op, fmt in (("square", F32), ("sqrt", F64), ("reciprocal", F64), ("floor", F16)):
        below, above = edges(op, 1.1, "opencl", fmt)
        assert below == above <= 0.5


def test_inherited_bounds_match_a_calculation_by_hand():
    # sinh near 0: three ULP of exp above 1, and three of exp below it, halved.
    assert verdict("sinh", 1e-5, 1e-5 + 2.6e-7, "vulkan") == "pass"
    assert verdict("sinh", 1e-5, 1e-5 - 2.8e-7, "vulkan") == "inaccurate"
    # sqrt(2) = 1 / r: r is off by 2 ULP of 2^-24, magnified twofold, and the division by 2.5.
    for distance in edges("sqrt", 2, "vulkan", F32):
        assert 3.5 < distance <= 4.5
    # tan(1): each of sin and cos is off by 2^-11, and the accepted interval is symmetric.
    reach = (math.sin(1) + 2**-11) / (math.cos(1) - 2**-11) - math.tan(1)
    assert edges("tan", 1, "vulkan", F32) == pytest.approx([reach * 2**23 + 2] * 2, abs=1)
    # The relaxed formula route is not symmetric, and reaches past 8192 ULP.
    below, above = edges("tan", 1, "opencl-relaxed", F32)
    assert 8192 < below < above - 10


@pytest.mark.parametrize(
    ("rule", "op", "x", "y", "expected"),
    [
        ("opencl", "tanh", INF, 1 - 2**-24, "special-value"),
        ("opencl", "tanh", 1e30, 1 - 2**-24, "pass"),
        ("opencl", "tanh", -0.0, 0.0, "zero-sign"),
        ("opencl", "exp", 0.0, 1 + 2**-23, "special-value"),
        ("opencl", "exp", -INF, -0.0, "zero-sign"),
        ("opencl", "log", 1.0, 1e-45, "special-value"),
        ("opencl", "log", -1.0, -INF, "missing-nan"),
        ("opencl", "log", 0.0, -3.4028235e38, "missing-infinity"),
        ("opencl", "atan", INF, 1.5707963, "special-value"),
        ("opencl", "acos", 0.0, 1.5707963, "pass"),
        ("opencl", "ceil", -0.5, 0.0, "zero-sign"),
        ("opencl", "sign", NAN, 0.0, "pass"),
        ("opencl", "log1p", -1e-45, 0.0, "pass"),
        ("opencl", "exp", -100.0, 0.0, "flushed"),
        ("opencl", "exp", 88.72283, INF, "unexpected-infinity"),
        ("opencl", "exp", 100.0, 3.4028235e38, "missing-infinity"),
        ("opencl", "reciprocal", 2.0**-128, 3.4028235e38, "pass"),
        ("opencl", "less", (NAN, 1.0), 1, "nan-operand"),
        ("opencl", "less", (0.0, 1.0), 255, "not-boolean"),
        ("opencl", "greater", (1e-40, 0.0), 0, "flushed"),
        ("opencl-relaxed", "tanh", -0.0, 0.0, "pass"),
        ("opencl-relaxed", "tanh", 100.0, NAN, "unjudged"),
        ("opencl-relaxed", "sin", 4.0, 0.0, "unjudged"),
        ("opencl-relaxed", "exp", 100.0, 0.0, "unjudged"),
        ("opencl-relaxed", "exp", -100.0, 0.0, "pass"),
        ("opencl-relaxed", "atanh", -0.5, 0.0, "inaccurate"),
        ("vulkan", "tanh", 88.0, NAN, "unexpected-nan"),
        ("vulkan", "tanh", 88.1, NAN, "unjudged"),
        ("vulkan", "tanh", INF, 0.0, "unjudged"),
        ("vulkan", "log", 1e-40, -88.02, "unjudged"),
        ("vulkan", "log", 1.0, 2**-21, "inaccurate"),
        ("vulkan", "log", 1.0, 2**-21 - 2**-45, "pass"),
        ("vulkan", "sin", 3.1415927, 9.0, "unjudged"),
        ("vulkan", "tan", 1.5706, 0.0, "unjudged"),
        ("vulkan", "reciprocal", 3e38, 1.0, "unjudged"),
        ("vulkan", "exp", 100.0, NAN, "unjudged"),
        ("vulkan", "ceil", 1e-40, 0.0, "pass"),
        ("vulkan", "round_away", 2.5, 2.0, "pass"),
        ("vulkan", "round_away", 2.5, 2.5, "inaccurate"),
        ("vulkan", "round_even", 2.5, 3.0, "inaccurate"),
        ("vulkan", "less", (NAN, 1.0), 1, "unjudged"),
        ("vulkan", "equal", (1e-40, 0.0), 1, "pass"),
        ("vulkan", "equal", (1e-40, 1.0), 1, "wrong-result"),
        ("ulp:0", "tanh", -0.0, 0.0, "pass"),
        ("ulp:1e9,abs:1e38", "exp", INF, 3.4028235e38, "missing-infinity"),
        ("ulp:1e9,abs:1e38", "exp", 1.0, NAN, "unexpected-nan"),
        ("ulp:4", "exp", NAN, 0.0, "missing-nan"),
        ("ulp:4", "tanh", INF, 1 - 2**-24, "pass"),
        ("bits", "tanh", -0.0, 0.0, "zero-sign"),
        ("bits", "tanh", NAN, -NAN, "pass"),
        ("bits", "tanh", 1e-40, 0.0, "flushed"),
    ],
)
def test_special_cases(rule, op, x, y, expected):
    assert verdict(op, x, y, rule) == expected


@pytest.mark.parametrize("rule", ["opencl", "ulp:3"])
def test_allow_flush_accepts_flushing_and_nothing_else(rule):
    for op, x, y in [("exp", -100.0, -0.0), ("log", 1e-40, -INF), ("reciprocal", 1e-38, -INF)]:
        assert verdict(op, x, y, rule) == "flushed"
        assert verdict(op, x, y, rule, allow_flush=True) == "pass"
    assert verdict("exp", -87.0, 0.0, rule, allow_flush=True) == "inaccurate"
    assert verdict("log", 1e-40, -88.0, rule, allow_flush=True) == "inaccurate"
    assert compare("exp", [-100, -102.5, 0], [0, 0, 1], rule=rule, allow_flush=True).max_ulp == 0


def test_bits_has_no_leniency_but_nan():
    assert verdict("tanh", 1e-40, 0.0, "bits", allow_flush=True) == "flushed"
    assert verdict("tanh", NAN, -NAN, "bits", strict_nan=True) == "nan-bits"
    nans = F32.from_bits([0xFF800001, 0x7FC00123, 0xFF800000])
    for op in ("tanh", "gelu", "abs", "log"):
        assert compare(op, nans, evaluate(op, nans), rule="bits", strict_nan=True).passed


def test_a_narrow_storage_type_allows_only_the_stored_f32_results():
    x = np.arange(0x3000, 0x4400, dtype=np.uint16).view(np.float16)
    y = np.tanh(x.astype(np.float32)).astype(np.float16)
    above = F16.unrank(F16.rank(y) + 1)
    assert compare("tanh", x, y, rule="opencl", compute="f32").passed
    assert compare("tanh", x, above, rule="opencl").failed < 0.01 * x.size
    assert compare("tanh", x, above, rule="opencl", compute="f32").failed > 0.99 * x.size
    truncated = Arithmetic().convert(np.exp(x.astype(np.float32)), F16, "rtz")
    assert compare("exp", x, truncated, rule="vulkan", compute="f32").passed
    assert not compare("exp", x, truncated, rule="opencl", compute="f32").passed


def on_device(op, x, y, **properties):
    x, y = np.float32([x]), np.float32([y])
    device = DeviceInfo(**{"api": "opencl", "name": "mock", **properties})
    fmt = format_of(x)
    conditions = Conditions(call=Call(OPS[op], fmt), device=device)
    report = judge_outcome(conditions, Layout([1]), [x], Outcome(y))
    return next(iter(report.rules)), report.passed


def test_the_default_rule_follows_the_device_and_the_build_options():
    assert on_device("exp", -100, 0) == ("opencl", False)
    assert on_device("exp", -100, 0, flushes=("f32",)) == ("opencl", True)
    assert on_device("exp", -100, 0, flushes=("f16",)) == ("opencl", False)
    assert on_device("exp", -100, 0, build_options=("-cl-denorms-are-zero",)) == ("opencl", True)
    assert on_device("exp", 0, 1, embedded=True) == ("opencl-embedded", True)
    assert on_device("exp", 0, 1, build_options=("-cl-fast-relaxed-math",))[0] == "opencl-relaxed"
    assert on_device("exp", 0, 1, api="vulkan") == ("vulkan", True)
    assert on_device("exp", 0, 1, kernel="mine.cl") == ("ulp:4", True)
    assert on_device("floor", 0, 0, kernel="mine.cl") == ("ulp:0", True)
    assert on_device("gelu", 0, 0) == ("ulp:4", True)
    assert on_device("sqrt", 2, 1.4142137)[1]
    assert not on_device(
        "sqrt", 2, 1.4142137, build_options=("-cl-fp32-correctly-rounded-divide-sqrt",)
    )[1]
    truncated = float(Arithmetic().convert(np.float64(np.float32(1.6)) ** 2, F32, "rtz"))
    assert not on_device("square", 1.6, truncated)[1]
    assert on_device("square", 1.6, truncated, truncates=("f32",))[1]


@pytest.mark.parametrize("name", ["h200-vulkan", "lavapipe-vulkan", "h200-opencl"])
def test_real_drivers_pass_their_own_rule_and_fail_it_once_damaged(name):
    data = dict(np.load(shared(f"data/devices/{name}.npz")))
    x = data.pop("x")
    for key, y in data.items():
        op, _, relaxed = key.partition(".")
        rule = "opencl-relaxed" if relaxed else name.partition("-")[2]
        report = compare(op, x, y, rule=rule, dtype="f32")
        assert report.passed, key
        assert report.checked > 1800
        assert compare(op, x, y ^ 1 << 15, rule=rule, dtype="f32").failed > 500, key


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("log10", {"rule": "vulkan"}, "no bound for log10.*It has: abs"),
        ("tanh", {"rule": "vulkan", "dtype": "f64"}, "in f16, f32, not in f64"),
        ("tanh", {"rule": "opencl", "dtype": "bf16"}, "not bf16"),
        ("tanh", {"rule": "opencI"}, "Did you mean 'opencl'"),
        ("tanh", {"rule": []}, "empty"),
        *(
            ("tanh", {"rule": text}, "write ulp:N")
            for text in ("ulp", "ulp:-1", "ulp:nan", "ulp:1,2")
        ),
    ],
)
def test_unusable_rules_are_refused(op, options, message):
    with pytest.raises(InputError, match=message):
        compare(op, [1.0], [1.0], **options)
