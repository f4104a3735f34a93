"""The identities that ptxas applies, though they do not hold for every bit."""

from refimpl.formats import F32
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter
from refimpl.ir.routine import Operation
from refimpl.nvidia.instructions import is_plain, saturated, step, unit


def times_one(build: Rewriter, operation: Operation, *factors: Expr) -> Expr | None:
    if not is_plain(operation, Opcode.MUL):
        return None
    flushes = operation.attributes.flushes
    for x, k in (factors, factors[::-1]):
        if build.number(k) == -1:
            return negation(build, x, flushes=bool(flushes))
        if build.number(k) == 1:
            # Flushing is all that is left to do, and its readers may do that themselves.
            users = build.users[operation.result]
            if not flushes or all(
                each.opcode.is_step and each.attributes.flushes for each in users
            ):
                return x
            return step(Opcode.ADD, x, -0.0, flushes=True)
    return None


def negation(build: Rewriter, x: Expr, *, flushes: bool) -> Expr:
    inner = build.source(x, Opcode.NEG)
    if inner and not flushes and not inner.attributes.flushes:
        return build.operands(inner)[0]
    return step(Opcode.NEG, x, flushes=flushes)


def negated_twice(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    if operation.opcode is not Opcode.NEG:
        return None
    return negation(build, operands[0], flushes=bool(operation.attributes.flushes))


def clamp_to_unit(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """min(max(x, 0), 1) in either order is `.sat`, which makes 0 of a NaN."""
    bounds = {Opcode.MIN: 1, Opcode.MAX: 0}

    def bounded(each: Operation | None) -> Expr | None:
        if each is None or each.opcode not in bounds or build.code.type_of(each).itemsize != 4:
            return None
        a, b = build.operands(each)
        return next(
            (x for x, k in ((a, b), (b, a)) if build.number(k) == bounds[each.opcode]), None
        )

    if (middle := bounded(operation)) is None:
        return None
    inner = build.source(middle, *(bounds.keys() - {operation.opcode}))
    if (x := bounded(inner)) is None:
        return None
    return saturated(step(Opcode.ADD, x, 0, flushes=operation.attributes.flushes))


def reciprocal(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """1 / (1 / x) is x, and 1 / 2^x is 2^-x if nothing else needs 2^x."""
    if operation.name != "sfu.rcp" or operands[0].width != 32:
        return None
    inner = build.source(operands[0], Opcode.CALL)
    if inner and inner.name == "sfu.rcp":
        return build.operands(inner)[0]
    if inner and inner.name == "sfu.ex2" and len(build.users[inner.result]) == 1:
        return unit("ex2", step(Opcode.NEG, *build.operands(inner), auxiliary=True))
    return None


def of_one_value_twice(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """x < x, min(x, x), and a choice between x and x."""
    opcode = operation.opcode
    if len(operands) < 2 or not build.are_same(*operands[-2:]):
        return None
    if opcode in (Opcode.LT, Opcode.GT):
        return Expr(build, build.code.constant(False))
    is_choice = opcode in (Opcode.MIN, Opcode.MAX, Opcode.SELECT)
    return operands[-1] if is_choice and not operation.attributes.flushes else None


def select_of_a_sign_change(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """An f32 select changes its operand's sign itself, so a NaN keeps its other bits."""
    if operation.opcode is not Opcode.SELECT or operands[1].dtype != F32.dtype:
        return None

    def moved(x: Expr) -> Expr:
        changes = []
        while (change := build.source(x, Opcode.NEG, Opcode.ABS)) and not change.attributes.flushes:
            (x,) = build.operands(change)
            changes.append(change.opcode)
        for opcode in reversed(changes):
            bits = x.bits ^ F32.sign_mask if opcode is Opcode.NEG else x.bits & F32.magnitude_mask
            x = bits.view(x.dtype)
        return x

    build.is_auxiliary = True
    sides = tuple(moved(x).register for x in operands[1:])
    operation.operands = (operation.operands[0], *sides)
    return None


RULES = (reciprocal, times_one, negated_twice, clamp_to_unit)
