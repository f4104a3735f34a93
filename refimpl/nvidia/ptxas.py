"""What ptxas makes of PTX's float instructions."""

from refimpl.ir import passes
from refimpl.ir.builder import Builder
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Routine, kind_of
from refimpl.nvidia import instructions


def rewrite(code: Routine) -> None:
    build = Builder(code)
    for block in code.blocks:
        build.block, operations, block.operations = block, block.operations, []
        for each in operations:
            name, _, kind = each.attributes.name.partition(".")
            if each.opcode is not Opcode.CALL or kind not in ("approx", "full"):
                block.operations.append(each)
                continue
            build.site, flushes = each.site, bool(each.attributes.flushes)
            a, *b = (Expr(build, register) for register in each.operands)
            if b:
                result = instructions.quotient(a, b[0], is_full=kind == "full", flushes=flushes)
            else:
                result = instructions.approximation(name, a, flushes=flushes)
            assert each.result is not None
            build.assign(each.result, result.register)
    passes.simplify(code)
    passes.contract(code)
    for each in code.operations():
        dtype = code.type_of(each)
        if each.opcode.is_step and kind_of(dtype) == "f" and dtype.itemsize < 8:
            moves_bits = each.opcode in (Opcode.COPYSIGN, Opcode.CALL)
            each.attributes = each.attributes._replace(flushes_late=True, one_nan=not moves_bits)
