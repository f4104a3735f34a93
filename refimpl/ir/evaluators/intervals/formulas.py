"""The outcomes of a formula by which a specification bounds a built-in."""

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.ir.evaluators.intervals import floats
from refimpl.ir.evaluators.intervals.landing import rounded
from refimpl.ir.evaluators.intervals.licence import Latitude, Move
from refimpl.ir.evaluators.intervals.values import Interval, either
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation
from refimpl.ir.straight import StraightLine


def outcomes(
    formula: StraightLine, latitude: Latitude, fmt: Format, *inputs: Array
) -> tuple[Array, Array]:
    """The least and the greatest, or NaN where it may be anything.

    The code and the inputs are in float64, so that a constant may round either way to `fmt`.
    """

    def step(operation: Operation, *operands: Interval) -> Interval:
        if operation.opcode is Opcode.SELECT:  # two ways to write one value
            return either(operands[1], np.ones(1, bool), operands[2], np.ones(1, bool))
        move = Move(operation, fmt, fmt, latitude(operation, fmt, fmt), lambda why: 1)
        return floats.step(move, *operands)

    def constant(value: Array) -> Interval:
        ends = rounded(Interval.of(value), fmt)
        return ends._replace(high=ends.low) if ends.is_point.all() else ends

    found = formula.walk(step, constant, *map(Interval.of, inputs))
    return np.where(found.cause, np.nan, found.low), np.where(found.cause, np.nan, found.high)
