"""What reading a dump takes and gives, and the limits on it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.formats import Format

Role = Literal["output", "input"]

BYTE_ORDERS = ("little", "big")
ENCODINGS = ("raw", "hex", "bits", "decimal", "decimal-comma", "exact")

MAX_TEXT_BYTES = 256 << 20
MAX_LINE_CHARACTERS = 64 << 20
MAX_UNPACKED_BYTES = 2 << 30  # an array in an .npz, a .pb file, or whatever comes through a pipe

_USUAL_NAMES = {
    "output": ("output", "outputs", "out", "y", "actual", "got", "result", "results", "output0"),
    "input": ("input", "inputs", "in", "x", "input0"),
}


@dataclass(frozen=True, eq=False)
class Dump:
    """A file's values, typed, and in its own shape if it records one."""

    values: Array
    # For decimals too short to fix the bits: the least and greatest value that each could have
    # been. A device's outputs cannot be judged soundly against inputs that have bounds.
    bounds: tuple[Array, Array] | None = None
    notes: tuple[str, ...] = ()  # whole sentences on what was assumed or skipped


@dataclass(frozen=True, kw_only=True)
class Request:
    """One call of `read_dump`."""

    path: Path
    fmt: Format | None
    role: Role
    byte_order: str | None
    column: str | int | None
    encoding: str | None

    def __post_init__(self) -> None:
        for what, value, known in (
            ("role", self.role, tuple(_USUAL_NAMES)),
            ("byte order", self.byte_order, BYTE_ORDERS),
            ("encoding", self.encoding, ENCODINGS),
        ):
            if value is not None and value not in known:
                raise unknown(what, value, known)

    @property
    def flag(self) -> str:
        return "--input-column" if self.role == "input" else "--column"

    def error(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{'' if line is None else f', line {line}'}: {problem}")

    def recognises(self, name: str) -> bool:
        """Whether this is the column asked for, or a usual name for inputs or outputs."""
        known = (_key(str(self.column)), *_USUAL_NAMES["input"], *_USUAL_NAMES["output"])
        return _key(name) in known

    def choose(self, names: list[str], candidates: list[int], what: str) -> int:
        """Which of a file's columns or arrays is meant. Only `candidates` are chosen unasked."""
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
        usual = [index for index in candidates if keys[index] in _USUAL_NAMES[self.role]]
        if len(usual) == 1:
            return usual[0]
        raise self.error(
            f"cannot tell which {what} holds the {self.role}s: there are {listed}. "
            f"Choose one with {self.flag}, by name or by position from 0"
            + (f", or pass {self.flag} all" if what == "column" else "")
        )


def _key(name: str) -> str:
    """A name without its letter case and its unit, as in "Output (f32)"."""
    return re.sub(r"(?<=\w)\s*[(\[].*", "", name).strip().lower()


def over_limit(request: Request, what: str, size: int, limit: int) -> InputError:
    return request.error(
        f"{what} of {size:,} bytes is over the limit of {limit >> 20:,} MiB; "
        "raw .bin and .npy files have no limit"
    )
