"""Rewrites that leave every bit as it is, and the one that does not: a shader's contraction."""

from collections import Counter, defaultdict
from dataclasses import replace
from operator import methodcaller
from typing import Any

from refimpl.arithmetic import Arithmetic
from refimpl.frontends.spirv.binary import Malformed
from refimpl.ir import flow
from refimpl.ir.code import BOOL, RELAXED, U64, Code, DType, Kind, Operation, Register, locate

_ROUNDS = 8  # each frees the variables behind one more level of pointers


def simplify(code: Code) -> None:
    """Unoptimised compilers keep every value in a variable; turn those into registers."""
    flow.arrange(code)
    for _ in range(_ROUNDS):
        flow.join_straight_lines(code)
        remove_dead(code)
        _propagate(code)
        flow.arrange(code)
        if not _promote(code):
            break
    flow.join_straight_lines(code)
    remove_dead(code)


def remove_dead(code: Code) -> None:
    live_in = flow.liveness(code)
    if live_in[code.blocks[0]]:
        raise Malformed("a value is used where it has not been computed")
    for block in code.blocks:
        block.operations = flow.needed(block, flow.live_after(block, live_in))


def _propagate(code: Code) -> None:
    """Fold constants, and read through copies of registers that are assigned only once."""
    assignments = Counter(operation.result for operation in code.operations())
    everywhere: dict[Register, Register] = {}
    for block in code.blocks:
        here: dict[Register | None, Register] = {}
        kept = []
        for operation in block.operations:
            operands = (here.get(each, everywhere.get(each, each)) for each in operation.operands)
            operation.operands, result = tuple(operands), operation.result
            known = code.folded(operation)
            if known is None:
                known = _constant_load(code, operation)
            if known is not None:
                operation = Operation(Kind.COPY, result, (known,), operation.site)
            here.pop(result, None)
            if operation.kind is Kind.COPY and assignments[operation.operands[0]] <= 1:
                if result is not None and assignments[result] == 1:
                    everywhere[result] = operation.operands[0]
                    continue
                here[result] = operation.operands[0]
            kept.append(operation)
        block.operations = kept
        if block.condition is not None:
            block.condition = here.get(
                block.condition, everywhere.get(block.condition, block.condition)
            )
            if block.condition in code.constants:
                block.targets = [block.targets[0 if code.constants[block.condition] else 1]]
                block.condition = None


def place_of(code: Code, register: Register) -> tuple[int, int] | None:
    """The region and offset that a register points to, if it is a constant that does."""
    if register not in code.constants or code.dtypes[register] != U64:
        return None
    region, offset = locate(int(code.constants[register]))
    return (region, offset) if region in code.regions else None


def _constant_load(code: Code, operation: Operation) -> Register | None:
    if operation.kind is not Kind.LOAD or not (place := place_of(code, operation.operands[0])):
        return None
    data, dtype = code.regions[place[0]].data, _accessed(code, operation)
    if data is None or dtype == BOOL or not 0 <= place[1] <= data.size - dtype.itemsize:
        return None
    return code.constant(data[place[1] :][: dtype.itemsize].copy().view(dtype).reshape(()))


def _accessed(code: Code, operation: Operation) -> DType:
    return code.dtypes[operation.operands[1] if operation.result is None else operation.result]


def _promote(code: Code) -> bool:
    """Give registers to each variable that is only accessed directly, in pieces that agree."""
    pieces: dict[int, dict[tuple[int, int, bool], DType]] = defaultdict(dict)
    escaped = set()
    for operation in code.operations():
        for position, operand in enumerate(operation.operands):
            if place := place_of(code, operand):
                if position == 0 and operation.kind in (Kind.LOAD, Kind.STORE):
                    dtype = _accessed(code, operation)
                    pieces[place[0]].setdefault((place[1], dtype.itemsize, dtype == BOOL), dtype)
                else:
                    escaped.add(place[0])
    slots = {
        number: {offset: code.register(dtype) for (offset, _, _), dtype in pieces[number].items()}
        for number, region in code.regions.items()
        if region.is_private and number not in escaped and _apart(pieces[number], region.size)
    }
    for block in code.blocks:
        block.operations = [new for old in block.operations for new in _rewrite(code, old, slots)]
    for number in slots:
        del code.regions[number]
    return bool(slots)


def _apart(pieces: dict[tuple[int, int, bool], DType], size: int) -> bool:
    end = 0
    for offset, length, _ in sorted(pieces):
        if offset < end:
            return False
        end = offset + length
    return end <= size


def _rewrite(
    code: Code, operation: Operation, slots: dict[int, dict[int, Register]]
) -> list[Operation]:
    def move(target: Register, source: Register) -> Operation:
        if code.dtypes[target] == code.dtypes[source]:
            return Operation(Kind.COPY, target, (source,), operation.site)
        view = methodcaller("view", code.dtypes[target])
        return Operation(Kind.PURE, target, (source,), operation.site, function=view)

    if operation.kind is Kind.FORGET and operation.detail in slots:
        registers = slots[operation.detail].values()
        return [move(slot, code.undefined_value(code.dtypes[slot])) for slot in registers]
    if operation.kind in (Kind.LOAD, Kind.STORE):
        place = place_of(code, operation.operands[0])
        if place and place[0] in slots:
            slot = slots[place[0]][place[1]]
            if operation.result is None:
                return [move(slot, operation.operands[1])]
            return [move(operation.result, slot)]
    return [operation]


def stay_in_half(code: Code) -> None:
    """Hand one `mediump` step's result straight to the next, without going by way of f32."""
    assignments = Counter(operation.result for operation in code.operations())
    halves: dict[Register | None, Register] = {}  # by the register that holds each as an f32
    for block in code.blocks:
        for index, operation in enumerate(block.operations):
            if operation.detail is not RELAXED:
                continue
            result, (source,) = operation.result, operation.operands
            if source in halves:
                block.operations[index] = Operation(
                    Kind.COPY, result, (halves[source],), operation.site
                )
            elif code.dtypes[source].itemsize == 2 and assignments[result] == 1:
                halves[result] = source
    _propagate(code)
    remove_dead(code)


def contract(code: Code) -> None:
    """Fuse each add or subtract with a product that feeds it; with two, the first."""
    assignments = Counter(operation.result for operation in code.operations())
    products: dict[Register | None, tuple[tuple[Register, ...], bool]] = {}  # factors, negated
    for block in code.blocks:
        for index, operation in enumerate(block.operations):
            if not operation.contracts:
                continue
            operands, subtracts = operation.operands, operation.name == "sub"
            stable = all(assignments[each] <= 1 for each in (operation.result, *operands))
            if operation.name == "mul":
                if stable:
                    products[operation.result] = (operands, False)
            elif operation.name == "neg":
                if stable and operands[0] in products:
                    factors, negated = products[operands[0]]
                    products[operation.result] = (factors, not negated)
            elif operands[0] in products or operands[1] in products:
                side = 0 if operands[0] in products else 1
                factors, negated = products[operands[side]]
                fused = _Fused(negated != (subtracts and side == 1), subtracts and side == 0)
                block.operations[index] = replace(
                    operation, operands=(*factors, operands[1 - side]), name="fma", function=fused
                )
    remove_dead(code)


class _Fused:
    def __init__(self, negate_product: bool, negate_addend: bool) -> None:
        self.negate_product, self.negate_addend = negate_product, negate_addend

    def __call__(self, fp: Arithmetic, a: Any, b: Any, c: Any) -> Any:
        a = fp.neg(a) if self.negate_product else a
        return fp.fma(a, b, fp.neg(c) if self.negate_addend else c)
