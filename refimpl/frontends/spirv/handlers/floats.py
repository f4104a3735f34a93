"""Float operations that IEEE 754 or a formula defines, so that the `Arithmetic` decides them."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

from refimpl.formats import BY_DTYPE, Format
from refimpl.frontends.spirv.builder import SpirvBuilder
from refimpl.frontends.spirv.handlers.registry import OfScalars, handles, per_component
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.expression import Expr, apply, auxiliary, call, undefined_if, where
from refimpl.ir.opcodes import Opcode

for _opcode, _arity, _instructions in (
    (Opcode.ADD, 2, "FAdd"),
    (Opcode.SUB, 2, "FSub"),
    (Opcode.MUL, 2, "FMul VectorTimesScalar"),
    (Opcode.DIV, 2, "FDiv cl:native_divide cl:half_divide"),
    (Opcode.NEG, 1, "FNegate"),
    (Opcode.ABS, 1, "gl:FAbs cl:fabs"),
    (Opcode.COPYSIGN, 2, "cl:copysign"),
    (Opcode.SQRT, 1, "cl:sqrt cl:native_sqrt cl:half_sqrt"),
    (Opcode.FMA, 3, "cl:fma"),
    (Opcode.MAD, 3, "cl:mad"),
    (Opcode.FLOOR, 1, "gl:Floor cl:floor"),
    (Opcode.CEIL, 1, "gl:Ceil cl:ceil"),
    (Opcode.TRUNC, 1, "gl:Trunc cl:trunc"),
    (Opcode.ROUND_EVEN, 1, "gl:Round gl:RoundEven cl:rint"),
    (Opcode.ROUND_AWAY, 1, "cl:round"),
    (Opcode.MIN, 2, "gl:NMin cl:fmin cl:fmin_common"),
    (Opcode.MAX, 2, "gl:NMax cl:fmax cl:fmax_common"),
    (Opcode.EQ, 2, "FOrdEqual"),
    (Opcode.NE, 2, "FUnordNotEqual"),
    (Opcode.LT, 2, "FOrdLessThan"),
    (Opcode.LE, 2, "FOrdLessThanEqual"),
    (Opcode.GT, 2, "FOrdGreaterThan"),
    (Opcode.GE, 2, "FOrdGreaterThanEqual"),
):
    per_component(_instructions, _arity)(partial(apply, _opcode))

copysign, floor = partial(apply, Opcode.COPYSIGN), partial(apply, Opcode.FLOOR)
fmin, fmax = partial(apply, Opcode.MIN), partial(apply, Opcode.MAX)

per_component("FUnordLessThan", 2)(lambda a, b: ~(a >= b))
per_component("FUnordLessThanEqual", 2)(lambda a, b: ~(a > b))
per_component("FUnordGreaterThan", 2)(lambda a, b: ~(a <= b))
per_component("FUnordGreaterThanEqual", 2)(lambda a, b: ~(a < b))
per_component("FOrdNotEqual LessOrGreater", 2)(lambda a, b: (a < b) | (a > b))
per_component("FUnordEqual", 2)(lambda a, b: ~((a < b) | (a > b)))


def own_formula(name: str) -> Callable[[OfScalars], OfScalars]:
    """A function that stays a call if the device's own compiler is to spell it out."""

    def decorate(formula: OfScalars) -> OfScalars:
        def either(*operands: Expr) -> Expr:
            build = operands[0].build
            is_left = isinstance(build, SpirvBuilder) and build.leaves_formulas
            return call(name, *operands) if is_left else formula(*operands)

        return either

    return decorate


def _class(names: str, test: Callable[[Expr, Format], Expr]) -> Callable[[Expr], Expr]:
    """A test of a float's bits, less their sign."""
    return per_component(names, 1)(
        auxiliary(lambda x: test(x.bits & BY_DTYPE[x.dtype].magnitude_mask, BY_DTYPE[x.dtype]))
    )


is_nan = _class("IsNan", lambda bits, fmt: bits > fmt.infinity_bits)
is_infinite = _class("IsInf", lambda bits, fmt: bits == fmt.infinity_bits)
is_finite = _class("IsFinite", lambda bits, fmt: bits < fmt.infinity_bits)
_class("IsNormal", lambda bits, fmt: (bits > fmt.fraction_mask) & (bits < fmt.infinity_bits))
per_component("SignBitSet", 1)(auxiliary(lambda x: x.bits.with_sign < 0))


@per_component("Unordered", 2)
def _any_nan(*operands: Expr) -> Expr:
    return reduce(operator.or_, map(is_nan, operands))


per_component("Ordered", 2)(lambda a, b: ~_any_nan(a, b))
per_component("cl:native_recip cl:half_recip", 1)(lambda x: 1 / x)
per_component("gl:FMix", 3)(own_formula("mix")(lambda x, y, a: x * (1 - a) + y * a))
per_component("cl:mix", 3)(lambda x, y, a: x + (y - x) * a)
per_component("gl:Step cl:step", 2)(lambda edge, x: where(x < edge, x.like(0), 1))
per_component("gl:Radians cl:radians", 1)(lambda x: x * (math.pi / 180))
per_component("gl:Degrees cl:degrees", 1)(lambda x: x * (180 / math.pi))
per_component("gl:Fract", 1)(lambda x: x - floor(x))
per_component("cl:fdim", 2)(lambda x, y: where(x <= y, 0, x - y))


@per_component("gl:Sqrt", 1)
def _shader_sqrt(x: Expr) -> Expr:
    return undefined_if(apply(Opcode.SQRT, x), "sqrt(x) for x < 0", lambda x: x < 0, x)


@handles("gl:Fma")
def _shader_fma(inst: Decoded) -> Results:
    """GLSL lets `fma` round twice, except where it is `precise`."""
    opcode = Opcode.MAD if inst.build.contracts else Opcode.FMA
    return [apply(opcode, *parts) for parts in inst.scalars(3)]


@per_component("gl:NClamp cl:fclamp", 3)
def _clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    result = fmin(fmax(x, low), high)
    return undefined_if(result, "clamp(x, lo, hi) for lo > hi", operator.gt, low, high)


def _either_operand(what: str, function: Callable[..., Expr], *operands: Expr) -> Expr:
    """Given a NaN, a shader's min, max and clamp may return it, or pass it over."""
    result = function(*operands)
    return undefined_if(result, f"{what} of a NaN", _any_nan, *operands, stand_ins=(math.nan,))


per_component("gl:FMin", 2)(partial(_either_operand, "min", fmin))
per_component("gl:FMax", 2)(partial(_either_operand, "max", fmax))
per_component("gl:FClamp", 3)(partial(_either_operand, "clamp", _clamp))


@per_component("gl:SmoothStep cl:smoothstep", 3)
@own_formula("smoothstep")
def _smoothstep(low: Expr, high: Expr, x: Expr) -> Expr:
    t = (x - low) / (high - low)
    t = undefined_if(t, "smoothstep(lo, hi, x) for lo >= hi", operator.ge, low, high)
    t = _clamp(t, t.like(0), t.like(1))
    slope = 3 - 2 * t
    return t * t * slope


@per_component("gl:FSign cl:sign", 1)
@own_formula("sign")
def _sign(x: Expr) -> Expr:
    """A zero keeps its sign, and NaN gives +0."""
    rest, unit = where(is_nan(x), 0, copysign(0, x)), copysign(1, x)
    return where((x < 0) | (x > 0), unit, rest)


@per_component("FMod", 2)
def _shader_mod(x: Expr, y: Expr) -> Expr:
    """GLSL defines it by this formula, which is not exact."""
    return undefined_if(x - y * floor(x / y), "mod(x, 0)", lambda y: y == 0, y)


def _by_magnitude(wins: Opcode, tie: Opcode, x: Expr, y: Expr) -> Expr:
    a, b = abs(x), abs(y)
    otherwise = where(apply(wins, b, a), y, apply(tie, x, y))
    return where(apply(wins, a, b), x, otherwise)


per_component("cl:maxmag", 2)(partial(_by_magnitude, Opcode.GT, Opcode.MAX))
per_component("cl:minmag", 2)(partial(_by_magnitude, Opcode.LT, Opcode.MIN))


@handles("cl:nan")
def _nan(inst: Decoded) -> Results:
    """OpenCL lets the code be ignored."""
    fmt = BY_DTYPE[inst.result("f")]
    return [inst.build.code.constant(fmt.from_bits(fmt.nan_bits))] * inst.type.count
