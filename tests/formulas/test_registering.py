"""A user's ops: named formulas, functions of several operands, and formulas that call them."""

import pickle

import gmpy2
import numpy as np
import pytest

import refimpl
from refimpl.errors import InputError
from refimpl.formats import F32
from refimpl.ops import OPS, Call, get_op


@pytest.fixture(autouse=True)
def restored():
    before = dict(OPS)
    yield
    OPS.clear()
    OPS.update(before)


def test_a_named_formula_is_an_op_and_a_function():
    refimpl.register_op("softcap", "cap*tanh(x/cap)", focus=(-99, 99), thresholds=[17.5])
    x = np.float32([50, -1])
    wanted = refimpl.evaluate("30 * tanh(x / 30)", x)
    assert (refimpl.evaluate("softcap", x, params={"cap": 30}) == wanted).all()
    assert (refimpl.evaluate("2 * softcap(x, cap=30)", x) == 2 * wanted).all()
    op = Call(get_op("softcap"), F32, params={"cap": 30}).op
    assert op.focus == ((-99, 99),) and 17.5 in op.thresholds(F32)
    assert pickle.loads(pickle.dumps(op)) is op


def test_the_stored_text_needs_no_registration():
    refimpl.register_op("twice", "2 * x")
    refimpl.register_op("mine", "twice(relu(x) + 1) ** 2")
    text = get_op("mine").formula
    assert text == "(2 * (relu(x) + 1)) ** 2"
    del OPS["twice"], OPS["mine"]
    refimpl.register_op("relu", "x * 100")
    op = get_op("mine", text)
    assert op.name == "mine"
    assert refimpl.ops.rounded(Call(op, F32).op, [np.float32([2])]) == 36


def test_a_users_op_takes_a_newer_name_but_not_an_operator():
    refimpl.register_op("add", lambda a, b: a - b)
    one = np.float32([1])
    assert refimpl.evaluate("add", one, one) == 0
    assert refimpl.evaluate("add(a + b, b)", one, one) == 1


def test_a_set_of_a_users_function_is_not_judged_as_the_built_in_of_that_name(tmp_path):
    built_in = OPS["relu"]
    refimpl.register_op("relu", lambda x: min(max(x, 0), 6))
    vectors = refimpl.generate("relu", tmp_path / "set", count=200)
    assert refimpl.diff(tmp_path / "set", vectors.expected).passed
    OPS["relu"] = built_in
    with pytest.raises(InputError, match="made from your own relu, call register_op"):
        refimpl.diff(tmp_path / "set", vectors.expected)


def test_a_function_of_three_operands():
    refimpl.register_op("lerp", lambda a, b, c, unused=0: a + (b - a) * c, thresholds=[0.25])
    assert refimpl.evaluate("lerp", *np.float32([[1], [3], [0.5]])) == 2
    assert (1.0, 1.0, 0.25) in get_op("lerp").hard_inputs(F32)


def test_a_formula_calls_a_function():
    refimpl.register_op("my_exp", lambda x: gmpy2.exp(x))
    x = np.float32([0, -0.0, 1e-30, 1.5, -80, 1e30, -1e30, np.inf, -np.inf, np.nan])
    for text in ("{}(x / 3) - 1", "x * {}(x)"):
        got, wanted = (refimpl.evaluate(text.format(name), x) for name in ("my_exp", "exp"))
        np.testing.assert_array_equal(got, wanted)


def test_names_that_call_names_cannot_outgrow_the_limits():
    refimpl.register_op("f0", "x * x + x")
    with pytest.raises(InputError, match=r"limit|over"):
        for level in range(30):
            refimpl.register_op(f"f{level + 1}", f"f{level}(f{level}(x))")


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("tanh", "x", "built-in"),
        ("mine", "x +", "column 4"),
        ("mine", "mine(x)", "unknown function 'mine'"),
        ("mine", 3, "a formula, or a function"),
        ("mine", lambda a, b, c, d: a, "at most three"),
    ],
)
def test_bad_registrations(name, value, problem):
    with pytest.raises(InputError, match=problem):
        refimpl.register_op(name, value)
    assert "mine" not in OPS
