"""Casts, conversions and packing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, Rounding
from refimpl.spirv.binary import Decoration, Malformed
from refimpl.spirv.builder import Builder, signed
from refimpl.spirv.handlers.registry import handles, per_component
from refimpl.spirv.ir import DType, Kind, Register, unsigned
from refimpl.spirv.scope import Call

ROUNDINGS: tuple[Rounding, ...] = ("rte", "rtz", "rtp", "rtn")
HALF: DType = np.dtype(np.float16)
SINGLE: DType = np.dtype(np.float32)

_PLAIN = Arithmetic()


def _rounding(call: Call, default: Rounding) -> Rounding:
    mode = call.decoration(Decoration.ROUNDING)
    return default if mode is None else ROUNDINGS[mode[0]]


def _result(call: Call, kind: str) -> DType:
    if call.type.scalar.kind != kind:
        raise Malformed("its result has the wrong type")
    return call.type.scalar


def moved(build: Builder, source: Register, dtype: DType, rounding: Rounding = "rte") -> Register:
    """A float on its way to or from half storage, which never flushes."""
    build.alike("f", source)
    if dtype.kind != "f":
        raise Malformed("its result is not a float")
    return build.emit(
        Kind.BUILTIN,
        dtype,
        source,
        name="convert",
        function=lambda setting, x: _PLAIN.convert(x, dtype, rounding),
    )


@handles("FConvert")
def _float_to_float(call: Call) -> Sequence[Register]:
    dtype, rounding = _result(call, "f"), _rounding(call, "rte")
    sources = call.operand(0).registers
    if call.scope.module.is_shader and HALF in (dtype, call.operand(0).type.scalar):
        # This is how a shader loads and stores halves.
        return [moved(call.build, x, dtype, rounding) for x in sources]
    return [call.build.rounded("convert", x, dtype, dtype, rounding) for x in sources]


def _float_to_integer(call: Call, *, kind: str) -> Sequence[Register]:
    """Out of range always saturates. Without the decoration it is undefined, but no fault."""
    build, dtype = call.build, _result(call, "u")
    target = np.dtype(f"{kind}{dtype.itemsize}")
    return [
        build.view(build.rounded("to_int", x, target, target, _rounding(call, "rtz")), dtype)
        for x in call.operand(0).registers
    ]


def _from_integer(
    build: Builder, source: Register, kind: str, dtype: DType, rounding: Rounding = "rte"
) -> Register:
    source = build.view(source, np.dtype(f"{kind}{build.alike('u', source).itemsize}"))
    return build.rounded("from_int", source, dtype, dtype, rounding)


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
    half = moved(build, x, HALF)
    tiny = build.fp("lt", build.fp("abs", half), build.like(half, 2.0**-14))
    zero = build.fp("copysign", build.like(half, 0), half)
    return moved(build, build.select(tiny, zero, half), build.dtype(x))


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
    halves = [moved(call.build, x, HALF) for x in call.operand(0).registers]
    return recut(call.build, halves, call.type.scalar)


@handles("gl:UnpackHalf2x16")
def _unpack_half(call: Call) -> Sequence[Register]:
    return [moved(call.build, x, SINGLE) for x in recut(call.build, [call.scalar(0)], HALF)]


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
