"""Quoting the lines of a kernel's source."""

import io
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from refimpl.decoding import decode_text
from refimpl.errors import InputError

_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d{1,9})\s*(?:"([^"]*)")?')


def line_reader(may_show: Callable[[str], bool]) -> Callable[[str | None, int | None], str]:
    """A function from a file and a line to its text, which is empty if that cannot be had."""

    @cache
    def lines(file: str) -> dict[int, str]:
        try:
            text = decode_text(Path(file).read_bytes()) if may_show(file) else ""
        except (OSError, InputError):
            return {}
        return _numbered(text, Path(file).name)

    def quote(file: str | None, line: int | None) -> str:
        if not file or line is None:
            return ""
        own = lines(file).get(line, "")
        if own and not re.search(r"\w", own):  # an operator, alone on a line of a long statement
            own = " ".join(lines(file).get(line + each, "") for each in (-1, 0, 1))
        return " ".join(own.split())

    return quote


def _numbered(text: str, name: str) -> dict[int, str]:
    """By any `#line`, as a compiler numbers them. A number that is given twice has no text."""
    found, number, is_own = dict[int, str](), 1, True
    for line in io.StringIO(text, newline=None):
        if directive := _DIRECTIVE.match(line):
            number = int(directive[1])
            is_own = is_own if directive[2] is None else Path(directive[2]).name == name
            continue
        if is_own and line.strip() and not line.lstrip().startswith(("#", "//")):
            found[number] = "" if number in found else line
        number += 1
    return found
