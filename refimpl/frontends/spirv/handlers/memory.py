"""Variables, pointers, loads and stores."""

from collections.abc import Iterator, Sequence
from functools import partial

from refimpl.arithmetic import Rounding
from refimpl.frontends.spirv.datatypes import Type, Typed
from refimpl.frontends.spirv.handlers.composites import check_index
from refimpl.frontends.spirv.handlers.conversions import ROUNDINGS
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import HALF, U8, U32, U64, DType, Register


def _address(inst: Decoded, position: int) -> Register:
    inst.symbols.pointee(inst.operand(position))
    return inst.scalar(position)


@handles("Variable")
def _variable(inst: Decoded) -> Results:
    initial = inst.operand(1).registers if len(inst.words) > 1 else None
    return inst.symbols.private(inst.id, inst.type, initial).registers


@handles("Load")
def _load(inst: Decoded) -> Results:
    return [inst.build.relaxed(x) for x in inst.symbols.read(_address(inst, 0), inst.type)]


@handles("Store")
def _store(inst: Decoded) -> Results:
    symbols, pointer, value = inst.symbols, inst.operand(0), inst.operand(1)
    constant = all(register in inst.build.code.constants for register in value.registers)
    if constant and inst.build.is_shader and symbols.module.names.get(inst.words[0]) == "indexable":
        # To index a constant table, glslang copies all of it to a temporary of this name.
        symbols.locals[inst.words[0]] = Typed(pointer.type, [symbols.table(inst.words[0], value)])
    else:
        symbols.write(pointer, value.registers)
    return ()


@handles("CopyMemory")
def _copy(inst: Decoded) -> Results:
    source = inst.symbols.read(_address(inst, 1), inst.symbols.pointee(inst.operand(1)))
    inst.symbols.write(inst.operand(0), source)
    return ()


@handles("CopyMemorySized")
def _copy_sized(inst: Decoded) -> Results:
    build, size = inst.build, inst.symbols.integer(inst.words[2])
    build.spend(size // 8)
    origins = (inst.symbols.uncast.get(id) for id in inst.words[:2])
    shape = next((type for type in origins if type is not None and type.size == size), None)
    for offset, dtype, padding in _pieces(size, shape):
        value = build.load(build.offset(_address(inst, 1), offset), dtype)
        build.store(build.offset(_address(inst, 0), offset), value, padding=padding)
    return ()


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


def _descend(inst: Decoded, address: Register, indices: Sequence[int]) -> Results:
    build = inst.build
    type = whole = inst.symbols.pointee(inst.operand(0))
    for id in indices:
        if type.kind == "struct":
            type, offset = type.member(inst.symbols.integer(id))
            address = build.offset(address, offset)
        elif type.kind in ("array", "vector"):
            (index,) = inst.symbols.value(id).registers
            if inst.symbols.module.is_shader and type.length and type is not whole:
                # Stepping from one member into the next would stay inside the variable.
                check_index(Expr(build, index), type)
            address, type = build.indexed(address, index, type.stride), type.members[0]
        else:
            raise Malformed(f"it indexes into a {type.kind}")
    return [address]


@handles("AccessChain InBoundsAccessChain")
def _access_chain(inst: Decoded) -> Results:
    return _descend(inst, _address(inst, 0), inst.words[1:])


def _stride(inst: Decoded) -> int:
    return inst.operand(0).type.stride or inst.symbols.pointee(inst.operand(0)).size


@handles("PtrAccessChain InBoundsPtrAccessChain")
def _pointer_access_chain(inst: Decoded) -> Results:
    address = inst.build.indexed(_address(inst, 0), inst.scalar(1), _stride(inst))
    return _descend(inst, address, inst.words[2:])


@handles("ArrayLength")
def _array_length(inst: Decoded) -> Results:
    build = inst.build
    array, offset = inst.symbols.pointee(inst.operand(0)).member(inst.words[1])
    if array.kind != "array":
        raise Malformed(f"a {array.kind} has no length")
    size = build.emit(Opcode.LENGTH, U64, build.offset(inst.scalar(0), offset))
    return [(Expr(build, size) / array.stride).resize(inst.type.scalar)]


@handles("ConvertPtrToU ConvertUToPtr")
def _pointer_as_integer(inst: Decoded) -> Results:
    if inst.build.dtype(inst.scalar(0)) != U64 and inst.type.kind == "pointer":
        raise Unsupported("a pointer made from an integer of under 64 bits")
    return [inst.build.resize(inst.scalar(0), inst.type.scalar)]


@handles("PtrDiff")
def _pointer_difference(inst: Decoded) -> Results:
    a, b = (Expr(inst.build, _address(inst, position), signed=True) for position in (0, 1))
    return [((a - b) / max(_stride(inst), 1)).resize(inst.type.scalar)]


def _elements(inst: Decoded, first: int, count: int, dtype: DType, aligned: bool) -> list[Register]:
    """The addresses for a vload or a vstore, whose index and pointer start at operand `first`."""
    step = 4 if aligned and count == 3 else count
    start = inst.build.indexed(_address(inst, first + 1), inst.scalar(first), step * dtype.itemsize)
    return [inst.build.offset(start, n * dtype.itemsize) for n in range(count)]


def _vload(inst: Decoded, *, half: bool, aligned: bool = False) -> Results:
    build, dtype = inst.build, inst.type.scalar
    stored = HALF if half else dtype
    addresses = _elements(inst, 0, inst.type.count, stored, aligned)
    values = [build.load(address, stored) for address in addresses]
    return [build.moved(value, dtype) for value in values] if half else values


def _vstore(inst: Decoded, *, half: bool, aligned: bool = False) -> Results:
    build, values = inst.build, inst.operand(0).registers
    if half:
        rounding: Rounding = ROUNDINGS[inst.words[3]] if len(inst.words) > 3 else "rte"
        values = [build.moved(value, HALF, rounding) for value in values]
    addresses = _elements(inst, 1, len(values), build.dtype(values[0]), aligned)
    for address, value in zip(addresses, values, strict=True):
        build.store(address, value)
    return ()


handles("cl:vloadn")(partial(_vload, half=False))
handles("cl:vload_half cl:vload_halfn")(partial(_vload, half=True))
handles("cl:vloada_halfn")(partial(_vload, half=True, aligned=True))
handles("cl:vstoren")(partial(_vstore, half=False))
handles("cl:vstore_half cl:vstore_half_r")(partial(_vstore, half=True))
handles("cl:vstore_halfn cl:vstore_halfn_r")(partial(_vstore, half=True))
handles("cl:vstorea_halfn cl:vstorea_halfn_r")(partial(_vstore, half=True, aligned=True))
handles("cl:prefetch")(lambda inst: ())
