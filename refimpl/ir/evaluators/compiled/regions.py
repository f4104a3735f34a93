"""Gathering the work that only one side of a select needs, so that a vector can skip it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register, kind_of
from refimpl.ir.straight import StraightLine

Guard = frozenset[tuple[Register, bool]]

# In vector instructions. A test costs three, and far more when the processor guesses it wrongly.
_WORTH = 12
_COSTS = {Opcode.BITCAST: 0, Opcode.DIV: 4, Opcode.SQRT: 6, Opcode.LOOKUP: 12, Opcode.IMUL_HIGH: 4}
_COSTS |= {Opcode.IDIV: 50, Opcode.IREM: 50}
_NARROW_STEP = 6
_DEEPEST = 8


@dataclass
class Skippable:
    """No lane needs any of it unless the whole of `guard` holds there."""

    parts: list["Operation | Skippable"]
    operations: list[Operation]
    guard: Guard


def operations_in(part: Operation | Skippable) -> Sequence[Operation]:
    return part.operations if isinstance(part, Skippable) else (part,)


def arranged(line: StraightLine) -> list[Operation | Skippable]:
    return _arranged(line, list(line.operations), frozenset(), 0)


def _cost(line: StraightLine, operation: Operation) -> int:
    dtype = line.code.type_of(operation)
    is_narrow = operation.opcode.is_step and kind_of(dtype) == "f" and dtype.itemsize <= 2
    return _COSTS.get(operation.opcode, 1) + _NARROW_STEP * is_narrow


def _arranged(
    line: StraightLine, operations: list[Operation], known: Guard, depth: int
) -> list[Operation | Skippable]:
    """The outcomes that guard most come first, so that the others nest within them."""
    weights = Counter[tuple[Register, bool]]()
    for each in operations:
        weights.update(dict.fromkeys(line.guards[each.result] - known, _cost(line, each)))
    parts: list[Operation | Skippable] = list(operations)
    for outcome, weight in sorted(weights.items(), key=lambda item: (-item[1], item[0])):
        if weight < _WORTH or depth == _DEEPEST:
            break
        members, end = _guarded(line, parts, outcome)
        if sum(_cost(line, each) for each in members) < _WORTH:
            continue
        guard = frozenset.intersection(*(line.guards[each.result] for each in members))
        # The conditions of `guard` come before this place, or else the test leaves them out.
        inner = _arranged(line, members, guard, depth + 1)
        own = sum(_cost(line, each) for each in inner if isinstance(each, Operation))
        moved = set(members)
        before = [each for each in parts[:end] if isinstance(each, Skippable) or each not in moved]
        wrapped = [Skippable(inner, members, guard)] if own >= _WORTH else inner
        parts = [*before, *wrapped, *parts[end:]]
    return parts


def _guarded(
    line: StraightLine, parts: Sequence[Operation | Skippable], outcome: tuple[Register, bool]
) -> tuple[list[Operation], int]:
    """The loose operations that need this outcome, up to the first other part that reads one."""
    members, results = [], set[Register | None]()
    for index, part in enumerate(parts):
        if isinstance(part, Operation) and outcome in line.guards[part.result]:
            members.append(part)
            results.add(part.result)
        elif any(not results.isdisjoint(each.operands) for each in operations_in(part)):
            return members, index
    return members, len(parts)
