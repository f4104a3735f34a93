"""libclc 15.0.6, the OpenCL maths library of Mesa and LLVM, as Debian builds it for NVPTX."""

import math
from collections.abc import Mapping, Sequence

from refimpl.arithmetic import BLOCK, Arithmetic
from refimpl.arithmetic.unchecked import without_nans
from refimpl.bits import Array
from refimpl.formats import F32, F64, Format, format_of
from refimpl.models.base import Model, Setting, Span
from refimpl.models.libclc import exp, inverse_trig, log, tanh, trig
from refimpl.models.pieces import Piecewise, Routine
from refimpl.models.simple import SIMPLE
from refimpl.ops import Call

_ALGORITHMS: dict[str, dict[Format, Piecewise]] = {
    "tanh": {F32: tanh.tanh_f32, F64: tanh.tanh_f64},
    "exp": {F32: exp.exp_f32, F64: exp.exp_f64},
    "log": {F32: log.log_f32},
    "log2": {F32: log.log2_f32},
    "sin": {F32: trig.sin_f32},
    "cos": {F32: trig.cos_f32},
    "tan": {F32: trig.tan_f32},
    "asin": {F32: inverse_trig.asin_f32},
    "acos": {F32: inverse_trig.acos_f32},
    "atan": {F32: inverse_trig.atan_f32},
}


def _sign(fp: Arithmetic, x: Array) -> Array:
    """Zeros keep their sign, and NaN gives +0."""
    ordered = fp.select(fp.eq(x, 0.0), x, fp.copysign(1.0, x))
    return fp.select(fp.eq(x, x), ordered, 0.0)


_SHORT: dict[str, Routine] = {**SIMPLE, "sign": _sign}
_SUPPORTED = {name: tuple(by_type) for name, by_type in _ALGORITHMS.items()}
_SUPPORTED |= dict.fromkeys(_SHORT, (F32, F64))

# Switches inside a piece: the cosine's offset, the first quadrant's end, exp's first steps.
_TRIG_SWITCHES = (0.3, 0.78125, math.pi / 4, math.pi / 2 - 0.78125, math.pi / 2 - 0.3)
_INNER_THRESHOLDS = {
    **dict.fromkeys(("sin", "cos", "tan"), _TRIG_SWITCHES),
    "exp": (math.log(2) / 64, math.log(2) / 2),
}


class Libclc(Model):
    name = "libclc"
    summary = "libclc 15, the OpenCL built-ins of Mesa and LLVM"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return _SUPPORTED

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        (x,) = inputs
        if call.op.name in _SHORT:
            return _SHORT[call.op.name](setting.arithmetic, x)
        # Each algorithm gives NaNs a piece of their own, in which nothing is rounded.
        with without_nans(setting.arithmetic) as fp:
            return _ALGORITHMS[call.op.name][format_of(x)](fp, x)

    def block_size(self, setting: Setting) -> int:
        # Each piece gets only part of a block, and an fma makes many calls to pay for.
        return 4 * BLOCK if setting.arithmetic.fuses else BLOCK

    def thresholds(self, call: Call) -> Sequence[float]:
        by_type = _ALGORITHMS.get(call.op.name)
        if by_type is None:
            return ()
        inner = _INNER_THRESHOLDS.get(call.op.name, ())
        return [*by_type.get(call.compute, by_type[F32]).thresholds(), *inner, *(-x for x in inner)]
