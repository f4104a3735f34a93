"""Every op, one entry each, in a module for each family."""

import copyreg
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from refimpl.errors import InputError, unknown
from refimpl.formats import Format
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
    if name in FIRST_RELEASE:
        raise InputError(f"{name} is a built-in op and cannot be replaced; choose another name")
    if not callable(true_value):
        raise InputError(f"true_value must be a function of one gmpy2.mpfr, not {true_value!r}")
    if len(focus) != 2 or not -math.inf < focus[0] < focus[1] < math.inf:
        raise InputError(f"focus must be a finite (low, high) with low < high, not {focus!r}")
    OPS[name] = Op(
        name=name,
        summary="registered by the user",
        is_users=True,
        precise=true_value,
        focus=((float(focus[0]), float(focus[1])),),
        thresholds=partial(_given, tuple(map(float, thresholds))),
    )
