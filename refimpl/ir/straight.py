"""Code with no branch and no memory: a function from its arguments to one result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from refimpl.bits import Array
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Register, Routine

T = TypeVar("T")


@dataclass(frozen=True)
class StraightLine:
    code: Routine
    result: Register

    @property
    def calls(self) -> set[str]:
        """The library functions that it calls."""
        return {each.name for each in self.code.operations() if each.opcode is Opcode.CALL}

    def walk(self, step: Callable[..., T], constant: Callable[[Array], T], *arguments: T) -> T:
        """The result in any kind of value, where `step(operation, *operands)` gives each one's."""
        values = {register: constant(value) for register, value in self.code.constants.items()}
        values.update((register, arguments[n]) for n, register in self.code.arguments.items())
        for operation in self.code.operations():
            assert operation.result is not None
            values[operation.result] = step(operation, *map(values.get, operation.operands))
        return values[self.result]
