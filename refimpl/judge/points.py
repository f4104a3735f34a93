"""Evenly spaced elements. A report's plot shows not many more than 2^16 of them."""

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block

_PLOTTED = 1 << 16


def plotted_in_a_block(count: int) -> Array:
    return np.arange(0, min(count, BLOCK), -(-count // _PLOTTED) or 1)


def plotted(count: int) -> Array:
    """Their flat indices. The spacing starts afresh in each block."""
    index = (np.arange(0, count, BLOCK)[:, None] + plotted_in_a_block(count)).ravel()
    return index[: index.searchsorted(count)]


def spread(lanes: Array, most: int) -> Array:
    if lanes.size <= most:
        return lanes
    return np.asarray(lanes[np.linspace(0, lanes.size - 1, most).astype(np.intp)])


class Points:
    def __init__(self, conditions: Conditions, count: int) -> None:
        lanes = plotted_in_a_block(count if conditions.has_true_value else 0)
        self._is_plotted, self._slots = np.zeros(BLOCK, bool), np.zeros(BLOCK, np.intp)
        self._is_plotted[lanes], self._slots[lanes] = True, np.arange(lanes.size)
        self._per_block, size = lanes.size, lanes.size * -(-count // BLOCK)
        self._x, self._error = np.empty(size, conditions.storage.dtype), np.empty(size)
        self._codes = np.full(size, Code.UNJUDGED, np.uint8)

    def add(self, index: Array, block: Block, codes: Array | None = None) -> None:
        """For the lanes that have these flat indices. Without codes they pass, until told again."""
        within = index & BLOCK - 1
        if (lanes := np.flatnonzero(self._is_plotted.take(within))).size:
            slots = index[lanes] // BLOCK * self._per_block + self._slots[within[lanes]]
            self._x[slots], self._error[slots] = block.inputs[0][lanes], block.error[lanes]
            self._codes[slots] = Code.PASSED if codes is None else codes[lanes]

    def shown(self) -> tuple[Array, Array, Array] | None:
        """The first operand, the error and whether it failed, where the error counts."""
        if not self._per_block:
            return None
        failed = self._codes >= FIRST_FAILURE
        shown = failed | (self._codes == int(Code.PASSED)) | (self._codes == int(Code.WAIVED))
        return self._x[shown], self._error[shown], failed[shown]
