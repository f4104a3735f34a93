"""For each of `formulas.functions`, a bound on the size of its derivative in a complex disc.

Each takes the disc's real centre and its radius. It gives inf or NaN unless the function is real
at the centre and has no singularity in the disc. Below, z = a + ib is any point of the disc.
"""

import math
from collections.abc import Callable

import numpy as np

from refimpl.bits import Array

Slope = Callable[[Array, Array], Array]


def gap(distance: Array, radius: Array) -> Array:
    """How near a disc comes to a point that lies so far from its centre."""
    return np.asarray(np.maximum(distance - radius, 0.0))


def _exponential(base: float) -> Slope:
    rate = math.log(base)
    return lambda centre, radius: rate * np.exp(rate * (centre + radius))


def _logarithm(base: float) -> Slope:
    return lambda centre, radius: 1 / math.log(base) / gap(centre, radius)


def _from_one_plus(decay: Array, radius: Array) -> Array:
    """At most |1 + w|, where w is e^z or e^-z, whichever is smaller, and |w| <= decay."""
    return np.where(radius < math.pi / 2, 1.0, 1 - decay)  # |b| < pi/2 keeps w to the right


def _sigmoid(centre: Array, radius: Array) -> Array:
    decay = np.exp(-gap(np.abs(centre), radius))
    return np.asarray(decay / np.square(_from_one_plus(decay, radius)))


def _softplus(centre: Array, radius: Array) -> Array:
    decay = np.exp(-gap(np.abs(centre), radius))
    return np.asarray(np.where(centre < 0, decay, 1.0) / _from_one_plus(decay, radius))


def _erf(centre: Array, radius: Array) -> Array:
    """|e^(-z^2)| is e^(b^2 - a^2)."""
    least = gap(np.abs(centre), radius)
    return np.asarray(2 / math.sqrt(math.pi) * np.exp((radius - least) * (radius + least)))


def _from_i(centre: Array, radius: Array) -> Array:
    """At most |z - i| and |z + i|."""
    return gap(np.hypot(centre, 1), radius)


def _from_unit(centre: Array, radius: Array) -> Array:
    """At most 1 - |z|, and so at most |1 - z^2|."""
    return gap(1 - np.abs(centre), radius)


def _acosh(centre: Array, radius: Array) -> Array:
    least = gap(centre - 1, radius)
    return np.asarray(1 / (np.sqrt(least) * np.sqrt(least + 2)))


SLOPES: dict[str, Slope] = {
    "exp": _exponential(math.e),
    "exp2": _exponential(2),
    "exp10": _exponential(10),
    "expm1": _exponential(math.e),
    "log": _logarithm(math.e),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": lambda centre, radius: 1 / gap(1 + centre, radius),
    "sqrt": lambda centre, radius: 0.5 / np.sqrt(gap(centre, radius)),
    "cbrt": lambda centre, radius: 1 / (3 * np.square(np.cbrt(gap(np.abs(centre), radius)))),
    **dict.fromkeys(("sin", "cos"), lambda centre, radius: np.cosh(radius)),
    "tan": lambda centre, radius: 1 / np.square(gap(np.abs(np.cos(centre)), radius)),
    **dict.fromkeys(("asin", "acos"), lambda *disc: 1 / np.sqrt(_from_unit(*disc))),
    "atan": lambda *disc: np.square(1 / _from_i(*disc)),
    **dict.fromkeys(("sinh", "cosh"), lambda centre, radius: np.cosh(np.abs(centre) + radius)),
    "tanh": lambda centre, radius: 4 * _sigmoid(2 * centre, 2 * radius),
    "asinh": lambda *disc: 1 / _from_i(*disc),
    "acosh": _acosh,
    "atanh": lambda *disc: 1 / _from_unit(*disc),
    **dict.fromkeys(("erf", "erfc"), _erf),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
}
