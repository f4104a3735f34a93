"""Settling most lanes of a large subject quickly, and leaving the rest to the full judge.

A settled lane passes every rule, and changes nothing in a report but its counts. So a report is the
same with a sieve and without one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from refimpl.arithmetic import BLOCK, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import F32
from refimpl.judge.codes import Code
from refimpl.judge.measure import Block
from refimpl.judge.place.diagnosis import never_written
from refimpl.judge.rules.in_range import ends_of
from refimpl.judge.subject import Subject
from refimpl.judge.tally import HISTOGRAM_EDGES, Assessment, Tally

# A settled lane's grade is its error's bin in the histogram, or else the first of these.
UNMEASURED = len(HISTOGRAM_EDGES) + 1  # an infinity or a NaN is in no bin
LEFT = UNMEASURED + 1  # from this grade on, a lane is not settled


class Sieve(ABC):
    """For an op of one operand. Its `tally` is of the lanes that it has settled."""

    step = BLOCK  # lanes that are graded at once: some whole blocks
    # Lanes that it has measured, with their flat indices. It settles no other plotted ones.
    sample: tuple[Array, Block] | None = None

    def __init__(self, subject: Subject) -> None:
        self.subject, self.tally = subject, Tally()
        self._ends = ends_of(subject.conditions)

    def strays(self, output: Array) -> Array:
        """The lanes with results outside the op's range. Those get a note, whatever the rules."""
        (low, high), got = self._ends, output if output.dtype == F32.dtype else widen(output)
        return np.flatnonzero((got < low) | (got > high))

    @abstractmethod
    def grades(self, x: Array, output: Array) -> Array:
        """For one step's lanes, as a new uint8 array."""

    def leftovers(self) -> Iterator[tuple[Array, Assessment]]:
        """What the terms say of all other lanes, with their flat indices. No block is split."""
        subject, terms, count = self.subject, self.subject.terms, self.subject.layout.count
        indices, parts = [], []
        for start in range(0, count, self.step):
            block = subject.part(start, start + self.step, with_model=terms.reads_bits)
            left = self._sift(block)
            indices.append(start + left)
            parts.append(block.take(left))
            waiting = sum(map(len, indices))
            if waiting >= BLOCK or (waiting and start + self.step >= count):
                index, whole = np.concatenate(indices), Block.joined(parts)
                whole = terms.block(whole.inputs, whole.output, whole.expected)
                yield index, terms.assess(whole, None, partial(never_written, subject, index))
                indices, parts = [], []

    @np.errstate(all="ignore")
    def _sift(self, block: Block) -> Array:
        """Count the lanes that are settled, and give the others."""
        found = self.grades(block.inputs[0], block.output)
        if block.expected is not None:
            found[as_uint(block.output) != as_uint(block.expected)] = LEFT
        left = np.flatnonzero(found >= LEFT)
        uncounted = found.size - left.size
        passed = ((rule.name, int(Code.PASSED)) for rule in self.subject.terms.rules)
        self.tally.add_alike(passed, uncounted)
        for grade in (0, UNMEASURED, *range(1, UNMEASURED)):
            count = uncounted and int(np.count_nonzero(found == grade))
            uncounted -= count
            if grade != UNMEASURED:
                self.tally.histogram[grade] += count
        return left
