"""The endless sequence of inputs for an op: hardest first, and well mixed from there on.

Only integer operations, IEEE arithmetic and correctly rounded values go into it, so it is the same
on every host.
"""

import numpy as np

from refimpl.bits import Array
from refimpl.input_ranges import InputRange, patterns_at, size_of
from refimpl.models.base import Model
from refimpl.ops import Call
from refimpl.vectors import output_ties
from refimpl.vectors.draws import Draws
from refimpl.vectors.hard_values import (
    SMALL,
    around,
    binade_starts,
    both_signs,
    distinct,
    hard_inputs,
    interleaved,
    is_comparison,
    patterns,
    ties,
)
from refimpl.vectors.random_bits import random_bits

RECIPE_VERSION = 1  # raise it when a release changes any default input
PATTERNS_16 = 1 << 16  # as many inputs as are tried one and all

_WIDEST = 16  # lanes in the widest vector whose lanes are arranged on purpose
_DENSE = 1 << 14  # drawn inputs among a head so long that no others would follow it


def hardest(call: Call, model: Model | None = None, within: InputRange | None = None) -> Array:
    """The inputs in a range that are hard whatever the seed, one row for each operand."""
    draws = Draws(call.op, call.storage, 0, within)
    first = draws.inside(hard_inputs(call, model, within))
    if not output_ties.narrows(call) or size_of(draws.runs) ** call.op.arity <= 256:
        return first
    if output_ties.passes_through(call):
        own = output_ties.hardest_ties(call, draws)[None]
    else:
        own = output_ties.at_steps(call, draws)
    return distinct(interleaved((first, 2), (draws.inside(own), 1)))


class InputSequence:
    """A head that is built at once, then values that are each made from their own position."""

    def __init__(
        self, call: Call, seed: int, model: Model | None, within: InputRange | None = None
    ) -> None:
        op, fmt = call.op, call.storage
        self.call, self.fmt = call, fmt
        self.draws = draws = Draws(op, fmt, seed, within)
        first = hardest(call, model, within)
        self.hard_count = first.shape[1]
        self.patterns = size_of(draws.runs)  # how many an operand may take
        self.is_exhaustive, is_complete = self.patterns**op.arity <= PATTERNS_16, True
        if self.is_exhaustive:
            self.head = distinct(first, self._every_input())
        elif is_comparison(op):
            is_complete = self.patterns <= PATTERNS_16
            self.head = np.hstack([first, self._every_pattern(0)]) if is_complete else first
        elif op.arity > 1:
            self.head = self._of_several(first)
        elif output_ties.narrows(call) and output_ties.passes_through(call):
            self.head = self._with_every_tie(first)
        else:
            is_complete = False
            self.head = self._with_coverage(first[0])[None] if fmt.is_float else first
        # How long a prefix must be to keep a promise such as every pattern, or every tie.
        self.exhaustive_count = self.head.shape[1] if is_complete else 0

    def take(self, positions: Array) -> Array:
        """The patterns at these positions, one row for each operand."""
        in_head = positions < self.head.shape[1]
        if in_head.all():
            return self.head[:, positions]
        bits = self.draws.rows(positions)
        bits[:, in_head] = self.head[:, positions[in_head]]
        return bits

    def _drawn(self, count: int) -> Array:
        """Rows from negative positions, which the rest of the sequence never uses."""
        return self.draws.rows(-1 - np.arange(count))

    def _every_input(self) -> Array:
        shape = (self.patterns,) * self.call.op.arity
        numbers = self.draws.shuffled(np.indices(shape).reshape(len(shape), -1), "patterns")
        return patterns_at(self.draws.runs, numbers).astype(self.fmt.uint)

    def _every_pattern(self, number: int) -> Array:
        """Rows in which one operand takes every pattern."""
        positions = np.arange(self.patterns)
        every = patterns_at(self.draws.runs, self.draws.shuffled(positions, "patterns"))
        return self.draws.beside(every.astype(self.fmt.uint), positions, number)

    def _of_several(self, first: Array) -> Array:
        """The hard rows among a few drawn ones, then each operand's own coverage."""
        draws, operands = self.draws, range(self.call.op.arity)
        if self.patterns * len(operands) <= 2 * PATTERNS_16:
            covered = [self._every_pattern(number) for number in operands]
        else:
            values = draws.inside(self._coverage()[None])[0]
            covered = [draws.beside(values, np.arange(values.size), number) for number in operands]
        drawn, among = self._drawn(_DENSE), min(first.shape[1] // 3, _DENSE // 4)
        rest = draws.shuffled(np.hstack([*covered, drawn[:, among:]]), "order")
        return np.hstack([interleaved((first, 3), (drawn[:, :among], 1)), rest])

    def _with_every_tie(self, first: Array) -> Array:
        every = self.draws.inside(output_ties.every_tie(self.call, self.draws)[None])
        usual = self._with_coverage(first[0])[None] if self.fmt.is_float else first
        rest = np.hstack([usual[:, first.shape[1] :], self._drawn(_DENSE)])
        return np.hstack([first, interleaved((rest, 1), (every, 3))])

    def _coverage(self) -> Array:
        """Ties, and the ends and one more value of every binade."""
        fmt = self.fmt
        if not fmt.is_float:
            return np.empty(0, fmt.uint)
        starts = binade_starts(fmt)
        edges = both_signs(around(starts, fmt, steps=(0, -1)), fmt)
        signed = both_signs(starts, fmt)
        spread = np.minimum((signed & fmt.magnitude_mask) - 1, fmt.fraction_mask)
        noise = random_bits(self.draws.seed, "binades", np.arange(signed.size)).astype(fmt.uint)
        return distinct(ties(fmt), edges, signed | (noise & spread))

    def _with_coverage(self, first: Array) -> Array:
        """The hard values, the lane patterns, then ties and binades among as many drawn values."""
        coverage, lanes = (
            bits[self.draws.holds(bits)] for bits in (self._coverage(), self._lane_patterns())
        )
        rest = np.concatenate([coverage, self._drawn(coverage.size)[0]])
        rest = self.draws.shuffled(rest, "order")
        gap = -first.size % _WIDEST
        return np.concatenate([first, rest[:gap], lanes, rest[gap:]])

    def _lane_patterns(self) -> Array:
        """One vector of small values alone, then the same ones between each kind of bully."""
        fmt = self.fmt
        calm = patterns([SMALL * (-2.0) ** (k - 3) for k in range(_WIDEST)], fmt)
        huge = [1.5 * 2.0**fmt.precision, -fmt.largest, np.inf]
        bullies = [*patterns(huge, fmt), fmt.nan_bits]
        mixed = [np.stack([calm, np.full_like(calm, bully)], axis=1).ravel() for bully in bullies]
        return np.concatenate([calm, *mixed])
