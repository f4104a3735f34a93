"""A checked formula: a tree of steps over operands, parameters and exact numbers.

Nodes compare by value, so a dictionary keyed by them finds the parts that a formula repeats.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

from refimpl.formats import INTEGERS
from refimpl.ops.op import Op

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.Mod: "floor_mod",
}
RELATIONS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
CONNECTIVES: dict[type, str] = {ast.And: "and", ast.Or: "or"}
_SYMBOLS = {name: sign for sign, name in (OPERATORS | RELATIONS | CONNECTIVES).items()}
_MAKE_WHOLE = (
    *("floor", "ceil", "trunc", "round_even", "round_away", "sign"),
    *(fmt.name for fmt in INTEGERS),
)
_KEEP_WHOLE = (
    *("add", "sub", "mul", "neg", "abs", "square", "fma", "floor_mod", "fmod", "copy", "copysign"),
    *("where", "min", "max", "fmin", "fmax", "minimum", "maximum", "relu", "clamp"),
)
_TESTS = ("isnan", "isinf", "and", "or", "not")


@dataclass(frozen=True)
class Number:
    """A literal, exactly as written: 0.1 is one tenth. Its sign is a `neg` step."""

    value: Fraction
    text: str = field(compare=False)


@dataclass(frozen=True)
class Constant:
    name: str  # pi, inf or nan


@dataclass(frozen=True)
class Operand:
    name: str


@dataclass(frozen=True)
class Param:
    name: str


@dataclass(frozen=True)
class Word:
    """An argument that is a choice, such as cast's `rtz` or `true`."""

    name: str


@dataclass(frozen=True)
class Step:
    """A function applied to its arguments.

    With an `op`, they are its operands and then all its parameters. Operators are ops too:
    `add sub mul div pow floor_mod neg` and the six comparisons. With none, `function` is
    - `where`, `isnan`, `isinf`, `and`, `or` or `not`;
    - `min` or `max` of two, as Python's: the second if it is less (or greater), else the first;
    - a type's name, which rounds as `cast` does.
    A test is never an argument where a number belongs, nor the other way round.
    """

    function: str
    arguments: "tuple[Node, ...]"
    op: Op | None = None

    @cached_property
    def size(self) -> int:
        """How many steps it would take to write out."""
        return 1 + sum(each.size for each in self.arguments if isinstance(each, Step))

    @cached_property
    def depth(self) -> int:
        return 1 + max((each.depth for each in self.arguments if isinstance(each, Step)), default=0)


Node = Number | Constant | Operand | Param | Word | Step


@dataclass(frozen=True)
class Tree:
    """A whole formula. Named formulas that it calls are written out in `root`."""

    name: str  # as it was written, but for spacing and needless brackets
    text: str  # the same, unless it calls a named formula: this needs no such name
    root: Node
    operands: tuple[str, ...]
    params: tuple[str, ...]  # in order of first use
    advice: tuple[str, ...] = field(compare=False)  # for each, if the user gives it no value


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FormulaOp(Op):
    tree: Tree
    made_from: tuple[Any, ...]  # what another process needs to make it again


def is_test(node: Node) -> bool:
    """Whether its value is true or false."""
    if not isinstance(node, Step):
        return False
    return node.op.is_boolean if node.op else node.function in _TESTS


def is_whole(node: Node, whole_names: Collection[str]) -> bool:
    """Whether its value is a whole number wherever these operands and parameters are."""
    match node:
        case Number(value):
            return value.denominator == 1
        case Operand(name) | Param(name):
            return name in whole_names
        case Step(function, arguments, op) if not (op and op.is_users):
            if function in _MAKE_WHOLE or is_test(node):
                return True
            return function in _KEEP_WHOLE and all(is_whole(x, whole_names) for x in arguments)
    return False


def walk(node: Node) -> Iterator[Node]:
    """Every node, each after its arguments."""
    if isinstance(node, Step):
        for each in node.arguments:
            yield from walk(each)
    yield node


def spelling(node: Node) -> str:
    """A text that is parsed as this node."""
    return ast.unparse(_syntax(node))


def _syntax(node: Node) -> ast.expr:
    if not isinstance(node, Step):
        return ast.Name(node.text if isinstance(node, Number) else node.name)
    parts = list(map(_syntax, node.arguments))
    sign = None if node.op and node.op.is_users else _SYMBOLS.get(node.function)
    if sign in OPERATORS:
        return ast.BinOp(parts[0], sign(), parts[1])
    if sign in RELATIONS:
        return ast.Compare(parts[0], [sign()], parts[1:])
    if sign in CONNECTIVES:
        return ast.BoolOp(sign(), parts)
    if node.function in ("neg", "not"):
        return ast.UnaryOp(ast.USub() if node.op else ast.Not(), parts[0])
    return ast.Call(ast.Name(node.function), parts, [])
