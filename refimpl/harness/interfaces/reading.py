"""An interface's TOML file."""

import hashlib
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from refimpl.errors import InputError, unknown
from refimpl.files import resolved
from refimpl.harness.interfaces.interface import Alias, Convention, Interface
from refimpl.harness.interfaces.syntax import CallExpr, read_expr, read_exprs, read_template
from refimpl.models import MODELS
from refimpl.schema import check_fields
from refimpl.toml_files import toml_file

_EXPRESSION = (str, int, float, bool)
_FILE_1: dict[str, Any] = {
    "format": int,
    "summary": str,
    "model": str,
    "composes_formulas": bool,
    "blob": [int],
    "call": [dict],
}
# A [[call]] takes any of these that it lacks from the top of the file.
_CALL_1: dict[str, Any] = {
    **dict.fromkeys(("args", "bind", "push", "when", "language", "padding", "build_options"), str),
    **dict.fromkeys(("grid", "local"), (str, int)),
    "defines": [str],
    "includes": [str],
    **dict.fromkeys(("spec", "needs", "let"), dict),
    **dict.fromkeys(("in_place", "per_row"), bool),
    "preamble": str,
    "axes": int,
}
_CHOICES = {
    "language": ("opencl", "glsl", "cuda", "c"),
    "padding": ("keep", "ignore"),
    "model": tuple(MODELS),
    "axes": tuple("1234"),
}
_FUNCTION = re.compile(r"([A-Za-z_]\w*)(?:\(([\w, ]*)\))?")


def load_interface(path: Path, name: str | None = None) -> Interface:
    """With no `name`, it is a user's own."""
    with toml_file(path, "cannot use the interface", most_kib=256) as (raw, _, data):
        if "format" not in data:
            raise InputError("it must start with the line: format = 1")
        if data["format"] != 1:
            raise InputError(f"it has format {data['format']!r}, and this release reads 1")
        _check(data, _FILE_1 | _CALL_1)
        if len(blob := data.get("blob", (1, 1, 1))) != 3:
            raise InputError("blob is three numbers: w, h and c")
        shared = _fields(data, resolved(path).parent)
        return Interface(
            name=name or path.name,
            summary=data.get("summary", ""),
            conventions=tuple(
                _convention(number, table, shared, resolved(path).parent)
                for number, table in enumerate(data.get("call") or [{}], 1)
            ),
            sha256="" if name else hashlib.sha256(raw).hexdigest(),
            composes_formulas=data.get("composes_formulas", False),
            model=data.get("model"),
            blob=(blob[0], blob[1], blob[2]) if "blob" in data else None,
        )


def _convention(number: int, table: Any, shared: Mapping[str, Any], folder: Path) -> Convention:
    try:
        _check(table, _CALL_1)
        own = _fields(table, folder)
        tables = {key: shared.get(key, {}) | own.get(key, {}) for key in ("let", "spec", "needs")}
        convention = Convention(**{**shared, **own, **tables})
        if convention.args is not None and (convention.bind or convention.push):
            raise InputError("args is for OpenCL and C, and bind and push are for a shader")
        return convention
    except InputError as error:
        raise InputError(f"call {number}: {error}") from None


def _check(table: Mapping[str, Any], schema: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in schema:
            raise unknown("key", key, schema)
        check_fields(value, schema[key], key)
        if key in _CHOICES and str(value) not in _CHOICES[key]:
            raise unknown(key, value, _CHOICES[key])


def _fields(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Those of a `Convention` that a table gives."""
    readers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("args", "bind", "grid", "local"), lambda text: read_exprs(str(text))),
        **dict.fromkeys(("spec", "needs"), lambda each: {k: _expr(k, v) for k, v in each.items()}),
        "push": lambda text: read_exprs(text, named=True),
        "when": read_expr,
        "defines": lambda texts: tuple(map(read_template, texts)),
        "includes": tuple,
        "build_options": lambda text: tuple(shlex.split(text)),
        "preamble": lambda name: (folder / name,) if name else (),
        "let": lambda each: dict(map(_definition, each, each.values())),
    }
    fields = {}
    for key in table.keys() & _CALL_1.keys():
        try:
            fields[key] = readers[key](table[key]) if key in readers else table[key]
        except ValueError as error:
            raise InputError(f"{key}: {error}") from None
    return fields


def _expr(key: str, value: object) -> CallExpr:
    check_fields(value, _EXPRESSION, key)
    return read_expr(str(value))


def _definition(key: str, value: object) -> tuple[str, Alias]:
    if not (named := _FUNCTION.fullmatch(key)):
        raise InputError(f"{key!r} is neither a name nor a function such as 'half(v)'")
    if isinstance(value, dict):
        check_fields(list(value.values()), [_EXPRESSION], key)
        return key, Alias(value)
    parameters = None if named[2] is None else tuple(re.findall(r"\w+", named[2]))
    return named[1], Alias(_expr(key, value), parameters)
