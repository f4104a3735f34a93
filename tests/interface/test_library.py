import subprocess
import sys

import numpy as np
import pytest

import refimpl
from refimpl import Arithmetic, InputError, Layout, compare, diff, evaluate, generate
from refimpl.testing import assert_golden, assert_passed
from support import assert_same_bits

X = np.linspace(-1, 1, 6000, dtype=np.float32).reshape(20, 300)


def test_every_exported_name_loads_but_only_on_use():
    assert all(callable(getattr(refimpl, name)) for name in refimpl.__all__)
    code = "import sys, refimpl, refimpl_cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_evaluate_takes_type_and_shape_from_its_input():
    y = evaluate("tanh", X)
    assert_same_bits(y, np.tanh(X.astype(np.float64)).astype(np.float32))
    assert_same_bits(evaluate("tanh", X.astype(">f4").T[::2]), y.T[::2])
    assert_same_bits(evaluate("tanh", X.view(np.uint32), dtype="f32"), y)
    assert evaluate("exp", np.float16(1)).dtype == np.float16
    assert evaluate("exp", np.float16(1)).shape == ()
    assert evaluate("exp", X[:0]).shape == (0, 300)


def test_a_comparison_takes_a_scalar_on_either_side():
    a = np.int32([2**24, 2**24 + 1])
    assert evaluate("less", a, 2**24 + 1, model="nnacl").tolist() == [1, 0]
    assert evaluate("ElementLessInt32", 2**24, a, model="nnacl").tolist() == [0, 1]
    assert compare("less", (a, a[::-1]), a < a[::-1]).passed


def test_naming_a_model_asks_for_its_bits():
    fp = Arithmetic(mad="unfused")
    y = evaluate("tanh", X, model="libclc", arithmetic=fp)
    assert list(compare("tanh", X, y).rules) == ["ulp:4"]
    assert list(assert_golden("tanh", X, y, model="libclc", arithmetic=fp).rules) == ["bits"]
    assert list(compare("exp", X, y, model="ncnn").rules) == ["ulp:4"]  # its exp is the driver's
    with pytest.raises(AssertionError, match=r"(?s)FAIL  rule bits.*different bits.*0x"):
        assert_golden("tanh", X, y, model="libclc")


def test_bits_follows_the_arithmetic_with_no_model_named():
    flushing = Arithmetic(subnormals="flush")
    assert compare("exp", [-100.0], [0.0], arithmetic=flushing, rule="bits").passed
    assert compare("tanh", X, evaluate("tanh", X, compute="f16"), compute="f16", rule="bits").passed


def test_a_set_in_memory_is_judged_with_its_padding():
    vectors = generate("neg", layout=Layout((3, 5), strides=(8, 1), offset=2))
    output = vectors.expected.copy()
    assert diff(vectors, output).passed
    output[7] = 0
    assert [fault.kind for fault in diff(vectors, output).faults] == ["padding-overwritten"]
    assert diff(vectors, output, padding="ignore").passed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare("tanh", X, X.astype(np.float64)), "never cast"),
        (lambda: compare("tanh", X, X.T), r"shape \(300, 20\)"),
        (lambda: compare("tanh", X, X[1:]), "too short"),
        (lambda: compare("tanh", X[:0], X[:0]), "empty"),
        (lambda: compare("tanh", X.view(np.uint32), X), "dtype"),
        (lambda: compare("less", X, X), "two inputs"),
        (lambda: compare("tanh", (X, X), X), "one input"),
        (lambda: compare("tanh", X, X, rules="opencl"), "Did you mean 'rule'"),
        (lambda: evaluate("less", X[0], X[0, :5]), "unequal"),
        (lambda: evaluate("less", X, X.astype(np.float16)), "never cast"),
        (lambda: evaluate("tanh", np.int32([1])), "not defined on i32"),
        (lambda: evaluate("tanh", np.arange(3)), "int64"),
        (lambda: evaluate("gelu", X, model="libclc"), "has no gelu; it has"),
        (lambda: evaluate("tanh", X, model="libcl"), "Did you mean 'libclc'"),
        (lambda: evaluate("tanh", X, arithmetic="fused"), "must be an Arithmetic"),
        (lambda: Layout((3, 5), strides=(4, 1)), "overlap"),
        (lambda: refimpl.run("exp", device="interp", timeout="a"), "number of seconds"),
        (lambda: Layout((3, 5), size=14), "needs 15"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_one_failing_value_is_too_few_to_name_a_cause():
    report = refimpl.compare("exp", np.float64([709.782712]), np.float64([np.inf]), explain=True)
    assert report.explanations == ()
    assert "too few values to tell the cause. refimpl explain --follow-up" in report.notes[-1]


def test_assert_passed_refuses_what_is_no_report():
    with pytest.raises(refimpl.InputError, match="takes a report, not int"):
        assert_passed(3)
