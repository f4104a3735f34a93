"""A value that was worked out from real numbers, with the step that gave it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation


@dataclass(slots=True, eq=False)
class RealValue:
    """Integers and booleans are these too, so that it is known where they came from."""

    bits: Any  # a NumPy scalar; for a float, `value` correctly rounded
    value: Any  # of a float, an MPFR number; otherwise a Python integer
    varies: bool = False  # it is computed from an element, and not merely chosen by one
    operation: Operation | None = None  # None for a constant, or for an element as it was read
    operands: tuple["RealValue", ...] = ()
    local: Any = None  # what the device's own step gives for the operands' `bits`
    number: int = -1  # among its invocation's steps
    is_chosen: bool = False  # it does not vary, but an element had a say in it
    # The precision of a narrower type that it came from, if its `bits` still have only that.
    grain: int | None = None
    # What an integer stands for, if it holds a float's bits or is to be added to an exponent.
    carried: "Carried | None" = None

    @property
    def opcode(self) -> Opcode | None:
        return None if self.operation is None else self.operation.opcode

    @property
    def is_float(self) -> bool:
        return not isinstance(self.value, int)

    def as_integer(self, *, signed: bool) -> int:
        return int(self.bits.view(f"{'i' if signed else 'u'}{self.bits.itemsize}"))

    def history(self) -> list["RealValue"]:
        """The steps whose values flow into this one, in order, and itself."""
        seen, waiting = {self}, [self]
        while waiting:
            fresh = set(waiting.pop().sources()) - seen
            seen |= fresh
            waiting += fresh
        return sorted((x for x in seen if x.operation), key=lambda each: each.number)

    def sources(self) -> Iterator["RealValue"]:
        """Its operands, but for those that only choose, or that were not chosen."""
        if self.opcode is Opcode.SELECT:
            yield self.operands[1 if self.operands[0].value else 2]
        elif self.opcode in (Opcode.MIN, Opcode.MAX):
            yield self.operands[self.value is self.operands[1].value]
        else:
            yield from self.operands[
                : 1 if self.opcode in (Opcode.COPYSIGN, Opcode.UNDEFINED) else None
            ]


@dataclass(frozen=True, slots=True)
class Carried:
    """An integer that is meant as `real * 2^power`. With no `real`, it is an exponent field."""

    real: Any
    power: int | None
    operation: Operation  # the last that worked on it
