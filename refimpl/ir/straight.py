"""Code with no branch and no memory: a function from its inputs to one result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from refimpl.bits import Array
from refimpl.ir.evaluators.numpy.table import folded
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register, Routine

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class StraightLine:
    """Self-contained operations that each set a register of their own."""

    code: Routine
    operations: Sequence[Operation]
    result: Register

    @cached_property
    def inputs(self) -> list[Register]:
        read = {self.result, *(r for each in self.operations for r in each.operands)}
        read -= {each.result for each in self.operations}
        return sorted(r for r in read if r not in self.code.constants)

    @property
    def calls(self) -> set[str]:
        """The library functions that it calls."""
        return {each.name for each in self.operations if each.opcode is Opcode.CALL}

    def walk(self, step: Callable[..., T], constant: Callable[[Array], T], *arguments: T) -> T:
        """The result in any kind of value, where `step(operation, *operands)` gives each one's."""
        values = {register: constant(value) for register, value in self.code.constants.items()}
        values.update((register, arguments[n]) for n, register in self.code.arguments.items())
        for operation in self.operations:
            assert operation.result is not None
            values[operation.result] = step(operation, *map(values.get, operation.operands))
        return values[self.result]

    def simplified(self, assumed: Mapping[Register, Register]) -> "StraightLine":
        """With these registers replaced and constants folded; nothing is done twice or in vain."""
        same, first, kept = dict(assumed), dict[object, Register](), []
        for old in self.operations:
            assert old.result is not None
            operands, dtype = tuple(same.get(r, r) for r in old.operands), self.code.type_of(old)
            new = Operation(old.opcode, operands, old.result, old.attributes, old.site)
            known = same[old.result] if old.result in same else folded(self.code, new, dtype)
            if known is None:
                place = old.site if old.opcode is Opcode.UNDEFINED else None
                key = (old.opcode, operands, dtype, old.attributes, place)
                known = first.setdefault(key, old.result)
                kept.append(new)
            same[old.result] = known
        return StraightLine(self.code, kept, same.get(self.result, self.result)).pruned()

    def pruned(
        self, reads: Callable[[Operation], Sequence[Register]] | None = None
    ) -> "StraightLine":
        """Just the operations that lead to the result, by the operands that each `reads`."""
        live, kept = {self.result}, []
        for operation in reversed(self.operations):
            if operation.result in live:
                live.update(reads(operation) if reads else operation.operands)
                kept.append(operation)
        return StraightLine(self.code, kept[::-1], self.result)

    @cached_property
    def guards(self) -> dict[Register | None, frozenset[tuple[Register, bool]]]:
        """For each register, the conditions and their outcomes without which it is not needed."""
        guards: dict[Register | None, frozenset[tuple[Register, bool]]] = {self.result: frozenset()}
        for operation in reversed(self.operations):
            for position, operand in enumerate(operation.operands):
                guard = guards[operation.result]
                if operation.opcode is Opcode.SELECT and position:
                    guard |= {(operation.operands[0], position == 1)}
                guards[operand] = guard & guards.get(operand, guard)
        return guards
