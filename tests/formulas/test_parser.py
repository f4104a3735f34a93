"""What a formula's text means, and what a user is told when it means nothing."""

import pickle

import numpy as np
import pytest

import refimpl
from refimpl.errors import InputError
from refimpl.formats import F32, U8
from refimpl.ops import OPS, Call, get_op
from refimpl.ops.formulas.parser import parse
from refimpl.ops.formulas.tree import spelling


@pytest.mark.parametrize(
    ("text", "operands", "wanted"),
    [
        ("-x**2 + 2**-1", [3], -8.5),
        ("x % 3 + x // 3", [-7], -1),
        ("1 if 0 < x <= 2 else +x", [2], 1),
        ("where(not x > 1 or x > 5 and x < 6, 7, 8)", [5.5], 7),
        ("where(~(x > 1) | (x > 5) & (x < 6), 7, 8)", [6], 8),
        ("(x > 0) * x", [4], 4),
        ("min(x, 3, 2) + max(x, 9)", [5], 11),
        ("max(0, x)", [np.nan], 0),
        ("max(x, 0)", [np.nan], np.nan),
        ("clamp(x, hi=6, lo=0)", [7], 6),
        ("leaky_relu(a, alpha=b * 2)", [-3, 0.25], -1.5),
        ("leaky_relu(x)", [-100], -1),
        ("where(isnan(x), 0, x)", [np.nan], 0),
        ("where(isinf(x), nan, inf)", [1], np.inf),
        ("bf16(x)", [257], 256),
        ("f8e4m3(x)", [500], np.nan),
        ("i8(x) / 4", [2.5], 0.5),
        ("cast(x / 3, rounding=rtz)", [1], np.nextafter(np.float32(1 / 3), np.float32(0))),
        ("a * b + c", [2, 3, 4], 10),
        ("exp(a)", [0], 1),
        ("0x10 * x + 1_000", [1], 1016),
        ("x * (0.1 + 0.2 - 0.3)", [1e30], 0),  # in float64 it would be 5e13
    ],
)
def test_syntax(text, operands, wanted):
    got = refimpl.evaluate(text, *(np.float32([x]) for x in operands))
    np.testing.assert_array_equal(got, np.float32([wanted]))
    root = parse(text, OPS).root
    assert parse(spelling(root), OPS).root == root


def test_a_test_is_boolean():
    op = get_op("bf16(a / 3) == b")
    assert (op.is_boolean, op.is_exact, Call(op, F32).output) == (True, True, U8)
    got = refimpl.evaluate(op.name, np.float32([1, 1]), np.float32([0.333984375, 1 / 3]))
    assert got.tolist() == [1, 0]
    assert get_op("x > 0 if x < 3 else x > 9").is_boolean


def test_spacing_does_not_matter():
    op = get_op(" cap*tanh( (x)/cap )\n")
    assert op.name == op.formula == "cap * tanh(x / cap)"
    assert op is get_op(op.name)
    assert [each.name for each in op.params] == ["cap"]


def test_a_parameter_is_rounded_to_the_compute_type():
    x = np.float32([0.1])
    assert refimpl.evaluate("x - k", x, params={"k": "0.1"}) == 0
    assert refimpl.evaluate("x - 0.1", x) == np.float32(float(x[0]) - 0.1)


def test_a_call_pickles():
    call = Call(get_op("cap * tanh(x / cap)"), F32, params={"cap": 30})
    assert pickle.loads(pickle.dumps(call)) == call


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("(x) ^ 2", 5, "for a power, write **"),
        ("1 + np.exp(x)", 5, "write just exp"),
        ("x * math.pi", 5, "write just pi"),
        ("2 * tnah(x)", 5, "Did you mean 'tanh'?"),
        ("ln(x)", 1, "Did you mean 'log'?"),
        ("x + a", 5, "x and a do not mix"),
        ("2 * b", 5, "has b but no a"),
        ("a + c", 5, "has c but no b"),
        ("exp(y)", 5, "for one operand write x"),
        ("9**9**9**9", 1, "no operand"),
        ("exp(x, 2)", 8, "too many arguments: 2 for exp(x)"),
        ("1 + clamp(x, 0)", 5, "clamp(x, lo, hi) lacks hi"),
        ("clamp(x, 0, 6, lo=1)", 16, "given lo twice"),
        ("elu(x, alfa=1)", 8, "Did you mean 'alpha'?"),
        ("cast(x, up)", 9, "one of rte, rtz"),
        ("max(x)", 1, "two or more"),
        ("2x", 1, "a product needs *"),
        ("(x + 1)(x - 1)", 8, "a product needs *"),
        ("x * 0.5f", 5, "no suffix"),
        ("x > 0 ? x : 0", 7, "where(test, p, q)"),
        ("x > 0 & x < 1", 5, "each in brackets"),
        ("where(x, 1, 2)", 7, "x != 0"),
        ("y = x + 1", 1, "right-hand side"),
        ("x +", 4, "ends too soon"),
        ("x \N{MINUS SIGN} 1", 3, "u2212"),
        ("x + 1j", 5, "cannot have 1j"),
        ("[x for x in x]", 1, "cannot have"),
        ("x * 1e999999999", 5, "400 digits"),
        ("x + " + "9" * 500, 5, "400 digits"),
        ("-" * 1500 + "x", 67, "more than 64 deep"),
        ("(" * 300 + "x" + ")" * 300, 201, "more than 64 deep"),
        ("x" + "+x" * 900, 1, "more than 64 deep"),
        ("0<" * 200 + "x", 1, "more than 64 deep"),
        ("+".join(["(" + "*".join("x" * 30) + ")"] * 20), 1, "over 500 steps"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_give_the_place(text, column, advice):
    with pytest.raises(InputError) as raised:
        get_op(text)
    problem, shown, caret = str(raised.value).split("\n")
    assert f"at column {column}: " in problem and advice in problem
    assert shown[len(caret) - 1 :][:1] == text[column - 1 : column].replace("\N{MINUS SIGN}", "−")


def test_a_long_text_is_refused():
    with pytest.raises(InputError, match="the limit is 2000"):
        get_op("x" + " + 1" * 10**6)


@pytest.mark.parametrize(("text", "meant"), [("tnah", "tanh"), ("gelu-tanh", "gelu_tanh")])
def test_a_bare_word_is_a_misspelt_op(text, meant):
    with pytest.raises(InputError, match=f"unknown op .* Did you mean '{meant}'"):
        get_op(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x * y", "y is at column 5: for one operand write x"),
        ("x * sigmoid", r"write sigmoid\(...\)"),
        ("e ** x", r"write exp\(1\)"),
        ("cap * x", "--param cap=VALUE"),
    ],
)
def test_a_parameter_without_a_value(text, advice):
    with pytest.raises(InputError, match=advice):
        Call(get_op(text), F32)


def test_nothing_is_run(tmp_path):
    trace = tmp_path / "trace"
    for text in (f"x + open('{trace}', 'w')", f"__import__('os').mkdir('{trace}') + x"):
        with pytest.raises(InputError):
            get_op(text)
    assert not trace.exists()
