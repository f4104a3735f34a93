"""Following uninitialised values to where they matter: a buffer, an address or a branch.

Each register that may hold one gets a shadow, true in the lanes where it does. Code that plainly
initialises everything gets no shadows, and pays nothing.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from refimpl.ir.builder import Builder
from refimpl.ir.expression import Expr, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.passes import remove_dead
from refimpl.ir.routine import BOOL, Operation, Register, Routine

_ADDRESS = "uses an address that comes from a value that was never initialised"
_BRANCH = "branches on a value that was never initialised"


def spread(code: Routine, seeds: Iterable[Register]) -> set[Register]:
    """The seeds, and every register that is computed from one."""
    users = defaultdict(list)
    for operation in code.operations():
        if operation.result is not None:
            for operand in operation.operands:
                users[operand].append(operation.result)
    found, waiting = set(), list(seeds)
    while waiting:
        register = waiting.pop()
        if register not in found:
            found.add(register)
            waiting += users[register]
    return found


def add_shadows(code: Routine) -> None:
    seeds = set(code.unset.values())
    places = ((register, code.place_of(register)) for register in code.constants)
    private = spread(code, (r for r, at in places if at and code.segments[at[0]].is_private))
    loads = (each for each in code.operations() if each.opcode is Opcode.LOAD)
    seeds.update(x.result for x in loads if x.result is not None and x.operands[0] in private)
    shadows = {register: code.register(BOOL) for register in sorted(spread(code, seeds))}
    shadows.update(dict.fromkeys(code.unset.values(), code.constant(True)))
    build = Builder(code)
    build.is_auxiliary = True

    def check(register: Register | None, wording: str) -> None:
        if register in shadows:
            build.check(shadows[register], "uninitialised", wording)

    for build.block in code.blocks:
        operations, build.block.operations = build.block.operations, []
        for operation in operations:
            build.site, operands = operation.site, operation.operands
            if operation.opcode in (Opcode.LOAD, Opcode.STORE):
                check(operands[0], _ADDRESS)
            if operation.opcode is Opcode.LOAD and operation.result in seeds:
                size = code.type_of(operation).itemsize
                unset = build.emit(Opcode.IS_UNSET, BOOL, *operands, size=size)
                build.assign(shadows[operation.result], unset)
            elif operation.result in shadows:
                build.assign(shadows[operation.result], _shadow(build, operation, shadows).register)
            build.block.operations.append(operation)
            if operation.opcode is Opcode.STORE and operands[1] in shadows:
                size, padding = code.type_of(operation).itemsize, operation.attributes.padding
                marked = (operands[0], shadows[operands[1]])
                build.effect(Opcode.MARK_UNSET, *marked, size=size, padding=padding)
        build.site = build.block.site
        check(build.block.condition, _BRANCH)
    remove_dead(code)


def _shadow(build: Builder, operation: Operation, shadows: dict[Register, Register]) -> Expr:
    clean = build.code.constant(False)
    values = [Expr(build, each) for each in operation.operands]
    unknown = [Expr(build, shadows.get(each, clean)) for each in operation.operands]
    if operation.opcode is Opcode.SELECT:
        return unknown[0] | where(values[0], unknown[1], unknown[2])
    if operation.opcode is Opcode.AND:
        # Anything and zero is zero, which is how compilers select between vectors.
        return (unknown[0] & (unknown[1] | (values[1] != 0))) | (unknown[1] & (values[0] != 0))
    doubtful = [each for each in unknown if each.register != clean]
    return reduce(operator.or_, doubtful or [Expr(build, clean)])
