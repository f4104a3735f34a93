"""Recognising `buffer[a * id + b]`, so that a block of invocations can load or store a slice."""

from collections import Counter
from dataclasses import replace

from refimpl.ir.code import Code, Kind, Operation, Register

# The greatest slope and intercept. A launch covers at most 2^28 elements, so an index that stays
# within these and is meant for them cannot overflow an int.
_MOST_32_BIT = (16, 1 << 20)
_MOST_64_BIT = (1 << 16, 1 << 63)

Line = tuple[int, int]  # a value is slope * id + intercept


def mark_strided(code: Code) -> None:
    """Such an access gets the address for id 0 as its operand, and the slope as its `stride`."""
    assignments = Counter(operation.result for operation in code.operations())
    lines: dict[Register, Line] = {
        register: (0, int(value))
        for register, value in code.constants.items()
        if value.dtype.kind == "u"
    }
    for block in code.blocks:
        for index, operation in enumerate(block.operations):
            result, operands = operation.result, operation.operands
            if operation.kind in (Kind.LOAD, Kind.STORE):
                slope, intercept = lines.get(operands[0], (0, 0))
                if slope:
                    start = code.constant(intercept, code.dtypes[operands[0]])
                    strided = replace(operation, operands=(start, *operands[1:]), stride=slope)
                    block.operations[index] = strided
            elif result is not None and assignments[result] == 1:
                line, size = _line(operation, lines), code.dtypes[result].itemsize
                most = {4: _MOST_32_BIT, 8: _MOST_64_BIT}.get(size)
                if line and most and line[0] <= most[0] and line[1] <= most[1]:
                    lines[result] = line


def _line(operation: Operation, lines: dict[Register, Line]) -> Line | None:
    if operation.kind is Kind.QUERY:
        return (1, 0) if operation.detail == ("global_id", 0) else None
    if operation.kind is not Kind.PURE or any(each not in lines for each in operation.operands):
        return None
    match operation.name, [lines[each] for each in operation.operands]:
        case "resize", [line]:
            return line
        case "add", [(a, b), (c, d)]:
            return a + c, b + d
        case "multiply", [(a, b), (c, d)] if a == 0 or c == 0:
            return a * d + c * b, b * d
    return None
