"""What is found for one element, and how a step is put into words."""

from typing import Any, NamedTuple

import numpy as np

from refimpl.bits import as_uint
from refimpl.causes.kinds import Cause
from refimpl.formats import find_format
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation
from refimpl.literals import decimal
from refimpl.ops.deferred import mp

_SIGNS = {
    Opcode.ADD: "+",
    Opcode.SUB: "-",
    Opcode.MUL: "*",
    Opcode.DIV: "/",
    Opcode.EQ: "==",
    Opcode.NE: "!=",
    Opcode.LT: "<",
    Opcode.LE: "<=",
    Opcode.GT: ">",
    Opcode.GE: ">=",
    Opcode.EQUAL: "==",
    Opcode.NOT_EQUAL: "!=",
    Opcode.LESS: "<",
    Opcode.LESS_EQUAL: "<=",
    Opcode.GREATER: ">",
    Opcode.GREATER_EQUAL: ">=",
}


class Blame(NamedTuple):
    cause: Cause
    operation: Operation | None = None
    what: str = ""  # happens at this element
    # With real numbers in every other step, the output is right or nearly so. Otherwise a mistake
    # elsewhere in the formula could look just like this.
    is_firm: bool = False
    name: str = ""  # in place of the cause's title


def number(bits: Any, signed: bool = False) -> str:
    if signed and bits.dtype.kind == "u":
        bits = bits.view(f"i{bits.itemsize}")
    fmt = find_format(bits.dtype)
    if fmt is None or not fmt.is_float:
        return str(bits).lower()
    return decimal(int(as_uint(np.asarray(bits))), fmt)


def real_number(value: Any) -> str:
    return (
        str(value)
        if isinstance(value, int)
        else format(mp.mpfr(value, 53), ".9g").removesuffix(".0")
    )


def written(step: RealValue) -> str:
    """The step on its rounded operands, as in `exp(100)` or `1 - 1`."""
    operation = step.operation
    assert operation is not None
    opcode = operation.opcode
    operands = [number(each.bits, operation.attributes.signed) for each in step.operands]
    if opcode in _SIGNS:
        return f" {_SIGNS[opcode]} ".join(operands)
    if opcode in (Opcode.FMA, Opcode.MAD):
        return "{} * {} + {}".format(*operands)
    if opcode in (Opcode.CONVERT, Opcode.FROM_INT, Opcode.TO_INT):
        return f"{operands[0]} as {find_format(step.local.dtype) or 'an integer'}"
    name = operation.name.removeprefix("sfu.") if opcode.is_step else step_name(operation)
    return f"{name}({', '.join(operands)})"
