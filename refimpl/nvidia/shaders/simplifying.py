"""Steps whose result is a constant, or a value that is already at hand."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.formats import F32
from refimpl.ir.routine import SINGLE
from refimpl.nvidia.shaders.graph import ARITHMETIC, Node

COMPARE = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_EARLY = {*ARITHMETIC, *COMPARE, "abs", "sign", "convert", "fma"}
_OF_CONSTANTS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **COMPARE,
    **{name: getattr(np, name) for name in ("abs", "floor", "ceil", "trunc", "sqrt", "sin", "cos")},
    "fma": lambda a, b, c: a * b + c,
    "exp2": np.exp2,
    "log2": np.log2,
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round_even": np.rint,
    "min": np.fmin,
    "max": np.fmax,
    "sign": lambda x: int(x > 0) - int(x < 0),
    "convert": lambda x: x,
}


def folded(node: Node) -> Node | None:
    return _folded(node, node.kind, *node.operands)


def _folded(node: Node, kind: str, *operands: Node) -> Node | None:
    """A step on constants is done in f64, so it need not give what the GPU would."""
    if kind not in _OF_CONSTANTS or not all(x.is_constant for x in operands):
        return None
    value = _OF_CONSTANTS[kind](*(np.float64(x.value) for x in operands))
    return node.graph.result(value, node.dtype)


def is_normal(x: Node) -> bool:
    return x.is_constant and bool(np.finfo(x.dtype).tiny <= abs(x.value) < np.inf)


def is_zero(x: Node) -> bool:
    """An f32 subnormal counts."""
    is_tiny = x.is_constant and x.dtype == SINGLE and abs(x.value) < F32.smallest_normal
    return x.equals(0) or bool(is_tiny)


def simplified(node: Node) -> Node | None:
    return _simplified(node, node.kind, *node.operands)


def _simplified(node: Node, kind: str, *operands: Node) -> Node | None:
    """For a step that need not exist yet, with the type and the freedom of `node`."""
    graph = node.graph
    if kind in _EARLY and all(x.is_constant for x in operands):
        return _folded(node, kind, *operands)
    match kind, operands:
        case "select", [Node("constant") as test, a, b]:
            return a if test.value else b
        case "select", [_, a, b] if a is b:
            return a
        case "phi", _ if len(others := set(operands) - {node}) == 1:
            return others.pop()
        case "convert", [Node("convert", [x]) as wide] if x.dtype == node.dtype:
            return x if wide.dtype.itemsize > x.dtype.itemsize else None
        case "ge" | "le", [a, b] if a is b and a.is_fast:
            return graph.constant(True)
        case "lt" | "gt", [a, b] if a is b:
            return graph.constant(False)
        case "mul" | "div", [x, one] if one.equals(1):
            return x
        case "mul", [one, x] if one.equals(1):
            return x
        case "sub", [zero, x] if x.negated and is_zero(zero):
            return x.negated
    return _by_algebra(node, kind, *operands) if kind in ARITHMETIC and node.is_fast else None


def _by_algebra(node: Node, kind: str, a: Node, b: Node) -> Node | None:
    """What would hold for real numbers, with no NaN, no infinity and one zero."""
    zero, one = (node.graph.constant(n, node.dtype) for n in (0, 1))
    for x, y in ((a, b), (b, a)) if kind in ("add", "mul") else ((a, b),):
        match kind, x, y:
            case "add" | "sub", _, _ if is_zero(y):
                return x
            case "add", _, _ if y.negated is x:
                return zero
            case "sub", _, _ if x is y:
                return zero
            case "mul" | "div", _, _ if is_zero(x):
                return zero
            case "div", _, _ if x is y:
                return one
            case "div", Node("mul", [p, q]), _ if y in (p, q):
                return p if y is q else q
            case "div", _, _ if x.negated is y or y.negated is x:
                return -one
    return None


def regrouped(node: Node) -> Node | None:
    """Three terms or factors are grouped the other way, if two of them then simplify."""
    (left, right), kind = node.operands, node.kind
    if _rank(left) < _rank(right):
        return node.read(right, left)
    if not node.is_fast:
        return None
    in_left, in_right = (x.kind == kind and x.is_fast for x in (left, right))
    if in_left and (both := _simplified(node, kind, left.operands[1], right)):
        return node.read(left.operands[0], both)
    if in_right and (both := _simplified(node, kind, left, right.operands[0])):
        return node.read(both, right.operands[1])
    if in_left and (both := _simplified(node, kind, right, left.operands[0])):
        return node.read(both, left.operands[1])
    if in_right and (both := _simplified(node, kind, right.operands[1], left)):
        return node.read(right.operands[0], both)
    if in_left and in_right and left.used_once and right.used_once:
        (a, c), (b, d) = left.operands, right.operands
        if c.is_constant and d.is_constant:
            return node.read(node.graph.make(kind, a, b), node.graph.make(kind, c, d))
    return None


def _rank(x: Node) -> int:
    """Of two operands that may change places, the higher goes first."""
    return (
        0 if x.is_constant else 1 if x.negated or x.kind in ("convert", "from_int", "sign") else 2
    )
