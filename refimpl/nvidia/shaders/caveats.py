"""Patterns that the real compiler rewrites only sometimes, by rules that are not worked out."""

from collections import Counter
from collections.abc import Iterator

from refimpl.ir.routine import HALF, SINGLE, kind_of
from refimpl.nvidia.shaders.graph import Graph, Node
from refimpl.nvidia.shaders.routines import ROUTINES

_LOOP = (
    "a float is carried round this loop. If the driver unrolls the loop, it may merge constants "
    "or fuse steps across its rounds. Declaring the variable precise prevents that"
)
_SIGN_CHANGE = (
    "one way of this choice only changes a value's sign. Whether that flushes a subnormal and "
    "replaces a NaN depends on how the driver lays out the branch"
)
_OF_A_CONSTANT = (
    "this built-in's operand is a constant. The driver works out part of it while compiling, "
    "which may change the last bit"
)
_SHARED_FACTOR = (
    "terms of this sum have a value in common, and the driver may gather them, which rounds "
    "differently. Declaring the result precise prevents that"
)
_ROUND_TRIP = "this converts to f16 and back, and the driver may leave out both conversions"
_UNFUSED = "the driver may or may not fuse this sum with its product or quotient"
OVERLOOKS_NAN = "this test holds for every number, and the driver may take it to hold for NaN too"
_RECTIFIED = "the driver may join this max to the step before it, and a NaN then stays a NaN"
_BRANCHING = ("tanh", "asinh", "acosh", "atan2")
_DEEPEST = 3


def note(graph: Graph) -> None:
    """For a graph that has been simplified, and whose instructions have not been chosen."""
    found = ((node.site, sentence) for node in graph for sentence in _doubts(graph, node))
    graph.code.caveats += dict.fromkeys(found)


def _doubts(graph: Graph, node: Node) -> Iterator[str]:
    if kind_of(node.dtype) != "f":
        return
    match node:
        case Node("phi", ways) if node.heads_a_loop:
            if any(x.is_fast or x.kind == "phi" for x in ways):
                yield _LOOP
        case Node("phi", ways) | Node("select", [_, *ways]) if node.dtype == SINGLE:
            if any(x.negated or x.kind == "abs" for x in ways):
                yield _SIGN_CHANGE
        case Node(kind, operands) if kind in ROUTINES and all(x.is_constant for x in operands):
            yield _OF_A_CONSTANT
        case Node("convert", [Node("convert", [x]) as narrowed]) if x.dtype == node.dtype:
            if narrowed.dtype.itemsize < x.dtype.itemsize:
                yield _ROUND_TRIP
        case Node("add" | "sub" | "fma") if node.is_fast and not node.negated:
            terms = _terms(node, _DEEPEST)
            counts = Counter(x for term in terms for x in term if not x.is_constant)
            if max(counts.values(), default=0) > 1 and len(terms) > 2:
                yield _SHARED_FACTOR
            if node.kind != "fma" and any(_may_stay_apart(graph, x, node) for x in node.operands):
                yield _UNFUSED
        case Node("max", [a, b]) if node.dtype == HALF and (a.equals(0) or b.equals(0)):
            if {a.kind, b.kind} & {"add", "sub", "mul", "fma"}:
                yield _RECTIFIED


def _may_stay_apart(graph: Graph, product: Node, total: Node) -> bool:
    """If a branch lies between them, or a constant is added to a product of sums or choices."""
    if product.kind != "mul" or not product.used_once or not product.is_fast:
        return False
    assert total.block is not None
    between = (x for x in graph.nodes[total.block] if product.place < x.place < total.place)
    if product.block is not total.block or any(x.kind in _BRANCHING for x in between):
        return True
    factors = {(x.operands[0] if x.kind == "rcp" else x).kind for x in product.operands}
    is_uniform = any(x.is_constant or x.is_parameter for x in total.operands)
    return is_uniform and "constant" not in factors and bool(factors & {"fma", "phi", *_BRANCHING})


def _terms(x: Node, depth: int) -> list[set[Node]]:
    """Each term of a sum, as its factors."""
    if depth and (x.used_once or depth == _DEEPEST):
        match x:
            case Node("add" | "sub", [a, b]):
                return _terms(a, depth - 1) + _terms(b, depth - 1)
            case Node("fma", [a, b, c]):
                return [_factors(a, 1) | _factors(b, 1), *_terms(c, depth - 1)]
    return [_factors(x, 2)]


def _factors(x: Node, depth: int) -> set[Node]:
    if x.kind == "mul" and depth:
        return _factors(x.operands[0], depth - 1) | _factors(x.operands[1], depth - 1)
    return {x.negated or x}
