"""A routine as a graph of values, each of which knows its users, for rewrites to match against."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refimpl.formats import BY_DTYPE
from refimpl.ir.opcodes import COMPARISONS, PLAIN, Attributes, Opcode
from refimpl.ir.routine import BOOL, BasicBlock, DType, Register, Routine, Site


def _operator(kind: str) -> Callable[..., "Node"]:
    def method(a: "Node | float", b: "Node | float") -> "Node":
        graph = next(each.graph for each in (a, b) if isinstance(each, Node))
        return graph.make(kind, a, b)

    return method


def _reflected(method: Callable[..., "Node"]) -> Callable[..., "Node"]:
    return lambda b, a: method(a, b)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """Its `kind` is an opcode in lower case, a function's name, or one of these:

    constant, given (an argument, or nothing yet), branch (which ends a block), and phi (which takes
    the operand of the block that came before). As in LLVM, -x is the difference -0 - x.
    """

    __match_args__ = ("kind", "operands")

    graph: "Graph"
    kind: str
    dtype: DType
    operands: list["Node"] = field(default_factory=list)
    users: list["Node"] = field(default_factory=list)  # one entry for each use
    opcode: Opcode | None = None
    attributes: Attributes = PLAIN
    site: Site = field(default_factory=Site)
    block: BasicBlock | None = None
    place: int = 0  # in the source's order; a new node takes that of the one it replaces
    register: Register | None = None  # of a constant, or of what is given
    value: Any = None  # of a constant

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("add", "sub", "mul", "div"))
    __radd__, __rsub__ = _reflected(__add__), _reflected(__sub__)
    __rmul__, __rtruediv__ = _reflected(__mul__), _reflected(__truediv__)

    def __neg__(self) -> "Node":
        return self.graph.constant(-self.value) if self.is_constant else -0.0 - self

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant"

    @property
    def is_fast(self) -> bool:
        """Whether algebra may be done on it: it is not `precise`."""
        return self.attributes.contracts

    @property
    def is_pure(self) -> bool:
        return self.kind == "phi" or (self.opcode is not None and self.opcode.is_self_contained)

    @property
    def is_parameter(self) -> bool:
        """Whether it reads a push constant, or the like, which is the same for the whole launch."""
        if self.kind != "load" or (address := self.operands[0].register) is None:
            return False
        return self.graph.code.points_to_a_parameter(address)

    @property
    def heads_a_loop(self) -> bool:
        """Whether a later block leads back to its own."""
        assert self.block is not None
        place = self.graph.code.blocks.index
        return any(place(each) >= place(self.block) for each in self.graph.sources[self.block])

    @property
    def used_once(self) -> bool:
        return len(self.users) == 1

    @property
    def negated(self) -> "Node | None":
        """x, if this is -x."""
        match self:
            case Node("sub", [zero, x]) if zero.equals(0) and np.signbit(zero.value):
                return x
        return None

    def equals(self, number: float) -> bool:
        return self.is_constant and bool(self.value == number)

    def read(self, *operands: "Node") -> "Node":
        """Take these operands in place of its own."""
        before, self.operands = self.operands, list(operands)
        for each in operands:
            each.users.append(self)
        for each in before:
            each.users.remove(self)
        return self


class Graph:
    """New nodes take the block, the line and the freedom of the node `at` which a rewrite works."""

    def __init__(self, code: Routine) -> None:
        self.code = code
        self.nodes: dict[BasicBlock, dict[Node, None]] = {block: {} for block in code.blocks}
        self.sources: dict[BasicBlock, list[BasicBlock]] = {}  # in the order of a phi's operands
        self.at = Node(self, "given", BOOL)
        self.made: list[Node] = []
        self._fixed: dict[Register, Node] = {}

    def fixed(self, register: Register) -> Node:
        if register not in self._fixed:
            value, dtype = self.code.constants.get(register), self.code.dtypes[register]
            kind, value = ("given", None) if value is None else ("constant", value[()])
            self._fixed[register] = Node(self, kind, dtype, register=register, value=value)
        return self._fixed[register]

    def constant(self, value: Any, dtype: DType | None = None) -> Node:
        return self.fixed(self.code.constant(value, dtype))

    def result(self, value: Any, dtype: DType) -> Node:
        """A constant that was worked out, whose NaN is the GPU's and not the host's."""
        fmt = BY_DTYPE.get(dtype)
        return self.constant(
            fmt.from_bits(fmt.magnitude_mask) if fmt and value != value else value, dtype
        )

    def add(self, node: Node, *operands: Node) -> Node:
        assert node.block is not None
        self.nodes[node.block][node] = None
        return node.read(*operands)

    def make(
        self, kind: str, *operands: Node | float, dtype: DType | None = None, **attributes: Any
    ) -> Node:
        """A Python number takes the type of the last node. Arithmetic on constants is done now."""
        like = next(each for each in reversed(operands) if isinstance(each, Node)).dtype
        nodes = [x if isinstance(x, Node) else self.constant(x, dtype or like) for x in operands]
        if kind in ARITHMETIC and all(each.is_constant for each in nodes):
            return self.result(ARITHMETIC[kind](*(each.value for each in nodes)), like)
        opcode = None if kind == "phi" else Opcode.__members__.get(kind.upper(), Opcode.CALL)
        attributes.setdefault("contracts", self.at.is_fast)
        attributes["name"] = kind if opcode is Opcode.CALL else ""
        node = Node(self, kind, BOOL if opcode in COMPARISONS else dtype or like, opcode=opcode)
        node.attributes = Attributes(**attributes)
        node.site, node.block, node.place = self.at.site, self.at.block, self.at.place
        self.made.append(node)
        return self.add(node, *nodes)

    def move(self, node: Node, block: BasicBlock) -> None:
        assert node.block is not None
        del self.nodes[node.block][node]
        node.block = block
        self.add(node, *node.operands)

    def replace(self, old: Node, new: Node) -> None:
        for user in dict.fromkeys(old.users):
            user.read(*(new if each is old else each for each in user.operands))

    def remove(self, node: Node) -> None:
        assert node.block is not None
        del self.nodes[node.block][node]
        node.read().block = None

    def prune(self) -> None:
        """Remove what nothing uses."""
        for node in reversed(list(self)):
            if node.is_pure and not node.users:
                self.remove(node)

    def in_block(self, block: BasicBlock) -> list[Node]:
        """Phis first, then the source's order, but with each node after its operands."""
        ordered = dict.fromkeys(each for each in self.nodes[block] if each.kind == "phi")
        waiting = sorted(self.nodes[block], key=lambda each: (each.kind == "branch", each.place))
        waiting.reverse()
        while waiting:
            node = waiting[-1]
            first = [x for x in node.operands if x.block is block and x not in ordered]
            if first and node not in ordered:
                waiting += reversed(first)
            else:
                ordered[waiting.pop()] = None
        return list(ordered)

    def __iter__(self) -> Iterator[Node]:
        return iter([node for block in self.code.blocks for node in self.in_block(block)])

    def rewrite(self, rule: Callable[[Node], Node | None]) -> None:
        """Offer each node to a rule once, and put what it returns in the node's place."""
        for node in self:
            self.at = node
            if node.users and (new := rule(node)) not in (None, node):
                assert new is not None
                self.replace(node, new)
                self.discard(node)
        self.prune()

    def discard(self, node: Node) -> None:
        """Remove it if nothing uses it, and likewise its operands."""
        waiting = [node]
        while waiting:
            node = waiting.pop()
            if node.is_pure and node.block and not node.users:
                waiting += node.operands
                self.remove(node)


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
}
