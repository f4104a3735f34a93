"""The rules cuda and cuda-fast: the guide's tables by behaviour, and a GPU's worst results."""

import numpy as np
import pytest

from refimpl.formats import BF16, F16, F32, F64
from refimpl.judge import FIRST_FAILURE, Block, Code, Conditions, default_rule, get_rule
from refimpl.ops import OPS, Call, rounded
from refimpl.outcome import DeviceInfo

FAST = "--use_fast_math"
# fmt: off
GUIDE = {  # tables 17 and 18, in their order
    "add": (0, 0), "mul": (0, 0), "div": (0, 0), "reciprocal": (0, 0), "rsqrt": (2, 1),
    "sqrt": (0, 0), "cbrt": (1, 1), "hypot": (3, 2), "exp": (2, 1), "exp2": (2, 1), "exp10": (2, 1),
    "expm1": (1, 1), "log": (1, 1), "log2": (1, 1), "log10": (2, 1), "log1p": (1, 1), "sin": (2, 2),
    "cos": (2, 2), "tan": (4, 2), "asin": (2, 2), "acos": (2, 2), "atan": (2, 2), "atan2": (3, 2),
    "sinh": (3, 2), "cosh": (2, 1), "tanh": (2, 1), "asinh": (3, 3), "acosh": (4, 3),
    "atanh": (3, 2), "pow": (4, 2), "erf": (2, 2), "erfc": (4, 5), "fma": (0, 0), "fmod": (0, 0),
}
# fmt: on


def conditions_for(op, fmt=F32, options=""):
    device = DeviceInfo(api="cuda", name="", build_options=tuple(options.split()))
    return Conditions(call=Call(OPS[op], fmt), device=device)


def codes(op, xs, ys, fmt=F32, options="", rule="cuda"):
    inputs = [np.full(len(ys), x, fmt.dtype) for x in xs]
    block = Block(conditions_for(op, fmt, options), inputs, np.array(ys, fmt.dtype))
    return get_rule(rule).assess(block)


def steps_allowed(op, x=None, fmt=F32, **options):
    """How many floats pass on each side of the correctly rounded result."""
    xs = [x or (1.7 if op == "acosh" else 0.7), 1.3, 0.4][: OPS[op].arity]
    nearest = rounded(OPS[op], [np.array([x], fmt.dtype) for x in xs]).view(fmt.uint)
    ys = fmt.from_bits(nearest.astype(object) + np.arange(-99, 100))
    passed = np.flatnonzero(codes(op, xs, ys, fmt, **options) == Code.PASSED) - 99
    assert passed.tolist() == list(range(-passed[-1], passed[-1] + 1))
    return passed[-1]


@pytest.mark.parametrize("op", GUIDE)
def test_each_bound_counts_from_the_correctly_rounded_result(op):
    assert (steps_allowed(op), steps_allowed(op, fmt=F64)) == GUIDE[op]
    assert steps_allowed(op, fmt=F64, options=FAST) == GUIDE[op][1]
    assert steps_allowed(op, fmt=F16) == steps_allowed(op, fmt=BF16) == 0


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("-prec-div=false", (2, 1, 0)),
        ("--prec-sqrt false --prec-div=true", (0, 0, 1)),
        ("-use_fast_math", (2, 1, 1)),
        (f"--prec-sqrt=true {FAST}", (2, 1, 0)),
        ("-DX=--prec-div=false -ftz=true", (0, 0, 0)),
    ],
)
def test_build_options_loosen_division_and_roots(options, wanted):
    assert tuple(steps_allowed(x, options=options) for x in ("div", "reciprocal", "sqrt")) == wanted


@pytest.mark.parametrize(
    ("op", "x", "wanted"),
    [("exp", 10, 13), ("exp10", -3, 10), ("log", 9, 3), ("log2", 9, 2), ("log10", 9, 3)],
)
def test_fast_maths_has_the_intrinsics_bounds(op, x, wanted):
    assert steps_allowed(op, x, options=FAST) == steps_allowed(op, x, rule="cuda-fast") == wanted


@pytest.mark.parametrize(
    ("op", "options", "x", "y"),
    [
        ("erfc", "", 0x402DEEEE, 0x38FE7375),
        ("expm1", "", 0x4188538D, 0x4BBFF61E),
        ("cosh", "", 0x40DCDA96, 0x43F87C99),
        ("exp", FAST, 0x4234318E, 0x5FFE6C73),
        ("exp10", FAST, 0xC19A2248, 0x1F7F84BC),
        ("log", FAST, 0x3EC6DFAF, 0xBF721664),
        ("log10", FAST, 0x3F076EFF, 0xBE8D932F),
        ("sin", FAST, 0x3F274C12, 0x3F1BA411),
        ("cos", FAST, 0x3FE11DCA, 0xBE3F4DEC),
    ],
)
def test_the_worst_of_all_inputs_on_an_h200_passes_and_two_steps_more_fail(op, options, x, y):
    xs = F32.from_bits([x])
    is_above = y > rounded(OPS[op], [xs]).view(np.uint32)[0]
    ys = F32.from_bits([y, y + (2 if is_above else -2)])
    assert codes(op, xs, ys, options=options).tolist() == [Code.PASSED, Code.INACCURATE]


def test_only_f32_and_bf16_flush_and_only_if_asked():
    def flushed(fmt, options, op="add"):
        return codes(op, [fmt.smallest_subnormal] * OPS[op].arity, [0], fmt, options)[0]

    for options in ("--ftz=true", FAST):
        assert flushed(F32, options) == flushed(BF16, options) == Code.PERMITTED_FLUSH
        assert flushed(F16, options) == flushed(F64, options) == Code.FLUSHED
    assert flushed(F32, "") == flushed(F32, f"{FAST} -ftz=false") == Code.FLUSHED
    assert flushed(F32, FAST, "copy") == Code.FLUSHED


def test_special_values_bind_except_in_an_intrinsic():
    assert codes("tanh", [np.inf], [0.99999994]) == Code.SPECIAL_VALUE
    assert codes("sinh", [-0.0], [0.0], options=FAST) == Code.ZERO_SIGN
    assert codes("pow", [-2, 2], [np.nan]) >= FIRST_FAILURE
    assert codes("pow", [-2, 2], [np.nan], options=FAST) == Code.UNJUDGED
    assert codes("sin", [4], [1], options=FAST) == Code.UNJUDGED
    assert codes("div", [3e38, 3e38], [0], options=FAST) == Code.UNJUDGED
    assert codes("div", [3e38, 3e38], [0], options="--prec-div=false") >= FIRST_FAILURE
    assert codes("tanh", [9], [1 - 2**-11 * 0.9, 1 - 2**-11 * 1.1], options=FAST).tolist() == [
        Code.PASSED,
        Code.INACCURATE,
    ]


def test_it_is_the_default_for_the_harnesss_own_kernel_and_says_what_it_read():
    conditions = conditions_for("exp", options=FAST)
    assert default_rule(conditions) == "cuda"
    assert default_rule(conditions_for("gelu")) == "ulp:4"
    text = get_rule("cuda").describe(conditions)
    assert text.startswith("2 + floor(1.173|x|) ULP from the correctly rounded result")
    assert text.endswith(f"chapter 17); for {FAST}")
