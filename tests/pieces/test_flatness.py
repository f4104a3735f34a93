"""`is_flat` shows what usual spellings need, and claims nothing that Arb or MPFR denies."""

import math
import random

import numpy as np
import pytest

import random_formulas as oracle
from fitted import NAMES, kinds, op_of, scattered
from refimpl.formats import F32
from refimpl.ops.pieces import is_flat

FAR = [2.0**n for n in (9, 20, 60, 127)]
EVERY = [2.0**n for n in (-140, -60, -1, 0, 3, 60, 127)]
SPECIAL = [0, 0x7F800000, 0x7FC00000, 0x80000000, 0xFF800000, 0xFFC00001]


def binade(first):
    return sorted([first, first * (2 - 2.0**-23 if abs(first) > 2.0**-126 else 1.5)])


def negated(points):
    return [-each for each in points]


def claims(op, rng, firsts):
    """How many runs of inputs from these patterns are flat. Each claim is checked."""
    count = 0
    for first in firsts:
        length = 0 if first in SPECIAL else rng.choice([0, 1 << 10, 1 << 23])
        last = min(first + length, first | F32.fraction_mask)
        x = F32.from_bits(np.r_[first, last, rng.integers(first, last + 1, 3)])
        if is_flat(op, *sorted(x[:2].tolist())):
            found = kinds(op, x)
            assert len(found) <= 1 and "ordinary" not in found, (op, x, found)
            count += 1
    return count


@pytest.mark.parametrize(
    ("text", "firsts"),
    [
        ("x * tanh(softplus(x))", negated(FAR)),
        ("x * tanh(log(1 + exp(x)))", negated(FAR)),
        ("x / (1 + exp(-x))", negated(FAR)),
        ("x * sigmoid(x)", negated(FAR)),
        ("0.5 * x * (1 + erf(x / sqrt(2)))", negated([32, *FAR])),
        ("0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))", negated([16, *FAR])),
        ("log(1 + exp(x))", negated(FAR)),
        ("max(x, 0) + log1p(exp(-abs(x)))", negated(FAR)),
        ("exp(x) - 1", FAR),
        ("exp(-x**2 / 2) / sqrt(2 * pi)", [*FAR, *negated(FAR)]),
        ("1 / cosh(x)**2", [*FAR, *negated(FAR)]),
        ("2**x", [*FAR, *negated(FAR)]),
        ("floor(exp(x))", [*FAR, *negated(FAR)]),
        ("max(x, 0)", negated(EVERY)),
        ("(x + abs(x)) / 2", negated(EVERY)),
        ("x * clamp(x + 3, 0, 6) / 6", negated([4, *FAR])),
        ("log(x) + 1", negated(EVERY)),
        ("2 * sqrt(x)", negated(EVERY)),
        ("x**1.5", negated(EVERY)),
        ("x - floor(x)", [2.0**23, -(2.0**100)]),
        ("sin(pi * x)", [2.0**23, -(2.0**100)]),
    ],
)
def test_usual_spellings_are_flat_where_they_should_be(text, firsts):
    op = op_of(text)
    for first in firsts:
        assert is_flat(op, *binade(first)), first
    assert is_flat(op, math.nan, math.nan)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("exp(x) * 1", -64.0),
        ("exp(x) * 1", 64.0),
        ("where(x == -1500, 1, exp(x))", -1024.0),
        ("exp(-1e9 * (x - 1500)**2)", 1024.0),
        ("exp(-x) * (x - 1500)", 1024.0),
        ("exp(-x) * sin(x)", 1024.0),
        ("0 * (x - 1500)", 1024.0),
        ("exp(-x) * exp(x)", 2.0**60),
        ("sqrt(x - 1500)", 1024.0),
        ("exp(-x) * 1e400", 1000.0),
        ("copysign(0, x)", math.nan),
        ("where(isnan(x), 1, x)", math.nan),
    ],
)
def test_a_range_with_an_ordinary_value_or_two_kinds_is_not_flat(text, first):
    assert not is_flat(op_of(text), *binade(first))


def test_no_claim_about_the_catalogue_is_wrong():
    rng = np.random.default_rng(1)
    firsts = [*SPECIAL, *scattered(rng, 40, 1).tolist()]
    assert sum(claims(op_of(name), rng, firsts) for name in NAMES) > 400


def test_no_claim_about_a_random_formula_is_wrong():
    seeded, rng, count = random.Random(2), np.random.default_rng(2), 0
    for _ in range(120):
        op = op_of(oracle.text_of(oracle.random_formula(seeded, ["x"], 3)) + " * 1")
        count += claims(op, rng, [*SPECIAL, *scattered(rng, 12, 1).tolist()])
    assert count > 600
