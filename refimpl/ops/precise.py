"""True values in MPFR, at the current context's precision. Importing this module loads gmpy2."""

from collections.abc import Callable
from typing import Any

import gmpy2

from refimpl.ops.estimates import GELU_CUBIC


def sigmoid(x: Any) -> Any:
    return 1 / (1 + gmpy2.exp(-x))


def softplus(x: Any) -> Any:
    return max(x, 0) + gmpy2.log1p(gmpy2.exp(-abs(x)))


def gelu_argument(x: Any) -> Any:
    return gmpy2.sqrt(2 / gmpy2.const_pi()) * (x + gmpy2.mpfr(GELU_CUBIC) * x**3)


def _gated(gate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: gmpy2.mpfr("-0") if x < 0 and gmpy2.is_infinite(x) else x * gate(x)


COMPOSED: dict[str, Callable[[Any], Any]] = {
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / gmpy2.sqrt(x),
    "sigmoid": sigmoid,
    "softplus": softplus,
    "silu": _gated(sigmoid),
    "gelu": _gated(lambda x: gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2),
    "gelu_tanh": _gated(lambda x: sigmoid(2 * gelu_argument(x))),
}


def function(name: str) -> Callable[[Any], Any]:
    return COMPOSED.get(name) or getattr(gmpy2, name)
