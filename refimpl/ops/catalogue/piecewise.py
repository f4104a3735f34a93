"""Activations made of straight pieces. Where runtimes disagree, each is PyTorch's."""

import math
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import odd_product
from refimpl.errors import InputError
from refimpl.ops.catalogue.exact import ON_INTEGERS, exact
from refimpl.ops.catalogue.landmarks import landmarks
from refimpl.ops.catalogue.shorthand import real, rounded_to_odd
from refimpl.ops.op import KernelText
from refimpl.ops.parameters import Parameter, Usage


def _clamp(usage: Usage) -> dict[str, Any]:
    params: dict[str, Any] = dict(usage.params)
    lo, hi = params["lo"], params["hi"]
    if lo > hi:
        raise InputError(f"clamp needs lo <= hi, but lo is {lo:g} and hi is {hi:g}")
    return {
        "estimate": lambda x: np.where(x < lo, lo, np.where(x > hi, hi, x)),
        "range": (lo, hi),
        "thresholds": landmarks(lambda at: [lo, hi]),
    }


def _leaky_relu(usage: Usage) -> dict[str, Any]:
    alpha: Any = np.float64(dict(usage.params)["alpha"])
    return {
        "estimate": lambda x: np.where(x > 0, x, odd_product(x, alpha)),
        "precise": lambda x: x if x > 0 else rounded_to_odd("mul")(x, float(alpha)),
    }


ENTRIES = (
    exact(
        "relu",
        "max(x, 0); NaN stays NaN",
        lambda x: np.where(x < 0, 0, x),
        KernelText("x < (V)(0) ? (V)(0) : x", "mix(x, V(0), LESS(x, V(0)))"),
        **ON_INTEGERS,
        range=(0, math.inf),
    ),
    real(
        "leaky_relu",
        "x if x > 0, else alpha * x",
        params=(Parameter("alpha", "0.01"),),
        specialise=_leaky_relu,
        margin=0.0,
        kernel=KernelText("x > (V)(0) ? x : alpha * x", "mix(alpha * x, x, LESS(V(0), x))"),
    ),
    exact(
        "clamp",
        "x held from lo to hi; NaN stays NaN",
        np.copy,
        KernelText(
            "x < lo ? lo : x > hi ? hi : x", "mix(mix(x, hi, LESS(hi, x)), lo, LESS(x, lo))"
        ),
        **ON_INTEGERS,
        params=(Parameter("lo"), Parameter("hi")),
        specialise=_clamp,
    ),
)
