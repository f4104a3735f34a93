"""Every op, one entry each, in a module for each family."""

import copyreg
from typing import Any

from refimpl.ops.call import specialised
from refimpl.ops.catalogue import (
    activations,
    binary,
    conversions,
    exact,
    hyperbolic,
    piecewise,
    powers,
    trigonometric,
)
from refimpl.ops.op import Op

# The first release's ops, in its order. A user may take any other name, a later op's included.
FIRST_RELEASE = (
    *("abs", "neg", "floor", "ceil", "square", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "reciprocal", "tanh", "log10", "round_even", "round_away", "trunc"),
    *("sign", "expm1", "sinh", "asinh", "cosh", "acosh", "atanh", "log1p", "exp2", "log2", "erf"),
    *("sigmoid", "silu", "softplus", "gelu", "gelu_tanh"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
)
_FAMILIES = (exact, powers, trigonometric, hyperbolic, activations, piecewise, binary, conversions)
_ENTRIES = {op.name: op for family in _FAMILIES for op in family.ENTRIES}

CATALOGUE: dict[str, Op] = {name: _ENTRIES[name] for name in FIRST_RELEASE} | _ENTRIES
OPS = dict(CATALOGUE)  # and the user's


def _entry(name: str) -> Op:
    return CATALOGUE[name]


def _reduced(op: Op) -> Any:
    """An entry holds lambdas, so it travels to another process by its name."""
    if op.origin:
        return specialised, op.origin
    return (_entry, (op.name,)) if CATALOGUE.get(op.name) is op else op.__reduce_ex__(2)


copyreg.pickle(Op, _reduced)
