"""A formula's text: its limits, Python's reading of it, and errors that point into it."""

import ast
import re
import warnings
from decimal import Decimal
from fractions import Fraction

from refimpl.errors import InputError

MOST_CHARACTERS = 2000
MOST_DEPTH = 64
MOST_STEPS = 500
MOST_DIGITS = 400  # in a number, and in the zeros that its exponent stands for

_SHOWN = 36  # characters on each side of an error
_SLIPS = (
    (r"&&", "write `and`"),
    (r"\|\|", "write `or`"),
    (r"\?", "write where(test, p, q)"),
    (r"!(?!=)", "write `not`"),
    (r";|\breturn\b", "a formula is one expression"),
    (r"\blambda\b", "lambda is a word of Python's; call the parameter something else"),
    (r"0[xX][0-9a-fA-F.]+[pP]", "write a number in decimal, or as 3 * 2**-5"),
    (r"(?<![\w.])[\d.]+([eE][-+]?\d+)?[fFhH]\b", "a number takes no suffix"),
    (r"(?<![\w.])[\d.]+ *(?![eE][-+]?\d|if\b|else\b|and\b|or\b)[A-Za-z(]", "a product needs *"),
    (r"^\w+(\([\w, ]*\))? *(=)(?!=)", "give only the right-hand side, or compare with =="),
)


class Source:
    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"the formula has {len(text)} characters, and the limit is {MOST_CHARACTERS}"
            )
        self.text = re.sub(r"\s", " ", text).strip()

    def error(self, place: ast.expr | ast.keyword | int, problem: str) -> InputError:
        return InputError(f"in the formula, {self.pointing(place, problem)}")

    def pointing(self, place: ast.expr | ast.keyword | int, problem: str) -> str:
        """The problem, with its column and a caret under the text there."""
        column = place if isinstance(place, int) else place.col_offset
        start, stop = max(0, column - _SHOWN), column + _SHOWN
        before = "..." * (start > 0) + self.text[start:column]
        line = before + self.text[column:stop] + "..." * (stop < len(self.text))
        shown = "".join(each if each.isprintable() else "?" for each in line)
        return f"at column {column + 1}: {problem}\n  {shown}\n  {' ' * len(before)}^"

    def of(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def operator_after(self, node: ast.expr) -> int:
        """The column of the operator whose left side this is."""
        rest = self.text[node.end_col_offset :]
        return len(self.text) - len(rest.lstrip(" )"))

    def syntax(self) -> ast.expr:
        """Python's own parse, which runs nothing."""
        if stray := re.search(r"[^ -~]|[#\\]", self.text):
            raise self.error(stray.start(), f"a formula cannot have the character {stray[0]!a}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                root = ast.parse(self.text, mode="eval").body
        except (RecursionError, MemoryError):
            raise self.too_deep(0) from None
        except SyntaxError as error:
            raise self._misspelt(error) from None
        level: list[ast.AST] = [root]
        for _ in range(MOST_DEPTH + 2):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise self.too_deep(next((each for each in level if isinstance(each, ast.expr)), 0))
        return root

    def too_deep(self, place: ast.expr | int) -> InputError:
        return self.error(
            place,
            f"it is nested more than {MOST_DEPTH} deep, which is the limit; each operator of a "
            "chain such as p + q + r is a level, so put a long sum's terms in bracketed groups",
        )

    def _misspelt(self, error: SyntaxError) -> InputError:
        if "too many nested" in error.msg:
            return self.too_deep((error.offset or 1) - 1)
        for pattern, advice in _SLIPS:
            if found := re.search(pattern, self.text):
                return self.error(found.start(), advice)
        if not error.offset or error.offset > len(self.text):
            return self.error(len(self.text), "it ends too soon")
        return self.error(error.offset - 1, error.msg)

    def number(self, node: ast.Constant) -> Fraction:
        """The exact value of a literal, which Python's float is not."""
        text = self.of(node).lower().replace("_", "")
        digits, _, power = text.partition("e")
        if isinstance(node.value, int):
            digits, power = text, ""
        if len(digits) > MOST_DIGITS or abs(int(power or 0)) > MOST_DIGITS:
            raise self.error(
                node, f"a number may have {MOST_DIGITS} digits, and an exponent of ±{MOST_DIGITS}"
            )
        return Fraction(node.value if isinstance(node.value, int) else Decimal(text))
