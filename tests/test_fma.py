"""The shortcuts of f32 fma, through an Arithmetic and through the evaluator."""

import gmpy2
import numpy as np
import pytest

from refimpl.arithmetic import Arithmetic
from refimpl.frontends.python.intrinsics import fma
from refimpl.frontends.python.tracer import traced
from refimpl.models import Setting
from support import assert_same_bits

SINGLE = gmpy2.ieee(32)


def both_fmas(*operands):
    arrays = [each for each in operands if np.ndim(each)]

    def function(*values):
        given = iter(values)
        return fma(*(next(given) if np.ndim(each) else each for each in operands))

    line = traced(function, *(each.dtype for each in arrays))
    return Setting().run(line, *arrays), Arithmetic().fma(*operands)


@pytest.mark.parametrize("constant", [None, 1, 2])
@pytest.mark.parametrize(
    ("a", "b", "c"),
    [
        # Each sum is a hair from a midpoint, on which float64 would land it.
        (1 + 2.0**-23, 2.0**-24 * (1 - 2.0**-23), 1 + 2.0**-23),
        (2.0**-75 * (1 + 2.0**-23), 2.0**-75 * (1 - 2.0**-23), 2.0**-127 + 2.0**-149),
        (2.0**-75 * (1 + 2.0**-23), 2.0**-75 * (1 - 2.0**-23), 2.0**-126 - 2.0**-149),
        (2.0**-75 * (1 + 2.0**-23), 2.0**-74 * (1 - 2.0**-23), 2.0**-125 + 2.0**-148),
    ],
)
def test_fma_never_rounds_twice_whichever_operand_is_constant(a, b, c, constant):
    expected = np.float32([float(SINGLE.fma(a, b, c))])
    assert expected != np.float32(a * b + c)
    operands = [v if i == constant else np.float32([v]) for i, v in enumerate((a, b, c))]
    for actual in both_fmas(*operands):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("factor", [2.0**-7 * (1 + 2.0**-23), 0.3])
def test_fma_of_subnormals_by_a_large_constant(factor):
    a, c = np.random.default_rng(0).integers(0, 1 << 23, (2, 500), np.uint32).view(np.float32)
    b = float(np.float32(factor))
    expected = [float(SINGLE.fma(p, b, q)) for p, q in zip(a.tolist(), c.tolist(), strict=True)]
    for actual in both_fmas(a, b, c):
        assert_same_bits(actual, np.float32(expected))


def test_fma_whose_sum_is_near_half_of_the_smallest_subnormal():
    rng = np.random.default_rng(1)
    a = (rng.uniform(1, 2, 4000) * 2.0**-75).astype(np.float32)
    c = np.float32(rng.integers(-2, 3, a.size) * 2.0**-149)
    b = ((2.0**-150 - c.astype(float)) / a).astype(np.float32)
    expected = [
        float(SINGLE.fma(*each)) for each in zip(*(v.tolist() for v in (a, b, c)), strict=True)
    ]
    assert {0.0, 2.0**-149} == set(expected)
    for actual in both_fmas(a, b, c):
        assert_same_bits(actual, np.float32(expected))
