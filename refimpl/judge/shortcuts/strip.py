"""What every shortcut works on, with the full judge for the lanes that none settles."""

from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.measure import Block
from refimpl.judge.tally import Tally
from refimpl.judge.terms import Terms

_GOLDEN = 0.6180339887498949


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
        return self.terms.block([self.inputs(lanes)], self.output[lanes], expected)

    def tally(self, lanes: Array) -> Tally:
        return self.terms.assess(self.block(lanes)).tally(0).indexed_by_input()

    def ranks(self, lanes: range) -> range:
        low, high = sorted(F32.rank(self.inputs(np.array([lanes[0], lanes[-1]]))).tolist())
        return range(low, high + 1)

    def in_rank_order(self, lanes: Array) -> Array:
        """Ascending lanes in the order of their inputs' values, by which ties are broken."""
        return lanes[::-1] if self.is_negative else lanes


def spread(first: int, last: int, count: int) -> Array:
    """Up to `count` ascending lanes, both ends among them, spaced so as to follow no period."""
    if last - first < count:
        return np.arange(first, last + 1)
    shares = np.arange(count - 1) * _GOLDEN % 1
    return np.unique(np.append(first + (shares * (last - first)).astype(np.intp), last))
