"""The plain path: the full judge on every lane that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge import Block, Code, Conditions, Rule
from refimpl.judge.engine import tally_waived
from refimpl.judge.tally import Sample, Tally
from refimpl.judge.waivers import Waiver

_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Terms:
    """What outputs are held to."""

    conditions: Conditions
    rules: Sequence[Rule]
    waivers: Sequence[Waiver] = ()

    def assess(self, block: Block) -> dict[str, Array]:
        return {rule.name: rule.assess(block) for rule in self.rules}

    def tally(self, block: Block, start: int, unwritten: Array | None = None) -> Tally:
        verdicts = self.assess(block)
        if unwritten is not None:
            for codes in verdicts.values():
                codes[unwritten] = Code.NEVER_WRITTEN
        return tally_waived(block, verdicts, start, self.waivers)


@dataclass(frozen=True)
class Strip:
    """The outputs for consecutive f32 patterns from `start`, all in one binade."""

    terms: Terms
    start: int
    output: Array
    expected: Array | None = None  # a model's bits, for the rule `bits`

    @property
    def is_negative(self) -> bool:
        return self.start >= F32.sign_mask

    @property
    def is_subnormal(self) -> bool:
        return self.start & F32.infinity_bits == 0

    def inputs(self, lanes: Array) -> Array:
        return F32.from_bits(lanes + self.start)

    def block(self, lanes: Array) -> Block:
        expected = None if self.expected is None else self.expected[lanes]
        return Block(self.terms.conditions, [self.inputs(lanes)], self.output[lanes], expected)

    def tally(self, lanes: Array) -> Tally:
        total = Tally()
        for first in range(0, lanes.size, BLOCK):
            total.merge(self.terms.tally(self.block(lanes[first : first + BLOCK]), 0))
        return index_by_pattern(total)

    def in_rank_order(self, lanes: Array) -> Array:
        """Ascending lanes in the order of their inputs' values, by which ties are broken."""
        return lanes[::-1] if self.is_negative else lanes


def index_by_pattern(tally: Tally) -> Tally:
    """Give each case its input's bits as its index, in place, whatever it was judged with."""

    def moved(sample: Sample) -> Sample:
        return sample._replace(position=sample.inputs[0])

    for scores in (tally.overall, *tally.rules.values()):
        scores.largest = scores.largest and moved(scores.largest)
        for failures in scores.failures.values():
            failures.worst = list(map(moved, failures.worst))
    return tally


def spread(first: int, last: int, count: int) -> Array:
    """Up to `count` ascending lanes, both ends among them, spaced so as to follow no period."""
    if last - first < count:
        return np.arange(first, last + 1)
    shares = np.arange(count - 1) * _GOLDEN % 1
    return np.unique(np.append(first + (shares * (last - first)).astype(np.intp), last))
