"""The element types as plain data, and how a user's array gets one without being cast."""

import math
from functools import cached_property
from typing import Any, Final, Literal

import numpy as np

from refimpl.bits import ML_DTYPES, Array, as_uint, float_dtype, native
from refimpl.errors import InputError, unknown
from refimpl.tensors import plain_type_name

# What may stand for a type's own values: nothing, unsigned bit patterns, or a comparison's results.
Accepts = Literal["values", "patterns", "truths"]


class Format:
    """An element type. There is one instance of each, so compare with `is`."""

    def __init__(
        self, name: str, width: int, precision: int = 0, emax: int = 0, *, has_infinity: bool = True
    ) -> None:
        self.name: Final = name
        self.width: Final = width
        self.size: Final = width // 8  # bytes
        self.uint: Final[np.dtype[Any]] = np.dtype(f"u{self.size}")
        self.sint: Final[np.dtype[Any]] = np.dtype(f"i{self.size}")
        self.sign_mask: Final = 1 << (width - 1)
        self.magnitude_mask: Final = self.sign_mask - 1

        self.precision: Final = precision  # significand bits, the hidden one included
        self.is_float: Final = precision > 0
        self.has_infinity: Final = self.is_float and has_infinity
        self.fraction_bits: Final = precision - 1
        self.emax: Final = emax
        if not self.is_float:
            self.lowest: float = 0 if name.startswith("u") else -self.sign_mask
            self.largest: float = self.lowest + (1 << width) - 1
            self.smallest_normal = self.smallest_subnormal = 0.0
            return
        self.bias: Final = (1 << (width - precision - 1)) - 1
        self.emin: Final = 1 - self.bias
        self.smallest_subnormal = math.ldexp(1.0, self.emin - self.fraction_bits)
        self.smallest_normal = math.ldexp(1.0, self.emin)
        self.fraction_mask: Final = (1 << self.fraction_bits) - 1
        self.exponent_mask: Final = self.magnitude_mask ^ self.fraction_mask
        self.quiet_bit: Final = 1 << (self.fraction_bits - 1)
        # With no infinity, the last binade holds numbers, but for one NaN of each sign.
        self.overflow_bits: Final = self.exponent_mask if has_infinity else self.magnitude_mask
        self.nan_bits: Final = self.overflow_bits | self.quiet_bit  # the positive default NaN
        self.last_bits: Final = self.overflow_bits - (not has_infinity)  # the last that is no NaN
        fraction = (self.overflow_bits - 1) & self.fraction_mask
        self.largest = math.ldexp(1 + fraction / (1 << self.fraction_bits), emax)
        self.lowest = -self.largest
        if has_infinity:
            self.infinity_bits: Final = self.exponent_mask

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Found on first use, because those of ml_dtypes take an import."""
        return float_dtype(self.name) if self.is_float else np.dtype(f"{self.name[0]}{self.size}")

    def from_bits(self, bits: Any) -> Array:
        return np.asarray(bits, dtype=self.uint).view(self.dtype)

    def is_nan(self, values: Array) -> Array:
        if not self.is_float:
            return np.zeros(values.shape, bool)
        return np.asarray((as_uint(values) & self.magnitude_mask) > self.last_bits)

    def is_finite(self, values: Array) -> Array:
        if not self.is_float:
            return np.ones(values.shape, bool)
        return np.asarray((as_uint(values) & self.magnitude_mask) < self.overflow_bits)

    def is_subnormal(self, values: Array) -> Array:
        if not self.is_float:
            return np.zeros(values.shape, bool)
        magnitude = as_uint(values) & self.magnitude_mask
        return np.asarray((magnitude != 0) & (magnitude <= self.fraction_mask))

    def rank(self, values: Array) -> Array:
        """Unsigned keys in the order of the values: -NaN, -inf, ..., -0, +0, ..., +inf, +NaN."""
        bits = as_uint(values)
        if not self.is_float:
            return np.asarray(bits ^ (self.sign_mask if self.dtype.kind == "i" else 0))
        negative = np.asarray(bits.view(self.sint) >> (self.width - 1)).view(self.uint)
        return np.asarray(bits ^ (negative | self.sign_mask))

    def unrank(self, keys: Any) -> Array:
        """The values that have these ranks."""
        keys = np.asarray(keys, dtype=self.uint)
        if not self.is_float:
            return self.from_bits(keys ^ (self.sign_mask if self.dtype.kind == "i" else 0))
        return self.from_bits(np.where(keys & self.sign_mask, keys ^ self.sign_mask, ~keys))


F16 = Format("f16", 16, precision=11, emax=15)
BF16 = Format("bf16", 16, precision=8, emax=127)
F32 = Format("f32", 32, precision=24, emax=127)
F64 = Format("f64", 64, precision=53, emax=1023)
F8E4M3 = Format("f8e4m3", 8, precision=4, emax=8, has_infinity=False)  # OCP's
F8E5M2 = Format("f8e5m2", 8, precision=3, emax=15)
I32 = Format("i32", 32)
I16 = Format("i16", 16)
I8 = Format("i8", 8)
U8 = Format("u8", 8)  # also holds a comparison's result

WIDE_FLOATS = (F16, BF16, F32, F64)
FLOATS = (*WIDE_FLOATS, F8E4M3, F8E5M2)
INTEGERS = (I32, I16, I8, U8)
NUMBERS = (*FLOATS, *INTEGERS)
TYPES = {fmt.name: fmt for fmt in NUMBERS}
# Those that NumPy has itself; `find_format` knows the others too.
BY_DTYPE = {fmt.dtype: fmt for fmt in NUMBERS if fmt.name not in ML_DTYPES}
_BY_DTYPE_NAME = {theirs: TYPES[ours] for ours, theirs in ML_DTYPES.items()}
OTHER_NAMES = {
    **_BY_DTYPE_NAME,
    **{dtype.name: fmt for dtype, fmt in BY_DTYPE.items()},
    "half": F16,
    "single": F32,
    "double": F64,
    "short": I16,
    "fp16": F16,
    "fp32": F32,
    "fp64": F64,
    "float8e4m3fn": F8E4M3,
    "float8e5m2": F8E5M2,
}


def find_format(dtype: np.dtype[Any]) -> Format | None:
    """The type of a native dtype, if it is one of ours."""
    return BY_DTYPE.get(dtype) or _BY_DTYPE_NAME.get(dtype.name)


def get_format(name: object) -> Format:
    """The type with this name, or that NumPy, PyTorch, JAX or ONNX means by a name or object."""
    if isinstance(name, Format):
        return name
    if isinstance(name, str) and name in TYPES:
        return TYPES[name]
    text = plain_type_name(name).lower()
    if text in OTHER_NAMES:
        return OTHER_NAMES[text]
    if text == "float":
        raise InputError("the type 'float' is f32 to PyTorch and f64 to NumPy; name one of those")
    raise unknown("type", name, TYPES)


def format_of(array: Array) -> Format:
    """The type of an array that is already typed and in native byte order."""
    fmt = find_format(array.dtype)
    assert fmt is not None, array.dtype
    return fmt


def typed(
    array: Array, fmt: Format | None, what: str = "the array", accepts: Accepts = "patterns"
) -> Array:
    """`array` as values of `fmt`, or of its own type, in native byte order and never cast.

    Unsigned and void arrays are bit patterns, so they need `fmt`, even if that is u8.
    """
    array = native(array)
    own, kind = find_format(array.dtype), array.dtype.kind
    # The types of ml_dtypes call themselves void too, but hold values.
    is_void = array.dtype.type is np.void and not array.dtype.names
    if accepts == "truths":
        if (kind in "biu" or is_void) and array.itemsize == 1:
            return array.view(np.uint8)
        raise InputError(f"{what} is {array.dtype}, but uint8 or bool is needed")
    if own is not None and own is fmt:
        return array
    if accepts == "values" and fmt is not None and not is_void:
        way_out = f". If it holds bit patterns, pass --dtype {fmt} (dtype=)"
        raise InputError(
            f"{what} is {own or array.dtype}, but another is {fmt}; operands share one type, and "
            "are never cast" + way_out * (kind == "u" and array.itemsize == fmt.size)
        )
    if own is not None and own is not U8:
        if fmt is not None:
            raise InputError(f"{what} is {own}, but {fmt} is needed; arrays are never cast")
        return array
    if kind != "u" and not is_void:
        raise InputError(
            f"{what} is {array.dtype}; use one of {', '.join(TYPES)}, or unsigned bit patterns"
        )
    if fmt is None:
        fitting = ", ".join(each.name for each in NUMBERS if each.size == array.itemsize)
        raise InputError(
            f"{what} holds {array.dtype} bit patterns, so name their type with --dtype (dtype=)"
            + f": one of {fitting}" * bool(fitting)
            + f". There is no type for {array.dtype} numbers" * (kind == "u" and own is None)
        )
    if array.itemsize != fmt.size:
        raise InputError(
            f"{what} holds {8 * array.itemsize}-bit patterns, but {fmt} has {fmt.width} bits"
        )
    return array.view(fmt.dtype)
