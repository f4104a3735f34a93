"""What the optimiser does to comparisons and selects."""

from refimpl.nvidia.shaders.graph import Node

MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def combine_comparison(node: Node) -> Node | None:
    (a, b), make = node.operands, node.graph.make
    if a.is_constant:
        return make(MIRRORED[node.kind], b, a)
    if a.negated and (b.negated or b.is_constant):
        return make(MIRRORED[node.kind], a.negated, b.negated or -b)
    return None


def combine_select(node: Node) -> Node | None:
    (test, a, b), make = node.operands, node.graph.make
    if a.kind == b.kind and a.kind in ("add", "sub", "mul", "div") and a.used_once and b.used_once:
        places = [(0, 0), (1, 1)] + [(0, 1), (1, 0)] * (a.kind in ("add", "mul"))
        for i, j in places:
            if (common := a.operands[i]) is b.operands[j]:
                rest = make("select", test, a.operands[1 - i], b.operands[1 - j])
                parts = (common, rest) if i == 0 else (rest, common)
                return make(a.kind, *parts, contracts=a.is_fast and b.is_fast)
    return None


def into_choice(node: Node) -> Node | None:
    """A step on a constant moves into a choice that has one, where it can be done at once."""
    graph, (a, b) = node.graph, node.operands
    choice = a if b.is_constant else b if a.is_constant else None
    if choice is None or not choice.used_once:
        return None

    def applied(side: Node) -> Node:
        return graph.make(node.kind, *(side if x is choice else x for x in node.operands))

    match choice:
        case Node("select", [test, p, q]) if p.is_constant or q.is_constant:
            if test.kind in MIRRORED and test.used_once and {p, q} == set(test.operands):
                return None
            return graph.make("select", test, applied(p), applied(q))
        case Node("phi", sides) if node.kind in ("add", "mul") and not choice.heads_a_loop:
            assert choice.block is not None
            ways = list(zip(graph.sources[choice.block], sides, strict=True))
            varying = [source for source, side in ways if not side.is_constant]
            if len(varying) > 1 or any(len(source.targets) > 1 for source in varying):
                return None
            phi = graph.make("phi", *map(applied, sides))
            graph.move(phi, choice.block)
            for result in (each for each in phi.operands if not each.is_constant):
                graph.move(result, varying[0])
            return phi
    return None
