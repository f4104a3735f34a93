"""Text dumps: hex words, decimals and hex floats, in lists, logs and tables."""

import re
from dataclasses import replace

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.vectors.dumps.base import Dump, Request
from refimpl.vectors.dumps.cleaning import clean
from refimpl.vectors.dumps.columns import choose_cells
from refimpl.vectors.dumps.commas import with_decimal_points
from refimpl.vectors.dumps.decoding import decode, line_at
from refimpl.vectors.dumps.numbers import Tokens
from refimpl.vectors.dumps.rows import find_rows

_ADDRESS = re.compile(r"(?<!\S)@([0-9a-fA-F]{1,16})(?!\S)")


def read_text(request: Request, data: Array) -> Dump:
    notes: list[str] = []
    text, comments = clean(request, decode(request, data), notes)
    rows = find_rows(request, _without_addresses(request, text), comments, notes)
    cells = choose_cells(request, rows, notes)
    tokens = with_decimal_points(request, cells.tokens)
    dump = Tokens(request, request.fmt or F32, tokens, cells.line_of).parse()
    return replace(dump, notes=(*notes, *dump.notes))


def _without_addresses(request: Request, text: str) -> str:
    """Take out `$readmemh`'s @addresses, which must leave no gap between the words."""
    if "@" not in text:
        return text
    following, position = None, 0
    for match in _ADDRESS.finditer(text):
        address = int(match[1], 16)
        if following is not None:
            following += len(text[position : match.start()].split())
            if address != following:
                raise request.error(
                    f"{match[0]} should be @{following:x}, so words are missing or repeated",
                    line_at(text, match.start()),
                )
        following, position = address, match.end()
    return _ADDRESS.sub("", text)
