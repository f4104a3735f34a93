"""The patterns of which ptxas is known to make more than is modelled."""

import math

from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter
from refimpl.ir.routine import Operation, Register, Routine, kind_of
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
_DOUBLED = (
    "ptxas may take 2x - x for x, which differs for zeros, infinities and the largest numbers"
)
_CERTAIN = "this test has the same answer for every number, so ptxas may give that for a NaN too"

_ABOVE = (Opcode.GT, Opcode.LE, Opcode.GREATER, Opcode.LESS_EQUAL)  # each asks whether a > b
_AT_LEAST = (Opcode.GE, Opcode.LT, Opcode.GREATER_EQUAL, Opcode.LESS)
_DEEPEST = 4


def note_identities(build: Rewriter, operation: Operation, *operands: Expr) -> None:
    """A rule that replaces nothing, for code that has not been fused."""
    if is_plain(operation, Opcode.ADD, Opcode.SUB):
        twice = 2 if operation.opcode is Opcode.SUB else -2
        for product, x in (operands, operands[::-1]):
            factors = (
                build.operands(source) if (source := build.source(product, Opcode.MUL)) else []
            )
            if twice in map(build.number, factors) and any(build.are_same(x, y) for y in factors):
                build.code.caveats.append((operation.site, _DOUBLED))
    elif operation.opcode in _ABOVE + _AT_LEAST and kind_of(operands[0].dtype) == "f":
        limit, least = build.number(operands[1]), _least(build, operands[0], _DEEPEST)
        if limit is None or least == -math.inf:
            return
        if least > limit or (least == limit and operation.opcode in _AT_LEAST):
            build.code.caveats.append((operation.site, _CERTAIN))


def _least(build: Rewriter, x: Expr, depth: int) -> float:
    """A bound below x, from squares, magnitudes and their sums."""
    if (constant := build.number(x)) is not None:
        return constant
    source = build.source(x, Opcode.ABS, Opcode.MUL, Opcode.FMA, Opcode.ADD, Opcode.CONVERT)
    if source is None or not depth:
        return -math.inf
    terms = build.operands(source)
    if source.opcode in (Opcode.ADD, Opcode.CONVERT):
        return sum(_least(build, each, depth - 1) for each in terms)
    if source.opcode is not Opcode.ABS and not build.are_same(*terms[:2]):
        return -math.inf
    return sum(_least(build, each, depth - 1) for each in terms[2:])


def note_loops(code: Routine) -> None:
    """ptxas unrolls loops, and refimpl does not. This is for code that has been fused."""
    numbers = {block: number for number, block in enumerate(code.blocks)}
    jumps = ((numbers[target], numbers[block]) for block in numbers for target in block.targets)
    looping = dict.fromkeys(x for first, last in jumps for x in code.blocks[first : last + 1])
    operations = [each for block in looping for each in block.operations]
    if not operations:
        return
    products = {each.result for each in operations if is_plain(each, Opcode.MUL)}
    copies = (each for each in operations if each.opcode is Opcode.COPY)
    carried = {each.result for each in copies if each.operands[0] in products}
    varying = spread(code, _read_at_run_time(code))
    for each in operations:
        reads_one = not carried.isdisjoint(each.operands)
        if each.opcode is Opcode.COPY:  # it hands a product on, or else is of this round
            (carried.add if reads_one else carried.discard)(each.result)
        elif reads_one and is_plain(each, Opcode.ADD, Opcode.SUB):
            code.caveats.append((each.site, _CARRIED_PRODUCT))
        elif _may_fold(each) and varying.isdisjoint(each.operands):
            code.caveats.append((each.site, _CONSTANT_IN_EACH_ROUND))


def _read_at_run_time(code: Routine) -> list[Register]:
    reads = (x for x in code.operations() if x.attributes.opaque or not x.opcode.is_self_contained)
    return [each.result for each in reads if each.result is not None]


def _may_fold(operation: Operation) -> bool:
    return operation.opcode is Opcode.CALL and operation.name != "sfu.tanh"
