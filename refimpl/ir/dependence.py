"""Which registers depend on a kernel's data, and not just on its place and its parameters."""

from collections.abc import Iterator

from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BasicBlock, Register, Routine
from refimpl.ir.uninitialised import spread


def from_data(code: Routine) -> set[Register]:
    """What is computed from an element, or is chosen by a branch on one."""
    order = {block: number for number, block in enumerate(code.blocks)}
    assignments, seeds, followed = code.assignments(), set(_loaded(code)), set[BasicBlock]()
    while True:
        found = spread(code, seeds)
        branches = {block for block in code.blocks if block.condition in found} - followed
        if not branches:
            return found
        followed |= branches
        for block in set[BasicBlock]().union(*(_swayed(each, order) for each in branches)):
            results = (each.result for each in block.operations if each.result is not None)
            seeds.update(r for r in results if assignments[r] > 1)


def _loaded(code: Routine) -> Iterator[Register]:
    """From anywhere but the launch's parameters."""
    places = ((r, code.place_of(r)) for r in code.constants)
    parameters = {r for r, at in places if at and isinstance(code.segments[at[0]].key, str)}
    for operation in code.operations():
        if operation.result is None or not operation.operands:
            continue
        if operation.operands[0] in parameters:
            if operation.opcode in (Opcode.IADD, Opcode.COPY):
                parameters.add(operation.result)
        elif operation.opcode is Opcode.LOAD:
            yield operation.result


def _swayed(branch: BasicBlock, order: dict[BasicBlock, int]) -> set[BasicBlock]:
    """The blocks between a branch and the place where its two ways meet again."""
    waiting, seen = set(branch.targets), set[BasicBlock]()
    while len(waiting) > 1:
        block = min(waiting, key=order.__getitem__)
        seen.add(block)
        waiting = waiting.union(block.targets) - seen
    return seen
