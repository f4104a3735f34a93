"""Dot products and what is built on them, by the specifications' formulas, left to right."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.formats import format_of
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import Builder
from refimpl.ir.code import Kind, Register
from refimpl.models.base import Setting

Vector = Sequence[Register]


def _dot(build: Builder, a: Vector, b: Vector) -> Register:
    total, *terms = (build.fp("mul", x, y) for x, y in zip(a, b, strict=True))
    for term in terms:
        total = build.fp("add", total, term)
    return total


def _length(build: Builder, vector: Vector) -> Register:
    if len(vector) == 1:
        return build.fp("abs", vector[0])
    return build.fp("sqrt", _dot(build, vector, vector))


@handles("Dot")
def _dot_product(call: Call) -> Vector:
    return [_dot(call.build, call.operand(0).registers, call.operand(1).registers)]


@handles("gl:Length cl:fast_length")
def _vector_length(call: Call) -> Vector:
    return [_length(call.build, call.operand(0).registers)]


@handles("gl:Distance cl:fast_distance")
def _distance(call: Call) -> Vector:
    return [_length(call.build, [call.build.fp("sub", a, b) for a, b in call.components(2)])]


@handles("gl:Normalize cl:fast_normalize")
def _normalize(call: Call) -> Vector:
    build, vector = call.build, call.operand(0).registers
    length = _length(build, vector)
    scaled = [build.fp("div", x, length) for x in vector]
    if call.scope.module.is_shader:
        return scaled
    is_zero = build.fp("eq", length, build.like(length, 0))  # OpenCL returns it as it is
    return [build.select(is_zero, x, unit) for x, unit in zip(vector, scaled, strict=True)]


def _rescaled(fp: Arithmetic, vector: Sequence[Array]) -> tuple[list[Array], Array, Array]:
    """A vector times a power of two that keeps its squares in range, its length, and that power."""

    def squares(parts: Sequence[Array]) -> Array:
        return reduce(fp.add, (fp.mul(x, x) for x in parts))

    fmt, total = format_of(vector[0]), squares(vector)
    up, down = min(fmt.fraction_bits - fmt.emin // 2, fmt.emax - 1), fmt.emax // 2 + 3
    exponent = np.where(total < fmt.smallest_normal, up, np.where(np.isinf(total), -down, 0))
    scale = np.ldexp(1.0, exponent).astype(fmt.dtype)
    scaled = [fp.mul(x, scale) for x in vector]
    return scaled, fp.sqrt(squares(scaled)), scale


def _full_length(setting: Setting, *vector: Array) -> Array:
    _, length, scale = _rescaled(setting.arithmetic, vector)
    return setting.arithmetic.mul(length, 1 / scale)


def _unit_component(position: int, setting: Setting, *vector: Array) -> Array:
    """Beside an infinity, which counts as 1, every finite component counts as 0."""
    fp, infinite = setting.arithmetic, reduce(np.bitwise_or, map(np.isinf, vector))
    limits = (fp.select(np.isinf(x), fp.copysign(1.0, x), fp.mul(x, 0.0)) for x in vector)
    finite = [fp.select(infinite, limit, x) for limit, x in zip(limits, vector, strict=True)]
    scaled, length, _ = _rescaled(fp, finite)
    return fp.select(length == 0, vector[position], fp.div(scaled[position], length))


def _whole(build: Builder, name: str, function: Callable[..., Array], vector: Vector) -> Register:
    """One step, since OpenCL C forbids its parts to overflow or underflow."""
    return build.emit(
        Kind.BUILTIN, build.alike("f", *vector), *vector, name=name, function=function
    )


def _kernel_length(build: Builder, vector: Vector) -> Vector:
    if len(vector) == 1:
        return [_length(build, vector)]
    return [_whole(build, "length", _full_length, vector)]


handles("cl:length")(lambda call: _kernel_length(call.build, call.operand(0).registers))


@handles("cl:distance")
def _kernel_distance(call: Call) -> Vector:
    return _kernel_length(call.build, [call.build.fp("sub", a, b) for a, b in call.components(2)])


@handles("cl:normalize")
def _kernel_normalize(call: Call) -> Vector:
    vector = call.operand(0).registers
    parts = (partial(_unit_component, position) for position in range(len(vector)))
    return [_whole(call.build, "normalize", part, vector) for part in parts]


@handles("gl:Cross cl:cross")
def _cross(call: Call) -> Vector:
    build, a, b = call.build, call.operand(0).registers, call.operand(1).registers
    parts = [
        build.fp("sub", build.fp("mul", a[i], b[j]), build.fp("mul", a[j], b[i]))
        for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    return parts + [build.like(a[0], 0)] * (len(a) - 3)


@handles("gl:FaceForward")
def _face_forward(call: Call) -> Vector:
    build = call.build
    facing = _dot(build, call.operand(2).registers, call.operand(1).registers)
    away = build.fp("lt", facing, build.like(facing, 0))
    return [build.select(away, n, build.fp("neg", n)) for n in call.operand(0).registers]


@handles("gl:Reflect")
def _reflect(call: Call) -> Vector:
    build = call.build
    along = _dot(build, call.operand(1).registers, call.operand(0).registers)
    twice = build.fp("mul", build.like(along, 2), along)
    return [build.fp("sub", i, build.fp("mul", twice, n)) for i, n in call.components(2)]


@handles("gl:Refract")
def _refract(call: Call) -> Vector:
    build, fp, eta = call.build, call.build.fp, call.scalar(2)
    along = _dot(build, call.operand(1).registers, call.operand(0).registers)
    zero, one = build.like(along, 0), build.like(along, 1)
    k = fp("sub", one, fp("mul", fp("mul", eta, eta), fp("sub", one, fp("mul", along, along))))
    scale, reflected = fp("add", fp("mul", eta, along), fp("sqrt", k)), fp("lt", k, zero)
    return [
        build.select(reflected, zero, fp("sub", fp("mul", eta, i), fp("mul", scale, n)))
        for i, n in call.components(2)
    ]
