"""One entry point or exported function of a module, checked and made ready to run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from refimpl.errors import InputError
from refimpl.frontends.entry_point import EntryPoint, Slot, choose_entry
from refimpl.frontends.spirv.binary import Mode, Module
from refimpl.frontends.spirv.controls import Controls
from refimpl.frontends.spirv.datatypes import Storage, Type, Typed
from refimpl.frontends.spirv.handlers.registry import HANDLERS
from refimpl.frontends.spirv.lowering import Lowering, Refusal, mangled, placed
from refimpl.frontends.spirv.parameters import KernelParameter, declared, passed
from refimpl.frontends.spirv.symbols import Symbols
from refimpl.frontends.supplied import Supplied
from refimpl.ir import pipeline
from refimpl.ir.errors import Unsupported
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U8, U64, DType, Register, Rewrite, Routine, Segment, Site
from refimpl.layout import times

_MAX_GROUP = 1 << 16


@dataclass(frozen=True, kw_only=True)
class SpirvEntry(EntryPoint):
    """An exported function becomes a kernel, with a buffer for each argument and the result."""

    parameters: tuple[KernelParameter, ...]  # an OpenCL kernel's


def prepare(
    module: Module,
    file: str,
    entry: str | None = None,
    *,
    spec: Mapping[int, str] | None = None,
    fuses: bool = False,
    rewrite: Rewrite | None = None,
    halves: bool = False,
) -> SpirvEntry:
    """Everything that would be refused is refused here, before anything runs.

    With `halves`, a shader's RelaxedPrecision steps run in f16.
    """
    name, function = _choose(module, file, entry)
    finish = partial(pipeline.finish, fuses=fuses, rewrite=rewrite)

    def make(supplied: Supplied) -> SpirvEntry:
        symbols = Symbols(module, HANDLERS, spec or {}, supplied)
        symbols.build.site = Site(function=name)
        symbols.build.leaves_formulas = rewrite is not None
        try:
            with placed(symbols, "the code"):
                return _prepare(symbols, name, function, finish, halves, make)
        except Refusal as error:
            raise InputError(f"{file}: {error}", error.kind) from None

    return make(Supplied())


def overload(module: Module, name: str, dtype: DType, arity: int) -> str | None:
    """The export that is OpenCL C's `name` for scalars of this type, such as _Z4tanhf."""
    symbol = mangled(name, dtype, arity)
    return symbol if symbol in module.exports and name not in module.exports else None


def _choose(module: Module, file: str, entry: str | None) -> tuple[str, int]:
    offered = module.exports | module.entry_points
    if not offered:
        raise InputError(f"{file} has no compute entry point and exports no function")
    name = choose_entry(file, entry, module.entry_points or module.exports, offered)
    return name, offered[name]


def _prepare(
    symbols: Symbols,
    name: str,
    id: int,
    finish: Callable[[Routine], None],
    halves: bool,
    remake: Callable[[Supplied], EntryPoint],
) -> SpirvEntry:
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
    finish(build.code)
    for operation in build.code.operations():
        if operation.attributes.fault == Unsupported.kind:
            build.site = operation.site
            raise Unsupported(operation.attributes.wording)
    return SpirvEntry(
        name=name,
        is_shader=bool(module.is_shader),
        is_function=is_function,
        slots=slots,
        parameters=() if is_function else tuple(declared(symbols, name, parameters)),
        required_size=(size[0], size[1], size[2]) if size else None,
        float_controls=build.controls.declared,
        code=build.code,
        remake=remake,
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
