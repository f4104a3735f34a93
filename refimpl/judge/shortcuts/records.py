"""Finding the few lanes of a run whose errors a report may show.

The full judge first takes a sample. Few other lanes can beat its worst errors, unless many tie with
them to the last bits of a float64. Those are told apart by the full judge's own arithmetic.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import F32, F64
from refimpl.frontends.python.tracer import traced
from refimpl.ir.evaluators.engines import run_line
from refimpl.judge.codes import Code
from refimpl.judge.shortcuts.grades import ENVIRONMENT, judges_error
from refimpl.judge.shortcuts.strip import Strip, spread
from refimpl.judge.tally import WORST_KEPT, Scores

_LEAST_SAMPLE = 256
_FEW = 256  # contenders that are not worth narrowing down


class Records(NamedTuple):
    """Errors in ULP. One that is smaller is not worth showing."""

    error: float
    failures: Mapping[str, float]  # the same among each rule's failures
    has_failures: bool
    holder: int | None = None  # if the whole sample has that very error, its least input's lane
    has_one_value: bool = False  # and one true value too, in float64


def sample_records(strip: Strip, lanes: range, rules: Iterable[str]) -> Records:
    """For lanes that these rules judge."""
    sample = spread(lanes[0], lanes[-1], max(math.isqrt(len(lanes)) // 2, _LEAST_SAMPLE))
    block = strip.block(sample)
    tally, sizes = strip.terms.assess(block).tally(0), block.sizes
    failures = {name: _least_shown(name, tally.rules[name]) for name in rules}
    has_failures = tally.overall.failed > 0
    if sizes.min() == sizes.max() and sum(tally.histogram) == sample.size:
        holder, has_one_value = strip.in_rank_order(sample)[0], not np.ptp(block.truth.value)
        return Records(float(sizes[0]), failures, has_failures, int(holder), has_one_value)
    scores = [tally.overall, *(tally.rules[name] for name in failures)]
    return Records(min(each.max_ulp or 0.0 for each in scores), failures, has_failures)


def _least_shown(rule: str, scores: Scores) -> float:
    plain = scores.failures.get(Code.BITS_DIFFER if rule == "bits" else Code.INACCURATE)
    return -plain.worst[-1].negative_severity if plain and len(plain.worst) == WORST_KEPT else 0.0


def best_of(strip: Strip, lanes: Array, failing: Iterable[Array]) -> Array:
    """Of ascending contenders, those that may be the worst, or among a rule's worst failures.

    `failing` has a mask of the lanes for each rule.
    """
    if lanes.size <= _FEW:
        return lanes
    op, lanes = strip.terms.conditions.op, strip.in_rank_order(lanes)
    estimate = op.first_look or op.estimate
    assert estimate is not None
    arguments = strip.output[lanes], estimate(widen(strip.inputs(lanes))), np.array(op.margin)
    sizes = run_line(traced(judges_error, F32.dtype, F64.dtype, F64.dtype), ENVIRONMENT, *arguments)
    is_kept = sizes < 0
    is_kept[sizes.argmax()] = True
    for mask in failing:
        own = np.where(strip.in_rank_order(mask), sizes, -1)
        for _ in range(WORST_KEPT):
            is_kept[place := own.argmax()], own[place] = True, -1
    return np.asarray(lanes[is_kept])
