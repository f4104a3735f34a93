"""The rule `vulkan`, which follows the float controls that a shader declares.

Bounds are from Vulkan 1.4.360, "Precision and Operation of SPIR-V Instructions".
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import (
    EITHER_NEIGHBOUR,
    NEAREST,
    Allowance,
    Bound,
    TiesEitherWay,
    TowardZero,
    Ulps,
    Within,
    absolute,
)
from refimpl.judge.rules.inherited import Inherited, textbook
from refimpl.judge.rules.specification import EXACT, Specification
from refimpl.judge.rules.tolerance import Policy
from refimpl.ops import Formula, get_op

# A formula may be rewritten by distributivity, so both ways of writing these count.
_ONE_MINUS_SQUARE = "either(1 - x*x, (1 - x) * (1 + x))"
_RATIO = "either((1 + x) / (1 - x), 1 / (1 - x) + x / (1 - x))"

_SQRT = Formula("1 / rsqrt(x)", "1 / inversesqrt(x)")
_THEMSELVES_INHERITED = {"sqrt": _SQRT, "sinh": textbook("sinh"), "cosh": textbook("cosh")}


def _as_written(formula: Formula, rewritten: str = "") -> Formula:
    return Formula(rewritten or formula.source, formula.source, using=_THEMSELVES_INHERITED)


_INHERITED = {
    "sqrt": _SQRT,
    "tan": Formula("sin(x) / cos(x)"),
    "asin": _as_written(Formula("atan2(x, sqrt(1 - x*x))"), f"atan2(x, sqrt({_ONE_MINUS_SQUARE}))"),
    "acos": _as_written(Formula("atan2(sqrt(1 - x*x), x)"), f"atan2(sqrt({_ONE_MINUS_SQUARE}), x)"),
    **{op: _as_written(textbook(op)) for op in ("sinh", "cosh", "asinh")},
    "tanh": _as_written(Formula("sinh(x) / cosh(x)")),
    "acosh": _as_written(textbook("acosh"), f"log(x + sqrt(-{_ONE_MINUS_SQUARE}))"),
    "atanh": _as_written(textbook("atanh"), f"log({_RATIO}) * 0.5"),
}
# What ncnn's shader writes where it does not call the built-in of the same name.
_COMPOSED = {
    "rsqrt": _as_written(Formula("1 / sqrt(x)")),
    **{op: _as_written(textbook(op)) for op in ("log10", "expm1", "log1p")},
    "acosh": _as_written(get_op("acosh").formulas[1]),
}


@dataclass(frozen=True)
class _AsSingle(Bound):
    """Doubles are only promised to be no worse than f32, and so only in its range."""

    single: Bound
    is_in_ulps = False

    def __str__(self) -> str:
        return f"as in f32: {self.single}"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        radius = self.single.allowance(xs, value, F32).radius(value, F32)
        judged = np.isfinite(radius)
        for size in np.abs([*xs, value]):
            judged &= (size >= F32.smallest_normal) & (size <= F32.largest)
        return Allowance(absolute=radius, judged=judged)


@cache
def _table(fmt: Format, composed: bool) -> dict[str, Bound]:
    # GLSL's round() is the only built-in that can round ties away, and it need not.
    table = EXACT | {"round_away": TiesEitherWay()}
    if composed:
        table["round_even"] = TiesEitherWay()
    if fmt is F64:
        single = _table(F32, composed)
        return table | {
            op: _AsSingle(single[op]) for op in ("square", "reciprocal", "sqrt", "rsqrt")
        }

    exp, log, circle, atan = (
        (3, 2.0**-21, 2.0**-11, 4096) if fmt is F32 else (1, 2.0**-7, 2.0**-7, 5)
    )
    divisors = fmt.smallest_normal, 1 / fmt.smallest_normal
    table["square"] = EITHER_NEIGHBOUR
    table["reciprocal"] = Within(*divisors, Ulps(2.5), magnitude=True)
    table["rsqrt"] = Ulps(2)
    table["exp"] = table["exp2"] = Ulps(exp, 2)
    table["log"] = table["log2"] = Within(0.5, 2, absolute(log, strict=True), Ulps(3))
    table["sin"] = table["cos"] = Within(-math.pi, math.pi, absolute(circle))
    table["atan"] = Ulps(atan)
    steps = {**table, "div": table["reciprocal"], "atan2": table["atan"]}
    formulas = _INHERITED | (_COMPOSED if composed else {})
    return table | {op: Inherited(str(each), each, steps) for op, each in formulas.items()}


@dataclass(frozen=True)
class VulkanRule(Specification):
    name: str = "vulkan"
    source: str = "Vulkan 1.4.360, Precision and Operation of SPIR-V Instructions"

    def table(self, conditions: Conditions, fmt: Format) -> Mapping[str, Bound]:
        return _table(fmt, conditions.composed)

    def lacks(self, conditions: Conditions) -> str | None:
        if conditions.device is not None and conditions.device.relaxed_precision:
            return (
                "rule vulkan has no bounds for this shader, which has RelaxedPrecision (mediump or "
                "lowp) arithmetic; make it highp, or use a budget of your own: ulp:N,abs:E"
            )
        return super().lacks(conditions)

    def policy(self, conditions: Conditions) -> Policy:
        modes, bound = _binding_modes(conditions), self.bound(conditions)
        may_flush = conditions.allow_flush or "DenormPreserve" not in modes
        keeps_specials = "SignedZeroInfNanPreserve" in modes
        if "RoundingModeRTE" in modes:
            bound = NEAREST
        elif "RoundingModeRTZ" in modes:
            bound = TowardZero(only=True)
        return Policy(
            bound=bound,
            may_flush=may_flush,
            must_flush="DenormFlushToZero" in modes,
            toward_zero="RoundingModeRTZ" in modes,
            finite_only=not keeps_specials,
            saturates=keeps_specials,
            prescribed=keeps_specials,
            signed_zeros=keeps_specials,
            stores_either_way=True,
            store_may_flush=may_flush,
        )

    def remarks(self, conditions: Conditions) -> list[str]:
        declared = conditions.device.float_controls if conditions.device else ()
        binding = _binding_modes(conditions)
        idle = sorted({mode for mode, _ in declared} - set(binding))
        groups = ("float controls applied", binding), ("declared, but not applied here", idle)
        return [f"{label}: {', '.join(modes)}" for label, modes in groups if modes]


def _binding_modes(conditions: Conditions) -> list[str]:
    """The shader's float controls that cover this op in these types."""
    controls = conditions.device.float_controls if conditions.device else ()
    declared = {(mode, name) for mode, name in controls}  # pairs read from JSON are lists
    op, compute, storage = conditions.op, conditions.compute, conditions.storage
    covers = {
        "DenormPreserve": op.is_boolean or op.name in ("neg", "square", "abs", "sign"),
        # A narrower type may be stored by packHalf2x16, which obeys none of the following.
        "DenormFlushToZero": not op.is_boolean and op.name != "sign",
        "SignedZeroInfNanPreserve": op.is_boolean or op.name in ("neg", "square", "reciprocal"),
        # Doubles need not be correctly rounded at all.
        "RoundingModeRTE": op.name == "square" and compute is not F64,
        "RoundingModeRTZ": op.name == "square" and compute is not F64,
    }
    return [
        mode
        for mode, covered in covers.items()
        if covered
        and all((mode, fmt.name) in declared for fmt in (compute, storage))
        and (storage is compute or mode == "DenormPreserve")
    ]
