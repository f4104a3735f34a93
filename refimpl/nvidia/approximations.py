"""Expanding the approximate instructions. ptxas works out those of constants itself."""

from collections.abc import Callable

import gmpy2
import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.formats import F32
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter
from refimpl.ir.routine import Operation
from refimpl.nvidia import instructions
from refimpl.nvidia.instructions import step

_DOUBLE = gmpy2.ieee(64)
_EXACTLY: dict[str, Callable[[float], float]] = {
    "ex2.approx": _DOUBLE.exp2,
    "lg2.approx": _DOUBLE.log2,
    "rcp.approx": lambda x: _DOUBLE.div(1.0, x),
    "rsqrt.approx": _DOUBLE.rec_sqrt,
    "sqrt.approx": _DOUBLE.sqrt,
    "sin.approx": _DOUBLE.sin,
    "cos.approx": _DOUBLE.cos,
}
_DIVISIONS = ("div.approx", "div.full")


def expanded(_: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    name, flushes = operation.name, bool(operation.attributes.flushes)
    if name in _DIVISIONS:
        return instructions.quotient(*operands, is_full=name == "div.full", flushes=flushes)
    if operation.opcode is Opcode.CALL and name.endswith(".approx"):
        return instructions.approximation(name.removesuffix(".approx"), *operands, flushes=flushes)
    return None


def on_the_host(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """A constant divisor is scaled as any other, but gets a correctly rounded reciprocal."""
    name, flushes = operation.name, bool(operation.attributes.flushes)
    if name not in (*_EXACTLY, *_DIVISIONS) or operands[0].dtype != F32.dtype:
        return None
    x, constant = operands[0], build.number(operands[-1])
    if constant is None:
        return None
    if name in _EXACTLY:
        result = _worked_out(name, constant, flushes=flushes)
        return None if np.isnan(result) else x.like(result)
    for test, factor in instructions.scalings(is_full=name == "div.full", flushes=flushes):
        if build.number(test(operands[1])):
            x, constant = step(Opcode.MUL, x, factor, flushes=flushes), constant * factor
    reciprocal = _worked_out("rcp.approx", constant, flushes=True)
    return step(Opcode.MUL, x, reciprocal, flushes=flushes, contracts=True)


def _worked_out(name: str, x: float, *, flushes: bool) -> float:
    """The float64 result, rounded to f32."""
    fp = Arithmetic(subnormals="flush" if flushes else "keep")
    return float(fp.mul(float(_EXACTLY[name](float(fp.mul(x, 1.0)))), 1.0))
