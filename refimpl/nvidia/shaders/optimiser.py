"""The compiler's first half, which does algebra as LLVM 7's `instcombine` does with fast math."""

from collections.abc import Callable

from refimpl.ir.routine import BasicBlock
from refimpl.nvidia.shaders import branches, choices, products, sums
from refimpl.nvidia.shaders.graph import Graph, Node
from refimpl.nvidia.shaders.simplifying import regrouped, simplified

_MOST_PASSES, _MOST_VISITS = 8, 100  # so that two rules cannot undo each other for ever


def _ignoring_sign(node: Node) -> Node | None:
    (x,) = node.operands
    return node.read(x.negated) if x.negated else None


_RULES: dict[str, tuple[Callable[[Node], Node | None], ...]] = {
    "add": (regrouped, choices.into_choice, sums.combine_sum),
    "sub": (choices.into_choice, sums.combine_difference),
    "mul": (regrouped, choices.into_choice, products.combine_product),
    "div": (choices.into_choice, products.combine_quotient),
    "select": (choices.combine_select,),
    **dict.fromkeys(("abs", "cos"), (_ignoring_sign,)),
    **dict.fromkeys(choices.MIRRORED, (choices.combine_comparison,)),
}


def optimise(graph: Graph) -> None:
    graph.rewrite(simplified)
    branches.flatten(graph)
    _combine(graph)
    branches.flatten(graph)
    share(graph)
    branches.flatten(graph)


def share(graph: Graph) -> None:
    """A step that is sure to have been done already is not done again."""
    above: dict[BasicBlock, set[BasicBlock]] = {}
    stores: dict[Node, int] = {}  # how many came before each load; a loop may hold more
    seen: dict[object, list[Node]] = {}
    count = 0
    for block in graph.code.blocks:
        before = [above[each] for each in graph.sources[block] if each in above]
        above[block] = {block} | (set.intersection(*before) if before else set())
        count += len(before) < len(graph.sources[block])
        for node in graph.in_block(block):
            count += node.kind in ("store", "forget")
            if node.kind == "load":
                stores[node] = 0 if node.is_parameter else count

    def earlier(node: Node) -> Node | None:
        if known := simplified(node):
            return known
        if node.kind == "phi" or not (node.is_pure or node.kind in ("load", "query")):
            return None
        operands = frozenset(node.operands) if node.kind in ("add", "mul") else tuple(node.operands)
        key = (node.kind, node.dtype, node.attributes._replace(label=0), operands, stores.get(node))
        assert node.block is not None
        seen.setdefault(key, []).append(node)
        return next(each for each in seen[key] if each.block in above[node.block])

    graph.rewrite(earlier)


def _combine(graph: Graph) -> None:
    for _ in range(_MOST_PASSES):
        if not _combine_once(graph):
            break


def _combine_once(graph: Graph) -> bool:
    """In the source's order, but whatever a change touches is looked at next."""
    waiting, changed = dict.fromkeys(reversed(list(graph))), False
    for _ in range(_MOST_VISITS * len(waiting)):
        if not waiting:
            break
        graph.at = node = waiting.popitem()[0]
        if node.block is None or not node.is_pure:
            continue
        operands, graph.made = node.operands, []
        if not node.users:
            graph.remove(node)
            waiting |= dict.fromkeys(operands)
            continue
        _sink(graph, node)
        rules = (simplified, *_RULES.get(node.kind, ()))
        new = next(filter(None, (rule(node) for rule in rules)), None)
        waiting |= dict.fromkeys(each for each in graph.made if each is not new)
        if new is None:
            continue
        changed = True
        waiting |= dict.fromkeys([*reversed(node.users), new])
        if new is not node:
            graph.replace(node, new)
            graph.remove(node)
        waiting |= dict.fromkeys(operands)
    return changed


def _sink(graph: Graph, node: Node) -> None:
    """A value that only one way of a branch needs is worked out there."""
    if node.used_once and node.kind != "phi":
        (user,) = node.users
        block = user.block
        assert block is not None
        if user.kind == "phi":
            block = graph.sources[block][user.operands.index(node)]
        if graph.sources[block] == [node.block]:
            graph.move(node, block)
