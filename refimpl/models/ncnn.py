"""ncnn's UnaryOp shader, and the blob that it transforms in place.

Op types 0 to 15 are those of src/layer/shader/unaryop.comp at f0b4933ea (2019); 16 to 27 are
composed as in the shader at a4d2ea1d4422 (2026). Built-ins come from `Setting.builtins`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from refimpl.errors import InputError
from refimpl.formats import F16, F32, Format, get_format
from refimpl.ir.expression import Expr
from refimpl.ir.expression import call as library_call
from refimpl.layout import Layout, Padding
from refimpl.models import libclc
from refimpl.models.base import Setting, TracedModel
from refimpl.models.basic_ops import BASIC
from refimpl.ops import Call, Op

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

__all__ = ["OP_TYPES", "blob_layout"]

OP_TYPES = (
    *("abs", "neg", "floor", "ceil", "square", "sqrt", "rsqrt", "exp"),
    *("log", "sin", "cos", "tan", "asin", "acos", "atan", "reciprocal"),
    *("tanh", "log10", "round_even", "trunc", "sign", "expm1", "sinh", "asinh"),
    *("cosh", "acosh", "atanh", "log1p"),
)

CHANNEL_ALIGNMENT = 16  # bytes

# Vulkan fixes these bits. It leaves sqrt, division and the ties of round to the driver.
_FIXED_BY_VULKAN = ("abs", "neg", "floor", "ceil", "square", "trunc")

_FUNCTIONS = {name: partial(library_call, name) for name in OP_TYPES} | BASIC
# The ops that the shader composes, and which of each one's usual formulas it takes.
_COMPOSED = dict.fromkeys(("log10", "expm1", "sinh", "cosh", "asinh", "atanh", "log1p"), 0)
_COMPOSED["acosh"] = 1


def blob_layout(
    w: int, h: int, c: int, fmt: Format | str, *, elempack: int = 1, padding: Padding = "keep"
) -> Layout:
    """The in-place layout of `ncnn::Mat(w, h, c, elemsize, elempack)`.

    Its shape is (c, h, w), or (c, h, w, 4) when packed, where `c` counts packed channels as Mat
    does. Each channel starts on a multiple of 16 bytes: cstep is `strides[0] // elempack`.
    """
    if elempack not in (1, 4):
        raise InputError(f"elempack is 1 or 4, not {elempack!r}")
    c, h, w = Layout((c, h, w)).shape
    per_alignment = CHANNEL_ALIGNMENT // get_format(fmt).size
    channel = -(-w * h * elempack // per_alignment) * per_alignment
    shape, strides = (c, h, w, elempack), (channel, w * elempack, elempack, 1)
    rank = 3 if elempack == 1 else 4
    return Layout(
        shape[:rank], strides=strides[:rank], size=c * channel, padding=padding, in_place=True
    )


class Ncnn(TracedModel):
    name = "ncnn"
    summary = "ncnn's UnaryOp shader, over exact, libclc or NVIDIA's built-ins"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return dict.fromkeys(OP_TYPES, (F16, F32))

    def require(self, call: Call) -> None:
        super().require(call)
        if call.storage is not F16 and (call.storage is not F32 or call.compute is F16):
            raise InputError(
                f"model ncnn cannot compute {call.storage} as {call.compute}; "
                "it computes f32 as f32, and f16 as f16 or f32"
            )

    def function(self, call: Call) -> Callable[..., Expr]:
        return _FUNCTIONS[call.op.name]

    def code(self, call: Call, setting: Setting) -> "StraightLine":
        from refimpl.frontends.formula import lower

        if call.op.name not in _COMPOSED:
            return setting.as_shader(super().code(call, setting))
        formula = call.op.formulas[_COMPOSED[call.op.name]]
        fuses = setting.arithmetic.fuses and setting.environment().rewrite is None
        return setting.as_shader(lower(formula, call.compute.dtype, fuses=fuses))

    def thresholds(self, call: Call) -> Sequence[float]:
        if call.op.name not in _COMPOSED:
            return libclc.thresholds(call.op.name, call.compute)
        # Where 1 + x and 1 + x^2 lose x, and x^2 or x + x overflows.
        lost = 2.0**-call.compute.precision
        edges = [lost, lost**0.5, lost**-0.5, call.compute.largest**0.5, call.compute.largest / 2]
        uses_exp = "exp" in self.code(call, Setting()).calls
        inner = libclc.thresholds("exp", call.compute) if uses_exp else ()
        return [*inner, *edges, *(-x for x in edges)]

    def borrows_builtins(self, op: Op) -> bool:
        return op.name not in _FIXED_BY_VULKAN
