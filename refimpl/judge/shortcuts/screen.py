"""Settling a run of a strip's lanes by their grades, and leaving the rest to the full judge."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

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
from refimpl.judge.shortcuts.grades import BIN_BITS, LEVEL, THRESHOLD_TYPES, Grading, Thresholds
from refimpl.judge.shortcuts.records import Records, best_of, sample_records
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.shortcuts.values import Values
from refimpl.judge.tally import Tally, histogram_bins

_STEP = 4 * BLOCK  # lanes graded at once; their true values stay in cache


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
    def sift(self, leave: Callable[[Array], None]) -> Tally:
        """The counts of the lanes that it settles. It `leave`s the others to the full judge."""
        strip, lanes, grading, tally = self._strip, self._lanes, self._grading, Tally()
        if not self._judging:
            tally.add_alike(self._bases.items(), len(lanes))
            return tally
        records = sample_records(strip, lanes, self._judging)
        found, settled = self._grades(records), len(lanes)
        for left in self._take_out(found, records):
            leave(left)
            settled -= left.size
        tally.add_alike(self._bases.items(), settled)
        if (top := int(found.max())) >> BIN_BITS:
            masks = {
                name: strip.in_rank_order(found & grading.failure_bit(number) != 0)
                for number, name in enumerate(self._judging)
            }
            tally.fail(masks, strip.ranks(lanes), F32)
            found &= (1 << BIN_BITS) - 1
            top = int(found.max())
        if top == LEVEL:
            is_other = found != LEVEL
            ties = found.size - int(np.count_nonzero(is_other))
            tally.histogram[histogram_bins(np.array([records.error]))[0]] += ties
            found *= is_other
            settled, top = settled - ties, int(found.max())
        tally.add_errors(settled, [int(np.count_nonzero(found > place)) for place in range(top)])
        return tally

    def _take_out(self, found: Array, records: Records) -> Iterator[Array]:
        """Batches of the lanes that need the full judge. Their grades become 0, and marks go."""
        grading, first = self._grading, self._lanes.start
        if records.holder is not None:
            found[records.holder - first] = grading.unsettled
        for places in _marked(found, grading.record_bit):
            own = found[places]
            found[places] = own & grading.record_bit - 1
            is_open = own == grading.unsettled
            contenders, own = places[~is_open] + first, own[~is_open]
            masks = (own & grading.failure_bit(rule) != 0 for rule in range(grading.rules))
            best = best_of(self._strip, contenders, filter(np.any, masks))
            lanes = np.concatenate([places[is_open] + first, best])
            found[lanes - first] = 0
            yield lanes

    def _grades(self, records: Records) -> Array:
        strip, lanes = self._strip, self._lanes
        by_model = tuple(name == "bits" and strip.expected is not None for name in self._judging)
        by_cell = [each for name in self._judging for each in self._thresholds(name, records)]
        # The quicker grading is as right, but would leave these to the full judge.
        needs_more = (
            name != "bits" and records.error >= max(each.least_ulps[self._cells].min(), 0.5)
            for name, each in self._judging.items()
        )
        is_thorough, is_level = records.has_failures or any(needs_more), records.holder is not None
        grading = Grading(len(by_model), is_thorough, is_level, records.has_one_value)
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

    def _thresholds(self, rule: str, records: Records) -> Thresholds[Array]:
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


def _marked(found: Array, least: int) -> Iterator[Array]:
    """The places of grades from `least` up, in batches that are neither tiny nor beyond a cache."""
    batch: list[Array] = []
    for start in range(0, found.size, _STEP):
        (places,) = (found[start : start + _STEP] >= least).nonzero()
        batch += [places + start] if places.size else []
        if batch and (sum(map(len, batch)) >= BLOCK or start + _STEP >= found.size):
            yield np.concatenate(batch)
            batch = []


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
            return grading.grade(output, value, first, record, rules, second)
        doubt = mad(abs(value), mad(abs(value), third, second), first)
        return grading.grade(output, value, doubt, record, rules)

    return traced(grade, *[F32.dtype] * 3, *[F64.dtype] * 4, *THRESHOLD_TYPES * grading.rules)
