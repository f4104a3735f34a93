"""The `Arithmetic`: the choices that a device makes below the source."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np

from refimpl.arithmetic import lanes, special
from refimpl.arithmetic.fused import fused_multiply_add
from refimpl.arithmetic.rounding import (
    TO_WHOLE,
    Rounding,
    narrow,
    redirect,
    ties_away,
    to_odd,
    two_sum,
    widen,
)
from refimpl.bits import Array, as_uint, native
from refimpl.errors import InputError, unknown
from refimpl.float_mode import in_default_mode
from refimpl.formats import F32, F64, FLOATS, Format, find_format, get_format
from refimpl.tensors import is_tensor, plain_type_name

Operand: TypeAlias = Array | np.generic | float
ArrayFunction: TypeAlias = Callable[..., Array]
_P = ParamSpec("_P")
_R = TypeVar("_R")

SETTINGS = {
    "mad": ("fused", "unfused"),
    "subnormals": ("keep", "flush"),
    "divide": ("exact", "reciprocal"),
}

# Building a union for every `isinstance` would cost as much as a small operation.
_ARRAYS = (np.ndarray, np.generic)
_NUMBERS = (float, int)
_FLOAT_NAMES = ", ".join(fmt.name for fmt in FLOATS)


def _operands(values: tuple[Operand, ...]) -> tuple[Format, list[Array]]:
    """The operands' one format, and the operands as native arrays of it."""
    fmt = None
    for value in values:
        if isinstance(value, _ARRAYS):
            own = find_format(value.dtype) or find_format(value.dtype.newbyteorder("="))
            if own is None or not own.is_float:
                raise InputError(f"an Arithmetic takes {_FLOAT_NAMES}, not {value.dtype}")
            if fmt is not None and own is not fmt:
                raise InputError(f"operands are {fmt} and {own}; convert one of them first")
            fmt = own
        elif not isinstance(value, _NUMBERS):
            if is_tensor(value):
                return _operands(tuple(native(x) if x is value else x for x in values))
            raise InputError(f"operands are NumPy arrays or numbers, not {type(value).__name__}")
    fmt = fmt or F32
    return fmt, [
        native(value) if isinstance(value, _ARRAYS) else constant(value, fmt) for value in values
    ]


def constant(value: float, fmt: Format) -> Array:
    if fmt.size <= 2:
        return narrow(np.asarray(value, np.float64), fmt)
    return np.asarray(value, fmt.dtype)


def _elementwise(kernel: ArrayFunction, arrays: list[Array]) -> Array:
    """Run a kernel that wants small 1-D arrays (and 0-D constants) on anything that broadcasts."""
    shapes = {array.shape for array in arrays if array.ndim}
    if len(shapes) == 1:
        (shape,) = shapes
        if len(shape) == 1 and 0 < shape[0] <= 2 * lanes.BLOCK:
            return kernel(*arrays)
    try:
        spread = np.broadcast_arrays(*arrays)
    except ValueError:
        raise InputError(f"operands of shapes {sorted(shapes)} do not broadcast") from None
    if spread[0].size == 0:
        sample = kernel(*(np.ones(1, array.dtype) for array in arrays))
        return np.empty(spread[0].shape, sample.dtype)
    return lanes.map_blocks(kernel, *spread)


def _once(function: ArrayFunction) -> ArrayFunction:
    """An IEEE operation in any format. Up to 16 bits, rounding by way of float64 is harmless."""

    def kernel(fmt: Format, *arrays: Array) -> Array:
        if fmt.size <= 2:
            return narrow(function(*map(widen, arrays)), fmt)
        return function(*arrays)

    return kernel


def _extreme(a: Array, b: Array, *, greatest: bool) -> Array:
    b_is_less = (b < a) | ((a == b) & np.signbit(b))
    return np.where(np.isnan(a) | (~np.isnan(b) & (b_is_less != greatest)), b, a)


# Each operation that rounds: its kernel, and its exact value if a tiny one can round to a normal.
_ROUNDED: dict[str, tuple[ArrayFunction, Callable[..., Fraction] | None]] = {
    "add": (_once(np.add), None),
    "sub": (_once(np.subtract), None),
    "mul": (_once(np.multiply), operator.mul),
    "div": (_once(np.divide), operator.truediv),
    "sqrt": (_once(np.sqrt), None),
    "fma": (fused_multiply_add, lambda a, b, c: a * b + c),
    "floor": (_once(np.floor), None),
    "ceil": (_once(np.ceil), None),
    "trunc": (_once(np.trunc), None),
    "round_even": (_once(np.rint), None),
    "round_away": (_once(ties_away), None),
    "min": (_once(partial(_extreme, greatest=False)), None),
    "max": (_once(partial(_extreme, greatest=True)), None),
}


def _quietly(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Whatever the caller has set, for NumPy's warnings or in the processor."""
    return in_default_mode(np.errstate(all="ignore")(method))


@dataclass(frozen=True, init=False, repr=False)
class Arithmetic:
    """IEEE 754 operations on arrays, with a device's choices fixed.

    Operands are arrays of one float type, in any shape, stride and byte order, and broadcast.
    A Python number is a constant, rounded to that type (f32 if there is no array). Results round
    to nearest even. An operation returns its first NaN operand, quieted, or else the positive
    default NaN; `abs`, `neg`, `copysign` and `select` only move bits, and never flush.
    """

    fuses: bool
    flushes: bool
    divides_by_reciprocal: bool

    def __init__(
        self,
        *,
        mad: Literal["fused", "unfused"] = "fused",
        subnormals: Literal["keep", "flush"] = "keep",
        divide: Literal["exact", "reciprocal"] = "exact",
    ) -> None:
        for name, value in (("mad", mad), ("subnormals", subnormals), ("divide", divide)):
            if value not in SETTINGS[name]:
                raise unknown(f"{name} setting", value, SETTINGS[name])
        object.__setattr__(self, "fuses", mad == "fused")
        object.__setattr__(self, "flushes", subnormals == "flush")
        object.__setattr__(self, "divides_by_reciprocal", divide == "reciprocal")

    def settings(self) -> dict[str, Any]:
        """The keyword arguments that build this arithmetic."""
        return {
            "mad": "fused" if self.fuses else "unfused",
            "subnormals": "flush" if self.flushes else "keep",
            "divide": "reciprocal" if self.divides_by_reciprocal else "exact",
        }

    def __repr__(self) -> str:
        return f"Arithmetic({', '.join(f'{k}={v!r}' for k, v in self.settings().items())})"

    def add(self, a: Operand, b: Operand) -> Array:
        return self._rounded("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Array:
        return self._rounded("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Array:
        return self._rounded("mul", a, b)

    def div(self, a: Operand, b: Operand) -> Array:
        """a / b, or a * round(1 / b) when dividing by reciprocal."""
        if self.divides_by_reciprocal:
            a, b = self._typed(a, b)
            return self.mul(a, self._rounded("div", 1.0, b))
        return self._rounded("div", a, b)

    def sqrt(self, a: Operand) -> Array:
        return self._rounded("sqrt", a)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Array:
        """a * b + c, always rounded once."""
        return self._rounded("fma", a, b, c)

    def mad(self, a: Operand, b: Operand, c: Operand) -> Array:
        """a * b + c, rounded once if fused and twice if not."""
        if self.fuses:
            return self.fma(a, b, c)
        if not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray):
            a, b, c = self._typed(a, b, c)
        return self.add(self.mul(a, b), c)

    def floor(self, a: Operand) -> Array:
        return self._rounded("floor", a)

    def ceil(self, a: Operand) -> Array:
        return self._rounded("ceil", a)

    def trunc(self, a: Operand) -> Array:
        return self._rounded("trunc", a)

    def round_even(self, a: Operand) -> Array:
        return self._rounded("round_even", a)

    def round_away(self, a: Operand) -> Array:
        return self._rounded("round_away", a)

    def min(self, a: Operand, b: Operand) -> Array:
        """The lesser, with -0 below +0. A NaN loses to a number."""
        return self._rounded("min", a, b)

    def max(self, a: Operand, b: Operand) -> Array:
        """The greater, with +0 above -0. A NaN loses to a number."""
        return self._rounded("max", a, b)

    def eq(self, a: Operand, b: Operand) -> Array:
        return self._compared("eq", a, b)

    def ne(self, a: Operand, b: Operand) -> Array:
        return self._compared("ne", a, b)

    def lt(self, a: Operand, b: Operand) -> Array:
        return self._compared("lt", a, b)

    def le(self, a: Operand, b: Operand) -> Array:
        return self._compared("le", a, b)

    def gt(self, a: Operand, b: Operand) -> Array:
        return self._compared("gt", a, b)

    def ge(self, a: Operand, b: Operand) -> Array:
        return self._compared("ge", a, b)

    @_quietly
    def abs(self, a: Operand) -> Array:
        fmt, (x,) = _operands((a,))
        return self._seen("abs", [x], fmt.from_bits(as_uint(x) & fmt.magnitude_mask))

    @_quietly
    def neg(self, a: Operand) -> Array:
        fmt, (x,) = _operands((a,))
        return self._seen("neg", [x], fmt.from_bits(as_uint(x) ^ fmt.sign_mask))

    @_quietly
    def copysign(self, magnitude: Operand, sign: Operand) -> Array:
        fmt, (a, b) = _operands((magnitude, sign))
        bits = (as_uint(a) & fmt.magnitude_mask) | (as_uint(b) & fmt.sign_mask)
        return self._seen("copysign", [a, b], fmt.from_bits(bits))

    def select(self, mask: Array, if_true: Operand, if_false: Operand) -> Array:
        """`mask ? if_true : if_false`, for two sides that are cheap to compute."""
        a, b = self._typed(if_true, if_false)
        mask = np.asarray(native(mask), bool)
        return self._seen("select", [mask, a, b], lanes.blend(mask, a, b))

    def branch(
        self, mask: Array, if_true: ArrayFunction, if_false: ArrayFunction, *operands: Array
    ) -> Array:
        """`mask ? if_true(*operands) : if_false(*operands)`, each on just its own lanes."""
        mask, flat = native(mask), (native(operand).reshape(-1) for operand in operands)
        return lanes.split(mask.reshape(-1), if_true, if_false, *flat).reshape(mask.shape)

    @_quietly
    def convert(self, a: Operand, dtype: Any, rounding: Rounding = "rte") -> Array:
        """A float in another float type. A NaN keeps its sign and the top of its payload."""
        target = _float_format(dtype, rounding)

        def kernel(x: Array) -> Array:
            wide = widen(special.flushed(x) if self.flushes else x)
            result = narrow(wide, target, rounding)
            if self.flushes:
                zero = target.from_bits(as_uint(result) & target.sign_mask)
                result = lanes.blend(np.abs(wide) < target.smallest_normal, zero, result)
            return special.settle_nans(result, [x])

        _, arrays = _operands((a,))
        return self._seen("convert", arrays, _elementwise(kernel, arrays))

    @_quietly
    def to_int(self, a: Operand, dtype: Any = np.int32, rounding: Rounding = "rtz") -> Array:
        """A float as an integer. Out of range saturates, and NaN gives 0."""
        dtype = _numpy_type(dtype)
        if dtype.kind not in "iu":
            raise InputError(f"to_int makes integers, not {dtype}")
        _check_rounding(rounding)
        limits = np.iinfo(dtype.char)

        def kernel(x: Array) -> Array:
            x = special.flushed(x) if self.flushes else x
            x = widen(x) if x.itemsize <= 2 else x
            if rounding != "rtz" or limits.min == 0:
                x = TO_WHOLE[rounding](x)
            if x.min() >= float(limits.min) and x.max() < float(limits.max + 1):
                return x.astype(dtype)
            above, below = x >= float(limits.max + 1), x < float(limits.min)
            result = np.where(above | below | np.isnan(x), 0, x).astype(dtype)
            result[above], result[below] = limits.max, limits.min
            return result

        _, arrays = _operands((a,))
        return self._seen("to_int", arrays, _elementwise(kernel, arrays))

    @_quietly
    def from_int(self, a: Array, dtype: Any, rounding: Rounding = "rte") -> Array:
        """An integer of any width as a float, rounded once."""
        target = _float_format(dtype, rounding)

        def kernel(n: Array) -> Array:
            if target is F32 and rounding == "rte" and n.itemsize <= 4:
                return n.astype(np.float32)
            if n.itemsize <= 4:
                wide = n.astype(np.float64)
            else:
                high = (n >> 32).astype(np.float64) * 2.0**32
                wide, residual = two_sum(high, (n & 0xFFFFFFFF).astype(np.float64))
                if target is F64:
                    return redirect(wide, residual, rounding)
                wide = to_odd(wide, residual)
            return special.settle_nans(narrow(wide, target, rounding), [])

        arrays = [native(a)]
        if arrays[0].dtype.kind not in "iu":
            raise InputError(f"from_int takes integers, not {arrays[0].dtype}")
        return self._seen("from_int", arrays, _elementwise(kernel, arrays))

    @_quietly
    def _typed(self, *values: Operand) -> list[Array]:
        return _operands(values)[1]

    @_quietly
    def _rounded(self, name: str, *values: Operand) -> Array:
        fmt, arrays = _operands(values)
        operation, exact = _ROUNDED[name]

        def kernel(*block: Array) -> Array:
            if self.flushes:
                block = tuple(map(special.flushed, block))
                result = special.flush_result(operation(fmt, *block), block, exact)
            else:
                result = operation(fmt, *block)
            return special.settle_nans(result, block)

        return self._seen(name, arrays, _elementwise(kernel, arrays))

    @_quietly
    def _compared(self, name: str, a: Operand, b: Operand) -> Array:
        fmt, arrays = _operands((a, b))

        def kernel(*block: Array) -> Array:
            if self.flushes:
                block = tuple(map(special.flushed, block))
            if fmt.size <= 2:
                block = tuple(map(widen, block))
            return np.asarray(getattr(operator, name)(*block))

        return self._seen(name, arrays, _elementwise(kernel, arrays))

    def _seen(self, name: str, operands: list[Array], result: Array) -> Array:
        """Every operation ends here, so that a subclass can watch."""
        return result


def _numpy_type(name: Any) -> np.dtype[Any]:
    """As NumPy reads a name, to which "i8" is 8 bytes; or else as the other functions do."""
    try:
        dtype: np.dtype[Any] = np.dtype(plain_type_name(name) or name)
    except TypeError:
        return get_format(name).dtype
    return dtype


def _check_rounding(rounding: str) -> None:
    if rounding not in TO_WHOLE:
        raise unknown("rounding", rounding, TO_WHOLE)


def _float_format(dtype: Any, rounding: str) -> Format:
    _check_rounding(rounding)
    fmt = get_format(dtype)
    if not fmt.is_float:
        raise InputError(f"{fmt} is not a float type; use to_int")
    return fmt
