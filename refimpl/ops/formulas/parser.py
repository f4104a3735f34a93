"""From a formula's text to its tree. Only the syntax listed here is taken, and none is run."""

import ast
import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce

from refimpl.errors import unknown
from refimpl.formats import OTHER_NAMES, TYPES
from refimpl.ops.aliases import ALIASES
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.source import MOST_CHARACTERS, MOST_DEPTH, MOST_STEPS, Source
from refimpl.ops.formulas.tree import (
    CONNECTIVES,
    OPERATORS,
    RELATIONS,
    Constant,
    FormulaOp,
    Node,
    Number,
    Operand,
    Param,
    Step,
    Tree,
    Word,
    is_test,
    spelling,
    walk,
)
from refimpl.ops.op import Op
from refimpl.ops.parameters import Parameter

OPERANDS = ("x", "a", "b", "c")
CONSTANTS = ("pi", "inf", "nan")

_ZERO, _ONE = Number(Fraction(0), "0"), Number(Fraction(1), "1")
_OWN = {"where": ("test", "p", "q"), "isnan": ("x",), "isinf": ("x",)}
_OWN |= dict.fromkeys(TYPES, ("x",))
_EXTREMES = ("min", "max")
_BITWISE = {ast.BitAnd: "and", ast.BitOr: "or"}
# What other languages call our functions, where the spelling alone would not suggest it.
_HINTS = {
    "ln": "log",
    "select": "where",
    "round": "round_even",
    "inversesqrt": "rsqrt",
    "float": "f32",
    "int": "trunc",
}


def parse(text: str, ops: Mapping[str, Op]) -> Tree:
    """The checked tree of a formula that may call these ops."""
    return _Parser(Source(text), ops).tree()


def parse_step(text: str, ops: Mapping[str, Op]) -> Node:
    """Part of a formula, which need not have an operand."""
    source = Source(text)
    return _Parser(source, ops).node(source.syntax())


def _meant_as(name: str, ops: Mapping[str, Op]) -> str:
    if name in ops or name in _OWN or name in _EXTREMES:
        return f"to call the function, write {name}(...)"
    if name.lower() in (*OPERANDS, *CONSTANTS):
        return f"did you mean {name.lower()}?"
    if name in ("y", "z"):
        return "for one operand write x, and for several write a, b and c"
    return "for Euler's number, write exp(1)" if name == "e" else ""


class _Parser:
    def __init__(self, source: Source, ops: Mapping[str, Op]) -> None:
        self.source, self.ops = source, ops
        self.names: dict[str, ast.Name] = {}  # the first use of each operand and parameter
        self.inlines = False

    def tree(self) -> Tree:
        syntax = self.source.syntax()
        root = self.node(syntax)
        operands = self._operands()
        name = self._canonical(syntax)
        text = spelling(root) if self.inlines else name
        if max(len(name), len(text)) > MOST_CHARACTERS:
            raise self.source.error(0, f"written out in full it is over {MOST_CHARACTERS} long")
        params = dict.fromkeys(each.name for each in walk(root) if isinstance(each, Param))
        return Tree(name, text, root, operands, tuple(params), tuple(map(self._advice, params)))

    def _advice(self, name: str) -> str:
        advice = _meant_as(name, self.ops) or "it is not an operand, so it is a parameter"
        return f"{name} is {self.source.pointing(self.names[name], advice)}"

    def _canonical(self, syntax: ast.expr) -> str:
        source = self.source

        class KeepingDigits(ast.NodeTransformer):
            def visit_Constant(self, node: ast.Constant) -> ast.expr:
                is_flag = isinstance(node.value, bool | str)
                return ast.Name(str(node.value).lower() if is_flag else source.of(node).lower())

        return ast.unparse(KeepingDigits().visit(syntax))

    def _operands(self) -> tuple[str, ...]:
        used = tuple(name for name in OPERANDS if name in self.names)
        if not used:
            name, place = next(iter(self.names.items()), ("", 0))
            advice = _meant_as(name, self.ops) or "its operands are x, or a, b and c"
            raise self.source.error(place, f"it has no operand; {advice}")
        if used[0] == "x" and len(used) > 1:
            raise self.source.error(
                self.names[used[1]],
                f"x and {used[1]} do not mix: one operand is x, and several are a, b and c. "
                "A parameter needs another name",
            )
        for name, due in zip(used, OPERANDS[1:], strict=False):
            if name not in ("x", due):
                raise self.source.error(
                    self.names[name], f"it has {name} but no {due}; operands are x, or a, b and c"
                )
        return used

    def node(self, syntax: ast.expr) -> Node:
        node = self._node(syntax)
        if isinstance(node, Step) and node.depth > MOST_DEPTH:
            raise self.source.too_deep(syntax)
        if isinstance(node, Step) and node.size > MOST_STEPS:
            raise self.source.error(syntax, f"it has over {MOST_STEPS} steps, which is the limit")
        return node

    def number(self, syntax: ast.expr) -> Node:
        """A test counts as 1 or 0, as in Python."""
        return _as_number(self.node(syntax))

    def test(self, syntax: ast.expr, advice: str = "") -> Node:
        node = self.node(syntax)
        if not is_test(node):
            text = self.source.of(syntax)
            advice = advice or f"compare it, as in {text} != 0"
            raise self.source.error(syntax, f"{text} is a number where a test belongs; {advice}")
        return node

    def _node(self, syntax: ast.expr) -> Node:
        match syntax:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                return Number(self.source.number(syntax), self.source.of(syntax).lower())
            case ast.Name(name) if name in CONSTANTS:
                return Constant(name)
            case ast.Name(name):
                self.names.setdefault(name, syntax)
                return Operand(name) if name in OPERANDS else Param(name)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return _built_in("neg", self.number(operand))
            case ast.UnaryOp(_, operand):
                return Step("not", (self.test(operand),))
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return _built_in(OPERATORS[type(sign)], self.number(left), self.number(right))
            case ast.BinOp(left, ast.FloorDiv(), right):
                return _built_in("floor", _built_in("div", self.number(left), self.number(right)))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as sign, right):
                advice = "& and | join tests, each in brackets: (x > 0) & (x < 1)"
                return Step(
                    _BITWISE[type(sign)], tuple(self.test(n, advice) for n in (left, right))
                )
            case ast.BinOp(left, sign):
                advice = "for a power, write **" if isinstance(sign, ast.BitXor) else ""
                raise self.source.error(
                    self.source.operator_after(left),
                    f"a formula has no such operator; {advice or 'it has + - * / ** % and //'}",
                )
            case ast.BoolOp(sign, parts):
                return _folded(CONNECTIVES[type(sign)], list(map(self.test, parts)))
            case ast.Compare(left, signs, rest) if all(type(sign) in RELATIONS for sign in signs):
                sides = list(map(self.number, (left, *rest)))
                links = zip(signs, sides, sides[1:], strict=False)
                return _folded("and", [_built_in(RELATIONS[type(s)], p, q) for s, p, q in links])
            case ast.IfExp(test, chosen, other):
                return _where(self.test(test), self.node(chosen), self.node(other))
            case ast.Call(ast.Name(name)):
                return self._call(name, syntax)
            case ast.Call(ast.Attribute(_, name)) | ast.Attribute(_, name):
                is_called = isinstance(syntax, ast.Call)
                nearest = self._nearest(name) if is_called else name in CONSTANTS and name
                advice = f"; write just {nearest}" if nearest else ""
                raise self.source.error(syntax, f"a formula has no modules or attributes{advice}")
            case ast.Call(function):
                self.node(function)
                raise self.source.error(self.source.operator_after(function), "a product needs *")
        raise self.source.error(
            syntax,
            f"a formula cannot have {self.source.of(syntax)[:40]}; "
            "it has numbers, names, operators and calls",
        )

    def _functions(self) -> list[str]:
        return [*self.ops, *_OWN, *_EXTREMES]

    def _nearest(self, name: str) -> str | None:
        typed, known = name.lower(), self._functions()
        close = [each for each in known if each == typed or each == _HINTS.get(typed)]
        close += [each for each in known if sorted(each) == sorted(typed)]
        return next(iter(close + difflib.get_close_matches(typed, known, 1, 0.5)), None)

    def _call(self, name: str, call: ast.Call) -> Node:
        if name in self.ops:
            return self._op(self.ops[name], call)
        if name in ALIASES and self.ops[own := ALIASES[name]] is CATALOGUE[own]:
            return self._op(self.ops[own], call)
        name = OTHER_NAMES[name].name if name in OTHER_NAMES else name
        if name in _EXTREMES:
            if len(call.args) < 2 or call.keywords:
                raise self.source.error(call, f"{name} takes two or more arguments, by position")
            return _folded(name, list(map(self.number, call.args)))
        if name not in _OWN:
            if name in OPERANDS or name in CONSTANTS:
                raise self.source.error(call, f"{name} is not a function; a product needs *")
            nearest = self._nearest(name)
            hint = f"Did you mean {nearest!r}? " if nearest else ""
            raise self.source.error(
                call, f"unknown function {name!r}. {hint}`refimpl list` shows the ops"
            )
        given = self._matched(name, _OWN[name], _OWN[name], call)
        if name == "where":
            return _where(self.test(given["test"]), self.node(given["p"]), self.node(given["q"]))
        return Step(name, (self.number(given["x"]),))

    def _op(self, op: Op, call: ast.Call) -> Node:
        names = (*op.operands, *(each.name for each in op.params))
        needed = (*op.operands, *(each.name for each in op.params if each.default is None))
        given = self._matched(op.name, names, needed, call)
        arguments = [self.number(given[name]) for name in op.operands]
        arguments += [self._parameter(each, given.get(each.name)) for each in op.params]
        if not isinstance(op, FormulaOp):
            return Step(op.name, tuple(arguments), op)
        self.inlines = True
        return substituted(op.tree.root, dict(zip(names, arguments, strict=True)))

    def _parameter(self, parameter: Parameter, given: ast.expr | None) -> Node:
        if parameter.kind in (float, int):
            return self.number(given) if given else _literal(str(parameter.default))
        words = parameter.kind if isinstance(parameter.kind, tuple) else ("false", "true")
        word = (self.source.of(given).strip("'\"") if given else str(parameter.default)).lower()
        if word not in words:
            raise self.source.error(given or 0, f"{parameter.name} is one of {', '.join(words)}")
        return Word(word)

    def _matched(
        self, function: str, names: Sequence[str], needed: Sequence[str], call: ast.Call
    ) -> dict[str, ast.expr]:
        """A call's arguments, by name."""
        usage = f"{function}({', '.join(names)})"
        if len(call.args) > len(names):
            problem = f"too many arguments: {len(call.args)} for {usage}"
            raise self.source.error(call.args[len(names)], problem)
        given = dict(zip(names, call.args, strict=False))
        for keyword in call.keywords:
            if keyword.arg is None or keyword.arg not in names:
                raise self.source.error(keyword, str(unknown("argument", keyword.arg, names)))
            if keyword.arg in given:
                raise self.source.error(keyword, f"{usage} is given {keyword.arg} twice")
            given[keyword.arg] = keyword.value
        if absent := [name for name in needed if name not in given]:
            raise self.source.error(call, f"too few arguments: {usage} lacks {', '.join(absent)}")
        return given


def substituted(node: Node, values: Mapping[str, Node]) -> Node:
    """The node with these in place of its operands and parameters."""
    if isinstance(node, Step):
        return replace(node, arguments=tuple(substituted(n, values) for n in node.arguments))
    return values[node.name] if isinstance(node, Operand | Param) else node


def _built_in(name: str, *arguments: Node) -> Step:
    return Step(name, arguments, CATALOGUE[name])


def _literal(text: str) -> Node:
    number = Number(abs(Fraction(text)), text.lstrip("-"))
    return _built_in("neg", number) if text.startswith("-") else number


def _folded(function: str, nodes: Sequence[Node]) -> Node:
    """Past the limit on depth it stops, since nothing will read the rest."""
    return reduce(lambda p, q: Step(function, (p, q)), nodes[: MOST_DEPTH + 2])


def _as_number(node: Node) -> Node:
    return Step("where", (node, _ONE, _ZERO)) if is_test(node) else node


def _where(test: Node, chosen: Node, other: Node) -> Node:
    if is_test(chosen) and is_test(other):
        otherwise = Step("and", (Step("not", (test,)), other))
        return Step("or", (Step("and", (test, chosen)), otherwise))
    return Step("where", (test, _as_number(chosen), _as_number(other)))
