"""The whole compiler, as a rewrite of a routine.

It spells out built-ins, does algebra as LLVM does, does some more as its back end does, and then
fuses as ptxas does. The rules were fitted to the machine code of driver 580 for sm_90.
"""

import numpy as np

from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.renaming import assign_once
from refimpl.ir.rewriting import Rewriter, rewrite_by
from refimpl.ir.routine import Operation, Routine
from refimpl.nvidia import identities, nans, pairs
from refimpl.nvidia.fusing import SCALES, fuse, rounded_once
from refimpl.nvidia.instructions import is_plain
from refimpl.nvidia.shaders import backend, caveats, optimiser, spelling
from refimpl.nvidia.shaders.translation import graph_of, write_back


@np.errstate(all="ignore")
def rewrite(code: Routine) -> None:
    assign_once(code)
    rewrite_by(code, _packed_and_unpacked)
    graph = graph_of(code)
    graph.rewrite(spelling.spell)
    optimiser.optimise(graph)
    backend.simplify(graph)
    caveats.note(graph)
    backend.choose_instructions(graph)
    write_back(graph)
    assign_once(code)
    rewrite_by(code, identities.clamp_to_unit)
    fuse(code)
    rewrite_by(code, _scaled_product)
    nans.settle(code)


def _packed_and_unpacked(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """unpackHalf2x16(packHalf2x16(v)) is v itself, with no rounding to f16."""
    cast = build.source(operands[0], Opcode.BITCAST) if operation.opcode is Opcode.CONVERT else None
    half = pairs.unpacked(build, cast, *build.operands(cast)) if cast else None
    if half is None or not (narrowing := build.source(half, Opcode.CONVERT)):
        return None
    (x,) = build.operands(narrowing)
    return x if x.dtype == build.code.type_of(operation) else None


def _scaled_product(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """Unlike in PTX, the power of two may be any of three factors, and they may be f16."""
    if not is_plain(operation, Opcode.MUL) or operands[0].width == 64:
        return None
    for x, other in (operands, operands[::-1]):
        inner = build.source(x, Opcode.MUL)
        if inner and is_plain(inner, Opcode.MUL) and len(build.users[x.register]) == 1:
            factors = [*build.operands(inner), other]
            if any(build.number(each) in SCALES for each in factors):
                return rounded_once(*factors, flushes=operation.attributes.flushes)
    return None
