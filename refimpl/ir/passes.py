"""Rewrites that leave every bit as it is, and the one that does not: contraction."""

from collections import defaultdict

from refimpl.ir import flow
from refimpl.ir.errors import Malformed
from refimpl.ir.evaluators.numpy.table import folded
from refimpl.ir.opcodes import PLAIN, Opcode
from refimpl.ir.routine import BOOL, DType, Operation, Register, Routine

_ROUNDS = 8  # each frees the variables behind one more level of pointers


def simplify(code: Routine) -> None:
    """Unoptimised compilers keep every value in a variable; turn those into registers."""
    flow.arrange(code)
    for _ in range(_ROUNDS):
        flow.join_straight_lines(code)
        remove_dead(code)
        propagate(code)
        flow.arrange(code)
        if not _promote(code):
            break
    flow.join_straight_lines(code)
    remove_dead(code)


def remove_dead(code: Routine) -> None:
    live_in = flow.liveness(code)
    if live_in[code.blocks[0]]:
        raise Malformed("a value is used where it has not been computed")
    for block in code.blocks:
        block.operations = flow.needed(block, flow.live_after(block, live_in))


def propagate(code: Routine) -> None:
    """Fold constants, and read through copies of registers that are assigned only once."""
    assignments = code.assignments()
    everywhere: dict[Register, Register] = {}
    for block in code.blocks:
        here: dict[Register | None, Register] = {}
        kept = []
        for operation in block.operations:
            operands = (here.get(each, everywhere.get(each, each)) for each in operation.operands)
            operation.operands, result = tuple(operands), operation.result
            known = folded(code, operation, code.type_of(operation))
            if known is None:
                known = _constant_load(code, operation)
            if known is not None:
                operation = Operation.copy(known, result, operation.site)
            here.pop(result, None)
            if operation.is_plain_copy and assignments[operation.operands[0]] <= 1:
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


def _constant_load(code: Routine, operation: Operation) -> Register | None:
    if operation.opcode is not Opcode.LOAD or not (place := code.place_of(operation.operands[0])):
        return None
    data, dtype = code.segments[place[0]].data, code.type_of(operation)
    if data is None or dtype == BOOL or not 0 <= place[1] <= data.size - dtype.itemsize:
        return None
    return code.constant(data[place[1] :][: dtype.itemsize].copy().view(dtype).reshape(()))


def _promote(code: Routine) -> bool:
    """Give registers to each variable that is only accessed directly, in pieces that agree."""
    pieces: dict[int, dict[tuple[int, int, bool], DType]] = defaultdict(dict)
    escaped = set()
    for operation in code.operations():
        for position, operand in enumerate(operation.operands):
            if place := code.place_of(operand):
                if position == 0 and operation.opcode in (Opcode.LOAD, Opcode.STORE):
                    dtype = code.type_of(operation)
                    pieces[place[0]].setdefault((place[1], dtype.itemsize, dtype == BOOL), dtype)
                elif operation.opcode is not Opcode.FORGET:
                    escaped.add(place[0])
    slots = {
        number: {offset: code.register(dtype) for (offset, _, _), dtype in pieces[number].items()}
        for number, segment in code.segments.items()
        if segment.is_private and number not in escaped and _apart(pieces[number], segment.size)
    }
    for block in code.blocks:
        block.operations = [new for old in block.operations for new in _rewrite(code, old, slots)]
    for number in slots:
        del code.segments[number]
    return bool(slots)


def _apart(pieces: dict[tuple[int, int, bool], DType], size: int) -> bool:
    end = 0
    for offset, length, _ in sorted(pieces):
        if offset < end:
            return False
        end = offset + length
    return end <= size


def _rewrite(
    code: Routine, operation: Operation, slots: dict[int, dict[int, Register]]
) -> list[Operation]:
    def move(target: Register, source: Register) -> Operation:
        opcode = Opcode.COPY if code.dtypes[target] == code.dtypes[source] else Opcode.BITCAST
        return Operation(opcode, (source,), target, PLAIN, operation.site)

    is_access = operation.opcode in (Opcode.LOAD, Opcode.STORE, Opcode.FORGET)
    place = code.place_of(operation.operands[0]) if is_access else None
    if place is None or place[0] not in slots:
        return [operation]
    variable = slots[place[0]]
    if operation.opcode is Opcode.FORGET:
        return [move(slot, code.unset_value(code.dtypes[slot])) for slot in variable.values()]
    if operation.result is None:
        return [move(variable[place[1]], operation.operands[1])]
    return [move(operation.result, variable[place[1]])]


def stay_in_half(code: Routine) -> None:
    """Hand one relaxed step's result straight to the next, without going by way of f32."""
    assignments = code.assignments()
    halves: dict[Register | None, Register] = {}  # by the register that holds each as an f32
    for block in code.blocks:
        for index, operation in enumerate(block.operations):
            if not operation.attributes.relaxed:
                continue
            result, (source,) = operation.result, operation.operands
            if source in halves:
                block.operations[index] = Operation.copy(halves[source], result, operation.site)
            elif code.dtypes[source].itemsize == 2 and assignments[result] == 1:
                halves[result] = source
    propagate(code)
    remove_dead(code)


def contract(code: Routine) -> None:
    """Fuse each add or subtract with a product that feeds it; with two, the first.

    The products stay, even if nothing reads them any more.
    """
    assignments = code.assignments()
    products: dict[Register | None, tuple[tuple[Register, ...], bool]] = {}  # factors, negated
    for block in code.blocks:
        operations: list[Operation] = []
        for operation in block.operations:
            opcode = operation.opcode if operation.attributes.contracts else None
            operands, subtracts = operation.operands, opcode is Opcode.SUB
            stable = all(assignments[each] <= 1 for each in (operation.result, *operands))
            if opcode is Opcode.MUL and stable:
                products[operation.result] = (operands, False)
            elif opcode is Opcode.NEG and stable and operands[0] in products:
                factors, negated = products[operands[0]]
                products[operation.result] = (factors, not negated)
            elif opcode in (Opcode.ADD, Opcode.SUB) and not products.keys().isdisjoint(operands):
                side = 0 if operands[0] in products else 1
                (a, b), negated = products[operands[side]]
                c = operands[1 - side]
                if negated != (subtracts and side == 1):
                    a = _negated(code, a, operation, operations)
                if subtracts and side == 0:
                    c = _negated(code, c, operation, operations)
                operation.opcode, operation.operands = Opcode.FMA, (a, b, c)
            operations.append(operation)
        block.operations = operations


def _negated(code: Routine, x: Register, user: Operation, operations: list[Operation]) -> Register:
    result, attributes = code.register(code.dtypes[x]), user.attributes._replace(rounding="rte")
    operations.append(Operation(Opcode.NEG, (x,), result, attributes, user.site))
    return result


def without_undefined(code: Routine) -> Routine:
    """A copy that looks for no undefined results but those that it is a fault to use."""
    code = flow.copied(code)
    for block in code.blocks:
        block.operations = [
            Operation.copy(each.operands[0], each.result, each.site)
            if each.opcode is Opcode.UNDEFINED and not each.attributes.fault
            else each
            for each in block.operations
        ]
    remove_dead(code)
    return code
