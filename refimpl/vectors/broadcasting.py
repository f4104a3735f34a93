"""Default inputs for operands that have different shapes.

An element that is broadcast serves many outputs, so the sequence's rows cannot be kept. Instead
ordinary values alternate with special ones. Neighbours then differ, so that a kernel which reads
the wrong one shows, and an operand of one or a few elements is not a NaN that hides all the rest.
"""

import math

import numpy as np

from refimpl.bits import Array
from refimpl.layout import Layout
from refimpl.vectors.hard_values import distinct, interleaved, specials
from refimpl.vectors.random_bits import random_bits
from refimpl.vectors.sequence import InputSequence

_POOL = 1 << 16  # values from each source; a larger operand goes round them again
_SKIP = 11  # specials between neighbours; neither it nor 10 nor 12 is a type's number of them


class Broadcast:
    """Each operand's patterns, by flat index in its own shape."""

    def __init__(self, sequence: InputSequence, layout: Layout) -> None:
        self._draws, self._layout = sequence.draws, layout
        self._specials = self._draws.inside(specials(sequence.fmt)[None])[0]
        padding = [(1,) * (len(layout.shape) - len(each.shape)) for each in layout.operands]
        self._shapes = [ones + x.shape for ones, x in zip(padding, layout.operands, strict=True)]
        self._pools = [self._pool(sequence, number) for number in range(len(self._shapes))]
        # The largest of those that are broadcast. An operand that is not must suit it.
        smaller = [n for n, shape in enumerate(self._shapes) if shape != layout.shape]
        self._partner = max(smaller, key=lambda number: layout.operand(number).count)

    def elements(self, number: int, indices: Array) -> Array:
        if self._shapes[number] != self._layout.shape:
            return self._of_broadcast(number, indices)
        # Each element of the partner meets every special in turn, as far as its meetings go.
        own = self._shapes[self._partner]
        others = tuple(n // extent for n, extent in zip(self._layout.shape, own, strict=True))
        met, meeting = (self._index_in(shape, indices) for shape in (own, others))
        count = max(self._specials.size, 1)
        partners_turn, meets_special = self._turns(met)
        pair = meeting // 2
        chance = random_bits(self._draws.seed, "meetings", met * math.prod(others) + pair)
        turn = np.maximum(partners_turn, 0) // count * (math.prod(others) // 2) + pair
        is_special = (meeting % 2 == chance % 2) & (turn < 2 * count)
        start = _SKIP * partners_turn + (meets_special | (met == 1)) + number
        bits = self._mixed(number, indices, is_special, start + turn)
        # Later, some are the partner's equal, its negation or its neighbour.
        related = np.flatnonzero(~is_special & (meeting >= 8) & (chance >> 61 == 0))
        partners = self._of_broadcast(self._partner, met[related])
        bits[related] = self._draws.partners(partners, indices[related])
        return bits

    def for_outputs(self, number: int, indices: Array) -> Array:
        """The operand's element for each of these flat indices of the output."""
        return self.elements(number, self._index_in(self._shapes[number], indices))

    def _of_broadcast(self, number: int, indices: Array) -> Array:
        turn, is_special = self._turns(indices)
        return self._mixed(number, indices, is_special & (turn < self._specials.size**2), turn)

    def _turns(self, indices: Array) -> tuple[Array, Array]:
        """After the first two, one of each two elements is special: either, to fit no lane."""
        turn = indices // 2 - 1
        return turn, (indices % 2 == random_bits(self._draws.seed, "which", turn) % 2) & (turn >= 0)

    def _mixed(self, number: int, indices: Array, is_special: Array, turn: Array) -> Array:
        pool = self._pools[number]
        bits: Array = pool[indices % pool.size]
        if self._specials.size:
            bits[is_special] = self._specials[turn[is_special] % self._specials.size]
        return bits

    def _pool(self, sequence: InputSequence, number: int) -> Array:
        """Distinct values that are not special: ordinary ones, among the operand's hard ones."""
        positions = np.arange(min(self._layout.operand(number).count + 1024, _POOL))
        ordinary = self._draws.ordinary(positions + number * _POOL)
        every = distinct(interleaved((ordinary, 4), (sequence.take(positions)[number], 5)))
        pool = every[~np.isin(every, self._specials)]
        if pool.size < 2:
            return every
        # No step along an axis may be a whole number of times round the pool.
        return pool[: next(n for n in range(pool.size, 0, -1) if self._suits(n, number))]

    def _suits(self, period: int, number: int) -> bool:
        shape = self._shapes[number]
        steps = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return period <= 2 or all(step % period for step in steps)

    def _index_in(self, shape: tuple[int, ...], indices: Array) -> Array:
        """Flat indices of the output, as flat indices in a shape that broadcasts to it."""
        places = np.unravel_index(indices, self._layout.shape)
        return np.asarray(np.ravel_multi_index(places, shape, mode="clip"))
