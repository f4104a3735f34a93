"""The back end's own algebra, which it does where that saves an instruction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from refimpl.ir.routine import SINGLE
from refimpl.nvidia.shaders.graph import Graph, Node

T = TypeVar("T")


def regroup(graph: Graph) -> None:
    for rule in (_like_terms, _times_successor, _common_factor):
        graph.rewrite(partial(_where_allowed, rule))


def _where_allowed(rule: Callable[[Node], Node | None], node: Node) -> Node | None:
    return rule(node) if node.is_fast and node.dtype == SINGLE else None


def _both_ways(pair: Sequence[T]) -> list[Sequence[T]]:
    return [pair, pair[::-1]] if pair else []


def _constant_last(a: Node, b: Node) -> tuple[Node, Node]:
    return (b, a) if a.is_constant else (a, b)


def cancelled(node: Node) -> Node | None:
    """(a / x) · x is a."""
    if node.kind == "mul" and node.is_fast:
        for product, x in _both_ways(node.operands):
            for a, inverse in _both_ways(product.operands if product.kind == "mul" else ()):
                if inverse.kind == "rcp" and inverse.operands[0] is x and product.is_fast:
                    return a
    return None


def merged_constants(node: Node) -> Node | None:
    """(x · 3) · 5 is x · 15, also within a multiply-add, and (x + 3) + 5 is x + 8."""
    if node.kind not in ("add", "mul", "fma") or not node.is_fast:
        return None
    kind, (x, c) = "add" if node.kind == "add" else "mul", _constant_last(*node.operands[:2])
    if c.is_constant and x.kind == kind and x.is_fast:
        inner, first = _constant_last(*x.operands)
        if first.is_constant:
            return node.read(inner, node.graph.make(kind, first, c), *node.operands[2:])
    return None


def _terms(node: Node, sign: float = 1) -> list[tuple[float, Node]]:
    """The two parts of a sum, each as a constant and a value."""
    match node:
        case Node("add" | "sub" as kind, [a, b]) if node.is_fast and not node.negated:
            return [(sign, a), (sign if kind == "add" else -sign, b)]
        case Node("fma", [a, b, c]) if node.is_fast and (a.is_constant or b.is_constant):
            x, factor = _constant_last(a, b)
            return [(sign * factor.value, x), (sign, c)]
    return []


def _will_fuse(x: Node) -> bool:
    return x.kind == "mul" and all(each.kind in ("add", "sub") for each in x.users)


def _like_terms(node: Node) -> Node | None:
    """(x + y) + x is x · 2 + y, and (x · 3 + y) + x is x · 4 + y."""
    for (sign, inner), (count, x) in _both_ways(_terms(node) if node.kind != "fma" else ()):
        is_near = inner.used_once and inner.block is node.block
        if not is_near or x.kind in ("phi", "select") or _will_fuse(x):
            continue
        for (factor, same), (rest_sign, rest) in _both_ways(_terms(inner, sign)):
            if inner.kind == "fma":
                stays = rest.is_constant and abs(factor) != 2
            else:
                stays = rest.used_once and _will_fuse(rest)
            if same is x and abs(rest_sign) == 1 and factor != -count and not stays:
                return node.graph.make("fma", x, factor + count, rest if rest_sign > 0 else -rest)
    return None


def _times_successor(node: Node) -> Node | None:
    """x · (x + 1) is x · x + x."""
    for total, x in _both_ways(node.operands if node.kind == "mul" else ()):
        match total:
            case Node("add", [same, one]) if total.used_once and same is x and one.equals(1):
                return node.graph.make("fma", x, x, x)
    return None


def _common_factor(node: Node) -> Node | None:
    """(x · a) · b + x · c is x · (a · b + c)."""
    match node:
        case Node("fma", [*factors, Node("mul") as last]) if last.used_once:
            for inner, b in _both_ways(factors):
                for x, a in _both_ways(inner.operands if inner.kind == "mul" else ()):
                    for same, c in _both_ways(last.operands):
                        if same is x and not x.is_constant:
                            return x * node.graph.make("fma", a, b, c)
    return None
