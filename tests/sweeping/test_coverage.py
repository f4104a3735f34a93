"""Which inputs a sweep takes."""

import numpy as np
import pytest

from refimpl.bits import as_uint
from refimpl.formats import BF16, F16, F32, F64, I32
from refimpl.input_ranges import parse_range, runs_of
from refimpl.judge.patterns import patterns
from refimpl.ops import OPS, Call
from refimpl.sweeping.coverage import Coverage


def coverage(op, fmt, text=None, **more):
    return Coverage(call=Call(OPS[op], fmt), inputs=text and parse_range(text, fmt), **more)


def all_inputs(covered):
    parts = [covered.operands(unit) for unit in covered.units]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@pytest.mark.parametrize("fmt", [F16, BF16])
@pytest.mark.parametrize(
    "text",
    ["-1:2", "0:0", "-0:1", "-3:0", "-3:-1", "-inf:inf", "inf", "nan", "0x7000:0x9000", "0x0001"],
)
def test_a_range_holds_what_a_waiver_would(text, fmt):
    everything = patterns(fmt, 0, 1 << 16)
    wanted = as_uint(everything)[parse_range(text, fmt).holds(everything)]
    assert np.array_equal(as_uint(all_inputs(coverage("tanh", fmt, text))[0]), wanted)


def test_integer_ranges_go_by_value():
    assert runs_of(parse_range("-2:3", I32), I32) == (range(4), range(2**32 - 2, 2**32))


def test_units_tile_all_of_f32():
    units = coverage("tanh", F32).units
    assert [unit.start for unit in units] == [0, *(unit.stop for unit in units[:-1])]
    assert units[-1].stop == 1 << 32


@pytest.mark.parametrize(
    "covered",
    [
        coverage("tanh", F16),
        coverage("tanh", F16, "-2:0.5"),
        coverage("tanh", F32, "0x7fffff00:0x80000100"),
        coverage("tanh", F64, "0xffffffffffffff00:0xffffffffffffffff"),
        coverage("abs", I32, "-100:50"),
        coverage("less", F32, samples=3000),
    ],
)
def test_the_census_counts_the_inputs(covered):
    own = np.sort(covered.storage.rank(all_inputs(covered)[0]).astype(np.uint64))
    extremes = np.array([0, (1 << covered.storage.width) - 1], np.uint64)
    near = np.concatenate([extremes, own, own[own > 0] - 1, own[own < extremes[1]] + 1])
    ranks, census = np.unique(near), covered.census(range(len(covered.units)))
    assert np.array_equal(census(ranks, False), own.searchsorted(ranks, "left"))
    assert np.array_equal(census(ranks, True), own.searchsorted(ranks, "right"))


def test_samples_reach_every_binade_and_the_special_values():
    (x,) = all_inputs(coverage("exp", F64, samples=1 << 15))
    assert np.unique(as_uint(x) >> 52).size == 4096
    assert {0.0, 1.0, np.inf, -np.inf} <= set(x.tolist())
    assert np.count_nonzero((np.abs(x) > 2.0**-30) & (np.abs(x) < 1024)) > x.size / 3


def test_samples_keep_to_the_range_and_follow_the_seed():
    first, again, other = (
        all_inputs(coverage("exp", F64, "-2:-1", samples=5000, seed=seed))[0] for seed in (0, 0, 1)
    )
    assert first.min() >= -2 and first.max() <= -1
    assert np.histogram(first, 50, (-2, -1))[0].min() > 50
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_pairs_include_equal_and_adjacent_operands():
    a, b = (F32.rank(x).astype(np.int64) for x in all_inputs(coverage("less", F32, samples=8000)))
    assert all(np.count_nonzero(a - b == step) > 500 for step in (-1, 0, 1))
