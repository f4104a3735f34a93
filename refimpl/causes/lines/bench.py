"""Running single elements on real numbers, with a change or without, and judging them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import get_format
from refimpl.harness.replay import NO_ELEMENT, Launched, Replay
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.evaluators.paths.walk import Walk, cast_at
from refimpl.ir.evaluators.reals.domain import Reals, Trail, lifted
from refimpl.ir.evaluators.reals.functions import rounded
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.routine import Operation
from refimpl.judge import FIRST_FAILURE, Terms


@dataclass(eq=False)
class Rerun:
    """One element, with these changes to its invocation. The rest is what came of it."""

    element: int
    values: Mapping[tuple[int, Operation | None], Any] = field(default_factory=dict)
    ways: Mapping[Operation, str] = field(default_factory=dict)

    trail: Trail = field(default_factory=Trail)
    stored: RealValue | None = None  # the value that holds the output; None if that cannot be told
    output: float = np.nan
    fails: bool = True

    @property
    def passes(self) -> bool:
        return self.stored is not None and not self.fails


class _LastWriters(Watcher):
    """Notes the launch and the invocation that last wrote each element."""

    def __init__(self, found: Array, number: int, launched: Launched, size: int) -> None:
        self._found, self._number, self._launched, self._size = found, number, launched, size

    def store(self, offsets: Array, size: int, invocations: Array) -> None:
        offsets, invocations = np.broadcast_arrays(offsets, invocations)
        for place in range(0, size, self._size):
            elements = self._launched.elements_at(offsets + place, self._size)
            is_one = elements != NO_ELEMENT
            self._found[0, elements[is_one]] = self._number
            self._found[1, elements[is_one]] = invocations[is_one]


class Bench:
    def __init__(self, replay: Replay, terms: Terms) -> None:
        self.replay, self.terms, self._fmt = replay, terms, replay.job.output
        self._writers = np.full((2, replay.layout.count), NO_ELEMENT)
        for number, launched in enumerate(replay.launches()):
            watcher = _LastWriters(self._writers, number, launched, self._fmt.size)
            launched.entry.run(replace(launched.launch, watcher=watcher))
        self.launches = list(replay.launches())  # afresh, as that run may have been in place

    def inputs(self, elements: Sequence[int]) -> list[Array]:
        return [x[list(elements)] for x in self.replay.operands]

    def run(self, reruns: Sequence[Rerun]) -> None:
        """Fill in what comes of each."""
        outputs = np.zeros(len(reruns), self._fmt.dtype)
        elements = np.array([each.element for each in reruns], np.intp)
        numbers, invocations = self._writers[:, elements]
        for number in np.unique(numbers[numbers != NO_ELEMENT]).tolist():
            lanes = np.flatnonzero(numbers == number)
            chosen = [reruns[lane] for lane in lanes.tolist()]
            outputs[lanes] = self._run(self.launches[number], chosen, invocations[lanes])
        if reruns:
            block = self.terms.block(self.inputs(elements.tolist()), outputs, None)
            fails = self.terms.assess(block).overall >= FIRST_FAILURE
            for rerun, output, failed in zip(reruns, widen(outputs), fails, strict=True):
                rerun.output, rerun.fails = float(output), bool(failed)

    def _run(self, launched: Launched, reruns: Sequence[Rerun], invocations: Array) -> Array:
        size, outputs = self._fmt.size, np.zeros(len(reruns), self._fmt.dtype)
        for rerun in reruns:
            rerun.trail = Trail(rerun.values, rerun.ways)
        domain = Reals(launched.launch.environment, [each.trail for each in reruns])
        walk = Walk(launched.route, launched.launch, domain, invocations)
        wanted = np.array([each.element for each in reruns])
        for stored in filter(launched.is_output, walk.run()):
            value, cell = stored.value, stored.cell
            if self._fmt.is_float and cell.dtype == self._fmt.uint and stored.origins.size:
                value = domain.apply(
                    cast_at(cell.store.site), self._fmt.dtype, stored.origins, value
                )
            values = np.broadcast_to(lifted(value), stored.origins.shape)
            for place in range(stored.cell.dtype.itemsize // size):
                offsets = stored.cell.offsets[stored.origins] + place * size
                is_wanted = launched.elements_at(offsets, size) == wanted[stored.origins]
                for lane, value in zip(stored.origins[is_wanted], values[is_wanted], strict=True):
                    reruns[lane].stored = value
                    outputs[lane] = _as_stored(value).view(self._fmt.dtype)[place]
        for lane in (lane for _, lanes in walk.astray for lane in lanes):
            reruns[lane].stored = None
        return outputs


def _as_stored(x: RealValue) -> Array:
    return rounded([x.value], get_format(x.bits.dtype)) if x.grain else np.array([x.bits])
