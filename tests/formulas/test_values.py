"""A formula's true values, against mpmath, exact fractions and the catalogue's own ops."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest

import random_formulas as oracle
import refimpl
from refimpl.arithmetic import narrow, widen
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I32, U8
from refimpl.ops import Call, get_op, rounded, true_values
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas import evaluation
from refimpl.ops.formulas.lowering import DEFINITIONS
from refimpl.ops.truth import settled
from refimpl.vectors.sequence import InputSequence

GELU = "0.5 * x * (1 + erf(x / sqrt(2)))"


def default_inputs(call, count):
    """The hardest, and as many from far along."""
    places = np.r_[: count // 2, 10**6 : 10**6 + count // 2]
    return list(map(call.storage.from_bits, InputSequence(call, 0, None).take(places)))


def truth_of(text, inputs, output=None, find=true_values, **params):
    call = Call(get_op(text), refimpl.formats.format_of(inputs[0]), None, output, params)
    return find(call.op, inputs, call.output)


def assert_same(truth, wanted, inputs, lanes=True):
    fmt = refimpl.formats.format_of(wanted)
    differ = as_uint(truth.nearest) != as_uint(wanted)
    differ &= ~(fmt.is_nan(wanted) & fmt.is_nan(truth.nearest))
    wrong = np.flatnonzero((differ | ~truth.known) & lanes)[:3]
    assert not wrong.size, ([x[wrong] for x in inputs], truth.nearest[wrong], wanted[wrong])


def compare_with_mpmath(tree, names, inputs, fmt):
    """How many lanes mpmath could vouch for."""
    text, checked = oracle.text_of(tree), 0
    truth = truth_of(text, inputs)
    for lane, row in enumerate(zip(*(widen(x).tolist() for x in inputs), strict=True)):
        try:
            value = oracle.value_of(tree, dict(zip(names, row, strict=True)))
            wanted = oracle.rounded(value, fmt.precision, fmt.emin, fmt.emax)
        except oracle.TooCloseError:
            continue
        got = repr(float(truth.nearest[lane])) if truth.known[lane] else "unjudged"
        assert got == repr(wanted), (text, row)
        checked += 1
    return checked


@pytest.mark.parametrize("fmt", [F32, F64, F16, BF16, F8E5M2], ids=str)
def test_random_formulas_agree_with_mpmath(fmt):
    rng, checked = random.Random(fmt.name), 0
    (pool,) = default_inputs(Call(get_op("sigmoid"), fmt), 400)
    for _ in range(30):
        names = rng.choice([("x",), ("a", "b"), ("a", "b", "c")])
        inputs = [pool[rng.sample(range(pool.size), 12)] for _ in names]
        checked += compare_with_mpmath(oracle.random_formula(rng, names, 3), names, inputs, fmt)
    assert checked > 300


@pytest.mark.parametrize("shape", oracle.IDIOMS, ids=oracle.text_of)
def test_identities_keep_special_values(shape):
    tree = oracle.filled(shape, {"U": "a", "V": "b"})
    names = ("a", "b") if "'b'" in repr(tree) else ("a",)
    values = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.3, -20]
    inputs = list(np.float32(list(itertools.product(values, repeat=len(names)))).T.copy())
    assert compare_with_mpmath(tree, names, inputs, F32) >= 0.8 * inputs[0].size


@pytest.mark.parametrize("few", [0, 10**6], ids=["hairs first", "balls first"])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_an_op_called_in_a_formula_is_that_op(name, few, monkeypatch):
    monkeypatch.setattr(evaluation, "_FEW", few)
    op, fmt = CATALOGUE[name], I8 if name == "dequantize" else F32
    given = {"clamp": {"lo": -1, "hi": 6}, "dequantize": {"scale": 0.1, "zero_point": 3}}
    call = Call(op, fmt, params=given.get(name, {}))
    inputs = default_inputs(call, 200 if few else 600)
    text = f"{name}({', '.join([*op.operands, *dict(call.params)])})"
    for find in (true_values, settled):
        truth = truth_of(text, inputs, call.output, find, **dict(call.params))
        assert_same(truth, rounded(call.op, inputs, call.output), inputs)


def test_every_op_has_a_definition():
    assert set(CATALOGUE) - set(DEFINITIONS) == {"cast", "quantize"}


@pytest.mark.parametrize(
    ("name", "output", "params"),
    [
        *(("cast", F8E4M3, {"rounding": way}) for way in ("rte", "rtz", "rtp", "rtn")),
        ("cast", F16, {"rounding": "rtp", "saturate": "true"}),
        ("cast", I8, {"rounding": "rtn"}),
        ("quantize", U8, {"scale": 0.25, "zero_point": 7}),
        ("quantize", F8E5M2, {"scale": 0.25, "zero_point": 0}),
    ],
)
def test_conversions_in_a_formula(name, output, params):
    call = Call(CATALOGUE[name], F32, None, output, params)
    inputs = default_inputs(call, 400)
    text = f"{name}(x, {', '.join(f'{key}={value}' for key, value in params.items())})"
    wanted = true_values(call.op, inputs, output)
    # With thirds on the way, ties have to be settled by exact fractions.
    for truth in (truth_of(each, inputs, output) for each in (text, text.replace("(x", "(x/3*3"))):
        assert (truth.known == wanted.known).all()
        assert_same(truth, wanted.nearest, inputs, wanted.known)


@pytest.mark.parametrize("fmt", [F32, F64, BF16], ids=str)
@pytest.mark.parametrize(
    ("text", "name"),
    [
        (GELU, "gelu"),
        ("0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))", "gelu_tanh"),
        ("x / (1 + exp(-x))", "silu"),
        ("log(1 + exp(x))", "softplus"),
        ("(exp(x) - exp(-x)) / (exp(x) + exp(-x))", "tanh"),
        ("exp(x) / (1 + exp(x))", "sigmoid"),
        ("exp(x) - 1", "expm1"),
        ("silu(a) * b", "swiglu"),
        ("x * (exp(x) * (exp(x) + 2)) / (exp(x) * (exp(x) + 2) + 2)", "mish"),
        # The product has no identity for these.
        ("x / 2 + x * erf(x / sqrt(2)) / 2", "gelu"),
        ("2 * exp(x) / (2 + 2 * exp(x))", "sigmoid"),
    ],
)
def test_textbook_forms_give_the_ops_bits(text, name, fmt):
    call = Call(get_op(name), fmt)
    inputs = default_inputs(call, 500)
    ordinary = np.all([np.isfinite(x) & (x != 0) for x in map(widen, inputs)], axis=0)
    assert_same(truth_of(text, inputs), rounded(call.op, inputs), inputs, ordinary)


@pytest.mark.parametrize("fmt", [F32, F64, F16], ids=str)
@pytest.mark.parametrize(
    ("text", "exactly"),
    [
        ("a * b - b * a", lambda a, b: 0),
        ("exp(a * b - a * b)", lambda a, b: 1),
        ("a / 3 * 1.5 + 0 * b", lambda a, b: a / 2),
        ("a + b", lambda a, b: a + b),
        ("1.1 * a - 0.1 * b", lambda a, b: (11 * a - b) / 10),
        ("sqrt(a**2) * b", lambda a, b: abs(a) * b),
        ("a**-33 / b", lambda a, b: a**-33 / b),
        ("(a / 7) % b", lambda a, b: (a / 7) % b),
    ],
)
def test_exact_results_and_ties_settle(text, exactly, fmt):
    inputs = default_inputs(Call(get_op("add"), fmt), 400)
    ordinary = np.all([np.isfinite(x) & (x != 0) for x in inputs], axis=0)
    inputs = [x[ordinary] for x in inputs]
    values = (exactly(Fraction(float(a)), Fraction(float(b))) for a, b in zip(*inputs, strict=True))
    wanted = [oracle.rounded(Fraction(v) or 0.0, fmt.precision, fmt.emin, fmt.emax) for v in values]
    truth = truth_of(text, inputs)
    assert truth.known.all() and truth.nearest.tolist() == wanted


@pytest.mark.parametrize("count", [1, 40], ids=["balls first", "hairs first"])
@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
def test_a_hair_breaks_a_tie(fmt, count):
    """a * b is a tie that would round up to even, but silu(a) is a hair under a."""
    a = narrow(np.ldexp(1.5, 20 + np.arange(count)), fmt)
    b = narrow(np.full(count, 1 + 2.0**-fmt.fraction_bits), fmt)
    assert (as_uint(truth_of("silu(a) * b", [a, b]).nearest) == as_uint(a * b) - 1).all()


def test_a_hair_under_a_power_of_two_has_the_smaller_ulp():
    truth = truth_of("1 / (1 + exp(-x))", [np.float32([1e30, np.inf, 1e-30])], find=settled)
    assert np.sign(truth.offset).tolist() == [-1, 0, 1]
    assert truth.ulp.tolist() == [2.0**-24, 2.0**-24, 2.0**-24]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("text", "x", "wanted"),
    [
        (GELU, -3e38, -0.0),
        (GELU, -np.inf, np.nan),  # -inf * 0, as written
        ("exp(x) / (1 + exp(x))", np.inf, np.nan),
        ("x * 1e300 * 1e300 / 1e300 / 1e300", 3, 3),
        ("x**-33", -0.0, -np.inf),
        ("x**-33", -1e30, -0.0),
        ("x**1.5", -0.0, 0.0),
        ("x**0.5", -np.inf, np.inf),
        ("x + 9**9**9**9", 1, np.inf),
        ("x / 9**9**9**9", -1, -0.0),
        ("exp(exp(exp(x)))", 1e30, np.inf),
        ("-exp(-exp(exp(x)))", 1e30, -0.0),
        ("floor(tanh(exp(exp(x))))", 1e30, 0.0),
        ("floor(log10(x))", 1000, 3),
        ("exp2(floor(log2(x)))", 8, 8),
        ("floor(cbrt(x / 27))", 216, 2),
        ("sin(x)**2 + cos(x)**2", 1, 1),
    ],
)
def test_far_values(text, x, wanted, dtype):
    truth = truth_of(text, [np.array([x], dtype)])
    assert truth.known.all() and repr(float(truth.nearest[0])) == repr(float(wanted))


@pytest.mark.parametrize(
    "text",
    ["sin(x)**2 + cos(x)**2 - 1", "x + sin(1e300**1e300)", "sqrt(x)**2 == x", "i8(x * 100)"],
)
def test_what_nothing_settles_is_not_known(text):
    assert not truth_of(text, [np.float32([2, 3])]).known.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("test", "known"),
    [
        ("sqrt(2)**2 == 2", [False, False]),
        ("not sin(1)**2 + cos(1)**2 < 1", [False, False]),
        ("x > 0 or sqrt(2)**2 == 2", [False, True]),
        ("x > 0 and sqrt(2)**2 == 2", [True, False]),
    ],
)
def test_a_constant_test_that_nothing_settles_loses_the_lanes_that_need_it(test, known, dtype):
    truth = truth_of(f"where({test}, x, 7)", [np.array([-3, 3], dtype).repeat(1 << 14)])
    assert truth.known[[0, -1]].tolist() == known


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@pytest.mark.parametrize(("angle", "half_turns"), [("pi * x", 1), ("-2 * x * pi / 8", -0.25)])
def test_multiples_of_pi_settle(name, angle, half_turns):
    (x,) = default_inputs(Call(get_op("sin"), F32), 300)
    x = np.r_[x[np.isfinite(x)], np.arange(-8, 8, 0.25, np.float32)]
    counts = widen(x) * half_turns
    is_pole = (counts % 1 == 0.5) & (name == "tan")
    truth = truth_of(f"{name}({angle})", [x])
    assert truth.known[~is_pole].all()
    for count, got in zip(counts[~is_pole], truth.nearest[~is_pole], strict=True):
        sin, cos = oracle.MP.sinpi(count), oracle.MP.cospi(count)
        value = sin / cos if name == "tan" else sin if name == "sin" else cos
        zero = {"sin": count * 0, "cos": 0, "tan": count * 0 * float(cos)}[name]
        wanted = oracle.rounded(value, F32.precision, F32.emin, F32.emax) if value else zero
        assert repr(float(got)) == repr(float(wanted)), count


def test_integer_results_and_operands():
    truth = truth_of("x / 3 * 1.5", [np.float32([1, 3, 5, -255, 255, np.nan])], I8)
    assert truth.known.tolist() == [True] * 4 + [False] * 2
    assert truth.nearest[:4].tolist() == [0, 2, 2, -128]
    big = np.int32([2**31 - 1, -(2**31) + 1])
    assert truth_of("x * x / x", [big], I32).nearest.tolist() == big.tolist()


def test_flushing_goes_by_the_unrounded_value():
    least = np.float32([F32.smallest_normal])
    for text, wanted in (("tanh(x)", 0), ("sinh(x)", least), ("x / 3 * 3", least)):
        assert rounded(Call(get_op(text), F32).op, [least], flushes=True) == wanted


def test_the_estimate_and_the_precise_value_keep_their_contracts():
    op, x = Call(get_op("x - tanh(x)"), F32).op, np.array([[1e-5, 0.01], [2.0, -50.0]])
    wanted = [oracle.MP.mpf(each) - oracle.MP.tanh(each) for each in x.ravel()]
    assert np.allclose(op.estimate(x).ravel(), list(map(float, wanted)), op.margin, 0)
    with refimpl.ops.deferred.mp.context(precision=200):
        mantissa, exponent = op.precise(refimpl.ops.deferred.mp.mpfr(1e-5)).as_mantissa_exp()
    assert abs(oracle.MP.ldexp(int(mantissa), int(exponent)) / wanted[0] - 1) < math.ldexp(1, -198)
