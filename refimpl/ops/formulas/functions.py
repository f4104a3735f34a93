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
    """Up to SERIES_TO from 0, float64 sees it as level + slope u + u^order P(u^step)."""

    level: float
    slope: float
    order: int
    step: int
    coefficients: tuple[float, ...]  # of P, from its constant up


class Tail(NamedTuple):
    """It is level + slope u + factor function(scale u). On `side` of 0, that last part dies out."""

    side: int
    level: float
    slope: float
    factor: float
    function: str
    scale: float


SERIES_TO, TAILS_FROM = 2.0**-4, 2.0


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


def _series(
    level: float, slope: float, order: int, step: int, coefficient: Callable[[int], float]
) -> Series:
    """`coefficient` gives that of u^k."""
    powers = range(order, order + 14, step)
    return Series(level, slope, order, step, tuple(map(coefficient, powers)))


def _odd(sign: int, size: Callable[[int], float]) -> Series:
    """One that starts with u, and whose later terms alternate if `sign` is -1."""
    return _series(0, 1, 3, 2, lambda k: sign ** (k // 2) * size(k))


def _even(sign: int) -> Series:
    return _series(1, 0, 2, 2, lambda k: sign ** (k // 2) * _of_exp(k))


def _of_exp(k: int) -> float:
    return 1 / math.factorial(k)


def _of_asin(k: int) -> float:
    return math.comb(k - 1, k // 2) / (k << k - 1)


def _of_tan(k: int) -> float:
    return (1, 2, 16, 272, 7936, 353792, 22368256, 1903757312)[k // 2] / math.factorial(k)


def _of_erf(k: int) -> float:
    return (-2 if k % 4 == 3 else 2) / (math.sqrt(math.pi) * k * math.factorial(k // 2))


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
        series=_series(1, 0, 1, 1, lambda k: rate**k * _of_exp(k)),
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

FUNCTIONS = {
    "exp": _named("exp", _size, reach=_BOTH_WAYS, series=_series(1, 1, 2, 1, _of_exp)),
    "exp2": _exponential(2, np.exp2),
    "exp10": _exponential(10, lambda u: np.power(10.0, u)),
    "expm1": _named(
        "expm1",
        lambda u, value: 1 + np.maximum(u, 0),
        reach=(-math.inf, _REACH),
        series=_series(0, 1, 2, 1, _of_exp),
        tails=(Tail(-1, -1, 0, 1, "exp", 1),),
    ),
    "log": _logarithm(np.log, lambda u: u.log()),
    "log2": _logarithm(np.log2, lambda u: u.log() / flint.arb.const_log2()),
    "log10": _logarithm(np.log10, lambda u: u.log() / flint.arb.const_log10()),
    "log1p": _named(
        "log1p",
        lambda u, value: 1 + 1 / np.abs(1 + u),
        domain=(-1, math.inf),
        series=_series(0, 1, 2, 1, lambda k: (1 if k % 2 else -1) / k),
    ),
    "sqrt": _named("sqrt", margin=2.0**-52, domain=(0, math.inf)),
    "cbrt": Function(np.cbrt, lambda u: -(-u).root(3) if u < 0 else u.root(3)),
    "sin": _named("sin", _over_value, series=_odd(-1, _of_exp)),
    "cos": _named("cos", _over_value, series=_even(-1)),
    "tan": _named("tan", lambda u, value: np.abs(u * value + u / value), series=_odd(1, _of_tan)),
    "asin": Function(
        np.arcsin, lambda u: u.asin(), _near_one, domain=_UNIT, series=_odd(1, _of_asin)
    ),
    "acos": Function(np.arccos, lambda u: u.acos(), _near_one, domain=_UNIT),
    "atan": Function(np.arctan, lambda u: u.atan(), series=_odd(-1, lambda k: 1 / k)),
    "sinh": _named("sinh", _size, reach=_BOTH_WAYS, series=_odd(1, _of_exp)),
    "cosh": _named("cosh", _size, reach=_BOTH_WAYS, series=_even(1)),
    "tanh": _named(
        "tanh",
        series=_odd(-1, _of_tan),
        tails=(Tail(1, 1, 0, -2, "sigmoid", -2), Tail(-1, -1, 0, 2, "sigmoid", 2)),
    ),
    "asinh": Function(np.arcsinh, lambda u: u.asinh(), series=_odd(-1, _of_asin)),
    "acosh": Function(np.arccosh, lambda u: u.acosh(), _near_one, domain=(1, math.inf)),
    "atanh": Function(
        np.arctanh, lambda u: u.atanh(), _near_one, domain=_UNIT, series=_odd(1, lambda k: 1 / k)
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
        series=_series(1, 0, 1, 2, lambda k: -_of_erf(k)),
        tails=(Tail(-1, 2, 0, -1, "erfc", -1),),
    ),
    "sigmoid": Function(
        _sigmoid,
        lambda u: 1 / (1 + (-u).exp()),
        _leftward,
        reach=_LEFT,
        series=_series(1 / 2, 1 / 4, 3, 2, lambda k: _of_tan(k) / ((-2 if k % 4 == 3 else 2) << k)),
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
