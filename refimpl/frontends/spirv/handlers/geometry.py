"""Dot products and what is built on them, by the specifications' formulas, left to right."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from refimpl.frontends.spirv.handlers.floats import own_formula
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.symbols import Decoded
from refimpl.ir.expression import Expr, apply, call, where
from refimpl.ir.opcodes import Opcode

Vector = Sequence[Expr]


def _of_vectors(names: str, arity: int, function: Callable[..., Vector]) -> None:
    handles(names)(lambda inst: function(*(inst.vector(n, "f") for n in range(arity))))


def _dot(a: Vector, b: Vector) -> Expr:
    return reduce(operator.add, [x * y for x, y in zip(a, b, strict=True)])


def _difference(a: Vector, b: Vector) -> Vector:
    return [x - y for x, y in zip(a, b, strict=True)]


def _length(vector: Vector) -> Expr:
    return abs(vector[0]) if len(vector) == 1 else apply(Opcode.SQRT, _dot(vector, vector))


def _kernel_length(vector: Vector) -> Expr:
    """One step, since OpenCL C forbids its parts to overflow or underflow."""
    return abs(vector[0]) if len(vector) == 1 else call("length", *vector)


@handles("gl:Normalize cl:fast_normalize")
def _normalize(inst: Decoded) -> Vector:
    vector = inst.vector(0, "f")
    if inst.build.leaves_formulas:  # NVIDIA's, which makes no exception for a scalar
        scale = call("rsqrt", _dot(vector, vector))
        return [x * scale for x in vector]
    length = _length(vector)
    scaled = [x / length for x in vector]
    if inst.build.is_shader:
        return scaled
    is_zero = length == 0  # OpenCL returns it as it is
    return [where(is_zero, x, unit) for x, unit in zip(vector, scaled, strict=True)]


def _kernel_normalize(vector: Vector) -> Vector:
    return [call("normalize", *vector, component=n) for n in range(len(vector))]


def _cross(a: Vector, b: Vector) -> Vector:
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return parts + [a[0].like(0)] * (len(a) - 3)


def _face_forward(normal: Vector, incident: Vector, reference: Vector) -> Vector:
    away = _dot(reference, incident) < 0
    return [where(away, n, -n) for n in normal]


def _reflect(incident: Vector, normal: Vector) -> Vector:
    twice, mirrored = 2 * _dot(normal, incident), own_formula("reflect")(lambda i, n: i - twice * n)
    return [mirrored(i, n) for i, n in zip(incident, normal, strict=True)]


def _refract(incident: Vector, normal: Vector, ratio: Vector) -> Vector:
    (eta,), along = ratio, _dot(normal, incident)
    k = 1 - eta * eta * (1 - along * along)
    scale, reflected = eta * along + apply(Opcode.SQRT, k), k < 0
    return [where(reflected, 0, eta * i - scale * n) for i, n in zip(incident, normal, strict=True)]


_of_vectors("Dot", 2, lambda a, b: [_dot(a, b)])
_of_vectors("gl:Length cl:fast_length", 1, lambda a: [_length(a)])
_of_vectors("gl:Distance cl:fast_distance", 2, lambda a, b: [_length(_difference(a, b))])
_of_vectors("cl:length", 1, lambda a: [_kernel_length(a)])
_of_vectors("cl:distance", 2, lambda a, b: [_kernel_length(_difference(a, b))])
_of_vectors("cl:normalize", 1, _kernel_normalize)
_of_vectors("gl:Cross cl:cross", 2, _cross)
_of_vectors("gl:FaceForward", 3, _face_forward)
_of_vectors("gl:Reflect", 2, _reflect)
_of_vectors("gl:Refract", 3, _refract)
