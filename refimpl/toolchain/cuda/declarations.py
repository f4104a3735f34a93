"""A C++ file as a list of directives and declarations, read with no preprocessor.

Both sides of an `#if` are read. Nothing is checked: that is left to the compiler.
"""

import itertools
import re
import sys
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_COMMENT = r"//(?>\\\r?\n|[^\n])*+|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?>\\.|[^"\\\n])*+"'
_TOKEN = re.compile(
    rf"(?P<comment>{_COMMENT})"
    rf"|(?P<directive>#(?>\\\r?\n|{_COMMENT}|{_STRING}|[^\n])*+)"
    rf'|R"(?P<fence>\w*)\(.*?\)(?P=fence)"|{_STRING}'
    r"|'(?>\\.|[^'\\\n])*+'|\d[\w.']*|\w+|::|->|\S",
    re.DOTALL,
)
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_TYPE_KEYS = {"struct", "class", "union", "enum"}
# Words that stand where a declared name may.
_NO_NAMES = _TYPE_KEYS | {"alignas", "const", "decltype", "final", "noexcept", "static_assert"}
_NO_NAMES |= {"__align__", "__attribute__", "__declspec", "__launch_bounds__", "requires", "throw"}


class Directive(NamedTuple):
    """Such as `#include <x>`, whose `kind` is include."""

    kind: str
    rest: str  # with no comments, on one line
    span: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Declaration:
    """Whatever stands by itself in a file or a namespace: a function, a type, a variable."""

    tokens: Sequence[str]
    spans: Sequence[tuple[int, int]]  # of each token
    namespaces: tuple[str, ...]

    @cached_property
    def outline(self) -> list[tuple[str, int]]:
        """Tokens and their indices, less a template's arguments and whatever brackets hold."""
        found, depth, angles, is_value = list[tuple[str, int]](), 0, 0, False
        for index, token in enumerate(self.tokens):
            if depth == 0:
                is_operator = "operator" in self.tokens[max(index - 2, 0) : index]
                if token == "<" and not (is_value or is_operator):
                    angles += 1
                elif angles:
                    angles -= token == ">"
                elif not is_operator or token in ("(", "operator"):
                    found.append((token, index))
                    is_value |= token == "="
            depth += _DEPTHS.get(token, 0)
        return found

    @cached_property
    def head(self) -> list[str]:
        """Its outline, up to any body or value."""
        tokens = (token for token, _ in self.outline)
        return list(itertools.takewhile(lambda token: token not in ("{", "=", ";"), tokens))

    @property
    def is_function(self) -> bool:
        is_type = not _TYPE_KEYS.isdisjoint(self.head) and self.head[-1] != "("
        return bool(self._called) and not is_type and "typedef" not in self.head

    @property
    def is_template(self) -> bool:
        """Not an instance of one."""
        pairs = itertools.pairwise(self.tokens[: self._called[-1][1] if self._called else None])
        return "template" in self.head and any(a == "<" and b != ">" for a, b in list(pairs)[:2])

    @cached_property
    def _called(self) -> list[tuple[str, int]]:
        """Each name in its head that a parenthesis follows, with the index of that."""
        head = itertools.takewhile(lambda each: each[0] not in (":", "->"), self.outline)
        pairs = itertools.pairwise(itertools.islice(head, len(self.head)))
        return [(name, at) for (name, _), (mark, at) in pairs if mark == "(" and _is_name(name)]

    @property
    def names(self) -> set[str]:
        """What it declares, and perhaps more."""
        if self.is_function:
            return {self._called[-1][0]}
        names, is_skipping = set[str](), False  # a value, or a list of bases
        for (token, _), (mark, at) in itertools.pairwise(self.outline):
            if not is_skipping and mark in ";=,[{:(":
                is_pointer = mark == "(" and self.tokens[at + 1 : at + 2] == ["*"]
                names.update(self.tokens[at + 2 : at + 3] if is_pointer else [token])
            is_skipping = mark in "=:" or (is_skipping and mark not in ",{")
        if "enum" in self.head:
            names.update(b for a, b in itertools.pairwise(self.tokens) if a in ("{", ","))
        if "using" in self.head and "=" not in self.tokens:
            names.update(self.tokens[-2:-1])
        return set(filter(_is_name, names))

    @property
    def parameter_names(self) -> list[str]:
        """A function's. One that has no name is empty."""
        parameters, depth = [list[str]()], 0
        for token in self.tokens[self._called[-1][1] + 1 :]:
            if depth == 0 and token == ")":
                break
            if depth == 0 and token == ",":
                parameters.append([])
            elif depth == 0:
                parameters[-1].append(token)
            depth += _DEPTHS.get(token, (token == "<") - (token == ">"))
        plain = (itertools.takewhile(lambda x: x not in ("=", "["), each) for each in parameters)
        words = ([x for x in each if x != "const" and "restrict" not in x] for each in plain)
        return [each[-1] if len(each) > 1 and _is_name(each[-1]) else "" for each in words]


def words_in(text: str) -> list[str]:
    return re.findall(r"\b[^\W\d]\w*", re.sub(_STRING, "", text))


def members(text: str, declaration: Declaration) -> Iterator[Declaration]:
    """Those of a struct or a class, less any `public:` before them."""
    marks = [at for token, at in declaration.outline if token == "{"]
    if marks and not declaration.is_function and {"struct", "class"} & set(declaration.head):
        body = declaration.spans[marks[0]][1], declaration.spans[-1][1]
        for each in read_declarations(text, (), body):
            if isinstance(each, Declaration):
                start = 2 * (each.tokens[1:2] == [":"])
                yield Declaration(each.tokens[start:], each.spans[start:], ())


def read_declarations(
    text: str, whole: Container[str] = (), span: tuple[int, int] = (0, sys.maxsize)
) -> Iterator[Directive | Declaration]:
    """`whole` has the macros whose calls need no semicolon. It may grow as the text is read."""
    tokens, spans, namespaces = list[str](), list[tuple[int, int]](), list[str]()
    depth, depths_at_if = 0, list[int]()
    for match in _TOKEN.finditer(text, *span):
        token = match[0]
        if match["comment"]:
            continue
        if match["directive"]:
            directive = _directive(match)
            if directive.kind.startswith("if"):
                depths_at_if.append(depth)
            elif directive.kind.startswith("el") and depths_at_if:
                depth = depths_at_if[-1]  # each side may open the same brace
            elif directive.kind == "endif":
                depths_at_if = depths_at_if[:-1]
            yield directive
            continue
        if depth == 0 and token == "{" and (opened := _namespace(tokens)) is not None:
            tokens, spans, namespaces = [], [], [*namespaces, opened]
            continue
        closes_namespace = depth == 0 and token == "}"
        if not closes_namespace:
            tokens.append(token)
            spans.append(match.span())
            depth = max(depth + _DEPTHS.get(token, 0), 0)
        if depth == 0 and token in (";", "}", ")") and tokens:
            found = Declaration(tokens, spans, tuple(filter(None, namespaces)))
            has_body = token == "}" and (closes_namespace or found.is_function)
            if token == ";" or has_body or (token == ")" and tokens[0] in whole):
                yield found
                tokens, spans = [], []
        namespaces = namespaces[:-1] if closes_namespace else namespaces
    if tokens:
        yield Declaration(tokens, spans, ())


def _directive(match: re.Match[str]) -> Directive:
    line = re.sub(rf"({_STRING})|{_COMMENT}|\\\r?\n", r"\1 ", match[0][1:], flags=re.DOTALL)
    kind, rest = re.findall(r"\s*(\w*)(.*)", line, re.DOTALL)[0]
    return Directive(kind, rest.strip(), match.span())


def _namespace(tokens: Sequence[str]) -> str | None:
    """The name of the one that a brace opens here: empty if it has none, as `extern "C"` does."""
    if "namespace" in tokens:
        return "".join(tokens[tokens.index("namespace") + 1 :])
    return "" if tokens[-2:-1] == ["extern"] and tokens[-1].startswith('"') else None


def _is_name(token: str) -> bool:
    return token.isidentifier() and token not in _NO_NAMES
