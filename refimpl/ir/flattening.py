"""Turning as much of a routine as possible into straight lines, which an evaluator can rearrange.

Small branches become selects, and whatever leads to just one value becomes a `Nest`. The bits stay
the same, but the steps do not, so a run that is being watched uses the code as it was.
"""

from refimpl.ir import flow
from refimpl.ir.nests import Nest, grouped
from refimpl.ir.opcodes import PLAIN, Opcode
from refimpl.ir.passes import remove_dead
from refimpl.ir.renaming import assign_once, renamed
from refimpl.ir.routine import BasicBlock, Operation, Routine
from refimpl.ir.strided_access import mark_strided

_MAX_ROUNDS = 8
_CHEAP = 4  # operations, which cost less on every lane than a branch would
_LARGEST_NEST = 2000  # operations; planning one takes more than linear time


def flattened(code: Routine) -> Routine:
    code = flow.copied(code).scratch_copy()
    mark_strided(code)
    for _ in range(_MAX_ROUNDS):
        if not _branches_to_selects(code):
            break
        flow.join_straight_lines(code)
    assign_once(code)
    remove_dead(code)
    for block in code.blocks:
        groups = grouped(block.operations, _may_join)
        block.operations = [Nest.of(code, each) if _is_long(each) else each[0] for each in groups]
    return code


def _is_long(group: list[Operation]) -> bool:
    return len(group) > 1 or group[0].opcode is Opcode.CALL


def _may_join(operation: Operation, group: list[Operation]) -> bool:
    """A copy sets a register that lives on, so it stays where it is."""
    opcodes = (operation.opcode, group[0].opcode)
    computes = all(each.is_self_contained and each is not Opcode.COPY for each in opcodes)
    return computes and len(group) < _LARGEST_NEST


def _branches_to_selects(code: Routine) -> bool:
    """Where both ways meet again at once, having had no effect but to set registers."""
    live_in, sources, changed = flow.liveness(code), flow.predecessors(code), False
    for block in code.blocks:
        if block.condition is None:
            continue
        arms = [
            target
            if len(sources[target]) == len(target.targets) == 1
            and all(operation.opcode.is_self_contained for operation in target.operations)
            else BasicBlock(targets=[target])
            for target in block.targets
        ]
        if arms[0].targets != arms[1].targets:
            continue
        (first, if_true), (second, if_false) = (renamed(code, arm.operations) for arm in arms)
        outputs = sorted((if_true.keys() | if_false.keys()) & live_in[arms[0].targets[0]])
        # Work that two selects share could not move into either, and would run on every lane.
        work = sum(each.opcode not in (Opcode.COPY, Opcode.BITCAST) for each in first + second)
        if len(outputs) > 1 and work > _CHEAP:
            continue
        condition = code.register(code.dtypes[block.condition])
        block.operations += [Operation.copy(block.condition, condition, block.site)]
        block.operations += first + second
        for output in outputs:
            sides = (if_true.get(output, output), if_false.get(output, output))
            block.operations.append(
                Operation(Opcode.SELECT, (condition, *sides), output, PLAIN, block.site)
            )
        block.condition, block.targets, changed = None, list(arms[0].targets), True
    return changed
