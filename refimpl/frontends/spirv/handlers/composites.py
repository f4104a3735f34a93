"""Vectors, arrays and structs. Most of this only renames registers, and costs nothing to run."""

from collections.abc import Sequence

from refimpl.frontends.spirv.datatypes import Type
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.expression import Expr, where
from refimpl.ir.routine import U64, Register

_ANY_COMPONENT = 0xFFFFFFFF


@handles("Undef")
def _undefined(inst: Decoded) -> Results:
    return [inst.build.code.unset_value(dtype) for _, dtype in inst.type.leaves]


@handles("CopyObject CopyLogical PtrCastToGeneric GenericCastToPtr")
def _copy(inst: Decoded) -> Results:
    return inst.operand(0).registers


@handles("CompositeConstruct")
def _construct(inst: Decoded) -> Results:
    registers: list[Register] = []
    for position in range(len(inst.words)):
        part = inst.operand(position).registers
        inst.build.spend(len(part))
        registers += part
    return registers


@handles("CompositeExtract")
def _extract(inst: Decoded) -> Results:
    whole = inst.operand(0)
    return whole.registers[whole.type.span(inst.words[1:])]


@handles("CompositeInsert")
def _insert(inst: Decoded) -> Results:
    whole = inst.operand(1)
    registers = list(whole.registers)
    registers[whole.type.span(inst.words[2:])] = inst.operand(0).registers
    return registers


@handles("VectorShuffle")
def _shuffle(inst: Decoded) -> Results:
    # Compilers pad three components to four with "any". Storing that is not the kernel's fault.
    padding = inst.build.code.constant(0, inst.type.scalar)
    pool = [*inst.operand(0).registers, *inst.operand(1).registers]
    return [padding if index == _ANY_COMPONENT else pool[index] for index in inst.words[2:]]


@handles("Select")
def _select(inst: Decoded) -> Results:
    return [where(test, a, b, label=inst.id) for test, a, b in inst.scalars(3)]


def _picked(pool: Sequence[Expr], index: Expr) -> Expr:
    result = pool[0]
    for number, candidate in enumerate(pool[1:], 1):
        result = where(index == number, candidate, result)
    return result


def check_index(index: Expr, type: Type) -> None:
    outside = index.with_sign.resize(U64).bits >= type.length
    wording = f"indexes outside a {type.length}-element {type.kind}"
    index.build.check(outside.register, "out-of-bounds", wording)


@handles("VectorExtractDynamic")
def _extract_dynamic(inst: Decoded) -> Results:
    (index,) = inst.vector(1)
    check_index(index, inst.operand(0).type)
    return [_picked(inst.vector(0), index)]


@handles("VectorInsertDynamic")
def _insert_dynamic(inst: Decoded) -> Results:
    (new,), (index,) = inst.vector(1), inst.vector(2)
    check_index(index, inst.type)
    return [where(index == number, new, old) for number, old in enumerate(inst.vector(0))]


@handles("cl:shuffle cl:shuffle2")
def _shuffle_dynamic(inst: Decoded) -> Results:
    last = len(inst.words) - 1
    pool = [each for position in range(last) for each in inst.vector(position)]
    return [_picked(pool, index & (len(pool) - 1)) for index in inst.vector(last, "i")]
