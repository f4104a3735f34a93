"""The rules `opencl`, `opencl-embedded` and `opencl-relaxed`.

Bounds are from the OpenCL C specification 3.1.1, section 7.4; special values from section 7.5.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array
from refimpl.formats import F16, F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import (
    NEAREST,
    Allowance,
    Bound,
    TowardZero,
    Ulps,
    Unless,
    Within,
    absolute,
)
from refimpl.judge.rules.inherited import Inherited, textbook
from refimpl.judge.rules.special_values import either_zero, less_open_nans, prescribed
from refimpl.judge.rules.specification import (
    BASIC,
    DIVISIONS,
    EXACT,
    Specification,
    is_move,
)
from refimpl.judge.rules.tolerance import Policy, Where
from refimpl.ops import Formula, Op, Truth
from refimpl.outcome import DeviceInfo

RELAXING_OPTIONS = ("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")

# ULP bounds, where 0 is correctly rounded. Each key is a type and whether the profile is embedded.
_COLUMNS = {(F16, False): 0, (F16, True): 1, (F32, False): 2, (F32, True): 3}
_DOUBLE = 4
_ULPS = {
    "add sub mul square fma fmod remainder copysign ldexp frexp logb": (0, 0, 0, 0, 0),
    "div reciprocal": (1, 1, 2.5, 3, 0),
    "sqrt": (1.5, 1.5, 3, 4, 0),
    "rsqrt": (1, 1, 2, 4, 2),
    "cbrt": (2, 2, 2, 4, 2),
    "pow pown powr rootn": (4, 5, 16, 16, 16),
    "exp exp2 exp10 expm1 log log2 log10": (2, 3, 3, 4, 3),
    "log1p": (2, 3, 2, 4, 2),
    "sin cos sinpi cospi": (2, 2, 4, 4, 4),
    "tan": (2.5, 3, 5, 5, 5),
    "asin acos sinh cosh asinh acosh hypot": (2, 3, 4, 4, 4),
    "atan tanh atanh asinpi acospi atanpi": (2, 3, 5, 5, 5),
    "atan2 atan2pi tanpi": (2, 3, 6, 6, 6),
    "erf erfc tgamma": (4, 4, 16, 16, 16),
}

# Functions that only kernels call, whose relaxed formulas are not stated here. They get no bound.
_DERIVED_ELSEWHERE = (
    *("pown", "powr", "rootn", "sinpi", "cospi", "tanpi"),
    *("asinpi", "acospi", "atanpi", "atan2pi"),
)


@cache
def _default_table(fmt: Format, embedded: bool) -> dict[str, Bound]:
    column = _COLUMNS.get((fmt, embedded), _DOUBLE)
    counts = {op: row[column] for ops, row in _ULPS.items() for op in ops.split()}
    return EXACT | {op: Ulps(count) if count else NEAREST for op, count in counts.items()}


@dataclass(frozen=True)
class _OfMagnitude(Bound):
    """A derived pow: its formula takes |a|, and the sign is put back. It may give 0 for a = 0."""

    formula: Bound
    is_in_ulps = False

    def __str__(self) -> str:
        return str(self.formula)

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        a, b = xs
        allowance = self.formula.allowance([np.abs(a), b], np.abs(value), fmt)
        assert allowance.span is not None and allowance.judged is not None
        ends = np.where(a == 0, 0.0, allowance.span) * np.copysign(1.0, value)
        span = ends.min(axis=0), ends.max(axis=0)
        return replace(allowance, span=span, judged=allowance.judged | (a == 0))


def _relaxed_pow_is_undefined(a: Array, b: Array) -> Array:
    return np.asarray(((a == 0) & (b == 0)) | ((a < 0) & (np.abs(b) > 2**24)))


@cache
def _relaxed_table(embedded: bool) -> dict[str, Bound]:
    table = dict(_default_table(F32, embedded))
    division, ulps = (Ulps(3), 4) if embedded else (Ulps(2.5), 3)
    table["reciprocal"] = Within(2.0**-126, 2.0**126, division, magnitude=True)
    table["exp"] = table["exp2"] = Ulps(ulps, 2, floored=True)
    table["log"] = table["log2"] = table["log10"] = Within(0.5, 2, absolute(2.0**-21), Ulps(ulps))
    table["sin"] = table["cos"] = Within(-math.pi, math.pi, absolute(2.0**-11))
    table["asin"] = table["acos"] = table["atan"] = Ulps(4096)

    operands = (2.0**-62, 2.0**62)
    steps = {**table, "div": Within(*operands, division, magnitude=True)}

    def derived(formula: Formula) -> Bound:
        text = formula.source.replace("* 0.5", "/ 2")  # its spelling; halving is still exact
        return Inherited(text, formula, steps, operands, symmetric=False, or_ulps=8192)

    def small_is_x(bound: Bound) -> Bound:
        """Up to 2^-10 the formula is x itself, which is well inside 8192 ULP."""
        return Within(0, 2.0**-10, Ulps(8192), bound, magnitude=True)

    power = _OfMagnitude(derived(Formula("exp2(b * log2(a))")))
    return {op: bound for op, bound in table.items() if op not in _DERIVED_ELSEWHERE} | {
        "div": Within(*operands, division, magnitude=True, operands="ab"),
        "pow": Unless(power, "a = b = 0, or a < 0 and |b| > 2^24", _relaxed_pow_is_undefined),
        # The formulas of these two stay well inside 8192 ULP, wherever their division is bounded.
        "atan2": Within(*operands, Ulps(8192), magnitude=True, operands="ab"),
        "cbrt": Ulps(8192),
        "exp10": derived(Formula(f"exp2(x * {math.log2(10)})")),
        **{op: derived(textbook(op)) for op in ("expm1", "log1p", "asinh", "acosh")},
        "tan": derived(Formula("sin(x) * (1 / cos(x))")),
        "sinh": Within(-88, 88, small_is_x(derived(textbook("sinh")))),
        "cosh": Within(-88, 88, derived(textbook("cosh"))),
        "tanh": small_is_x(derived(Formula("(exp(x) - exp(-x)) / (exp(x) + exp(-x))"))),
        "atanh": small_is_x(derived(textbook("atanh"))),
    }


@dataclass(frozen=True)
class OpenCLRule(Specification):
    name: str
    embedded: bool = False
    relaxed: bool = False
    source: str = "OpenCL C 3.1.1, 7.4 and 7.5"

    def table(self, conditions: Conditions, fmt: Format) -> Mapping[str, Bound]:
        embedded = self._is_embedded(conditions)
        if self.relaxed and fmt is F32:
            return _relaxed_table(embedded)
        return _default_table(fmt, embedded)

    def conversion(self, conditions: Conditions) -> Bound:
        truncates = conditions.output is F16 and "f16" in _device(conditions).truncates
        truncates |= _writes_half_image(conditions)
        return TowardZero() if truncates else NEAREST

    def allowance(self, conditions: Conditions, inputs: Sequence[Array], truth: Truth) -> Allowance:
        allowance, fmt = super().allowance(conditions, inputs, truth), conditions.storage
        if conditions.op.name == "clamp" and fmt.is_float:
            # OpenCL's is fmin(fmax(x, lo), hi), so NaN may give what -inf does.
            lowest = np.full(1, conditions.op.range[0])
            at_nan = widen(narrow(lowest, conditions.output))
            return replace(allowance, also=np.where(fmt.is_nan(inputs[0]), at_nan, np.nan))
        return less_open_nans(allowance, conditions, inputs, truth)

    def _is_embedded(self, conditions: Conditions) -> bool:
        """The relaxed rule has no profile in its name, and takes the device's."""
        device = conditions.device
        return self.embedded or (self.relaxed and device is not None and device.embedded)

    def remarks(self, conditions: Conditions) -> list[str]:
        device = conditions.device
        if not self.relaxed or conditions.compute is not F32 or device is None:
            return []
        # The API fixes this form of a device's version, and makes 1.x the default language.
        supported = re.match(r"OpenCL (\d+)\.", device.version)
        if supported is None or promises_the_relaxed_table(device):
            return []
        caveat = "not promised below OpenCL C 2.0, and this"
        if supported[1] == "1":
            return [f"{caveat} device has only 1.x"]
        return [f"{caveat} kernel was built as 1.x, without -cl-std=CL{supported[1]}.0"]

    def make_policy(self, conditions: Conditions) -> Policy:
        op, fmt = conditions.op, conditions.call.on_a_device().compute
        device, embedded = _device(conditions), self._is_embedded(conditions)
        bound = self.bound(conditions)
        promised = conditions.built_with("-cl-fp32-correctly-rounded-divide-sqrt")
        if promised and fmt is F32 and op.name in ("sqrt", *DIVISIONS) and not self.relaxed:
            bound = NEAREST
        half_image = _writes_half_image(conditions)
        truncates = fmt.name in device.truncates or (half_image and fmt is F16)
        if op.name in (*BASIC, "fma") and truncates:
            bound = TowardZero()

        def flushes(each: Format) -> bool:
            by_option = self.relaxed or conditions.built_with("-cl-denorms-are-zero")
            return each.name in device.flushes or (by_option and each in (F32, F64))

        storage, output = conditions.storage, conditions.output
        own_output = conditions.call.has_own_output and output.is_float
        store_may_flush = embedded and F16 in (storage, output) and fmt is not F16
        if own_output and output.smallest_normal > fmt.smallest_normal:
            store_may_flush |= flushes(output)
        types = (output if name == "out" else storage for name in device.images)
        store_may_flush |= half_image or F32 in types
        is_operator = op.name in (*BASIC, *DIVISIONS) or op.generic.is_boolean
        finite_only = self.relaxed or conditions.built_with("-cl-finite-math-only")
        finite_only |= is_operator and fmt.name in device.no_inf_nan
        # Neither C99 nor section 7.5.1 prescribes any result for rsqrt.
        prescribes = not self.relaxed and op.name != "rsqrt"
        return Policy(
            bound=bound,
            may_flush=conditions.allow_flush or (flushes(fmt) and not is_move(conditions)),
            finite_only=finite_only,
            prescribed_at=prescribed(conditions) if prescribes else None,
            signed_zeros=prescribes and not conditions.built_with("-cl-no-signed-zeros"),
            any_zero_at=_either_zero(op, embedded and fmt is F32),
            stores_either_way=half_image
            or (own_output and output is F16 and "f16" in device.truncates),
            store_may_flush=conditions.allow_flush or store_may_flush,
        )


def _device(conditions: Conditions) -> DeviceInfo:
    """What a device of another API lacks is no excuse under this one's specification."""
    if conditions.device is not None and conditions.specification == "opencl":
        return conditions.device
    return DeviceInfo(api="opencl", name="")


def _writes_half_image(conditions: Conditions) -> bool:
    """The conversion rules for images let that store round toward zero, and flush."""
    return conditions.output is F16 and "out" in _device(conditions).images


def _either_zero(op: Op, is_embedded_f32: bool) -> Where | None:
    if op.name in BASIC and is_embedded_f32:
        return lambda xs, truth: np.signbit(truth.value)
    return either_zero(op)


def promises_the_relaxed_table(device: DeviceInfo) -> bool:
    """Whether its kernel was built as OpenCL C 2.0 or later."""
    asked = [each for each in device.build_options if each.startswith("-cl-std=CL")]
    return bool(asked) and not asked[-1].startswith("-cl-std=CL1.")
