"""Where ptxas may do more than is modelled: it unrolls loops, and refimpl does not."""

from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register, Routine
from refimpl.ir.uninitialised import spread
from refimpl.nvidia.instructions import is_plain

_CARRIED_PRODUCT = (
    "a product from another round of the loop is added here. If ptxas unrolls the loop, it may "
    "fuse the two. __fadd_rn, or add.rn in PTX, prevents that"
)
_CONSTANT_IN_EACH_ROUND = (
    "this approximation's operand does not depend on the input. If ptxas unrolls the loop, it may "
    "work that out itself, more accurately than the GPU would"
)


def note_loops(code: Routine) -> None:
    """For code whose approximations have been expanded, and whose products have been fused."""
    numbers = {block: number for number, block in enumerate(code.blocks)}
    jumps = [(numbers[target], numbers[block]) for block in numbers for target in block.targets]
    looping = [x for first, last in jumps for x in code.blocks[first : last + 1]]
    if not looping:
        return
    operations = [each for block in dict.fromkeys(looping) for each in block.operations]
    products = {each.result for each in operations if is_plain(each, Opcode.MUL)}
    varying, carried = spread(code, _read_at_run_time(code)), set[Register | None]()
    for each in reversed(operations):  # so that `carried` has what is set later in the loop
        if each.opcode is Opcode.COPY and each.operands[0] in products:
            carried.add(each.result)
        if is_plain(each, Opcode.ADD, Opcode.SUB) and not carried.isdisjoint(each.operands):
            code.caveats.append((each.site, _CARRIED_PRODUCT))
        elif _may_fold(each) and varying.isdisjoint(each.operands):
            code.caveats.append((each.site, _CONSTANT_IN_EACH_ROUND))


def _read_at_run_time(code: Routine) -> list[Register]:
    reads = (each for each in code.operations() if not each.opcode.is_self_contained)
    return [each.result for each in reads if each.result is not None]


def _may_fold(operation: Operation) -> bool:
    return operation.opcode is Opcode.CALL and operation.name != "sfu.tanh"
