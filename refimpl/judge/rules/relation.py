"""What the rules that compare elements with each other have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refimpl.arithmetic import BLOCK, widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.base import Errors, Rule

_PAIRS_NAMED = 3


@dataclass(frozen=True)
class Elements:
    """All that are judged together: 1-D typed arrays of one length."""

    conditions: Conditions
    inputs: Sequence[Array]
    output: Array
    bounds: Sequence[Array] | None = None  # the least and greatest value that each may have had
    unwritten: Array | None = None

    def joined(self, x: Array, output: Array) -> "Elements":
        """With more elements of a one-input op at the end."""
        unwritten = self.unwritten
        return Elements(
            self.conditions,
            [np.concatenate([self.inputs[0], x])],
            np.concatenate([self.output, output]),
            unwritten=None if unwritten is None else np.pad(unwritten, (0, x.size)),
        )

    def eligible(self) -> Array:
        """Those that were written, and are within the range of inputs that the user chose."""
        chosen = self.conditions.takes(self.inputs)
        return chosen if self.unwritten is None else chosen & ~self.unwritten

    def ends(self) -> tuple[Array, Array]:
        """The least and greatest value that each output may have had."""
        if self.bounds is None:
            return self.output, self.output
        low, high = self.bounds
        known = (as_uint(low) == as_uint(high)) | self.conditions.output.is_nan(self.output)
        return np.where(known, self.output, low), np.where(known, self.output, high)

    def blocks(self, lanes: Array) -> Iterator[tuple[Array, Block]]:
        for start in range(0, lanes.size, BLOCK):
            part = lanes[start : start + BLOCK]
            yield part, Block(self.conditions, [x[part] for x in self.inputs], self.output[part])

    @np.errstate(all="ignore")
    def wrongness(self, lanes: Array) -> Array:
        """How far these outputs are from right, to tell which of two that disagree is at fault."""
        sizes = [np.empty(0)]
        for _, block in self.blocks(lanes):
            if self.conditions.has_true_value:
                sizes.append(np.abs(block.error) * block.truth.ulp)
            else:
                sizes.append(np.abs(widen(block.output) - widen(block.nearest)))
        return np.nan_to_num(np.concatenate(sizes), nan=np.inf, posinf=np.inf)


@dataclass(frozen=True)
class Related:
    """A code for each element, and the index of the one that it fails against, or else -1."""

    elements: Elements
    codes: Array
    partners: Array

    @classmethod
    def unjudged(cls, elements: Elements) -> "Related":
        size = elements.output.size
        return cls(elements, np.full(size, Code.UNJUDGED, np.uint8), np.full(size, -1))

    def take(self, part: slice) -> "Related":
        """Partners are still numbered among all the elements."""
        return replace(self, codes=self.codes[part], partners=self.partners[part])

    def wanted(self, block: Block) -> Array:
        """The partners' outputs, which these would have to match."""
        if self.partners.max(initial=-1) < 0:
            return block.nearest
        return np.where(self.partners < 0, block.nearest, self.elements.output[self.partners])


class Relation(Rule):
    is_per_element = pins_values = False
    needs: str  # in order to judge anything

    @abstractmethod
    def relate(self, elements: Elements) -> Related: ...

    @abstractmethod
    def name_pair(self, elements: Elements, failing: int, partner: int) -> str:
        """A sentence on how the elements with these indices disagree."""

    @abstractmethod
    def lacks_in_sweep(self, *, sampled: bool) -> str | None:
        """Why a sweep, which never holds all its outputs at once, cannot apply the rule."""

    def name_pairs(self, related: Related, failing: Array) -> list[str]:
        """The pairs that lie farthest apart, of those whose element is `failing`."""
        elements = related.elements
        lanes = np.flatnonzero(failing & (related.partners >= 0))
        partners, rank = related.partners[lanes], elements.conditions.output.rank
        own, other = rank(elements.output[lanes]), rank(elements.output[partners])
        order = np.argsort(~(np.maximum(own, other) - np.minimum(own, other)), kind="stable")
        named = order[:_PAIRS_NAMED]
        return [self.name_pair(elements, int(lanes[at]), int(partners[at])) for at in named]

    def codes(self, block: Block) -> Array:
        return self.relate(Elements(block.conditions, block.inputs, block.output)).codes

    def is_in_ulps(self, conditions: Conditions) -> bool:
        """It has no terms of its own for an error."""
        return True

    def measure(self, block: Block) -> Errors:
        return Errors(np.full(block.output.size, np.nan), np.full(block.output.size, "ulp"))

    def wanted(self, block: Block) -> Array:
        return block.nearest if block.expected is None else block.expected
