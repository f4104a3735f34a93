"""Variables, pointers, loads and stores."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from refimpl.arithmetic import Rounding
from refimpl.frontends.spirv.binary import Malformed, Unsupported
from refimpl.frontends.spirv.datatypes import Type, Value
from refimpl.frontends.spirv.handlers.composites import check_index
from refimpl.frontends.spirv.handlers.conversions import ROUNDINGS
from refimpl.frontends.spirv.handlers.registry import STATEMENTS, handles
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import signed
from refimpl.ir.code import HALF, U8, U32, U64, DType, Kind, Register


def _address(call: Call, position: int) -> Register:
    call.scope.pointee(call.operand(position))
    return call.scalar(position)


@handles("Variable")
def _variable(call: Call) -> Sequence[Register]:
    contents = call.scope.pointee(Value(call.type, ()))
    pointer = Value(call.type, [call.scope.private(call.id, contents)])
    if len(call.words) > 1:
        call.scope.write(pointer, call.operand(1).registers)
    return pointer.registers


@handles("Load")
def _load(call: Call) -> Sequence[Register]:
    return [call.build.relaxed(x) for x in call.scope.read(_address(call, 0), call.type)]


def _store(call: Call) -> None:
    scope, pointer, value = call.scope, call.operand(0), call.operand(1)
    constant = all(register in call.build.code.constants for register in value.registers)
    if constant and scope.module.names.get(call.words[0]) == "indexable" and scope.module.is_shader:
        # To index a constant table, glslang copies all of it to a temporary of this name.
        scope.locals[call.words[0]] = Value(pointer.type, [scope.table(call.words[0], value)])
    else:
        scope.write(pointer, value.registers)


def _copy(call: Call) -> None:
    source = call.scope.read(_address(call, 1), call.scope.pointee(call.operand(1)))
    call.scope.write(call.operand(0), source)


def _copy_sized(call: Call) -> None:
    build, size = call.build, call.scope.integer(call.words[2])
    build.spend(size // 8)
    origins = (call.scope.uncast.get(id) for id in call.words[:2])
    shape = next((type for type in origins if type is not None and type.size == size), None)
    for offset, dtype, padding in _pieces(size, shape):
        value = build.load(build.offset(_address(call, 1), offset), dtype)
        build.store(build.offset(_address(call, 0), offset), value, padding=padding)


def _pieces(size: int, shape: Type | None) -> Iterator[tuple[int, DType, bool]]:
    """How to copy `size` bytes: as the scalars of `shape` and its padding, where that is known."""
    if shape is None:
        unit = U8 if size % 4 else U32
        yield from ((offset, unit, False) for offset in range(0, size, unit.itemsize))
        return
    end = 0
    for offset, dtype in shape.leaves:
        yield from ((gap, U8, True) for gap in range(end, offset))
        yield offset, dtype, False
        end = offset + dtype.itemsize
    yield from ((gap, U8, True) for gap in range(end, size))


STATEMENTS.update({"Store": _store, "CopyMemory": _copy, "CopyMemorySized": _copy_sized})


def _descend(call: Call, address: Register, indices: Sequence[int]) -> Sequence[Register]:
    build = call.build
    type = whole = call.scope.pointee(call.operand(0))
    for id in indices:
        if type.kind == "struct":
            type, offset = type.member(call.scope.integer(id))
            address = build.offset(address, offset)
        elif type.kind in ("array", "vector"):
            (index,) = call.scope.value(id).registers
            if call.scope.module.is_shader and type.length and type is not whole:
                # Stepping from one member into the next would stay inside the variable.
                check_index(build, index, type)
            address, type = build.indexed(address, index, type.stride), type.members[0]
        else:
            raise Malformed(f"it indexes into a {type.kind}")
    return [address]


@handles("AccessChain InBoundsAccessChain")
def _access_chain(call: Call) -> Sequence[Register]:
    return _descend(call, _address(call, 0), call.words[1:])


def _stride(call: Call) -> int:
    return call.operand(0).type.stride or call.scope.pointee(call.operand(0)).size


@handles("PtrAccessChain InBoundsPtrAccessChain")
def _pointer_access_chain(call: Call) -> Sequence[Register]:
    address = call.build.indexed(_address(call, 0), call.scalar(1), _stride(call))
    return _descend(call, address, call.words[2:])


@handles("ArrayLength")
def _array_length(call: Call) -> Sequence[Register]:
    build = call.build
    array, offset = call.scope.pointee(call.operand(0)).member(call.words[1])
    if array.kind != "array":
        raise Malformed(f"a {array.kind} has no length")
    size = build.emit(Kind.LENGTH, U64, build.offset(call.scalar(0), offset))
    length = build.pure(np.floor_divide, U64, size, build.like(size, array.stride))
    return [build.resize(length, call.type.scalar)]


@handles("ConvertPtrToU ConvertUToPtr")
def _pointer_as_integer(call: Call) -> Sequence[Register]:
    if call.build.dtype(call.scalar(0)) != U64 and call.type.kind == "pointer":
        raise Unsupported("a pointer made from an integer of under 64 bits")
    return [call.build.resize(call.scalar(0), call.type.scalar)]


@handles("PtrDiff")
def _pointer_difference(call: Call) -> Sequence[Register]:
    stride = max(_stride(call), 1)
    difference = call.build.pure(
        lambda a, b: (signed(a - b) // stride).view(U64), U64, _address(call, 0), _address(call, 1)
    )
    return [call.build.resize(difference, call.type.scalar)]


def _elements(call: Call, first: int, count: int, dtype: DType, aligned: bool) -> list[Register]:
    """The addresses for a vload or a vstore, whose index and pointer start at operand `first`."""
    step = 4 if aligned and count == 3 else count
    start = call.build.indexed(_address(call, first + 1), call.scalar(first), step * dtype.itemsize)
    return [call.build.offset(start, n * dtype.itemsize) for n in range(count)]


def _vload(call: Call, *, half: bool, aligned: bool = False) -> Sequence[Register]:
    build, dtype = call.build, call.type.scalar
    stored = HALF if half else dtype
    addresses = _elements(call, 0, call.type.count, stored, aligned)
    values = [build.load(address, stored) for address in addresses]
    return [build.moved(value, dtype) for value in values] if half else values


def _vstore(call: Call, *, half: bool, aligned: bool = False) -> Sequence[Register]:
    build, values = call.build, call.operand(0).registers
    if half:
        rounding: Rounding = ROUNDINGS[call.words[3]] if len(call.words) > 3 else "rte"
        values = [build.moved(value, HALF, rounding) for value in values]
    addresses = _elements(call, 1, len(values), build.dtype(values[0]), aligned)
    for address, value in zip(addresses, values, strict=True):
        build.store(address, value)
    return ()


handles("cl:vloadn")(partial(_vload, half=False))
handles("cl:vload_half cl:vload_halfn")(partial(_vload, half=True))
handles("cl:vloada_halfn")(partial(_vload, half=True, aligned=True))
handles("cl:vstoren")(partial(_vstore, half=False))
handles("cl:vstore_half cl:vstore_half_r cl:vstore_halfn cl:vstore_halfn_r")(
    partial(_vstore, half=True)
)
handles("cl:vstorea_halfn cl:vstorea_halfn_r")(partial(_vstore, half=True, aligned=True))
handles("cl:prefetch")(lambda call: ())
