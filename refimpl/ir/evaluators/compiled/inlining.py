"""A line with the environment's say written into it: library functions, and undefined results."""

from collections.abc import Mapping, Sequence

import numpy as np

from refimpl.ir.builder import Builder
from refimpl.ir.environment import Environment
from refimpl.ir.opcodes import PLAIN, Attributes, Opcode
from refimpl.ir.routine import Operation, Register
from refimpl.ir.straight import StraightLine
from refimpl.ir.undefined import origin_of

_KEEP_SUBNORMALS = (Opcode.ABS, Opcode.NEG)  # whatever the device does


def inlined(line: StraightLine, environment: Environment) -> StraightLine:
    """New code, whose arguments are the line's inputs in order."""
    build = Builder()

    def copied(
        source: StraightLine, given: Mapping[Register, Register], caller: Attributes
    ) -> Register:
        registers = dict(given)

        def value(r: Register) -> Register:
            return registers[r] if r in registers else build.code.constant(source.code.constants[r])

        for each in source.operations:
            assert each.result is not None
            operands = [value(register) for register in each.operands]
            registers[each.result] = step(source, each, operands, _inherited(each, caller))
        return value(source.result)

    def step(
        source: StraightLine, old: Operation, operands: Sequence[Register], attributes: Attributes
    ) -> Register:
        dtype, build.site, trial = source.code.type_of(old), old.site, environment.trial
        if old.opcode is Opcode.UNDEFINED:
            operands = operands[:2]
            if trial and (stand_in := trial.stand_in(old)) is not None:
                constant = build.code.constant(np.asarray(stand_in).astype(dtype))
                return build.select(operands[1], constant, operands[0])
            if not trial or not trial.awaits(origin_of(old)):
                return operands[0]
        if old.opcode is Opcode.CALL and (called := environment.code_of(old.name, dtype)):
            arguments = dict(zip(called.code.arguments.values(), operands, strict=True))
            return copied(called, arguments, attributes)
        return build.emit(old.opcode, dtype, *operands, **attributes._asdict())

    inputs = {r: build.argument(n, line.code.dtypes[r]) for n, r in enumerate(line.inputs)}
    result = copied(line, inputs, PLAIN)
    return StraightLine(build.code, build.block.operations, result).simplified({})


def _inherited(operation: Operation, caller: Attributes) -> Attributes:
    """A library's steps flush and divide as its caller says."""
    own = operation.attributes
    if not operation.opcode.is_step or operation.opcode in _KEEP_SUBNORMALS:
        return own
    return own._replace(
        flushes=caller.flushes if own.flushes is None else own.flushes,
        divides_exactly=own.divides_exactly or caller.divides_exactly,
    )
