"""Tallies and samples of an op with several operands that is no comparison."""

import itertools

import numpy as np
import pytest

from refimpl.bits import as_uint
from refimpl.formats import F32
from refimpl.judge import Code, Conditions, Terms, get_rules
from refimpl.judge.tally import WORST_KEPT, Tally
from refimpl.ops import OPS, Call, Op
from refimpl.sweeping.coverage import Coverage

GREATEST = Op(
    name="greatest",
    operands=("a", "b", "c"),
    estimate=lambda a, b, c: np.maximum(np.maximum(a, b), c),
    margin=0.0,
)


def tally_in_parts(op, rule, rows, output, parts):
    conditions = Conditions(call=Call(op, F32))
    terms, total = Terms(conditions, get_rules([rule], conditions)), Tally()
    for lanes in np.array_split(np.arange(len(rows)), parts):
        total.merge(terms.tally(lanes[0], list(rows[lanes].T), output[lanes]))
    return total.rules[rule]


def values(sample):
    return tuple(F32.from_bits(sample.inputs).tolist())


@pytest.mark.parametrize("parts", [1, 2, 7])
def test_equal_errors_go_by_each_operand_in_turn(parts):
    rows = np.float32([*itertools.product([4.5, 5.5], [2, -1, -3], [0.5, -8])] * 2)
    rows = np.random.default_rng(parts).permutation(rows)
    too_large = (as_uint(rows.max(axis=1)) + 9).view(np.float32)
    scores = tally_in_parts(GREATEST, "ulp:1", rows, too_large, parts)
    in_order = sorted(set(map(tuple, rows.tolist())))
    assert list(map(values, scores.failures[Code.INACCURATE].worst)) == in_order[:WORST_KEPT]
    assert values(scores.largest) == in_order[0]


def test_a_comparisons_cases_go_by_the_first_operand():
    rows = np.float32([(1, 9), (1, 8), (2, 9), (2, 8)])
    scores = tally_in_parts(OPS["less"], "bits", rows, np.zeros(4, np.uint8), 1)
    assert list(map(values, scores.failures[Code.WRONG_RESULT].worst)) == [(1, 9), (2, 9)]


def test_only_a_comparison_is_sampled_with_close_partners():
    count = 40_000  # the first quarter may be the hardest of the default inputs
    operands = Coverage(call=Call(GREATEST, F32), samples=count).operands(range(count // 4, count))
    assert len(operands) == 3
    for one, other in itertools.combinations(operands, 2):
        assert np.mean(as_uint(one) >> 16 == as_uint(other) >> 16) < 0.001
