"""Giving results registers of their own, so that operations can move."""

from collections.abc import Sequence
from dataclasses import replace

from refimpl.ir import flow
from refimpl.ir.routine import BasicBlock, Operation, Register, Routine


def renamed(
    code: Routine, operations: Sequence[Operation]
) -> tuple[list[Operation], dict[Register, Register]]:
    """The operations with new registers for their results, and where each old one's value ends."""
    fresh, latest = [], dict[Register, Register]()
    for operation in operations:
        operands, result = tuple(latest.get(r, r) for r in operation.operands), operation.result
        if result is not None:
            latest[result] = code.register(code.dtypes[result])
            result = latest[result]
        fresh.append(replace(operation, result=result, operands=operands))
    return fresh, latest


def assign_once(code: Routine) -> None:
    """Within each block. Copies at its end set what lives on."""
    live_in = flow.liveness(code)
    for block in code.blocks:
        _assign_once_in(code, block, flow.live_after(block, live_in))


def _assign_once_in(code: Routine, block: BasicBlock, live: set[Register]) -> None:
    fresh, latest = renamed(code, block.operations)
    sources: dict[Register | None, Register] = {}
    block.operations = []
    for operation in fresh:
        operation.operands = tuple(sources.get(r, r) for r in operation.operands)
        # A copy of a register that the block goes on to set has to stay.
        if operation.is_plain_copy and operation.operands[0] not in latest:
            sources[operation.result] = operation.operands[0]
        else:
            block.operations.append(operation)
    for register in sorted(latest.keys() & {*live, block.condition}):
        value = sources.get(latest[register], latest[register])
        block.operations.append(Operation.copy(value, register, block.site))
