"""Dumps as people have them: binary, text and JSON files, and other libraries' arrays."""

from refimpl.vectors.dumps.arrays import as_array
from refimpl.vectors.dumps.hints import both_misread_hint, misread_hint, wrong_length
from refimpl.vectors.dumps.reading import check_writable, read_dump, write_dump
from refimpl.vectors.dumps.request import BYTE_ORDERS, ENCODINGS, Dump, is_usual_name

__all__ = [
    "BYTE_ORDERS",
    "ENCODINGS",
    "Dump",
    "as_array",
    "both_misread_hint",
    "check_writable",
    "is_usual_name",
    "misread_hint",
    "read_dump",
    "write_dump",
    "wrong_length",
]
