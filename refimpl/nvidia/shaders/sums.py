"""What the optimiser does to a sum or a difference."""

from typing import Any, NamedTuple

from refimpl.nvidia.shaders.graph import Node
from refimpl.nvidia.shaders.simplifying import is_normal, is_zero


def combine_sum(node: Node) -> Node | None:
    a, b = node.operands
    if x := a.negated:
        return b - x
    if x := b.negated:
        return a - x
    return _gathered(node)


def combine_difference(node: Node) -> Node | None:
    a, b = node.operands
    if node.is_fast and is_zero(a) and not node.negated:
        return -b
    if x := b.negated:
        return _gathered(node) or a + x
    if node.is_fast and b.kind == "sub" and b.used_once:
        return a + (b.operands[1] - b.operands[0])
    if b.is_constant:
        return a + -b
    return _gathered(node)


class _Term(NamedTuple):
    """A factor times a value, or just a number. A factor that merely counts is an int."""

    factor: Any
    value: Node | None

    def counts(self, *times: int) -> bool:
        return isinstance(self.factor, int) and self.factor in times


def _terms(term: _Term) -> list[_Term]:
    """The term, taken apart by one step, if it is a sum or a constant's multiple."""
    match term.value:
        case Node("add" | "sub" as kind, [a, b]):
            return [
                _Term(term.factor * sign * x.value, None)
                if x.is_constant
                else _Term(term.factor * sign, x)
                for x, sign in ((a, 1), (b, 1 if kind == "add" else -1))
                if not is_zero(x)
            ]
        case Node("mul", [x, Node("constant") as c] | [Node("constant") as c, x]):
            return [_Term(term.factor * c.value, x)]
    return []


def _gathered(node: Node) -> Node | None:
    """Like terms, up to two steps away, are gathered if that saves a step."""
    if not node.is_fast or len(outer := _terms(_Term(1, node))) < 2:
        return None
    left, right = map(_terms, outer)
    choices = []
    if left and right:
        allowed = 2 if all(each.used_once for each in node.operands) else 1
        choices.append(([left[0], right[0], *left[1:], *right[1:]], allowed))
    choices += [([outer[0], *right], 1)] * bool(right) + [([outer[1], *left], 1)] * bool(left)
    for terms, allowed in choices:
        if _steps(merged := _merged(terms)) <= allowed:
            return _total(node, merged)
    return _factored(node)


def _merged(terms: list[_Term]) -> list[_Term]:
    factors: dict[Node | None, Any] = {}
    for factor, value in terms:
        factors[value] = factors[value] + factor if value in factors else factor
    kept = [_Term(factor, value) for value, factor in factors.items() if factor != 0]
    return sorted(kept, key=lambda each: each.value is None)


def _steps(terms: list[_Term]) -> int:
    products = sum(each.value is not None and not each.counts(1, -1) for each in terms)
    return len(terms) - 1 + products + all(each.counts(-1, -2) for each in terms)


def _total(node: Node, terms: list[_Term]) -> Node:
    total, is_negated = node.graph.constant(0, node.dtype), False
    for place, term in enumerate(terms):
        factor, x = term
        if x is None:
            x = node.graph.constant(factor, node.dtype)
        elif not term.counts(1, -1):
            x = x + x if term.counts(2, -2) else x * factor
        negates = term.counts(-1, -2)
        if place == 0:
            total, is_negated = x, negates
        elif negates == is_negated:
            total += x
        else:
            total, is_negated = x - total if is_negated else total - x, False
    return -total if is_negated else total


def _factored(node: Node) -> Node | None:
    """x·y + x·z is x·(y + z), and y/x + z/x is (y + z)/x."""
    first, second = node.operands
    if first.kind != second.kind or first.kind not in ("mul", "div"):
        return None
    for i, j in ((0, 0), (0, 1), (1, 0), (1, 1)) if first.kind == "mul" else ((1, 1),):
        if (common := first.operands[i]) is second.operands[j]:
            rest = node.graph.make(node.kind, first.operands[1 - i], second.operands[1 - j])
            if rest.is_constant and not is_normal(rest):
                return None
            return common * rest if first.kind == "mul" else rest / common
    return None
