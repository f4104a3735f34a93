"""Ops of two and three operands."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import odd_quotient, odd_sum
from refimpl.bits import Array
from refimpl.ops.catalogue import activations
from refimpl.ops.catalogue.exact import ON_INTEGERS
from refimpl.ops.catalogue.shorthand import NOT_NEGATIVE, hair_kept, rounded_to_odd, written_out
from refimpl.ops.deferred import mp
from refimpl.ops.op import KernelText, Op

_FAR = 2.0**1000  # stands in for a power beyond float64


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


def _pow(a: Array, b: Array) -> Array:
    # Given one exponent, NumPy takes a power of 0.5 for sqrt, which differs at -0 and -inf.
    value = np.power(np.where(b == 0.5, np.where(a == -np.inf, np.inf, a + 0.0), a), b)
    ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0)
    return np.where(ordinary, np.copysign(np.clip(np.abs(value), 1 / _FAR, _FAR), value), value)


def _gated_unit(name: str, activation: str, lowest: float, exponent_at: Callable[..., float]) -> Op:
    """activation(a) * b. From `lowest` down, no b brings that near the range of f32."""
    (op,) = (each for each in activations.ENTRIES if each.name == activation)
    estimate, precise = op.estimate, op.precise
    assert estimate and precise

    def precise_product(a: Any, b: Any) -> Any:
        if not mp.is_regular(a):
            return precise(a) * b
        # Far below `lowest`, the activation would underflow even MPFR's range.
        at = max(a, mp.mpfr(100 * lowest)) if a < -1 else hair_kept(a, exponent_at)
        return precise(at) / at * a * b

    return _op(
        name,
        f"{activation}(a) * b",
        lambda a, b: estimate(np.where(np.isinf(a), a, np.maximum(a, lowest))) * b,
        precise=precise_product,
        margin=2 * op.margin,
        focus=op.focus,
        thresholds=op.thresholds,
        leeway=op.leeway,
        kernel=written_out(name, "a, b"),
    )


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
        _pow,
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
    _op("hypot", "sqrt(a^2 + b^2)", np.hypot, margin=2.0**-48, range=NOT_NEGATIVE),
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
    _gated_unit("swiglu", "silu", -500.0, float),
    _gated_unit("geglu", "gelu", -32.0, lambda t: math.sqrt(2 * t)),
    _op(
        "fma",
        "a * b + c, rounded once",
        lambda a, b, c: odd_sum(a * b, c),
        operands=("a", "b", "c"),
        kernel=KernelText("fma(a, b, c)", "fma(a, b, c)", glsl_has_f64=True),
    ),
)
