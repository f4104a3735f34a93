"""The functions that a kernel can call from its driver's library, each as an op.

Those defined here are not offered to users by name: they have a true value, and no other facts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.catalogue.shorthand import in_mpfr
from refimpl.ops.deferred import mp, special
from refimpl.ops.op import Op

_CATALOGUED = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "rsqrt"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp10", "erfc", "cbrt", "pow", "atan2", "hypot", "fmod"),
)


def _function(
    name: str, operands: str, estimate: Callable[..., Array], precise: Any = None, **facts: Any
) -> Op:
    """Each letter of `operands` names one, and n is an integer."""
    facts["margin"] = 2.0**-40 if precise else 0.0  # far more than any estimate here is off by
    return Op(name=name, operands=tuple(operands), estimate=estimate, precise=precise, **facts)


def _sinpi(x: Array) -> Array:
    turn = np.fmod(np.abs(x), 2.0)
    part = np.fmod(turn, 1.0)
    magnitude = np.sin(np.pi * np.minimum(part, 1 - part))
    return np.asarray(np.where((turn > 1), -magnitude, magnitude) * np.copysign(1.0, x))


def _cospi(x: Array) -> Array:
    turn = np.fmod(np.abs(x), 2.0)
    return np.asarray(np.sin(np.pi * (0.5 - np.minimum(turn, 2 - turn))))


def _of_half_turns(name: str) -> Callable[[Any], Any]:
    def precise(x: Any) -> Any:
        turn = mp.fmod(x, 2)
        # At these points the answer is 0, 1 or a pole, which a rounded pi would blur.
        return None if mp.is_integer(2 * turn) else getattr(mp, name)(turn * mp.const_pi())

    return precise


def _in_half_turns(name: str, operands: str, angle: Callable[..., Array]) -> Op:
    precise = in_mpfr(name.removesuffix("pi"))
    return _function(
        name, operands, lambda *x: angle(*x) / np.pi, lambda *x: precise(*x) / mp.const_pi()
    )


def _powr(x: Array, y: Array) -> Array:
    invalid = (x < 0) | np.isnan(x) | np.isnan(y) | ((x == 1) & np.isinf(y))
    invalid |= (y == 0) & ((x == 0) | np.isinf(x))
    return np.where(invalid, np.nan, np.power(np.abs(x), y))


def _precise_powr(x: Any, y: Any) -> Any:
    return x**y if x > 0 and mp.is_regular(x) and mp.is_regular(y) else None


def _rootn(x: Array, n: Array) -> Array:
    odd, magnitude = np.fmod(n, 2) != 0, np.power(np.abs(x), 1 / n)
    invalid = (n == 0) | ((x < 0) & ~odd)
    return np.where(invalid, np.nan, np.where(odd, np.copysign(magnitude, x), magnitude))


def _precise_rootn(x: Any, n: Any) -> Any:
    exists = mp.is_regular(x) and n != 0 and (x > 0 or n % 2 == 1)
    return mp.copy_sign(abs(x) ** (1 / n), x) if exists else None


def divide_to_nearest(x: Array, y: Array) -> tuple[Array, Array]:
    """IEEE's remainder of float64 values, and the magnitude of the quotient modulo 128."""
    divisor = np.abs(y)
    reduced = np.fmod(np.abs(x), 128 * divisor)
    rest = np.fmod(reduced, divisor)
    quotient = np.rint((reduced - rest) / divisor)
    beyond = (rest > divisor - rest) | ((rest == divisor - rest) & (quotient % 2 == 1))
    rest = np.where(beyond, rest - divisor, rest) * np.copysign(1.0, x)
    return rest, np.nan_to_num((quotient + beyond) % 128)


def _logb(x: Array) -> Array:
    ordinary = np.isfinite(x) & (x != 0)
    return np.where(ordinary, np.frexp(x)[1] - 1.0, np.where(x == 0, -np.inf, np.abs(x)))


def _gamma(x: Array) -> Array:
    pole = (x < 0) & (x == np.floor(x))
    return np.where(x == 0, 1 / x, np.where(pole, np.nan, special.gamma(x)))


def _lgamma(x: Array) -> Array:
    value = np.where(np.isinf(x), np.inf, special.gammaln(x))
    near = np.abs(value) < 2.0**-4  # beside a zero, SciPy's error is absolute
    with mp.context(precision=53):
        value[near] = [float(mp.lgamma(each)[0]) for each in x[near].tolist()]
    return value


_OTHERS = (
    _function("powr", "xy", _powr, _precise_powr),
    _function("pown", "xn", np.power, pow),
    _function("rootn", "xn", _rootn, _precise_rootn),
    _function("tgamma", "x", _gamma, in_mpfr("gamma")),
    _function("lgamma", "x", _lgamma, lambda x: mp.lgamma(x)[0]),
    _function("sinpi", "x", _sinpi, _of_half_turns("sin")),
    _function("cospi", "x", _cospi, _of_half_turns("cos")),
    _function("tanpi", "x", lambda x: _sinpi(x) / _cospi(x), _of_half_turns("tan")),
    _in_half_turns("asinpi", "x", np.arcsin),
    _in_half_turns("acospi", "x", np.arccos),
    _in_half_turns("atanpi", "x", np.arctan),
    _in_half_turns("atan2pi", "yx", np.arctan2),
    _function("remainder", "xy", lambda x, y: divide_to_nearest(x, y)[0]),
    _function("ldexp", "xn", lambda x, n: np.ldexp(x, np.clip(n, -5000, 5000).astype(np.int32))),
    _function("logb", "x", _logb),
    _function("frexp", "x", lambda x: np.frexp(x)[0]),
)

FUNCTIONS = {op.name: op for op in (*map(CATALOGUE.__getitem__, _CATALOGUED), *_OTHERS)}
TAKE_AN_INTEGER = {name for name, op in FUNCTIONS.items() if "n" in op.operands}
# The functions whose bits a real driver chooses, and which a module may therefore define itself.
SUPPLIED = {name for name, op in FUNCTIONS.items() if not op.is_exact} - TAKE_AN_INTEGER
