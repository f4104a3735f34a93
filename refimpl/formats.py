"""The element types as plain data, and how a user's array gets one without being cast."""

import math
from functools import cached_property
from typing import Any, Final

import numpy as np

from refimpl.bits import Array, as_uint, float_dtype, native
from refimpl.errors import InputError, unknown


class Format:
    """An element type. There is one instance of each, so compare with `is`."""

    def __init__(self, name: str, size: int, precision: int = 0) -> None:
        self.name: Final = name
        self.size: Final = size  # bytes
        self.width: Final = 8 * size
        self.uint: Final[np.dtype[Any]] = np.dtype(f"u{size}")
        self.sint: Final[np.dtype[Any]] = np.dtype(f"i{size}")
        self.sign_mask: Final = 1 << (self.width - 1)
        self.magnitude_mask: Final = self.sign_mask - 1

        self.precision: Final = precision  # significand bits, the hidden one included
        self.is_float: Final = precision > 0
        self.fraction_bits: Final = precision - 1
        self.emax: Final = (1 << (self.width - precision - 1)) - 1
        self.emin: Final = 1 - self.emax
        self.smallest_subnormal: Final = math.ldexp(1.0, self.emin - self.fraction_bits)
        self.smallest_normal: Final = math.ldexp(1.0, self.emin)
        self.largest: Final = math.ldexp(2.0 - 2.0**-self.fraction_bits, self.emax)
        if self.is_float:  # an integer has no such bits
            self.fraction_mask: Final = (1 << self.fraction_bits) - 1
            self.infinity_bits: Final = self.magnitude_mask ^ self.fraction_mask
            self.quiet_bit: Final = 1 << (self.fraction_bits - 1)
            self.nan_bits: Final = self.infinity_bits | self.quiet_bit  # the positive default NaN

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Found on first use, because bf16's takes an import."""
        return float_dtype(self.name) if self.is_float else np.dtype(f"{self.name[0]}{self.size}")

    def from_bits(self, bits: Any) -> Array:
        return np.asarray(bits, dtype=self.uint).view(self.dtype)

    def is_nan(self, values: Array) -> Array:
        if not self.is_float:
            return np.zeros(values.shape, bool)
        return np.asarray((as_uint(values) & self.magnitude_mask) > self.infinity_bits)

    def is_subnormal(self, values: Array) -> Array:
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


F16 = Format("f16", 2, 11)
BF16 = Format("bf16", 2, 8)
F32 = Format("f32", 4, 24)
F64 = Format("f64", 8, 53)
I32 = Format("i32", 4)
U8 = Format("u8", 1)  # only as the result of a comparison

FLOATS = (F16, BF16, F32, F64)
TYPES = {fmt.name: fmt for fmt in (*FLOATS, I32)}
# Those that NumPy has itself; `find_format` knows bf16 too.
BY_DTYPE = {fmt.dtype: fmt for fmt in (F16, F32, F64, I32, U8)}


def find_format(dtype: np.dtype[Any]) -> Format | None:
    """The type of a native dtype, if it is one of ours."""
    return BY_DTYPE.get(dtype) or (BF16 if dtype.name == "bfloat16" else None)


def get_format(name: object) -> Format:
    """The type with this name. A NumPy dtype or scalar type names one too."""
    if isinstance(name, Format):
        return name
    if isinstance(name, str) and name in TYPES:
        return TYPES[name]
    if isinstance(name, np.dtype) or (isinstance(name, type) and issubclass(name, np.generic)):
        found = find_format(np.dtype(name).newbyteorder("="))
        if found is not None and found is not U8:
            return found
    raise unknown("type", name, TYPES)


def format_of(array: Array) -> Format:
    """The type of an array that is already typed and in native byte order."""
    fmt = find_format(array.dtype)
    assert fmt is not None, array.dtype
    return fmt


def typed(array: Array, fmt: Format | None, what: str = "the array") -> Array:
    """`array` as values of `fmt`, or of its own type, in native byte order and never cast.

    Unsigned and void arrays are bit patterns, so they need `fmt`.
    """
    array = native(array)
    own = find_format(array.dtype)
    if fmt is U8:
        if array.dtype.kind in "biuV" and array.itemsize == 1:
            return array.view(np.uint8)
        raise InputError(f"{what} is {array.dtype}, but a comparison's result is uint8 or bool")
    if own is not None and own is not U8:
        if fmt is not None and own is not fmt:
            raise InputError(f"{what} is {own}, but {fmt} is needed; arrays are never cast")
        return array
    if array.dtype.kind not in "uV" or array.dtype.names:
        raise InputError(
            f"{what} is {array.dtype}; use one of {', '.join(TYPES)}, or unsigned bit patterns"
        )
    if fmt is None:
        raise InputError(
            f"{what} holds {array.dtype} bit patterns, so name their type with --dtype (dtype=)"
        )
    if array.itemsize != fmt.size:
        raise InputError(
            f"{what} holds {8 * array.itemsize}-bit patterns, but {fmt} has {fmt.width} bits"
        )
    return array.view(fmt.dtype)
