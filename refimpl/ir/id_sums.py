"""Finding the integers that are a multiple of an invocation's id, plus a constant.

PTX has no global id, so that is found in sums such as `group * size + local`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from refimpl.ir import flow
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BasicBlock, Operation, Register, Routine

# The greatest slope and intercept. A launch covers at most 2^28 elements, so an index that stays
# within these and is meant for them cannot overflow an int.
_MOST = {4: (16, 1 << 20), 8: (1 << 16, 1 << 63)}
_LARGEST_GROUP = 1 << 16


class IdSum(NamedTuple):
    """The factor of each of these along x. The global id is `start` + `local`."""

    constant: int = 0
    local: int = 0  # the local id
    start: int = 0  # the group's id times its size
    group: int = 0  # its id
    size: int = 0

    def plus(self, other: "IdSum") -> "IdSum":
        return IdSum(*(a + b for a, b in zip(self, other, strict=True)))

    def times(self, factor: int) -> "IdSum":
        return IdSum(*(each * factor for each in self))

    @property
    def is_constant(self) -> bool:
        return not any(self[1:])


_QUERIES = {
    "global_id": IdSum(local=1, start=1),
    "local_id": IdSum(local=1),
    "group_id": IdSum(group=1),
    "local_size": IdSum(size=1),
}
_Known = dict[Register, IdSum]


class IdSums:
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
    ) -> Iterator[tuple[Operation, list[IdSum | None], IdSum | None]]:
        """Each operation, with the sums that it takes and gives."""
        known: dict[Register | None, IdSum | None] = dict(self._on_entry.get(block, {}).items())
        for operation in block.operations:
            operands = [known.get(each) or self._constant(each) for each in operation.operands]
            result = self._result(operation, operands)
            if result and not self._is_small(result, self.code.type_of(operation).itemsize):
                result = None
            known[operation.result] = result
            yield operation, operands, result

    def slope(self, value: IdSum | None) -> int:
        """Its factor of the global id, if it depends on nothing else, and otherwise 0."""
        if value is None or value.size or (value.group and not self._size):
            return 0
        return value.local if value.group == (value.local - value.start) * (self._size or 1) else 0

    def _constant(self, register: Register) -> IdSum | None:
        value = self.code.constants.get(register)
        return IdSum(int(value)) if value is not None and value.dtype.kind == "u" else None

    def _is_small(self, value: IdSum, size: int) -> bool:
        slope, intercept = _MOST.get(size, (-1, -1))
        fits = value.constant <= intercept and value.group <= slope * (self._size or 1)
        return fits and max(value.local, value.start, value.size) <= slope

    def _possible_bits(self, value: IdSum) -> int:
        if value.is_constant:
            return value.constant
        step = math.gcd(*value)
        from_lowest = -(step & -step)
        if any(value[2:]):
            return from_lowest
        most = value.constant + value.local * ((self._size or _LARGEST_GROUP) - 1)
        return from_lowest & (1 << most.bit_length()) - 1

    def _result(self, operation: Operation, operands: list[IdSum | None]) -> IdSum | None:
        match operation.opcode, operands:
            case Opcode.QUERY, [] if operation.attributes.component == 0:
                return _QUERIES.get(operation.attributes.name)
            case Opcode.COPY, [a]:
                return a
            case Opcode.RESIZE, [IdSum() as a] if not a.is_constant:
                return a
            case Opcode.IADD, [IdSum() as a, IdSum() as b]:
                return a.plus(b)
            case Opcode.IMUL, [IdSum() as a, IdSum() as b]:
                return _product(a, b) or _product(b, a)
            case Opcode.SHL, [IdSum() as a, IdSum() as b] if b.is_constant and b.constant < 32:
                return a.times(1 << b.constant)
            case Opcode.OR, [IdSum() as a, IdSum() as b]:
                return None if self._possible_bits(a) & self._possible_bits(b) else a.plus(b)
            case Opcode.AND, [IdSum() as a, IdSum() as b] if b.is_constant:
                kept = b.constant | -1 << 8 * self.code.type_of(operation).itemsize
                return None if self._possible_bits(a) & ~kept else a
        return None


def _product(a: IdSum, b: IdSum) -> IdSum | None:
    if b.is_constant:
        return a.times(b.constant)
    if a == IdSum(group=a.group) and b == IdSum(size=b.size):
        return IdSum(start=a.group * b.size)
    return None
