import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

import refimpl
from refimpl import InputError
from refimpl.bits import as_float
from refimpl.formats import TYPES
from refimpl.ops import Call
from refimpl.strategies import arrays, bit_patterns
from refimpl.testing import assert_golden

SEARCH = settings(max_examples=1000, derandomize=True, database=None)


@settings(max_examples=30)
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
        lambda: bit_patterns("f8"),
    ):
        with pytest.raises(InputError):
            call()
