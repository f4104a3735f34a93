"""Every op, one entry each."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import ties_away
from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.formats import FLOATS, I32, U8, Format
from refimpl.ops import estimates
from refimpl.ops.op import Asymptote, Op

_ABOVE, _BELOW = 1, -1
_LEAST, _GREATEST = math.ulp(0.0), sys.float_info.max
_CUBE_IS_LOST, _SQUARE_IS_LOST = 2.0**-27, 2.0**-56


def _precise(name: str, x: Any) -> Any:
    from refimpl.ops import precise

    return precise.function(name)(x)


def _thresholds(name: str, fmt: Format) -> Sequence[float]:
    from refimpl.ops import landmarks

    return landmarks.thresholds(name, fmt)


def _exact(name: str, summary: str, value: Callable[..., Array], **more: Any) -> Op:
    """An op whose result needs no rounding in any format."""
    more = {"turning_points": (), "thresholds": partial(_thresholds, name), **more}
    return Op(name=name, summary=summary, estimate=value, margin=0.0, **more)


def _comparison(name: str, symbol: str, value: Callable[..., Array]) -> Op:
    return _exact(
        name,
        f"a {symbol} b",
        value,
        operands=("a", "b"),
        types=(*FLOATS, I32),
        result=U8,
        turning_points=None,
    )


def _real(
    name: str,
    summary: str,
    estimate: Callable[[Array], Array],
    *asymptotes: Asymptote,
    focus: Sequence[tuple[float, float]] = ((-10.0, 10.0), (-1.0, 1.0)),
    **more: Any,
) -> Op:
    return Op(
        name=name,
        summary=summary,
        estimate=estimate,
        precise=partial(_precise, name),
        thresholds=partial(_thresholds, name),
        asymptotes=asymptotes,
        focus=tuple(focus),
        **{"turning_points": (), **more},
    )


def _near_zero(reach: float, left: int, right: int, **line: float) -> tuple[Asymptote, Asymptote]:
    return Asymptote(-reach, -_LEAST, left, **line), Asymptote(_LEAST, reach, right, **line)


def _up_to(high: float, side: int, **line: float) -> Asymptote:
    return Asymptote(-_GREATEST, high, side, **line)


def _from(low: float, side: int, **line: float) -> Asymptote:
    return Asymptote(low, _GREATEST, side, **line)


_SHORT_OF_X = _near_zero(_CUBE_IS_LOST, _ABOVE, _BELOW, scale=1)
_BEYOND_X = _near_zero(_CUBE_IS_LOST, _BELOW, _ABOVE, scale=1)
_THROUGH_ONE = _near_zero(_SQUARE_IS_LOST, _BELOW, _ABOVE, level=1)
_OVER_HALF_X = _near_zero(_SQUARE_IS_LOST, _ABOVE, _ABOVE, scale=0.5)

_UNIT = ((-1.0, 1.0),)
_POSITIVE = ((0.0, 100.0), (0.5, 2.0))
_CIRCLE = ((-math.pi, math.pi), (-100.0, 100.0))
_EXPONENTIAL = ((-104.0, 89.0), (-10.0, 10.0), (-1.0, 1.0))
_ACTIVATION = ((-20.0, 20.0), (-4.0, 4.0), (-110.0, 110.0))

_CATALOGUE = (
    _exact("abs", "|x|", np.abs, types=(*FLOATS, I32)),
    _exact("neg", "-x", np.negative, types=(*FLOATS, I32)),
    _exact("floor", "round down", np.floor),
    _exact("ceil", "round up", np.ceil),
    _real("square", "x * x", np.square, margin=0.0),
    _real("sqrt", "square root", np.sqrt, focus=_POSITIVE),
    _real("rsqrt", "1 / sqrt(x)", estimates.rsqrt, focus=_POSITIVE),
    _real("exp", "e^x", estimates.exp, *_THROUGH_ONE, _up_to(-150, _ABOVE), focus=_EXPONENTIAL),
    _real("log", "natural logarithm", np.log, focus=_POSITIVE),
    _real("sin", "sine", np.sin, *_SHORT_OF_X, focus=_CIRCLE, turning_points=None),
    _real(
        "cos",
        "cosine",
        np.cos,
        *_near_zero(_CUBE_IS_LOST, _BELOW, _BELOW, level=1),
        focus=_CIRCLE,
        turning_points=None,
    ),
    _real("tan", "tangent", np.tan, *_BEYOND_X, focus=_CIRCLE, turning_points=None),
    _real("asin", "inverse sine", np.arcsin, *_BEYOND_X, focus=_UNIT),
    _real("acos", "inverse cosine", np.arccos, focus=_UNIT),
    _real("atan", "inverse tangent", np.arctan, *_SHORT_OF_X),
    _real("reciprocal", "1 / x", np.reciprocal),
    _real(
        "tanh",
        "hyperbolic tangent",
        np.tanh,
        *_SHORT_OF_X,
        _up_to(-20, _ABOVE, level=-1),
        _from(20, _BELOW, level=1),
    ),
    _real("log10", "base-10 logarithm", np.log10, focus=_POSITIVE),
    _exact("round_even", "round to nearest, ties to even", np.rint),
    _exact("round_away", "round to nearest, ties away from zero", ties_away),
    _exact("trunc", "round toward zero", np.trunc),
    _exact("sign", "-1, 1, or a zero with its sign; 0 for NaN", estimates.sign),
    _real(
        "expm1",
        "e^x - 1",
        estimates.expm1,
        *_near_zero(_SQUARE_IS_LOST, _ABOVE, _ABOVE, scale=1),
        _up_to(-40, _ABOVE, level=-1),
        focus=_EXPONENTIAL,
    ),
    _real("sinh", "hyperbolic sine", estimates.sinh, *_BEYOND_X, focus=_EXPONENTIAL),
    _real("asinh", "inverse hyperbolic sine", np.arcsinh, *_SHORT_OF_X),
    _real(
        "cosh",
        "hyperbolic cosine",
        estimates.cosh,
        *_near_zero(_CUBE_IS_LOST, _ABOVE, _ABOVE, level=1),
        focus=_EXPONENTIAL,
    ),
    _real("acosh", "inverse hyperbolic cosine", np.arccosh, focus=((1.0, 2.0), (1.0, 100.0))),
    _real("atanh", "inverse hyperbolic tangent", np.arctanh, *_BEYOND_X, focus=_UNIT),
    _real(
        "log1p",
        "log(1 + x)",
        np.log1p,
        *_near_zero(_SQUARE_IS_LOST, _BELOW, _BELOW, scale=1),
        focus=((-1.0, 1.0), (-1.0, 100.0)),
    ),
    _real(
        "exp2",
        "2^x",
        estimates.exp2,
        *_THROUGH_ONE,
        _up_to(-210, _ABOVE),
        focus=((-150.0, 128.0), (-10.0, 10.0), (-1.0, 1.0)),
    ),
    _real("log2", "base-2 logarithm", np.log2, focus=_POSITIVE),
    _real(
        "erf",
        "error function",
        estimates.erf,
        _up_to(-6, _ABOVE, level=-1),
        _from(6, _BELOW, level=1),
        focus=((-6.0, 6.0), (-1.0, 1.0)),
        margin=2.0**-46,
    ),
    _real(
        "sigmoid",
        "1 / (1 + e^-x)",
        estimates.sigmoid,
        *_near_zero(_SQUARE_IS_LOST, _BELOW, _ABOVE, level=0.5),
        _up_to(-150, _ABOVE),
        _from(40, _BELOW, level=1),
        focus=_ACTIVATION,
    ),
    _real(
        "silu",
        "x * sigmoid(x)",
        estimates.silu,
        *_OVER_HALF_X,
        _up_to(-150, _BELOW),
        _from(40, _BELOW, scale=1),
        focus=_ACTIVATION,
        turning_points=(-1.2784645427610738,),
    ),
    _real(
        "softplus",
        "log(1 + e^x)",
        estimates.softplus,
        _up_to(-150, _ABOVE),
        _from(40, _ABOVE, scale=1),
        focus=_ACTIVATION,
    ),
    # In both GELUs the rounding of the argument is magnified some hundredfold in the far tail.
    _real(
        "gelu",
        "x * (1 + erf(x / sqrt(2))) / 2",
        estimates.gelu,
        *_OVER_HALF_X,
        _up_to(-17, _BELOW),
        _from(9, _BELOW, scale=1),
        focus=((-15.0, 15.0), (-4.0, 4.0)),
        margin=2.0**-41,
        turning_points=(-0.7517915246935645,),
    ),
    _real(
        "gelu_tanh",
        "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2",
        estimates.gelu_tanh,
        *_OVER_HALF_X,
        _up_to(-13, _BELOW),
        _from(8, _BELOW, scale=1),
        focus=((-15.0, 15.0), (-4.0, 4.0)),
        margin=2.0**-41,
        turning_points=(-0.7524614220710163,),
    ),
    _comparison("equal", "==", np.equal),
    _comparison("not_equal", "!=", np.not_equal),
    _comparison("less", "<", np.less),
    _comparison("less_equal", "<=", np.less_equal),
    _comparison("greater", ">", np.greater),
    _comparison("greater_equal", ">=", np.greater_equal),
)

OPS = {op.name: op for op in _CATALOGUE}
BUILT_IN = tuple(OPS)


def get_op(name: str | Op) -> Op:
    if isinstance(name, Op):
        return name
    if not isinstance(name, str) or name not in OPS:
        raise unknown("op", name, OPS)
    return OPS[name]


def _given(points: tuple[float, ...], fmt: Format) -> Sequence[float]:
    return [point for point in points if abs(point) <= fmt.largest]


def register_op(
    name: str,
    true_value: Callable[[Any], Any],
    *,
    focus: tuple[float, float] = (-10.0, 10.0),
    thresholds: Sequence[float] = (),
) -> None:
    """Add a one-input op to this process, replacing any that the user gave the same name.

    `true_value` takes a `gmpy2.mpfr`, infinities and NaN included, and returns the op's value at
    the current context's precision. Default inputs are dense in `focus` and lie on both sides of
    each of `thresholds`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InputError(f"an op's name is lower-case letters, digits and _, not {name!r}")
    if name in BUILT_IN:
        raise InputError(f"{name} is a built-in op and cannot be replaced; choose another name")
    if not callable(true_value):
        raise InputError(f"true_value must be a function of one gmpy2.mpfr, not {true_value!r}")
    if len(focus) != 2 or not -math.inf < focus[0] < focus[1] < math.inf:
        raise InputError(f"focus must be a finite (low, high) with low < high, not {focus!r}")
    OPS[name] = Op(
        name=name,
        summary="registered by the user",
        precise=true_value,
        focus=((float(focus[0]), float(focus[1])),),
        thresholds=partial(_given, tuple(map(float, thresholds))),
    )
