"""What the evaluators need to know of each function of one real number."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.ops.deferred import flint, special

_REACH = 500.0  # e^500 times a few f32 values is still a normal float64, far outside f32
_WHOLE_LINE = (-math.inf, math.inf)


class Series(NamedTuple):
    """Near 0 it is level + slope u + factor u^order (1 + d), where |d| < 2 |u|^gap."""

    level: float
    slope: float
    factor: float
    order: int
    gap: int


class Tail(NamedTuple):
    """It is level + slope u + factor function(scale u). On `side` of 0, that last part dies out."""

    side: int
    level: float
    slope: float
    factor: float
    function: str
    scale: float


TAILS_FROM = 2.0


@dataclass(frozen=True)
class Function:
    estimate: Callable[[Array], Array]  # on float64, with IEEE 754's special cases
    ball: Callable[[Any], Any]  # on an Arb ball
    # From u and the value: how many times over a relative error in u shows in the value, at most.
    # It grows without limit toward the ends of the domain. None means once.
    magnifies: Callable[[Array, Array], Array] | None = None
    margin: float = 2.0**-48  # of `estimate`, relatively
    reach: tuple[float, float] = _WHOLE_LINE  # outside this, float64 would soon run out
    domain: tuple[float, float] = _WHOLE_LINE
    series: Series | None = None
    tails: tuple[Tail, ...] = ()
    underflows: bool = False  # the estimate is coarse for subnormals


def _named(name: str, *more: Any, **facts: Any) -> Function:
    """One that NumPy and Arb both have by this name."""
    return Function(getattr(np, name), lambda u: getattr(u, name)(), *more, **facts)


def _like_u(factor: float) -> Series:
    return Series(0, 1, factor, 3, 2)


def _size(u: Array, value: Array) -> Array:
    return np.asarray(np.abs(u) + 1)


def _leftward(u: Array, value: Array) -> Array:
    return np.asarray(1 - np.minimum(u, 0))


def _over_value(u: Array, value: Array) -> Array:
    return np.asarray(np.abs(u / value))


def _near_one(u: Array, value: Array) -> Array:
    return np.asarray(1 + 1 / np.abs(1 - np.abs(u)))


def _exponential(base: int, estimate: Callable[[Array], Array]) -> Function:
    rate = math.log(base)
    return Function(
        estimate,
        lambda u: (u * flint.arb(base).log()).exp(),
        lambda u, value: np.abs(u) * rate,
        reach=(-_REACH / rate, _REACH / rate),
        series=Series(1, 0, rate, 1, 1),
    )


def _logarithm(estimate: Callable[[Array], Array], ball: Callable[[Any], Any]) -> Function:
    return Function(
        estimate, ball, lambda u, value: np.fmax(1.5 / np.abs(value), 0), domain=(0, math.inf)
    )


def _softplus(u: Array) -> Array:
    return np.asarray(
        np.maximum(u, 0) + np.log1p(np.exp(-np.minimum(np.abs(u), _REACH))) * (u > -np.inf)
    )


def _sigmoid(u: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.minimum(u, _REACH))))


_BOTH_WAYS, _LEFT, _UNIT = (-_REACH, _REACH), (-_REACH, math.inf), (-1, 1)
_ERF_SLOPE = 2 / math.sqrt(math.pi)

FUNCTIONS = {
    "exp": _named("exp", _size, reach=_BOTH_WAYS, series=Series(1, 1, 1 / 2, 2, 1)),
    "exp2": _exponential(2, np.exp2),
    "exp10": _exponential(10, lambda u: np.power(10.0, u)),
    "expm1": _named(
        "expm1",
        lambda u, value: 1 + np.maximum(u, 0),
        reach=(-math.inf, _REACH),
        series=Series(0, 1, 1 / 2, 2, 1),
        tails=(Tail(-1, -1, 0, 1, "exp", 1),),
    ),
    "log": _logarithm(np.log, lambda u: u.log()),
    "log2": _logarithm(np.log2, lambda u: u.log() / flint.arb.const_log2()),
    "log10": _logarithm(np.log10, lambda u: u.log() / flint.arb.const_log10()),
    "log1p": _named(
        "log1p",
        lambda u, value: 1 + 1 / np.abs(1 + u),
        domain=(-1, math.inf),
        series=Series(0, 1, -1 / 2, 2, 1),
    ),
    "sqrt": _named("sqrt", margin=2.0**-52, domain=(0, math.inf)),
    "cbrt": Function(np.cbrt, lambda u: -(-u).root(3) if u < 0 else u.root(3)),
    "sin": _named("sin", _over_value, series=_like_u(-1 / 6)),
    "cos": _named("cos", _over_value, series=Series(1, 0, -1 / 2, 2, 2)),
    "tan": _named("tan", lambda u, value: np.abs(u * value + u / value), series=_like_u(1 / 3)),
    "asin": Function(np.arcsin, lambda u: u.asin(), _near_one, domain=_UNIT, series=_like_u(1 / 6)),
    "acos": Function(np.arccos, lambda u: u.acos(), _near_one, domain=_UNIT),
    "atan": Function(np.arctan, lambda u: u.atan(), series=_like_u(-1 / 3)),
    "sinh": _named("sinh", _size, reach=_BOTH_WAYS, series=_like_u(1 / 6)),
    "cosh": _named("cosh", _size, reach=_BOTH_WAYS, series=Series(1, 0, 1 / 2, 2, 2)),
    "tanh": _named(
        "tanh",
        series=_like_u(-1 / 3),
        tails=(Tail(1, 1, 0, -2, "sigmoid", -2), Tail(-1, -1, 0, 2, "sigmoid", 2)),
    ),
    "asinh": Function(np.arcsinh, lambda u: u.asinh(), series=_like_u(-1 / 6)),
    "acosh": Function(np.arccosh, lambda u: u.acosh(), _near_one, domain=(1, math.inf)),
    "atanh": Function(
        np.arctanh, lambda u: u.atanh(), _near_one, domain=_UNIT, series=_like_u(1 / 3)
    ),
    "erf": Function(
        lambda u: np.copysign(special.erf(u), u),
        lambda u: u.erf(),
        margin=2.0**-46,
        tails=(Tail(1, 1, 0, -1, "erfc", 1), Tail(-1, -1, 0, 1, "erfc", -1)),
        underflows=True,
    ),
    "erfc": Function(
        lambda u: special.erfc(u),
        lambda u: u.erfc(),
        lambda u, value: 1 + 2 * np.square(np.maximum(u, 0)),
        margin=2.0**-42,  # in the far tail, the rounding of u^2 is magnified some hundredfold
        reach=(-math.inf, math.sqrt(_REACH)),
        series=Series(1, 0, -_ERF_SLOPE, 1, 2),
        tails=(Tail(-1, 2, 0, -1, "erfc", -1),),
    ),
    "sigmoid": Function(
        _sigmoid,
        lambda u: 1 / (1 + (-u).exp()),
        _leftward,
        reach=_LEFT,
        series=Series(1 / 2, 1 / 4, -1 / 48, 3, 2),
        tails=(Tail(1, 1, 0, -1, "sigmoid", -1),),
    ),
    "softplus": Function(
        _softplus,
        lambda u: u.exp().log1p(),
        _leftward,
        reach=_LEFT,
        tails=(Tail(1, 0, 1, 1, "softplus", -1),),
    ),
}
