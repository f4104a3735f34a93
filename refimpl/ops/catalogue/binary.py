"""Ops of two and three operands."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import odd_quotient, odd_sum
from refimpl.bits import Array
from refimpl.ops.catalogue.exact import ON_INTEGERS
from refimpl.ops.catalogue.shorthand import rounded_to_odd
from refimpl.ops.deferred import mp
from refimpl.ops.op import KernelText, Op


def _op(name: str, summary: str, estimate: Callable[..., Array], **facts: Any) -> Op:
    """Unless told, it has two operands, MPFR has it by its name, and `estimate` has no margin."""
    usual: dict[str, Any] = {"operands": ("a", "b"), "precise": rounded_to_odd(name), "margin": 0.0}
    return Op(name=name, summary=summary, estimate=estimate, **usual | facts)


def _operator(name: str, text: str, estimate: Callable[..., Array], **facts: Any) -> Op:
    return _op(name, text, estimate, kernel=KernelText(text, text, glsl_has_f64=True), **facts)


def _add(a: Array, b: Array) -> Array:
    return odd_sum(a, b) if a.dtype.kind == "f" else a + b


def _sub(a: Array, b: Array) -> Array:
    return odd_sum(a, -b) if a.dtype.kind == "f" else a - b


def _floor_mod(a: Array, b: Array) -> Array:
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), odd_sum(rest, b), rest)


def _precise_floor_mod(a: Any, b: Any) -> Any:
    rest = mp.fmod(a, b)
    return rounded_to_odd("add")(rest, b) if rest != 0 and (rest < 0) != (b < 0) else rest


def _extreme(name: str, summary: str, choose: np.ufunc, *, least: bool) -> Op:
    def estimate(a: Array, b: Array) -> Array:
        return np.where(a == b, np.where(np.signbit(a) == least, a, b), choose(a, b))

    return _op(name, summary, estimate, precise=None, **ON_INTEGERS)


ENTRIES = (
    _operator("add", "a + b", _add, **ON_INTEGERS),
    _operator("sub", "a - b", _sub, **ON_INTEGERS),
    _operator("mul", "a * b", np.multiply, **ON_INTEGERS),
    _operator("div", "a / b", odd_quotient),
    _op(
        "pow",
        "a to the power of b",
        np.power,
        precise=rounded_to_odd("pow"),
        margin=2.0**-48,
        kernel=KernelText("pow(a, b)", "pow(a, b)"),
    ),
    _op(
        "atan2",
        "the angle of the point (b, a)",
        np.arctan2,
        margin=2.0**-48,
        range=(-math.pi, math.pi),
        kernel=KernelText("atan2(a, b)", "atan(a, b)"),
    ),
    _op("hypot", "sqrt(a^2 + b^2)", np.hypot, margin=2.0**-48, range=(0, math.inf)),
    _op(
        "copysign",
        "|a| with the sign of b",
        np.copysign,
        precise=None,
        on_bits=lambda fmt, a, b: (a & fmt.magnitude_mask) | (b & fmt.sign_mask),
    ),
    _op("fmod", "the remainder of a / b, with a's sign", np.fmod, precise=None),
    _op(
        "floor_mod", "the remainder of a / b, with b's sign", _floor_mod, precise=_precise_floor_mod
    ),
    _extreme("fmin", "the lesser; a number beats NaN", np.fmin, least=True),
    _extreme("fmax", "the greater; a number beats NaN", np.fmax, least=False),
    _extreme("minimum", "the lesser; NaN wins, and -0 < +0", np.minimum, least=True),
    _extreme("maximum", "the greater; NaN wins, and -0 < +0", np.maximum, least=False),
    _op(
        "fma",
        "a * b + c, rounded once",
        lambda a, b, c: odd_sum(a * b, c),
        operands=("a", "b", "c"),
        kernel=KernelText("fma(a, b, c)", "fma(a, b, c)", glsl_has_f64=True),
    ),
)
