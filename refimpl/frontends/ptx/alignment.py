"""A GPU faults on an access whose address is not a multiple of its size."""

from collections import defaultdict

from refimpl.ir import passes
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register, Routine

_FAULT = "misaligned"
_ENOUGH = 5  # low bits; no access is wider than 32 bytes
_LEAST_OF_OPERANDS = (Opcode.COPY, Opcode.RESIZE, Opcode.IADD, Opcode.ISUB, Opcode.INEG, Opcode.OR)


def check_alignment(address: Expr, size: int, verb: str) -> None:
    if size > 1:
        wording = f"{verb} {size} bytes at an address that is not a multiple of {size}"
        address.build.check((address & size - 1 != 0).register, _FAULT, wording)


def drop_needless_checks(code: Routine) -> None:
    """Most addresses plainly are aligned, and checking each would cost as much as the access."""
    zeros = _low_zeros(code)
    makers = {each.result: each for each in code.operations()}

    def is_needless(check: Operation) -> bool:
        if check.attributes.fault != _FAULT:
            return False
        (condition,) = check.operands
        if condition in code.constants:
            return not code.constants[condition]
        if makers[condition].opcode is not Opcode.NOT_EQUAL:
            return False
        return zeros[makers[condition].operands[0]] >= _ENOUGH  # of the address's low bits

    for block in code.blocks:
        block.operations = [each for each in block.operations if not is_needless(each)]
    passes.remove_dead(code)


def _low_zeros(code: Routine) -> dict[Register, int]:
    """For each register, how many of its low bits are always zero. It starts from hope."""
    zeros: dict[Register, int] = defaultdict(lambda: _ENOUGH)
    for register, value in code.constants.items():
        bits = int(value) | 1 << _ENOUGH if value.dtype.kind == "u" else 1
        zeros[register] = (bits & -bits).bit_length() - 1
    users, waiting = defaultdict(list), list(code.operations())[::-1]
    for operation in waiting:
        for operand in operation.operands:
            users[operand].append(operation)
    while waiting:
        operation = waiting.pop()
        result = operation.result
        if result is not None and (found := _of_result(code, operation, zeros)) < zeros[result]:
            zeros[result] = found
            waiting += users[result]
    return zeros


def _of_result(code: Routine, operation: Operation, zeros: dict[Register, int]) -> int:
    opcode, known = operation.opcode, [zeros[each] for each in operation.operands]
    if opcode in _LEAST_OF_OPERANDS:
        return min(known)
    if opcode is Opcode.SELECT:
        return min(known[1:])
    if opcode is Opcode.SHL:
        return known[0] + int(code.constants.get(operation.operands[1], 0))
    if opcode is Opcode.AND:
        mask = code.constants.get(operation.operands[1])
        return _ENOUGH if mask is not None and mask < 1 << known[0] else max(known)
    return sum(known) if opcode is Opcode.IMUL else 0
