"""What the optimiser does to a product or a quotient."""

from refimpl.nvidia.shaders.graph import Node
from refimpl.nvidia.shaders.simplifying import is_normal


def combine_product(node: Node) -> Node | None:
    a, b = node.operands
    if b.equals(-1):
        return -a
    if a.negated and (b.negated or b.is_constant):
        return a.negated * (b.negated or -b)
    for x, other in ((a, b), (b, a)):
        if x.negated and x.used_once:
            return -(x.negated * other)
    if a is b and a.kind == "abs":
        return a.operands[0] * a.operands[0]
    if not node.is_fast:
        return None
    if is_normal(b) and a.used_once:
        match a:
            case Node("div", [Node("constant") as c, x]) if is_normal(c * b):
                return c * b / x
            case Node("add", [x, Node("constant") as c]):
                return x * b + c * b
            case Node("sub", [Node("constant") as c, x]):
                return c * b - x * b
    for product, x in ((a, b), (b, a)):
        match product:
            case Node("mul", [p, q]) if product.used_once and p is not q and x in (p, q):
                return x * x * (q if x is p else p)
    return None


def combine_quotient(node: Node) -> Node | None:
    a, b = node.operands
    if b.is_constant and a.negated:
        return a.negated / -b
    if a.is_constant and b.negated:
        return -a / b.negated
    if not node.is_fast:
        return None
    if is_normal(b) and is_normal(1 / b):
        return a * (1 / b)
    match a, b:
        case Node("constant"), Node("mul", [x, Node("constant") as c]) if is_normal(a / c):
            return a / c / x
        case Node("div", [x, y]), _ if a.used_once:
            return x / (y * b)
        case _, Node("div", [x, y]) if b.used_once:
            return y * a / x
        case _ if a.negated and b.negated:
            return node.read(a.negated, b.negated)
        case _, Node("mul", [p, q]) if a in (p, q):
            return 1 / (q if a is p else p)
    return None
