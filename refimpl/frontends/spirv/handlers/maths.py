"""Library functions, and those with two results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from refimpl.arithmetic import widen
from refimpl.arithmetic.special import flushed, settle_nans
from refimpl.formats import BY_DTYPE
from refimpl.frontends.spirv.handlers.floats import is_infinite, is_nan
from refimpl.frontends.spirv.handlers.registry import handles, per_component
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import Builder, signed
from refimpl.ir.code import U32, Kind, Register
from refimpl.models.base import Setting
from refimpl.models.library import CATALOGUED, FUNCTIONS, TAKE_AN_INTEGER, divide_to_nearest, supply

_RELAXED = ("cos", "sin", "tan", "exp", "exp2", "exp10", "log", "log2", "log10", "powr", "rsqrt")
_GLSL_NAMES = {"rsqrt": "gl:InverseSqrt", "fmod": "FRem"}
# Where GLSL.std.450, or for fmod SPIR-V itself, leaves a shader's result undefined.
_UNDEFINED: dict[str, dict[str, Callable[..., Any]]] = {
    "pow": {
        "pow(x, y) for x < 0": lambda x, y: x < 0,
        "pow(0, y) for y <= 0": lambda x, y: (x == 0) & (y <= 0),
    },
    "log": {"log(x) for x <= 0": lambda x: x <= 0},
    "log2": {"log2(x) for x <= 0": lambda x: x <= 0},
    "rsqrt": {"inversesqrt(x) for x <= 0": lambda x: x <= 0},
    "asin": {"asin(x) for |x| > 1": lambda x: abs(x) > 1},
    "acos": {"acos(x) for |x| > 1": lambda x: abs(x) > 1},
    "acosh": {"acosh(x) for x < 1": lambda x: x < 1},
    "atanh": {"atanh(x) for |x| >= 1": lambda x: abs(x) >= 1},
    "atan2": {"atan(0, 0)": lambda y, x: (y == 0) & (x == 0)},
    "fmod": {"a remainder after dividing by 0": lambda x, y: y == 0},
    "ldexp": {
        "ldexp(x, n) for n beyond the largest exponent": lambda x, n: (
            signed(n).astype(np.int64) > np.finfo(x.dtype).maxexp
        )
    },
    "frexp": {"frexp of an infinity or a NaN": lambda x: ~np.isfinite(x)},
}

Pair = Callable[..., tuple[Register, Register]]


def _library(name: str, build: Builder, *operands: Register) -> Register:
    if name in TAKE_AN_INTEGER:
        build.alike("u", operands[1])
    dtype = build.alike("f", *(operands[:1] if name in TAKE_AN_INTEGER else operands))
    result = build.step(Kind.BUILTIN, dtype, *operands, name=name, function=partial(supply, name))
    return _within_domain(name, build, result, *operands)


def _within_domain(name: str, build: Builder, result: Register, *operands: Register) -> Register:
    for what, test in _UNDEFINED.get(name, {}).items() if build.is_shader else ():
        result = build.undefined_if(result, what, test, *operands)
    return result


for _name in (*CATALOGUED, *FUNCTIONS):
    if _name != "frexp":
        # A name that one of the sets lacks is never looked up.
        _names = f"cl:{_name} {_GLSL_NAMES.get(_name, f'gl:{_name.capitalize()}')}"
        if _name in _RELAXED:
            _names += f" cl:native_{_name} cl:half_{_name}"
        _arity = FUNCTIONS[_name].arity if _name in FUNCTIONS else 1
        per_component(_names, _arity)(partial(_library, _name))


def _integer_of(name: str, function: Callable[..., Any], build: Builder, *xs: Register) -> Register:
    """A 32-bit integer that `function` finds from the float64 values of some floats."""

    def lanes(setting: Setting, *values: Any) -> Any:
        if setting.arithmetic.flushes:
            values = tuple(map(flushed, values))
        return np.asarray(function(*map(widen, values))).astype(np.int32).view(U32)

    build.alike("f", *xs)
    return build.emit(Kind.BUILTIN, U32, *xs, name=name, function=lanes)


def _exponent(x: Any) -> Any:
    return np.where(np.isfinite(x), np.frexp(x)[1], 0)


def _ilogb(x: Any) -> Any:
    limits = np.iinfo(np.int32)
    return np.where(x == 0, limits.min, np.where(np.isfinite(x), _exponent(x) - 1, limits.max))


per_component("cl:ilogb", 1)(partial(_integer_of, "ilogb", _ilogb))


@per_component("cl:nextafter", 2)
def _next_after(build: Builder, x: Register, y: Register) -> Register:
    def lanes(setting: Setting, a: Any, b: Any) -> Any:
        result = np.where(a == b, b, np.nextafter(a, b))
        flat = [np.broadcast_to(each, result.shape).reshape(-1) for each in (a, b)]
        return settle_nans(result.reshape(-1), flat).reshape(result.shape)

    return build.emit(Kind.BUILTIN, build.alike("f", x, y), x, y, name="nextafter", function=lanes)


def _frexp(build: Builder, x: Register) -> tuple[Register, Register]:
    fraction, exponent = _library("frexp", build, x), _integer_of("exponent", _exponent, build, x)
    return fraction, _within_domain("frexp", build, exponent, x)


def _modf(build: Builder, x: Register) -> tuple[Register, Register]:
    whole = build.fp("trunc", x)
    finite = build.select(is_infinite(build, x), build.like(x, 0), x)
    part = build.fp("sub", finite, build.fp("trunc", finite))
    return build.fp("copysign", part, x), whole


def _fract(build: Builder, x: Register) -> tuple[Register, Register]:
    """OpenCL's, which stays below 1 and keeps the sign of a zero."""
    below_one = 1 - 2.0 ** -BY_DTYPE[build.alike("f", x)].precision
    whole, zero = build.fp("floor", x), build.like(x, 0)
    finite = build.select(is_infinite(build, x), build.fp("copysign", zero, x), x)
    part = build.fp("sub", finite, build.fp("floor", finite))
    part = build.fp("min", part, build.like(x, below_one))
    part = build.select(build.fp("eq", finite, zero), finite, part)
    return build.select(is_nan(build, x), whole, part), whole


def _sincos(build: Builder, x: Register) -> tuple[Register, Register]:
    return _library("sin", build, x), _library("cos", build, x)


def _gamma_sign(x: Any) -> Any:
    pole = (x <= 0) & (x == np.floor(x))
    return np.where(pole | np.isnan(x), 0, np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1))


def _lgamma(build: Builder, x: Register) -> tuple[Register, Register]:
    return _library("lgamma", build, x), _integer_of("sign", _gamma_sign, build, x)


def _quotient(x: Any, y: Any) -> Any:
    return divide_to_nearest(x, y)[1] * np.where(np.signbit(x) == np.signbit(y), 1, -1)


def _remquo(build: Builder, x: Register, y: Register) -> tuple[Register, Register]:
    return _library("remainder", build, x, y), _integer_of("quotient", _quotient, build, x, y)


def _through_pointer(pair: Pair, arity: int, call: Call) -> Sequence[Register]:
    results = [pair(call.build, *parts) for parts in call.components(arity)]
    call.scope.write(call.operand(arity), [second for _, second in results])
    return [first for first, _ in results]


def _as_struct(pair: Pair, call: Call) -> Sequence[Register]:
    results = [pair(call.build, *parts) for parts in call.components(1)]
    return [result[member] for member in (0, 1) for result in results]


handles("gl:Frexp cl:frexp")(partial(_through_pointer, _frexp, 1))
handles("gl:Modf cl:modf")(partial(_through_pointer, _modf, 1))
handles("cl:fract")(partial(_through_pointer, _fract, 1))
handles("cl:sincos")(partial(_through_pointer, _sincos, 1))
handles("cl:lgamma_r")(partial(_through_pointer, _lgamma, 1))
handles("cl:remquo")(partial(_through_pointer, _remquo, 2))
handles("gl:FrexpStruct")(partial(_as_struct, _frexp))
handles("gl:ModfStruct")(partial(_as_struct, _modf))
