"""A shader's push constants and bindings, read from its SPIR-V and named as GLSL names them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import islice

from refimpl.frontends.spirv.binary import Decoration, Module, RawInstruction, text
from refimpl.frontends.spirv.datatypes import Storage
from refimpl.harness.signature import FLOATS, Formal, Kind, Member, Place, Scalar
from refimpl.ir.errors import Malformed

_ROW_MAJOR, _MATRIX_STRIDE, _NON_WRITABLE, _NON_READABLE = 4, 7, 24, 25  # decorations
_MOST_MEMBERS = 1 << 16
_ARRAYS = ("TypeArray", "TypeRuntimeArray")
_DIMENSIONS = ("1D", "2D", "3D", "Cube", "2DRect", "Buffer")
# The image formats that hold four numbers as they are, and the bits in each.
_TEXEL_BITS = {1: 32, 2: 16, 21: 32, 22: 16, 23: 8, 30: 32, 31: 16, 32: 8}
# Instructions that take both a pointer and a literal, and where their pointers are.
_POINTERS = {
    "Load": slice(2, 3),
    "Store": slice(2),
    "CopyMemory": slice(2),
    "ArrayLength": slice(2, 3),
    "ExtInst": slice(4, None),
}
_TAKE_POINTERS = ("Chain", "Atomic", "Ptr", "Pointer", "Call", "Copy", "Cooperative", "code ")


class Descriptor(IntEnum):
    """How a binding is passed. The numbers are those of VkDescriptorType."""

    SAMPLER = 0
    COMBINED_IMAGE_SAMPLER = 1
    SAMPLED_IMAGE = 2
    STORAGE_IMAGE = 3
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7


class _Unpassable(Exception):
    """Its argument says what the thing is."""


def head(module: Module) -> Iterator[tuple[int, RawInstruction]]:
    """Each instruction before the first function, with its position."""
    position, end = 5, min(start for start, _ in module.functions.values())
    while position < end:
        yield position, module.instruction_at(position)
        position += module.words[position] >> 16


def scalar_of(module: Module, type_id: int) -> Scalar | None:
    name, (_, *rest) = module.declarations[type_id]
    if name == "TypeInt" and rest[0] in (8, 16, 32, 64):
        return Scalar("int" if rest[1] else "uint", rest[0])
    if name == "TypeFloat" and rest[0] in FLOATS:
        return Scalar("float", rest[0])
    return Scalar("bool", 32) if name == "TypeBool" else None


class Resources:
    """What the entry point with this body takes."""

    def __init__(self, module: Module, body: Sequence[RawInstruction]) -> None:
        self._module, self._types = module, module.declarations
        self._names = {
            (words[0], words[1]): text(words[2:])
            for _, (name, words) in head(module)
            if name == "MemberName"
        }
        self.formals: list[Formal] = []
        self.descriptors: dict[int, Descriptor] = {}  # by binding
        used = set(_pointers(body))
        variables = [
            (id, self._types[words[0]].words[2], words[2])
            for id, (name, words) in module.declarations.items()
            if name == "Variable"
        ]
        # Each entry point may have push constants of its own.
        blocks = [(id in used, t) for id, t, space in variables if space == Storage.PUSH_CONSTANT]
        if len(blocks) > 1:
            blocks = [(is_used, block) for is_used, block in blocks if is_used]
        for id, type_id, space in variables:
            if (number := module.literal(id, Decoration.BINDING)) is None:
                continue
            label = self._label(id, type_id)
            formal = Formal(Place.BINDING, number, name=label, is_used=id in used)
            try:
                formal, descriptor = self._binding(formal, id, type_id, space)
                if formal.is_used or number not in self.descriptors:
                    self.descriptors[number] = descriptor
            except _Unpassable as what:
                formal = replace(formal, kind=Kind.OTHER, type=str(what))
            self.formals.append(formal)
        self.formals.sort(key=lambda each: each.number)
        for is_used, block in blocks:
            self.formals += (replace(x, is_used=is_used) for x in self._push_constants(block))

    def _label(self, variable: int, type_id: int) -> str:
        names = self._module.names
        return names.get(variable) or self._names.get((type_id, 0)) or names.get(type_id, "")

    def _push_constants(self, block: int) -> Iterator[Formal]:
        for index, type_id in enumerate(self._types[block].words[1:]):
            name = self._names.get((block, index), "")
            formal = Formal(Place.PUSH, self._offset(block, index), name=name)
            try:
                members = _listed(self._field(block, index, name, 0))
            except _Unpassable as what:
                yield replace(formal, kind=Kind.OTHER, type=str(what))
                continue
            formal = replace(formal, kind=Kind.VALUE, type=self._spelling(type_id), members=members)
            yield self._made_of(formal, type_id)

    def _binding(
        self, formal: Formal, variable: int, type_id: int, space: int
    ) -> tuple[Formal, Descriptor]:
        name, words = self._types[type_id]
        if number := self._module.literal(variable, Decoration.DESCRIPTOR_SET):
            raise _Unpassable(f"a resource in set {number}")
        if name in _ARRAYS:
            raise _Unpassable("an array of resources")
        if name == "TypeSampler":
            return replace(formal, kind=Kind.SAMPLER, type="sampler"), Descriptor.SAMPLER
        fields = range(len(words) - 1) if name == "TypeStruct" else ()

        def says(what: int) -> bool:
            on_fields = [what in self._decorations(type_id, index) for index in fields]
            return what in self._decorations(variable) or (any(on_fields) and all(on_fields))

        formal = replace(
            formal, is_read_only=says(_NON_WRITABLE), is_write_only=says(_NON_READABLE)
        )
        if name in ("TypeImage", "TypeSampledImage"):
            return self._image(formal, type_id)
        if name != "TypeStruct":
            raise _Unpassable("neither a buffer nor an image")
        is_old_style = Decoration.BUFFER_BLOCK in self._decorations(type_id)
        if space == Storage.STORAGE_BUFFER or is_old_style:
            formal = replace(formal, kind=Kind.BUFFER)
            return self._block(formal, type_id), Descriptor.STORAGE_BUFFER
        formal = replace(formal, kind=Kind.UNIFORM, is_read_only=True)
        return self._block(formal, type_id), Descriptor.UNIFORM_BUFFER

    def _block(self, formal: Formal, block: int) -> Formal:
        """A storage buffer that starts with an array has that array's items, and no members."""
        first = self._types[block].words[1]
        name, (_, element, *_) = self._types[first]
        if formal.kind is Kind.UNIFORM or name not in _ARRAYS:
            members = _listed(self._members(block, "", 0, is_block=True))
            return replace(formal, type=self._spelling(block), members=members)
        formal = replace(formal, type=f"{self._spelling(element)}[]", stride=self._stride(first))
        return self._made_of(formal, element)

    def _image(self, formal: Formal, type_id: int) -> tuple[Formal, Descriptor]:
        """Its stride is a texel's size, and is None unless it declares a format."""
        name, words = self._types[type_id]
        if name == "TypeSampledImage":
            words = self._types[words[1]].words
        _, texel, dimension, depth, is_layered, is_multiple, sampled, format, *_ = words
        word, descriptor = "texture", Descriptor.SAMPLED_IMAGE
        if name == "TypeSampledImage":
            word, descriptor = "sampler", Descriptor.COMBINED_IMAGE_SAMPLER
        elif sampled == 2:
            word, descriptor = "image", Descriptor.STORAGE_IMAGE
        scalar = scalar_of(self._module, texel)
        if scalar is None or scalar.bits == 64 or dimension >= len(_DIMENSIONS):
            raise _Unpassable("an image of an unusual kind")
        suffix = "MS" * is_multiple + "Array" * is_layered + "Shadow" * (depth == 1)
        prefix = scalar.kind[0] if scalar.is_integer else ""
        type = f"{prefix}{word}{_DIMENSIONS[dimension]}{suffix}"
        if suffix or dimension > 2:
            raise _Unpassable(type)
        if format and format not in _TEXEL_BITS:
            raise _Unpassable(f"{type} whose texels are not four floats or four integers")
        scalar = replace(scalar, bits=_TEXEL_BITS.get(format, scalar.bits))
        formal = replace(
            formal,
            kind=Kind.IMAGE,
            type=type,
            scalar=scalar,
            components=4,
            stride=scalar.bits // 2 if format else None,
            axes=dimension + 1,
            is_read_only=formal.is_read_only or word != "image",
        )
        return formal, descriptor

    def _made_of(self, formal: Formal, type_id: int) -> Formal:
        name, words = self._types[type_id]
        type_id, components = words[1:3] if name == "TypeVector" else (type_id, 1)
        return replace(formal, scalar=scalar_of(self._module, type_id), components=components)

    def _members(
        self, struct: int, name: str, offset: int, *, is_block: bool = False
    ) -> Iterator[Member]:
        for index in range(len(self._types[struct].words) - 1):
            own = self._names.get((struct, index), "")
            path = own if is_block else own and _within(name, f".{own}")
            yield from self._field(struct, index, path, offset)

    def _field(self, struct: int, index: int, name: str, start: int) -> Iterator[Member]:
        """The scalars in one field of a struct that begins at `start`."""
        decorations = self._decorations(struct, index)

        def scalars(type_id: int, name: str, offset: int, step: int = 0) -> Iterator[Member]:
            kind, words = self._types[type_id]
            if scalar := scalar_of(self._module, type_id):
                yield Member(name, offset, scalar)
            elif kind == "TypeVector":
                step = step or self._size(words[1])
                for n, lane in enumerate("xyzw"[: words[2]]):
                    yield from scalars(words[1], _within(name, f".{lane}"), offset + n * step)
            elif kind == "TypeMatrix":
                across, down = decorations[_MATRIX_STRIDE][0], self._size(words[1])
                if _ROW_MAJOR in decorations:
                    across, down = down, across
                for n in range(words[2]):
                    yield from scalars(words[1], _within(name, f"[{n}]"), offset + n * across, down)
            elif kind == "TypeArray":
                step = self._stride(type_id)
                for n in range(self._length(type_id)):
                    yield from scalars(words[1], _within(name, f"[{n}]"), offset + n * step)
            elif kind == "TypeStruct":
                yield from self._members(type_id, name, offset)
            elif kind != "TypeRuntimeArray":
                raise _Unpassable("a buffer's address, or a block that holds one")

        type_id = self._types[struct].words[1 + index]
        return scalars(type_id, name, start + self._offset(struct, index))

    def _spelling(self, type_id: int) -> str:
        kind, words = self._types[type_id]
        if scalar := scalar_of(self._module, type_id):
            if scalar == Scalar("float", 64):
                return "double"
            return scalar.kind if scalar.bits == 32 else f"{scalar.kind}{scalar.bits}_t"
        if kind == "TypeVector" and (scalar := scalar_of(self._module, words[1])):
            prefix = scalar.kind[0] + ("" if scalar.bits == 32 else str(scalar.bits))
            return f"{ {'f': '', 'f64': 'd'}.get(prefix, prefix) }vec{words[2]}"
        if kind == "TypeMatrix":
            prefix, _, rows = self._spelling(words[1]).partition("vec")
            return f"{prefix}mat{words[2]}" + f"x{rows}" * (rows != str(words[2]))
        if kind in _ARRAYS:
            element, bracket, inner = self._spelling(words[1]).partition("[")
            size = self._types[words[2]] if kind == "TypeArray" else None
            length = size.words[2] if size and size.name == "Constant" else ""
            return f"{element}[{length}]{bracket}{inner}"
        return self._module.names.get(type_id) or "struct"

    def _size(self, type_id: int) -> int:
        """The bytes in a scalar, or in each of a vector's."""
        name, words = self._types[type_id]
        return self._size(words[1]) if name == "TypeVector" else words[1] // 8

    def _length(self, array: int) -> int:
        name, words = self._types[self._types[array].words[2]]
        if name not in ("Constant", "SpecConstant"):
            raise _Unpassable("an array whose length is computed from specialization constants")
        if words[2] > _MOST_MEMBERS:
            raise _Unpassable(f"an array of over {_MOST_MEMBERS:,} numbers")
        return words[2]

    def _stride(self, array: int) -> int:
        stride = self._module.literal(array, Decoration.ARRAY_STRIDE)
        if stride is None:
            raise Malformed(f"the array %{array} has no stride")
        return stride

    def _offset(self, struct: int, index: int) -> int:
        offset = self._module.literal(struct, Decoration.OFFSET, index)
        if offset is None:
            raise Malformed(f"member {index} of the block %{struct} has no offset")
        return offset

    def _decorations(self, id: int, member: int | None = None) -> dict[int, Sequence[int]]:
        return self._module.decorations.get((id, member), {})


def _within(name: str, part: str) -> str:
    """A part of something nameless has no name either."""
    return name and name + part


def _listed(members: Iterator[Member]) -> tuple[Member, ...]:
    listed = tuple(islice(members, _MOST_MEMBERS + 1))
    if len(listed) > _MOST_MEMBERS:
        raise _Unpassable(f"a block of over {_MOST_MEMBERS:,} numbers")
    return listed


def _pointers(body: Sequence[RawInstruction]) -> Iterator[int]:
    """Every id that is used as a pointer, among others that are not variables."""
    for name, words in body:
        if name in _POINTERS:
            yield from words[_POINTERS[name]]
        elif name in ("Phi", "Select", "ReturnValue") or any(s in name for s in _TAKE_POINTERS):
            yield from words
