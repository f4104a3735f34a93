"""What a host must know about a compute shader, read from its SPIR-V."""

import struct
from dataclasses import dataclass, field

from refimpl.errors import InputError, unknown
from refimpl.formats import F16, F32, F64
from refimpl.frontends.spirv.binary import Decoration, Malformed, Mode, Module, read_module
from refimpl.frontends.spirv.controls import declared_controls, has_relaxed_precision
from refimpl.frontends.spirv.datatypes import Storage
from refimpl.frontends.spirv.selectors import find_selectors
from refimpl.harness.launch import Triple
from refimpl.literals import parse_bits

_WORKGROUP_SIZE = 25  # a built-in variable
_FLOATS = {16: F16, 32: F32, 64: F64}


@dataclass(frozen=True)
class Scalar:
    kind: str  # bool, int, uint or float
    bits: int

    def encode(self, text: str) -> bytes:
        """A value as typed, as a specialization constant's bytes."""
        if self.kind == "float":
            return parse_bits(text, _FLOATS[self.bits]).to_bytes(self.bits // 8, "little")
        try:
            if self.kind == "bool":
                return struct.pack("I", {"0": 0, "false": 0, "1": 1, "true": 1}[text.lower()])
            value = int(text, 16 if "x" in text.lower() else 10)
            return value.to_bytes(self.bits // 8, "little", signed=self.kind == "int")
        except (KeyError, ValueError, OverflowError):
            raise InputError(f"{text!r} is not a value of the constant's type, {self}") from None

    def __str__(self) -> str:
        return "bool" if self.kind == "bool" else f"{self.bits}-bit {self.kind}"


@dataclass(frozen=True)
class Binding:
    """A resource. If it is a buffer that starts with an array, `stride` is that array's."""

    set: int
    number: int
    is_storage: bool
    scalar: Scalar | None = None
    stride: int | None = None
    components: int = 1  # scalars in each of the array's items


@dataclass(frozen=True, kw_only=True)
class Shader:
    code: bytes = field(repr=False)  # in the host's byte order, as a driver takes it
    entry: str
    capabilities: frozenset[int]
    bindings: tuple[Binding, ...]
    constants: dict[int, Scalar]  # by specialization id
    constant_names: dict[int, str]  # likewise, where the module has debug names
    # The ids of constants that only choose a path, as an op type does and a count does not.
    selectors: frozenset[int]
    push: tuple[tuple[int, Scalar | None], ...]  # each member's offset and type
    local_size: Triple  # before specialization
    local_size_ids: tuple[int | None, ...]
    measures_arrays: bool
    float_controls: tuple[tuple[str, str], ...]  # as in DeviceInfo
    relaxed_precision: bool


def reflect(code: bytes, name: str, entry: str | None = None) -> Shader:
    module = read_module(code, name)
    entries = module.entry_points
    if not module.is_shader or not entries:
        raise InputError(f"{name} holds no compute shader")
    if entry is None and len(entries) > 1:
        raise InputError(f"{name} has entry points {', '.join(entries)}; pick one with --entry")
    if entry is not None and entry not in entries:
        raise unknown("entry point", entry, entries)
    try:
        return _shader(module, next(iter(entries)) if entry is None else entry)
    except Malformed as error:
        raise InputError(f"{name} is a damaged SPIR-V module: {error}") from None
    except (IndexError, KeyError, ValueError, RecursionError):
        raise InputError(f"{name} is a damaged or truncated SPIR-V module") from None


def _shader(module: Module, entry: str) -> Shader:
    function = module.entry_points[entry]
    body = module.reachable(function)
    bindings, push, constants, numbers = [], [], {}, {}
    for id, (name, words) in module.declarations.items():
        if name == "Variable":
            block, space = module.declarations[words[0]].words[2], words[2]
            if space == Storage.PUSH_CONSTANT:
                push += _members(module, block)
            elif (number := module.literal(id, Decoration.BINDING)) is not None:
                group = module.literal(id, Decoration.DESCRIPTOR_SET) or 0
                bindings.append(_binding(module, group, number, block, space))
        number = module.literal(id, Decoration.SPEC_ID)
        if number is not None and (scalar := _scalar(module, words[0])):
            constants[number], numbers[id] = scalar, number
    (x, y, z), ids = _local_size(module, function)
    return Shader(
        code=module.in_host_order(),
        entry=entry,
        capabilities=frozenset(module.capabilities),
        bindings=tuple(bindings),
        constants=constants,
        constant_names={n: module.names[id] for id, n in numbers.items() if module.names.get(id)},
        selectors=frozenset(numbers[id] for id in find_selectors(module, body, numbers)),
        push=tuple(push),
        local_size=(x, y, z),
        local_size_ids=ids,
        measures_arrays=any(name == "ArrayLength" for name, _ in body),
        float_controls=declared_controls(module, function),
        relaxed_precision=has_relaxed_precision(module, body),
    )


def _scalar(module: Module, type_id: int) -> Scalar | None:
    name, (_, *rest) = module.declarations[type_id]
    if name == "TypeInt" and rest[0] in (8, 16, 32, 64):
        return Scalar("int" if rest[1] else "uint", rest[0])
    if name == "TypeFloat" and rest[0] in _FLOATS:
        return Scalar("float", rest[0])
    return Scalar("bool", 32) if name == "TypeBool" else None


def _members(module: Module, block: int) -> list[tuple[int, Scalar | None]]:
    return [
        (offset, _scalar(module, type_id))
        for member, type_id in enumerate(module.declarations[block].words[1:])
        if (offset := module.literal(block, Decoration.OFFSET, member)) is not None
    ]


def _binding(module: Module, group: int, number: int, block: int, space: int) -> Binding:
    is_old_style = module.decoration(block, Decoration.BUFFER_BLOCK) is not None
    name, (_, *members) = module.declarations[block]
    if name != "TypeStruct" or not (space == Storage.STORAGE_BUFFER or is_old_style):
        return Binding(group, number, False)
    name, (_, element, *_) = module.declarations[members[0]]
    if name not in ("TypeArray", "TypeRuntimeArray"):
        return Binding(group, number, True)
    components = 1
    if module.declarations[element].name == "TypeVector":
        element, components = module.declarations[element].words[1:3]
    stride = module.literal(members[0], Decoration.ARRAY_STRIDE)
    if stride is None:
        raise Malformed(f"the array at binding {number} has no stride")
    return Binding(group, number, True, _scalar(module, element), stride, components)


def _local_size(module: Module, function: int) -> tuple[tuple[int, ...], tuple[int | None, ...]]:
    parts = next(iter(module.mode(function, Mode.LocalSizeId)), None)
    for id, (_, words) in module.declarations.items():
        if module.literal(id, Decoration.BUILT_IN) == _WORKGROUP_SIZE:  # it overrides either mode
            parts = words[2:]
    if parts is None:
        return tuple(module.mode(function, Mode.LocalSize)[0]), (None, None, None)
    sizes = tuple(module.declarations[part].words[2] for part in parts)
    return sizes, tuple(module.literal(part, Decoration.SPEC_ID) for part in parts)
