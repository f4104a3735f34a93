"""A caller's object as a typed array."""

import numbers
from fractions import Fraction

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import F32, I32, Accepts, Format, format_of, typed
from refimpl.literals import round_fraction
from refimpl.tensors import is_tensor, to_numpy


def as_array(
    obj: object, fmt: Format | None, what: str = "the array", accepts: Accepts = "patterns"
) -> Array:
    """An array, anything with `__array__` or DLPack, or Python numbers, as values of `fmt`.

    What has a type keeps it, and must match. Python numbers have none: they are rounded once, to
    f32 if `fmt` is None.
    """
    if isinstance(obj, np.ma.MaskedArray) and np.ma.is_masked(obj):
        raise InputError(f"{what} has masked elements; fill them or leave them out")
    if isinstance(obj, np.ndarray | np.generic):
        return typed(np.asarray(obj), fmt, what, accepts)
    if is_tensor(obj):
        return typed(to_numpy(obj, what), fmt, what, accepts)
    if isinstance(obj, list | tuple | range | int | float):
        return _from_python(obj, fmt, what, accepts)
    if not isinstance(obj, bytes | bytearray):
        try:
            return typed(np.asarray(memoryview(obj)), fmt, what, accepts)  # type: ignore[arg-type]
        except TypeError:
            pass
    raise InputError(
        f"{what} must be an array, a list of numbers, or an object with __array__ or DLPack, "
        f"not {type(obj).__name__}"
    )


def _from_python(obj: object, fmt: Format | None, what: str, accepts: Accepts) -> Array:
    if isinstance(obj, list | tuple) and not all(type(item) in (float, int, bool) for item in obj):
        return _from_parts(list(obj), fmt, what, accepts)
    items = np.array(obj, dtype=object)
    fmt = fmt or F32
    if not fmt.is_float:
        limits = np.iinfo(fmt.dtype)
        takes_bools = accepts == "truths" or fmt is I32
        for item in items.flat:
            is_whole = limits.min <= item <= limits.max and item == int(item)
            if not is_whole or (isinstance(item, bool) and not takes_bools):
                raise InputError(f"{what} holds {item!r}, which is not a value of {fmt}")
        return items.astype(fmt.dtype)
    wide = np.empty(items.size)
    exact = {}
    for index, item in enumerate(items.flat):
        if isinstance(item, bool):
            raise InputError(f"{what} holds {item}, but {fmt} values are needed")
        if isinstance(item, int) and abs(item) > 1 << 53:  # float64 would round it first
            exact[index] = round_fraction(Fraction(abs(item)), fmt) | (item < 0) * fmt.sign_mask
            item = 0
        wide[index] = item
    values = narrow(wide, fmt)
    bits, nans = as_uint(values), np.isnan(wide)
    bits[nans] = np.signbit(wide[nans]).astype(fmt.uint) * fmt.sign_mask | fmt.nan_bits
    for index, pattern in exact.items():
        bits[index] = pattern
    if (beyond := fmt.is_nan(values) & ~nans).any():
        raise InputError(
            f"{what} holds {items.flat[beyond.argmax()]}, but {fmt} has no infinity, and its "
            f"largest value is {fmt.largest:g}"
        )
    return values.reshape(items.shape)


def _from_parts(items: list[object], fmt: Format | None, what: str, accepts: Accepts) -> Array:
    """Nested lists, or lists of NumPy scalars and arrays, whose own type then decides."""
    for item in items:
        if isinstance(item, str | numbers.Complex) and not isinstance(item, numbers.Real):
            raise InputError(f"{what} holds {item!r}, which is not a real number")
    if fmt is None:
        own = next((item for item in items if hasattr(item, "dtype")), None)
        first = as_array(items[0] if own is None else own, None, what)
        fmt = format_of(first)
    parts = [as_array(item, fmt, what, accepts) for item in items]
    if len({part.shape for part in parts}) > 1:
        raise InputError(f"{what} has rows of unequal length")
    return np.stack(parts)
