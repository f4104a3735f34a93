"""Ops of two and three operands."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import odd_product, odd_quotient, odd_sum
from refimpl.bits import Array
from refimpl.formats import I32
from refimpl.ops.catalogue import activations, pairs
from refimpl.ops.catalogue.exact import ON_INTEGERS, on_integers_as
from refimpl.ops.catalogue.shorthand import (
    NOT_NEGATIVE,
    hair_kept,
    in_both,
    not_in_glsl,
    rounded_to_odd,
    written_out,
)
from refimpl.ops.deferred import mp
from refimpl.ops.op import CANCELS, Flaw, Formula, KernelText, Op
from refimpl.ops.parameters import Usage

_FAR = 2.0**1000  # stands in for a power beyond float64
_LIBRARY = 2.0**-48  # the margin of NumPy's functions


def _op(name: str, summary: str, estimate: Callable[..., Array], **facts: Any) -> Op:
    """Unless told, it has two operands, MPFR has it by its name, and `estimate` has no margin."""
    usual: dict[str, Any] = {"operands": ("a", "b"), "precise": rounded_to_odd(name), "margin": 0.0}
    usual["kernel"] = not_in_glsl(name, "a, b", in_f64=True)
    return Op(name=name, summary=summary, estimate=estimate, **usual | facts)


def _wrapping(name: str, sign: str, estimate: Callable[..., Array], **facts: Any) -> Op:
    text, unsigned = f"a {sign} b", f"SIGNED(UNSIGNED(a) {sign} UNSIGNED(b))"
    kernel = KernelText(text, text, unsigned, glsl_has_f64=True)
    return _op(name, text, estimate, kernel=kernel, is_basic=True, **ON_INTEGERS, **facts)


def _add(a: Array, b: Array) -> Array:
    return odd_sum(a, b) if a.dtype.kind == "f" else a + b


def _sub(a: Array, b: Array) -> Array:
    return odd_sum(a, -b) if a.dtype.kind == "f" else a - b


def _mul(usage: Usage) -> dict[str, Any]:
    """Only i32's products are too long for float64."""
    return {"estimate": odd_product} if usage.storage is I32 and usage.output is not I32 else {}


def _pow(a: Array, b: Array) -> Array:
    # Given one exponent, NumPy takes a power of 0.5 for sqrt, which differs at -0 and -inf.
    value = np.power(np.where(b == 0.5, np.where(a == -np.inf, np.inf, a + 0.0), a), b)
    ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0)
    return np.where(ordinary, np.copysign(np.clip(np.abs(value), 1 / _FAR, _FAR), value), value)


def _floor_mod(a: Array, b: Array) -> Array:
    """A zero has a's sign, as in PyTorch; NumPy's has b's."""
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), odd_sum(rest, b), rest)


def _precise_floor_mod(a: Any, b: Any) -> Any:
    rest = mp.fmod(a, b)
    return rounded_to_odd("add")(rest, b) if rest != 0 and (rest < 0) != (b < 0) else rest


def _extreme(name: str, summary: str, choose: np.ufunc, *, least: bool, **facts: Any) -> Op:
    def estimate(a: Array, b: Array) -> Array:
        return np.where(a == b, np.where(np.signbit(a) == least, a, b), choose(a, b))

    on_integers = on_integers_as("min(a, b)" if least else "max(a, b)")
    return _op(name, summary, estimate, precise=None, **on_integers, **facts)


def _ieee_extreme(name: str, which: str, choose: np.ufunc, *, least: bool) -> Op:
    summary, kernel = f"the {which}; NaN wins, and -0 < +0", written_out(name, "a, b", in_f64=True)
    return _extreme(name, summary, choose, least=least, kernel=kernel, signs_zeros=True)


def _gated_unit(name: str, activation: str, lowest: float, exponent_at: Callable[..., float]) -> Op:
    """activation(a) * b. From `lowest` down, no b brings that near the range of f32."""
    (op,) = (each for each in activations.ENTRIES if each.name == activation)
    estimate, precise = op.estimate, op.precise
    assert estimate and precise

    @lru_cache(maxsize=256)
    def gate(a: Any, precision: int) -> Any:
        return precise(a) / a

    def precise_product(a: Any, b: Any) -> Any:
        if not mp.is_regular(a):
            return precise(a) * b
        # Far below `lowest`, the activation would underflow even MPFR's range.
        at = max(a, mp.mpfr(100 * lowest)) if a < -1 else hair_kept(a, exponent_at)
        return gate(at, mp.get_context().precision) * a * b

    return _op(
        name,
        f"{activation}(a) * b",
        lambda a, b: estimate(np.where(np.isinf(a), a, np.maximum(a, lowest))) * b,
        precise=precise_product,
        margin=2 * op.margin,
        asymptotes=tuple(line for line in op.asymptotes if line.scale),
        focus=op.focus,
        thresholds=op.thresholds,
        formulas=tuple(
            Formula("f(a) * b", f"b * s, s = {each} at x = a", each.flaws, {"f": each})
            for each in op.formulas
        ),
        leeway=op.leeway,
        kernel=written_out(name, "a, b", in_f64=True),
    )


ENTRIES = (
    _wrapping("add", "+", _add, hard_inputs=pairs.sums),
    _wrapping("sub", "-", _sub, hard_inputs=pairs.differences),
    _wrapping("mul", "*", np.multiply, specialise=_mul, hard_inputs=pairs.products),
    _op(
        "div",
        "a / b",
        odd_quotient,
        hard_inputs=pairs.quotients,
        kernel=in_both("a / b", in_f64=True),
    ),
    _op(
        "pow",
        "a to the power of b",
        _pow,
        margin=_LIBRARY,
        hard_inputs=pairs.powers,
        formulas=tuple(
            Formula(
                f"exp{base}(b * log{base}({a}))", flaws=(Flaw.LOST_SIGN, Flaw.MAGNIFIED_ROUNDING)
            )
            for base in ("2", "")
            for a in ("a", "abs(a)")
        ),
    ),
    _op(
        "atan2",
        "the angle of the point (b, a)",
        np.arctan2,
        margin=_LIBRARY,
        range=(-math.pi, math.pi),
        hard_inputs=pairs.angles,
        formulas=(Formula("atan(a / b)", flaws=(Flaw.LOST_SIGN,)),),
    ),
    _op(
        "hypot",
        "sqrt(a^2 + b^2)",
        np.hypot,
        margin=_LIBRARY,
        range=NOT_NEGATIVE,
        hard_inputs=pairs.hypotenuses,
        formulas=(Formula("sqrt(a*a + b*b)", "sqrt(a^2 + b^2)", (Flaw.OVERFLOW,)),),
    ),
    _op(
        "copysign",
        "|a| with the sign of b",
        np.copysign,
        precise=None,
        on_bits=lambda fmt, a, b: (a & fmt.magnitude_mask) | (b & fmt.sign_mask),
        signs_zeros=True,
    ),
    _op(
        "fmod",
        "the remainder of a / b, with a's sign",
        np.fmod,
        precise=None,
        hard_inputs=pairs.remainders,
        formulas=(Formula("a - b * trunc(a / b)", flaws=CANCELS),),
    ),
    _op(
        "floor_mod",
        "the remainder of a / b, with b's sign unless it is zero",
        _floor_mod,
        precise=_precise_floor_mod,
        hard_inputs=pairs.remainders,
        formulas=(Formula("a - b * floor(a / b)", flaws=CANCELS),),
        kernel=written_out("floor_mod", "a, b", in_f64=True),
    ),
    _extreme("fmin", "the lesser; a number beats NaN", np.fmin, least=True),
    _extreme("fmax", "the greater; a number beats NaN", np.fmax, least=False),
    _ieee_extreme("minimum", "lesser", np.minimum, least=True),
    _ieee_extreme("maximum", "greater", np.maximum, least=False),
    _gated_unit("swiglu", "silu", -500.0, float),
    _gated_unit("geglu", "gelu", -32.0, lambda t: math.sqrt(2 * t)),
    _op(
        "fma",
        "a * b + c, rounded once",
        lambda a, b, c: odd_sum(a * b, c),
        operands=("a", "b", "c"),
        is_basic=True,
        hard_inputs=pairs.fused,
        kernel=in_both("fma(a, b, c)", in_f64=True),
    ),
)
