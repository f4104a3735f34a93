"""What reading a dump takes and gives, and the limits on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.formats import U8, Accepts, Format, typed
from refimpl.vectors.dumps import tokens

Role = Literal["output", "input"]

_BYTE_ORDERS = ("little", "big")
_ENCODINGS = ("raw", "hex", "bits", "decimal", "decimal-comma", "exact")

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

MAX_TEXT_BYTES = 256 << 20
_MAX_UNPACKED_BYTES = 2 << 30  # whatever is unpacked in memory, or comes through a pipe

_USUAL_NAMES = {
    "output": ("output", "outputs", "out", "y", "actual", "got", "result", "results", "output0"),
    "input": ("input", "inputs", "in", "x", "input0"),
}
_OPERAND_NAMES = (
    ("a", "input0", "in0", "lhs"),
    ("b", "input1", "in1", "rhs"),
    ("c", "input2", "in2"),
)


@dataclass(frozen=True, eq=False)
class Dump:
    """A file's values, typed, and in its own shape if it records one."""

    values: Array
    # For decimals too short to fix the bits: the least and greatest value that each could have
    # been. A device's outputs cannot be judged soundly against inputs that have bounds.
    bounds: tuple[Array, Array] | None = None
    notes: tuple[str, ...] = ()  # whole sentences on what was assumed or skipped
    # Wider bounds, for decimals that may have been cut though nothing shows that they were.
    # They never stand in the way of a pass, but a failure must hold for all that lies within them.
    doubt: tuple[Array, Array] | None = None
    is_bytes: bool = False  # its type and byte order came from the request alone
    too_fine: bool = False  # some decimals are more precise than the type, as f64's would be
    column: str | None = None  # the column or array that was taken; "" for the only one of a text


@dataclass(frozen=True)
class Request:
    """One call of `read_dump`, and the notes that it has gathered."""

    path: Path
    fmt: Format | None
    role: Role = "output"  # without a `column`, one with a usual name for this is taken
    byte_order: str | None = None  # of a raw file
    column: str | int | None = None  # of a table, or an archive's array: a name or a place from 0
    encoding: str | None = None  # settles what a file leaves open
    type_is_stated: bool = True  # by the user, and not by another file or by default
    accepts: Accepts = "patterns"
    operand: int | None = None  # which of an op's inputs this is, if it has several
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for what, value, known in (
            ("byte order", self.byte_order, _BYTE_ORDERS),
            ("encoding", self.encoding, _ENCODINGS),
        ):
            if value is not None and value not in known:
                raise unknown(what, value, known)

    @property
    def flag(self) -> str:
        return "--input-column" if self.role == "input" else "--column"

    def error(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{'' if line is None else f', line {line}'}: {problem}")

    def note(self, what: str) -> None:
        self.notes.append(f"{self.path}: {what}.")

    def limit(self, what: str, size: int, most: int = _MAX_UNPACKED_BYTES) -> None:
        if size > most:
            raise self.error(
                f"{what} of {size:,} bytes is over the limit of {most >> 20:,} MiB; "
                "raw .bin and .npy files have no limit"
            )

    def typed(self, values: Array, *, is_declared: bool = False) -> Array:
        """A file that `is_declared` has a name for each fp8 type, so its bytes are numbers."""
        fmt = self.fmt or (U8 if is_declared and values.dtype == U8.dtype else None)
        return typed(values, fmt, str(self.path), self.accepts)

    def is_number(self, token: str) -> bool:
        """A word such as b8 is a value only where values are single bytes."""
        has_bytes = self.fmt is not None and self.fmt.size == 1 and self.accepts != "truths"
        return tokens.is_number(token) or (has_bytes and tokens.is_hex_byte(token))

    def census(self, line: str) -> str:
        """A letter for each of a line's first tokens: n for a number, w for a word."""
        return "".join("n" if self.is_number(each) else "w" for each in tokens.first_of(line))

    def recognises(self, name: str) -> bool:
        """Whether this is the column asked for, or a usual name for inputs or outputs."""
        asked = _key(name) == _key(str(self.column))
        is_operand = self.operand is not None and any(_key(name) in own for own in _OPERAND_NAMES)
        return asked or is_operand or is_usual_name(name, "input") or is_usual_name(name, "output")

    def choose(self, what: str, names: list[str], candidates: Sequence[int] = ()) -> int:
        """Which of a file's columns or arrays is meant. Unasked, it is one of any `candidates`."""
        candidates = candidates or range(len(names))
        keys = [_key(name) for name in names]
        listed = ", ".join(repr(name[:40]) for name in names[:20])
        if self.column is not None:
            wanted = str(self.column).strip()
            for spellings, key in ((names, wanted), (keys, _key(wanted))):
                if spellings.count(key) == 1:
                    return spellings.index(key)
            if wanted in map(str, range(len(names))):
                return int(wanted)
            raise self.error(f"no single {what} is called {wanted!r}; there are {listed}")
        if len(candidates) == 1:
            return candidates[0]
        own = () if self.operand is None else _OPERAND_NAMES[self.operand]
        usual = [index for index in candidates if keys[index] in own] or [
            index for index in candidates if is_usual_name(names[index], self.role)
        ]
        if len(usual) == 1:
            return usual[0]
        raise self.error(
            f"cannot tell which {what} holds the {self.role}s: there are {listed}. "
            f"Choose one with {self.flag}, by name or by position from 0"
            + (f", or pass {self.flag} all" if what == "column" else "")
        )


def is_usual_name(name: str, role: Role) -> bool:
    return _key(name) in _USUAL_NAMES[role]


def _key(name: str) -> str:
    """A name without its letter case and its unit, as in "Output (f32)"."""
    return re.sub(r"(?<=\w)\s*[(\[].*", "", name).strip().lower()
