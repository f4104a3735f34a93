"""Neural networks' activation functions, and erf, which GELU is made of."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ops.catalogue import shorthand
from refimpl.ops.catalogue.hyperbolic import tanh_formulas
from refimpl.ops.catalogue.landmarks import Landmarks, inputs_giving, mirrored
from refimpl.ops.catalogue.shorthand import ABOVE, BELOW, beyond, real, up_to
from refimpl.ops.deferred import mp, special
from refimpl.ops.op import CANCELS, MAGNIFIES, Flaw, Formula, KernelText, Leeway

# gelu_tanh is x (1 + tanh(u)) / 2, where u = GELU_SCALE (x + GELU_CUBIC x^3).
GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = "0.044715"  # exactly this decimal, in every precision

_TWICE_GELU_SCALE = float.fromhex("0x1.9884533d43651p+0")
_U = f"{GELU_SCALE} * (x + {GELU_CUBIC} * x * x * x)"
_ROOT_HALF = math.sqrt(0.5)
_FOCUS = ((-20.0, 20.0), (-4.0, 4.0), (-110.0, 110.0))
_OVER_HALF_X = shorthand.near_zero(shorthand.SQUARE_IS_LOST, ABOVE, ABOVE, scale=0.5)
_THROUGH_HALF = shorthand.near_zero(shorthand.SQUARE_IS_LOST, BELOW, ABOVE, level=0.5)
_EXPONENTIAL = mirrored(lambda at: [1, *at.exponential, *at.lost_beside_one])
_GELU = {
    "margin": 2.0**-41,  # in the far tail, the argument's rounding is magnified some hundredfold
    "focus": ((-15.0, 15.0), (-4.0, 4.0)),
    "leeway": Leeway.GAUSSIAN | Leeway.BESIDE_X,
}

_exp = shorthand.clamped(np.exp)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + _exp(-x)))


def _softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0.0) + np.log1p(_exp(-np.abs(x))))


def _precise_sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


def _precise_u(x: Any) -> Any:
    return mp.sqrt(2 / mp.const_pi()) * (x + mp.mpfr(GELU_CUBIC) * x**3)


def _gated(gate: Callable[[Array], Array], lowest: float) -> Callable[[Array], Array]:
    """x * gate(x), where the gate vanishes so fast that the limit at -inf is -0."""

    def estimate(x: Array) -> Array:
        near = np.maximum(x, lowest)
        return np.where(x == -np.inf, -0.0, near * gate(near))

    return estimate


def _precisely_gated(gate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: mp.mpfr("-0") if x < 0 and mp.is_infinite(x) else x * gate(x)


def _written_out(name: str) -> KernelText:
    return KernelText(f"refimpl_{name}(x)", f"refimpl_{name}(x)")


def _sigmoid_formulas(x: str) -> tuple[Formula, ...]:
    return (
        Formula("1 / (1 + exp(-x))", f"1 / (1 + exp(-{x}))", MAGNIFIES),
        Formula("E = exp(x); E / (1 + E)", f"E / (1 + E), E = exp({x})", MAGNIFIES),
        Formula("1 - 1 / (1 + exp(x))", f"1 - 1 / (1 + exp({x}))"),
        Formula(
            "E = exp(-abs(x)); where(x < 0, E, 1) / (1 + E)",
            f"E / (1 + E) or 1 / (1 + E), E = exp(-|{x}|)",
            MAGNIFIES,
        ),
        Formula("0.5 + 0.5 * tanh(0.5 * x)", f"(1 + tanh({x} / 2)) / 2"),
    )


def _around(source: str, text: str, inner: tuple[Formula, ...]) -> tuple[Formula, ...]:
    """A formula in f, with each of `inner` as f."""
    return tuple(Formula(source, f"{text} {each}", each.flaws, {"f": each}) for each in inner)


_BY_TANH = _around(f"0.5 * x * (1 + f({_U}))", "x (1 + t) / 2, t = tanh(u) =", tanh_formulas("u"))


def _silu_points(at: Landmarks) -> list[Any]:
    tails = inputs_giving(lambda x: x / (1 + mp.exp(x)), at.underflows, low=2)
    return [1, *tails, *at.exponential, *at.lost_beside_one]


def _erf_points(at: Landmarks) -> list[Any]:
    return [1, *inputs_giving(mp.erfc, at.last_bits), at.square_overflows, *at.lost_beside_one]


def _gelu_points(at: Landmarks) -> list[Any]:
    cancels = inputs_giving(lambda x: mp.erfc(x / mp.sqrt(2)), at.last_bits)
    tails = inputs_giving(lambda x: x * mp.erfc(x / mp.sqrt(2)) / 2, at.underflows, low=1)
    return [1, *cancels, *tails, at.square_overflows, at.overflow / 2]


def _gelu_tanh_points(at: Landmarks) -> list[Any]:
    inner = inputs_giving(_precise_u, [abs(point) for point in at.exponential])
    return [1, *inner, mp.cbrt(at.overflow), at.square_overflows, at.overflow / 2]


ENTRIES = (
    real(
        "erf",
        "error function",
        estimate=lambda x: np.copysign(special.erf(x), x),
        margin=2.0**-46,
        asymptotes=(up_to(-6, ABOVE, level=-1), beyond(6, BELOW, level=1)),
        focus=((-6.0, 6.0), *shorthand.UNIT),
        thresholds=mirrored(_erf_points),
        formulas=(Formula("1 - erfc(x)", flaws=CANCELS),),
        leeway=Leeway.BESIDE_ONE,
        kernel=shorthand.not_in_glsl("erf"),
    ),
    real(
        "sigmoid",
        "1 / (1 + e^-x)",
        estimate=_sigmoid,
        precise=_precise_sigmoid,
        asymptotes=(*_THROUGH_HALF, up_to(-150, ABOVE), beyond(40, BELOW, level=1)),
        focus=_FOCUS,
        thresholds=_EXPONENTIAL,
        formulas=_sigmoid_formulas("x"),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_ONE,
        kernel=_written_out("sigmoid"),
    ),
    real(
        "silu",
        "x * sigmoid(x)",
        estimate=_gated(_sigmoid, -shorthand.EXP_REACH),
        precise=_precisely_gated(_precise_sigmoid),
        asymptotes=(*_OVER_HALF_X, up_to(-150, BELOW), beyond(40, BELOW, scale=1)),
        turning_points=(-1.2784645427610738,),
        focus=_FOCUS,
        thresholds=mirrored(_silu_points),
        formulas=(
            Formula("x / (1 + exp(-x))", flaws=MAGNIFIES),
            Formula("E = exp(x); x * E / (1 + E)", "x E / (1 + E), E = exp(x)", MAGNIFIES),
            *_around("x * f(x)", "x * s, s =", _sigmoid_formulas("x")[1:]),
        ),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_X,
        kernel=_written_out("silu"),
    ),
    real(
        "softplus",
        "log(1 + e^x)",
        estimate=_softplus,
        precise=lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))),
        asymptotes=(up_to(-150, ABOVE), beyond(40, ABOVE, scale=1)),
        focus=_FOCUS,
        thresholds=_EXPONENTIAL,
        formulas=(
            Formula("log(exp(x) + 1)"),
            Formula("log1p(exp(x))"),
            Formula("x + log(1 + exp(-x))"),
            Formula("where(x < 0, 0, x) + log(1 + exp(-abs(x)))", "max(x, 0) + log(1 + exp(-|x|))"),
        ),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_ONE,
        kernel=_written_out("softplus"),
    ),
    real(
        "gelu",
        "x * (1 + erf(x / sqrt(2))) / 2",
        estimate=_gated(lambda x: special.ndtr(x), -36.0),
        precise=_precisely_gated(lambda x: mp.erfc(-x / mp.sqrt(2)) / 2),
        asymptotes=(*_OVER_HALF_X, up_to(-17, BELOW), beyond(9, BELOW, scale=1)),
        turning_points=(-0.7517915246935645,),
        thresholds=mirrored(_gelu_points),
        formulas=(
            Formula(
                f"0.5*x * (1 + erf(x * {_ROOT_HALF}))", "x (1 + erf(x / sqrt(2))) / 2", CANCELS
            ),
            Formula(f"0.5*x * erfc(x * -{_ROOT_HALF})", "x erfc(-x / sqrt(2)) / 2", MAGNIFIES),
            *(replace(each, flaws=(Flaw.OVERFLOW, Flaw.TANH_FORM)) for each in _BY_TANH[:3]),
        ),
        kernel=_written_out("gelu"),
        **_GELU,
    ),
    real(
        "gelu_tanh",
        "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2",
        # (1 + tanh u) / 2 cancels for negative u; sigmoid(2u) is the same number and does not.
        estimate=_gated(
            lambda x: _sigmoid(_TWICE_GELU_SCALE * (x + float(GELU_CUBIC) * x * x * x)), -20.0
        ),
        precise=_precisely_gated(lambda x: _precise_sigmoid(2 * _precise_u(x))),
        asymptotes=(*_OVER_HALF_X, up_to(-13, BELOW), beyond(8, BELOW, scale=1)),
        turning_points=(-0.7524614220710163,),
        thresholds=mirrored(_gelu_tanh_points),
        formulas=(
            Formula(f"0.5 * x * (1 + tanh({_U}))", "x (1 + tanh(u)) / 2", CANCELS),
            *_BY_TANH[:4],
            _BY_TANH[6],
            *_around(f"x * f(2 * ({_U}))", "x * s, s =", _sigmoid_formulas("2u")[:4]),
        ),
        kernel=_written_out("gelu_tanh"),
        **_GELU,
    ),
)
