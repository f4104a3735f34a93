"""OpenCL C's functions on expressions, so that a model can be written as its kernel is."""

from functools import partial

from refimpl.ir.expression import Expr, apply, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import SINGLE, U32

mad, fma = partial(apply, Opcode.MAD), partial(apply, Opcode.FMA)
sqrt, trunc = partial(apply, Opcode.SQRT), partial(apply, Opcode.TRUNC)
copysign = partial(apply, Opcode.COPYSIGN)
clz, mul_hi = partial(apply, Opcode.CLZ), partial(apply, Opcode.IMUL_HIGH)


def select(condition: Expr, if_true: Expr | float, if_false: Expr | float) -> Expr:
    """`condition ? if_true : if_false`. Two Python floats are f32, and two ints u32."""
    if not isinstance(if_true, Expr) and not isinstance(if_false, Expr):
        build, dtype = condition.build, U32 if isinstance(if_true, int) else SINGLE
        if_true = Expr(build, build.code.constant(if_true, dtype))
    return where(condition, if_true, if_false)


def as_int(x: Expr) -> Expr:
    return x.view(f"i{x.dtype.itemsize}")


def isnan(x: Expr) -> Expr:
    return x != x
