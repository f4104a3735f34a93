"""Library functions, and those with two results."""

from collections.abc import Callable
from functools import partial

import numpy as np

from refimpl.formats import BY_DTYPE
from refimpl.frontends.spirv.handlers.floats import (
    copysign,
    floor,
    fmin,
    is_finite,
    is_infinite,
    is_nan,
    own_formula,
)
from refimpl.frontends.spirv.handlers.registry import OfScalars, handles, per_component
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.expression import Expr, apply, call, undefined_if, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U32, U64
from refimpl.ops.catalogue.library import FUNCTIONS, TAKE_AN_INTEGER

_RELAXED = ("cos", "sin", "tan", "exp", "exp2", "exp10", "log", "log2", "log10", "powr", "rsqrt")
_GLSL_NAMES = {"rsqrt": "gl:InverseSqrt", "fmod": "FRem"}
# Where GLSL.std.450, or for fmod SPIR-V itself, leaves a shader's result undefined.
_UNDEFINED: dict[str, dict[str, OfScalars]] = {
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
            n.with_sign.resize(U64) > np.finfo(x.dtype).maxexp
        )
    },
    "frexp": {"frexp of an infinity or a NaN": lambda x: ~is_finite(x)},
}

_TwoResults = Callable[..., tuple[Expr, Expr]]


def _library(name: str, inst: Decoded) -> Results:
    if name in TAKE_AN_INTEGER:
        inst.vector(1, "i")
    rows = inst.scalars(FUNCTIONS[name].arity, "" if name in TAKE_AN_INTEGER else "f")
    return [_within_domain(name, inst, call(name, *row), *row) for row in rows]


def _within_domain(name: str, inst: Decoded, result: Expr, *operands: Expr) -> Expr:
    for what, test in _UNDEFINED.get(name, {}).items() if inst.build.is_shader else ():
        result = undefined_if(result, what, test, *operands)
    return result


for _name in FUNCTIONS.keys() - {"frexp"}:
    # A name that one of the sets lacks is never looked up.
    _names = f"cl:{_name} {_GLSL_NAMES.get(_name, f'gl:{_name.capitalize()}')}"
    if _name in _RELAXED:
        _names += f" cl:native_{_name} cl:half_{_name}"
    handles(_names)(partial(_library, _name))

per_component("cl:ilogb", 1)(partial(call, "ilogb", dtype=U32))
per_component("cl:nextafter", 2)(partial(call, "nextafter"))


def _frexp(inst: Decoded, x: Expr) -> tuple[Expr, Expr]:
    fraction = _within_domain("frexp", inst, call("frexp", x), x)
    return fraction, _within_domain("frexp", inst, call("exponent", x, dtype=U32), x)


@own_formula("modf")
def _fraction(x: Expr) -> Expr:
    finite = where(is_infinite(x), 0, x)
    return copysign(finite - apply(Opcode.TRUNC, finite), x)


def _modf(inst: Decoded, x: Expr) -> tuple[Expr, Expr]:
    whole = apply(Opcode.TRUNC, x)
    return _fraction(x), whole


def _fract(inst: Decoded, x: Expr) -> tuple[Expr, Expr]:
    """OpenCL's, which stays below 1 and keeps the sign of a zero."""
    whole, finite = floor(x), where(is_infinite(x), copysign(0, x), x)
    part = fmin(finite - floor(finite), 1 - 2.0 ** -BY_DTYPE[x.dtype].precision)
    part = where(finite == 0, finite, part)
    return where(is_nan(x), whole, part), whole


def _sincos(inst: Decoded, x: Expr) -> tuple[Expr, Expr]:
    return call("sin", x), call("cos", x)


def _lgamma(inst: Decoded, x: Expr) -> tuple[Expr, Expr]:
    return call("lgamma", x), call("gamma_sign", x, dtype=U32)


def _remquo(inst: Decoded, x: Expr, y: Expr) -> tuple[Expr, Expr]:
    return call("remainder", x, y), call("quotient", x, y, dtype=U32)


def _through_pointer(pair: _TwoResults, arity: int, inst: Decoded) -> Results:
    results = [pair(inst, *parts) for parts in inst.scalars(arity, "f")]
    inst.symbols.write(inst.operand(arity), [second.register for _, second in results])
    return [first for first, _ in results]


def _as_struct(pair: _TwoResults, inst: Decoded) -> Results:
    results = [pair(inst, x) for x in inst.vector(0, "f")]
    return [result[member] for member in (0, 1) for result in results]


handles("gl:Frexp cl:frexp")(partial(_through_pointer, _frexp, 1))
handles("gl:Modf cl:modf")(partial(_through_pointer, _modf, 1))
handles("cl:fract")(partial(_through_pointer, _fract, 1))
handles("cl:sincos")(partial(_through_pointer, _sincos, 1))
handles("cl:lgamma_r")(partial(_through_pointer, _lgamma, 1))
handles("cl:remquo")(partial(_through_pointer, _remquo, 2))
handles("gl:FrexpStruct")(partial(_as_struct, _frexp))
handles("gl:ModfStruct")(partial(_as_struct, _modf))
