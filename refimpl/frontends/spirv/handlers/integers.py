"""Integers and booleans. Registers are unsigned; an instruction that needs a sign takes a view."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from refimpl.frontends.spirv.binary import Malformed
from refimpl.frontends.spirv.handlers.registry import Scalar, handles, per_component
from refimpl.frontends.spirv.scope import Call
from refimpl.ir.builder import Builder, signed
from refimpl.ir.code import BOOL, U32, U64, Register

Lanes = Callable[..., Any]


def _width(n: Any) -> int:
    return int(8 * n.itemsize)


def _with_sign(function: Lanes) -> Lanes:
    def viewed(*operands: Any) -> Any:
        result = function(*map(signed, operands))
        return result if result.dtype == BOOL else result.view(operands[0].dtype)

    return viewed


def _closed(function: Lanes, kinds: str = "u") -> Scalar:
    """Operands and result all of one type."""

    def scalar(build: Builder, *operands: Register) -> Register:
        name = getattr(function, "__name__", "")
        return build.pure(function, build.alike(kinds, *operands), *operands, name=name)

    return scalar


def _define(names: str, arity: int, function: Lanes) -> None:
    """A name with "{}" stands for both its signed and its unsigned form."""
    for name in names.split():
        letters = "su" if name.startswith("cl:") else "SU"
        if "{}" in name:
            per_component(name.format(letters[0]), arity)(_closed(_with_sign(function)))
        per_component(name.format(letters[1]), arity)(_closed(function))


def _exactly(function: Lanes, *, saturate: bool = False) -> Lanes:
    """`function` on integers too wide to overflow, then wrapped or saturated."""

    def wide(*operands: Any) -> Any:
        dtype = operands[0].dtype
        roomy = np.int64 if dtype.itemsize < 4 or dtype == np.int32 else object
        lanes = np.broadcast_arrays(*operands)
        result = function(*(lane.reshape(-1).astype(roomy) for lane in lanes))
        if saturate:
            result = np.clip(result, np.iinfo(dtype).min, np.iinfo(dtype).max)
        return result.astype(dtype).reshape(lanes[0].shape)

    return wide


def _multiply_high(a: Any, b: Any) -> Any:
    if a.itemsize < 8:
        roomy = f"{a.dtype.kind}8"
        return ((a.astype(roomy) * b.astype(roomy)) >> _width(a)).astype(a.dtype)
    return _exactly(lambda x, y: x * y >> 64)(a, b)


def _truncating_divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _bit_length(n: Any) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        if shift < _width(n):
            n = n | (n >> shift)
    return np.bitwise_count(n).astype(n.dtype)


def _trailing_zeros(n: Any) -> Any:
    return np.bitwise_count(~n & (n - 1)).astype(n.dtype)


def _reversed(n: Any) -> Any:
    return reduce(np.bitwise_or, (((n >> k) & 1) << (_width(n) - 1 - k) for k in range(_width(n))))


def _rotated(n: Any, count: Any) -> Any:
    return (n << (count % _width(n))) | (n >> (-count % _width(n)))


def _low_24(n: Any) -> Any:
    return n << 8 >> 8


_define("IAdd", 2, np.add)
_define("ISub", 2, np.subtract)
_define("IMul", 2, np.multiply)
_define("SNegate", 1, np.negative)
_define("Not", 1, np.invert)
_define("BitwiseAnd", 2, np.bitwise_and)
_define("BitwiseOr", 2, np.bitwise_or)
_define("BitwiseXor", 2, np.bitwise_xor)
_define("BitReverse", 1, _reversed)
_define("gl:SAbs cl:s_abs", 1, _with_sign(np.abs))
_define("cl:u_abs", 1, np.positive)
_define("gl:SSign", 1, _with_sign(np.sign))
_define("gl:{}Min cl:{}_min", 2, np.minimum)
_define("gl:{}Max cl:{}_max", 2, np.maximum)
_define("gl:FindILsb", 1, lambda n: np.where(n == 0, ~n, _trailing_zeros(n)))
_define("gl:FindUMsb", 1, lambda n: _bit_length(n) - 1)
_define("gl:FindSMsb", 1, lambda n: _bit_length(np.where(signed(n) < 0, ~n, n)) - 1)
_define("cl:clz", 1, lambda n: _width(n) - _bit_length(n))
_define("cl:ctz", 1, _trailing_zeros)
_define("cl:popcount", 1, lambda n: np.bitwise_count(n).astype(n.dtype))
_define("cl:rotate", 2, _rotated)
_define("cl:{}_abs_diff", 2, lambda a, b: np.maximum(a, b) - np.minimum(a, b))
_define("cl:{}_hadd", 2, lambda a, b: (a >> 1) + (b >> 1) + (a & b & 1))
_define("cl:{}_rhadd", 2, lambda a, b: (a >> 1) + (b >> 1) + ((a | b) & 1))
_define("cl:{}_add_sat", 2, _exactly(np.add, saturate=True))
_define("cl:{}_sub_sat", 2, _exactly(np.subtract, saturate=True))
_define("cl:{}_mad_sat", 3, _exactly(lambda a, b, c: a * b + c, saturate=True))
_define("cl:{}_mul_hi", 2, _multiply_high)
_define("cl:{}_mad_hi", 3, lambda a, b, c: _multiply_high(a, b) + c)
_define("cl:{}_mul24", 2, lambda a, b: _low_24(a) * _low_24(b))
_define("cl:{}_mad24", 3, lambda a, b, c: _low_24(a) * _low_24(b) + c)

per_component("LogicalNot", 1)(_closed(np.logical_not, "b"))
per_component("LogicalAnd", 2)(_closed(np.bitwise_and, "b"))
per_component("LogicalOr", 2)(_closed(np.bitwise_or, "b"))
per_component("LogicalEqual", 2)(_closed(np.equal, "b"))
per_component("LogicalNotEqual", 2)(_closed(np.not_equal, "b"))


def _clamp(typed: Callable[[Lanes], Lanes], build: Builder, *operands: Register) -> Register:
    result = _closed(typed(lambda n, low, high: np.minimum(np.maximum(n, low), high)))(
        build, *operands
    )
    what = "clamp(x, lo, hi) for lo > hi"
    return build.undefined_if(result, what, typed(np.greater), *operands[1:])


per_component("gl:SClamp cl:s_clamp", 3)(partial(_clamp, _with_sign))
per_component("gl:UClamp cl:u_clamp", 3)(partial(_clamp, lambda function: function))


def _across(function: Lanes, call: Call) -> Sequence[Register]:
    first, *rest = call.operand(0).registers
    return [reduce(partial(_closed(function, "b"), call.build), rest, first)]


handles("Any")(partial(_across, np.bitwise_or))
handles("All")(partial(_across, np.bitwise_and))


def _compare(function: Lanes, build: Builder, a: Register, b: Register) -> Register:
    build.alike("u", a, b)
    return build.pure(function, BOOL, a, b, name="compare")


per_component("IEqual PtrEqual", 2)(partial(_compare, np.equal))
per_component("INotEqual PtrNotEqual", 2)(partial(_compare, np.not_equal))
for _name, _relation in {
    "LessThan": np.less,
    "LessThanEqual": np.less_equal,
    "GreaterThan": np.greater,
    "GreaterThanEqual": np.greater_equal,
}.items():
    per_component(f"U{_name}", 2)(partial(_compare, _relation))
    per_component(f"S{_name}", 2)(partial(_compare, _with_sign(_relation)))


def _divide(function: Lanes, build: Builder, a: Register, b: Register) -> Register:
    dtype = build.alike("u", a, b)
    result = build.pure(function, dtype, a, b)
    if not build.is_shader:
        # OpenCL C promises some value and no trap, so only using that value is a fault.
        return build.undefined_if(result, "dividing by zero", lambda b: b == 0, b, is_fault=True)
    by_zero = build.pure(np.equal, BOOL, b, build.like(b, 0))
    build.check(by_zero, "division-by-zero", "divides an integer by zero")
    return result


def _overflows(a: Any, b: Any) -> Any:
    return (signed(a) == np.iinfo(signed(a).dtype).min) & (signed(b) == -1)


def _signed_divide(function: Lanes, build: Builder, a: Register, b: Register) -> Register:
    result = _divide(_with_sign(function), build, a, b)
    if build.is_shader and function is not _truncating_divide:
        what = "a % b for a negative a or b"
        return build.undefined_if(result, what, lambda a, b: signed(a | b) < 0, a, b)
    return build.undefined_if(result, "dividing the least integer by -1", _overflows, a, b)


per_component("UDiv", 2)(partial(_divide, np.floor_divide))
per_component("UMod", 2)(partial(_divide, np.remainder))
per_component("SDiv", 2)(partial(_signed_divide, _truncating_divide))
per_component("SRem", 2)(partial(_signed_divide, np.fmod))
per_component("SMod", 2)(partial(_signed_divide, np.remainder))


def _shift(function: Lanes, build: Builder, n: Register, count: Register) -> Register:
    """SPIR-V leaves a count beyond the width undefined. OpenCL C and most hardware wrap it."""
    dtype = build.alike("u", n)
    width, wrapped = 8 * dtype.itemsize, build.resize(count, dtype)
    wrapped = build.pure(np.bitwise_and, dtype, wrapped, build.like(wrapped, width - 1))
    result = build.pure(function, dtype, n, wrapped)
    if not build.is_shader:
        return result
    what = f"a shift by less than 0 or more than {width - 1}"
    return build.undefined_if(result, what, lambda count: count >= width, count)


per_component("ShiftLeftLogical", 2)(partial(_shift, np.left_shift))
per_component("ShiftRightLogical", 2)(partial(_shift, np.right_shift))
per_component("ShiftRightArithmetic", 2)(partial(_shift, _with_sign(np.right_shift)))


@handles("BitCount")
def _bit_count(call: Call) -> Sequence[Register]:
    build, dtype, sources = call.build, call.type.scalar, call.operand(0).registers
    build.alike("u", *sources)
    return [build.pure(lambda n: np.bitwise_count(n).astype(dtype), dtype, n) for n in sources]


def _field(function: Lanes, build: Builder, *operands: Register) -> Register:
    *values, offset, count = operands
    dtype = build.alike("u", *values)
    result = build.pure(
        function, dtype, *values, build.resize(offset, dtype), build.resize(count, dtype)
    )

    def is_outside(offset: Any, count: Any) -> Any:
        return offset.astype(np.float64) + count > 8 * dtype.itemsize

    return build.undefined_if(result, "a bit field outside its integer", is_outside, offset, count)


def _inserted(base: Any, field: Any, offset: Any, count: Any) -> Any:
    mask = ~(~np.zeros_like(base) << count) << offset
    return (base & ~mask) | ((field << offset) & mask)


def _extracted(base: Any, offset: Any, count: Any) -> Any:
    return (base << (_width(base) - offset - count) >> (_width(base) - count)) * (count != 0)


per_component("BitFieldInsert", 4)(partial(_field, _inserted))
per_component("BitFieldUExtract", 3)(partial(_field, _extracted))
per_component("BitFieldSExtract", 3)(partial(_field, _with_sign(_extracted)))


def _pair(low: Lanes, high: Lanes, call: Call) -> Sequence[Register]:
    """The instructions whose result is a struct of two."""
    pairs = call.components(2)
    return [_closed(part)(call.build, *pair) for part in (low, high) for pair in pairs]


handles("IAddCarry")(partial(_pair, np.add, lambda a, b: (a + b < a).astype(a.dtype)))
handles("ISubBorrow")(partial(_pair, np.subtract, lambda a, b: (a < b).astype(a.dtype)))
handles("UMulExtended")(partial(_pair, np.multiply, _multiply_high))
handles("SMulExtended")(partial(_pair, np.multiply, _with_sign(_multiply_high)))


@per_component("cl:u_upsample cl:s_upsample", 2)
def _upsample(build: Builder, high: Register, low: Register) -> Register:
    size = build.alike("u", high, low).itemsize
    dtype = {1: np.dtype(np.uint16), 2: U32, 4: U64}.get(size)
    if dtype is None:
        raise Malformed("there is no integer of 128 bits")
    return build.pure(lambda a, b: a.astype(dtype) << 8 * size | b, dtype, high, low)


@per_component("cl:bitselect", 3)
def _bit_select(build: Builder, a: Register, b: Register, mask: Register) -> Register:
    dtype = build.alike("uf", a, b, mask)
    a, b, mask = map(build.bits, (a, b, mask))
    both, either = _closed(np.bitwise_and), _closed(np.bitwise_or)
    rest = _closed(np.invert)(build, mask)
    return build.view(either(build, both(build, a, rest), both(build, b, mask)), dtype)


@handles("cl:select")
def _select(call: Call) -> Sequence[Register]:
    """A vector's mask chooses by its top bit, a scalar's by being other than zero."""
    build = call.build
    test = _with_sign(np.less) if call.type.kind == "vector" else np.not_equal
    return [
        build.select(_compare(test, build, mask, build.like(mask, 0)), b, a)
        for a, b, mask in call.components(3)
    ]
