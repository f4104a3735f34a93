"""How large an error may be and still change nothing in a report but its counts.

Such an error passes every rule, and beats no record that a judged sample has set. Ceilings are kept
by patch: the f32 inputs that share their top twelve bits, which are an eighth of a binade. As for
an envelope, a stated bound changes monotonically over a patch, so its ends speak for it.
"""

from typing import NamedTuple

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import F32
from refimpl.judge.binades import binade_count, binades_of
from refimpl.judge.codes import Code
from refimpl.judge.measure import Block
from refimpl.judge.rules.bounds import Allowance
from refimpl.judge.rules.budget import Budget
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.judge.tally import Assessment, Tally
from refimpl.judge.terms import Terms
from refimpl.judge.worst import Extremes
from refimpl.ops.truth import ulp_of

PATCH_SHIFT = 20
PATCHES = 1 << F32.width - PATCH_SHIFT
# Ceilings that no error is under. With the first, a right infinity or NaN is still settled.
NO_RECORD, NOTHING = -1.0, -2.0

_SHORT_OF = 1 - 2.0**-40  # covers the roundings of an error, and of its share of a bound


class _Headroom(NamedTuple):
    """An error under any of these passes a rule, and uses less of its bound than the sample did."""

    ulps: Array  # by patch
    absolute: Array  # by patch
    relative: float


def patches_of(x: Array) -> Array:
    return np.asarray(as_uint(x) >> PATCH_SHIFT).astype(np.intp)


class Ceilings:
    """From what was said of a sample. `seen` counts its inputs in each patch.

    `records` has, by patch, the most ULP that are no record. It has NOTHING where the sample has no
    input, and where some rule may not judge the whole patch.
    """

    @np.errstate(all="ignore")
    def __init__(self, terms: Terms, sample: Assessment) -> None:
        tally, extremes = sample.tally(0), Extremes()
        extremes.add(sample.block, terms.rules, sample.codes, np.arange(sample.overall.size))
        self.binades = tally.binades
        self.seen = np.bincount(patches_of(sample.block.inputs[0]), minlength=PATCHES)
        self._patches = np.flatnonzero(self.seen)
        firsts = self._patches << PATCH_SHIFT
        x = F32.from_bits(np.concatenate([firsts, firsts + (1 << PATCH_SHIFT) - 1]))
        ends = Block.correctly_rounded(terms.conditions, [x])
        is_judged = np.all([rule.assess(ends) == Code.PASSED for rule in terms.rules], axis=0)
        self.records = np.full(PATCHES, NOTHING)
        self.records[self._patches] = _lesser(np.where(is_judged, _records(x, tally), NOTHING))
        self._headrooms = [
            self._headroom(rule, ends, extremes)
            for rule in terms.rules
            if isinstance(rule, Tolerance)
        ]
        # With no model, the rule `bits` asks for the correctly rounded result.
        wants_nearest = terms.reads_bits and sample.block.expected is None
        self._most_ulps = np.asarray(0.0 if wants_nearest else np.inf)

    def limits(self, patches: Array, least: Array, most: Array) -> Array:
        """The ULP that a wrong output must stay under, if its true value has such a magnitude.

        They do not hold where a rule may prescribe the result: at zeros, infinities and NaNs.
        """
        limits = self._most_ulps
        for own in self._headrooms:
            ulps, absolute = (x.take(patches) if x.ndim else x for x in (own.ulps, own.absolute))
            if own.relative or own.absolute.any():
                radius = np.maximum(absolute, own.relative * np.abs(least))
                ulps = np.maximum(ulps, radius / ulp_of(most, F32))
            limits = np.asarray(np.minimum(limits, ulps))
        return limits

    def _by_patch(self, at_ends: Array | float) -> Array:
        """A table, or 0-D if it is the same everywhere."""
        if not np.ndim(at_ends):
            return np.asarray(at_ends, np.float64)
        table = np.zeros(PATCHES)
        table[self._patches] = np.fmax(_lesser(np.asarray(at_ends)), 0)
        return table

    def _headroom(self, rule: Tolerance, ends: Block, extremes: Extremes) -> _Headroom:
        conditions, share = ends.conditions, _SHORT_OF
        if isinstance(rule, Budget):
            limits = rule.limits(conditions)
            allowance, relative = Allowance(limits.ulps, limits.absolute), limits.relative
        else:
            allowance, relative = rule.allowance(conditions, ends.inputs, ends.truth), 0.0
        if not rule.is_in_ulps(conditions):
            extreme = extremes.samples.get(rule.name, {}).get(Code.PASSED)
            share *= min(-extreme.negative_severity, 1) if extreme else 0
        ulps, absolute = (self._by_patch(x * share) for x in (allowance.ulps, allowance.absolute))
        return _Headroom(ulps, absolute, relative * share)


def _lesser(at_ends: Array) -> Array:
    """Of what holds at each patch's first input, and then at each one's last."""
    return np.asarray(at_ends.reshape(2, -1).min(axis=0))


def _records(x: Array, tally: Tally) -> Array:
    by_binade = np.full(binade_count(F32), NO_RECORD)
    by_binade[list(tally.binades)] = list(tally.binades.values())
    records, ranks = by_binade[binades_of(x, F32)], F32.rank(x)
    for scores in (tally.overall, *tally.rules.values()):
        if scores.largest is None:
            return np.full(x.size, NO_RECORD)
        # Of equal errors the one at the least input is shown, so only a greater input may tie.
        largest = -scores.largest.negative_severity
        most = np.where(ranks > scores.largest.rank, largest, np.nextafter(largest, NO_RECORD))
        records = np.minimum(records, most)
    return np.asarray(records)
