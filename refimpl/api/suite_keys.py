"""The keys of a suite: what each may hold in TOML, and the flag or keyword that it becomes."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from refimpl.api.options import listed
from refimpl.errors import InputError, unknown
from refimpl.layout import Layout

ALIASES = {"D": "defines", "I": "includes", "input": "inputs", "param": "params"}
_WHOLE_RUN = ("json", "junit", "html", "only")
_FUNCTION = re.compile(r"(.*):[^\W\d][\w.]*")  # FILE.py:NAME or MODULE:NAME
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_LAYOUT_FIELDS = ("shape", "strides", "offset", "size", "padding", "in_place")


class TypedReal(float):
    """A real as it was typed, so that it is rounded only once, to the type that takes it."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("_", "")

    def __repr__(self) -> str:
        return self.text


class _Unfit(Exception):
    """Its argument says what the value should have been."""


def read_key(key: str, value: Any, folder: str) -> Any:
    """The value as `flags.keywords` takes it, with paths that start at `folder`."""
    if key in _WHOLE_RUN:
        raise InputError(f"{key} is for the whole suite; give --{key} on the command line")
    if key not in KEYS:
        raise unknown("key", key, sorted(KEYS, key=str.lower))
    name = ALIASES.get(key, key)
    try:
        value = _READERS[name](value)
    except _Unfit as wanted:
        raise InputError(f"{key} must be {wanted}, not {_as_toml(value)}") from None
    if name not in _PATHS:
        return value
    found = [
        path_from(folder, each) if isinstance(each, str) and _PATHS[name](each) else each
        for each in listed(value)
    ]
    return tuple(found) if isinstance(value, tuple) else found[0]


def path_from(folder: str, text: str) -> str:
    """It stays relative if `folder` is, so that messages show what a command line would have."""
    if not text or _CONTROL.search(text):
        raise InputError(f"{text!r} is no path" + "; write / between folders" * bool(text))
    return os.path.join(folder, os.path.expanduser(text))  # noqa: PTH111, PTH118


def files_of(name: str, value: Any) -> Iterator[Path]:
    """The files and folders that an option names."""
    for each in listed(value) if name in _PATHS else ():
        if not (isinstance(each, str | os.PathLike) and _PATHS[name](text := str(each))):
            continue
        if not (name == "kernel" and (function := _FUNCTION.fullmatch(text))):
            yield Path(text)
        elif function[1].endswith(".py"):
            yield Path(function[1])


def _as_toml(value: Any) -> str:
    text = _word(value) if isinstance(value, bool) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _word(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _are(values: Any, *types: type) -> bool:
    return all(type(each) in types for each in values)


def _one(wanted: str, *types: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) not in types:
            raise _Unfit(wanted)
        return value

    return read


def _several(wanted: str, *types: type) -> Callable[[Any], tuple[Any, ...]]:
    def read(value: Any) -> tuple[Any, ...]:
        if not _are(listed(value), *types):
            raise _Unfit(f"{wanted}, or a list of those")
        return listed(value)

    return read


_text = _one("text in quotes", str)
_texts = _several("text in quotes", str)
_whole = _one("a whole number", int)
_switch = _one("true or false", bool)


def _among(what: str, *choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if _text(value) not in choices:
            raise unknown(what, value, choices)
        return str(value)

    return read


def _name(value: Any) -> str:
    if not _text(value).strip() or _CONTROL.search(value.strip()):
        raise _Unfit("one line of text")
    return str(value.strip())


def _kernels(value: Any) -> tuple[str, ...]:
    if not _texts(value):
        raise _Unfit("at least one file")
    return listed(value)


def _assignments(value: Any, *, are_macros: bool = False) -> tuple[str, ...]:
    """Each as NAME=VALUE. A macro that is true is just defined, and one that is false is not."""
    if not isinstance(value, dict) and _are(listed(value), str):
        return listed(value)
    if not (isinstance(value, dict) and _are(value.values(), str, int, TypedReal, bool)):
        raise _Unfit('a table such as { alpha = 0.2 }, or text such as "alpha=0.2"')
    return tuple(
        name if are_macros and each is True else f"{name}={_word(each)}"
        for name, each in value.items()
        if not (are_macros and each is False)
    )


def _expressions(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _expressions(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_expressions, value))
    return _word(_one("text, a number or a list of those", str, int, TypedReal, bool)(value))


def _range(value: Any) -> str:
    if isinstance(value, list) and len(value) == 2 and _are(value, str, int, TypedReal):
        return ":".join(map(str, value))
    return str(_one('"LO:HI", [LO, HI] or "finite"', str)(value))


def _inputs(value: Any) -> tuple[Any, ...]:
    def plain(each: Any) -> Any:
        if type(each) not in (str, int, TypedReal, list):
            raise _Unfit("a file or a list of numbers, for each operand")
        if isinstance(each, list):
            return list(map(plain, each))
        return float(each) if isinstance(each, TypedReal) else each

    return tuple(map(plain, listed(value)))


def _extents(value: Any) -> str:
    if isinstance(value, str):
        return value
    if not _are(listed(value), int):
        raise _Unfit("a whole number or a list of those")
    return ",".join(map(str, listed(value)))


def _per_buffer(value: Any) -> tuple[str, ...]:
    if isinstance(value, dict) and value:
        return tuple(
            _extents(each) if name == "*" else f"{name}={_extents(each)}"
            for name, each in value.items()
        )
    return listed(value) if value and _are(listed(value), str) else (_extents(value),)


def _layouts(value: Any) -> Layout | dict[str, Layout]:
    table = _one("a table such as { shape = [3, 5], strides = [8, 1] }", dict)(value)
    if table and _are(table.values(), dict):
        return {name: _layout(each) for name, each in table.items()}
    return _layout(table)


def _layout(fields: dict[str, Any]) -> Layout:
    for name in fields.keys() - _LAYOUT_FIELDS:
        raise unknown("key of a layout", name, _LAYOUT_FIELDS)
    if "shape" not in fields:
        raise InputError("a layout needs a shape")
    axes: dict[str, Any] = {
        name: listed(fields[name]) for name in fields.keys() & _LAYOUT_FIELDS[:2]
    }
    return Layout(**fields | axes)


_SETTINGS = {
    "mad": _among("mad", "fused", "unfused"),
    "subnormals": _among("subnormals", "keep", "flush"),
    "divide": _among("divide", "exact", "reciprocal"),
}


def _arithmetic(value: Any) -> dict[str, str]:
    for name in _one('a table such as { mad = "unfused" }', dict)(value).keys() - _SETTINGS:
        raise unknown("setting", name, _SETTINGS)
    return {name: _SETTINGS[name](each) for name, each in value.items()}


def _each(names: str, read: Callable[[Any], Any]) -> dict[str, Callable[[Any], Any]]:
    return dict.fromkeys(names.split(), read)


_READERS: dict[str, Callable[[Any], Any]] = {
    **_each("device output model builtins dtype out_dtype compute encoding", _text),
    **_each("expr entry interface compiler build_options", _text),
    **_each("rule waive sources preamble includes", _texts),
    **_each("count seed width step_limit elempack cstep", _whole),
    **_each("allow_flush strict_nan in_place explain", _switch),
    **_each("args bind push grid local", _expressions),
    **_each("shape strides offset", _per_buffer),
    **_each("params spec", _assignments),
    **_each("column input_column", _several("a name or a number", str, int)),
    **_each("byte_order input_byte_order", _among("byte order", "little", "big")),
    **_SETTINGS,
    "name": _name,
    "op": _one("an op, a formula or a set, in quotes", str),
    "kernel": _kernels,
    "defines": partial(_assignments, are_macros=True),
    "timeout": lambda value: float(_one("a number of seconds", int, TypedReal)(value)),
    "waivers": _several("a file or a table", str, dict),
    "range": _range,
    "inputs": _inputs,
    "blob": _extents,
    "layout": _layouts,
    "padding": _among("padding policy", "keep", "ignore"),
    "arithmetic": _arithmetic,
}
KEYS = (*_READERS, *ALIASES)

# The keys that may hold paths, each with its test of whether some text is one.
_PATHS: dict[str, Callable[[str], Any]] = {
    **_each("kernel sources preamble includes inputs waivers output", lambda _: True),
    "interface": lambda text: text.lower().endswith(".toml"),
    "compiler": lambda text: os.sep in text,
}
