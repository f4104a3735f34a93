"""The back end knows each value's range, and settles what that decides. It overlooks NaN."""

import math

from refimpl.nvidia.shaders.caveats import OVERLOOKS_NAN
from refimpl.nvidia.shaders.graph import Graph, Node
from refimpl.nvidia.shaders.simplifying import COMPARE

_Range = tuple[float, float]
_ANY, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)


def settle(graph: Graph) -> None:
    known: dict[Node, _Range] = {}

    def of(x: Node) -> _Range:
        return (float(x.value),) * 2 if x.is_constant else known.get(x, _ANY)

    def decided(node: Node) -> Node | None:
        ranges = [of(each) for each in node.operands]
        known[node] = _range(node, *ranges)
        match node.kind, ranges:
            case "abs", [(low, _)] if low >= 0:
                return node.operands[0]
            case "min" | "max", [a, b]:
                for side, (p, q) in enumerate(((a, b), (b, a))):
                    wins = p[1] <= q[0] if node.kind == "min" else p[0] >= q[1]
                    if wins and node.operands[side].is_constant:
                        return node.operands[side]
            case "lt" | "gt" | "ge", [a, b]:
                answers = {COMPARE[node.kind](p, q) for p in a for q in b}
                if answers == {True} and not all(x.is_constant for x in node.operands):
                    graph.code.caveats.append((node.site, OVERLOOKS_NAN))
                if len(answers) == 1:
                    return graph.constant(answers.pop())
        return None

    graph.rewrite(decided)


def _range(node: Node, *ranges: _Range) -> _Range:
    match node.kind, ranges:
        case "abs" | "exp2", _:
            return _POSITIVE
        case "mul", _ if node.operands[0] is node.operands[1]:
            return _POSITIVE
        case "sin" | "cos", _:
            return -1.0, 1.0
        case "min", [a, b]:
            return min(a[0], b[0]), min(a[1], b[1])
        case "max", [a, b]:
            return max(a[0], b[0]), max(a[1], b[1])
        case "select", [_, a, b]:
            return min(a[0], b[0]), max(a[1], b[1])
        case "sub", [_, (low, high)] if node.negated:
            return -high, -low
        case "add", [a, b]:
            return _sum(a, b)
        case "fma", [_, _, c] if node.operands[0] is node.operands[1]:
            return _sum(_POSITIVE, c)
    return _ANY


def _sum(a: _Range, b: _Range) -> _Range:
    low, high = a[0] + b[0], a[1] + b[1]
    return (low, high) if low <= high else _ANY
