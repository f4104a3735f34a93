"""The keyword arguments that several functions share.

Each is annotated with the steps that parse it, and lands in the field of its name in `Choices`.
One with no steps is checked by whatever uses it. None always means "not given".
"""

import numbers
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

from refimpl.api.choices import Choices
from refimpl.api.layouts import Layouts
from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import InputError, true_or_false, unknown
from refimpl.files import PathLike
from refimpl.formats import get_format
from refimpl.ir.evaluators.choice import asked_for
from refimpl.layout import Layout, Padding
from refimpl.models import Model, get_model
from refimpl.tensors import is_tensor, to_numpy


class _MustBe(NamedTuple):
    """A step that refuses a value of another type."""

    words: str
    types: Any


def parse(options: Mapping[str, Any], allowed: Any) -> Choices:
    """A public function's keyword arguments, which the TypedDict `allowed` lists, as records."""
    asked_for()  # a wrong engine is refused even by work that would not have used one
    known, parsed = allowed.__annotations__, {}
    if "kernel" in known and isinstance(files := options.get("kernel"), list | tuple) and files:
        more = (*files[1:], *listed(options.get("sources") or ()))
        options = {**options, "kernel": files[0], "sources": more or None}
    for name, value in options.items():
        if name not in known:
            raise unknown("argument", name, sorted(known))
        if name in KernelOptions.__annotations__ and "\0" in "".join(map(str, listed(value))):
            raise InputError(f"{name} cannot hold a NUL character, as {value!r} does")
        if value is None:
            continue
        for step in getattr(known[name], "__metadata__", ()):
            if not isinstance(step, _MustBe):
                value = step(value)
            elif not isinstance(value, step.types):
                raise InputError(f"{name} must be {step.words}, not {value!r}")
        parsed[name] = value

    def record(kind: Any) -> Any:
        return kind(**{name: parsed[name] for name in parsed.keys() & kind.__annotations__})

    return Choices(*map(record, Choices.__annotations__.values()))


def listed(value: Any) -> tuple[Any, ...]:
    """An option that takes one value or several."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _settings(value: Any) -> Mapping[str, str]:
    if isinstance(value, Arithmetic):
        return value.settings()
    if not isinstance(value, Mapping) or value.keys() - Arithmetic().settings().keys():
        raise InputError(f"arithmetic must be an Arithmetic, not {value!r}")
    return value


def _number(tensor: object) -> Any:
    array = to_numpy(tensor, "the range")
    return array.item() if array.size == 1 else tensor


def range_text(inputs: object) -> str:
    if isinstance(inputs, str):
        return inputs
    ends = [_number(x) if is_tensor(x) else x for x in listed(inputs)]
    if len(ends) != 2 or not all(isinstance(end, numbers.Real) for end in ends):
        raise InputError(f"range is 'LO:HI', 'finite' or a pair of values, not {inputs!r}")
    return ":".join(str(x) if isinstance(x, numbers.Integral) else float(x).hex() for x in ends)


def _rules(names: tuple[Any, ...]) -> Sequence[object]:
    from refimpl.judge import get_rule

    if not names:
        raise InputError("the list of rules is empty; name one, or leave it out")
    return tuple(map(get_rule, names))


def _waivers(sources: object) -> Sequence[object]:
    from refimpl.judge.waivers import gather_waivers

    return gather_waivers(sources)


def _interface(name: str) -> object:
    from refimpl.harness.interfaces import get_interface

    return get_interface(name)


def _strings(name: str, values: tuple[Any, ...]) -> tuple[str, ...]:
    for each in values:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"each of {name} must be a string, not {each!r}")
    return tuple(map(str, values))


def _kernel(value: object) -> object:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if not callable(value):
        raise InputError(f"kernel must be a path or a function, not {value!r}")
    return value


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"cannot read the build options: {error}") from None


def _paths(name: str, values: tuple[Any, ...]) -> tuple[Path, ...]:
    """Absolute, since a worker may have another working folder."""
    return tuple(Path(each).absolute() for each in _strings(name, values))


def _constants(spec: Mapping[int | str, object]) -> tuple[tuple[int | str, str], ...]:
    return tuple(
        (int(key) if re.fullmatch("[0-9]{1,10}", str(key)) else str(key), str(value))
        for key, value in spec.items()
    )


def _expressions(value: object) -> str:
    """A list of expressions, however it was given, as the command line has it."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_expressions([each])}" for name, each in value.items())
    return ", ".join(
        f"[{_expressions(each)}]" if isinstance(each, list | tuple) else str(each)
        for each in listed(value)
    )


_Expressions = str | int | Sequence[Any]
_Waivers = PathLike | Mapping[str, Any]  # a file of them, or one

_TEXT = _MustBe("a string", str)
_PATH = _MustBe("a path", str | os.PathLike)
_WHOLE = _MustBe("a whole number", numbers.Integral)
_BY_NAME = _MustBe("a mapping from names to values", Mapping)
_LAYOUTS = _MustBe("a Layout, or a mapping from buffers' names to Layouts", Layout | Mapping)
_BY_ID = _MustBe("a mapping from IDs or names to values", Mapping)


class ModelOptions(TypedDict, total=False):
    model: Annotated[str | Model | Callable[..., Array] | None, get_model]
    arithmetic: Annotated[Arithmetic | Mapping[str, str] | None, _settings]
    builtins: str | None
    dtype: Annotated[Any, get_format]
    compute: Annotated[Any, get_format]
    out_dtype: Annotated[Any, get_format]
    params: Annotated[Mapping[str, Any] | None, _BY_NAME]


class RangeOptions(TypedDict, total=False):
    range: Annotated[str | tuple[float, float] | None, range_text]


class LayoutOptions(TypedDict, total=False):
    layout: Annotated[Layouts | None, _LAYOUTS]
    padding: Padding | None
    in_place: Annotated[bool | None, partial(true_or_false, "in_place")]


class InputOptions(LayoutOptions, RangeOptions, total=False):
    inputs: Any
    count: int | None
    seed: int | None


class ReadOptions(TypedDict, total=False):
    byte_order: str | None
    input_byte_order: str | None
    encoding: str | None
    column: Annotated[str | int | Sequence[str | int] | None, listed]  # one for each file
    input_column: Annotated[str | int | Sequence[str | int] | None, listed]


class RuleOptions(TypedDict, total=False):
    rule: Annotated[str | Sequence[str] | None, listed, _rules]
    allow_flush: Annotated[bool | None, partial(true_or_false, "allow_flush")]
    strict_nan: Annotated[bool | None, partial(true_or_false, "strict_nan")]
    waivers: Annotated[_Waivers | Sequence[_Waivers] | None, _waivers]


class KernelOptions(TypedDict, total=False):
    kernel: Annotated[PathLike | Sequence[PathLike] | Callable[..., Any] | None, _kernel]
    sources: Annotated[Sequence[PathLike] | None, listed, partial(_paths, "sources")]
    expr: Annotated[str | None, _TEXT]
    entry: Annotated[str | None, _TEXT]
    interface: Annotated[PathLike | None, _PATH, str, _interface]
    args: Annotated[_Expressions | None, _expressions]
    bind: Annotated[_Expressions | None, _expressions]
    push: Annotated[_Expressions | Mapping[str, Any] | None, _expressions]
    grid: Annotated[_Expressions | None, _expressions]
    local: Annotated[_Expressions | None, _expressions]
    preamble: Annotated[PathLike | Sequence[PathLike] | None, listed, partial(_paths, "preamble")]
    compiler: Annotated[PathLike | None, _PATH, str]
    width: Annotated[int | None, _WHOLE]
    defines: Annotated[Sequence[str] | None, listed, partial(_strings, "defines")]
    includes: Annotated[Sequence[PathLike] | None, listed, partial(_strings, "includes")]
    build_options: Annotated[str | None, _TEXT, _words]
    spec: Annotated[Mapping[Any, str | float] | None, _BY_ID, _constants]
    timeout: Annotated[float | None, _MustBe("a number of seconds", numbers.Real)]
    step_limit: Annotated[int | None, _WHOLE]


class CheckOptions(
    ModelOptions, LayoutOptions, RangeOptions, ReadOptions, RuleOptions, KernelOptions, total=False
):
    pass


class GenerateOptions(ModelOptions, InputOptions, ReadOptions, KernelOptions, total=False):
    pass


class RunOptions(GenerateOptions, RuleOptions, total=False):
    pass
