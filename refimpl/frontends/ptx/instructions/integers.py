"""Arithmetic on integers."""

import operator

from refimpl.frontends.ptx.instructions.forms import PtxInstruction, lowers
from refimpl.frontends.ptx.module import names_in
from refimpl.ir.errors import Unsupported
from refimpl.ir.expression import Expr, apply, undefined_if, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U32, U64, unsigned

_NARROW, _LONG = "u16|u32|s16|s32", "u32|u64|s32|s64"
_ANY = f"{_NARROW}|u64|s64"
_CARRY = "the carry flag"


def within(n: Expr, width: int, *, signed: bool) -> Expr:
    """The nearest value that an integer of that width can hold."""
    least = -(1 << width - 1) if signed else 0
    most = least + (1 << width) - 1
    n = apply(Opcode.IMAX, n, least) if least > n.least else n
    return apply(Opcode.IMIN, n, most) if most < n.most else n


def _sum(instruction: PtxInstruction, a: Expr, b: Expr) -> Expr:
    function = operator.sub if instruction.opcode == "sub" else operator.add
    if not instruction.has("sat"):
        return function(a, b)  # type: ignore[no-any-return]
    exact = function(a.with_sign.resize(U64), b.with_sign.resize(U64))
    return within(exact, 32, signed=True).resize(U32)


@lowers(f"add|sub {_ANY}", "add u16x2|s16x2", "add|sub sat s32")
def _add(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(2, lambda a, b: _sum(instruction, a, b))


def _product(instruction: PtxInstruction, a: Expr, b: Expr) -> Expr:
    if instruction.opcode.endswith("24"):
        product = (a << 8 >> 8).resize(U64) * (b << 8 >> 8).resize(U64)
        return (product >> 16 if instruction.has("hi") else product).resize(U32)
    if instruction.has("wide"):
        wide = unsigned(2 * a.dtype.itemsize)
        return a.resize(wide) * b.resize(wide)
    return apply(Opcode.IMUL_HIGH, a, b) if instruction.has("hi") else a * b


@lowers(f"mul lo|hi {_ANY}", f"mul wide {_NARROW}", "mul24 lo|hi u32|s32")
def _multiply(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(2, lambda a, b: _product(instruction, a, b))


@lowers(f"mad lo|hi {_ANY}", f"mad wide {_NARROW}", "mad24 lo|hi u32|s32", "mad|mad24 hi sat s32")
def _multiply_add(instruction: PtxInstruction) -> None:
    type = instruction.type
    a, b, c = instruction.sources(type, type, f"u{8 * type.size << instruction.has('wide')}")
    instruction.give(_sum(instruction, _product(instruction, a, b), c))


@lowers(
    f"add|sub cc {_LONG}",
    f"addc|subc [cc] {_LONG}",
    f"mad lo|hi cc {_LONG}",
    f"madc lo|hi [cc] {_LONG}",
)
def _with_carry(instruction: PtxInstruction) -> None:
    """A subtraction adds the complement, so its flag is set where it does not borrow."""
    name, registers = instruction.opcode, instruction.frame.registers
    *first, b = instruction.sources(*[instruction.type] * (3 if name.startswith("mad") else 2))
    a = (_product(instruction, *first) if len(first) == 2 else first[0]).bits
    b = ~b.bits if name.startswith("sub") else b.bits
    carry = a.like(name == "sub")
    if name.endswith("c"):
        carry = where(registers.read(_CARRY, BOOL), a.like(1), 0)
    partial = a + b
    total = partial + carry
    if instruction.has("cc"):
        registers.write(_CARRY, (partial < a) | (total < partial))
    instruction.give(total)


@lowers(f"div|rem {_ANY}")
def _divide(instruction: PtxInstruction) -> None:
    """By zero, the GPU gives all ones and does not trap. Only using that is a fault."""
    a, b = instruction.sources(instruction.type, instruction.type)
    result = where(
        b == 0, -1, instruction.build.shown(a / b if instruction.opcode == "div" else a % b)
    )
    instruction.give(
        undefined_if(result, "dividing by zero", lambda b: b == 0, b, fault="division-by-zero")
    )


@lowers("abs|neg s16|s32|s64")
def _sign_change(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(1, abs if instruction.opcode == "abs" else operator.neg)


@lowers(f"min|max {_ANY}|u16x2|s16x2", "min|max relu s32|s16x2")
def _extreme(instruction: PtxInstruction) -> None:
    def lane(a: Expr, b: Expr) -> Expr:
        result = apply(Opcode.IMIN if instruction.opcode == "min" else Opcode.IMAX, a, b)
        return apply(Opcode.IMAX, result, 0) if instruction.has("relu") else result

    instruction.in_each_lane(2, lane)


@lowers(f"sad {_ANY}")
def _absolute_difference(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(3, lambda a, b, c: c + where(a < b, b - a, a - b))


def _fields(n: Expr, count: int) -> list[Expr]:
    """A word's bytes or halves from the low one up, each extended as the word's sign demands."""
    width = 32 // count
    return [n << 32 - width * (k + 1) >> 32 - width for k in range(count)]


@lowers("dp4a u32|s32 u32|s32", "dp2a lo|hi u32|s32 u32|s32")
def _dot_product(instruction: PtxInstruction) -> None:
    a, b, total = instruction.sources(instruction.first_type, instruction.type, "b32")
    factors = _fields(b, 4)[2 * instruction.has("hi") :]
    for x, y in zip(_fields(a, int(instruction.opcode[2])), factors, strict=False):
        total += x * y
    instruction.give(total)


@lowers("vabsdiff2|vabsdiff4 [sat|add] u32|s32 u32|s32 u32|s32")
def _differences(instruction: PtxInstruction) -> None:
    """Of each pair of bytes or halves, side by side, or with .add summed onto the third operand."""
    if any(name.component for each in instruction.operands(4) for name in names_in(each)):
        raise Unsupported(f"a selector of bytes or halves, in {instruction.opcode}")
    count = int(instruction.opcode[-1])
    a, b, c = instruction.sources(*instruction.type_names[1:], "b32")
    sizes = [
        abs(x.with_sign - y) for x, y in zip(_fields(a, count), _fields(b, count), strict=True)
    ]
    if instruction.has("add"):
        instruction.give(sum(sizes, c))
        return
    if instruction.has("sat"):
        sizes = [within(each, 32 // count, signed=instruction.first_type.signed) for each in sizes]
    instruction.give(
        instruction.build.packed([each.resize(unsigned(4 // count)) for each in sizes])
    )
