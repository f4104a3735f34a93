"""The form that is run, as plain data: one flat function of scalar registers.

A pointer is a 64-bit integer whose top bits number a segment of memory, so that arithmetic and
casts on it need no special treatment.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from refimpl.bits import Array
from refimpl.ir.opcodes import PLAIN, Attributes, Opcode

DType: TypeAlias = np.dtype[Any]
Register: TypeAlias = int

BOOL: DType = np.dtype(bool)
U8: DType = np.dtype(np.uint8)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
HALF: DType = np.dtype(np.float16)
SINGLE: DType = np.dtype(np.float32)

SEGMENT_SHIFT = 44
_ORIGIN = 1 << (SEGMENT_SHIFT - 1)  # in the middle, so that a negative index stays near its segment


def address_of(segment: int) -> int:
    return ((segment + 1) << SEGMENT_SHIFT) + _ORIGIN


def locate(address: int) -> tuple[int, int]:
    """The segment that an address points into, or near, and the offset from its start."""
    segment = (address >> SEGMENT_SHIFT) - 1
    return segment, address - address_of(segment)


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def kind_of(dtype: DType) -> str:
    """b, i or f, for a boolean, an integer or a float. To NumPy, bf16 is none of them."""
    return "b" if dtype.kind == "b" else "i" if dtype.kind in "iu" else "f"


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


class Site(NamedTuple):
    """A place in the source, as far as that is known."""

    file: str | None = None
    line: int | None = None
    function: str = ""

    def __str__(self) -> str:
        if self.file is not None:
            return f"{PurePath(self.file).name}:{self.line}"
        return self.function or "the module"


@dataclass(slots=True, eq=False)
class Operation:
    opcode: Opcode
    operands: tuple[Register, ...]
    result: Register | None
    attributes: Attributes
    site: Site

    @classmethod
    def copy(cls, source: Register, target: Register | None, site: Site) -> "Operation":
        return cls(Opcode.COPY, (source,), target, PLAIN, site)

    @property
    def is_plain_copy(self) -> bool:
        return self.opcode is Opcode.COPY and not self.attributes.opaque

    @property
    def name(self) -> str:
        """What a trace calls it."""
        return self.attributes.name or self.opcode.name.lower()


@dataclass(slots=True, eq=False)
class BasicBlock:
    """It ends the invocation, jumps to one target, or picks the first of two if `condition`."""

    operations: list[Operation] = field(default_factory=list)
    targets: list["BasicBlock"] = field(default_factory=list)
    condition: Register | None = None
    site: Site = field(default_factory=Site)
    question: str = "the condition"
    label: int = 0  # in the source; its inlined copies share it
    is_predicated: bool = False  # the source has no branch round it, only a guarded instruction


class Segment(NamedTuple):
    """Memory that is private to each invocation (`size`), constant (`data`), or bound at launch.

    Then its `key` is a number for a buffer of elements, and a name for the launch's parameters.
    """

    name: str
    size: int = 0
    data: Array | None = None
    key: int | str | None = None

    @property
    def is_private(self) -> bool:
        return self.data is None and self.key is None


@dataclass
class Routine:
    """`blocks[0]` runs first. A register may be assigned more than once."""

    blocks: list[BasicBlock] = field(default_factory=list)
    dtypes: list[DType] = field(default_factory=list)
    constants: dict[Register, Array] = field(default_factory=dict)
    unset: dict[DType, Register] = field(default_factory=dict)  # uninitialised; they read as zero
    arguments: dict[int, Register] = field(default_factory=dict)  # given by whoever runs it
    segments: dict[int, Segment] = field(default_factory=dict)
    # Where the device's compiler may rewrite the code in a way that is not modelled, and how.
    caveats: list[tuple[Site, str]] = field(default_factory=list)
    _interned: dict[tuple[DType, bytes], Register] = field(default_factory=dict)

    def register(self, dtype: DType) -> Register:
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

    def constant(self, value: Any, dtype: DType | None = None) -> Register:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.tobytes())
        if key not in self._interned:
            self._interned[key] = self.register(array.dtype)
            self.constants[self._interned[key]] = array
        return self._interned[key]

    def unset_value(self, dtype: DType) -> Register:
        if dtype not in self.unset:
            self.unset[dtype] = self.register(dtype)
        return self.unset[dtype]

    def scratch_copy(self) -> "Routine":
        """One to which registers and constants can be added without this one's seeing them."""
        return replace(self, dtypes=list(self.dtypes), constants=dict(self.constants), _interned={})

    def operations(self) -> Iterator[Operation]:
        for block in self.blocks:
            yield from block.operations

    def assignments(self) -> Counter[Register | None]:
        return Counter(operation.result for operation in self.operations())

    def type_of(self, operation: Operation) -> DType:
        """That of its result, or else of its last operand, such as the value that it stores."""
        return self.dtypes[operation.operands[-1] if operation.result is None else operation.result]

    def place_of(self, register: Register) -> tuple[int, int] | None:
        """The segment and offset that a register points to, if it is a constant that does."""
        if register not in self.constants or self.dtypes[register] != U64:
            return None
        segment, offset = locate(int(self.constants[register]))
        return (segment, offset) if segment in self.segments else None

    def points_to_a_parameter(self, address: Register) -> bool:
        """Whether it is the constant address of something that is the same for a whole launch."""
        place = self.place_of(address)
        return place is not None and isinstance(self.segments[place[0]].key, str)


# What a device's compiler does to simplified code, in place.
Rewrite: TypeAlias = Callable[[Routine], None]
