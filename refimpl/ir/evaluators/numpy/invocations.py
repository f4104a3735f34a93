"""A run of consecutive invocations, and the opcodes that need to know which those are."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ir.evaluators.numpy.faults import Faults
from refimpl.ir.evaluators.numpy.launch import MOST_COMPILED_LANES, Launch
from refimpl.ir.evaluators.numpy.memory import Memory
from refimpl.ir.routine import DType, Operation, Segment

_LANES = np.arange(MOST_COMPILED_LANES)


class Invocations:
    """`count` of them from `first`, of which those in `lanes` are running just now."""

    def __init__(
        self,
        segments: Mapping[int, Segment],
        launch: Launch,
        first: int,
        count: int,
        faults: Faults,
    ) -> None:
        self._launch, self._first, self._faults = launch, first, faults
        self._memory = Memory(segments, launch.buffers, launch.origins, first, count, faults)
        self.lanes = self.all_lanes = _LANES[:count]

    def query(self, operation: Operation, dtype: DType) -> Array:
        grid, local = self._launch.grid, self._launch.local_size
        axis, position = operation.attributes.component, self._position
        answers: dict[str, Any] = {
            "global_id": lambda: position(axis),
            "local_id": lambda: position(axis) % local[axis],
            "group_id": lambda: position(axis) // local[axis],
            "global_size": lambda: grid[axis],
            "local_size": lambda: local[axis],
            "groups": lambda: grid[axis] // local[axis],
            "global_offset": lambda: 0,
            "dimensions": lambda: 1 if grid[1:] == (1, 1) else 3,
            "global_index": lambda: self.lanes + self._first,
            "local_index": lambda: sum(
                position(n) % local[n] * math.prod(local[:n]) for n in range(3)
            ),
        }
        return np.asarray(answers[operation.attributes.name](), np.int64).view(dtype)

    def length(self, operation: Operation, dtype: DType, address: Array) -> Array:
        return self._memory.length(address)

    def load(self, operation: Operation, dtype: DType, address: Array) -> Array:
        window = self._window(operation, dtype, address)
        if window is not None:
            return window.copy() if window.flags.writeable else np.ascontiguousarray(window)
        return self._memory.load(
            self._spread(operation, address), dtype, self.lanes, operation.site
        )

    def store(self, operation: Operation, dtype: DType, address: Array, value: Array) -> None:
        window = self.destination(operation, dtype, address)
        if window is not None:
            window[...] = value  # NumPy copies nothing if it is already there
        else:
            self._memory.store(self._spread(operation, address), value, self.lanes, operation.site)

    def destination(self, store: Operation, dtype: DType, address: Array) -> Array | None:
        """Where a store will go, if that is one slice of the output."""
        window = self._window(store, dtype, address)
        return window if window is not None and window.flags.writeable else None

    def is_unset(self, operation: Operation, dtype: DType, address: Array) -> Array:
        return self._memory.is_unset(address, operation.attributes.size, self.lanes)

    def mark_unset(self, operation: Operation, dtype: DType, address: Array, unset: Array) -> None:
        size, padding = operation.attributes.size, operation.attributes.padding
        self._memory.mark_unset(address, unset, size, self.lanes, operation.site, padding)

    def forget(self, operation: Operation, dtype: DType, address: Array) -> None:
        self._memory.forget(address, self.lanes)

    def check(self, operation: Operation, dtype: DType, condition: Array) -> None:
        if condition.any():
            guilty = self._first + (self.lanes[condition] if condition.ndim else self.lanes)
            attributes = operation.attributes
            self._faults.add(attributes.fault, operation.site, guilty, attributes.wording)

    def _position(self, axis: int) -> Any:
        grid = self._launch.grid
        if grid[axis] == 1:
            return 0
        index = self.lanes + self._first
        if grid[axis] == math.prod(grid):
            return index
        return index // math.prod(grid[:axis]) % grid[axis]

    def _window(self, operation: Operation, dtype: DType, address: Array) -> Array | None:
        """What a strided access touches, if that is one slice of a buffer."""
        stride = operation.attributes.stride
        if not stride or self.lanes is not self.all_lanes or self._launch.grid[1:] != (1, 1):
            return None
        start = int(address) + stride * self._first
        return self._memory.window(start, stride, self.lanes.size, dtype)

    def _spread(self, operation: Operation, address: Array) -> Any:
        """Each lane's own address."""
        stride = operation.attributes.stride
        return np.asarray(self._position(0), np.uint64) * stride + address if stride else address
