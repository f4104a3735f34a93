"""What a built kernel declares, in one form whether a driver, its SPIR-V or its PTX says so."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from refimpl.errors import InputError
from refimpl.formats import F16, F32, F64, TYPES, Format
from refimpl.layout import Triple
from refimpl.literals import parse_bits

FLOATS = {16: F16, 32: F32, 64: F64}
_INFINITY = re.compile(r"inf|∞|0x[0-9a-f]+\s*$", re.IGNORECASE)  # by name, or as bits


class Place(Enum):
    """The ways in which a value reaches a kernel."""

    POSITION = auto()  # a parameter of an OpenCL or CUDA kernel, or of a C function
    BINDING = auto()  # a shader's resource
    PUSH = auto()  # a shader's push constant


@dataclass(frozen=True)
class Scalar:
    kind: str  # bool, int, uint or float; or integer, where nothing says if it has a sign
    bits: int
    variant: str = ""  # the name of a float that is not IEEE 754's, such as bf16

    @classmethod
    def of(cls, fmt: Format) -> "Scalar":
        if fmt.is_float:
            return cls("float", fmt.width, "" if fmt in FLOATS.values() else fmt.name)
        return cls("int" if fmt.lowest < 0 else "uint", fmt.width)

    @property
    def format(self) -> Format:
        """A float's."""
        return TYPES[self.variant] if self.variant else FLOATS[self.bits]

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint", "integer")

    def encode(self, text: str) -> bytes:
        """A value as typed, as a specialization constant's bytes."""
        if self.kind == "float":
            bits = parse_bits(text, fmt := self.format)
            if bits & fmt.magnitude_mask == fmt.overflow_bits and not _INFINITY.search(text):
                raise InputError(
                    f"{text} does not fit {fmt}, whose largest value is {fmt.largest:g}"
                )
            return bits.to_bytes(self.bits // 8, "little")
        try:
            if self.kind == "bool":
                return struct.pack("I", {"0": 0, "false": 0, "1": 1, "true": 1}[text.lower()])
            value = int(text, 16 if "x" in text.lower() else 10)
            return value.to_bytes(self.bits // 8, "little", signed=self.kind == "int")
        except (KeyError, ValueError, OverflowError):
            raise InputError(f"{text!r} is not a value of the constant's type, {self}") from None

    def __str__(self) -> str:
        return "bool" if self.kind == "bool" else self.variant or f"{self.bits}-bit {self.kind}"


OPENCL_SCALARS = {
    **{Scalar("int", 8 << n): name for n, name in enumerate(("char", "short", "int", "long"))},
    **{Scalar("float", 16 << n): name for n, name in enumerate(("half", "float", "double"))},
}


class Kind(Enum):
    """What a formal parameter is."""

    VALUE = auto()  # a number, or a vector or a struct of them
    BUFFER = auto()  # a storage buffer in set 0, or a pointer to __global or __constant memory
    UNIFORM = auto()  # a uniform buffer in set 0
    IMAGE = auto()
    SAMPLER = auto()  # OpenCL's sampler_t
    OTHER = auto()  # what no call can pass, such as __local memory; `Formal.type` says what


class Member(NamedTuple):
    """One scalar of a push constant or a uniform buffer."""

    name: str  # as in `n`, `limits.x` or `sizes[1].y`; empty without debug names
    offset: int  # bytes from the start of the whole block
    scalar: Scalar

    @property
    def title(self) -> str:
        return self.name or f"the member at byte {self.offset}"


@dataclass(frozen=True)
class Formal:
    """A formal parameter: one thing that a kernel takes. What is not known of it is None."""

    place: Place
    number: int  # its position, its binding, or a push constant's offset in bytes
    kind: Kind | None = None
    scalar: Scalar | None = None  # what it is, or what its items or texels are made of
    components: int = 1  # scalars in it, or in each of a buffer's items
    stride: int | None = None  # bytes from one item to the next
    struct_size: int | None = None  # in bytes, if it is or points to a struct of OpenCL's or CUDA's
    type: str | None = None  # as its language spells it, without a star: `uint`, `image2d_t`
    name: str = ""
    is_constant: bool = False  # a pointer to __constant memory
    is_read_only: bool = False  # it says so: const, __constant, readonly, or a sampled image
    is_write_only: bool = False
    is_used: bool = True  # False for a binding, or a CUDA pointer or struct, that is never touched
    is_optional: bool = False  # a call may stop before it, which makes it a null pointer
    members: tuple[Member, ...] = ()  # of a push constant or a uniform buffer, in order
    axes: int = 0  # an image's: 1, 2 or 3

    @property
    def title(self) -> str:
        is_binding = self.place is Place.BINDING
        where = f"binding {self.number}" if is_binding else f"argument {self.number + 1}"
        where = "a push constant" if self.place is Place.PUSH else where
        return f"{where} ({self.name})" if self.name else where


class Sharing(NamedTuple):
    """How a CUDA kernel shares its output among threads. Sizes are in bytes, and 0 if not known."""

    threads: int  # in a block, where a call does not say
    has_blocks: bool  # it asks which block it is in
    thread_bytes: int = 0  # each thread's share, whatever the size of a block
    block_bytes: int = 0  # or else each block's share
    row: int | None = None  # or else the position of the number that says how long that share is
    loops: bool = False  # so that such a row may have any length
    gap: int = 0  # from one thread's first store to its neighbour's
    # By position, the numbers that an index is compared with, and how much each one counts for.
    counts: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Signature:
    name: str  # for messages
    language: str  # opencl, glsl, cuda or c
    parameters: tuple[Formal, ...] | None = None  # None if it does not say, as in C
    local_size: Triple | None = None  # None leaves it to the driver
    local_size_ids: tuple[int | None, ...] = (None, None, None)  # specializations that set it
    names_no_local_size: bool = (
        False  # a shader whose 1×1×1 is a default, which a launch may change
    )
    largest_group: int = 1  # the most invocations that a work-group may have, if it has no size
    constant_bytes: int | None = None  # the room for each __constant parameter, if it has any
    is_function: bool = False  # an exported function, whose vectors no --width can change
    measures_arrays: bool = False  # it asks for a buffer's `.length()`
    constants: Mapping[int, Scalar] = field(default_factory=dict)  # by specialization id
    constant_names: Mapping[int, str] = field(default_factory=dict)  # if it has debug names
    # The ids of constants that only choose a path, as an op type does and a count does not.
    selectors: frozenset[int] = frozenset()
    float_controls: tuple[tuple[str, str], ...] = ()  # as in DeviceInfo
    relaxed_precision: bool = False
    sharing: Sharing | None = None  # a CUDA kernel's

    def at(self, place: Place) -> list[Formal]:
        return [each for each in self.parameters or () if each.place is place]
