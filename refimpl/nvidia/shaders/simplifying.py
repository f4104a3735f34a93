"""Steps whose result is a constant, or a value that is already at hand."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.ir.routine import BOOL
from refimpl.nvidia.shaders.graph import ARITHMETIC, Node

COMPARE = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_OF_CONSTANTS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **COMPARE,
    **{name: getattr(np, name) for name in ("abs", "floor", "ceil", "trunc", "sqrt", "sin", "cos")},
    "exp2": np.exp2,
    "log2": np.log2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round_even": np.rint,
    "min": np.fmin,
    "max": np.fmax,
    "sign": lambda x: int(x > 0) - int(x < 0),
    "convert": lambda x: x,
    "not": np.logical_not,
}


def is_normal(x: Node) -> bool:
    return x.is_constant and bool(np.finfo(x.dtype).tiny <= abs(x.value) < np.inf)


def is_zero(x: Node) -> bool:
    return x.is_constant and bool(x.value == 0)


def is_never_negative(x: Node) -> bool:
    match x:
        case Node("constant"):
            return not np.signbit(x.value)
        case Node("abs" | "exp2" | "saturate"):
            return True
        case Node("mul", [a, b]) if a is b:
            return True
        case Node("add" | "mul" | "div" | "min", [a, b]) | Node("select", [_, a, b]):
            return is_never_negative(a) and is_never_negative(b)
        case Node("max", [a, b]):
            return is_never_negative(a) or is_never_negative(b)
    return False


def simplified(node: Node) -> Node | None:
    return _simplified(node, node.kind, *node.operands)


def _simplified(node: Node, kind: str, *operands: Node) -> Node | None:
    """For a step that need not exist yet, with the type and the freedom of `node`."""
    graph = node.graph
    if (
        kind in _OF_CONSTANTS
        and all(x.is_constant for x in operands)
        and (kind != "not" or node.dtype == BOOL)
    ):
        wide = (np.float64(x.value) for x in operands)
        value = _OF_CONSTANTS[kind](*wide)
        return None if np.isnan(value) else graph.constant(value, node.dtype)
    match kind, operands:
        case "select", [Node("constant") as test, a, b]:
            return a if test.value else b
        case ("select", [_, a, b]) | ("min" | "max", [a, b]) if a is b:
            return a
        case "phi", _ if len(others := set(operands) - {node}) == 1:
            return others.pop()
        case "abs", [x] if is_never_negative(x):
            return x
        case "lt" | "gt", [a, b] if a is b:
            return graph.constant(False)
        case "lt", [a, b] if is_zero(b) and is_never_negative(a):
            return graph.constant(False)
        case ("mul", [x, one] | [one, x]) | ("div", [x, one]) if one.equals(1):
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
            case "mul", Node("sqrt", [square]), _ if x is y:
                return square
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
