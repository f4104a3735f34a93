"""PTX text as a stream of words, numbers and marks."""

import re
from collections.abc import Iterator

from refimpl.ir.errors import Malformed

_DOTTED = r"\.\w+(?:::\w+)*"
_TOKEN = re.compile(
    rf"""
      (?P<blank> \s+ | //[^\n]* | /\*.*?(?:\*/|\Z) | \#[ \t]*(?:line\b|\d)[^\n]* | @@DWARF[^\n]* )
    | (?P<word> (?:[A-Za-z_$]|%[\w$])[\w$]*+(?>{_DOTTED})*+ )
    | (?P<number> (?:\d++\.\d*+|\.\d++|\d++(?=[eE]))(?:[eE][-+]?\d++)?(?!\w) | \d\w*+ )
    | (?P<directive> {_DOTTED} )
    | (?P<string> "(?>[^"\\\n]|\\.)*+" )
    | (?P<mark> << | >> | [<>=!]= | && | \|\| | . )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
END = "end"


class Tokens:
    """The token at hand is `text`, of `kind`, on `line`.

    The last one taken was on `last_line`, and `comment` is the rest of that line, if it is one.
    """

    def __init__(self, text: str) -> None:
        self._stream = _scanned(text)
        self.kind, self.text, self.line, self.comment = next(self._stream)
        self.last_line = self.line

    def take(self) -> str:
        if self.kind == END:
            raise Malformed("the file ends too soon")
        text, self.last_line = self.text, self.line
        self.kind, self.text, self.line, self.comment = next(self._stream)
        return text

    def accept(self, text: str) -> bool:
        return self.text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(repr(text))

    def take_a(self, kind: str, what: str) -> str:
        if self.kind != kind:
            raise self.unexpected(what)
        return self.take()

    def skip_past(self, closing: str) -> None:
        while self.take() != closing:
            pass

    def unexpected(self, wanted: str) -> Malformed:
        found = "the end of the file" if self.kind == END else repr(shortened(self.text))
        return Malformed(f"expected {wanted}, but found {found}")


def shortened(text: str) -> str:
    return text if len(text) <= 100 else text[:97] + "..."


def _scanned(text: str) -> Iterator[tuple[str, str, int, str]]:
    line, last, comment = 1, 1, ""
    for found in _TOKEN.finditer(text):
        kind, token = found.lastgroup or "", found[0]
        if token.startswith("/*") and not token[2:].endswith("*/"):
            kind, token = "mark", "/*"
        if kind != "blank":
            yield kind, token, line, comment
            last, comment = line, ""
        elif line == last and token.startswith("//"):
            comment = token
        else:
            line += token.count("\n")
    yield END, "", last, ""
