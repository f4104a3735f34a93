"""Vectors, arrays and structs. Most of this only renames registers, and costs nothing to run."""

from collections.abc import Sequence

import numpy as np

from refimpl.frontends.spirv.datatypes import Type
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import Builder
from refimpl.ir.code import BOOL, U64, Register

_ANY_COMPONENT = 0xFFFFFFFF


@handles("Undef")
def _undefined(call: Call) -> Sequence[Register]:
    return [call.build.code.undefined_value(dtype) for _, dtype in call.type.leaves]


@handles("CopyObject CopyLogical PtrCastToGeneric GenericCastToPtr")
def _copy(call: Call) -> Sequence[Register]:
    return call.operand(0).registers


@handles("CompositeConstruct")
def _construct(call: Call) -> Sequence[Register]:
    registers: list[Register] = []
    for position in range(len(call.words)):
        part = call.operand(position).registers
        call.build.spend(len(part))
        registers += part
    return registers


@handles("CompositeExtract")
def _extract(call: Call) -> Sequence[Register]:
    whole = call.operand(0)
    return whole.registers[whole.type.span(call.words[1:])]


@handles("CompositeInsert")
def _insert(call: Call) -> Sequence[Register]:
    whole = call.operand(1)
    registers = list(whole.registers)
    registers[whole.type.span(call.words[2:])] = call.operand(0).registers
    return registers


@handles("VectorShuffle")
def _shuffle(call: Call) -> Sequence[Register]:
    # Compilers pad three components to four with "any". Storing that is not the kernel's fault.
    padding = call.build.code.constant(0, call.type.scalar)
    pool = [*call.operand(0).registers, *call.operand(1).registers]
    return [padding if index == _ANY_COMPONENT else pool[index] for index in call.words[2:]]


@handles("Select")
def _select(call: Call) -> Sequence[Register]:
    return [call.build.select(*parts, origin=call.id) for parts in call.components(3)]


def _is(build: Builder, index: Register, number: int) -> Register:
    build.alike("u", index)
    return build.pure(np.equal, BOOL, index, build.like(index, number))


def _picked(build: Builder, pool: Sequence[Register], index: Register) -> Register:
    result = pool[0]
    for number, candidate in enumerate(pool[1:], 1):
        result = build.select(_is(build, index, number), candidate, result)
    return result


def check_index(build: Builder, index: Register, type: Type) -> None:
    index = build.resize(index, U64, extend_sign=True)
    outside = build.pure(np.greater_equal, BOOL, index, build.like(index, type.length))
    build.check(outside, "out-of-bounds", f"indexes outside a {type.length}-element {type.kind}")


@handles("VectorExtractDynamic")
def _extract_dynamic(call: Call) -> Sequence[Register]:
    vector, index = call.operand(0).registers, call.scalar(1)
    check_index(call.build, index, call.operand(0).type)
    return [_picked(call.build, vector, index)]


@handles("VectorInsertDynamic")
def _insert_dynamic(call: Call) -> Sequence[Register]:
    build, vector, index = call.build, call.operand(0).registers, call.scalar(2)
    check_index(build, index, call.type)
    return [build.select(_is(build, index, n), call.scalar(1), old) for n, old in enumerate(vector)]


@handles("cl:shuffle cl:shuffle2")
def _shuffle_dynamic(call: Call) -> Sequence[Register]:
    build = call.build
    *sources, mask = (call.operand(position).registers for position in range(len(call.words)))
    pool = [register for source in sources for register in source]
    dtype = build.alike("u", *mask)
    last = build.like(mask[0], len(pool) - 1)
    return [_picked(build, pool, build.pure(np.bitwise_and, dtype, index, last)) for index in mask]
