"""What a host must know about a compute shader, read from its SPIR-V."""

from dataclasses import dataclass, field

from refimpl.errors import InputError, unknown
from refimpl.frontends.spirv.binary import Decoration, Mode, Module
from refimpl.frontends.spirv.controls import declared_controls, has_relaxed_precision
from refimpl.frontends.spirv.datatypes import Storage
from refimpl.frontends.spirv.selectors import find_selectors
from refimpl.harness.signature import FLOATS, Formal, Kind, Place, Scalar, Signature
from refimpl.ir.errors import Malformed

_WORKGROUP_SIZE = 25  # a built-in variable


@dataclass(frozen=True, kw_only=True)
class Shader(Signature):
    """With what a driver needs to build it."""

    code: bytes = field(repr=False)  # in the host's byte order
    entry: str
    capabilities: frozenset[int]


def reflect(module: Module, name: str, entry: str | None = None) -> Shader:
    entries = module.entry_points
    if not module.is_shader or not entries:
        raise InputError(f"{name} holds no compute shader")
    if entry is None and len(entries) > 1:
        raise InputError(f"{name} has entry points {', '.join(entries)}; pick one with --entry")
    if entry is not None and entry not in entries:
        raise unknown("entry point", entry, entries)
    try:
        return _shader(module, name, next(iter(entries)) if entry is None else entry)
    except Malformed as error:
        raise InputError(f"{name} is a damaged SPIR-V module: {error}") from None
    except (IndexError, KeyError, ValueError, RecursionError):
        raise InputError(f"{name} is a damaged or truncated SPIR-V module") from None


def _shader(module: Module, file: str, entry: str) -> Shader:
    function = module.entry_points[entry]
    body = module.reachable(function)
    parameters, constants, numbers = [], {}, {}
    for id, (name, words) in module.declarations.items():
        if name == "Variable":
            block, space = module.declarations[words[0]].words[2], words[2]
            if space == Storage.PUSH_CONSTANT:
                parameters += _push_constants(module, block)
            elif (number := module.literal(id, Decoration.BINDING)) is not None:
                in_set_0 = not module.literal(id, Decoration.DESCRIPTOR_SET)
                parameters.append(_binding(module, number, block, space, in_set_0))
        number = module.literal(id, Decoration.SPEC_ID)
        if number is not None and (scalar := _scalar(module, words[0])):
            constants[number], numbers[id] = scalar, number
    (x, y, z), ids = _local_size(module, function)
    return Shader(
        name=file,
        language="glsl",
        code=module.in_host_order(),
        entry=entry,
        capabilities=frozenset(module.capabilities),
        parameters=tuple(parameters),
        constants=constants,
        constant_names={n: module.names[id] for id, n in numbers.items() if module.names.get(id)},
        selectors=frozenset(numbers[id] for id in find_selectors(module, body, numbers)),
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
    if name == "TypeFloat" and rest[0] in FLOATS:
        return Scalar("float", rest[0])
    return Scalar("bool", 32) if name == "TypeBool" else None


def _push_constants(module: Module, block: int) -> list[Formal]:
    return [
        Formal(Place.PUSH, offset, Kind.VALUE, _scalar(module, type_id))
        for member, type_id in enumerate(module.declarations[block].words[1:])
        if (offset := module.literal(block, Decoration.OFFSET, member)) is not None
    ]


def _binding(module: Module, number: int, block: int, space: int, in_set_0: bool) -> Formal:
    """If it is a buffer that starts with an array, its items are that array's."""
    is_old_style = module.decoration(block, Decoration.BUFFER_BLOCK) is not None
    name, (_, *members) = module.declarations[block]
    if name != "TypeStruct" or not (space == Storage.STORAGE_BUFFER or is_old_style):
        return Formal(Place.BINDING, number, Kind.OTHER)
    kind = Kind.BUFFER if in_set_0 else Kind.OTHER
    name, (_, element, *_) = module.declarations[members[0]]
    if name not in ("TypeArray", "TypeRuntimeArray"):
        return Formal(Place.BINDING, number, kind)
    components = 1
    if module.declarations[element].name == "TypeVector":
        element, components = module.declarations[element].words[1:3]
    stride = module.literal(members[0], Decoration.ARRAY_STRIDE)
    if stride is None:
        raise Malformed(f"the array at binding {number} has no stride")
    return Formal(Place.BINDING, number, kind, _scalar(module, element), components, stride)


def _local_size(module: Module, function: int) -> tuple[tuple[int, ...], tuple[int | None, ...]]:
    parts = next(iter(module.mode(function, Mode.LocalSizeId)), None)
    for id, (_, words) in module.declarations.items():
        if module.literal(id, Decoration.BUILT_IN) == _WORKGROUP_SIZE:  # it overrides either mode
            parts = words[2:]
    if parts is None:
        return tuple(module.mode(function, Mode.LocalSize)[0]), (None, None, None)
    sizes = tuple(module.declarations[part].words[2] for part in parts)
    return sizes, tuple(module.literal(part, Decoration.SPEC_ID) for part in parts)
