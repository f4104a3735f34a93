"""Text dumps: hex words, decimals and hex floats, in lists, logs and tables."""

import re
from dataclasses import replace

from refimpl.vectors.dumps.addressed import read_addressed
from refimpl.vectors.dumps.characters import line_at
from refimpl.vectors.dumps.cleaning import clean
from refimpl.vectors.dumps.columns import choose_cells
from refimpl.vectors.dumps.commas import restore_decimal_points
from refimpl.vectors.dumps.jsontext import is_json, read_json
from refimpl.vectors.dumps.numerals import Numerals
from refimpl.vectors.dumps.request import Dump, Request
from refimpl.vectors.dumps.rows import filled_lines, find_rows

_ADDRESS = re.compile(r"(?<!\S)@([0-9a-fA-F]{1,16})(?!\S)")


def read_text(request: Request, text: str) -> Dump:
    """Each step lets go of what the last one made, so a large file is never held many times."""
    if is_json(request, text):
        return read_json(request, text)
    if dump := read_addressed(request, text):
        return dump
    notes: list[str] = []
    text, comments = clean(request, text, notes)
    lines, numbers = filled_lines(_without_addresses(request, text))
    del text
    cells = choose_cells(request, find_rows(request, lines, numbers, comments, notes), notes)
    lines.keep(())
    restore_decimal_points(request, cells.tokens)
    tokens = Numerals(request, cells.tokens, lambda why, at: request.error(why, cells.line_of(at)))
    dump = tokens.parse()
    return replace(dump, notes=(*notes, *dump.notes), column=cells.column)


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
