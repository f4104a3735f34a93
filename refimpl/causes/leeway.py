"""How far a real driver's built-in may stray. This only bounds a fit; it is never evidence."""

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.judge.rules.specification import EXACT_OPS
from refimpl.ops.truth import ulp_of

ULPS = 4

_EXPONENTIAL = ("exp", "exp2", "expm1", "sinh", "cosh", "sigmoid", "silu", "softplus")
_GAUSSIAN = ("erfc", "gelu", "gelu_tanh")
# Shader compilers build these from sums with 1, which leaves an absolute error.
_BESIDE_ONE = (
    *("log", "log2", "log10", "log1p", "expm1", "sinh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "sigmoid", "softplus"),
)


def relative_leeway(name: str, x: Array, value: Array, fmt: Format) -> Array:
    """The part of `leeway` that shrinks with the value, as the error of a sound formula does."""
    room = ULPS * ulp_of(value, fmt) * (name not in EXACT_OPS)
    if name in _EXPONENTIAL:
        room *= 1 + np.minimum(np.abs(x), fmt.emax)
    if name in _GAUSSIAN:
        room *= 4 + np.minimum(x * x, fmt.emax)
    return np.asarray(room)


def leeway(name: str, x: Array, value: Array, fmt: Format) -> Array:
    """The absolute error to expect at most, for float64 inputs and true values."""
    size, unit = np.abs(x), ULPS * 2.0**-fmt.fraction_bits
    room = relative_leeway(name, x, value, fmt)
    if name in _BESIDE_ONE:
        room += unit
    if name in ("gelu", "gelu_tanh", "silu"):
        room += unit * size
    if name in ("sin", "cos", "tan"):
        room += unit * (1 + size) * (1 + value * value if name == "tan" else 1)
    if name in ("asin", "acos", "atan"):
        room += 2.0**-10
    if name.startswith("log"):
        room[(size < fmt.smallest_normal) & (name != "log1p")] = fmt.precision
    return np.where(np.isfinite(value) & np.isfinite(room), room, 0.0)
