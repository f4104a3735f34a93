"""Finding a few regions, each a few clauses long, that hold the failures of several operands.

A region is a set of whole cells, so its counts are exact. The search only decides which true
statements are worth making: those that best tell failing elements from passing ones for their
length.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.judge.cells import Cells
from refimpl.judge.codes import Code
from refimpl.judge.traits import Trait, quantities, traits
from refimpl.ops import Call

MOST_REGIONS = 4  # for each kind of failure, besides the rest

_MOST_CLAUSES = 4
_BEAM = 4
# A clause costs about the logarithm of how many of its sort there are, so that chance alone does
# not pay for one. In a sweep anything would, so each also costs a share of the whole gain.
_NATS_PER_COST = 4.5
_SHARE_PER_COST = 0.03
_LEAST_SHARE = 0.05  # of all there is to tell, for a region to be worth a line


class Region(NamedTuple):
    """It leaves out the cells of the regions before it."""

    text: str  # empty for whatever is left
    cells: Array  # a mask
    overlaps: bool  # whether the text alone would take in some of those


class _Candidate(NamedTuple):
    score: float
    clauses: tuple[Trait, ...]
    cells: Array


def find_regions(cells: Cells, code: int, call: Call) -> Iterator[Region]:
    """Regions that share out all the failures that have this code."""
    search, left = _Search(cells, code, call), np.ones(cells.counts.size, bool)
    for _ in range(MOST_REGIONS):
        best = search.best(left)
        if best is None:
            break
        overlaps = bool((_reach(best.clauses) & ~left).any())
        yield Region(_sentence(best.clauses, call.storage), best.cells, overlaps)
        left = left & ~best.cells
    if (cells.codes[left] == code).any():
        yield Region("", left, not left.all())


def _reach(clauses: tuple[Trait, ...]) -> Array:
    """The cells that may have an element for which all the clauses hold."""
    masks = [each.holds if each.reaches is None else each.reaches for each in clauses]
    return np.asarray(np.all(masks, axis=0))


def _sentence(clauses: tuple[Trait, ...], fmt: Format) -> str:
    texts = sorted((each.spelt(fmt) for each in clauses), key=lambda text: text.lstrip("|")[0])
    return " and ".join(f"({text})" if texts[1:] and " or |" in text else text for text in texts)


class _Search:
    def __init__(self, cells: Cells, code: int, call: Call) -> None:
        fails = cells.codes == code
        self._weights = np.stack([cells.counts * fails, cells.counts * ~fails]).astype(np.float64)
        self._traits = traits(cells, call)
        if code == Code.MISSING_NAN:  # that the true result is NaN goes without saying
            self._traits = [each for each in self._traits if not each.is_of_result]
        self._costs = np.array([each.cost for each in self._traits])
        self._table = np.array([each.holds for each in self._traits], np.float64)
        self._table = self._table.reshape(-1, fails.size).T.copy()
        # Each with its cells from the highest down, those that have no value left out.
        self._quantities = [
            (
                each,
                np.argsort(-each.highs, kind="stable")[: np.count_nonzero(~np.isnan(each.highs))],
            )
            for each in quantities(cells, call.op.operands)
        ]

    def best(self, scope: Array) -> _Candidate | None:
        """The region within `scope` that tells most, if any is worth telling."""
        totals = self._weights @ scope
        if not totals.all():
            return None
        found, beam = list[_Candidate](), [_Candidate(0.0, (), scope)]
        for _ in range(_MOST_CLAUSES):
            longer = [each for shorter in beam for each in self._narrowed(shorter, totals)]
            distinct: dict[bytes, _Candidate] = {}
            for each in sorted(longer, key=lambda each: -each.score):
                distinct.setdefault(each.cells.tobytes(), each)
            beam = list(distinct.values())[:_BEAM]
            found += beam
        best = max(found, key=lambda each: each.score, default=None)
        if best is None or best.score <= _LEAST_SHARE * -_likelihood(*totals):
            return None
        return self._revised(best, scope, totals)

    def _revised(self, best: _Candidate, scope: Array, totals: Array) -> _Candidate:
        """Choose each clause again beside the others: a threshold may now fall within a band."""
        for clause in best.clauses:
            others = tuple(each for each in best.clauses if each is not clause)
            cells = np.logical_and.reduce([scope, *(each.holds for each in others)])
            score = float(_scores(self._weights @ cells, totals, _cost(others))) if others else 0.0
            without = _Candidate(score, others, cells)
            for each in (without, *self._narrowed(without, totals)):
                # With this clause gone, another's threshold may cut through a cell.
                if each.score > best.score and (_reach(each.clauses) & scope == each.cells).all():
                    best = each
        return best

    def _narrowed(self, region: _Candidate, totals: Array) -> Iterator[_Candidate]:
        """The region with one more clause: the best few traits, and each quantity's best cut."""
        lanes = np.flatnonzero(region.cells)
        weights, cost = self._weights[:, lanes], _cost(region.clauses)
        if not weights[1].any():
            return

        def adding(clause: Trait, score: float) -> _Candidate:
            return _Candidate(score, (*region.clauses, clause), region.cells & clause.holds)

        inside = weights @ self._table[lanes]
        scores = _scores(inside, totals, cost + self._costs)
        scores[inside[1] == weights[1].sum()] = -np.inf  # it leaves out nothing that passes
        for number in np.argsort(-scores, kind="stable")[:_BEAM]:
            if scores[number] > -np.inf:
                yield adding(self._traits[number], scores[number])

        for quantity, order in self._quantities:
            own = order[region.cells[order]]
            # A cut counts only if no cell has elements on both sides of it.
            lows = np.minimum.accumulate(quantity.lows[own])
            cuts = np.flatnonzero((lows[:-1] > quantity.highs[own[1:]]) & np.isfinite(lows[:-1]))
            inside = self._weights.take(own, axis=1).cumsum(axis=1)[:, cuts]
            scores = _scores(inside, totals, cost + quantity.cost)
            if scores.max(initial=-np.inf) > -np.inf:
                yield adding(quantity.at_least(lows[cuts[scores.argmax()]]), scores.max())


def _cost(clauses: tuple[Trait, ...]) -> float:
    return sum(each.cost for each in clauses)


def _scores(inside: Array, totals: Array, cost: Array | float) -> Array:
    """For counts of failing and passing elements: how much their region tells, less its cost."""
    (failing, passing), (all_failing, all_passing) = inside, totals
    split = _likelihood(failing, passing) + _likelihood(
        all_failing - failing, all_passing - passing
    )
    gain = (split - _likelihood(all_failing, all_passing)) * (1 - _SHARE_PER_COST * cost)
    gain -= _NATS_PER_COST * cost
    return np.where(failing * all_passing > passing * all_failing, gain, -np.inf)


def _likelihood(failing: Array, passing: Array) -> Array:
    """The logarithm of the chance of these counts, if elements fail at random at their rate."""
    total = np.maximum(failing + passing, 1)
    return np.asarray(sum(n * np.log(np.maximum(n, 1) / total) for n in (failing, passing)))
