"""Recognising `buffer[a * id + b]`, so that a block of invocations can load or store a slice.

PTX has no global id, so it is found in sums such as `group * size + local`. A loop that strides
over the grid gets a copy of its first round, which is usually its only one.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from refimpl.ir import flow
from refimpl.ir.builder import Builder
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U64, BasicBlock, Operation, Register, Routine

# The greatest slope and intercept. A launch covers at most 2^28 elements, so an index that stays
# within these and is meant for them cannot overflow an int.
_MOST = {4: (16, 1 << 20), 8: (1 << 16, 1 << 63)}
_LARGEST_GROUP = 1 << 16
_MOST_PEELED = 20_000  # operations in a routine
_ACCESSES = (Opcode.LOAD, Opcode.STORE)


class _Sum(NamedTuple):
    """The factor of each of these along x. The global id is `start` + `local`."""

    constant: int = 0
    local: int = 0  # the local id
    start: int = 0  # the group's id times its size
    group: int = 0  # its id
    size: int = 0

    def plus(self, other: "_Sum") -> "_Sum":
        return _Sum(*(a + b for a, b in zip(self, other, strict=True)))

    def times(self, factor: int) -> "_Sum":
        return _Sum(*(each * factor for each in self))

    @property
    def is_constant(self) -> bool:
        return not any(self[1:])


_QUERIES = {
    "global_id": _Sum(local=1, start=1),
    "local_id": _Sum(local=1),
    "group_id": _Sum(group=1),
    "local_size": _Sum(size=1),
}
_Known = dict[Register, _Sum]


def mark_strided(code: Routine) -> None:
    """Such an access gets the address for id 0 as its operand, and the slope as its `stride`."""
    sums = _Sums(code)
    if flow.has_loop(code) and sum(1 for _ in code.operations()) < _MOST_PEELED:
        peeled = _Sums(_with_first_rounds(code))
        if peeled.count_strided() > sums.count_strided():
            code.blocks, sums = peeled.code.blocks, peeled
    build = Builder(code)
    for block in code.blocks:
        steps, block.operations, build.block = list(sums.through(block)), [], block
        for operation, operands, result in steps:
            build.site, slopes = operation.site, [*map(sums.slope, operands)]
            if operation.opcode in _ACCESSES and operands[0] and slopes[0]:
                start = code.constant(operands[0].constant, U64)
                attributes = operation.attributes._replace(stride=slopes[0])
                rest = operation.operands[1:]
                operation = replace(operation, operands=(start, *rest), attributes=attributes)
            elif operation.opcode is Opcode.IS_UNSET and _is_in_buffer(code, operands[0]):
                operation = Operation.copy(code.constant(False), operation.result, operation.site)
            elif result and (slope := sums.slope(result)) and slopes and not any(slopes):
                # Dividing the global id into a group's and a local one is slow.
                id = Expr(build, build.emit(Opcode.QUERY, U64, name="global_id"))
                index = id.resize(code.type_of(operation))
                index = index if slope == 1 else index * slope
                index = index + result.constant if result.constant else index
                operation = Operation.copy(index.register, operation.result, operation.site)
            block.operations.append(operation)


def _is_in_buffer(code: Routine, address: _Sum | None) -> bool:
    place = address and code.place_of(code.constant(address.constant, U64))
    return bool(place and not code.segments[place[0]].is_private)


class _Sums:
    """Which registers hold such a sum on entry to each block, whichever way leads there."""

    def __init__(self, code: Routine) -> None:
        self.code = code
        queries = (each.attributes for each in code.operations() if each.opcode is Opcode.QUERY)
        self._size = max((each.size for each in queries if not each.component), default=0)
        self._on_entry: dict[BasicBlock, _Known] = {code.blocks[0]: {}}
        live_in, stale = flow.liveness(code), {code.blocks[0]}
        while stale:
            for block in (each for each in code.blocks if each in stale):
                stale.remove(block)
                known = self._on_entry[block] | {
                    operation.result: result for operation, _, result in self.through(block)
                }
                for target in block.targets:
                    before = self._on_entry.get(target)
                    arriving = {r: s for r, s in known.items() if s and r in live_in[target]}
                    agreed = {
                        r: s for r, s in arriving.items() if before is None or before.get(r) == s
                    }
                    if agreed != before:
                        self._on_entry[target] = agreed
                        stale.add(target)

    def through(
        self, block: BasicBlock
    ) -> Iterator[tuple[Operation, list[_Sum | None], _Sum | None]]:
        """Each operation, with the sums that it takes and gives."""
        known: dict[Register | None, _Sum | None] = dict(self._on_entry.get(block, {}).items())
        for operation in block.operations:
            operands = [known.get(each) or self._constant(each) for each in operation.operands]
            result = self._result(operation, operands)
            if result and not self._is_small(result, self.code.type_of(operation).itemsize):
                result = None
            known[operation.result] = result
            yield operation, operands, result

    def count_strided(self) -> int:
        steps = (step for block in self.code.blocks for step in self.through(block))
        return sum(each.opcode in _ACCESSES and self.slope(sums[0]) > 0 for each, sums, _ in steps)

    def slope(self, value: _Sum | None) -> int:
        """Its factor of the global id, if it depends on nothing else, and otherwise 0."""
        if value is None or value.size or (value.group and not self._size):
            return 0
        return value.local if value.group == (value.local - value.start) * (self._size or 1) else 0

    def _constant(self, register: Register) -> _Sum | None:
        value = self.code.constants.get(register)
        return _Sum(int(value)) if value is not None and value.dtype.kind == "u" else None

    def _is_small(self, value: _Sum, size: int) -> bool:
        slope, intercept = _MOST.get(size, (-1, -1))
        fits = value.constant <= intercept and value.group <= slope * (self._size or 1)
        return fits and max(value.local, value.start, value.size) <= slope

    def _possible_bits(self, value: _Sum) -> int:
        if value.is_constant:
            return value.constant
        step = math.gcd(*value)
        from_lowest = -(step & -step)
        if any(value[2:]):
            return from_lowest
        most = value.constant + value.local * ((self._size or _LARGEST_GROUP) - 1)
        return from_lowest & (1 << most.bit_length()) - 1

    def _result(self, operation: Operation, operands: list[_Sum | None]) -> _Sum | None:
        match operation.opcode, operands:
            case Opcode.QUERY, [] if operation.attributes.component == 0:
                return _QUERIES.get(operation.attributes.name)
            case Opcode.COPY, [a]:
                return a
            case Opcode.RESIZE, [_Sum() as a] if not a.is_constant:
                return a
            case Opcode.IADD, [_Sum() as a, _Sum() as b]:
                return a.plus(b)
            case Opcode.IMUL, [_Sum() as a, _Sum() as b]:
                return _product(a, b) or _product(b, a)
            case Opcode.SHL, [_Sum() as a, _Sum() as b] if b.is_constant and b.constant < 32:
                return a.times(1 << b.constant)
            case Opcode.OR, [_Sum() as a, _Sum() as b]:
                return None if self._possible_bits(a) & self._possible_bits(b) else a.plus(b)
            case Opcode.AND, [_Sum() as a, _Sum() as b] if b.is_constant:
                kept = b.constant | -1 << 8 * self.code.type_of(operation).itemsize
                return None if self._possible_bits(a) & ~kept else a
        return None


def _product(a: _Sum, b: _Sum) -> _Sum | None:
    if b.is_constant:
        return a.times(b.constant)
    if a == _Sum(group=a.group) and b == _Sum(size=b.size):
        return _Sum(start=a.group * b.size)
    return None


def _with_first_rounds(code: Routine) -> Routine:
    """A copy in which each outermost loop that stores is entered through a copy of its body."""
    code = flow.copied(code)
    order = {block: number for number, block in enumerate(code.blocks)}
    sources, done = flow.predecessors(code), {code.blocks[0]}
    for header in order:
        body, waiting = {header}, [each for each in sources[header] if order[each] >= order[header]]
        if header in done or not waiting:
            continue
        while waiting:
            if (block := waiting.pop()) not in body and order[block] > order[header]:
                body.add(block)
                waiting += sources[block]
        done |= body
        if any(each.opcode is Opcode.STORE for block in body for each in block.operations):
            copies = {block: replace(block, operations=list(block.operations)) for block in body}
            first = copies.pop(header)
            for block in (first, *copies.values()):
                block.targets = [copies.get(each, each) for each in block.targets]
            for block in (each for each in code.blocks if each not in body):
                block.targets = [first if each is header else each for each in block.targets]
            code.blocks += [first, *copies.values()]
    flow.arrange(code)
    return code
