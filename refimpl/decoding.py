"""Turning a file's bytes into text."""

import math

from refimpl.errors import InputError

# Latin-1 has a character for every byte, so another Windows code page garbles only its own letters.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1", "utf_16_le", "utf_16_be"]


def decode_text(data: bytes) -> str:
    from charset_normalizer import CharsetMatch, from_bytes

    # The library's own ranking is made for prose: it takes b"1.5\n" for two Chinese characters.
    # Numbers and source code are mostly ASCII.
    def rank(match: CharsetMatch) -> tuple[float, int]:
        start = data[:4096].decode(match.encoding, "ignore")
        plain = sum("\t" <= character <= "~" for character in start)
        return (plain + 1) / (len(start) + 1), -_ENCODINGS.index(match.encoding)

    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    text = str(max(matches, key=rank)).rstrip("\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            "it is not text in UTF-8, UTF-16, UTF-32 or a Windows code page: "
            f"line {line} has a NUL byte"
        )
    return text
