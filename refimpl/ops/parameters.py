"""An op's parameters: what each accepts, and the value that a kernel would receive."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from refimpl.errors import InputError, unknown
from refimpl.formats import F64, I32, Format, find_format
from refimpl.literals import decimal, is_pattern, parse_bits, value_of
from refimpl.tensors import is_tensor, to_numpy

Value = float | int | bool | str
Params = tuple[tuple[str, Value], ...]  # in the op's order

_FLAGS = {"false": False, "true": True, "0": False, "1": True}


class Parameter(NamedTuple):
    name: str
    default: Value | None = None  # None if it must be given. Write a real's as a decimal text
    kind: type | tuple[str, ...] = float  # float, int or bool; or the words to choose from
    advice: str = ""  # for whoever leaves it out


class Usage(NamedTuple):
    """What one call makes of an op."""

    params: Params
    storage: Format
    compute: Format
    output: Format


def bind(
    op: str, declared: Sequence[Parameter], given: Mapping[str, object], fmt: Format
) -> Params:
    """A value for each parameter. Real ones are rounded once, to `fmt`."""
    names = [each.name for each in declared]
    for name in given:
        if not names:
            raise InputError(f"{op} has no parameters, so {name} is unused; leave it out")
        if name not in names:
            raise InputError(f"{op} does not use {name}: {unknown('parameter', name, names)}")
    if absent := [each.name for each in declared if given.get(each.name, each.default) is None]:
        flags = " ".join(f"--param {name}=VALUE" for name in absent)
        advice = "".join(f"\n{x.advice}" for x in declared if x.name in absent and x.advice)
        raise InputError(
            f"{op} needs a value for {' and '.join(absent)}; give {flags} (params=){advice}"
        )
    bound = []
    for each in declared:
        try:
            bound.append((each.name, _read(given.get(each.name, each.default), each.kind, fmt)))
        except InputError as error:
            raise InputError(f"the parameter {each.name} of {op}: {error}") from None
    return tuple(bound)


def spell(value: Value, fmt: Format) -> str:
    """The shortest text that `bind` reads as this value, given the same `fmt`."""
    if isinstance(value, float):
        return decimal(parse_bits(_text(value), fmt), fmt)
    return str(value).lower()


def _read(value: object, kind: type | tuple[str, ...], fmt: Format) -> Value:
    text = _text(value)
    if isinstance(kind, tuple):
        if text not in kind:
            raise unknown("value", value, kind)
        return text
    if kind is bool:
        if text not in _FLAGS:
            raise InputError(f"it is true or false, not {value!r}")
        return _FLAGS[text]
    if kind is int or not fmt.is_float:
        whole = fmt if kind is float else I32
        return int(value_of(parse_bits(text.removesuffix(".0"), whole), whole))
    real = value_of(parse_bits(text, fmt), fmt)
    if math.isnan(real):
        raise InputError("it cannot be NaN")
    if math.isinf(real) and "inf" not in text and not is_pattern(text):
        raise InputError(f"{value} is beyond {fmt}, whose largest value is {fmt.largest:g}")
    return real


def _text(value: object) -> str:
    """A number in full, so that it is still rounded only once."""
    value = to_numpy(value, "it") if is_tensor(value) else value
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        fmt = find_format(value.dtype)
        value = float(value.astype(F64.dtype).item()) if fmt and fmt.is_float else value.item()
    if isinstance(value, str | numbers.Integral):
        return str(value).strip().lower()
    if not isinstance(value, numbers.Real):
        raise InputError(f"it is one number or word, not {value!r}")
    real = float(value)
    return f"{real:.0f}" if real.is_integer() else real.hex()
