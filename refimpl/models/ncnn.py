"""ncnn's UnaryOp shader, and the blob that it transforms in place.

Op types 0 to 15 are those of src/layer/shader/unaryop.comp at f0b4933ea (2019); 16 to 27 are
composed as in the shader at a4d2ea1d4422 (2026). Built-ins come from `Setting.builtins`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F16, F32, Format, get_format
from refimpl.layout import Layout, Padding
from refimpl.models.base import Model, Setting, Span
from refimpl.models.builtins import builtin_thresholds, call_builtin
from refimpl.models.simple import SIMPLE
from refimpl.ops import Call, Op

__all__ = ["OP_TYPES", "blob_layout"]

OP_TYPES = (
    *("abs", "neg", "floor", "ceil", "square", "sqrt", "rsqrt", "exp"),
    *("log", "sin", "cos", "tan", "asin", "acos", "atan", "reciprocal"),
    *("tanh", "log10", "round_even", "trunc", "sign", "expm1", "sinh", "asinh"),
    *("cosh", "acosh", "atanh", "log1p"),
)

LOG10_E = 0.434294481903  # as the shader spells it
CHANNEL_ALIGNMENT = 16  # bytes

# Vulkan fixes these bits. It leaves sqrt, division and the ties of round to the driver.
_FIXED_BY_VULKAN = ("abs", "neg", "floor", "ceil", "square", "trunc")

_Formula: TypeAlias = Callable[[Arithmetic, Callable[[Array], Array], Array], Array]

# Each composed op: the one built-in that it calls, and the formula around it.
_COMPOSED: dict[str, tuple[str, _Formula]] = {
    "log10": ("log", lambda fp, log, x: fp.mul(log(x), LOG10_E)),
    "expm1": ("exp", lambda fp, exp, x: fp.sub(exp(x), 1.0)),
    "sinh": ("exp", lambda fp, exp, x: fp.mul(fp.sub(exp(x), exp(fp.neg(x))), 0.5)),
    "cosh": ("exp", lambda fp, exp, x: fp.mul(fp.add(exp(x), exp(fp.neg(x))), 0.5)),
    "asinh": ("log", lambda fp, log, x: log(fp.add(x, fp.sqrt(fp.mad(x, x, 1.0))))),
    "acosh": (
        "log",
        lambda fp, log, x: log(fp.mad(fp.sqrt(fp.sub(x, 1.0)), fp.sqrt(fp.add(x, 1.0)), x)),
    ),
    "atanh": ("log", lambda fp, log, x: fp.mul(log(fp.div(fp.add(1.0, x), fp.sub(1.0, x))), 0.5)),
    "log1p": ("log", lambda fp, log, x: log(fp.add(x, 1.0))),
}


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


class Ncnn(Model):
    name = "ncnn"
    summary = "ncnn's UnaryOp shader, over exact or libclc built-ins"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return dict.fromkeys(OP_TYPES, (F16, F32))

    def require(self, call: Call) -> None:
        super().require(call)
        if call.storage is not F16 and (call.storage is not F32 or call.compute is F16):
            raise InputError(
                f"model ncnn cannot compute {call.storage} as {call.compute}; "
                "it computes f32 as f32, and f16 as f16 or f32"
            )

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        (x,) = inputs
        if call.op.name in SIMPLE:
            return SIMPLE[call.op.name](setting.arithmetic, x)
        if call.op.name in _COMPOSED:
            builtin, formula = _COMPOSED[call.op.name]
            return formula(setting.arithmetic, lambda v: call_builtin(builtin, v, setting), x)
        return call_builtin(call.op.name, x, setting)

    def thresholds(self, call: Call) -> Sequence[float]:
        if call.op.name not in _COMPOSED:
            return builtin_thresholds(call.op.name, call.compute)
        # Where 1 + x and 1 + x^2 lose x, and x^2 or x + x overflows.
        lost = 2.0**-call.compute.precision
        edges = [lost, lost**0.5, lost**-0.5, call.compute.largest**0.5, call.compute.largest / 2]
        inner = (
            builtin_thresholds("exp", call.compute) if _COMPOSED[call.op.name][0] == "exp" else ()
        )
        return [*inner, *edges, *(-x for x in edges)]

    def borrows_builtins(self, op: Op) -> bool:
        return op.name not in _FIXED_BY_VULKAN
