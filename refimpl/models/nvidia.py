"""GLSL's built-ins as NVIDIA's Vulkan driver computes them on sm_90 (an H100 or an H200)."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from refimpl.errors import InputError
from refimpl.formats import F16, F32, Format
from refimpl.ir.expression import Expr
from refimpl.ir.expression import call as library_call
from refimpl.models.base import Setting, TracedModel
from refimpl.models.basic_ops import BASIC
from refimpl.ops import Call

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

_CALLED = (
    *("rsqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "pow", "atan2"),
)
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: BASIC[name] for name in ("abs", "neg", "floor", "ceil", "square", "sqrt")},
    **{name: partial(library_call, name) for name in _CALLED},
    "reciprocal": BASIC["reciprocal"],
    "div": operator.truediv,
}
_SETTING = Setting(builtins="nvidia")


class Nvidia(TracedModel):
    name = "nvidia"
    summary = "the built-ins of NVIDIA's Vulkan driver, on an H100 or an H200"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return dict.fromkeys(_FUNCTIONS, (F16, F32))

    def setting_for(self, setting: Setting, named: Mapping[str, str]) -> Setting:
        if named.get("builtins", "nvidia") != "nvidia":
            raise InputError(
                f"model nvidia has its own built-ins; leave out --builtins {named['builtins']}"
            )
        _SETTING.check(named)
        return _SETTING

    def function(self, call: Call) -> Callable[..., Expr]:
        return _FUNCTIONS[call.op.name]

    def code(self, call: Call, setting: Setting) -> "StraightLine":
        return _SETTING.as_shader(super().code(call, setting))

    def thresholds(self, call: Call) -> Sequence[float]:
        from refimpl.nvidia.shaders.routines import THRESHOLDS

        return [sign * x for x in THRESHOLDS.get(call.op.name, ()) for sign in (1, -1)]
