"""Text dumps: hex words, decimals and hex floats, in lists, logs and tables."""

from refimpl.vectors.dumps.addressed import read_addressed
from refimpl.vectors.dumps.cleaning import clean
from refimpl.vectors.dumps.columns import choose_cells
from refimpl.vectors.dumps.commas import restore_decimal_points
from refimpl.vectors.dumps.jsontext import is_json, read_json
from refimpl.vectors.dumps.request import Dump, Request
from refimpl.vectors.dumps.rows import Lines, find_rows


def read_text(request: Request, text: str) -> Dump:
    """Each step lets go of what the last one made, so a large file is never held many times."""
    if is_json(request, text):
        return read_json(request, text)
    if dump := read_addressed(request, text):
        return dump
    text, comments = clean(request, text)
    lines = Lines(text)
    del text
    numerals = choose_cells(request, find_rows(request, lines, comments))
    lines.keep(())
    restore_decimal_points(request, numerals.tokens)
    return numerals.parse()
