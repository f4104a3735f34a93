"""The built-ins that the compiler spells out before it optimises, so that their constants merge."""

import math
from collections.abc import Callable

from refimpl.errors import InputError
from refimpl.formats import get_format
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import HALF, SINGLE
from refimpl.nvidia.shaders.graph import Node
from refimpl.nvidia.shaders.routines import LN_2, LOG2_E, ROUTINES

_AS_THEY_ARE = ("exp2", "log2", "rsqrt", "sin", "cos", "sign")
_HALVES_IN_F32 = {"log2", "sinh", "cosh", *ROUTINES} - {"tanh", "atan2"}
_IN_F64 = ("sign", "mix", "smoothstep")


def _call(name: str, *operands: Node) -> Node:
    return operands[0].graph.make(name, *operands)


def _pow(x: Node, y: Node) -> Node:
    """Whole powers up to the fifth are products, so they take a negative x."""
    if y.is_constant and y.value in range(6):
        return math.prod([x] * int(y.value), start=x.graph.constant(1, x.dtype))
    return _call("exp2", _call("log2", x) * y)


def _smoothstep(low: Node, high: Node, x: Node) -> Node:
    t = x.graph.make("min", x.graph.make("max", (x - low) / (high - low), 0), 1)
    return t * t * (3 - t - t)


def _unmerged_exp(x: Node) -> Node:
    return _call("exp2", x.graph.make("mul", x, LOG2_E, contracts=False))


def _atan2(y: Node, x: Node) -> Node:
    """Large operands are scaled down, so that the greater one has a reciprocal."""
    is_large = x.graph.make("ge", _call("max", _call("abs", y), _call("abs", x)), 16)
    scaled = [_call("select", is_large, each * 2.0**-4, each) for each in (y, x)]
    return _in_f32("atan2", *scaled)


def _in_f32(name: str, *operands: Node) -> Node:
    dtype, make = operands[0].dtype, operands[0].graph.make
    if dtype == SINGLE:
        return make(name, *operands)
    wide = [make("convert", each, dtype=SINGLE) for each in operands]
    result = _SPELLINGS[name](*wide) if name in ("sinh", "cosh") else make(name, *wide)
    return make("convert", result, dtype=dtype)


_SPELLINGS: dict[str, Callable[..., Node]] = {
    "exp": lambda x: _call("exp2", x * LOG2_E),
    "log": lambda x: _call("log2", x) * LN_2,
    "tan": lambda x: _call("sin", x) / _call("cos", x),
    "sinh": lambda x: (_unmerged_exp(x) - _unmerged_exp(-x)) * 0.5,
    "cosh": lambda x: (_unmerged_exp(x) + _unmerged_exp(-x)) * 0.5,
    "pow": _pow,
    "smoothstep": _smoothstep,
    "atan2": _atan2,
    "mix": lambda x, y, a: x + (y - x) * a,
}
_KNOWN = {*_SPELLINGS, *_AS_THEY_ARE, *ROUTINES}


def spell(node: Node) -> Node | None:
    if node.opcode is Opcode.MAD:
        return _call("fma", *node.operands)
    if node.opcode is not Opcode.CALL:
        return None
    name, dtype = node.kind, node.operands[0].dtype
    if name not in (_KNOWN if dtype in (HALF, SINGLE) else _IN_F64):
        where = f"{node.site} uses" if node.site.file else "this needs"
        raise InputError(
            f"{where} {'frexp' if name == 'exponent' else name} in {get_format(dtype)}, and "
            "NVIDIA's has not been worked out. Use --builtins exact",
            "unsupported",
        )
    if dtype == HALF and name in _HALVES_IN_F32:
        return _in_f32(name, *node.operands)
    return _SPELLINGS[name](*node.operands) if name in _SPELLINGS else None
