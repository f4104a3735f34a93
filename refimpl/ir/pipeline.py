"""From what a front end built to what an evaluator runs."""

from dataclasses import replace
from functools import lru_cache

from refimpl.ir import passes, uninitialised
from refimpl.ir.builder import Builder
from refimpl.ir.routine import U64, BasicBlock, Rewrite, Routine
from refimpl.ir.straight import StraightLine


def finish(code: Routine, *, fuses: bool, rewrite: Rewrite | None = None) -> None:
    """`fuses` says whether the device contracts what allows it, unless `rewrite` sees to that."""
    passes.simplify(code)
    if any(operation.attributes.relaxed for operation in code.operations()):
        passes.stay_in_half(code)
    if rewrite:
        rewrite(code)
        passes.remove_dead(code)
    elif fuses and any(operation.attributes.contracts for operation in code.operations()):
        passes.contract(code)
        passes.remove_dead(code)
    uninitialised.add_shadows(code)


@lru_cache(maxsize=256)
def rewritten(line: StraightLine, rewrite: Rewrite) -> StraightLine:
    """What a device's compiler makes of a shader that is just this line, with no `precise`."""
    steps = [
        replace(each, attributes=each.attributes._replace(contracts=each.opcode.is_step))
        for each in line.operations
    ]
    code = replace(line.code.scratch_copy(), blocks=[BasicBlock(steps)], caveats=[])
    Builder(code).store(code.constant(0, U64), line.result)
    rewrite(code)
    *steps, store = code.operations()
    return StraightLine(code, steps, store.operands[1]).pruned()
