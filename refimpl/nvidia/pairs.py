"""Seeing which value is which, where two were packed into one register in another block."""

from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter
from refimpl.ir.routine import Operation


def unpacked(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """A float that was cast to bits, and perhaps made half of a pair, and is now cast back."""
    if operation.opcode is not Opcode.BITCAST:
        return None

    def inputs(x: Expr, opcode: Opcode) -> list[Expr]:
        source = build.source(x, opcode)
        return build.operands(source) if source and not source.attributes.signed else []

    def unshifted(x: Expr, opcode: Opcode) -> Expr | None:
        shift = inputs(x, opcode)
        return shift[0] if shift and build.number(shift[1]) == 16 else None

    (bits,) = operands
    if bits.width == 16 and (wider := inputs(bits, Opcode.RESIZE)):
        whole = unshifted(wider[0], Opcode.SHR)
        match inputs(wider[0] if whole is None else whole, Opcode.OR):
            case [low, shifted] if (high := unshifted(shifted, Opcode.SHL)) is not None:
                halves = [*inputs(low, Opcode.RESIZE), *inputs(high, Opcode.RESIZE)]
                if [each.width for each in halves] == [16, 16]:
                    bits = halves[whole is not None]
    dtype = build.code.type_of(operation)
    return next((x for x in inputs(bits, Opcode.BITCAST) if x.dtype == dtype), None)
