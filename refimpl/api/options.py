"""The keyword arguments that several functions share. None always means "not given"."""

import numbers
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import InputError, true_or_false, unknown
from refimpl.files import PathLike
from refimpl.formats import Format, get_format
from refimpl.layout import Layout, Padding
from refimpl.models import Model, Setting
from refimpl.ops import Call, Op

if TYPE_CHECKING:
    from refimpl.harness.base import Job


class ModelOptions(TypedDict, total=False):
    model: str | Model | Callable[..., Array] | None
    arithmetic: Arithmetic | Mapping[str, str] | None  # a mapping gives just some settings
    builtins: str | None
    dtype: Any
    compute: Any


class LayoutOptions(TypedDict, total=False):
    layout: Layout | None
    padding: Padding | None


class ChoiceOptions(TypedDict, total=False):
    inputs: Any
    count: int | None
    seed: int | None


class ReadOptions(TypedDict, total=False):
    byte_order: str | None
    input_byte_order: str | None  # if it is not the outputs'
    encoding: str | None
    column: str | int | Sequence[str | int] | None  # one for each output file
    input_column: str | int | Sequence[str | int] | None  # one for each input file


class RuleOptions(TypedDict, total=False):
    rule: str | Sequence[str] | None
    allow_flush: bool | None
    strict_nan: bool | None
    waivers: PathLike | None


class KernelOptions(TypedDict, total=False):
    kernel: PathLike | None
    expr: str | None
    entry: str | None
    interface: str | None
    width: int | None
    defines: Sequence[str] | None
    includes: Sequence[PathLike] | None
    build_options: str | None
    spec: Mapping[int, str | float] | None
    timeout: float | None
    step_limit: int | None


class CheckOptions(ModelOptions, LayoutOptions, ReadOptions, RuleOptions, total=False):
    pass


class GenerateOptions(
    ModelOptions, LayoutOptions, ChoiceOptions, ReadOptions, KernelOptions, total=False
):
    pass


class RunOptions(GenerateOptions, RuleOptions, total=False):
    pass


Options = Mapping[str, Any]

_KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "a string": (str, ("expr", "entry", "interface", "build_options")),
    "a path": (str | os.PathLike, ("kernel", "waivers")),
    "a whole number": (numbers.Integral, ("width", "step_limit")),
    "a number of seconds": (numbers.Real, ("timeout",)),
    "a mapping from IDs to values": (Mapping, ("spec",)),
}


def given(options: Mapping[str, object], allowed: Any) -> dict[str, Any]:
    """The options that were given, having refused any that the TypedDict `allowed` lacks."""
    for name, value in options.items():
        if name not in allowed.__optional_keys__:
            raise unknown("argument", name, sorted(allowed.__optional_keys__))
        for kind, (wanted, names) in _KINDS.items():
            if name in names and value is not None and not isinstance(value, wanted):
                raise InputError(f"{name} must be {kind}, not {value!r}")
        if name in ("allow_flush", "strict_nan"):
            true_or_false(name, value)
        if name in ("defines", "includes") and value is not None:
            for each in listed(value):
                if not isinstance(each, str | os.PathLike):
                    raise InputError(f"each of {name} must be a string, not {each!r}")
        if name in KernelOptions.__optional_keys__ and "\0" in "".join(map(str, listed(value))):
            raise InputError(f"{name} cannot hold a NUL character, as {value!r} does")
    return {name: value for name, value in options.items() if value is not None}


def listed(value: Any) -> list[Any]:
    """An option that takes one value or several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def arithmetic_settings(options: Options) -> Mapping[str, Any]:
    arithmetic = options.get("arithmetic", {})
    if isinstance(arithmetic, Arithmetic):
        return arithmetic.settings()
    if not isinstance(arithmetic, Mapping) or arithmetic.keys() - Arithmetic().settings().keys():
        raise InputError(f"arithmetic must be an Arithmetic, not {arithmetic!r}")
    return arithmetic


def make_call(options: Options, op: Op, storage: Format) -> Call:
    return Call(op, storage, get_format(options.get("compute", storage)))


def make_setting(options: Options) -> Setting:
    return Setting(Arithmetic(**arithmetic_settings(options)), options.get("builtins", "exact"))


def make_job(options: Options, call: Call, setting: Setting) -> "Job":
    from refimpl.harness.base import Job
    from refimpl.toolchain import DEFAULT_TIMEOUT, Flags

    try:
        build_options = shlex.split(options.get("build_options", ""))
    except ValueError as error:
        raise InputError(f"cannot read the build options: {error}") from None
    return Job(
        call=call,
        setting=setting,
        named_compute=get_format(options["compute"]) if "compute" in options else None,
        kernel=Path(options["kernel"]) if "kernel" in options else None,
        expr=options.get("expr"),
        entry=options.get("entry"),
        interface=options.get("interface", "default"),
        width=options.get("width", 1),
        flags=Flags(
            defines=tuple(listed(options.get("defines", ()))),
            includes=tuple(map(str, listed(options.get("includes", ())))),
            options=tuple(build_options),
        ),
        spec=tuple((number, str(value)) for number, value in options.get("spec", {}).items()),
        timeout=options.get("timeout", DEFAULT_TIMEOUT),
        step_limit=options.get("step_limit"),
    )
