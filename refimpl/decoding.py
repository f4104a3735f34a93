"""Turning a file's bytes into text."""

from refimpl.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def decode_text(data: bytes) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if best is None:
        raise InputError("it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252")
    return str(best)
