"""Comparing, testing and selecting."""

import operator

from refimpl.formats import get_format
from refimpl.frontends.ptx.datatypes import PtxType, type_named
from refimpl.frontends.ptx.instructions.floats import is_nan
from refimpl.frontends.ptx.instructions.forms import PtxInstruction, lowers
from refimpl.frontends.ptx.module import Group, Operand
from refimpl.ir.errors import Malformed
from refimpl.ir.expression import Expr, where
from refimpl.ir.opcodes import Opcode

_BITS, _SIGNED, _UNSIGNED = "b16|b32|b64", "s16|s32|s64", "u16|u32|u64"
_ANY = f"{_BITS}|{_SIGNED}|{_UNSIGNED}|f32|f64"
_ORDERED = "eq|ne|lt|le|gt|ge"
_OF_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
# Each holds for a NaN, and so is the opposite of one that does not.
_OPPOSITES = {"equ": "ne", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}
_OF_FLOATS = "|".join((_ORDERED, "neu", "num", *_OPPOSITES))
_JOINED = "and|or|xor"
_PREDICATE = type_named("pred")


def _forms(opcode: str, results: str) -> list[str]:
    return [
        f"{opcode} eq|ne [{_JOINED}] {results} {_BITS}",
        f"{opcode} {_ORDERED} [{_JOINED}] {results} {_SIGNED}",
        f"{opcode} {_ORDERED}|lo|ls|hi|hs [{_JOINED}] {results} {_UNSIGNED}",
        f"{opcode} {_OF_FLOATS} [{_JOINED}] {results} f32|f64",
    ]


def _holds(instruction: PtxInstruction, relation: str, a: Expr, b: Expr) -> Expr:
    if not instruction.type.is_float:
        holds: Expr = getattr(operator, _OF_UNSIGNED.get(relation, relation))(a, b)
        return holds
    if relation in _OPPOSITES:
        return ~_holds(instruction, _OPPOSITES[relation], a, b)
    if relation == "num":
        return ~(is_nan(a) | is_nan(b))
    holds = instruction.step(Opcode[relation[:2].upper()], a, b)
    return holds & _holds(instruction, "num", a, b) if relation == "ne" else holds


def _compared(instruction: PtxInstruction, *, with_opposite: bool = False) -> list[Expr]:
    """A truth for each lane, joined with the third operand if there is one."""
    type, joining = instruction.type, instruction.chosen(_JOINED)
    relation = instruction.chosen(f"{_OF_FLOATS}|lo|ls|hi|hs") or ""
    a, b, *c = instruction.sources(type, type, *[_PREDICATE] * bool(joining))
    pairs = zip(instruction.lanes(a, type), instruction.lanes(b, type), strict=True)
    truths = [_holds(instruction, relation, *pair) for pair in pairs]
    if with_opposite:
        truths.append(~truths[0])
    return [getattr(operator, f"__{joining}__")(each, *c) for each in truths] if c else truths


def both_results(operand: Operand) -> tuple[Operand, ...]:
    """`p|q` as two."""
    return operand.items if isinstance(operand, Group) and operand.mark == "|" else (operand,)


@lowers(
    *_forms("setp", ""),
    f"setp {_OF_FLOATS} [{_JOINED}] [ftz] f32|f16|f16x2",
    f"setp {_OF_FLOATS} [{_JOINED}] bf16|bf16x2",
)
def _setp(instruction: PtxInstruction) -> None:
    results = both_results(instruction.operands(4 if instruction.chosen(_JOINED) else 3)[0])
    if len(results) < instruction.type.lanes:
        raise Malformed("it sets two predicates, as in p|q")
    truths = _compared(instruction, with_opposite=len(results) > instruction.type.lanes)
    for result, truth in zip(results, truths, strict=True):
        instruction.frame.write(result, truth, _PREDICATE)


@lowers(
    *_forms("set", "u32|s32|f32|f16|bf16"),
    f"set {_OF_FLOATS} [{_JOINED}] ftz u32|s32|f32|f16 f32",
    f"set {_OF_FLOATS} [{_JOINED}] [ftz] u16|s16|u32|s32|f16 f16",
    f"set {_OF_FLOATS} [{_JOINED}] [ftz] u32|s32|f16x2 f16x2",
    f"set {_OF_FLOATS} [{_JOINED}] u16|s16|u32|s32|bf16 bf16",
    f"set {_OF_FLOATS} [{_JOINED}] bf16 f16",
    f"set {_OF_FLOATS} [{_JOINED}] u32|s32|bf16x2 bf16x2",
)
def _set(instruction: PtxInstruction) -> None:
    build, result, truths = instruction.build, instruction.first_type, _compared(instruction)
    dtype = result.dtype if result.is_float or len(truths) == 1 else type_named("u16").dtype
    true = build.number(0, dtype).like(1 if result.is_float else -1)
    instruction.give(build.packed([where(each, true, 0) for each in truths]))


def _select(instruction: PtxInstruction, type: PtxType, condition: Expr) -> None:
    _, first, second, _ = instruction.operands(4)
    a, b = (instruction.frame.read(each, type) for each in (first, second))
    dtype = b.dtype if a.dtype.kind == "u" else a.dtype  # a float, if either is known to be one
    chosen = where(condition, a.view(dtype), b.view(dtype), instruction.label)
    instruction.give(instruction.build.shown(chosen))


@lowers(f"selp {_ANY}")
def _selp(instruction: PtxInstruction) -> None:
    condition = instruction.frame.read(instruction.operands(4)[3], _PREDICATE)
    _select(instruction, instruction.type, condition)


@lowers(f"slct {_ANY} s32", f"slct [ftz] {_ANY} f32")
def _slct(instruction: PtxInstruction) -> None:
    c = instruction.frame.read(instruction.operands(4)[3], instruction.type)
    _select(instruction, instruction.first_type, _holds(instruction, "ge", c, c.like(0)))


@lowers("testp finite|infinite|number|notanumber|normal|subnormal f32|f64")
def _testp(instruction: PtxInstruction) -> None:
    (x,) = instruction.sources(instruction.type)
    fmt = get_format(x.dtype)
    size = x.bits & fmt.magnitude_mask
    is_subnormal = size - 1 < fmt.fraction_mask
    tests = {
        "finite": size < fmt.infinity_bits,
        "infinite": size == fmt.infinity_bits,
        "number": size <= fmt.infinity_bits,
        "notanumber": size > fmt.infinity_bits,
        "normal": (size < fmt.infinity_bits) & ~is_subnormal,  # zero counts as normal
        "subnormal": is_subnormal,
    }
    instruction.give(tests[instruction.chosen("|".join(tests)) or ""])
