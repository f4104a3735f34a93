"""What a straight line comes to when its input is known to lie in a narrow range.

Rounding never reverses an order, so most results are bounded by their values at the corners of
their operands' ranges. Where those bounds meet, the result is a constant: for a tiny x, all of
exp(x) folds to 1. A sweep, whose blocks are runs of neighbouring inputs, gains most.
"""

import itertools
import math

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import format_of
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import bind
from refimpl.ir.opcodes import SUMS_AND_PRODUCTS, Family, Opcode
from refimpl.ir.routine import Operation, Register, kind_of
from refimpl.ir.straight import StraightLine

_MONOTONIC = {
    *SUMS_AND_PRODUCTS,
    *(Opcode.SQRT, Opcode.NEG, Opcode.TRUNC, Opcode.CONVERT, Opcode.TO_INT, Opcode.FROM_INT),
    *(Opcode.LT, Opcode.LE, Opcode.GT, Opcode.GE, Opcode.SELECT),
    *(Opcode.LESS, Opcode.LESS_EQUAL, Opcode.GREATER, Opcode.GREATER_EQUAL),
}
_EQUALITIES = {Opcode.EQ, Opcode.NE, Opcode.EQUAL, Opcode.NOT_EQUAL}
_CANCELLING = {Opcode.SUB, Opcode.XOR, *_EQUALITIES}  # the same for any value with itself


def narrowed(
    line: StraightLine, environment: Environment, source: Register, ends: Array
) -> StraightLine:
    """The same results, while `source` stays between two finite values."""
    code, same = line.code, dict[Register, Register]()
    ranges = {source: ends}  # each is its two finite ends, or one if they are the same

    for operation in line.operations:
        result, operands = operation.result, [same.get(r, r) for r in operation.operands]
        known = [
            code.constants[r][None] if r in code.constants else ranges.get(r) for r in operands
        ]
        bounded = [each for each in known if each is not None and np.isfinite(each).all()]
        assert result is not None
        if operation.opcode is Opcode.SELECT and operands[0] in code.constants:
            same[result] = operands[1 if code.constants[operands[0]] else 2]
        elif len(bounded) < len(known):
            continue
        elif operation.opcode in _CANCELLING and operands[0] == operands[1]:
            same[result] = code.constant(bind(code, operation)(environment, *bounded)[0])
        elif not _is_monotonic(operation, bounded):
            continue
        elif (survivor := _survivor(operation, bounded)) is not None:
            same[result] = operands[survivor]
        else:
            corners = list(map(np.array, zip(*itertools.product(*bounded), strict=True)))
            values = bind(code, operation)(environment, *corners)
            order = format_of(values).rank(values) if kind_of(values.dtype) == "f" else values
            if order.min() == order.max() and np.isfinite(values[0]):
                same[result] = code.constant(values[0])
            else:
                ranges[result] = values[[order.argmin(), order.argmax()]]
    return line.simplified(same)


def _is_monotonic(operation: Operation, ranges: list[Array]) -> bool:
    """In each operand, with the others held anywhere in their ranges."""
    opcode, last = operation.opcode, ranges[-1]
    if all(each.size == 1 for each in ranges):
        return opcode.family is not Family.MARK and opcode is not Opcode.CALL
    if operation.attributes.signed and last.dtype.kind == "u":
        return False
    if opcode is Opcode.AND:
        varying = _varying_bits(ranges[0])
        return last.size == 1 and int(last[0]) & varying in (0, varying) and last.dtype.kind == "u"
    if opcode is Opcode.SHR:
        return last.size == 1
    if opcode in _EQUALITIES:  # while the ranges lie apart, even if subnormals are flushed
        low, high = sorted(sorted(each.tolist()) for each in ranges)
        least = format_of(last).smallest_normal if kind_of(last.dtype) == "f" else 0
        return bool(low[-1] < high[0] and max(-low[-1], high[0]) >= least)
    if opcode in (Opcode.DIV, Opcode.ABS, Opcode.BITCAST):  # while the sign stays
        return len(set(as_uint(last) >> 8 * last.itemsize - 1)) == 1
    return opcode in _MONOTONIC


def _varying_bits(ends: Array) -> int:
    return (1 << int(np.bitwise_xor.reduce(as_uint(ends))).bit_length()) - 1


def _survivor(operation: Operation, ranges: list[Array]) -> int | None:
    """The operand that a mask keeps whole, or the term of a sum that hides the other."""
    if operation.opcode is Opcode.AND and ranges[0].size == 2:
        used = int(ranges[0][0]) | _varying_bits(ranges[0])
        return 0 if used & int(ranges[1][0]) == used else None
    if operation.attributes.rounding != "rte" or operation.opcode is Opcode.MUL:
        return None
    if operation.opcode not in SUMS_AND_PRODUCTS:
        return None
    position = 0 if len(ranges) == 2 else 2
    term, fmt = ranges[position].tolist(), format_of(ranges[position])
    least = min(map(abs, term)) if (term[0] > 0) == (term[-1] > 0) else 0.0
    other = math.prod(float(abs(each).max()) for i, each in enumerate(ranges) if i != position)
    is_lost = least > fmt.smallest_normal and other < least * 2.0 ** -(fmt.precision + 2)
    return position if is_lost else None
