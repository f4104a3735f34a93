"""Invocations that share an element of a buffer which is both input and output.

The interpreter runs them in step, so both may read the element before either writes it, and the
result is right. On a device, one may come later and take the other's result for its input.
"""

from collections.abc import Callable, Sequence

import numpy as np

from refimpl.bits import Array
from refimpl.harness.launch import Batch
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.routine import Routine
from refimpl.outcome import KernelFault

MOST_WATCHED = 1 << 18  # elements, since a watched launch is slow
_NOBODY = -1

# Carries out the batch on these bytes, of which the output's come last.
Execute = Callable[[Sequence[Array], Watcher | None], list[KernelFault]]


def run_watching_for_races(
    execute: Execute, batch: Batch, buffers: Sequence[Array], itemsize: int
) -> list[KernelFault]:
    """A race does no harm if doing the op again changes nothing, as with relu."""
    writers = _Writers(batch.count * itemsize)
    faults = execute(buffers, writers)
    if faults or writers.first_shared is None:
        return faults
    again = [each.copy() for each in buffers]
    execute(again, None)
    if np.array_equal(buffers[-1][: writers.size], again[-1][: writers.size]):
        return []
    offset, one, other = writers.first_shared
    message = (
        f"In place, invocations {one:,} and {other:,} both write element "
        f"{batch.start + offset // itemsize:,}. Whichever comes later may take the other's result "
        "for its input, and so apply the op twice."
    )
    return [KernelFault("race", message, 1)]


class _Writers(Watcher):
    def __init__(self, size: int) -> None:
        self.size = size  # in bytes
        self.first_shared: tuple[int, int, int] | None = None  # an offset, and two of its writers

    def begin(self, code: Routine) -> None:
        self._owners = np.full(self.size, _NOBODY)

    def store(self, offsets: Array, size: int, invocations: Array) -> None:
        if self.first_shared is not None:
            return
        places, who = np.broadcast_arrays(
            np.reshape(offsets, (-1, 1)) + np.arange(size), invocations[:, None].astype(np.int64)
        )
        inside = (places >= 0) & (places < self.size)
        places, who = places[inside], who[inside]
        earlier = self._owners[places]
        self._owners[places] = who
        rivals = np.where((earlier == _NOBODY) | (earlier == who), self._owners[places], earlier)
        if (shared := rivals != who).any():
            at = shared.argmax()
            one, other = sorted((int(who[at]), int(rivals[at])))
            self.first_shared = int(places[at]), one, other
