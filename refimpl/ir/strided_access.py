"""Recognising `buffer[a * id + b]`, so that a block of invocations can load or store a slice."""

from dataclasses import replace

from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register, Routine

# The greatest slope and intercept. A launch covers at most 2^28 elements, so an index that stays
# within these and is meant for them cannot overflow an int.
_MOST_32_BIT = (16, 1 << 20)
_MOST_64_BIT = (1 << 16, 1 << 63)

_Affine = tuple[int, int]  # a value is slope * id + intercept


def mark_strided(code: Routine) -> None:
    """Such an access gets the address for id 0 as its operand, and the slope as its `stride`."""
    assignments = code.assignments()
    lines: dict[Register, _Affine] = {
        register: (0, int(value))
        for register, value in code.constants.items()
        if value.dtype.kind == "u"
    }
    for block in code.blocks:
        for index, operation in enumerate(block.operations):
            result, operands = operation.result, operation.operands
            if operation.opcode in (Opcode.LOAD, Opcode.STORE):
                slope, intercept = lines.get(operands[0], (0, 0))
                if slope:
                    start = code.constant(intercept, code.dtypes[operands[0]])
                    attributes = operation.attributes._replace(stride=slope)
                    block.operations[index] = replace(
                        operation, operands=(start, *operands[1:]), attributes=attributes
                    )
            elif result is not None and assignments[result] == 1:
                line, size = _line(operation, lines), code.dtypes[result].itemsize
                most = {4: _MOST_32_BIT, 8: _MOST_64_BIT}.get(size)
                if line and most and line[0] <= most[0] and line[1] <= most[1]:
                    lines[result] = line


def _line(operation: Operation, lines: dict[Register, _Affine]) -> _Affine | None:
    match operation.opcode, [lines.get(each) for each in operation.operands]:
        case Opcode.QUERY, [] if operation.attributes.name == "global_id":
            return (1, 0) if operation.attributes.component == 0 else None
        case Opcode.RESIZE, [line]:
            return line
        case Opcode.IADD, [(a, b), (c, d)]:
            return a + c, b + d
        case Opcode.IMUL, [(a, b), (c, d)] if a == 0 or c == 0:
            return a * d + c * b, b * d
    return None
