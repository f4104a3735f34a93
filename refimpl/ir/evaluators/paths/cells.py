"""Memory as registers. Each place that is stored to becomes a cell, which a path then carries.

So two paths of one invocation never see each other's stores, and where they meet, their cells
are merged like any other register.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.ir.routine import SEGMENT_SHIFT, DType, Operation, Segment, address_of

NOWHERE = -1


@dataclass(frozen=True, eq=False)
class Cell:
    segment: int
    offsets: Array  # in bytes, for each of the run's first lanes; NOWHERE for those that lack it
    dtype: DType
    store: Operation  # the first to it


class CellTable:
    def __init__(self, segments: Mapping[int, Segment], launch: Launch, count: int) -> None:
        self._segments, self._count = segments, count
        self._sizes = {
            number: each.size if each.key is None else len(launch.buffers.get(each.key, ()))
            for number, each in segments.items()
        }
        self._cells: dict[int, list[Cell]] = defaultdict(list)
        self._latest: dict[int, Array] = {}  # by segment: for each byte, the last cell made there

    def of_buffers(self) -> Iterator[Cell]:
        for segment, cells in self._cells.items():
            yield from () if self._segments[segment].is_private else cells

    def places(self, address: Array, size: int) -> Iterator[tuple[int, Array]]:
        """Each segment that is reached, and every lane's offset in it, or NOWHERE."""
        numbers = (address >> SEGMENT_SHIFT).astype(np.int64) - 1
        is_one = (numbers == numbers[0]).all()
        for segment in (numbers[:1] if is_one else np.unique(numbers)).tolist():
            if segment in self._segments:
                offsets = (address - np.uint64(address_of(segment))).view(np.int64)
                inside = (offsets >= 0) & (offsets + size <= self._sizes[segment])
                yield segment, np.where(inside, offsets, NOWHERE)

    def find(
        self, segment: int, offsets: Array, dtype: DType, origins: Array
    ) -> tuple[list[tuple[Cell, Array]], Array]:
        """The cells at these places with their lanes, and the lanes that cut across a cell."""
        found: list[tuple[Cell, Array]] = []
        across = np.zeros(offsets.size, bool)
        if segment not in self._latest:
            return found, across
        cells, inside = self._cells[segment], offsets != NOWHERE
        latest = self._latest[segment][[offsets, offsets + dtype.itemsize - 1]]
        pending = inside & (latest.max(axis=0) != NOWHERE)
        likely = [cells[number] for number in np.unique(latest[:, pending]).tolist() if number >= 0]
        # The latest cell at a place may be another invocation's, and then all must be searched.
        for cell in (*likely, *cells):
            if not pending.any():
                break
            own, size = cell.offsets[origins], cell.dtype.itemsize
            meets = pending & (own != NOWHERE) & (own < offsets + dtype.itemsize)
            meets &= offsets < own + size
            fits = size == dtype.itemsize and (cell.dtype.kind == "b") == (dtype.kind == "b")
            same = meets & (own == offsets) & fits
            if same.any():
                found.append((cell, same))
            across |= meets & ~same
            pending &= ~meets
        return found, across

    def make(
        self, segment: int, offsets: Array, dtype: DType, origins: Array, store: Operation
    ) -> Iterator[tuple[Cell, Array]]:
        """New cells, with their lanes. All lanes have a private one, at the same offset."""
        wanted = offsets != NOWHERE
        if not wanted.any():
            return
        if segment not in self._latest:
            self._latest[segment] = np.full(self._sizes[segment], NOWHERE, np.int32)
        is_private, cells = self._segments[segment].is_private, self._cells[segment]
        groups = [offsets == at for at in np.unique(offsets[wanted])] if is_private else [wanted]
        for lanes in groups:
            own = np.full(self._count, offsets[lanes][0] if is_private else NOWHERE)
            own[origins[lanes]] = offsets[lanes]
            self._latest[segment][offsets[lanes, None] + np.arange(dtype.itemsize)] = len(cells)
            cells.append(Cell(segment, own, dtype, store))
            yield cells[-1], lanes
