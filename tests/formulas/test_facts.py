"""What is derived from a formula: its hard inputs, its range, its trend and its focus."""

import math
import random

import numpy as np
import pytest

import random_formulas as oracle
from refimpl.formats import F16, F32, F64
from refimpl.ops import Call, get_op, true_values
from refimpl.vectors.sequence import InputSequence

INF = math.inf


def op_of(text, fmt=F32, **params):
    return Call(get_op(text), fmt, params=params).op


def head_of(text, fmt=F32, **params):
    call = Call(get_op(text), fmt, params=params)
    return fmt.from_bits(InputSequence(call, 0, None).take(np.arange(8192)))


@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
@pytest.mark.parametrize(
    ("text", "flips"),
    [
        ("where(x > 3.7, x, 0)", lambda x: x > 3.7),
        ("where(abs(x - 5.3) < 0.01, 0, x)", lambda x: x > 5.31),
        ("min(x * x, k)", lambda x: x > math.sqrt(77)),
        ("clamp(x / 7 + 1, 0, 6)", lambda x: x > 35),
        ("floor(x / 1000)", lambda x: x >= 1000),
        ("hardsigmoid(x / 11)", lambda x: x > -33),
    ],
)
def test_default_inputs_lie_on_both_sides_of_a_branch(text, flips, fmt):
    (x,) = head_of(text, fmt, **({"k": 77} if "k)" in text else {}))
    x = np.unique(x[np.isfinite(x)])
    (place,) = np.flatnonzero(np.diff(flips(x.astype(np.float64))))
    assert np.nextafter(x[place], INF) == x[place + 1]


@np.errstate(all="ignore")
@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
def test_default_inputs_lie_where_a_step_overflows_and_underflows(fmt):
    (x,) = head_of("tanh(x * 1e7) + tanh(x / 1e7)", fmt)
    x, scale = np.unique(x[x > 0]), fmt.dtype.type(1e7)
    for flips in (np.isinf(x * scale), x / scale == 0):
        (place,) = np.flatnonzero(np.diff(flips))
        assert np.nextafter(x[place], INF) == x[place + 1]


@np.errstate(all="ignore")
def test_hard_inputs_of_several_operands():
    a, b = head_of("where(a > 3 * b + 1, a * b, 0)").astype(np.float64)
    gap = (a - (3 * b + 1)) / np.spacing(np.float32(np.abs(a)))
    assert np.unique(b[(gap > 0) & (gap <= 1)]).size >= 4
    over = np.abs(a * b) / F32.largest - 1
    assert ((over > 0) & (over < 1e-6)).any() and ((over < 0) & (over > -1e-6)).any()


@pytest.mark.parametrize(
    ("text", "ends", "is_monotonic"),
    [
        ("30 * tanh(x / 30)", (-30, 30), True),
        ("1 / (1 + exp(-x))", (0, 1), True),
        ("log(1 + exp(x))", (0, INF), True),
        ("clamp(x * x, 1, 6)", (1, 6), True),
        ("exp(-x * x)", (0, INF), True),
        ("x * sigmoid(x)", (-INF, INF), False),
        ("2 * sin(x) + 1", (-1, 3), False),
        ("min(-x, tanh(log(x)))", (-INF, INF), False),  # a NaN lets -x through
    ],
)
def test_range_and_trend(text, ends, is_monotonic):
    op = op_of(text)
    assert (op.range, op.turning_points) == (ends, () if is_monotonic else None)


def test_ranges_and_trends_of_random_formulas_hold():
    rng, bounded, monotonic = random.Random(1), 0, 0
    sizes = F16.from_bits(np.r_[0:0x7C00:257, 0x7C00])
    for _ in range(150):
        op = op_of(oracle.text_of(oracle.random_formula(rng, ("x",), 2)), F16)
        bounded += op.range != (-INF, INF)
        monotonic += op.turning_points == ()
        for x in (sizes, -sizes):
            truth = true_values(op, [x])
            y = truth.nearest[truth.known & ~np.isnan(truth.value)]
            with np.errstate(over="ignore"):
                low, high = np.float16(op.range)
            assert ((y >= low) & (y <= high)).all(), op
            if op.turning_points == ():
                assert (y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all(), op
    assert bounded > 30 and monotonic > 30


def test_the_focus_follows_the_argument():
    assert (-300, 300) in op_of("cap * tanh(x / cap)", cap=30).focus
    assert (990, 1010) in op_of("tanh(x - 1000)").focus


def test_a_formula_that_only_chooses_is_exact():
    assert op_of("where(isnan(x), 0, clamp(x, -6, 6))").is_exact
    assert not op_of("max(x, 0.1)").is_exact
    assert not op_of("x + 1").is_exact
