"""A text file's bytes as characters."""

import codecs
import re

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def codec_of(start: bytes) -> str:
    """The codec that a file's first bytes suggest."""
    for mark, codec in _MARKS.items():
        if start.startswith(mark):
            return codec
    for codec, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if high_bytes.count(0) > 0.9 * len(high_bytes):
            return codec
    return "utf-8"


def looks_like_text(start: bytes) -> bool:
    text = start.decode(codec_of(start), errors="replace")
    plain = sum(character.isascii() for character in text) >= 0.9 * len(text)
    return plain and not CONTROL.search(text) and re.search(r"[0-9]|(?i:nan|inf)", text) is not None
