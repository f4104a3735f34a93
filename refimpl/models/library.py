"""The maths that a driver's library would supply.

The op catalogue's functions come from the chosen source of built-ins. The rest are correctly
rounded: float64 decides where it can, and MPFR where that leaves the rounding in doubt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.special import flushed, settle_nans
from refimpl.bits import Array, as_uint
from refimpl.formats import F64, Format, format_of
from refimpl.models.base import Setting
from refimpl.models.builtins import call_builtin

_MARGIN = 2.0**-40  # far more than any estimate below is off by
_WORKING_BITS = 256

CATALOGUED = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "rsqrt"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


@dataclass(frozen=True)
class Function:
    """`estimate` works on float64, and is right for zeros, infinities and NaNs, in and out.

    `precise` takes gmpy2 and finite, non-zero operands; it is None if the estimate is exact.
    """

    arity: int
    estimate: Callable[..., Array]
    precise: Callable[..., Any] | None = None


def _scipy(name: str) -> Callable[[Array], Array]:
    def estimate(x: Array) -> Array:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(x))

    return estimate


def _sinpi(x: Array) -> Array:
    turn = np.fmod(np.abs(x), 2.0)
    part = np.fmod(turn, 1.0)
    magnitude = np.sin(np.pi * np.minimum(part, 1 - part))
    return np.asarray(np.where((turn > 1), -magnitude, magnitude) * np.copysign(1.0, x))


def _cospi(x: Array) -> Array:
    turn = np.fmod(np.abs(x), 2.0)
    return np.asarray(np.sin(np.pi * (0.5 - np.minimum(turn, 2 - turn))))


def _in_half_turns(name: str) -> Callable[..., Any]:
    def precise(mp: Any, x: Any) -> Any:
        turn = mp.fmod(x, 2)
        # At these points the answer is 0, 1 or a pole, which a rounded pi would blur.
        return mp.nan() if mp.is_integer(2 * turn) else getattr(mp, name)(turn * mp.const_pi())

    return precise


def _powr(x: Array, y: Array) -> Array:
    invalid = (x < 0) | np.isnan(x) | np.isnan(y) | ((x == 1) & np.isinf(y))
    invalid |= (y == 0) & ((x == 0) | np.isinf(x))
    return np.where(invalid, np.nan, np.power(np.abs(x), y))


def _rootn(x: Array, n: Array) -> Array:
    odd, magnitude = np.fmod(n, 2) != 0, np.power(np.abs(x), 1 / n)
    invalid = (n == 0) | ((x < 0) & ~odd)
    return np.where(invalid, np.nan, np.where(odd, np.copysign(magnitude, x), magnitude))


def _precise_rootn(mp: Any, x: Any, n: Any) -> Any:
    return mp.copy_sign(abs(x) ** (1 / n), x)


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
    return np.where(x == 0, 1 / x, np.where(pole, np.nan, _scipy("gamma")(x)))


FUNCTIONS = {
    "pow": Function(2, np.power, lambda mp, x, y: x**y),
    "powr": Function(2, _powr, lambda mp, x, y: x**y),
    "pown": Function(2, np.power, lambda mp, x, n: x**n),
    "rootn": Function(2, _rootn, _precise_rootn),
    "cbrt": Function(1, np.cbrt, lambda mp, x: mp.cbrt(x)),
    "hypot": Function(2, np.hypot, lambda mp, x, y: mp.hypot(x, y)),
    "exp10": Function(1, lambda x: np.power(10.0, x), lambda mp, x: mp.exp10(x)),
    "erfc": Function(1, _scipy("erfc"), lambda mp, x: mp.erfc(x)),
    "tgamma": Function(1, _gamma, lambda mp, x: mp.gamma(x)),
    "lgamma": Function(
        1,
        lambda x: np.where(np.isinf(x), np.inf, _scipy("gammaln")(x)),
        lambda mp, x: mp.lgamma(x)[0],
    ),
    "atan2": Function(2, np.arctan2, lambda mp, y, x: mp.atan2(y, x)),
    "sinpi": Function(1, _sinpi, _in_half_turns("sin")),
    "cospi": Function(1, _cospi, _in_half_turns("cos")),
    "tanpi": Function(1, lambda x: _sinpi(x) / _cospi(x), _in_half_turns("tan")),
    "asinpi": Function(1, lambda x: np.arcsin(x) / np.pi, lambda mp, x: mp.asin(x) / mp.const_pi()),
    "acospi": Function(1, lambda x: np.arccos(x) / np.pi, lambda mp, x: mp.acos(x) / mp.const_pi()),
    "atanpi": Function(1, lambda x: np.arctan(x) / np.pi, lambda mp, x: mp.atan(x) / mp.const_pi()),
    "atan2pi": Function(
        2, lambda y, x: np.arctan2(y, x) / np.pi, lambda mp, y, x: mp.atan2(y, x) / mp.const_pi()
    ),
    "fmod": Function(2, np.fmod),
    "remainder": Function(2, lambda x, y: divide_to_nearest(x, y)[0]),
    "ldexp": Function(2, lambda x, n: np.ldexp(x, np.clip(n, -5000, 5000).astype(np.int32))),
    "logb": Function(1, _logb),
    "frexp": Function(1, lambda x: np.frexp(x)[0]),
}
TAKE_AN_INTEGER = ("pown", "rootn", "ldexp")  # as their second operand

# The functions whose bits a real driver chooses, and which a module may therefore define itself.
SUPPLIED = frozenset(CATALOGUED).union(
    name for name, each in FUNCTIONS.items() if each.precise and name not in TAKE_AN_INTEGER
)


def supply(name: str, setting: Setting, *operands: Array) -> Array:
    """A library function of lanes or of uniform values. Integer operands have a sign."""
    if name in CATALOGUED:
        return call_builtin(name, np.asarray(operands[0]), setting)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    lanes = [np.broadcast_to(operand, shape).reshape(-1) for operand in operands]
    fmt, flushes = format_of(lanes[0]), setting.arithmetic.flushes
    floats = [lane for lane in lanes if lane.dtype.kind == "f"]
    wide = [
        widen(flushed(lane) if flushes else lane)
        if lane.dtype.kind == "f"
        else widen(lane.view(f"i{lane.itemsize}"))
        for lane in lanes
    ]
    # A C library may tell a signalling NaN from a quiet one, as in pow(NaN, 0).
    result = _rounded(FUNCTIONS[name], fmt, [np.where(np.isnan(x), np.nan, x) for x in wide])
    return settle_nans(flushed(result) if flushes else result, floats).reshape(shape)


def _rounded(function: Function, fmt: Format, operands: list[Array]) -> Array:
    estimate = function.estimate(*operands)
    result = narrow(estimate, fmt)
    if function.precise is None:
        return result
    if fmt is F64:
        doubtful = np.ones(result.shape, bool)
    else:
        low, high = (as_uint(narrow(estimate * (1 + side * _MARGIN), fmt)) for side in (-1, 1))
        doubtful = low != high
        if function is FUNCTIONS["lgamma"]:
            doubtful |= np.abs(estimate) < 2.0**-4  # beside a zero, its error is absolute
    doubtful &= ~np.isnan(estimate)
    for operand in operands:
        doubtful &= np.isfinite(operand) & (operand != 0)
    if doubtful.any():
        import gmpy2

        working, target = gmpy2.context(precision=_WORKING_BITS), gmpy2.ieee(fmt.width)
        for lane in np.flatnonzero(doubtful):
            with working:
                value = function.precise(gmpy2, *(gmpy2.mpfr(x[lane].item()) for x in operands))
            if not gmpy2.is_nan(value):
                result[lane] = float(target.mul(value, 1))
    return result
