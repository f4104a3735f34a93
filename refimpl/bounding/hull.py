"""Joining the intervals that belong to one place."""

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ir.evaluators.intervals.values import Interval

LEFT_OUT = -1  # the cause of an element that the kernel never writes, or whose inputs do not count


class Hull:
    """For each of some places, the interval that holds all those that were added there."""

    def __init__(self, count: int) -> None:
        self._low, self._high = np.full(count, ~np.uint64(0)), np.zeros(count, np.uint64)
        self._nan, self._cause = np.zeros(count, np.uint8), np.full(count, LEFT_OUT, np.int32)

    def add(self, places: Array, value: Interval) -> None:
        low, high, nan, cause = (np.broadcast_to(x, places.shape) for x in value[:4])
        has_number = ~np.isnan(low)
        np.minimum.at(self._low, places[has_number], F64.rank(low[has_number]))
        np.maximum.at(self._high, places[has_number], F64.rank(high[has_number]))
        np.maximum.at(self._nan, places, nan.astype(np.uint8))
        np.maximum.at(self._cause, places, cause.astype(np.int32))

    def interval(self) -> Interval:
        """The ranks that it starts with are those of NaNs."""
        return Interval(F64.unrank(self._low), F64.unrank(self._high), self._nan, self._cause)
