"""Float operations that IEEE 754 or a formula defines, so that the `Arithmetic` decides them."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from refimpl.formats import BY_DTYPE, Format
from refimpl.frontends.spirv.handlers.registry import handles, per_component
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import Builder
from refimpl.ir.code import BOOL, Register


def _method(name: str, build: Builder, *operands: Register) -> Register:
    return build.fp(name, *operands)


for _name, _arity, _instructions in (
    ("add", 2, "FAdd"),
    ("sub", 2, "FSub"),
    ("mul", 2, "FMul VectorTimesScalar"),
    ("div", 2, "FDiv cl:native_divide cl:half_divide"),
    ("neg", 1, "FNegate"),
    ("abs", 1, "gl:FAbs cl:fabs"),
    ("copysign", 2, "cl:copysign"),
    ("sqrt", 1, "cl:sqrt cl:native_sqrt cl:half_sqrt"),
    ("fma", 3, "cl:fma"),
    ("mad", 3, "cl:mad"),
    ("floor", 1, "gl:Floor cl:floor"),
    ("ceil", 1, "gl:Ceil cl:ceil"),
    ("trunc", 1, "gl:Trunc cl:trunc"),
    ("round_even", 1, "gl:Round gl:RoundEven cl:rint"),
    ("round_away", 1, "cl:round"),
    ("min", 2, "gl:NMin cl:fmin cl:fmin_common"),
    ("max", 2, "gl:NMax cl:fmax cl:fmax_common"),
    ("eq", 2, "FOrdEqual"),
    ("ne", 2, "FUnordNotEqual"),
    ("lt", 2, "FOrdLessThan"),
    ("le", 2, "FOrdLessThanEqual"),
    ("gt", 2, "FOrdGreaterThan"),
    ("ge", 2, "FOrdGreaterThanEqual"),
):
    per_component(_instructions, _arity)(partial(_method, _name))


@per_component("gl:Sqrt", 1)
def _shader_sqrt(build: Builder, x: Register) -> Register:
    return build.undefined_if(build.fp("sqrt", x), "sqrt(x) for x < 0", lambda x: x < 0, x)


def _either_operand(what: str, build: Builder, result: Register, *operands: Register) -> Register:
    """Given a NaN, a shader's min, max and clamp may return it, or pass it over."""

    def has_nan(*values: Any) -> Any:
        return reduce(np.bitwise_or, map(np.isnan, values))

    return build.undefined_if(result, f"{what} of a NaN", has_nan, *operands, stand_ins=(np.nan,))


def _shader_extreme(name: str, build: Builder, a: Register, b: Register) -> Register:
    return _either_operand(name, build, build.fp(name, a, b), a, b)


per_component("gl:FMin", 2)(partial(_shader_extreme, "min"))
per_component("gl:FMax", 2)(partial(_shader_extreme, "max"))


@per_component("gl:Fma", 3)
def _shader_fma(build: Builder, a: Register, b: Register, c: Register) -> Register:
    """GLSL lets `fma` round twice, except where it is `precise`."""
    return build.fp("mad" if build.contracts else "fma", a, b, c)


def _negated(build: Builder, condition: Register) -> Register:
    return build.pure(np.logical_not, BOOL, condition)


def _not(name: str, build: Builder, a: Register, b: Register) -> Register:
    return _negated(build, build.fp(name, a, b))


per_component("FUnordLessThan", 2)(partial(_not, "ge"))
per_component("FUnordLessThanEqual", 2)(partial(_not, "gt"))
per_component("FUnordGreaterThan", 2)(partial(_not, "le"))
per_component("FUnordGreaterThanEqual", 2)(partial(_not, "lt"))


@per_component("FOrdNotEqual LessOrGreater", 2)
def _less_or_greater(build: Builder, a: Register, b: Register) -> Register:
    return build.pure(np.bitwise_or, BOOL, build.fp("lt", a, b), build.fp("gt", a, b))


per_component("FUnordEqual", 2)(lambda build, a, b: _negated(build, _less_or_greater(build, a, b)))


def _classify(test: Callable[[Any, Format], Any], build: Builder, x: Register) -> Register:
    fmt = BY_DTYPE[build.alike("f", x)]
    return build.pure(lambda bits: test(bits & fmt.magnitude_mask, fmt), BOOL, build.bits(x))


is_nan = per_component("IsNan", 1)(partial(_classify, lambda m, fmt: m > fmt.infinity_bits))
is_infinite = per_component("IsInf", 1)(partial(_classify, lambda m, fmt: m == fmt.infinity_bits))
per_component("IsFinite", 1)(partial(_classify, lambda m, fmt: m < fmt.infinity_bits))
per_component("IsNormal", 1)(
    partial(_classify, lambda m, fmt: (m > fmt.fraction_mask) & (m < fmt.infinity_bits))
)


@per_component("SignBitSet", 1)
def _sign_bit(build: Builder, x: Register) -> Register:
    mask = BY_DTYPE[build.alike("f", x)].sign_mask
    return build.pure(lambda bits: bits >= mask, BOOL, build.bits(x))


@per_component("Unordered", 2)
def _unordered(build: Builder, a: Register, b: Register) -> Register:
    return build.pure(np.bitwise_or, BOOL, is_nan(build, a), is_nan(build, b))


per_component("Ordered", 2)(lambda build, a, b: _negated(build, _unordered(build, a, b)))


@per_component("cl:native_recip cl:half_recip", 1)
def _reciprocal(build: Builder, x: Register) -> Register:
    return build.fp("div", build.like(x, 1), x)


@per_component("gl:NClamp cl:fclamp", 3)
def _clamp(build: Builder, x: Register, low: Register, high: Register) -> Register:
    result = build.fp("min", build.fp("max", x, low), high)
    return build.undefined_if(result, "clamp(x, lo, hi) for lo > hi", np.greater, low, high)


@per_component("gl:FClamp", 3)
def _shader_clamp(build: Builder, *operands: Register) -> Register:
    return _either_operand("clamp", build, _clamp(build, *operands), *operands)


@per_component("gl:FMix", 3)
def _shader_mix(build: Builder, x: Register, y: Register, a: Register) -> Register:
    kept = build.fp("mul", x, build.fp("sub", build.like(a, 1), a))
    return build.fp("add", kept, build.fp("mul", y, a))


@per_component("cl:mix", 3)
def _kernel_mix(build: Builder, x: Register, y: Register, a: Register) -> Register:
    return build.fp("add", x, build.fp("mul", build.fp("sub", y, x), a))


@per_component("gl:Step cl:step", 2)
def _step(build: Builder, edge: Register, x: Register) -> Register:
    return build.select(build.fp("lt", x, edge), build.like(x, 0), build.like(x, 1))


@per_component("gl:SmoothStep cl:smoothstep", 3)
def _smoothstep(build: Builder, low: Register, high: Register, x: Register) -> Register:
    t = build.fp("div", build.fp("sub", x, low), build.fp("sub", high, low))
    t = build.undefined_if(t, "smoothstep(lo, hi, x) for lo >= hi", np.greater_equal, low, high)
    t = _clamp(build, t, build.like(t, 0), build.like(t, 1))
    slope = build.fp("sub", build.like(t, 3), build.fp("mul", build.like(t, 2), t))
    return build.fp("mul", build.fp("mul", t, t), slope)


@per_component("gl:FSign cl:sign", 1)
def _sign(build: Builder, x: Register) -> Register:
    """A zero keeps its sign, and NaN gives +0."""
    zero = build.like(x, 0)
    rest = build.select(is_nan(build, x), zero, build.fp("copysign", zero, x))
    unit = build.fp("copysign", build.like(x, 1), x)
    return build.select(_less_or_greater(build, x, zero), unit, rest)


@per_component("gl:Radians cl:radians", 1)
def _radians(build: Builder, x: Register) -> Register:
    return build.fp("mul", x, build.like(x, math.pi / 180))


@per_component("gl:Degrees cl:degrees", 1)
def _degrees(build: Builder, x: Register) -> Register:
    return build.fp("mul", x, build.like(x, 180 / math.pi))


@per_component("gl:Fract", 1)
def _shader_fract(build: Builder, x: Register) -> Register:
    return build.fp("sub", x, build.fp("floor", x))


@per_component("FMod", 2)
def _shader_mod(build: Builder, x: Register, y: Register) -> Register:
    """GLSL defines it by this formula, which is not exact."""
    result = build.fp("sub", x, build.fp("mul", y, build.fp("floor", build.fp("div", x, y))))
    return build.undefined_if(result, "mod(x, 0)", lambda y: y == 0, y)


@per_component("cl:fdim", 2)
def _positive_difference(build: Builder, x: Register, y: Register) -> Register:
    return build.select(build.fp("le", x, y), build.like(x, 0), build.fp("sub", x, y))


def _by_magnitude(wins: str, tie: str, build: Builder, x: Register, y: Register) -> Register:
    a, b = build.fp("abs", x), build.fp("abs", y)
    otherwise = build.select(build.fp(wins, b, a), y, build.fp(tie, x, y))
    return build.select(build.fp(wins, a, b), x, otherwise)


per_component("cl:maxmag", 2)(partial(_by_magnitude, "gt", "max"))
per_component("cl:minmag", 2)(partial(_by_magnitude, "lt", "min"))


@handles("cl:nan")
def _nan(call: Call) -> Sequence[Register]:
    """OpenCL lets the code be ignored."""
    fmt = BY_DTYPE[call.build.alike("f", call.build.code.constant(0, call.type.scalar))]
    return [call.build.code.constant(fmt.from_bits(fmt.nan_bits))] * call.type.count
