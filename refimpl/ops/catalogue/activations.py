"""Neural networks' activation functions, and erf and erfc, which GELU is made of.

At an infinity each has its limit. A range that ends at a minimum is rounded outward to four places,
since an accurate kernel may dip an ULP below it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.ops.catalogue import shorthand
from refimpl.ops.catalogue.hyperbolic import tanh_formulas
from refimpl.ops.catalogue.landmarks import Landmarks, inputs_giving, mirrored
from refimpl.ops.catalogue.shorthand import (
    ABOVE,
    BELOW,
    OVER_HALF_X,
    THROUGH_HALF,
    beyond,
    real,
    up_to,
    written_out,
)
from refimpl.ops.deferred import mp, special
from refimpl.ops.op import CANCELS, MAGNIFIES, Flaw, Formula, Leeway

# gelu_tanh is x (1 + tanh(u)) / 2, where u = GELU_SCALE (x + GELU_CUBIC x^3).
GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = "0.044715"  # exactly this decimal, in every precision
QUICK_SCALE = "1.702"  # and so is this, in gelu_quick

_TWICE_GELU_SCALE = float.fromhex("0x1.9884533d43651p+0")
_U = f"{GELU_SCALE} * (x + {GELU_CUBIC} * x * x * x)"
_ROOT_HALF = math.sqrt(0.5)
_GAUSSIAN_REACH = 36.0
_FOCUS = ((-20.0, 20.0), (-4.0, 4.0), (-110.0, 110.0))
_EXPONENTIAL = mirrored(lambda at: [1, *at.exponential, *at.lost_beside_one])
_LEAVES_RANGE = (Flaw.OVERFLOW, Flaw.UNDERFLOW)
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


def _precise_softplus(x: Any) -> Any:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def _precise_erfc(x: Any) -> Any:
    """MPFR takes milliseconds in the near tails, where Laplace's continued fraction is quick."""
    if not 4 <= abs(x) <= 40:
        return mp.erfc(x)
    bits = mp.get_context().precision
    with mp.context(precision=bits + 24):
        size = bottom = abs(x)
        for k in range(int((bits / (4 * size)) ** 2) + bits // 4, 0, -1):
            bottom = size + 0.5 * k / bottom
        tail = mp.exp(-size * size) / (mp.sqrt(mp.const_pi()) * bottom)
    return +tail if x > 0 else 2 - tail


def _precise_u(x: Any) -> Any:
    return mp.sqrt(2 / mp.const_pi()) * (x + mp.mpfr(GELU_CUBIC) * x**3)


def _gated(gate: Callable[[Array], Array], lowest: float) -> Callable[[Array], Array]:
    """x * gate(x), where the gate vanishes so fast that the limit at -inf is -0."""

    def estimate(x: Array) -> Array:
        near = np.maximum(x, lowest)
        value, is_lowest = near * gate(near), x == -np.inf
        return np.where(is_lowest, -0.0, value) if is_lowest.any() else np.asarray(value)

    return estimate


def _precisely_gated(gate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: mp.mpfr("-0") if x < 0 and mp.is_infinite(x) else x * gate(x)


def _gaussian_gate(x: Array) -> Array:
    """SciPy is slow even where the gate is level: beside zero, and at either end of its reach."""
    size = np.abs(x)
    is_level = (size < 2.0**-54) | (size >= _GAUSSIAN_REACH)
    if np.count_nonzero(is_level) <= x.size // 8:
        return np.asarray(special.ndtr(x))
    levels = special.ndtr(np.array([-_GAUSSIAN_REACH, 0, _GAUSSIAN_REACH]))
    gate: Array = levels.take(as_uint(x > -_GAUSSIAN_REACH) + as_uint(x >= _GAUSSIAN_REACH))
    lanes = (~is_level).nonzero()
    gate[lanes] = special.ndtr(x[lanes])
    return gate


def _mish_gate(x: Array) -> Array:
    return np.tanh(_softplus(x))


def _precise_mish_gate(x: Any) -> Any:
    # Beside zero the gate is 3/5, which can put a product on a tie.
    return mp.tanh(_precise_softplus(shorthand.hair_kept(x) if abs(x) < 1 else x))


def _softsign(x: Array) -> Array:
    return np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))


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


def _erfc_points(at: Landmarks) -> list[Any]:
    return [*_erf_points(at), *inputs_giving(_precise_erfc, at.underflows)]


def _mish_points(at: Landmarks) -> list[Any]:
    return [20, *_silu_points(at)]  # from 20 up, runtimes take softplus(x) for x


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
        range=(-1.0, 1.0),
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
        "erfc",
        "1 - erf(x)",
        range=(0.0, 2.0),
        estimate=shorthand.clamped(lambda x: special.erfc(x), 26.0),
        margin=2.0**-42,
        precise=_precise_erfc,
        asymptotes=(
            *shorthand.near_zero(shorthand.SQUARE_IS_LOST, ABOVE, BELOW, level=1),
            up_to(-6, BELOW, level=2),
            beyond(12, ABOVE),
        ),
        focus=((-6.0, 11.0), *shorthand.UNIT),
        thresholds=mirrored(_erfc_points),
        formulas=(Formula("1 - erf(x)", flaws=CANCELS),),
        leeway=Leeway.GAUSSIAN,
        kernel=shorthand.not_in_glsl("erfc", in_f64=True),
    ),
    real(
        "sigmoid",
        "1 / (1 + e^-x)",
        range=(0.0, 1.0),
        estimate=_sigmoid,
        precise=_precise_sigmoid,
        asymptotes=(*THROUGH_HALF, up_to(-150, ABOVE), beyond(40, BELOW, level=1)),
        focus=_FOCUS,
        thresholds=_EXPONENTIAL,
        formulas=_sigmoid_formulas("x"),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_ONE,
        kernel=written_out("sigmoid"),
    ),
    real(
        "silu",
        "x * sigmoid(x)",
        range=(-0.2785, math.inf),
        estimate=_gated(_sigmoid, -shorthand.EXP_REACH),
        precise=_precisely_gated(_precise_sigmoid),
        asymptotes=(*OVER_HALF_X, up_to(-150, BELOW), beyond(40, BELOW, scale=1)),
        turning_points=(-1.2784645427610738,),
        focus=_FOCUS,
        thresholds=mirrored(_silu_points),
        formulas=(
            Formula("x / (1 + exp(-x))", flaws=MAGNIFIES),
            Formula("E = exp(x); x * E / (1 + E)", "x E / (1 + E), E = exp(x)", MAGNIFIES),
            *_around("x * f(x)", "x * s, s =", _sigmoid_formulas("x")[1:]),
        ),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_X,
        kernel=written_out("silu"),
    ),
    real(
        "softplus",
        "log(1 + e^x)",
        range=shorthand.NOT_NEGATIVE,
        estimate=_softplus,
        precise=_precise_softplus,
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
        kernel=written_out("softplus"),
    ),
    real(
        "gelu",
        "x * (1 + erf(x / sqrt(2))) / 2",
        range=(-0.17, math.inf),
        estimate=_gated(_gaussian_gate, -_GAUSSIAN_REACH),
        precise=_precisely_gated(lambda x: _precise_erfc(-x / mp.sqrt(2)) / 2),
        asymptotes=(*OVER_HALF_X, up_to(-17, BELOW), beyond(9, BELOW, scale=1)),
        turning_points=(-0.7517915246935645,),
        thresholds=mirrored(_gelu_points),
        formulas=(
            Formula(
                f"0.5*x * (1 + erf(x * {_ROOT_HALF}))", "x (1 + erf(x / sqrt(2))) / 2", CANCELS
            ),
            Formula(f"0.5*x * erfc(x * -{_ROOT_HALF})", "x erfc(-x / sqrt(2)) / 2", MAGNIFIES),
            *(replace(each, flaws=(Flaw.OVERFLOW, Flaw.TANH_FORM)) for each in _BY_TANH[:3]),
        ),
        kernel=written_out("gelu"),
        **_GELU,
    ),
    real(
        "gelu_tanh",
        "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2",
        range=(-0.1701, math.inf),
        # (1 + tanh u) / 2 cancels for negative u; sigmoid(2u) is the same number and does not.
        estimate=_gated(
            lambda x: _sigmoid(_TWICE_GELU_SCALE * (x + float(GELU_CUBIC) * x * x * x)), -20.0
        ),
        precise=_precisely_gated(lambda x: _precise_sigmoid(2 * _precise_u(x))),
        asymptotes=(*OVER_HALF_X, up_to(-13, BELOW), beyond(8, BELOW, scale=1)),
        turning_points=(-0.7524614220710163,),
        thresholds=mirrored(_gelu_tanh_points),
        formulas=(
            Formula(f"0.5 * x * (1 + tanh({_U}))", "x (1 + tanh(u)) / 2", CANCELS),
            *_BY_TANH[:4],
            _BY_TANH[6],
            *_around(f"x * f(2 * ({_U}))", "x * s, s =", _sigmoid_formulas("2u")[:4]),
        ),
        kernel=written_out("gelu_tanh"),
        **_GELU,
    ),
    real(
        "gelu_quick",
        f"x * sigmoid({QUICK_SCALE} x)",
        range=(-0.1637, math.inf),
        estimate=_gated(lambda x: _sigmoid(float(QUICK_SCALE) * x), -400.0),
        margin=2.0**-43,
        precise=_precisely_gated(lambda x: _precise_sigmoid(mp.mpfr(QUICK_SCALE) * x)),
        asymptotes=(*OVER_HALF_X, up_to(-90, BELOW), beyond(24, BELOW, scale=1)),
        turning_points=(-1.2784645427610738 / float(QUICK_SCALE),),
        focus=((-12.0, 12.0), (-4.0, 4.0), (-65.0, 65.0)),
        thresholds=mirrored(lambda at: [1, *(x / float(QUICK_SCALE) for x in _silu_points(at))]),
        formulas=(
            Formula(f"x / (1 + exp(-{QUICK_SCALE} * x))", flaws=MAGNIFIES),
            *_around(f"x * f({QUICK_SCALE} * x)", "x * s, s =", _sigmoid_formulas("1.702x")),
        ),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_X,
        kernel=written_out("gelu_quick", in_f64=True),
    ),
    real(
        "mish",
        "x * tanh(softplus(x))",
        range=(-0.3089, math.inf),
        estimate=_gated(_mish_gate, -shorthand.EXP_REACH),
        margin=2.0**-47,
        precise=_precisely_gated(_precise_mish_gate),
        asymptotes=(up_to(-150, BELOW), beyond(20, BELOW, scale=1)),
        turning_points=(-1.1924312145154952,),
        focus=_FOCUS,
        thresholds=mirrored(_mish_points),
        formulas=(
            Formula("x * tanh(log(exp(x) + 1))"),
            Formula("x * tanh(log1p(exp(x)))", flaws=_LEAVES_RANGE),
            Formula(
                "E = exp(x); N = E * (E + 2); x * N / (N + 2)",
                "x N / (N + 2), N = E (E + 2), E = exp(x)",
                _LEAVES_RANGE,
            ),
            *_around("x * f(log(exp(x) + 1))", "x * t, t = tanh(s) =", tanh_formulas("s")[:4]),
        ),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_X,
        kernel=written_out("mish", in_f64=True),
    ),
    real(
        "softsign",
        "x / (1 + |x|)",
        range=(-1.0, 1.0),
        estimate=_softsign,
        precise=lambda x: mp.mpfr(mp.sign(x)) if mp.is_infinite(x) else x / (1 + abs(x)),
        asymptotes=(
            *shorthand.near_zero(shorthand.SQUARE_IS_LOST, ABOVE, BELOW, scale=1),
            up_to(-(2.0**56), ABOVE, level=-1),
            beyond(2.0**56, BELOW, level=1),
        ),
        thresholds=mirrored(lambda at: [1, at.whole, 1 / at.least_normal, *at.lost_beside_one]),
        formulas=(Formula("x / (1 + abs(x))", "x / (1 + |x|)"),),
        kernel=written_out("softsign", in_f64=True),
    ),
)
