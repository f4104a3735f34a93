import ast
import re

import numpy as np
import pytest
from hypothesis import Phase, example, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

import refimpl
from refimpl import InputError
from refimpl.bits import as_float, as_uint
from refimpl.formats import TYPES
from refimpl.ops import Call
from refimpl.strategies import arrays, bit_patterns
from refimpl.testing import assert_golden
from support import assert_same_bits

SEARCH = settings(max_examples=1000, derandomize=True, database=None)


@settings(max_examples=15)
@given(st.data(), st.sampled_from(list(TYPES.values())))
def test_types_and_sizes(data, fmt):
    assert 0 <= data.draw(bit_patterns(fmt.name)) < 2**fmt.width
    a, b = data.draw(arrays("less", fmt.name, min_size=2, max_size=5))
    x = data.draw(arrays("abs", fmt.name, min_size=2, max_size=5))
    assert a.dtype == b.dtype == x.dtype == fmt.dtype
    assert a.shape == b.shape
    assert 2 <= x.size <= 5


def test_patterns_reach_zero_and_signalling_nans():
    assert find(bit_patterns(), lambda bits: as_float(bits) == 0, settings=SEARCH) in (0, 1 << 31)
    found = find(bit_patterns(), lambda b: 0x7F800000 < b < 0x7FC00000, settings=SEARCH)
    assert np.isnan(as_float(found))


def test_an_overflow_shrinks_to_one_value():
    @np.errstate(all="ignore")
    def fails(x):
        e = np.exp(2 * x)
        return (np.isnan((e - 1) / (e + 1)) & np.isfinite(x)).any()

    # Which value it is depends on Hypothesis's version, and on the constants in loaded modules.
    (found,) = find(arrays("tanh"), fails, settings=SEARCH)
    assert found > 44


def test_a_fault_at_one_threshold_of_the_model_is_found():
    model = refimpl.models.get_model("libclc")
    edges = np.float32(
        [t for t in model.thresholds(Call(refimpl.ops.OPS["tanh"], TYPES["f32"])) if t % 1]
    )
    found = find(arrays("tanh", model="libclc"), lambda x: np.isin(x, edges).any(), settings=SEARCH)
    assert np.count_nonzero(found) == 1


def holds(op, function, inputs=None):
    @settings(max_examples=40, phases=[Phase.generate])
    @given(arrays(op) if inputs is None else inputs)
    def check(x):
        with np.errstate(all="ignore"):
            y = function(x)
        assert_golden(op, x, y, rule="vulkan", explain=False)

    check()


@pytest.mark.parametrize("op", ["sqrt", "log", "acosh", "atanh"])
def test_a_correct_function_passes_though_some_examples_are_unjudged(op):
    holds(op, lambda x: refimpl.evaluate(op, x))
    with pytest.raises(AssertionError, match="rule vulkan"):
        holds(op, lambda x: refimpl.evaluate(op, x) + np.float32(0.1))


def test_nothing_judged_is_still_no_pass():
    zero = np.float32([0])
    with pytest.raises(AssertionError, match="No element could be judged"):
        assert_golden("sqrt", zero, zero, rule="vulkan")
    with pytest.raises(Unsatisfiable):
        holds("sqrt", np.sqrt, st.just(zero))


def test_bad_arguments_are_caught_at_the_door():
    for call in (
        lambda: arrays("tanhh"),
        lambda: arrays("tanh", "i32"),
        lambda: arrays("tanh", min_size=3, max_size=2),
        lambda: arrays("clamp"),
        lambda: arrays("cast"),
        lambda: arrays("tanh", params={"alpha": 1}),
        lambda: arrays("tanh", range="1:0"),
        lambda: arrays("tanh(x"),
        lambda: bit_patterns("f8"),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("fma", {"dtype": "bf16"}),
        ("add", {"dtype": "u8"}),
        ("pow", {"dtype": "f8e4m3", "range": "finite"}),
        ("clamp", {"dtype": "i16", "params": {"lo": -3, "hi": 300}}),
        ("quantize", {"out_dtype": "i8", "params": {"scale": 0.1, "zero_point": 3}}),
        ("silu(a) * b + k", {"params": {"k": 2}, "range": (-2, 5)}),
    ],
)
def test_any_call_takes_the_options_of_assert_golden(op, options):
    typed = {name: value for name, value in options.items() if name != "range"}

    @settings(max_examples=10)
    @given(arrays(op, **options))
    def check(x):
        y = refimpl.evaluate(op, *x if isinstance(x, tuple) else [x], **typed)
        assert_golden(op, x, y, rule="bits", **options)

    check()


@pytest.mark.parametrize(("low", "high"), [(0.25, 0.26), (3, 3), (0, 0), (1e30, np.inf)])
def test_every_operand_lies_in_the_range(low, high):
    @settings(max_examples=10)
    @given(arrays("atan2", range=(low, high)))
    def check(operands):
        assert all(((x >= low) & (x <= high)).all() for x in operands)

    check()


def test_lengths_reach_the_bodies_and_tails_of_vector_loops():
    lengths = []
    given(arrays("tanh"))(lambda x: lengths.append(x.size))()
    lengths = np.array(lengths)
    assert lengths.min() == 1
    for vector in (4, 16, 64):
        assert np.count_nonzero((lengths > vector) & (lengths % vector > 0)) >= 5


def test_a_fault_in_a_tail_shrinks_to_one_vector_and_one_value():
    def fails(x):
        return x.size > 16 and np.isnan(x[x.size - x.size % 16 :]).any()

    found = find(arrays("exp"), fails, settings=SEARCH)
    assert found.size == 17
    assert np.isnan(found).all()


def printed_example(strategy, fails):
    """What Hypothesis prints for the argument, and the very value that it stands for."""
    seen = []

    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(strategy)
    def check(x):
        seen.append(x)
        assert not fails(x)

    with pytest.raises(AssertionError) as failure:
        check()
    notes = "\n".join(failure.value.__notes__)
    call = ast.parse(re.search(r"check\(.*\n\)", notes, re.DOTALL)[0], mode="eval").body
    return ast.unparse(call.keywords[0].value), seen[-1]


@pytest.mark.parametrize(
    ("name", "has_payload"),
    [(name, False) for name in ("f32", "bf16", "f8e4m3", "i32", "u8")]
    + [(name, True) for name in ("f64", "f16", "bf16", "f8e5m2")],
)
def test_a_printed_example_gives_the_very_bits(name, has_payload):
    fmt = TYPES[name]

    def fails(operands):
        nans = np.concatenate([as_uint(x)[fmt.is_nan(x)] for x in operands])
        if has_payload:
            return (nans & fmt.magnitude_mask != fmt.nan_bits).any()
        return np.unique(as_uint(operands[0])).size > 1 and not nans.size

    text, operands = printed_example(arrays("add", fmt.name), fails)
    pasted = eval(text, {"np": np})
    for ours, theirs in zip(operands, pasted, strict=True):
        assert type(ours) is np.ndarray
        assert theirs.dtype == fmt.dtype
        assert_same_bits(theirs, ours)


def test_a_printed_example_is_in_numbers_if_it_can_be_and_fails_again():
    text, _ = printed_example(arrays("exp", range="-0:-0", max_size=1), lambda x: np.signbit(x[0]))
    assert text == "np.array([-0.0], 'float32')"

    @settings(phases=[Phase.explicit])
    @example(x=eval(text))
    @given(arrays("exp"))
    def check(x):
        assert_golden("abs", x, x, rule="bits", explain=False)

    with pytest.raises(AssertionError, match="rule bits"):
        check()
