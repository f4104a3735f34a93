"""Floats as bit patterns and back, with libclc's masks under libclc's names."""

from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refimpl.errors import InputError
from refimpl.tensors import is_tensor, plain_type_name, to_numpy

__all__ = [
    "EXPBIAS_DP64",
    "EXPBIAS_SP32",
    "EXPBITS_DP64",
    "EXPBITS_SP32",
    "EXPSHIFTBITS_DP64",
    "EXPSHIFTBITS_SP32",
    "EXSIGNBIT_DP64",
    "EXSIGNBIT_SP32",
    "HALFEXPBITS_DP64",
    "HALFEXPBITS_SP32",
    "IMPBIT_DP64",
    "IMPBIT_SP32",
    "INDEFBITPATT_DP64",
    "INDEFBITPATT_SP32",
    "MANTBITS_DP64",
    "MANTBITS_SP32",
    "NINFBITPATT_DP64",
    "NINFBITPATT_SP32",
    "ONEEXPBITS_DP64",
    "ONEEXPBITS_SP32",
    "PINFBITPATT_DP64",
    "PINFBITPATT_SP32",
    "QNANBITPATT_DP64",
    "QNANBITPATT_SP32",
    "SIGNBIT_DP64",
    "SIGNBIT_SP32",
    "TWOEXPBITS_DP64",
    "TWOEXPBITS_SP32",
    "as_float",
    "as_uint",
]

Array = NDArray[Any]

SIGNBIT_SP32 = 0x80000000
EXSIGNBIT_SP32 = 0x7FFFFFFF
EXPBITS_SP32 = 0x7F800000
MANTBITS_SP32 = 0x007FFFFF
ONEEXPBITS_SP32 = 0x3F800000
TWOEXPBITS_SP32 = 0x40000000
HALFEXPBITS_SP32 = 0x3F000000
IMPBIT_SP32 = 0x00800000
QNANBITPATT_SP32 = 0x7FC00000
INDEFBITPATT_SP32 = 0xFFC00000
PINFBITPATT_SP32 = 0x7F800000
NINFBITPATT_SP32 = 0xFF800000
EXPBIAS_SP32 = 127
EXPSHIFTBITS_SP32 = 23

SIGNBIT_DP64 = 0x8000000000000000
EXSIGNBIT_DP64 = 0x7FFFFFFFFFFFFFFF
EXPBITS_DP64 = 0x7FF0000000000000
MANTBITS_DP64 = 0x000FFFFFFFFFFFFF
ONEEXPBITS_DP64 = 0x3FF0000000000000
TWOEXPBITS_DP64 = 0x4000000000000000
HALFEXPBITS_DP64 = 0x3FE0000000000000
IMPBIT_DP64 = 0x0010000000000000
QNANBITPATT_DP64 = 0x7FF8000000000000
INDEFBITPATT_DP64 = 0xFFF8000000000000
PINFBITPATT_DP64 = 0x7FF0000000000000
NINFBITPATT_DP64 = 0xFFF0000000000000
EXPBIAS_DP64 = 1023
EXPSHIFTBITS_DP64 = 52

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_USUAL = {np.dtype(f"f{size}"): _UNSIGNED[size] for size in (2, 4, 8)}  # these need no checks
_FLOAT_SIZES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8, "f8e4m3": 1, "f8e5m2": 1}
ML_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
_OWN_NAMES = {ML_DTYPES.get(name, f"float{name[1:]}"): name for name in _FLOAT_SIZES}


class Symbolic:
    """Stands for an array while a model is traced. NumPy leaves operators to it."""

    __array_ufunc__ = None


_S = TypeVar("_S", bound=Symbolic)


def float_dtype(name: str) -> np.dtype[Any]:
    """NumPy's type for a float. Only bf16 and fp8 pay for importing ml_dtypes."""
    if name in ML_DTYPES:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, ML_DTYPES[name]))
        return dtype
    return np.dtype(f"f{_FLOAT_SIZES[name]}")


def native(values: ArrayLike) -> Array:
    """The same values in the host's byte order; a copy only if they were not."""
    array = to_numpy(values) if is_tensor(values) else np.asarray(values)
    if array.dtype.isnative:
        return array
    return array.byteswap().view(array.dtype.newbyteorder("="))


@overload
def as_uint(values: _S) -> _S: ...
@overload
def as_uint(values: ArrayLike) -> Array: ...
def as_uint(values: Any) -> Any:
    """The bits of `values` as unsigned integers of the same width; a view where possible."""
    if type(values) is np.ndarray and (unsigned := _USUAL.get(values.dtype)) is not None:
        return values.view(unsigned)
    array: Any = values if isinstance(values, Symbolic) else native(values)
    if array.dtype.itemsize not in _UNSIGNED or array.dtype.kind not in "fiubV":
        raise InputError(f"as_uint needs floats or integers of up to 64 bits, not {array.dtype}")
    return array.view(_UNSIGNED[array.dtype.itemsize])


@overload
def as_float(bits: _S, dtype: Any = None) -> _S: ...
@overload
def as_float(bits: ArrayLike, dtype: Any = None) -> Array: ...
def as_float(bits: Any, dtype: Any = None) -> Any:
    """The floats that have these bits; a view where possible.

    An array's width picks f16, f32 or f64; pass `dtype="bf16"` or an fp8 type's name for those.
    Python integers have no width, and are f32 patterns unless `dtype` says otherwise.
    """
    dtype = _OWN_NAMES.get(plain_type_name(dtype), dtype)
    if dtype is not None and dtype not in _FLOAT_SIZES:
        raise InputError(f"as_float makes {', '.join(_FLOAT_SIZES)}, not {dtype!r}")
    if not (isinstance(bits, np.ndarray | np.generic | Symbolic) or is_tensor(bits)):
        dtype = dtype or "f32"
        patterns = np.array(bits, dtype=object)
        size = _FLOAT_SIZES[dtype]
        for pattern in patterns.flat:
            if not isinstance(pattern, int | np.integer) or not 0 <= pattern < 1 << 8 * size:
                raise InputError(f"{pattern!r} is not an {dtype} bit pattern")
        bits = patterns.astype(_UNSIGNED[size])
    array: Any = bits if isinstance(bits, Symbolic) else native(bits)
    name = dtype or f"f{8 * array.dtype.itemsize}"
    if array.dtype.kind not in "iuV" or _FLOAT_SIZES.get(name) != array.dtype.itemsize:
        raise InputError(
            f"as_float needs integers as wide as {dtype or 'f16, f32 or f64'}, not {array.dtype}"
        )
    return array.view(float_dtype(name))


def all_are(bits: Array, value: int) -> bool:
    # Without the Python layers of `all`, which would cost as much as the comparison.
    same = np.equal(bits, bits.dtype.type(value))
    return bool(same[same.argmin()])
