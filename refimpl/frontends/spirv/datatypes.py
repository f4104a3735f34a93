"""SPIR-V's types, as the scalars that they hold and where those lie in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.routine import DType, Register, round_up

_MAX_SCALARS = 1 << 16


class Storage(IntEnum):
    UNIFORM_CONSTANT = 0
    UNIFORM = 2
    WORKGROUP = 4
    PRIVATE = 6
    FUNCTION = 7
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12


class ImageShape(NamedTuple):
    axes: int
    channel: DType | None  # what a shader's format qualifier says that it holds
    is_signed: bool | None  # whether a shader's type is of signed integers, if it is of integers
    is_read_only: bool
    is_write_only: bool


@dataclass(frozen=True, eq=False)
class Type:
    kind: str  # void, scalar, pointer, vector, array or struct
    size: int = 0
    alignment: int = 1
    count: int = 0  # scalars in all
    dtype: DType | None = None  # of a scalar or a pointer, or of a vector's components
    members: tuple["Type", ...] = ()  # a vector or an array lists its element once
    offsets: tuple[int, ...] = ()
    length: int = 0  # 0 for an array whose length comes with the buffer
    stride: int = 0
    pointee: int = 0  # an id, since types can refer to themselves through pointers
    storage: int = 0
    image: ImageShape | None = None  # of a struct that stands for one
    is_sampler: bool = False

    @property
    def scalar(self) -> DType:
        if self.dtype is None:
            raise Malformed(f"it needs a scalar or a vector, not a {self.kind}")
        return self.dtype

    @property
    def is_wrapper(self) -> bool:
        """Whether a buffer of these is just a buffer of their first member's type."""
        return self.kind == "array" or (self.kind == "struct" and self.length == 1)

    @cached_property
    def leaves(self) -> list[tuple[int, DType]]:
        """Each scalar's offset and type."""
        if self.count > _MAX_SCALARS:
            raise Unsupported(f"a value of over {_MAX_SCALARS:,} scalars")
        if self.kind in ("scalar", "pointer"):
            return [(0, self.scalar)]
        if self.count == 0:
            return []
        parts = map(self.member, range(self.length))
        return [(start + at, dtype) for part, start in parts for at, dtype in part.leaves]

    def member(self, index: int) -> tuple["Type", int]:
        """A member's type and offset."""
        if not 0 <= index < self.length:
            raise Malformed(f"index {index} is outside a {self.kind} of {self.length}")
        if self.kind == "struct":
            return self.members[index], self.offsets[index]
        return self.members[0], index * self.stride

    def span(self, indices: Sequence[int]) -> slice:
        """Which of the scalars make up a nested member."""
        first, current = 0, self
        for index in indices:
            inner, _ = current.member(index)
            if current.kind == "struct":
                first += sum(member.count for member in current.members[:index])
            else:
                first += index * inner.count
            current = inner
        return slice(first, first + current.count)


class Typed(NamedTuple):
    """What an id stands for: a register for each scalar of its type."""

    type: Type
    registers: Sequence[Register]


def scalar_type(dtype: DType) -> Type:
    return Type("scalar", dtype.itemsize, dtype.itemsize, 1, dtype)


def vector_type(element: Type, length: int) -> Type:
    if element.kind != "scalar" or length not in (2, 3, 4, 8, 16):
        raise Malformed(f"a vector cannot be {length} of a {element.kind}")
    size = element.size * (4 if length == 3 else length)
    array = array_type(element, length, None)
    return replace(array, kind="vector", size=size, alignment=size, dtype=element.dtype)


def array_type(element: Type, length: int, stride: int | None) -> Type:
    stride = element.size if stride is None else stride
    if stride == 0:
        raise Malformed("an array's elements have no size")
    return Type(
        "array",
        max(stride * length, stride * (length - 1) + element.size if length else 0),
        element.alignment,
        element.count * length,
        members=(element,),
        length=length,
        stride=stride,
    )


def struct_type(members: Sequence[Type], given: Sequence[int | None], *, packed: bool) -> Type:
    """A member without a given offset lies where C would put it."""
    offsets, end, alignment = [], 0, 1
    for member, offset in zip(members, given, strict=True):
        step = 1 if packed else member.alignment
        offsets.append(round_up(end, step) if offset is None else offset)
        end, alignment = max(end, offsets[-1] + member.size), max(alignment, step)
    return Type(
        "struct",
        round_up(end, alignment),
        alignment,
        sum(member.count for member in members),
        members=tuple(members),
        offsets=tuple(offsets),
        length=len(members),
    )
