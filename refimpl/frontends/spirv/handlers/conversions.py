"""Casts, conversions and packing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from refimpl.arithmetic import Rounding, widen
from refimpl.frontends.spirv.binary import Decoration, Malformed, Mode
from refimpl.frontends.spirv.handlers.registry import handles, per_component
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import Builder, signed
from refimpl.ir.code import HALF, SINGLE, DType, Register, unsigned

ROUNDINGS: tuple[Rounding, ...] = ("rte", "rtz", "rtp", "rtn")
_TO_WHOLE = dict(zip(ROUNDINGS, (np.rint, np.trunc, np.ceil, np.floor), strict=True))


def _rounding(call: Call, default: Rounding) -> Rounding:
    mode = call.decoration(Decoration.ROUNDING)
    if mode is not None:
        return ROUNDINGS[mode[0]]
    return (
        "rtz"
        if call.build.controls.has(Mode.RoundingModeRTZ, 8 * call.type.scalar.itemsize)
        else default
    )


def _result(call: Call, kind: str) -> DType:
    if call.type.scalar.kind != kind:
        raise Malformed("its result has the wrong type")
    return call.type.scalar


@handles("FConvert")
def _float_to_float(call: Call) -> Sequence[Register]:
    dtype, rounding = _result(call, "f"), _rounding(call, "rte")
    sources = call.operand(0).registers
    if call.build.is_shader and HALF in (dtype, call.operand(0).type.scalar):
        return [_half_conversion(call.build, x, dtype, rounding) for x in sources]
    return [call.build.rounded("convert", x, dtype, dtype, rounding) for x in sources]


def _half_conversion(
    build: Builder, x: Register, dtype: DType, rounding: Rounding = "rte"
) -> Register:
    """This is how a shader loads and stores halves, so it flushes only if the shader asks."""
    if build.controls.flushes(16):
        return build.rounded("convert", x, dtype, dtype, rounding)
    return build.moved(x, dtype, rounding)


def _float_to_integer(call: Call, *, kind: str) -> Sequence[Register]:
    """Out of range always saturates. Without the decoration, that is only the usual value."""
    build, dtype = call.build, _result(call, "u")
    target = np.dtype(f"{kind}{dtype.itemsize}")
    rounding, limits = _rounding(call, "rtz"), np.iinfo(target)

    def is_outside(x: Any) -> Any:
        whole = _TO_WHOLE[rounding](widen(x))
        return ~((whole >= float(limits.min)) & (whole < float(limits.max + 1)))

    results = []
    for x in call.operand(0).registers:
        result = build.view(build.rounded("to_int", x, target, target, rounding), dtype)
        if call.decoration(Decoration.SATURATED) is None:
            what = "converting a float that is out of range to an integer"
            result = build.undefined_if(result, what, is_outside, x)
        results.append(result)
    return results


def _from_integer(
    build: Builder, source: Register, kind: str, dtype: DType, rounding: Rounding = "rte"
) -> Register:
    source = build.view(source, np.dtype(f"{kind}{build.alike('u', source).itemsize}"))
    return build.relaxed(build.rounded("from_int", source, dtype, dtype, rounding))


def _integer_to_float(call: Call, *, kind: str) -> Sequence[Register]:
    dtype, rounding = _result(call, "f"), _rounding(call, "rte")
    return [_from_integer(call.build, n, kind, dtype, rounding) for n in call.operand(0).registers]


def _integer_to_integer(call: Call, *, source: str, target: str) -> Sequence[Register]:
    build, dtype, sources = call.build, _result(call, "u"), call.operand(0).registers
    if source == target and call.decoration(Decoration.SATURATED) is None:
        return [build.resize(n, dtype, extend_sign=source == "i") for n in sources]
    have = np.iinfo(f"{source}{build.alike('u', *sources).itemsize}")
    want = np.iinfo(f"{target}{dtype.itemsize}")
    low, high = max(have.min, want.min), min(have.max, want.max)

    def saturate(n: Any) -> Any:
        return np.clip(signed(n) if source == "i" else n, low, high).astype(dtype)

    return [build.pure(saturate, dtype, n) for n in sources]


handles("ConvertFToS")(partial(_float_to_integer, kind="i"))
handles("ConvertFToU")(partial(_float_to_integer, kind="u"))
handles("ConvertSToF")(partial(_integer_to_float, kind="i"))
handles("ConvertUToF")(partial(_integer_to_float, kind="u"))
handles("SConvert")(partial(_integer_to_integer, source="i", target="i"))
handles("UConvert")(partial(_integer_to_integer, source="u", target="u"))
handles("SatConvertSToU")(partial(_integer_to_integer, source="i", target="u"))
handles("SatConvertUToS")(partial(_integer_to_integer, source="u", target="i"))


@per_component("QuantizeToF16", 1)
def _quantize(build: Builder, x: Register) -> Register:
    half = build.moved(x, HALF)
    tiny = build.fp("lt", build.fp("abs", half), build.like(half, 2.0**-14))
    zero = build.fp("copysign", build.like(half, 0), half)
    return build.moved(build.select(tiny, zero, half), build.dtype(x))


def recut(build: Builder, sources: Sequence[Register], dtype: DType) -> list[Register]:
    """The same bits as scalars of another size, the first in the lowest place."""
    have, want = 8 * build.alike("uf", *sources).itemsize, 8 * dtype.itemsize
    if have == want:
        return [build.view(source, dtype) for source in sources]
    narrow, parts = unsigned(dtype.itemsize), [build.bits(source) for source in sources]
    results = []
    if have > want:
        for part in parts:
            for shift in range(0, have, want):
                piece = build.pure(np.right_shift, build.dtype(part), part, build.like(part, shift))
                results.append(build.resize(piece, narrow))
    else:
        for start in range(0, len(parts), want // have):
            whole = build.code.constant(0, narrow)
            for place in range(want // have):
                piece = build.resize(parts[start + place], narrow)
                piece = build.pure(np.left_shift, narrow, piece, build.like(piece, place * have))
                whole = build.pure(np.bitwise_or, narrow, whole, piece)
            results.append(whole)
    return [build.view(result, dtype) for result in results]


@handles("Bitcast gl:PackDouble2x32 gl:UnpackDouble2x32")
def _bitcast(call: Call) -> Sequence[Register]:
    source = call.operand(0)
    if source.type.kind == "pointer":
        call.scope.uncast[call.id] = call.scope.pointee(source)
    return recut(call.build, source.registers, call.type.scalar)


@handles("gl:PackHalf2x16")
def _pack_half(call: Call) -> Sequence[Register]:
    halves = [call.build.moved(x, HALF) for x in call.operand(0).registers]
    return recut(call.build, halves, call.type.scalar)


@handles("gl:UnpackHalf2x16")
def _unpack_half(call: Call) -> Sequence[Register]:
    halves = recut(call.build, [call.scalar(0)], HALF)
    return [_half_conversion(call.build, x, SINGLE) for x in halves]


def _pack_normalized(call: Call, *, field: DType) -> Sequence[Register]:
    build, fields = call.build, []
    for x in call.operand(0).registers:
        x = build.fp("max", x, build.like(x, -1 if field.kind == "i" else 0))
        x = build.fp("min", x, build.like(x, 1))
        x = build.fp("mul", x, build.like(x, np.iinfo(field).max))
        fields.append(build.bits(build.rounded("to_int", x, field, field, "rte")))
    return recut(build, fields, call.type.scalar)


def _unpack_normalized(call: Call, *, field: DType) -> Sequence[Register]:
    build, results = call.build, []
    for part in recut(build, [call.scalar(0)], unsigned(field.itemsize)):
        x = _from_integer(build, part, field.kind, SINGLE)
        x = build.fp("div", x, build.like(x, np.iinfo(field).max))
        results.append(build.fp("max", x, build.like(x, -1)) if field.kind == "i" else x)
    return results


for _name, _field in {
    "Snorm4x8": "i1",
    "Unorm4x8": "u1",
    "Snorm2x16": "i2",
    "Unorm2x16": "u2",
}.items():
    handles(f"gl:Pack{_name}")(partial(_pack_normalized, field=np.dtype(_field)))
    handles(f"gl:Unpack{_name}")(partial(_unpack_normalized, field=np.dtype(_field)))
