"""Grouping operations that can be run, or skipped, as one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

from refimpl.ir.opcodes import PLAIN, Opcode
from refimpl.ir.routine import Operation, Register, Routine
from refimpl.ir.straight import StraightLine

_WORTH = 8  # how much work may be split between two sides, for each unit that they can then skip


@dataclass(slots=True, eq=False)
class Nest(Operation):
    """A straight line that stands as one operation. If `condition` is set, it chooses by that."""

    line: StraightLine
    condition: Register | None = None

    @classmethod
    def of(
        cls, code: Routine, inside: list[Operation], condition: Register | None = None
    ) -> "Nest":
        last = inside[-1]
        assert last.result is not None
        line = StraightLine(code, inside, last.result)
        return cls(last.opcode, tuple(line.inputs), last.result, PLAIN, last.site, line, condition)


def grouped(
    operations: Sequence[Operation], may_join: Callable[[Operation, list[Operation]], bool]
) -> list[list[Operation]]:
    """Each operation joins a later group, if only that group reads it. A group grows backwards."""
    groups: list[list[Operation]] = []
    readers: dict[Register | None, list[Operation] | None] = {}
    for operation in reversed(operations):
        group = readers.pop(operation.result, None)
        if group is None or not may_join(operation, group):
            groups.append(group := [])
        group.append(operation)
        for operand in operation.operands:
            readers[operand] = group if readers.get(operand, group) is group else None
    return [group[::-1] for group in reversed(groups)]


def with_choices(line: StraightLine, cost: Callable[[Operation], float]) -> list[Operation]:
    """The operations, with each select and whatever only one of its sides needs as a `Nest`.

    Selects on one condition share a nest, which reaches to where their results meet.
    """
    shared = _shared_choices(line, cost)
    choices = {each.result: each.operands[0] for each in line.operations if _selects(each)} | shared
    follows: dict[Register | None, set[Register]] = defaultdict(set)  # the shared ones upstream
    for each in line.operations if shared else ():
        follows[each.result].update(*(follows[operand] for operand in each.operands))
        if _selects(each) and each.operands[0] in shared.values():
            follows[each.result].add(each.operands[0])

    def may_join(operation: Operation, group: list[Operation]) -> bool:
        own, head = operation.result, group[0].result
        if head not in choices or own == choices[head]:
            return False
        return line.guards[own] != line.guards[head] or shared.get(head) in follows[own]

    groups = ((each, choices.get(each[-1].result)) for each in grouped(line.operations, may_join))
    return [each[0] if by is None else Nest.of(line.code, each, by) for each, by in groups]


def _selects(operation: Operation) -> bool:
    return operation.opcode is Opcode.SELECT


def _shared_choices(
    line: StraightLine, cost: Callable[[Operation], float]
) -> dict[Register | None, Register]:
    """Each condition that several selects use, by the register in which their results meet.

    What lies between is split between both sides, so the choice has to skip enough to pay for it.
    """
    position = {each.result: index for index, each in enumerate(line.operations)}
    through: dict[int, int] = {}  # the first operation by which all of one's uses reach the result

    def meeting(a: int, b: int) -> int:
        while a != b:
            a, b = through[min(a, b)], max(a, b)
        return a

    selects, skipped = defaultdict(list), dict[Register, float]()
    for index, each in reversed(list(enumerate(line.operations))):
        for source in (position[r] for r in each.operands if r in position):
            through[source] = meeting(through.get(source, index), index)
        conditions = {condition for condition, _ in line.guards[each.result]}
        if _selects(each):
            selects[each.operands[0]].append(index)
            conditions.add(each.operands[0])
        for condition in conditions:
            skipped[condition] = skipped.get(condition, 0) + cost(each)
    spent, shared = list(accumulate(map(cost, line.operations))), {}
    for condition in sorted(selects, key=skipped.__getitem__):
        first, last = selects[condition][-1], reduce(meeting, selects[condition])
        if first == last and last in through and _scales_a_constant(line, last, through[last]):
            last = through[last]
        if first < last and _WORTH * skipped[condition] > spent[last] - spent[first]:
            shared[line.operations[last].result] = condition
    return shared


def _scales_a_constant(line: StraightLine, select: int, user: int) -> bool:
    """Whether a step on a select's result is constant on one side, and so is best done on each."""
    choice, step, constants = line.operations[select], line.operations[user], line.code.constants
    has_constant_side = any(r in constants for r in choice.operands[1:])
    others = set(step.operands) - {choice.result}
    return step.opcode.is_step and has_constant_side and others <= constants.keys()
