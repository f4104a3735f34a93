"""The compiler's second half, which chooses the machine's instructions."""

from refimpl.formats import F32
from refimpl.ir.routine import HALF, SINGLE, U32
from refimpl.nvidia.shaders import branches, multiply_adds, ranges, regrouping
from refimpl.nvidia.shaders.choices import MIRRORED
from refimpl.nvidia.shaders.graph import Graph, Node
from refimpl.nvidia.shaders.optimiser import share
from refimpl.nvidia.shaders.routines import ROUTINES, TURNS_IN_A_RADIAN
from refimpl.nvidia.shaders.simplifying import folded, is_zero

_UNIT = {"exp2": "ex2", "log2": "lg2", "rsqrt": "rsqrt", "sqrt": "sqrt", "rcp": "rcp"}
_NEVER_FLUSH = ("floor", "ceil", "trunc", "round_even", "copysign")


def simplify(graph: Graph) -> None:
    multiply_adds.form(graph)
    graph.rewrite(_sign)
    graph.rewrite(_quotient)
    for _ in range(2):
        graph.rewrite(_peephole)
        share(graph)
        ranges.settle(graph)
        branches.settle(graph)
    regrouping.regroup(graph)
    graph.rewrite(_choice)
    branches.flatten(graph, budget=4)


def choose_instructions(graph: Graph) -> None:
    graph.rewrite(_instruction)
    for node in graph:
        if node.opcode and node.opcode.is_step:
            is_exempt = node.kind in _NEVER_FLUSH or node.dtype == HALF
            flushes = node.operands[0].dtype == SINGLE and not is_exempt
            node.attributes = node.attributes._replace(flushes=flushes, divides_exactly=True)


def _sign(node: Node) -> Node | None:
    """Both zeros and NaN give +0."""
    if node.kind != "sign":
        return None
    (x,), make = node.operands, node.graph.make
    below = make("select", make("lt", x, 0), -1, node.graph.constant(0, x.dtype))
    return make("select", make("gt", x, 0), 1, below)


def _quotient(node: Node) -> Node | None:
    """In f64 it stays, and is correctly rounded."""
    if node.kind != "div" or node.dtype not in (HALF, SINGLE):
        return None
    (a, b), make = node.operands, node.graph.make
    if b.is_constant:
        inverse = 1 / b
    elif node.dtype == HALF and not node.is_fast:
        inverse = make("convert", make("rcp", make("convert", b, dtype=SINGLE)), dtype=HALF)
    else:
        inverse = make("rcp", b)
    return inverse if a.equals(1) else make("mul", a, inverse, contracts=True)


def _is_bare(x: Node) -> bool:
    """An instruction takes a change of sign as part of its operand, which spoils a pattern."""
    return x.kind != "abs" and not x.negated


def _is_trivial(a: Node, b: Node, c: Node) -> bool:
    """Whether the product or the sum of a · b + c goes away."""
    has_one = a.equals(1) or b.equals(1)
    return has_one or (a.is_constant and b.is_constant) or any(map(is_zero, (a, b, c)))


def _peephole(node: Node) -> Node | None:
    make = node.graph.make
    match node:
        case Node("min" | "max", [a, b]) if a is b:
            return a
        case Node("rcp", [Node("sqrt", [x])]) | Node("sqrt", [Node("rcp", [x])]) if _is_bare(x):
            return make("rsqrt", x)
        case Node("rcp", [Node("rsqrt", [x])]) | Node("rsqrt", [Node("rcp", [x])]) if _is_bare(x):
            return make("sqrt", x)
        case Node("rcp", [Node("exp2", [x]) as power]) if power.used_once:
            return make("exp2", -x)
        case Node("mul", [Node("sqrt", [x]) as a, b]) if a is b and _is_bare(x) and node.is_fast:
            return x
        case Node("fma", [a, b, c]) if a.equals(-1) or b.equals(-1):
            return c - (b if a.equals(-1) else a)
        case Node("sub", [zero, x]) if is_zero(zero) and node.is_fast and not node.negated:
            return -x
        case Node("fma", [a, b, c]) if node.is_fast and _is_trivial(a, b, c):
            return a * b + c
    return folded(node) or regrouping.cancelled(node) or regrouping.merged_constants(node)


def _choice(node: Node) -> Node | None:
    """a + b < 0 is a < -b, unless the sum is to be fused, and a < b ? a : b is min(a, b)."""
    make = node.graph.make
    match node:
        case Node(kind, [Node("add" | "sub", [a, b]) as total, zero]) if kind in MIRRORED:
            fuses = any(x.kind == "mul" and x.used_once for x in (a, b))
            if is_zero(zero) and total.is_fast and not fuses:
                return make(kind, a, -b if total.kind == "add" else b)
        case Node("select", [Node("lt" | "le" | "gt" | "ge" as kind, [p, q]), a, b]):
            if {p, q} == {a, b} and a.dtype == SINGLE:
                return make("min" if (kind[0] == "l") == (p is a) else "max", a, b)
    return None


def _instruction(node: Node) -> Node | None:
    make = node.graph.make
    match node:
        case Node(kind, [x]) if kind in _UNIT and x.dtype in (HALF, SINGLE):
            return make(f"sfu.{_UNIT[kind]}", x)
        case Node("sin" | "cos" as kind, [x]):
            rounding = "rte" if x.dtype == HALF else "rtz"
            turns = make("mul", x, TURNS_IN_A_RADIAN, rounding=rounding, contracts=False)
            return make(f"sfu.{kind}", turns)
        case Node(kind, operands) if kind in ROUTINES:
            return make(f"{'sfu' if node.dtype == HALF else 'nvidia'}.{kind}", *operands)
        case Node(kind, [x]) if kind in _NEVER_FLUSH and x.dtype == SINGLE:
            return node.read(_only_moved(x))
        case Node("select", [test, a, b]) if node.dtype == SINGLE:
            return node.read(test, _only_moved(a), _only_moved(b))
    return None


def _only_moved(x: Node) -> Node:
    """For an instruction that sets its operand's sign itself, and does not flush."""
    if _is_bare(x):
        return x
    make, inner = x.graph.make, _only_moved(x.operands[-1])
    kind, mask = ("xor", F32.sign_mask) if x.negated else ("and", F32.magnitude_mask)
    bits = make(kind, make("bitcast", inner, dtype=U32, auxiliary=True), mask, auxiliary=True)
    return make("bitcast", bits, dtype=SINGLE, auxiliary=True)
