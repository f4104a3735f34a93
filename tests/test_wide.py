"""The first pass for f64, against MPFR and mpmath."""

import contextlib
import math
import random
import subprocess
import sys
from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest

import random_formulas
import refimpl
from refimpl.arithmetic import narrow
from refimpl.formats import BF16, F8E4M3, F16, F32, F64, I32
from refimpl.ops import Call, get_op, rounded, true_values
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.formulas.lowering import DEFINITIONS
from refimpl.ops.precise import precisely
from refimpl.ops.truth import settled
from refimpl.ops.wide import functions
from refimpl.ops.wide.first_pass import first_pass
from refimpl.ops.wide.numbers import LOST, exactly
from refimpl.render.json_data import render
from support import assert_same_bits
from wide import any_bits, assert_same_truth, first_pass_used, inputs_for, share_of_bound, uniform

ROUNDING = [name for name, op in CATALOGUE.items() if op.precise and name in DEFINITIONS]
# From the searches of Lefèvre and Muller, "Worst cases for correct rounding of the elementary
# functions in double precision".
HARDEST = {
    "exp": ["0x1.9e9cbbfd6080bp-31", "0x1.83d4bcdebb3f4p+2", "-0x1.ed318efb627eap-27"],
    "exp2": ["0x1.e4596526bf94dp-10"],
    "log": ["0x1.62a88613629b6p+678", "0x1.ea71d85cee020p-509", "0x1.9476e304cd7c7p-384"],
    "sin": ["0x1.e0000000001c2p-20", "0x1.fe767739d0f6dp-2"],
    "cos": ["0x1.8000000000009p-23", "0x1.97ccd3d2c438fp-6"],
    "tan": ["0x1.dffffffffff1fp-22", "0x1.50486b2f87014p-5"],
}


def applied(name, fmt=F64, output=None, **params):
    return Call(get_op(name), fmt, None, output, params).op


def both_ways(work):
    results = []
    for is_used in (True, False):
        with first_pass_used(is_used):
            results.append(work())
    return results


def check_both_ways(op, inputs, output=F64):
    assert_same_truth(*both_ways(lambda: true_values(op, inputs, output)))
    assert_same_bits(*both_ways(lambda: rounded(op, inputs, output)))


def test_it_has_every_function_of_formulas():
    assert functions.FUNCTIONS.keys() == FUNCTIONS.keys() and len(ROUNDING) > 50


@pytest.mark.parametrize("name", ROUNDING)
def test_an_op_keeps_its_bound_with_room(name):
    op = applied(name)
    inputs = inputs_for(op, np.random.default_rng(1), 24)
    lanes = zip(*first_pass(op).run(inputs), strict=True)
    with gmpy2.context(precision=500):
        values = [precisely(op, row) for row in zip(*(x.tolist() for x in inputs), strict=True)]
        assert max(map(share_of_bound, lanes, values)) < 0.6


@pytest.mark.parametrize("name", ROUNDING)
def test_a_truth_is_the_same_with_and_without_the_pass(name):
    op = applied(name)
    check_both_ways(op, inputs_for(op, np.random.default_rng(2), 16))


@pytest.mark.parametrize("name", ROUNDING)
def test_few_lanes_are_left_to_mpfr(name):
    """For one tiny x in five, mish is a hair from a float64, 3x/5."""
    op, rng = applied(name), np.random.default_rng(3)
    for draw in (uniform, any_bits):
        inputs = [draw(rng, 4000) for _ in op.operands]
        assert first_pass(op).for_rounding(inputs, F64)[1].mean() > 0.995
        assert first_pass(op).digits(inputs)[1].mean() > (0.85 if name == "mish" else 0.98)


@pytest.mark.parametrize(
    ("name", "fmt", "output", "params"),
    [
        *((name, F64, F32, {}) for name in ("exp", "silu", "add", "sqrt")),
        *((name, F32, F64, {}) for name in ("tanh", "div", "fma", "swiglu", "softsign")),
        ("gelu", F64, BF16, {}),
        ("mul", F64, F16, {}),
        ("sinh", F64, F8E4M3, {}),
        ("pow", F16, F64, {}),
        ("exp2", F64, I32, {}),
        ("mul", I32, F64, {}),
        ("sub", I32, F64, {}),
        ("dequantize", I32, F64, {"scale": 0.1, "zero_point": 3}),
        ("elu", F64, F64, {"alpha": -0.3}),
        ("leaky_relu", F64, F64, {"alpha": 0}),
    ],
    ids=str,
)
def test_other_types_and_parameters(name, fmt, output, params):
    op = applied(name, fmt, output, **params)
    inputs = [narrow(x, fmt) for x in inputs_for(op, np.random.default_rng(4), 16)]
    assert first_pass(op).digits([x.astype(float) for x in inputs])[1].mean() > 0.3
    check_both_ways(op, inputs, output)


@pytest.mark.parametrize("name", HARDEST)
def test_the_hardest_cases_to_round(name):
    x = np.array(list(map(float.fromhex, HARDEST[name])))
    with first_pass_used(True):
        truth, nearest = true_values(applied(name), [x]), rounded(applied(name), [x])
    with mpmath.workprec(300):
        for n, each in enumerate(map(mpmath.mpf, x)):
            value = 2**each if name == "exp2" else getattr(mpmath, name)(each)
            offset = (value - float(value)) / truth.ulp[n]
            assert min(abs(offset), 0.5 - abs(offset)) < 2.0**-40
            assert nearest[n] == truth.nearest[n] == float(value)
            assert np.sign(truth.offset[n]) == mpmath.sign(offset)


@pytest.mark.parametrize("name", ["gelu", "silu", "hardswish", "leaky_relu", "elu"])
def test_ties_among_the_subnormals(name):
    """Half of an odd one is a tie, but for any hair."""
    op = applied(name, alpha=0.5) if name in ("leaky_relu", "elu") else applied(name)
    counts = np.array([1, 2, 3, 5, 7, 2**52 - 1, 2**52 + 1, 2**53 - 1]) * 2.0**-1074
    x = [np.concatenate([counts, -counts])]
    assert first_pass(op).for_rounding(x, F64)[1].all()
    check_both_ways(op, x)


def test_errors_are_within_their_doubt_and_small_ones_keep_their_size():
    x = np.random.default_rng(5).uniform(1, 2, 600) * 2.0 ** np.arange(-56, 4).repeat(10)
    with first_pass_used(True):
        truth = true_values(applied("tanh"), [x])
    offset = settled(applied("tanh"), [x]).offset
    assert (abs(truth.offset - offset) <= truth.doubt).all() and truth.doubt.max() <= 2.0**-30
    assert np.array_equal(np.frexp(truth.offset)[1], np.frexp(offset)[1])


@pytest.mark.parametrize("name", ["tanh", "gelu", "log", "x * sigmoid(x)"])
def test_an_output_right_at_a_bound(name):
    """The nearest float64 to its error, and the next ones, are on both sides of it."""
    value = {
        "gelu": lambda u: u * mpmath.ncdf(u),
        "x * sigmoid(x)": lambda u: u / (1 + mpmath.exp(-u)),
    }.get(name) or getattr(mpmath, name)
    for x in np.random.default_rng(6).uniform(0.1, 3, 4):
        with mpmath.workprec(300):
            true = value(mpmath.mpf(x))
            output = float(true) + 2 * math.ulp(float(true))
            error = float((output - true) / math.ulp(float(true)))
        for slack in (-(2.0**-35), 2.0**-35, -(2.0**-28), 2.0**-28):
            rule = f"ulp:{error + slack!r}"
            with first_pass_used(True):
                report = refimpl.compare(name, np.array([x]), np.array([output]), rule=rule)
            assert report.passed == (slack > 0)


@pytest.mark.parametrize("name", ["tanh", "exp", "hypot", "x * sigmoid(x)"])
def test_a_report_is_the_same_with_and_without_the_pass(name):
    rng = np.random.default_rng(7)
    inputs = inputs_for(applied(name), rng, 30)
    right = refimpl.evaluate(name, *inputs)
    output = (right.view(np.int64) + rng.integers(-2, 3, right.size)).view(np.float64)
    given = tuple(inputs) if inputs[1:] else inputs[0]
    first, second = both_ways(lambda: refimpl.compare(name, given, output, rule="ulp:1"))
    assert not first.passed and render(first) == render(second)


def as_mpfr(value):
    if isinstance(value, float):
        return gmpy2.mpfr(value)
    if isinstance(value, Fraction):
        return gmpy2.mpfr(value.numerator) / value.denominator
    sign, mantissa, exponent, _ = value._mpf_
    return (-1) ** sign * gmpy2.mpfr(int(mantissa)) * gmpy2.exp2(gmpy2.mpfr(int(exponent)))


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_keep_their_bound(seed):
    rng, checked = random.Random(seed), 0
    for names in (["x"], ["a", "b"]) * 8:
        tree = random_formulas.random_formula(rng, names, 3)
        op = applied(random_formulas.text_of(tree))
        if not (first := first_pass(op)):
            continue
        inputs = inputs_for(
            applied("tanh" if op.arity == 1 else "add"), np.random.default_rng(seed), 2
        )
        for lane, *row in zip(zip(*first.run(inputs), strict=True), *inputs, strict=True):
            with contextlib.suppress(random_formulas.TooCloseError), gmpy2.context(precision=2000):
                if lane[-1] & LOST == 0:
                    value = random_formulas.value_of(
                        tree, dict(zip(names, map(float, row), strict=True))
                    )
                    assert share_of_bound(lane, as_mpfr(value), 2.0**-600) < 0.6, (op.formula, row)
                    checked += 1
    assert checked > 200


@pytest.mark.parametrize(
    "formula",
    [
        "x * tanh(softplus(x))",
        "0.5 * x * (1 + erf(x / sqrt(2)))",
        "1.1 * x",
        "x * cos(x)",
        "x + (1 - exp(x)) / (1 + exp(x)) * (1 / x)",
        "x / 3 * 3",
        "tanh(x) * cosh(x * x)",
        "sin(pi * x) + floor(x / 7)",
        "f32(exp(x)) - bf16(x)",
        "where(log(x) < 1 or pi > 4, cos(x * 1.1), x ** 0.3)",
        "sqrt(x) > x",
        "a % b + copysign(a, b)",
    ],
)
def test_a_formulas_truth_is_the_same_with_and_without_the_pass(formula):
    op = applied(formula, F64, F64)
    inputs = inputs_for(applied("tanh" if op.arity == 1 else "add"), np.random.default_rng(8), 10)
    first, second = both_ways(lambda: true_values(op, inputs, F64))
    assert_same_truth(first, second)


@pytest.mark.parametrize("is_used", [True, False])
def test_a_formulas_error_among_the_subnormals(is_used):
    x = np.arange(1, 41) * 2.0**-1034
    with first_pass_used(is_used):
        truth = true_values(applied("x * exp(2 ** -60)"), [x])
    assert np.array_equal(truth.nearest, x)
    assert (abs(truth.offset - np.arange(1, 41) * 2.0**-20) <= truth.doubt).all()


def test_hairs_of_opposite_signs_leave_the_side_open():
    x = exactly(np.array([1e-200]))
    for other, is_open in (("cos", False), ("cosh", True)):
        product = functions.FUNCTIONS["tanh"](x) * functions.FUNCTIONS[other](x)
        assert (product.flags[0].item().bit_count() == 2) == is_open


@pytest.mark.parametrize("name", ["tanh", "x * sigmoid(x)"])
def test_no_values_and_several_blocks(name):
    x = any_bits(np.random.default_rng(9), 500)
    with first_pass_used(True):
        assert refimpl.evaluate(name, x[:0]).size == 0
        many = true_values(applied(name), [np.tile(x, 70)])
    with first_pass_used(False):
        assert_same_truth(many.take(slice(-500, None)), true_values(applied(name), [x]))


def test_a_few_values_do_not_load_it():
    code = """
import sys, numpy, refimpl
for count in (100, 1 << 14):
    refimpl.evaluate("tanh", numpy.linspace(0, 1, count))
    print("refimpl.ops.wide.first_pass" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.split() == ["False", "True"]
