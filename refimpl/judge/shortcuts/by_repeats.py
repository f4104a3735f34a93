"""The sieve for inputs of up to 16 bits, which are so few that each comes many times.

A lane is settled if an earlier one had the same input and output, and passed. Of cases that tie,
a report shows the earlier.
"""

from collections.abc import Iterator

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.judge.points import plotted_in_a_block
from refimpl.judge.sieve import LEFT, UNMEASURED, Sieve
from refimpl.judge.subject import Subject
from refimpl.judge.tally import Assessment, histogram_bins
from refimpl.judge.worst import shares_of


class RepeatSieve(Sieve):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        conditions, inputs = subject.conditions, 1 << subject.conditions.storage.width
        self._outputs = np.zeros(inputs, conditions.output.uint)
        self._grades = np.full(inputs, LEFT, np.uint8)
        self._plotted = plotted_in_a_block(subject.layout.count)

    def grades(self, x: Array, output: Array) -> Array:
        bits = as_uint(x).astype(np.intp)
        is_new = self._outputs.take(bits) != as_uint(output)
        found = np.maximum(self._grades.take(bits), is_new * np.uint8(LEFT))
        found[self._plotted[: self._plotted.searchsorted(x.size)]] = LEFT
        return np.asarray(found)

    def leftovers(self) -> Iterator[tuple[Array, Assessment]]:
        for index, assessed in super().leftovers():
            self._learn(assessed)
            yield index, assessed

    @np.errstate(all="ignore")
    def _learn(self, assessed: Assessment) -> None:
        block, passes = assessed.block, ~np.any(list(assessed.codes.values()), axis=0)
        passes[self.strays(block.output)] = False
        for rule in self.subject.terms.rules:
            if not rule.is_in_ulps(block.conditions):
                # Of the lanes that tie for the largest share, which is shown depends on all.
                lanes, shares = shares_of(rule, block, assessed.codes[rule.name])
                passes[lanes[shares >= shares[passes[lanes]].max(initial=0)]] = False
        lanes, inputs = np.flatnonzero(passes), as_uint(block.inputs[0])
        # An input may have several outputs that pass, and both tables must have the same one.
        lanes = lanes[np.unique(inputs[lanes], return_index=True)[1]]
        sizes = block.sizes[lanes]
        self._outputs[inputs[lanes]] = as_uint(block.output)[lanes]
        self._grades[inputs[lanes]] = np.where(sizes < 0, UNMEASURED, histogram_bins(np.abs(sizes)))
