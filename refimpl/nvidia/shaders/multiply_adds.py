"""The first round of fusing, which only shaders have. The second is ptxas's, in `fusing`."""

from refimpl.nvidia.shaders.graph import Graph, Node


def form(graph: Graph) -> None:
    """A sum takes in a product that nothing else uses, before quotients become products."""
    for node in graph:
        match node:
            case Node("mul", [a, b]) if a is b and any(each.kind == "tanh" for each in a.users):
                # tanh uses the same square, and not only in a sum.
                node.attributes = node.attributes._replace(contracts=False)
    graph.rewrite(_multiply_add)


def _multiply_add(node: Node) -> Node | None:
    if node.kind == "add" and node.is_fast:
        for product, c in (node.operands, node.operands[::-1]):
            is_near = product.used_once and product.block is node.block
            if product.kind == "mul" and product.is_fast and is_near:
                return node.graph.make("fma", *product.operands, c)
    return None
