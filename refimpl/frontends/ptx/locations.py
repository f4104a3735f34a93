"""Reading `.file` and `.loc`, which tie statements to lines of the source."""

import re

from refimpl.frontends.ptx.module import Location
from refimpl.frontends.ptx.operands import OperandReader
from refimpl.frontends.ptx.tokens import Tokens

_DEEPEST = 200  # of inlining, as far as it is followed
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_CALLER = re.compile(r"@\[ ([^@]+?):(\d{1,9})(?::\d+)? ")
_LONGEST_COMMENT = 2000


class LocationReader:
    """`current` is where the next statement comes from."""

    def __init__(self, tokens: Tokens, operands: OperandReader) -> None:
        self._tokens, self._number = tokens, operands.whole_number
        self._earlier: dict[tuple[int, ...], tuple[Location, int]] = {}  # with their depths
        self.current: Location | None = None

    def read_file(self) -> tuple[int, str]:
        number, path = self._number(), self._path()
        if self._tokens.kind == "string":  # the first was its folder
            path = name if (name := self._path()).startswith("/") else f"{path}/{name}"
        while self._tokens.accept(","):  # its time and size
            self._number()
        return number, path

    def _path(self) -> str:
        quoted = self._tokens.take_a("string", "a file's name").encode()[1:-1]
        plain = _ESCAPE.sub(lambda x: bytes([int(x[1], 8)]) if x[1][1:] else x[1], quoted)
        return plain.decode(errors="replace")

    def read_loc(self) -> None:
        """`inlined_at` names only the caller's place; an earlier `.loc` of that has the rest."""
        tokens, place, caller, depth = self._tokens, self._place(), None, 0
        while tokens.accept(","):
            if tokens.accept("inlined_at"):
                at = self._place()
                caller, depth = self._earlier.get(at, (Location(at[0], at[1]), 0))
            else:
                tokens.expect("function_name")
                if tokens.take() and tokens.accept("+"):
                    self._number()
        if caller is None:  # Triton tells only in a comment: a.py:1:2 @[ b.py:3:4 ]
            for path, line in reversed(_CALLER.findall(tokens.comment[:_LONGEST_COMMENT])):
                caller = Location(path, int(line), caller)
        if place[1] or caller:  # line 0 is none, and then the one before is the best guide
            self.current = Location(place[0], place[1], caller if depth < _DEEPEST else None)
            self._earlier[place] = self.current, (depth + 1) % (_DEEPEST + 1)

    def _place(self) -> tuple[int, ...]:
        """A file, a line and a column."""
        return tuple(self._number() for _ in range(3))
