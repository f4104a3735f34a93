"""What a host must know about a compute shader, read from its SPIR-V."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from refimpl.errors import InputError, unknown
from refimpl.frontends.spirv.binary import Decoration, Mode, Module, read_module
from refimpl.frontends.spirv.controls import declared_controls, has_relaxed_precision
from refimpl.frontends.spirv.selectors import find_selectors
from refimpl.harness.resources import Descriptor, Resources, head, scalar_of
from refimpl.harness.signature import Signature
from refimpl.ir.errors import Malformed
from refimpl.layout import Triple

_WORKGROUP_SIZE = 25  # a built-in variable
_EXECUTION_MODE = 6 << 16 | 16  # the first word of that instruction, with five operands


@dataclass(frozen=True, kw_only=True)
class Shader(Signature):
    """With what a driver needs to build it."""

    code: bytes = field(repr=False)  # in the host's byte order
    entry: str
    minor: int  # it is SPIR-V 1.minor
    capabilities: frozenset[int]
    descriptors: Mapping[int, Descriptor]  # by binding

    def code_for(self, local_size: Triple) -> bytes:
        """Its code for a launch. If it names no local size, that is written into it."""
        if not self.names_no_local_size:
            return self.code
        module = read_module(self.code, self.name)
        function = module.entry_points[self.entry]
        wanted = [function, Mode.LocalSize], [function, Mode.LocalSizeId]
        for position, (name, words) in head(module):
            if name.startswith("ExecutionMode") and words[:2] in wanted:
                module.words[position : position + 6] = _EXECUTION_MODE, *wanted[0], *local_size
        return module.in_host_order()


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
    resources, constants, numbers = Resources(module, body), {}, {}
    for id, (_, words) in module.declarations.items():
        number = module.literal(id, Decoration.SPEC_ID)
        if number is not None and (scalar := scalar_of(module, words[0])):
            constants[number], numbers[id] = scalar, number
    built_in = _built_in_size(module)  # it overrides either mode
    parts = built_in or next(iter(module.mode(function, Mode.LocalSizeId)), None)
    if parts is None:
        (x, y, z), ids = module.mode(function, Mode.LocalSize)[0], list[int | None]([None] * 3)
    else:
        x, y, z = (module.declarations[part].words[2] for part in parts)
        ids = [module.literal(part, Decoration.SPEC_ID) for part in parts]
    return Shader(
        name=file,
        language="glsl",
        code=module.in_host_order(),
        entry=entry,
        minor=module.words[1] >> 8 & 0xFF,
        capabilities=frozenset(module.capabilities),
        parameters=tuple(resources.formals),
        descriptors=resources.descriptors,
        constants=constants,
        constant_names={n: module.names[id] for id, n in numbers.items() if module.names.get(id)},
        selectors=frozenset(numbers[id] for id in find_selectors(module, body, numbers)),
        local_size=(x, y, z),
        local_size_ids=tuple(ids),
        names_no_local_size=not built_in and (x, y, z) == (1, 1, 1) and ids == [None] * 3,
        measures_arrays=any(name == "ArrayLength" for name, _ in body),
        float_controls=declared_controls(module, function),
        relaxed_precision=has_relaxed_precision(module, body),
    )


def _built_in_size(module: Module) -> Sequence[int] | None:
    """The ids of the constants in gl_WorkGroupSize."""
    for id, (_, words) in module.declarations.items():
        if module.literal(id, Decoration.BUILT_IN) == _WORKGROUP_SIZE:
            return words[2:]
    return None
