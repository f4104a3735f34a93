"""A text file's bytes as characters."""

import codecs
import re

from refimpl.bits import Array
from refimpl.vectors.dumps.base import MAX_LINE_CHARACTERS, MAX_TEXT_BYTES, Request, over_limit

SNIFFED = 4096  # bytes at the start of a file that decide what it is

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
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


def _codec_of(start: bytes) -> str:
    """The codec that a file's first bytes suggest."""
    for mark, codec in _MARKS.items():
        if start.startswith(mark):
            return codec
    for codec, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if high_bytes.count(0) > 0.9 * len(high_bytes):
            return codec
    return "utf-8"


def looks_like_text(start: bytes) -> bool:
    text = start.decode(_codec_of(start), errors="replace")
    plain = sum(character.isascii() for character in text) >= 0.9 * len(text)
    return (
        plain and not _CONTROL.search(text) and re.search(r"[0-9]|(?i:nan|inf)", text) is not None
    )


def decode(request: Request, data: Array) -> str:
    """The text, with plain newlines, spaces and minus signs."""
    if data.size > MAX_TEXT_BYTES:
        raise over_limit(request, "a text file", data.size, MAX_TEXT_BYTES)
    codec = _codec_of(data[:SNIFFED].tobytes())
    try:
        text = str(data.data, codec)
    except UnicodeError as error:
        if not codec.startswith("utf-8"):
            raise request.error(f"it starts as {codec} text but is damaged ({error})") from None
        # Numbers are ASCII, so a wrong guess at the code page can only garble a title.
        text = str(data.data, "cp1252", errors="replace")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = _COLOUR.sub("", text).rstrip("\x00\x1a")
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
