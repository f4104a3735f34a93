"""The keyword arguments that several functions share, each with its type and how it is parsed.

None always means "not given". An option with no parser here is checked by whatever uses it.
"""

import numbers
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypedDict

from refimpl.api.choices import Choices
from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import InputError, true_or_false, unknown
from refimpl.files import PathLike
from refimpl.formats import Format, get_format
from refimpl.layout import Layout, Padding
from refimpl.models import Model, get_model


def parse(options: Mapping[str, object], allowed: Any) -> Choices:
    """A public function's keyword arguments, which the TypedDict `allowed` lists, as records."""
    known, parsed = allowed.__annotations__, {}
    for name, value in options.items():
        if name not in known:
            raise unknown("argument", name, sorted(known))
        if name in KernelOptions.__annotations__ and "\0" in "".join(map(str, listed(value))):
            raise InputError(f"{name} cannot hold a NUL character, as {value!r} does")
        if value is not None:
            (parser,) = getattr(known[name], "__metadata__", [None])
            parsed[name] = parser(name, value) if parser else value

    def record(kind: Any) -> Any:
        return kind(
            **{each.name: parsed[each.name] for each in fields(kind) if each.name in parsed}
        )

    return Choices(*(record(each.type) for each in fields(Choices)))


def listed(value: Any) -> tuple[Any, ...]:
    """An option that takes one value or several."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _is(kind: str, wanted: Any, convert: Callable[[Any], Any] | None = None) -> Any:
    def parser(name: str, value: Any) -> Any:
        if not isinstance(value, wanted):
            raise InputError(f"{name} must be {kind}, not {value!r}")
        return convert(value) if convert else value

    return parser


def _format(name: str, value: Any) -> Format:
    return get_format(value)


def _arithmetic(name: str, value: Any) -> Mapping[str, str]:
    if isinstance(value, Arithmetic):
        return value.settings()
    if not isinstance(value, Mapping) or value.keys() - Arithmetic().settings().keys():
        raise InputError(f"arithmetic must be an Arithmetic, not {value!r}")
    return value


def _columns(name: str, value: Any) -> tuple[Any, ...]:
    return listed(value)


def _rules(name: str, value: Any) -> tuple[Any, ...]:
    from refimpl.judge import get_rule

    if not listed(value):
        raise InputError("the list of rules is empty; name one, or leave it out")
    return tuple(map(get_rule, listed(value)))


def _waivers(path: PathLike) -> Sequence[Any]:
    from refimpl.judge.waivers import load_waivers

    return load_waivers(path)


def _strings(name: str, value: Any) -> tuple[str, ...]:
    parser = _is("a string", str | os.PathLike, str)
    return tuple(parser(f"each of {name}", each) for each in listed(value))


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"cannot read the build options: {error}") from None


def _constants(spec: Mapping[int, object]) -> tuple[tuple[int, str], ...]:
    return tuple((number, str(value)) for number, value in spec.items())


_Text = Annotated[str | None, _is("a string", str)]
_Whole = Annotated[int | None, _is("a whole number", numbers.Integral)]
_Flag = Annotated[bool | None, true_or_false]
_Columns = Annotated[str | int | Sequence[str | int] | None, _columns]  # one for each file


class ModelOptions(TypedDict, total=False):
    model: Annotated[str | Model | Callable[..., Array] | None, lambda _, value: get_model(value)]
    arithmetic: Annotated[Arithmetic | Mapping[str, str] | None, _arithmetic]
    builtins: str | None
    dtype: Annotated[Any, _format]
    compute: Annotated[Any, _format]


class LayoutOptions(TypedDict, total=False):
    layout: Annotated[Layout | None, _is("a Layout", Layout)]
    padding: Padding | None


class InputOptions(LayoutOptions, total=False):
    inputs: Any
    count: int | None
    seed: int | None


class ReadOptions(TypedDict, total=False):
    byte_order: str | None
    input_byte_order: str | None
    encoding: str | None
    column: _Columns
    input_column: _Columns


class RuleOptions(TypedDict, total=False):
    rule: Annotated[str | Sequence[str] | None, _rules]
    allow_flush: _Flag
    strict_nan: _Flag
    waivers: Annotated[PathLike | None, _is("a path", str | os.PathLike, _waivers)]


class KernelOptions(TypedDict, total=False):
    kernel: Annotated[PathLike | None, _is("a path", str | os.PathLike, Path)]
    expr: _Text
    entry: _Text
    interface: _Text
    width: _Whole
    defines: Annotated[Sequence[str] | None, _strings]
    includes: Annotated[Sequence[PathLike] | None, _strings]
    build_options: Annotated[str | None, _is("a string", str, _words)]
    spec: Annotated[
        Mapping[int, str | float] | None, _is("a mapping from IDs to values", Mapping, _constants)
    ]
    timeout: Annotated[float | None, _is("a number of seconds", numbers.Real)]
    step_limit: _Whole


class CheckOptions(ModelOptions, LayoutOptions, ReadOptions, RuleOptions, total=False):
    pass


class GenerateOptions(ModelOptions, InputOptions, ReadOptions, KernelOptions, total=False):
    pass


class RunOptions(GenerateOptions, RuleOptions, total=False):
    pass
