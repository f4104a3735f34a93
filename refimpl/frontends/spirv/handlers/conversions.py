"""Casts, conversions and packing."""

import operator
from collections.abc import Sequence
from functools import cache, partial, reduce

import numpy as np

from refimpl.arithmetic import Rounding, widen
from refimpl.bits import Array
from refimpl.frontends.spirv.binary import Decoration, Mode
from refimpl.frontends.spirv.builder import SpirvBuilder
from refimpl.frontends.spirv.handlers.floats import copysign, fmax, fmin
from refimpl.frontends.spirv.handlers.integers import imax, imin
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.expression import Expr, auxiliary, undefined_if, where
from refimpl.ir.routine import HALF, SINGLE, DType, unsigned

ROUNDINGS: tuple[Rounding, ...] = ("rte", "rtz", "rtp", "rtn")
_TO_WHOLE = dict(zip(ROUNDINGS, (np.rint, np.trunc, np.ceil, np.floor), strict=True))


def _rounding(inst: Decoded, default: Rounding) -> Rounding:
    mode = inst.decoration(Decoration.ROUNDING)
    if mode is not None:
        return ROUNDINGS[mode[0]]
    truncates = inst.build.controls.has(Mode.RoundingModeRTZ, 8 * inst.type.scalar.itemsize)
    return "rtz" if truncates else default


@handles("FConvert")
def _float_to_float(inst: Decoded) -> Results:
    dtype, rounding, sources = inst.result("f"), _rounding(inst, "rte"), inst.vector(0, "f")
    if inst.build.is_shader and HALF in (dtype, sources[0].dtype):
        return [_half_conversion(inst.build, x, dtype, rounding) for x in sources]
    return [x.convert(dtype, rounding=rounding) for x in sources]


def _half_conversion(build: SpirvBuilder, x: Expr, dtype: DType, rounding: Rounding) -> Expr:
    """This is how a shader loads and stores halves, so it flushes only if the shader asks."""
    return x.convert(dtype, rounding=rounding, flushes=bool(build.controls.flushes(16)))


@cache
@np.errstate(all="ignore")
def _convertible(source: DType, target: DType, rounding: Rounding) -> tuple[float, float]:
    """The least and the greatest float that round to an integer in range."""
    low, end = float(np.iinfo(target).min), float(np.iinfo(target).max + 1)
    near = np.add.outer([low, end], [-1, -0.5, 0]).astype(source)
    candidates: Array = widen(np.stack([near, *(np.nextafter(near, n * np.inf) for n in (-1, 1))]))
    whole = _TO_WHOLE[rounding](candidates)
    inside = candidates[(whole >= low) & (whole < end)]
    return float(inside.min()), float(inside.max())


def _float_to_integer(kind: str, inst: Decoded) -> Results:
    """Out of range always saturates. Without the decoration, that is only the usual value."""
    target, rounding = np.dtype(f"{kind}{inst.result('i').itemsize}"), _rounding(inst, "rtz")

    def is_outside(x: Expr) -> Expr:
        least, greatest = _convertible(x.dtype, target, rounding)
        return ~((x >= least) & (x <= greatest))

    def converted(x: Expr) -> Expr:
        result = x.convert(target, rounding=rounding).bits
        if inst.decoration(Decoration.SATURATED) is not None:
            return result
        what = "converting a float that is out of range to an integer"
        return undefined_if(result, what, is_outside, x)

    return [converted(x) for x in inst.vector(0, "f")]


def _from_integer(
    build: SpirvBuilder, n: Expr, kind: str, dtype: DType, rounding: Rounding = "rte"
) -> Expr:
    result = n.view(np.dtype(f"{kind}{n.dtype.itemsize}")).convert(dtype, rounding=rounding)
    return Expr(build, build.relaxed(result.register))


def _integer_to_float(kind: str, inst: Decoded) -> Results:
    dtype, rounding = inst.result("f"), _rounding(inst, "rte")
    return [_from_integer(inst.build, n, kind, dtype, rounding) for n in inst.vector(0, "i")]


def _integer_to_integer(source: str, target: str, inst: Decoded) -> Results:
    dtype, sources = inst.result("i"), inst.vector(0, "i", signed=source == "i")
    if source != target or inst.decoration(Decoration.SATURATED) is not None:
        want = np.iinfo(f"{target}{dtype.itemsize}")
        clip = auxiliary(lambda n: imin(imax(n, max(n.least, want.min)), min(n.most, want.max)))
        sources = list(map(clip, sources))
    return [n.resize(dtype) for n in sources]


handles("ConvertFToS")(partial(_float_to_integer, "i"))
handles("ConvertFToU")(partial(_float_to_integer, "u"))
handles("ConvertSToF")(partial(_integer_to_float, "i"))
handles("ConvertUToF")(partial(_integer_to_float, "u"))
handles("SConvert")(partial(_integer_to_integer, "i", "i"))
handles("UConvert")(partial(_integer_to_integer, "u", "u"))
handles("SatConvertSToU")(partial(_integer_to_integer, "i", "u"))
handles("SatConvertUToS")(partial(_integer_to_integer, "u", "i"))


@handles("QuantizeToF16")
def _quantize(inst: Decoded) -> Results:
    def quantized(x: Expr) -> Expr:
        half = x.convert(HALF, flushes=False)
        return where(abs(half) < 2.0**-14, copysign(0, half), half).convert(x.dtype, flushes=False)

    return [quantized(x) for x in inst.vector(0, "f")]


def _recut(sources: Sequence[Expr], dtype: DType) -> list[Expr]:
    """The same bits as scalars of another size, the first in the lowest place."""
    have, want, cut = sources[0].width, 8 * dtype.itemsize, unsigned(dtype.itemsize)
    if have > want:
        shifts = range(0, have, want)
        sources = [(x.bits >> n if n else x.bits).resize(cut) for x in sources for n in shifts]
    elif have < want:
        count = want // have
        parts = [x.bits.resize(cut) for x in sources]
        parts = [x << n % count * have if n % count else x for n, x in enumerate(parts)]
        sources = [reduce(operator.or_, parts[n : n + count]) for n in range(0, len(parts), count)]
    return [x.view(dtype) for x in sources]


@handles("Bitcast gl:PackDouble2x32 gl:UnpackDouble2x32")
def _bitcast(inst: Decoded) -> Results:
    if inst.operand(0).type.kind == "pointer":
        inst.symbols.uncast[inst.id] = inst.symbols.pointee(inst.operand(0))
    return _recut(inst.vector(0, "if"), inst.type.scalar)


@handles("gl:PackHalf2x16")
def _pack_half(inst: Decoded) -> Results:
    return _recut([x.convert(HALF, flushes=False) for x in inst.vector(0, "f")], inst.type.scalar)


@handles("gl:UnpackHalf2x16")
def _unpack_half(inst: Decoded) -> Results:
    halves = _recut(inst.vector(0, "if"), HALF)
    return [_half_conversion(inst.build, x, SINGLE, "rte") for x in halves]


def _pack_normalized(field: DType, inst: Decoded) -> Results:
    least, scale = -1 if field.kind == "i" else 0, np.iinfo(field).max
    fields = [(fmin(fmax(x, least), 1) * scale).convert(field) for x in inst.vector(0, "f")]
    return _recut(fields, inst.type.scalar)


def _unpack_normalized(field: DType, inst: Decoded) -> Results:
    parts = _recut(inst.vector(0, "if"), unsigned(field.itemsize))
    scaled = (_from_integer(inst.build, n, field.kind, SINGLE) / np.iinfo(field).max for n in parts)
    return [fmax(x, -1) if field.kind == "i" else x for x in scaled]


_FIELDS = {"Snorm4x8": "i1", "Unorm4x8": "u1", "Snorm2x16": "i2", "Unorm2x16": "u2"}
for _name, _field in _FIELDS.items():
    handles(f"gl:Pack{_name}")(partial(_pack_normalized, np.dtype(_field)))
    handles(f"gl:Unpack{_name}")(partial(_unpack_normalized, np.dtype(_field)))
