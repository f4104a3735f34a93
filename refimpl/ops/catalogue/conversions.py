"""From one type to another: casts, and ONNX's linear quantisation."""

import math
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import TO_WHOLE, narrow, odd_product, odd_quotient, odd_sum, widen
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F8E4M3, F8E5M2, F32, F64, INTEGERS, NUMBERS, Format
from refimpl.ops.catalogue.shorthand import rounded_to_odd
from refimpl.ops.op import Op
from refimpl.ops.parameters import Parameter, Usage

_LINEAR = (Parameter("scale"), Parameter("zero_point", kind=int))
_SHARED: dict[str, Any] = {"is_conversion": True, "margin": 0.0, "turning_points": ()}


def _cast(usage: Usage) -> dict[str, Any]:
    params: dict[str, Any] = dict(usage.params)
    fmt, rounding, saturate = usage.output, params["rounding"], params["saturate"]
    # A rounding toward zero stops at the largest float, however far the value lies beyond it.
    low = fmt.lowest if fmt.is_float and rounding in ("rtz", "rtp") else -math.inf
    high = fmt.largest if fmt.is_float and rounding in ("rtz", "rtn") else math.inf

    def value(x: Array) -> Array:
        if saturate:
            return np.asarray(np.clip(x, fmt.lowest, fmt.largest))
        return x.copy() if rounding == "rte" else np.where(np.isinf(x), x, np.clip(x, low, high))

    def result(x: Array) -> Array:
        if fmt.is_float:
            return widen(narrow(value(x), fmt, rounding))
        return np.asarray(TO_WHOLE[rounding](value(x)))

    ends = (fmt.lowest, fmt.largest) if saturate else (-math.inf, math.inf)
    return {"estimate": value, "rounding": None if rounding == "rte" else result, "range": ends}


def _scale_and_zero(usage: Usage, quantised: Format) -> tuple[Any, Any]:
    (_, scale), (_, zero) = usage.params
    assert isinstance(scale, float) and isinstance(zero, int)
    if scale == 0 or math.isinf(scale):
        raise InputError(f"the parameter scale must be finite and not 0, but it rounds to {scale}")
    if not quantised.lowest <= zero <= quantised.largest:
        raise InputError(
            f"the parameter zero_point is {zero}, but {quantised} holds only "
            f"{quantised.lowest:.10g} to {quantised.largest:.10g}"
        )
    return np.float64(scale), np.float64(zero)


def _quantize(usage: Usage) -> dict[str, Any]:
    fmt, compute = usage.output, usage.compute if usage.compute.size > 1 else F32
    scale, zero = _scale_and_zero(usage, fmt)

    def quotient(x: Array) -> Array:
        return x / scale if compute is F64 else widen(narrow(odd_quotient(x, scale), compute))

    def shifted(steps: Array) -> Array:
        return np.asarray(np.clip(odd_sum(steps, zero) if zero else steps, fmt.lowest, fmt.largest))

    # The quotient is rounded first: with an odd zero point, the sum's ties go the other way.
    whole = None if fmt.is_float else lambda x: shifted(np.rint(quotient(x)))
    ends = sorted(float((end - zero) * scale) for end in (fmt.lowest - 2, fmt.largest + 2))
    return {
        "estimate": lambda x: shifted(quotient(x)),
        "rounding": whole,
        "range": (fmt.lowest, fmt.largest),
        "focus": ((ends[0], ends[1]),),
    }


def _dequantize(usage: Usage) -> dict[str, Any]:
    scale, zero = _scale_and_zero(usage, usage.storage)
    fmt = usage.storage
    ends = (-math.inf, math.inf) if fmt.has_infinity else (fmt.lowest, fmt.largest)
    return {
        "range": tuple(sorted(float((end - zero) * scale) for end in ends)),
        "estimate": lambda x: odd_product(x - zero, scale),
        "precise": lambda x: rounded_to_odd("mul")(x - float(zero), float(scale)),
    }


ENTRIES = (
    Op(
        name="cast",
        summary="x in the output type",
        types=NUMBERS,
        params=(Parameter("rounding", "rte", tuple(TO_WHOLE)), Parameter("saturate", False, bool)),
        specialise=_cast,
        signs_zeros=True,
        **_SHARED,
    ),
    Op(
        name="quantize",
        summary="saturate(rte(x / scale) + zero_point)",
        params=_LINEAR,
        specialise=_quantize,
        **_SHARED,
    ),
    Op(
        name="dequantize",
        summary="(x - zero_point) * scale",
        types=(*INTEGERS, F8E4M3, F8E5M2),
        result=F32,
        params=_LINEAR,
        specialise=_dequantize,
        **_SHARED,
    ),
)
