"""Where the processor may choose a NaN's bits, and where anything can see them."""

from collections.abc import Sequence

from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register, kind_of
from refimpl.ir.straight import StraightLine

_MOVES_BITS = (Opcode.ABS, Opcode.NEG, Opcode.COPYSIGN, Opcode.FROM_INT)


def looked_at(operation: Operation) -> Sequence[Register]:
    """The operands whose bits, if they are NaN, can reach a result that is not."""
    return {Opcode.BITCAST: operation.operands, Opcode.COPYSIGN: operation.operands[1:]}.get(
        operation.opcode, ()
    )


def unsettled(line: StraightLine) -> set[Register | None]:
    """The floats that may hold a NaN of the processor's making."""
    found: set[Register | None] = set()
    for each in line.operations:
        makes = each.attributes.one_nan or (each.opcode.is_step and each.opcode not in _MOVES_BITS)
        carries = not found.isdisjoint(each.operands[: 1 if looked_at(each) else None])
        if kind_of(line.code.type_of(each)) == "f" and (makes or carries):
            found.add(each.result)
    return found


def visible(line: StraightLine) -> set[Register | None]:
    """The registers whose NaNs' bits can make a difference to the result."""
    found: set[Register | None] = {line.result}
    for each in reversed(line.operations):
        carries = each.result in found and kind_of(line.code.type_of(each)) == "f"
        found.update(each.operands if carries and not each.attributes.one_nan else looked_at(each))
    return found
