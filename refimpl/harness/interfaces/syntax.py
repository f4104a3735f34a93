"""Reading the expressions that describe a call. They have Python's syntax, and are never run."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from refimpl.errors import InputError

_LONGEST = 4096  # characters
_DEEPEST = 40
_NAMED = re.compile(r"\s*([A-Za-z_][\w.\[\]]*)\s*=(?!=)")
_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.List, ast.Starred, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)
_NEVER = (ast.MatMult, ast.Is, ast.IsNot)


@dataclass(frozen=True)
class CallExpr:
    """One expression. In a list it may have a name, as in `lo=0`, or a star that spreads it."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)
    name: str = ""

    def words(self) -> set[str]:
        """The names in it, and the attributes with their dots."""
        nodes = (n for n in ast.walk(self.tree) if isinstance(n, ast.Name | ast.Attribute))
        return {n.id if isinstance(n, ast.Name) else f".{n.attr}" for n in nodes}

    def __str__(self) -> str:
        return f"{self.name}={self.text}" if self.name else self.text


CallExprs = tuple[CallExpr, ...]
Template = tuple[str | CallExpr, ...]  # text, with expressions to put into it


def read_expr(text: str, name: str = "") -> CallExpr:
    text = " ".join(text.split())
    if len(text) > _LONGEST:
        raise InputError(f"an expression has at most {_LONGEST:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.removeprefix("*").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        is_c = re.search(r"\d\.?[fFuUlL]\b|\(\w+\) ?\w", text)
        hint = ". To give a number a type, write f32(1) or u32(n)" if is_c else ""
        problem = f"{text!r} is not an expression" if text else "an expression is missing"
        raise InputError(problem + hint) from None
    _check(tree, text, 0)
    return CallExpr(text, ast.Starred(tree) if text.startswith("*") else tree, name)


def read_exprs(text: str, *, named: bool = False) -> CallExprs:
    """Expressions between commas."""
    exprs = []
    for part in _parts(text.strip().removesuffix(",")) if text.strip() else ():
        given = _NAMED.match(part)
        if given and not named:
            raise InputError(f"its values go in order, so leave out '{given[1]}='")
        exprs.append(read_expr(part[given.end() :], given[1]) if given else read_expr(part))
    return tuple(exprs)


def read_template(text: str) -> Template:
    """Text with expressions in braces."""
    parts = re.split(r"\{([^{}]*)\}", text)
    return tuple(read_expr(part) if index % 2 else part for index, part in enumerate(parts))


def listing(exprs: CallExprs) -> str:
    return ", ".join(map(str, exprs))


def _parts(text: str) -> Iterator[str]:
    depth = start = 0
    for mark in re.finditer(r"[][(),]", text):
        depth += (mark[0] in "[(") - (mark[0] in "])")
        if mark[0] == "," and depth == 0:
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]


def _check(node: ast.AST, text: str, depth: int) -> None:
    if depth > _DEEPEST:
        raise InputError(f"an expression is at most {_DEEPEST} levels deep")
    is_odd = isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str)
    is_odd |= isinstance(node, ast.Call) and not isinstance(node.func, ast.Name)
    if is_odd or isinstance(node, _NEVER) or not isinstance(node, _ALLOWED):
        hint = ". A struct is written in square brackets" * isinstance(node, ast.Tuple | ast.Set)
        raise InputError(
            f"{text!r} holds something other than numbers, names, arithmetic and functions{hint}"
        )
    for child in ast.iter_child_nodes(node):
        _check(child, text, depth + 1)
