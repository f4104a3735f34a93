"""`cvt`: between integers, floats, and pairs of narrow floats."""

from itertools import product

import numpy as np

from refimpl.formats import F32, get_format
from refimpl.frontends.ptx.datatypes import PtxType
from refimpl.frontends.ptx.instructions.floats import clamped, is_nan, sign_of
from refimpl.frontends.ptx.instructions.forms import ROUNDING, PtxInstruction, lowers
from refimpl.frontends.ptx.instructions.integers import within
from refimpl.ir.expression import Expr, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U32

_INTEGER = "u8|u16|u32|u64|s8|s16|s32|s64"
_TO_WHOLE = {"rni": Opcode.ROUND_EVEN, "rzi": Opcode.TRUNC, "rmi": Opcode.FLOOR, "rpi": Opcode.CEIL}
_WHOLE = "|".join(_TO_WHOLE)
_FP8 = "e4m3x2|e5m2x2"
_TF32_DROPS = 13  # of an f32's bits


def _clips(to: str, of: str) -> bool:
    """Whether the first type of integer lacks some of the second's values."""
    room = int(to[1:]) - int(of[1:])
    return room < 0 if to[0] == of[0] else to[0] == "u" or room <= 0


@lowers(
    f"cvt {_INTEGER} {_INTEGER}",
    *(f"cvt sat {to} {of}" for to, of in product(_INTEGER.split("|"), repeat=2) if _clips(to, of)),
    f"cvt {_WHOLE} [ftz] [sat] {_INTEGER} f32",
    f"cvt {_WHOLE} [sat] {_INTEGER} f16|f64",
    f"cvt {_WHOLE} {_INTEGER} bf16",
    f"cvt {ROUNDING} [ftz] [sat] f32 {_INTEGER}|f64",
    f"cvt {ROUNDING} [sat] f16|f64 {_INTEGER}",
    f"cvt {ROUNDING} bf16 {_INTEGER}|f64",
    f"cvt [{_WHOLE}] [ftz] [sat] f32 f32",
    f"cvt [{_WHOLE}] [sat] f64 f64",
    f"cvt [{_WHOLE}] [sat] f16 f16",
    f"cvt [{_WHOLE}] bf16 bf16",
    "cvt [ftz] [sat] f32 f16",
    f"cvt [{ROUNDING}] [ftz] f32 bf16",
    "cvt [ftz] [sat] f64 f32",
    "cvt [sat] f64 f16",
    f"cvt [{ROUNDING}] f64 bf16",
    f"cvt {ROUNDING} [ftz] [sat] f16 f32",
    f"cvt {ROUNDING} [ftz] bf16 f32",
    f"cvt {ROUNDING} [sat] f16 f64",
    f"cvt [{ROUNDING}] f16 bf16",
    f"cvt [{ROUNDING}] bf16 f16",
    "cvt rn|rz [relu] [satfinite] f16|bf16|f16x2|bf16x2 f32",
    "cvt rn|rz [relu] tf32 f32",
    "cvt rna [satfinite] tf32 f32",
    f"cvt rn satfinite [relu] {_FP8} f32|f16x2",
    f"cvt rn [relu] f16x2 {_FP8}",
)
def _cvt(instruction: PtxInstruction) -> None:
    """Two floats make a pair with the first of them in its high half."""
    frame, target, source = instruction.frame, instruction.first_type, instruction.type
    result, *operands = instruction.operands(1 + target.lanes // source.lanes)
    values = [frame.read(each, source, may_be_wider=True) for each in reversed(operands)]
    lanes = [lane for value in values for lane in instruction.lanes(value, source)]
    converted = [_converted(instruction, lane, source, target) for lane in lanes]
    frame.write(result, instruction.build.packed(converted), target, may_be_wider=True)


def _converted(instruction: PtxInstruction, x: Expr, source: PtxType, target: PtxType) -> Expr:
    if not target.is_float and source.is_float:
        return _to_integer(instruction, x, target)
    if not target.is_float:
        if instruction.has("sat"):
            x = within(x, 8 * target.size, signed=target.signed)
        return x.resize(target.dtype)
    if target.name == "tf32":
        return clamped(instruction, _to_tf32(instruction, x))
    if whole := instruction.chosen(_WHOLE):
        return clamped(instruction, instruction.step(_TO_WHOLE[whole], x))
    if source.name == "bf16" and target.name == "f32":  # a shift, which leaves a NaN as it is
        x, source = (x.bits.resize(U32) << 16).view(F32.dtype), target
    if source == target and source.size > 2 and not instruction.chosen("ftz|sat"):
        return x
    flushes = instruction.has("ftz") and "f16" not in (source.name, target.name)
    if flushes and target.name == "f64":
        x, flushes = x.convert(x.dtype, flushes=True), False
    if instruction.has("satfinite"):
        largest = x.like(get_format(target.dtype).largest)
        x = where(abs(x) > largest, (largest.bits | sign_of(x)).view(x.dtype), x)
    if source.signed:
        x = x.view(f"i{source.size}")
    result = x.convert(target.dtype, rounding=instruction.rounding, flushes=flushes)
    return clamped(instruction, instruction.build.shown(result))


def _to_integer(instruction: PtxInstruction, x: Expr, target: PtxType) -> Expr:
    dtype = np.dtype(f"{target.name[0].replace('s', 'i')}{target.size}")
    whole = x.convert(dtype, rounding=instruction.rounding, flushes=instruction.has("ftz"))
    return instruction.build.shown(whole).bits


def _to_tf32(instruction: PtxInstruction, x: Expr) -> Expr:
    """An f32 with ten bits of fraction."""
    size, unit = x.bits & F32.magnitude_mask, 1 << _TF32_DROPS
    if instruction.has("rna"):  # ptxas makes integer steps of it, which cut a NaN's bits too
        size = where(size < F32.infinity_bits, size + unit // 2, size) & -unit
        if instruction.has("satfinite"):
            size = where(size < F32.infinity_bits, size, size - unit)
        return (size | sign_of(x)).view(x.dtype)
    if instruction.has("rn"):
        size += (size >> _TF32_DROPS & 1) + (unit // 2 - 1)
    return (where(is_nan(x), F32.magnitude_mask, size | sign_of(x)) & -unit).view(x.dtype)


@lowers("cvt pack sat u16|s16 s32", "cvt pack sat u2|s2|u4|s4|u8|s8 s32 b32")
def _pack(instruction: PtxInstruction) -> None:
    name = instruction.type_names[0]
    width = int(name[1:])
    a, b, *rest = instruction.sources("s32", "s32", *["b32"] * (width < 16))
    high, low = (within(x, width, signed=name[0] == "s").bits & (1 << width) - 1 for x in (a, b))
    pair = high << width | low
    instruction.give(pair | rest[0] << 2 * width if rest else pair)
