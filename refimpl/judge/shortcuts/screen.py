"""Settling a run of a strip's lanes by their grades, and leaving the rest to the full judge.

Every case that a report shows comes from the full judge. It first judges a sample, whose worst
errors are the records to beat, so few other lanes can be worth showing.
"""

import math
from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from refimpl.arithmetic import BLOCK, Arithmetic
from refimpl.bits import Array
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import mad
from refimpl.frontends.python.tracer import traced
from refimpl.ir.evaluators.engines import run_line
from refimpl.ir.expression import Expr
from refimpl.ir.straight import StraightLine
from refimpl.judge.codes import Code
from refimpl.judge.patterns import cut
from refimpl.judge.shortcuts import grades
from refimpl.judge.shortcuts.envelopes import Envelope
from refimpl.judge.shortcuts.grades import Grading, Thresholds
from refimpl.judge.shortcuts.strip import Strip, spread
from refimpl.judge.shortcuts.values import Values
from refimpl.judge.tally import WORST_KEPT, Tally
from refimpl.models import Setting

_STEP = 2 * BLOCK  # lanes graded at once; their true values stay in cache
_LEAST_SAMPLE = 256
_LEVEL = 2.0**-10  # ULP. Where a whole sample has one error below this, so has every such lane
_FEW = 512  # possible records that are not worth narrowing down

_ENVIRONMENT = Setting(Arithmetic(mad="unfused")).environment()


class Screen:
    """For lanes of which each rule judges all or none. `cells` are theirs in the envelopes."""

    def __init__(
        self, strip: Strip, lanes: range, envelopes: Mapping[str, Envelope], cells: slice
    ) -> None:
        self._strip, self._lanes, self._cells = strip, lanes, cells
        self._bases = {name: int(each.base[cells.start]) for name, each in envelopes.items()}
        self._judging = {n: each for n, each in envelopes.items() if self._bases[n] == Code.PASSED}
        self._grading = Grading(len(self._judging))

    @np.errstate(all="ignore")
    def sift(self) -> tuple[Tally, Array]:
        """The counts of the lanes that it settles, and the lanes that need the full judge."""
        strip, lanes, grading, tally = self._strip, self._lanes, self._grading, Tally()
        if not self._judging:
            tally.add_alike(self._bases.items(), len(lanes))
            return tally, np.arange(0)
        record, worst_failures, shown = self._records()
        found = self._grades(record, worst_failures)

        flagged = np.flatnonzero(found >= grading.record_bit)
        own = found[flagged]
        is_open = own == grading.unsettled
        found[flagged] = own & grading.record_bit - 1
        contenders = self._best_of(flagged[~is_open], own[~is_open])
        left = np.concatenate([flagged[is_open], contenders, shown - lanes.start])
        left = np.unique(left) if shown.size else np.sort(left)
        found[left] = 0

        settled = found.size - left.size
        tally.add_alike(self._bases.items(), settled)
        if (top := int(found.max())) >> grades.BIN_BITS:
            masks = {
                name: strip.in_rank_order(found & grading.failure_bit(number) != 0)
                for number, name in enumerate(self._judging)
            }
            tally.fail(masks, strip.ranks(lanes), F32)
            found &= (1 << grades.BIN_BITS) - 1
            top = int(found.max())
        tally.add_errors(settled, [int(np.count_nonzero(found > place)) for place in range(top)])
        return tally, left + lanes.start

    def _records(self) -> tuple[float, dict[str, float], Array]:
        """The error to beat, that of each rule's failures, and lanes that hold them regardless."""
        strip, lanes = self._strip, self._lanes
        sample = spread(lanes[0], lanes[-1], max(math.isqrt(len(lanes)) // 2, _LEAST_SAMPLE))
        block = strip.block(sample)
        tally, sizes = strip.terms.assess(block).tally(0), block.sizes
        scores = {name: tally.rules[name] for name in self._judging}
        worst_failures = {}
        for name, own in scores.items():
            plain = own.failures.get(Code.BITS_DIFFER if name == "bits" else Code.INACCURATE)
            is_full = plain is not None and len(plain.worst) == WORST_KEPT
            worst_failures[name] = -plain.worst[-1].negative_severity if plain and is_full else 0.0
        if 0 <= sizes.min() == sizes.max() < _LEVEL and sum(tally.histogram) == sample.size:
            return _LEVEL, worst_failures, strip.in_rank_order(sample)[:1]
        record = min(each.max_ulp or 0.0 for each in (tally.overall, *scores.values()))
        return record, worst_failures, sample[:0]

    def _grades(self, record: float, worst_failures: Mapping[str, float]) -> Array:
        strip, lanes = self._strip, self._lanes
        by_model = tuple(name == "bits" and strip.expected is not None for name in self._judging)
        line = _line(by_model)
        by_cell = [self._thresholds(*each) for each in worst_failures.items()]
        relative = np.asarray(grades.relative_doubt(strip.terms.conditions.op.margin))
        to_beat, found = grades.to_beat(record), np.empty(len(lanes), self._grading.dtype)
        patterns = range(strip.start + lanes.start, strip.start + lanes.stop)
        values = Values(strip.terms.conditions.op, patterns, _STEP)
        for part in cut(patterns, _STEP):
            start, stop = part.start - strip.start, part.stop - strip.start
            cell = start // BLOCK - self._cells.start
            arguments = [strip.output[start:stop], *values.of(part), relative]
            arguments += [values.steepness, to_beat]
            arguments += [each[cell, ...] for own in by_cell for each in own]
            if any(by_model):
                assert strip.expected is not None
                arguments.append(strip.expected[start:stop])
            run_line(line, _ENVIRONMENT, *arguments, out=found[start - lanes.start :][: len(part)])
        return found

    def _thresholds(self, rule: str, worst_failures: float) -> Thresholds[Array]:
        """For the lanes that are graded at once from each cell on."""
        own, strip = self._judging[rule], self._strip
        count = self._cells.stop - self._cells.start
        ahead = np.minimum(np.arange(count) + np.arange(_STEP // BLOCK + 1)[:, None], count - 1)
        ahead += self._cells.start
        least = own.least_ulps[ahead].min(axis=0), own.least_absolute[ahead].min(axis=0)
        most = own.most_ulps[ahead].max(axis=0), own.most_absolute[ahead].max(axis=0)
        if strip.is_subnormal or strip.terms.waivers:  # either may excuse a failure
            most = most[0], np.full(count, np.inf)
        return grades.thresholds(least, most, worst_failures)

    def _best_of(self, places: Array, own: Array) -> Array:
        """Of lanes that may hold a record, those that do by the full judge's own errors."""
        if places.size <= _FEW:
            return places
        strip = self._strip
        places, own = strip.in_rank_order(places), strip.in_rank_order(own)
        parts = (places[at : at + BLOCK] + self._lanes.start for at in range(0, places.size, BLOCK))
        sizes = np.concatenate([np.abs(strip.block(part).error) for part in parts])
        best = {int(sizes.argmax())}
        for number in range(self._grading.rules):
            failing = np.flatnonzero(own & self._grading.failure_bit(number))
            of_failing = sizes[failing]
            for _ in range(min(WORST_KEPT, failing.size)):
                best.add(int(failing[place := of_failing.argmax()]))
                of_failing[place] = -1
        return places[sorted(best)]


@cache
def _line(by_model: tuple[bool, ...]) -> StraightLine:
    """For each rule, `by_model` says whether it asks for a model's bits."""
    numbers = [F64.dtype] * (5 + len(Thresholds._fields) * len(by_model))
    return traced(partial(_grade, by_model), F32.dtype, *numbers, *[F32.dtype] * any(by_model))


def _grade(
    by_model: tuple[bool, ...],
    output: Expr,
    value: Expr,
    absolute: Expr,
    relative: Expr,
    steepness: Expr,
    record: Expr,
    *rest: Expr,
) -> Expr:
    each = len(Thresholds._fields)
    rules = [
        (Thresholds(*rest[number * each :][:each]), rest[-1] if has_model else None)
        for number, has_model in enumerate(by_model)
    ]
    doubt = mad(abs(value), mad(abs(value), steepness, relative), absolute)
    return Grading(len(rules)).grade(output, value, doubt, record, rules)
