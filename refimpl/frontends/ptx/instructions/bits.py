"""Logic, shifts and fields of bits. In the IR, as in PTX, a long shift leaves no bit."""

import operator
from functools import reduce

import numpy as np

from refimpl.frontends.ptx.datatypes import type_named
from refimpl.frontends.ptx.instructions.comparisons import both_results
from refimpl.frontends.ptx.instructions.forms import PtxInstruction, lowers
from refimpl.ir.errors import Malformed
from refimpl.ir.expression import Expr, apply, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U32, U64

_BITS, _LONG = "b16|b32|b64", "u32|u64|s32|s64"
_PERMUTATIONS = {  # prmt's selectors, for each value of its operand's low two bits
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _at_most(count: Expr, most: int) -> Expr:
    return apply(Opcode.IMIN, count.bits, most)


def _distance(count: Expr, n: Expr) -> Expr:
    """A count of bits in the type of the value that is shifted."""
    return _at_most(count, n.width).resize(n.dtype)


def _ones(count: Expr, n: Expr) -> Expr:
    return ~(n.bits.like(-1) << _distance(count, n))


def _limited(instruction: PtxInstruction, count: Expr) -> Expr:
    return _at_most(count, 32) if instruction.has("clamp") else count & 31


@lowers(f"and|or|xor pred|{_BITS}")
def _logic(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(2, getattr(operator, f"__{instruction.opcode}__"))


@lowers(f"not pred|{_BITS}")
def _not(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(1, operator.invert)


@lowers(f"cnot {_BITS}")
def _cnot(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(1, lambda n: where(n == 0, n.like(1), 0))


@lowers("lop3 [and|or] b32")
def _lop3(instruction: PtxInstruction) -> None:
    frame, joining = instruction.frame, instruction.chosen("and|or")
    results, *operands = instruction.operands(6 if joining else 5)
    table, results_ = operands[3], both_results(results)
    if not isinstance(table, int) or len(results_) != 1 + bool(joining):
        raise Malformed("its table is a number, and only .and and .or set a predicate")
    a, b, c = (frame.read(each, instruction.type).bits for each in operands[:3])
    rows = [
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        for row in range(8)
        if table >> row & 1
    ]
    value = reduce(operator.or_, rows or [a.like(0)])
    if joining:
        predicate = type_named("pred")
        truth = getattr(operator, f"__{joining}__")(value != 0, frame.read(operands[4], predicate))
        frame.write(results_[1], truth, predicate)
    frame.write(results_[0], value, instruction.type)


@lowers(f"shl {_BITS}", f"shr {_BITS}|u16|s16|{_LONG}")
def _shift(instruction: PtxInstruction) -> None:
    n, count = instruction.sources(instruction.type, "u32")
    count = _distance(count, n)
    instruction.give(n << count if instruction.opcode == "shl" else n >> count)


@lowers("shf l|r clamp|wrap b32")
def _funnel_shift(instruction: PtxInstruction) -> None:
    low, high, count = instruction.sources("b32", "b32", "u32")
    count = _limited(instruction, count)
    right = 32 - count if instruction.has("l") else count
    instruction.give(low >> right | high << 32 - right)


@lowers("popc|clz b32|b64")
def _count(instruction: PtxInstruction) -> None:
    opcode = Opcode.CLZ if instruction.opcode == "clz" else Opcode.POPCOUNT
    instruction.in_each_lane(1, lambda n: apply(opcode, n).resize(U32))


@lowers(f"bfind [shiftamt] {_LONG}")
def _find(instruction: PtxInstruction) -> None:
    (n,) = instruction.sources(instruction.type)
    n = (n ^ n >> n.width - 1).bits if n.signed else n
    zeros = apply(Opcode.CLZ, n).resize(U32)
    instruction.give(
        where(n == 0, -1, zeros if instruction.has("shiftamt") else n.width - 1 - zeros)
    )


def _reversed(n: Expr) -> Expr:
    for power in range(n.width.bit_length() - 1):
        span = 1 << power
        mask = ((1 << n.width) - 1) // ((1 << span) + 1)  # the low half of every 2 * span bits
        n = (n & mask) << span | n >> span & mask
    return n


@lowers("brev b32|b64")
def _reverse(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(1, _reversed)


@lowers("fns b32")
def _find_nth(instruction: PtxInstruction) -> None:
    mask, base, offset = instruction.sources("b32", "u32", "s32")
    # With the bits that are searched moved to the low end, halve the span that holds the nth.
    bits = where(offset < 0, _reversed(mask) >> 31 - base, mask >> base)
    bits, passed = where(offset == 0, bits & 1, bits), base.like(0)
    wanted = where(offset == 0, 1, abs(offset)).bits
    for span in (16, 8, 4, 2, 1):
        is_further = apply(Opcode.POPCOUNT, bits & _ones(passed + span, bits)) < wanted
        passed = where(is_further, passed + span, passed)
    found = where(offset < 0, base - passed, base + passed)
    instruction.give(where(apply(Opcode.POPCOUNT, bits) < wanted, -1, found))


def _low_bits(n: Expr, count: Expr) -> Expr:
    """Extended by the highest of them, if `n` has a sign."""
    if not n.signed:
        return n & _ones(count, n)
    spare = n.width - _distance(count, n)
    return where(count == 0, 0, n << spare >> spare)


def _span(n: Expr, start: Expr, length: Expr) -> tuple[Expr, Expr]:
    """The manual takes the low byte of each, but the GPU does so only for a 32-bit `n`."""
    if n.width == 32:
        start, length = start & 255, length & 255
    return _distance(start, n), length


@lowers(f"bfe {_LONG}")
def _extract(instruction: PtxInstruction) -> None:
    n, *span = instruction.sources(instruction.type, "u32", "u32")
    start, length = _span(n, *span)
    instruction.give(_low_bits(n >> start, length))


@lowers("bfi b32|b64")
def _insert(instruction: PtxInstruction) -> None:
    field, n, *span = instruction.sources(instruction.type, instruction.type, "u32", "u32")
    start, length = _span(n, *span)
    mask = _ones(length, n) << start
    instruction.give(n & ~mask | field << start & mask)


@lowers("szext clamp|wrap u32|s32")
def _extend(instruction: PtxInstruction) -> None:
    n, count = instruction.sources(instruction.type, "u32")
    instruction.give(_low_bits(n, _limited(instruction, count)))


@lowers("bmsk clamp|wrap b32")
def _mask(instruction: PtxInstruction) -> None:
    start, length = (_limited(instruction, each) for each in instruction.sources("u32", "u32"))
    instruction.give(_ones(length, start) << start)


@lowers(f"prmt [{'|'.join(_PERMUTATIONS)}] b32")
def _permute(instruction: PtxInstruction) -> None:
    build, (a, b, selectors) = instruction.build, instruction.sources("b32", "b32", "b32")
    if mode := instruction.chosen("|".join(_PERMUTATIONS)):
        table = np.array(_PERMUTATIONS[mode], U32)
        selectors = Expr(build, build.lookup(table, (selectors & 3).register))
    both, chosen = build.packed([a, b]), []
    for n in range(4):
        selector = selectors >> 4 * n
        byte = (both >> ((selector & 7) * 8).resize(U64)).resize(np.dtype(np.uint8))
        chosen.append(where(selector & 8 == 0, byte, (byte.with_sign >> 7).bits))
    instruction.give(build.packed(chosen))
