"""The rules `cuda` and `cuda-fast`.

Bounds are from the CUDA C++ Programming Guide 13.0, chapter 17, tables 17, 18, 20 and 21.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.formats import BF16, F16, F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import NEAREST, Allowance, Bound, Fixed, Ulps, Within
from refimpl.judge.rules.inherited import Inherited
from refimpl.judge.rules.special_values import either_zero, less_open_nans, prescribed
from refimpl.judge.rules.specification import EXACT, Specification, is_move
from refimpl.judge.rules.tolerance import Policy
from refimpl.ops import Formula, Truth
from refimpl.ops.truth import ulp_of

# The guide's counts of ULP from the correctly rounded result, in f32 and in f64.
_ULPS = {
    "add sub mul square fma div reciprocal sqrt fmod copysign": (0, 0),
    "cbrt expm1 log log2 log1p": (1, 1),
    "rsqrt exp exp2 exp10 log10 cosh tanh": (2, 1),
    "sin cos asin acos atan erf": (2, 2),
    "hypot atan2 sinh atanh": (3, 2),
    "asinh": (3, 3),
    "tan pow": (4, 2),
    "acosh": (4, 3),
    "erfc": (4, 5),
}


class _Build(NamedTuple):
    """The compiler's options that change f32 arithmetic."""

    is_fast: bool
    flushes: bool
    divides_roughly: bool
    roots_roughly: bool

    @classmethod
    def of(cls, options: Sequence[str], is_fast: bool) -> "_Build":
        """--use_fast_math sets the other three, unless they are given too."""
        is_fast |= any(each.lstrip("-") == "use_fast_math" for each in options)
        given = dict(re.findall(r"(?<!\S)--?([\w-]+)[= ](true|false)\b", " ".join(options)))
        loose = {"ftz": "true", "prec-div": "false", "prec-sqrt": "false"}
        return cls(is_fast, *(given[k] == v if k in given else is_fast for k, v in loose.items()))

    def __str__(self) -> str:
        names = "--use_fast_math", "--ftz=true", "--prec-div=false", "--prec-sqrt=false"
        return (
            names[0] if all(self) else " ".join(x for x, on in zip(names, self, strict=True) if on)
        )


@dataclass(frozen=True)
class _FromNearest(Bound):
    """The guide measures from the correctly rounded result, up to half a ULP from the truth."""

    distance: Bound

    @property
    def is_in_ulps(self) -> bool:
        return self.distance.is_in_ulps

    def __str__(self) -> str:
        return f"{self.distance} from the correctly rounded result"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        allowance = self.distance.allowance(xs, value, fmt)
        if self.is_in_ulps:
            return Allowance(allowance.ulps + 0.5)
        return Allowance(absolute=allowance.absolute + ulp_of(value, fmt) / 2)


@dataclass(frozen=True)
class _Relative(Bound):
    exponent: int
    is_in_ulps = False

    def __str__(self) -> str:
        return f"relative error ≤ 2^{self.exponent}"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        return Allowance(absolute=np.abs(value) * 2.0**self.exponent)


@dataclass(frozen=True)
class _InSingle(Bound):
    """A function of f16 or bf16 may be that of f32, rounded."""

    single: Bound

    @property
    def is_in_ulps(self) -> bool:
        return self.single.is_in_ulps

    def __str__(self) -> str:
        return f"as in f32, and then rounded: {self.single}"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        single = self.single.allowance(xs, value, F32)
        ulps = 0.5 + single.radius(value, F32) / ulp_of(value, fmt)
        return Allowance(ulps, judged=single.judged)


def _ulps(count: float, slope: float = 0.0) -> Bound:
    return _FromNearest(Ulps(count, slope, floored=True)) if count else NEAREST


def _absolute(exponent: float) -> Bound:
    return _FromNearest(Fixed(f"2^{exponent}", absolute=2.0**exponent))


@cache
def _intrinsics() -> dict[str, Bound]:
    """The functions that --use_fast_math replaces, such as expf by __expf."""
    table: dict[str, Bound] = {
        "div": Within(2.0**-126, 2.0**126, _ulps(2), magnitude=True, operands="b"),
        "exp": _ulps(2, 1.173),
        "exp10": _ulps(2, 2.97),
        "log": Within(0.5, 2, _absolute(-21.41), _ulps(3)),
        "log2": Within(0.5, 2, _absolute(-22), _ulps(2)),
        "log10": Within(0.5, 2, _absolute(-24), _ulps(3)),
        "sin": Within(-math.pi, math.pi, _absolute(-21.41)),
        "cos": Within(-math.pi, math.pi, _absolute(-21.19)),
        "tanh": _Relative(-11),
    }
    steps = {**table, "div": _ulps(1), "exp2": _ulps(2)}
    formulas = {"tan": Formula("sin(x) * (1 / cos(x))"), "pow": Formula("exp2(b * log2(a))")}
    return table | {op: Inherited(str(each), each, steps) for op, each in formulas.items()}


@cache
def _table(fmt: Format, build: _Build) -> dict[str, Bound]:
    if fmt.size < F32.size:
        single = _table(F32, build)
        return {op: each if each is NEAREST else _InSingle(each) for op, each in single.items()}
    table = EXACT | {op: _ulps(row[fmt is F64]) for ops, row in _ULPS.items() for op in ops.split()}
    if fmt is F64:
        return table
    if build.divides_roughly:
        table |= {"div": _ulps(2), "reciprocal": _ulps(1)}
    if build.roots_roughly:
        table["sqrt"] = _ulps(1)
    return table | (_intrinsics() if build.is_fast else {})


@dataclass(frozen=True)
class CudaRule(Specification):
    name: str
    is_fast: bool = False  # whatever the kernel's build options say
    source: str = "CUDA C++ Programming Guide 13.0, chapter 17"
    computed_in = (F16, BF16, F32, F64)

    def table(self, conditions: Conditions, fmt: Format) -> Mapping[str, Bound]:
        return _table(fmt, self._build(conditions))

    def conversion(self, conditions: Conditions) -> Bound:
        return NEAREST

    def allowance(self, conditions: Conditions, inputs: Sequence[Array], truth: Truth) -> Allowance:
        allowance = super().allowance(conditions, inputs, truth)
        return less_open_nans(allowance, conditions, inputs, truth)

    def remarks(self, conditions: Conditions) -> list[str]:
        options = str(self._build(conditions))
        return [f"for {options}"] if options and conditions.compute is not F64 else []

    def make_policy(self, conditions: Conditions) -> Policy:
        build, op, fmt = self._build(conditions), conditions.op, conditions.compute
        # An intrinsic may treat special values in its own way.
        is_intrinsic = build.is_fast and fmt is not F64 and op.name in _intrinsics()
        # Only f32 is flushed, but bf16 is computed through it, and f64 may be converted to it.
        flushes = build.flushes and not is_move(conditions)
        converts_single = fmt is F64 and F32 in (conditions.storage, conditions.output)
        return Policy(
            bound=self.bound(conditions),
            may_flush=conditions.allow_flush or (flushes and fmt in (F32, BF16)),
            finite_only=is_intrinsic,
            prescribed_at=None if is_intrinsic else prescribed(conditions),
            signed_zeros=not is_intrinsic,
            any_zero_at=either_zero(op),
            store_may_flush=conditions.allow_flush or (flushes and converts_single),
        )

    def _build(self, conditions: Conditions) -> _Build:
        return _Build.of(conditions.device.build_options if conditions.device else (), self.is_fast)
