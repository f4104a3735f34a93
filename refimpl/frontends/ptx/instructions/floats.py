"""Arithmetic on floats and on pairs of them."""

from refimpl.formats import get_format
from refimpl.frontends.ptx.instructions.forms import ROUNDING, PtxInstruction, lowers
from refimpl.ir.errors import Unsupported
from refimpl.ir.expression import Expr, call, where
from refimpl.ir.opcodes import Opcode
from refimpl.nvidia.instructions import saturated

_F16, _BF16 = "f16|f16x2", "bf16|bf16x2"


def is_nan(x: Expr) -> Expr:
    fmt = get_format(x.dtype)
    return x.bits & fmt.magnitude_mask > fmt.last_bits


def canonical_nan(x: Expr) -> Expr:
    return x.bits.like(get_format(x.dtype).magnitude_mask).view(x.dtype)


def sign_of(x: Expr) -> Expr:
    return x.bits & get_format(x.dtype).sign_mask


def clamped(instruction: PtxInstruction, x: Expr) -> Expr:
    """After .sat or .relu, if it has one."""
    if instruction.has("relu"):
        return where((sign_of(x) != 0) & ~is_nan(x), 0, x)
    return instruction.build.shown(saturated(x)) if instruction.has("sat") else x


@lowers(
    f"add|sub|mul [{ROUNDING}] [ftz] [sat] f32",
    f"add|sub|mul [{ROUNDING}] f64",
    f"add|sub|mul [rn] [ftz] [sat] {_F16}",
    f"add|sub|mul [rn] {_BF16}",
    f"fma|mad {ROUNDING} [ftz] [sat] f32",
    f"fma|mad {ROUNDING} f64",
    f"fma rn [ftz] [sat|relu] {_F16}",
    f"fma rn [relu] {_BF16}",
)
def _sum_or_product(instruction: PtxInstruction) -> None:
    opcode = Opcode.FMA if instruction.opcode == "mad" else Opcode[instruction.opcode.upper()]
    rounding, contracts = instruction.rounding, not instruction.chosen(ROUNDING)

    def lane(*operands: Expr) -> Expr:
        result = instruction.step(opcode, *operands, rounding=rounding, contracts=contracts)
        return clamped(instruction, result)

    instruction.in_each_lane(3 if opcode is Opcode.FMA else 2, lane)


@lowers(
    f"div|rcp|sqrt {ROUNDING} [ftz] f32", f"div|rcp|sqrt {ROUNDING} f64", f"rcp {ROUNDING} ftz f64"
)
def _correctly_rounded(instruction: PtxInstruction) -> None:
    name, rounding = instruction.opcode, instruction.rounding

    def lane(*operands: Expr) -> Expr:
        if name == "sqrt":
            return instruction.step(Opcode.SQRT, *operands, rounding=rounding)
        a, b = operands if name == "div" else (operands[0].like(1), *operands)
        return instruction.step(Opcode.DIV, a, b, rounding=rounding, divides_exactly=True)

    instruction.in_each_lane(2 if name == "div" else 1, lane)


@lowers(
    "div approx|full [ftz] f32",
    "ex2|lg2|rcp|rsqrt|sqrt|sin|cos approx [ftz] f32",
    f"tanh approx f32|{_F16}|{_BF16}",
    f"ex2 approx {_F16}",
    f"ex2 approx ftz {_BF16}",
    "rcp approx ftz f64",
    "rsqrt approx [ftz] f64",
)
def _approximation(instruction: PtxInstruction) -> None:
    name = f"{instruction.opcode}.{instruction.chosen('approx|full')}"
    instruction.in_each_lane(
        2 if instruction.opcode == "div" else 1,
        lambda *x: instruction.build.shown(call(name, *x, flushes=instruction.has("ftz"))),
    )


@lowers(f"abs|neg [ftz] f32|{_F16}", f"abs|neg f64|{_BF16}")
def _sign_change(instruction: PtxInstruction) -> None:
    opcode = Opcode[instruction.opcode.upper()]
    instruction.in_each_lane(
        1, lambda x: instruction.step(opcode, x, contracts=opcode is Opcode.NEG)
    )


@lowers("copysign f32|f64")
def _copysign(instruction: PtxInstruction) -> None:
    instruction.in_each_lane(2, lambda sign, x: instruction.step(Opcode.COPYSIGN, x, sign))


@lowers(
    f"min|max [ftz] [NaN] f32|{_F16}",
    f"min|max [ftz] [NaN] xorsign abs f32|{_F16}",
    f"min|max [NaN] {_BF16}",
    f"min|max [NaN] xorsign abs {_BF16}",
    "min|max f64",
)
def _extreme(instruction: PtxInstruction) -> None:
    opcode = Opcode[instruction.opcode.upper()]
    if instruction.operand_count == 4:
        raise Unsupported(f"{instruction.opcode} of three numbers, which sm_90 lacks")

    def lane(a: Expr, b: Expr) -> Expr:
        if instruction.has("xorsign"):
            least = instruction.step(opcode, abs(a), abs(b))
            signed = (least.bits | sign_of(a) ^ sign_of(b)).view(a.dtype)
            result = where(is_nan(least), least, signed)
        else:
            result = instruction.step(opcode, a, b)
        if instruction.has("NaN"):
            return where(is_nan(a) | is_nan(b), canonical_nan(a), result)
        return result

    instruction.in_each_lane(2, lane)
