"""True values in float64, for the ops that NumPy lacks or lets overflow."""

from collections.abc import Callable

import numpy as np

from refimpl.bits import Array

GELU_CUBIC = "0.044715"  # exactly this decimal, in every precision
_GELU_SCALE = float.fromhex("0x1.9884533d43651p+0")  # 2 sqrt(2 / pi)
_EXP_REACH = 700.0  # e^700 and e^-700 are normal float64 numbers, far outside f32


def _clamped(function: Callable[[Array], Array], x: Array, low: float, high: float) -> Array:
    """`function` with finite inputs pulled in, so that only infinities reach its limits."""
    if x.size and not (low <= x.min() and x.max() <= high):
        x = np.where(np.isinf(x), x, np.clip(x, low, high))
    return function(x)


def exp(x: Array) -> Array:
    return _clamped(np.exp, x, -_EXP_REACH, _EXP_REACH)


def exp2(x: Array) -> Array:
    return _clamped(np.exp2, x, -1000.0, 1000.0)


def expm1(x: Array) -> Array:
    return _clamped(np.expm1, x, -_EXP_REACH, _EXP_REACH)


def sinh(x: Array) -> Array:
    return _clamped(np.sinh, x, -_EXP_REACH, _EXP_REACH)


def cosh(x: Array) -> Array:
    return _clamped(np.cosh, x, -_EXP_REACH, _EXP_REACH)


def rsqrt(x: Array) -> Array:
    return np.asarray(1.0 / np.sqrt(x))


def sign(x: Array) -> Array:
    """Zeros keep their sign and NaN gives +0, as in OpenCL."""
    return np.where(np.isnan(x), 0.0, np.copysign(x != 0, x, dtype=np.float64))


def erf(x: Array) -> Array:
    from scipy import special

    return np.asarray(np.copysign(special.erf(x), x))


def sigmoid(x: Array) -> Array:
    return np.asarray(1.0 / (1.0 + exp(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0.0) + np.log1p(exp(-np.abs(x))))


def _gated(x: Array, gate: Callable[[Array], Array], lowest: float) -> Array:
    """x * gate(x), where the gate vanishes so fast that the limit at -inf is -0."""
    near = np.maximum(x, lowest)
    return np.where(x == -np.inf, -0.0, near * gate(near))


def silu(x: Array) -> Array:
    return _gated(x, sigmoid, -_EXP_REACH)


def gelu(x: Array) -> Array:
    from scipy import special

    return _gated(x, special.ndtr, -36.0)


def gelu_tanh(x: Array) -> Array:
    # (1 + tanh u) / 2 cancels for negative u; sigmoid(2u) is the same number and does not.
    return _gated(x, lambda v: sigmoid(_GELU_SCALE * (v + float(GELU_CUBIC) * v * v * v)), -20.0)
