"""What a launch's first invocation does, when every element holds the same input."""

from collections import defaultdict

import numpy as np

from refimpl.bits import Array
from refimpl.ir.dependence import from_data
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.opcodes import Family, Opcode
from refimpl.ir.routine import Operation, Register, Routine

Event = tuple[Operation, list[Array], Array]  # with its operands and its result, all 0-D


def first_lane(lanes: Array) -> Array:
    return np.asarray(lanes).reshape(-1)[:1].reshape(()).copy()


class FirstInvocation(Watcher):
    def __init__(self, itemsize: int) -> None:
        self._itemsize, self._code = itemsize, Routine()
        self._events: list[Event] = []
        self._written: set[int] = set()  # elements of the output

    def begin(self, code: Routine) -> None:
        self._code = code

    def operation(
        self, operation: Operation, operands: list[Array], result: Array, invocations: Array
    ) -> None:
        if invocations[0] == 0:
            self._events.append((operation, list(map(first_lane, operands)), first_lane(result)))

    def store(self, offsets: Array, size: int, invocations: Array) -> None:
        if invocations[0] == 0:
            start = int(first_lane(offsets))
            self._written.update(at // self._itemsize for at in range(start, start + size))

    def events(self) -> list[Event]:
        """If it does several elements, in a vector or a loop, one of them tells it all."""
        if len(self._written) <= 1:
            return self._events
        distinct: dict[object, Event] = {}
        for event in self._events:
            operation, operands, _ = event
            key = (operation.site, operation.name, *(x.tobytes() for x in operands))
            distinct.setdefault(key, event)
        return list(distinct.values())

    def events_that_count(self) -> list[Event]:
        """Less those that lead only to the side of a select that was not taken."""
        readers: dict[Register, list[Operation | None]] = defaultdict(list)
        for operation in self._code.operations():
            for register in operation.operands:
                readers[register].append(operation)
        for block in self._code.blocks:
            if block.condition is not None:
                readers[block.condition].append(None)
        taken: dict[Operation | None, set[Register]] = defaultdict(set)
        for operation, operands, _ in self._events:
            if operation.opcode is Opcode.SELECT:
                condition, yes, no = operation.operands
                taken[operation] |= {condition, yes if operands[0] else no}

        idle = set[Operation | None]()
        for operation, _, _ in reversed(self._events):
            result = operation.result
            own = [] if result is None else readers[result]
            if own and all(x in idle or (x in taken and result not in taken[x]) for x in own):
                idle.add(operation)
        return [each for each in self.events() if each[0] not in idle]

    def events_on_data(self) -> list[Event]:
        """The operations on integers and bits, less those that only find an element."""
        dependent = from_data(self._code)
        exact = (each for each in self.events() if each[0].opcode.family is Family.EXACT)
        return [each for each in exact if each[0].result in dependent]
