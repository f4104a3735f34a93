"""Expanding the approximate instructions. ptxas works out those of constants on the host."""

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
_ON_THE_HOST: dict[str, Callable[[float], float]] = {
    "ex2": _DOUBLE.exp2,
    "lg2": _DOUBLE.log2,
    "rcp": lambda x: _DOUBLE.div(1.0, x),
    "rsqrt": _DOUBLE.rec_sqrt,
    "sqrt": _DOUBLE.sqrt,
    "sin": _DOUBLE.sin,
    "cos": _DOUBLE.cos,
}


def expanded(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    name, _, kind = operation.attributes.name.partition(".")
    if operation.opcode is not Opcode.CALL or kind not in ("approx", "full"):
        return None
    x, flushes = operands[0], bool(operation.attributes.flushes)
    if name == "div":
        return _quotient(build, *operands, is_full=kind == "full", flushes=flushes)
    if (number := build.number(x)) is not None and name in _ON_THE_HOST and x.dtype == F32.dtype:
        result = _on_the_host(name, number, flushes=flushes)
        if not np.isnan(result):
            return x.like(result)
    return instructions.approximation(name, x, flushes=flushes)


def _on_the_host(name: str, x: float, *, flushes: bool) -> float:
    """The float64 result, rounded to f32."""
    fp = Arithmetic(subnormals="flush" if flushes else "keep")
    wide = _ON_THE_HOST[name](float(fp.mul(x, 1.0)))
    return float(fp.mul(float(wide), 1.0))


def _quotient(build: Rewriter, a: Expr, b: Expr, *, is_full: bool, flushes: bool) -> Expr:
    """A constant divisor is scaled as any other, but gets a correctly rounded reciprocal."""
    divisor = build.number(b)
    if divisor is None:
        return instructions.quotient(a, b, is_full=is_full, flushes=flushes)
    for test, factor in instructions.scalings(is_full=is_full, flushes=flushes):
        if build.number(test(b)):
            a, divisor = step(Opcode.MUL, a, factor, flushes=flushes), divisor * factor
    reciprocal = _on_the_host("rcp", divisor, flushes=True)
    return step(Opcode.MUL, a, reciprocal, flushes=flushes, contracts=True)
