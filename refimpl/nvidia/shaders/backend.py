"""The compiler's second half, which chooses the machine's instructions."""

from refimpl.formats import F32
from refimpl.ir.routine import HALF, SINGLE, U32
from refimpl.nvidia.shaders.choices import MIRRORED
from refimpl.nvidia.shaders.graph import Graph, Node
from refimpl.nvidia.shaders.optimiser import share
from refimpl.nvidia.shaders.routines import ROUTINES, TURNS_IN_A_RADIAN
from refimpl.nvidia.shaders.simplifying import is_zero

_UNIT = {"exp2": "ex2", "log2": "lg2", "rsqrt": "rsqrt", "sqrt": "sqrt", "rcp": "rcp"}
_NEVER_FLUSH = ("floor", "ceil", "trunc", "round_even", "copysign")


def lower(graph: Graph) -> None:
    graph.rewrite(_multiply_add)
    graph.rewrite(_choice)
    graph.rewrite(_quotient)
    share(graph)
    graph.rewrite(_peephole)
    graph.rewrite(_regrouped)
    graph.rewrite(_instruction)
    for node in graph:
        if node.opcode and node.opcode.is_step:
            is_exempt = node.kind in _NEVER_FLUSH or node.dtype == HALF
            flushes = node.operands[0].dtype == SINGLE and not is_exempt
            node.attributes = node.attributes._replace(flushes=flushes)


def _multiply_add(node: Node) -> Node | None:
    """A sum takes in a product that nothing else uses. Differences wait for the last stage."""
    if node.kind == "add" and node.is_fast:
        for product, c in (node.operands, node.operands[::-1]):
            is_near = product.used_once and product.block is node.block
            if product.kind == "mul" and product.is_fast and is_near:
                return node.graph.make("fma", *product.operands, c)
    return None


def _choice(node: Node) -> Node | None:
    make = node.graph.make
    match node:
        case Node("select", [Node("lt" | "le" | "gt" | "ge" as kind, [p, q]), a, b]):
            if {p, q} == {a, b} and a.dtype == SINGLE:
                return make("min" if (kind[0] == "l") == (p is a) else "max", a, b)
        case Node(kind, [Node("add", [a, b]), zero]) if kind in MIRRORED and is_zero(zero):
            return make(kind, a, -b)
        case Node(kind, [Node("sub", [a, b]), zero]) if kind in MIRRORED and is_zero(zero):
            return make(kind, a, b)
    return None


def _quotient(node: Node) -> Node | None:
    if node.kind != "div" or node.dtype.itemsize == 8:
        return None
    (a, b), make = node.operands, node.graph.make
    match b:
        case Node("constant"):
            inverse = 1 / b
        case Node("sqrt", [x]):
            inverse = make("rsqrt", x)
        case Node("rsqrt", [x]):
            inverse = make("sqrt", x)
        case Node("exp2", [x]):
            inverse = make("exp2", -x)
        case _:
            inverse = make("rcp", b)
    return inverse if a.equals(1) else a * inverse


def _peephole(node: Node) -> Node | None:
    make = node.graph.make
    match node:
        case Node("sqrt", [Node("rcp", [x])]):
            return make("rsqrt", x)
        case Node("rsqrt", [Node("rcp", [x])]):
            return make("sqrt", x)
        case Node("mul", [a, b]) if node.is_fast:
            for p, x in ((a, b), (b, a)):
                for u, v in (p.operands, p.operands[::-1]) if p.kind == "mul" else ():
                    if u.kind == "rcp" and u.operands[0] is x:
                        return v
    return None


def _signed(node: Node) -> list[tuple[Node, int]]:
    return [(node.operands[0], 1), (node.operands[1], 1 if node.kind == "add" else -1)]


def _is_sum(node: Node) -> bool:
    return node.kind in ("add", "sub") and not node.negated and node.is_fast


def _regrouped(node: Node) -> Node | None:
    if node.kind == "mul" and node.is_fast:
        for p, x in (node.operands, node.operands[::-1]):
            if p.kind == "add" and p.used_once and p.operands[0] is x and p.operands[1].equals(1):
                return node.graph.make("fma", x, x, x)
    if not _is_sum(node) or node.dtype != SINGLE:
        return None
    for (inner, s), (x, t) in (_signed(node), _signed(node)[::-1]):
        if _is_sum(inner) and inner.used_once and inner.block is node.block and x.kind != "phi":
            for (p, u), (q, v) in (_signed(inner), _signed(inner)[::-1]):
                if p is x and u * s == t:
                    return node.graph.make("fma", x, 2.0 * t, q if v * s > 0 else -q)
    return None


def _instruction(node: Node) -> Node | None:
    make = node.graph.make
    match node:
        case Node(kind, [x]) if kind in _UNIT and x.dtype.itemsize < 8:
            return make(f"sfu.{_UNIT[kind]}", x)
        case Node("sin" | "cos" as kind, [x]):
            rounding = "rte" if x.dtype == HALF else "rtz"
            turns = make("mul", x, TURNS_IN_A_RADIAN, rounding=rounding, contracts=False)
            return make(f"sfu.{kind}", turns)
        case Node(kind, operands) if kind in ROUTINES:
            return make(f"{'sfu' if node.dtype == HALF else 'nvidia'}.{kind}", *operands)
        case Node("sign", [x]):
            below = make("select", make("lt", x, 0), -1, node.graph.constant(0, x.dtype))
            return make("select", make("gt", x, 0), 1, below)
        case Node("select", [test, a, b]) if node.dtype == SINGLE:
            return node.read(test, _only_moved(a), _only_moved(b))
    return None


def _only_moved(x: Node) -> Node:
    """A select sets its operands' signs itself, so it keeps a subnormal and a NaN's payload."""
    if not x.negated and x.kind != "abs":
        return x
    make, inner = x.graph.make, _only_moved(x.operands[-1])
    kind, mask = ("xor", 1 << 31) if x.negated else ("and", F32.magnitude_mask)
    return make("bitcast", make(kind, make("bitcast", inner, dtype=U32), mask), dtype=SINGLE)
