"""Inputs for the first pass in pairs of float64, and the checks that it is held to."""

from contextlib import contextmanager
from dataclasses import fields
from unittest.mock import patch

import gmpy2
import numpy as np
from gmpy2 import mpfr

from refimpl.bits import as_uint
from refimpl.formats import F64
from refimpl.ops import wide
from refimpl.ops.wide.numbers import INEXACT, INWARD, LARGER, LOST, NAN, OUTWARD, SMALLER
from support import assert_same_bits

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, 3, -3, 0.5, 5e-324, F64.largest]


@contextmanager
def first_pass_used(is_used):
    with patch.object(wide, "COSTS", wide.Costs(1 if is_used else 1 << 60, 0)):
        yield


def uniform(rng, count):
    return rng.uniform(-4, 4, count)


def any_bits(rng, count):
    return rng.integers(0, 1 << 64, count, np.uint64).view(np.float64)


@np.errstate(all="ignore")
def nudged(rng, x):
    return (as_uint(x).view(np.int64) + rng.integers(-2, 3, x.size)).view(np.float64)


@np.errstate(all="ignore")
def inputs_for(op, rng, count):
    """`count` rows of each kind."""

    def column():
        points = [*op.thresholds(F64), *SPECIAL]
        kinds = [
            rng.uniform(1, 2, count) * 2.0 ** rng.integers(-140, 16, count),  # hairs, and far tails
            rng.uniform(1, 2, count) * 2.0 ** rng.integers(-8, 11, count),
            nudged(rng, 2.0 ** rng.integers(-42, 15, count)),  # where branches meet
            nudged(rng, rng.integers(1, 1 << 11, count) * 2.0 ** rng.integers(-9, -5, count)),
            rng.integers(0, 64, count) * 2.0 ** rng.integers(-60, 9, count),  # exact cases and ties
            rng.integers(1, 1 << 28, count) * 2.0 ** rng.choice([-1074, -1049, -27, 996], count),
        ]
        signed = np.concatenate(kinds) * rng.choice([-1, 1], len(kinds) * count)
        marks = [rng.choice(points, count), nudged(rng, rng.choice(points, count))]
        return np.concatenate([uniform(rng, count), any_bits(rng, count), signed, *marks])

    rows = np.stack([column() for _ in op.operands], axis=1)
    if op.arity > 1:
        hard = rng.permutation(np.array(op.hard_inputs(F64), float).reshape(-1, op.arity))
        rows = np.concatenate([rows, rng.permuted(rows, axis=0)[::2], hard[: 4 * count]])
    return list(rows.T.copy())


def share_of_bound(lane, true, noise=0):
    """Check all that one lane of a `Wide` claims, and give the share of its error that is used."""
    high, low, exponent, error, flags = (each.item() for each in lane)
    if flags & NAN or flags & LOST:
        assert gmpy2.is_nan(true) or not flags & NAN
        return 0.0
    assert not gmpy2.is_nan(true) and gmpy2.is_signed(true) == np.signbit(high)
    if high == 0:
        assert true == 0
        return 0.0
    excess = true / (mpfr(high) + low) / mpfr(2) ** exponent - 1
    if flags & (LARGER | SMALLER):
        assert excess >= -error if flags & LARGER else excess <= error
        return 0.0
    assert (flags & OUTWARD or excess <= noise) and (flags & INWARD or excess >= -noise)
    return float(abs(excess) / error) if flags & INEXACT else 0.0


def assert_same_truth(first, second):
    assert_same_bits(first.nearest, second.nearest)
    for each in fields(first):
        if each.name != "nearest":
            np.testing.assert_array_equal(*(getattr(u, each.name) for u in (first, second)))
