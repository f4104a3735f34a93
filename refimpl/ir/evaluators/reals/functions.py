"""What each float step is on real numbers. Callers set MPFR's precision."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import to_odd
from refimpl.formats import Format
from refimpl.ir.opcodes import Opcode
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.deferred import mp

Function = Callable[..., Any]

# The ways to round to a whole number. The first four are a `Rounding` too.
TO_WHOLE: dict[str, Function] = {
    "rte": lambda x: mp.rint(x),
    "rtz": lambda x: mp.rint_trunc(x),
    "rtp": lambda x: mp.rint_ceil(x),
    "rtn": lambda x: mp.rint_floor(x),
    "away": lambda x: mp.rint_round(x),
}
WAY_OF = {
    Opcode.ROUND_EVEN: "rte",
    Opcode.TRUNC: "rtz",
    Opcode.CEIL: "rtp",
    Opcode.FLOOR: "rtn",
    Opcode.ROUND_AWAY: "away",
}


def _extreme(is_better: Function) -> Function:
    """It gives one of its operands itself. A NaN loses, and -0 is below +0."""

    def key(x: Any) -> tuple[Any, bool]:
        return x, not mp.is_signed(x)

    return lambda a, b: b if mp.is_nan(a) or (not mp.is_nan(b) and is_better(key(b), key(a))) else a


_COMPARISONS = {
    (Opcode.EQ, Opcode.EQUAL): operator.eq,
    (Opcode.NE, Opcode.NOT_EQUAL): operator.ne,
    (Opcode.LT, Opcode.LESS): operator.lt,
    (Opcode.LE, Opcode.LESS_EQUAL): operator.le,
    (Opcode.GT, Opcode.GREATER): operator.gt,
    (Opcode.GE, Opcode.GREATER_EQUAL): operator.ge,
}
TABLE: dict[Opcode, Function] = {
    Opcode.ADD: operator.add,
    Opcode.SUB: operator.sub,
    Opcode.MUL: operator.mul,
    Opcode.DIV: operator.truediv,
    Opcode.SQRT: lambda x: mp.sqrt(x),
    Opcode.FMA: lambda a, b, c: mp.fma(a, b, c),
    Opcode.MAD: lambda a, b, c: mp.fma(a, b, c),
    Opcode.MIN: _extreme(operator.lt),
    Opcode.MAX: _extreme(operator.gt),
    Opcode.ABS: abs,
    Opcode.NEG: operator.neg,
    Opcode.COPYSIGN: lambda a, b: mp.copy_sign(a, b),
    Opcode.CONVERT: lambda x: x,
    Opcode.FROM_INT: lambda n: mp.mpfr(n),
    **{opcode: TO_WHOLE[way] for opcode, way in WAY_OF.items()},
    **{opcode: test for opcodes, test in _COMPARISONS.items() for opcode in opcodes},
}
# NVIDIA's instructions, less the "sfu." or ".approx" in their names.
_OF_NVIDIA: dict[str, Function] = {
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "sqrt": lambda x: mp.sqrt(x),
    "ex2": lambda x: mp.exp2(x),
    "lg2": lambda x: mp.log2(x),
    "mul": lambda a, b, c: a * b * c,
}


def is_of_nvidia(name: str) -> bool:
    """Whether a call is one of its approximate instructions, as "sfu.ex2" is."""
    return "." in name


def called(name: str, *operands: Any) -> Any:
    """A library function's value, or None if the device's own result is as good as any."""
    if name in ("sfu.sin", "sfu.cos"):  # which take turns
        operands = (2 * mp.const_pi() * operands[0],)
    if is_of_nvidia(name):
        name = name.removeprefix("sfu.").partition(".")[0]
        if name in _OF_NVIDIA:
            return _OF_NVIDIA[name](*operands)
    if name == "ldexp":
        return operands[0] * mp.exp2(operands[1])
    op = FUNCTIONS.get(name)
    return op.precise(*map(mp.mpfr, operands)) if op and op.precise else None


def rounded(values: list[Any], fmt: Format, way: Any = "rte") -> np.ndarray:
    """Real numbers as floats of a type."""
    wide = np.array([float(x) for x in values])
    if fmt.size < wide.itemsize:
        wide = to_odd(
            wide, np.array([float(x - y) for x, y in zip(values, wide.tolist(), strict=True)])
        )
    return narrow(wide, fmt, way)


def as_real(bits: Any) -> Any:
    return mp.mpfr(float(widen(np.asarray(bits))))
