"""Where a shader's products fuse otherwise than ptxas's would. `fusing` sees to the rest."""

from refimpl.nvidia.shaders.graph import Graph, Node


def form(graph: Graph) -> None:
    """A sum takes in a product that nothing else uses, before quotients become products."""
    for node in graph:
        match node:
            case Node("mul", [a, b]) if a is b and any(each.kind == "tanh" for each in a.users):
                _keep_apart(node)  # tanh uses the same square
    graph.rewrite(_multiply_add)


def _multiply_add(node: Node) -> Node | None:
    if node.kind == "add" and node.is_fast:
        for product, c in (node.operands, node.operands[::-1]):
            is_near = product.used_once and product.block is node.block
            if product.kind == "mul" and product.is_fast and is_near:
                return node.graph.make("fma", *product.operands, c)
    return None


def spare(graph: Graph) -> None:
    """A constant is not fused with a product or a quotient of what was itself fused."""
    for node in graph:
        if node.kind in ("add", "sub") and any(
            x.is_constant or x.is_parameter for x in node.operands
        ):
            for product in (x for x in node.operands if x.kind == "mul" and x.used_once):
                factors = [x.operands[0] if x.kind == "rcp" else x for x in product.operands]
                kinds = {each.kind for each in factors}
                if "constant" not in kinds and kinds & {"fma", "tanh"}:
                    _keep_apart(node)


def _keep_apart(node: Node) -> None:
    node.attributes = node.attributes._replace(contracts=False)
