"""The rules `opencl`, `opencl-embedded` and `opencl-relaxed`.

Bounds are from the OpenCL C specification 3.1.1, section 7.4; special values from section 7.5.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from refimpl.formats import F16, F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import NEAREST, Bound, TowardZero, Ulps, Within, absolute
from refimpl.judge.rules.inherited import Inherited, textbook
from refimpl.judge.rules.specification import EXACT, Specification
from refimpl.judge.rules.tolerance import Policy
from refimpl.ops import Formula

RELAXING_OPTIONS = ("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")

# ULP bounds, where 0 is correctly rounded. Each key is a type and whether the profile is embedded.
_COLUMNS = {(F16, False): 0, (F16, True): 1, (F32, False): 2, (F32, True): 3}
_DOUBLE = 4
_ULPS = {
    "square": (0, 0, 0, 0, 0),
    "reciprocal": (1, 1, 2.5, 3, 0),
    "sqrt": (1.5, 1.5, 3, 4, 0),
    "rsqrt": (1, 1, 2, 4, 2),
    "exp exp2 expm1 log log2 log10": (2, 3, 3, 4, 3),
    "log1p": (2, 3, 2, 4, 2),
    "sin cos": (2, 2, 4, 4, 4),
    "tan": (2.5, 3, 5, 5, 5),
    "asin acos sinh cosh asinh acosh": (2, 3, 4, 4, 4),
    "atan tanh atanh": (2, 3, 5, 5, 5),
    "erf": (4, 4, 16, 16, 16),
}


@cache
def _default_table(fmt: Format, embedded: bool) -> dict[str, Bound]:
    column = _COLUMNS.get((fmt, embedded), _DOUBLE)
    listed = {op: Ulps(row[column]) for ops, row in _ULPS.items() for op in ops.split()}
    return {**EXACT, **listed}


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

    return table | {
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
        asked = [each for each in device.build_options if each.startswith("-cl-std=CL")]
        if supported is None or (asked and not asked[-1].startswith("-cl-std=CL1.")):
            return []
        caveat = "not promised below OpenCL C 2.0, and this"
        if supported[1] == "1":
            return [f"{caveat} device has only 1.x"]
        return [f"{caveat} kernel was built as 1.x, without -cl-std=CL{supported[1]}.0"]

    def policy(self, conditions: Conditions) -> Policy:
        op, fmt = conditions.op.name, conditions.compute
        # What a device of another API lacks is no excuse under this one's specification.
        device = conditions.device if conditions.specification == "opencl" else None
        bound = self.bound(conditions)
        promised = conditions.built_with("-cl-fp32-correctly-rounded-divide-sqrt")
        if promised and fmt is F32 and op in ("sqrt", "reciprocal") and not self.relaxed:
            bound = NEAREST
        if op == "square" and device is not None and fmt.name in device.truncates:
            bound = TowardZero()

        may_flush = conditions.allow_flush or (device is not None and fmt.name in device.flushes)
        may_flush |= fmt in (F32, F64) and (
            self.relaxed or conditions.built_with("-cl-denorms-are-zero")
        )
        is_operator = op in ("square", "reciprocal") or conditions.op.is_boolean
        finite_only = self.relaxed or conditions.built_with("-cl-finite-math-only")
        finite_only |= is_operator and device is not None and fmt.name in device.no_inf_nan
        # Neither C99 nor section 7.5.1 prescribes any result for rsqrt.
        prescribed = not self.relaxed and op != "rsqrt"
        return Policy(
            bound=bound,
            may_flush=may_flush,
            finite_only=finite_only,
            prescribed=prescribed,
            signed_zeros=prescribed and not conditions.built_with("-cl-no-signed-zeros"),
            store_may_flush=conditions.allow_flush
            or (self._is_embedded(conditions) and conditions.storage is F16 and fmt is not F16),
        )
