"""Quoting the lines of a kernel's source."""

import io
from collections.abc import Callable
from functools import cache
from pathlib import Path

from refimpl.decoding import decode_text
from refimpl.errors import InputError


def line_reader(may_show: Callable[[str], bool]) -> Callable[[str | None, int | None], str]:
    """A function from a file and a line to its text, which is empty if that cannot be had."""

    @cache
    def lines(file: str) -> dict[int | None, str]:
        try:
            text = decode_text(Path(file).read_bytes()) if may_show(file) else ""
        except (OSError, InputError):
            return {}
        return dict(enumerate(io.StringIO(text, newline=None), 1))

    return lambda file, line: " ".join(lines(file).get(line, "").split()) if file else ""
