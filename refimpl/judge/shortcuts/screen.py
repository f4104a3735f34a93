"""Settling a run of a strip's lanes by their grades, and leaving the rest to the full judge.

Every case that a report shows comes from the full judge. It first judges a sample, whose worst
errors are the records to beat, so few other lanes can be worth showing.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import BLOCK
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
from refimpl.judge.shortcuts.grades import THRESHOLD_TYPES, Grading, Thresholds
from refimpl.judge.shortcuts.strip import Strip, spread
from refimpl.judge.shortcuts.values import Values
from refimpl.judge.tally import WORST_KEPT, Tally

_STEP = 4 * BLOCK  # lanes graded at once; their true values stay in cache
_LEAST_SAMPLE = 256
_LEVEL = 2.0**-10  # ULP. Where a whole sample has one error below this, so has every such lane
_FEW = 512  # possible records that are not worth narrowing down


class _Records(NamedTuple):
    """What a sample showed."""

    error: float  # in ULP; a smaller one is no record
    failures: Mapping[str, float]  # the same for each rule's failures
    are_within_ulps: bool  # its outputs pass every rule, and need no absolute bound to
    holder: int | None = None  # the lane to show, if no error is as large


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
        records = self._records()
        found = self._grades(records)

        flagged = np.flatnonzero(found >= grading.record_bit)
        own = found[flagged]
        is_open = own == grading.unsettled
        found[flagged] = own & grading.record_bit - 1
        contenders = self._best_of(flagged[~is_open], own[~is_open])
        left = np.sort(np.concatenate([flagged[is_open], contenders]))
        if records.holder is not None and records.holder - lanes.start not in left:
            left = np.append(left, records.holder - lanes.start)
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

    def _records(self) -> _Records:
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
        # Only how quickly lanes are settled depends on this.
        are_within_ulps = not tally.overall.failed and all(
            name == "bits" or sizes.max() < max(each.least_ulps[self._cells].min(), 0.5)
            for name, each in self._judging.items()
        )
        if 0 <= sizes.min() == sizes.max() < _LEVEL and sum(tally.histogram) == sample.size:
            return _Records(_LEVEL, worst_failures, are_within_ulps, strip.in_rank_order(sample)[0])
        record = min(each.max_ulp or 0.0 for each in (tally.overall, *scores.values()))
        return _Records(record, worst_failures, are_within_ulps)

    def _grades(self, records: _Records) -> Array:
        strip, lanes = self._strip, self._lanes
        by_model = tuple(name == "bits" and strip.expected is not None for name in self._judging)
        by_cell = [each for name in self._judging for each in self._thresholds(name, records)]
        grading = Grading(len(by_model), is_thorough=not records.are_within_ulps)
        to_beat, found = grades.to_beat(records.error), np.empty(len(lanes), grading.dtype)
        patterns = range(strip.start + lanes.start, strip.start + lanes.stop)
        values = Values(strip.terms.conditions.op, patterns, _STEP)
        for part in cut(patterns, _STEP):
            own = slice(part.start - strip.start, part.stop - strip.start)
            cell, truth = own.start // BLOCK - self._cells.start, values.of(part)
            expected = strip.output if strip.expected is None else strip.expected
            run_line(
                _line(grading, by_model, truth.are_alike),
                grades.ENVIRONMENT,
                *(strip.output[own], expected[own], to_beat, *truth.arrays),
                *[each[cell, ...] for each in by_cell],
                out=found[own.start - lanes.start : own.stop - lanes.start],
            )
        return found

    def _thresholds(self, rule: str, records: _Records) -> Thresholds[Array]:
        """For the lanes that are graded at once from each cell on."""
        own, strip = self._judging[rule], self._strip
        count = self._cells.stop - self._cells.start
        ahead = np.minimum(np.arange(count) + np.arange(_STEP // BLOCK + 1)[:, None], count - 1)
        ahead += self._cells.start
        least = own.least_ulps[ahead].min(axis=0), own.least_absolute[ahead].min(axis=0)
        most = own.most_ulps[ahead].max(axis=0), own.most_absolute[ahead].max(axis=0)
        if strip.is_subnormal or strip.terms.waivers:  # either may excuse a failure
            most = most[0], np.full(count, np.inf)
        return grades.thresholds(least, most, records.failures[rule])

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
def _line(grading: Grading, by_model: tuple[bool, ...], are_alike: bool) -> StraightLine:
    """For each rule, `by_model` says whether it asks for a model's bits."""
    each = len(Thresholds._fields)

    def grade(output: Expr, expected: Expr, record: Expr, value: Expr, *rest: Expr) -> Expr:
        (first, second, third), limits = rest[:3], rest[3:]
        rules = [
            (Thresholds(*limits[number * each :][:each]), expected if has_model else None)
            for number, has_model in enumerate(by_model)
        ]
        if are_alike:
            return grading.grade(output, value, first, record, rules, (second, third))
        doubt = mad(abs(value), mad(abs(value), third, second), first)
        return grading.grade(output, value, doubt, record, rules)

    return traced(grade, *[F32.dtype] * 3, *[F64.dtype] * 4, *THRESHOLD_TYPES * grading.rules)
