"""The rule `vulkan`, which follows the float controls that a shader declares.

Bounds are from Vulkan 1.4.360, "Precision and Operation of SPIR-V Instructions".
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F16, F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import (
    EITHER_NEIGHBOUR,
    NEAREST,
    Allowance,
    Bound,
    Neighbours,
    TiesEitherWay,
    TowardZero,
    Ulps,
    Unless,
    Within,
    absolute,
)
from refimpl.judge.rules.inherited import Inherited, textbook
from refimpl.judge.rules.specification import (
    BASIC,
    DIVISIONS,
    EXACT,
    Specification,
    is_converted,
    is_move,
    is_special,
)
from refimpl.judge.rules.tolerance import Policy, Where
from refimpl.ops import Formula, Truth, get_op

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
    **{op: textbook(op) for op in ("pow", "fmod", "floor_mod")},
    "fma": Formula("a * b + c"),
}
# What ncnn's shader writes where it does not call the built-in of the same name.
_COMPOSED = {
    "rsqrt": _as_written(Formula("1 / sqrt(x)")),
    **{op: _as_written(textbook(op)) for op in ("log10", "expm1", "log1p")},
    "acosh": _as_written(get_op("acosh").formulas[1]),
}
_IN_DOUBLE = ("sqrt", "rsqrt", "fma", "fmod", "floor_mod", *DIVISIONS)  # besides the basic ones
_CHOICES = ("relu", "minimum", "maximum")  # which may be a comparison and a move
_EXTREMES = ("fmin", "fmax", "clamp", *_CHOICES)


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
            is_zero = (size == 0) & (len(xs) > 1)  # as in a + 0, or a - a
            judged &= is_zero | ((size >= F32.smallest_normal) & (size <= F32.largest))
        return Allowance(absolute=radius, judged=judged)


@cache
def _table(fmt: Format, composed: bool) -> dict[str, Bound]:
    # GLSL's round() is the only built-in that can round ties away, and it need not.
    table = EXACT | {"round_away": TiesEitherWay()}
    if composed:
        table["round_even"] = TiesEitherWay()
    if fmt is F64:
        single = _table(F32, composed)
        table |= dict.fromkeys(BASIC, _AsSingle(EITHER_NEIGHBOUR))
        return table | {op: _AsSingle(single[op]) for op in _IN_DOUBLE}

    exp, log, circle, atan = (
        (3, 2.0**-21, 2.0**-11, 4096) if fmt is F32 else (1, 2.0**-7, 2.0**-7, 5)
    )
    divisors = fmt.smallest_normal, 1 / fmt.smallest_normal
    table |= dict.fromkeys(BASIC, Neighbours()) | {"square": EITHER_NEIGHBOUR}
    table["div"] = Within(*divisors, Ulps(2.5), magnitude=True, operands="b")
    table["reciprocal"] = Within(*divisors, Ulps(2.5), magnitude=True)
    table["rsqrt"] = Ulps(2)
    table["exp"] = table["exp2"] = Ulps(exp, 2)
    table["log"] = table["log2"] = Within(0.5, 2, absolute(log, strict=True), Ulps(3))
    table["sin"] = table["cos"] = Within(-math.pi, math.pi, absolute(circle))
    table["atan"] = Ulps(atan)
    table["atan2"] = Unless(Ulps(atan), "a = b = 0", lambda a, b: (a == 0) & (b == 0))
    steps = {**table, "div": table["reciprocal"], "atan2": table["atan"]}
    formulas = _INHERITED | (_COMPOSED if composed else {})
    return table | {op: Inherited(str(each), each, steps) for op, each in formulas.items()}


@dataclass(frozen=True)
class VulkanRule(Specification):
    name: str = "vulkan"
    source: str = "Vulkan 1.4.360, Precision and Operation of SPIR-V Instructions"

    def table(self, conditions: Conditions, fmt: Format) -> Mapping[str, Bound]:
        return _table(fmt, conditions.composed)

    def conversion(self, conditions: Conditions) -> Bound:
        return Neighbours()

    def lacks(self, conditions: Conditions) -> str | None:
        if conditions.device is not None and conditions.device.relaxed_precision:
            return (
                "rule vulkan has no bounds for this shader, which has RelaxedPrecision (mediump or "
                "lowp) arithmetic; make it highp, or use a budget of your own: ulp:N,abs:E"
            )
        return super().lacks(conditions)

    def make_policy(self, conditions: Conditions) -> Policy:
        modes, bound = _binding_modes(conditions), self.bound(conditions)
        keeps_subnormals = "DenormPreserve" in modes or is_move(conditions)
        may_flush = conditions.allow_flush or not keeps_subnormals
        keeps_specials = "SignedZeroInfNanPreserve" in modes
        if "RoundingModeRTE" in modes:
            bound = NEAREST
        elif "RoundingModeRTZ" in modes:
            bound = TowardZero(only=True)
        elif isinstance(bound, Inherited) and not may_flush:
            bound = replace(bound, flushes=False)
        return Policy(
            bound=bound,
            may_flush=may_flush,
            must_flush="DenormFlushToZero" in modes,
            toward_zero="RoundingModeRTZ" in modes,
            finite_only=not keeps_specials,
            saturates=keeps_specials,
            prescribed_at=_prescribed(conditions) if keeps_specials else None,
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


def _prescribed(conditions: Conditions) -> Where:
    """The special results; a division has them only for a divisor that it has a bound for."""
    least = conditions.compute.smallest_normal

    def of_division(xs: Sequence[Array], truth: Truth) -> Array:
        size = np.abs(xs[-1])
        return np.asarray(
            is_special(xs, truth) & ~((size > 1 / least) | ((size > 0) & (size < least)))
        )

    return of_division if conditions.op.name in DIVISIONS else is_special


def _binding_modes(conditions: Conditions) -> list[str]:
    """The shader's float controls that cover this op in these types."""
    controls = conditions.device.float_controls if conditions.device else ()
    declared = {(mode, name) for mode, name in controls}  # pairs read from JSON are lists
    op, is_test = conditions.op.name, conditions.op.generic.is_boolean
    types = {t for t in (conditions.storage, conditions.compute, conditions.output) if t.is_float}
    is_cast = op == "cast" and dict(conditions.call.params) == {
        "rounding": "rte",
        "saturate": False,
    }
    is_cast &= conditions.output.is_float
    if not types or (is_converted(conditions) and not is_cast):
        return []
    # A narrower type may be stored by packHalf2x16, which obeys only the first of these.
    is_direct = F16 not in types if is_cast else len(types) == 1
    keep_both = (*BASIC, "neg", "copy", "cast")
    # Doubles need not be correctly rounded at all.
    rounds = is_cast or (op in BASIC and conditions.compute is not F64)
    covers = {
        "DenormPreserve": is_test or op in (*keep_both, *_EXTREMES, "abs", "sign", "fma"),
        "DenormFlushToZero": not is_test and op not in ("sign", "copy", *_CHOICES),
        "SignedZeroInfNanPreserve": is_test or op in (*keep_both, *DIVISIONS),
        "RoundingModeRTE": rounds,
        "RoundingModeRTZ": rounds,
    }
    return [
        mode
        for mode, covered in covers.items()
        if covered
        and all((mode, fmt.name) in declared for fmt in types)
        and (is_direct or mode == "DenormPreserve")
    ]
