"""Telling what is meant as a number, even a damaged one, from the words around it."""

import re

# Spaces, and whatever else separates values and their labels on a line that is not a table's row.
_PUNCTUATION = str.maketrans(dict.fromkeys(",;|=:()[]{}\"'>", " "))
_DATE_OR_VERSION = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:T\d+)?|\d+(?:x\d+){1,7}|\d+-?[a-z]{3,}"
)
_NUMBER = re.compile(
    r"[-+]?\.?\d.*"
    r"|[-+]?\.?(?:inf|infinity|[qs]?nan[qs]?)f?"
    r"|true|false"
    r"|(?:[0-9a-fxz]_?){4}(?:(?:[0-9a-fxz]_?){4}){0,3}|ff|xx|zz|[a-f]+\d[0-9a-f]{3,}"
    r"|n/a|na|null|none|#[a-z/0#]+[!?]?|\.\.\.",  # stand-ins for a value, which must not be skipped
    re.IGNORECASE,
)
_HEX_BYTE = re.compile(r"[a-f][0-9a-fxz]|[xz][a-f]", re.IGNORECASE)
_LOOKED_AT = 2000  # characters of a line


def split_loosely(line: str) -> list[str]:
    return line.replace("->", " ").translate(_PUNCTUATION).split()


def is_number(token: str) -> bool:
    if _NUMBER.fullmatch(token) is None:
        return False
    return _DATE_OR_VERSION.fullmatch(token) is None or _is_hex_like(token)


def is_hex_byte(token: str) -> bool:
    return _HEX_BYTE.fullmatch(token) is not None


def first_of(line: str) -> list[str]:
    """The tokens at the start of a line, none of them cut short."""
    line = line.lstrip()
    tokens = split_loosely(line[:_LOOKED_AT])
    return tokens[:-1] if len(line) > _LOOKED_AT and len(tokens) > 1 else tokens


def _is_hex_like(token: str) -> bool:
    """Whether this is hex digits, perhaps with a simulator's unknown ones, and not a shape."""
    if token.lower().startswith("0x"):
        return True
    return len(token) in (4, 8, 16) and re.fullmatch("(?i)[0-9a-fxz]+", token) is not None
