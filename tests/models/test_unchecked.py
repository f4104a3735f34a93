"""The faster arithmetic that libclc's algorithms run on, and the shortcuts of f32 fma."""

import gmpy2
import numpy as np
import pytest

from refimpl.arithmetic import Arithmetic, Observed
from refimpl.arithmetic.unchecked import without_nans
from support import assert_same_bits

SINGLE = gmpy2.ieee(32)


def both_fmas(a, b, c):
    with without_nans(Arithmetic()) as fast:
        return fast.fma(a, b, c), Arithmetic().fma(a, b, c)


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


def test_flushing_and_observing_are_never_bypassed():
    for fp in (Arithmetic(subnormals="flush"), Observed(Arithmetic(), print)):
        with without_nans(fp) as used:
            assert used is fp
