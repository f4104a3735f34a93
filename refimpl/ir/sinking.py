"""Computing each side of a choice on just the lanes that choose it.

Kernels compute every formula first and select afterwards. Small branches become selects here, and
whatever only one side of a select needs moves inside it. The bits stay the same, but the steps do
not, so a run that is being watched uses the code as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from refimpl.ir import flow
from refimpl.ir.evaluators.numpy.lazy_select import LazySelect, Side
from refimpl.ir.opcodes import PLAIN, Opcode
from refimpl.ir.passes import remove_dead
from refimpl.ir.routine import BasicBlock, Operation, Register, Routine
from refimpl.ir.strided_access import mark_strided

# Roughly, in passes over the lanes. Gathering and scattering costs about `_WORTH_SPLITTING`.
_COSTS = {opcode: 3 if opcode.is_step else 1 for opcode in Opcode if opcode.is_self_contained}
_COSTS |= {Opcode.COPY: 0, Opcode.SELECT: 3, Opcode.CONVERT: 30, Opcode.CALL: 30}
_WORTH_SPLITTING = 12
_MAX_NESTING = 24
_MAX_ROUNDS = 8


def sunk(code: Routine) -> Routine:
    """A copy that shares the original's constants and segments."""
    code = flow.copied(code)
    mark_strided(code)
    for _ in range(_MAX_ROUNDS):
        if not _branches_to_selects(code):
            break
        flow.join_straight_lines(code)
    live_in = flow.liveness(code)
    for block in code.blocks:
        _assign_once(code, block, flow.live_after(block, live_in))
    remove_dead(code)
    for block in code.blocks:
        block.operations = _sink(code, block, flow.live_after(block, live_in))
    return code


def _renamed(
    code: Routine, operations: Sequence[Operation]
) -> tuple[list[Operation], dict[Register, Register]]:
    """The operations with new registers for their results, and where each old one's value ends."""
    renamed, latest = [], dict[Register, Register]()
    for operation in operations:
        operands, result = tuple(latest.get(r, r) for r in operation.operands), operation.result
        if result is not None:
            latest[result] = code.register(code.dtypes[result])
            result = latest[result]
        renamed.append(replace(operation, result=result, operands=operands))
    return renamed, latest


def _branches_to_selects(code: Routine) -> bool:
    """Where both ways meet again at once, having had no effect but to set registers."""
    live_in, sources, changed = flow.liveness(code), flow.predecessors(code), False
    for block in code.blocks:
        if block.condition is None:
            continue
        arms = [
            target
            if len(sources[target]) == len(target.targets) == 1
            and all(operation.opcode in _COSTS for operation in target.operations)
            else BasicBlock(targets=[target])
            for target in block.targets
        ]
        if arms[0].targets != arms[1].targets:
            continue
        (first, if_true), (second, if_false) = (_renamed(code, arm.operations) for arm in arms)
        outputs = sorted((if_true.keys() | if_false.keys()) & live_in[arms[0].targets[0]])
        # Work that two selects share could not move into either, and would run on every lane.
        if len(outputs) > 1 and any(each.opcode is not Opcode.COPY for each in first + second):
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


def _assign_once(code: Routine, block: BasicBlock, live: set[Register]) -> None:
    """Within the block, so that operations can move. Copies at its end set what lives on."""
    renamed, latest = _renamed(code, block.operations)
    sources: dict[Register | None, Register] = {}
    block.operations = []
    for operation in renamed:
        operation.operands = tuple(sources.get(r, r) for r in operation.operands)
        # A copy of a register that the block goes on to set has to stay.
        if operation.opcode is Opcode.COPY and operation.operands[0] not in latest:
            sources[operation.result] = operation.operands[0]
        else:
            block.operations.append(operation)
    for register in sorted(latest.keys() & {*live, block.condition}):
        value = sources.get(latest[register], latest[register])
        block.operations.append(Operation.copy(value, register, block.site))


@dataclass(eq=False)
class _Arm:
    """One side of a select, or at the root the block itself."""

    parent: "_Arm | None" = None
    depth: int = 0
    operations: list[Operation] = field(default_factory=list)  # last first


def _common(a: _Arm, b: _Arm) -> _Arm:
    while a is not b:
        a, b = (a, b) if a.depth >= b.depth else (b, a)
        assert a.parent is not None
        a = a.parent
    return a


def _sink(code: Routine, block: BasicBlock, live: set[Register]) -> list[Operation]:
    root = _Arm()
    homes: dict[Register | None, _Arm] = dict.fromkeys([*live, block.condition], root)
    arms: dict[Operation, list[_Arm]] = {}
    for operation in reversed(block.operations):
        home = homes.get(operation.result, root) if operation.opcode in _COSTS else root
        home.operations.append(operation)
        users = [home] * len(operation.operands)
        if operation.opcode is Opcode.SELECT and home.depth < _MAX_NESTING:
            users[1:] = arms[operation] = [_Arm(home, home.depth + 1) for _ in range(2)]
        for operand, user in zip(operation.operands, users, strict=True):
            homes[operand] = _common(homes.get(operand, user), user)
    return _assemble(code, root, arms)[0]


def _assemble(
    code: Routine, arm: _Arm, arms: dict[Operation, list[_Arm]]
) -> tuple[list[Operation], int]:
    """An arm's operations in order, and their cost. A cheap inner arm is left inline."""
    operations, total = [], 0
    for operation in reversed(arm.operations):
        total += _COSTS.get(operation.opcode, 0)
        sides = []
        for inner, result in zip(arms.get(operation, ()), operation.operands[1:], strict=False):
            steps, cost = _assemble(code, inner, arms)
            total += cost
            if cost < _WORTH_SPLITTING:
                operations += steps
                steps = []
            sides.append(Side(code, steps, result))
        if any(side.steps for side in sides):
            operands = (operation.operands[0], *sides[0].inputs, *sides[1].inputs)
            operation = LazySelect(
                Opcode.SELECT, operands, operation.result, PLAIN, operation.site, sides
            )
        operations.append(operation)
    return operations, total
