"""Signs, roundings to a whole number, and comparisons: the ops whose results need no rounding."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import ties_away
from refimpl.bits import Array
from refimpl.formats import NUMBERS, U8
from refimpl.ops.catalogue.landmarks import Landmarks, mirrored
from refimpl.ops.catalogue.shorthand import NOT_NEGATIVE, built_in, in_both
from refimpl.ops.op import KernelText, Op

ON_INTEGERS: dict[str, Any] = {"types": NUMBERS, "wraps": True}
_WRAPS = "SIGNED(-UNSIGNED(x))"  # a signed overflow is undefined, and -2^31 must wrap
_TO_EVEN = KernelText("rint(x)", "roundEven(x)")
# Adding 0.5 first would round. The other arm keeps infinities and the sign of zero.
_AWAY = KernelText(
    "round(x)", "mix(trunc(x), trunc(x) + sign(x), AT_LEAST(abs(x - trunc(x)), V(0.5)))"
)


def on_integers_as(text: str) -> dict[str, Any]:
    """The facts of an op whose kernel is another on integers, the same in both languages."""
    own = {"kernel": in_both(text)}
    return {**ON_INTEGERS, "specialise": lambda usage: {} if usage.compute.is_float else own}


def exact(
    name: str, summary: str, value: Callable[..., Array], text: KernelText, **facts: Any
) -> Op:
    usual = Op(name=name, margin=0.0, turning_points=(), thresholds=mirrored(lambda at: [1]))
    kernel = replace(text, glsl_has_f64=True)
    return replace(usual, summary=summary, estimate=value, kernel=kernel, **facts)


def _whole_numbers(at: Landmarks) -> list[Any]:
    last = [at.whole / k + half for k in (4, 2) for half in (-1.5, -0.5, 0, 0.5, 1)]
    return [0.5, 1, 1.5, 2, 2.5, 3.5, *last, at.whole, 2**31, 2**32, 2**63]


def _rounding(name: str, summary: str, value: Callable[..., Array], text: KernelText) -> Op:
    return exact(name, summary, value, text, thresholds=mirrored(_whole_numbers))


def _comparison(name: str, text: str, value: Callable[..., Array]) -> Op:
    facts = {"operands": ("a", "b"), "types": NUMBERS, "turning_points": None, "range": (0, 1)}
    return exact(name, text, value, in_both(text), result=U8, is_boolean=True, **facts)


def _sign(x: Array) -> Array:
    """Zeros keep their sign and NaN gives +0, as in OpenCL."""
    return np.where(np.isnan(x), 0.0, np.copysign(x != 0, x, dtype=np.float64))


ENTRIES = (
    exact(
        "copy",
        "x",
        np.copy,
        in_both("x"),
        **ON_INTEGERS,
        on_bits=lambda fmt, x: x,
        signs_zeros=True,
    ),
    exact(
        "abs",
        "|x|",
        np.abs,
        KernelText("fabs(x)", "abs(x)", f"x < 0 ? {_WRAPS} : x"),
        **ON_INTEGERS,
        on_bits=lambda fmt, bits: bits & fmt.magnitude_mask,
        range=NOT_NEGATIVE,  # but for the least integer, which wraps to itself
    ),
    exact(
        "neg",
        "-x",
        np.negative,
        KernelText("-x", "-x", _WRAPS),
        **ON_INTEGERS,
        on_bits=lambda fmt, bits: bits ^ fmt.sign_mask,
    ),
    exact(
        "sign",
        "-1, 1, or a zero with its sign; 0 for NaN",
        _sign,
        built_in("sign"),
        range=(-1.0, 1.0),
    ),
    _rounding("floor", "round down", np.floor, built_in("floor")),
    _rounding("ceil", "round up", np.ceil, built_in("ceil")),
    _rounding("trunc", "round toward zero", np.trunc, built_in("trunc")),
    _rounding("round_even", "round to nearest, ties to even", np.rint, _TO_EVEN),
    _rounding("round_away", "round to nearest, ties away from zero", ties_away, _AWAY),
    _comparison("equal", "a == b", np.equal),
    _comparison("not_equal", "a != b", np.not_equal),
    _comparison("less", "a < b", np.less),
    _comparison("less_equal", "a <= b", np.less_equal),
    _comparison("greater", "a > b", np.greater),
    _comparison("greater_equal", "a >= b", np.greater_equal),
)
