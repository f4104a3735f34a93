"""A text dump's bytes as plain characters."""

import re

from refimpl.decoding import decode_text
from refimpl.errors import InputError
from refimpl.vectors.dumps.request import Request

MAX_LINE_CHARACTERS = 64 << 20

_CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
_COLOUR = re.compile("\x1b\\[[0-9;]*[mK]")
_LOOKALIKES = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{INFINITY}": "inf",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{LEFT DOUBLE QUOTATION MARK}": '"',
    "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
    "\N{ZERO WIDTH SPACE}": "",
    "\N{ZERO WIDTH NO-BREAK SPACE}": "",  # the BOM of a second file, after `cat`
}


def looks_like_text(start: bytes) -> bool:
    try:
        text = decode_text(start)
    except InputError:
        return False
    plain = sum(character.isascii() for character in text) >= 0.9 * len(text)
    return (
        plain and not _CONTROL.search(text) and re.search(r"[0-9]|(?i:nan|inf)", text) is not None
    )


def decode(request: Request, data: bytes) -> str:
    """The text, with plain newlines, spaces and minus signs."""
    try:
        text = decode_text(data)
    except InputError as error:
        raise request.error(f"{error}. For raw data, pass --encoding raw") from None
    del data  # so that a large file is held only once
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = _COLOUR.sub("", text).rstrip("\x1a")
    if not text.isascii():
        for lookalike, plain in _LOOKALIKES.items():
            text = text.replace(lookalike, plain)
    if found := _CONTROL.search(text):
        raise request.error(
            f"the byte {ord(found[0]):#04x} is not text; for raw data, pass --encoding raw",
            line_at(text, found.start()),
        )
    start = 0
    while len(text) - start > MAX_LINE_CHARACTERS:
        end = text.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)
        if end < 0:
            limit = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
            raise request.error(limit, line_at(text, start))
        start = end + 1
    return text


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
