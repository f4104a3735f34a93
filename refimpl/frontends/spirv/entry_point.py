"""One entry point or exported function of a module, checked and made ready to run."""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from refimpl.errors import InputError
from refimpl.frontends.spirv.binary import Mode, Module
from refimpl.frontends.spirv.controls import Controls
from refimpl.frontends.spirv.datatypes import Storage, Type, Typed
from refimpl.frontends.spirv.handlers.registry import HANDLERS
from refimpl.frontends.spirv.lowering import Lowering, Refusal, mangled, placed
from refimpl.frontends.spirv.parameters import KernelParameter, declared, passed
from refimpl.frontends.spirv.supplied import Supplied
from refimpl.frontends.spirv.symbols import Symbols
from refimpl.ir import pipeline
from refimpl.ir.errors import Unsupported
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.ir.evaluators.numpy.machine import Executable
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U8, U64, DType, Register, Routine, Segment, Site
from refimpl.layout import Triple, times
from refimpl.ops.catalogue.library import SUPPLIED
from refimpl.outcome import KernelFault

_MAX_GROUP = 1 << 16


@dataclass(frozen=True)
class Slot:
    """A kernel's argument or a shader's binding. `dtype` is None for structs and images."""

    is_buffer: bool
    dtype: DType | None
    width: int = 1  # the room that an element takes, in scalars


@dataclass(frozen=True, kw_only=True)
class EntryPoint:
    """An exported function becomes a kernel, with a buffer for each argument and the result."""

    name: str
    is_shader: bool
    is_function: bool
    slots: Mapping[int, Slot]
    parameters: tuple[KernelParameter, ...]  # an OpenCL kernel's
    required_size: Triple | None  # an OpenCL kernel's reqd_work_group_size
    float_controls: tuple[tuple[str, str], ...]  # as in DeviceInfo
    code: Routine
    _remake: Callable[[Supplied], "EntryPoint"]
    _variants: dict[Supplied, "EntryPoint"] = field(default_factory=dict)

    def given(self, supplied: Supplied) -> "EntryPoint":
        """The same kernel, for launches that pass null pointers, constant memory or images."""
        supplied = supplied._replace(nulls=supplied.nulls.intersection(self.slots))
        if not any(supplied):
            return self
        if supplied not in self._variants:
            self._variants[supplied] = self._remake(supplied)
        return self._variants[supplied]

    @cached_property
    def float_types(self) -> frozenset[DType]:
        """Those that its float steps take or give."""
        steps = (each for each in self.code.operations() if each.opcode.is_step)
        used = {r for each in steps for r in (each.result, *each.operands) if r is not None}
        return frozenset(self.code.dtypes[r] for r in used if self.code.dtypes[r].kind == "f")

    @property
    def borrows_builtins(self) -> bool:
        """Whether it calls a function whose bits a real driver would choose."""
        return any(each.attributes.name in SUPPLIED for each in self.code.operations())

    @cached_property
    def _executable(self) -> Executable:
        return Executable(self.code)

    def run(self, launch: Launch) -> list[KernelFault]:
        return self._executable.run(launch)


def prepare(
    module: Module,
    file: str,
    entry: str | None = None,
    *,
    spec: Mapping[int, str] | None = None,
    fuses: bool = False,
    halves: bool = False,
) -> EntryPoint:
    """Everything that would be refused is refused here, before anything runs.

    With `halves`, a shader's RelaxedPrecision steps run in f16.
    """
    name, function = _choose(module, file, entry)

    def make(supplied: Supplied) -> EntryPoint:
        symbols = Symbols(module, HANDLERS, spec or {}, supplied)
        symbols.build.site = Site(function=name)
        try:
            with placed(symbols, "the code"):
                return _prepare(symbols, name, function, fuses, halves, make)
        except Refusal as error:
            raise InputError(f"{file}: {error}", error.kind) from None

    return make(Supplied())


def overload(module: Module, name: str, dtype: DType, arity: int) -> str | None:
    """The export that is OpenCL C's `name` for scalars of this type, such as _Z4tanhf."""
    symbol = mangled(name, dtype, arity)
    return symbol if symbol in module.exports and name not in module.exports else None


def _choose(module: Module, file: str, entry: str | None) -> tuple[str, int]:
    offered = module.exports | module.entry_points
    likely = module.entry_points or module.exports
    if entry is None and len(likely) == 1:
        return next(iter(likely.items()))
    if entry in offered:
        return entry, offered[entry]
    if not offered:
        raise InputError(f"{file} has no compute entry point and exports no function")
    names = list(likely)
    if entry is not None:
        overloads = [name for name in offered if name.startswith(f"_Z{len(entry)}{entry}")]
        names = sorted(overloads, key=len) or difflib.get_close_matches(entry, offered) or names
    listing = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    problem = "several functions" if entry is None else f"no function {entry!r}"
    raise InputError(f"{file} has {problem}; choose with --entry (entry=) from: {listing}")


def _prepare(
    symbols: Symbols,
    name: str,
    id: int,
    fuses: bool,
    halves: bool,
    remake: Callable[[Supplied], EntryPoint],
) -> EntryPoint:
    module, build, lowering = symbols.module, symbols.build, Lowering(symbols, halves)
    build.controls = Controls.read(module, id, symbols.integer)
    build.block = build.new_block()
    build.prologue.targets = [build.block]
    function = lowering.function(id)
    parameters = [(symbols.type(type_id), name) for type_id, name in function.parameters]
    is_function = name not in module.entry_points
    if is_function:
        slots = _call_function(lowering, id, [type for type, _ in parameters])
    else:
        slots = _call_kernel(lowering, id, parameters)
    size = next(iter(module.mode(id, Mode.LocalSize)), None)
    if size and not 0 < math.prod(size) <= _MAX_GROUP:
        raise Unsupported(f"a work-group of {times(size[:3])} invocations")
    pipeline.finish(build.code, fuses=fuses)
    for operation in build.code.operations():
        if operation.attributes.fault == Unsupported.kind:
            build.site = operation.site
            raise Unsupported(operation.attributes.wording)
    return EntryPoint(
        name=name,
        is_shader=bool(module.is_shader),
        is_function=is_function,
        slots=slots,
        parameters=() if is_function else tuple(declared(symbols, name, parameters)),
        required_size=(size[0], size[1], size[2]) if size else None,
        float_controls=build.controls.declared,
        code=build.code,
        _remake=remake,
    )


def _buffer_slot(contents: Type) -> Slot:
    while contents.is_wrapper:
        contents = contents.members[0]
    if contents.dtype is None:
        return Slot(True, None)
    return Slot(True, contents.dtype, contents.size // contents.dtype.itemsize)


def _call_kernel(
    lowering: Lowering, id: int, parameters: list[tuple[Type, int]]
) -> dict[int, Slot]:
    symbols, slots = lowering.symbols, {}
    for position, (type, _) in enumerate(parameters):
        if type.kind == "pointer" and type.storage != Storage.FUNCTION:
            slots[position] = _buffer_slot(symbols.type(type.pointee))
        else:
            slots[position] = Slot(False, None if type.kind == "pointer" else type.dtype)
    lowering.call(id, [passed(symbols, n, *each) for n, each in enumerate(parameters)])
    return slots | {binding: _buffer_slot(type) for binding, type in symbols.bindings.items()}


def _call_function(lowering: Lowering, id: int, parameters: list[Type]) -> dict[int, Slot]:
    build, result = lowering.build, lowering.symbols.type(lowering.function(id).result)
    types = [*parameters, result]
    if not parameters or any(type.kind not in ("scalar", "vector") for type in types):
        raise Unsupported("a signature other than scalars or vectors in, and one out")
    if any(type.count != result.count for type in parameters):
        raise Unsupported("a signature that mixes vector lengths")
    invocation = build.emit(Opcode.QUERY, U64, name="global_id")

    def places(position: int) -> list[Register]:
        size = types[position].scalar.itemsize
        start = build.segment(Segment(f"the buffer of argument {position}", key=position))
        first = build.indexed(start, invocation, size * result.count)
        return [build.offset(first, size * n) for n in range(result.count)]

    arguments = [
        Typed(type, [build.load(place, type.scalar) for place in places(position)])
        for position, type in enumerate(parameters)
    ]
    returned = lowering.call(id, arguments).registers
    for place, register in zip(places(len(parameters)), returned, strict=True):
        build.store(place, register)
    return {
        position: Slot(True, U8 if type.scalar == BOOL else type.scalar, type.count)
        for position, type in enumerate(types)
    }
