"""Flags, from a command line or a suite, as the library's keyword arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

from refimpl.api.layout_flags import layouts
from refimpl.api.options import listed
from refimpl.errors import InputError

ARITHMETIC_FLAGS = ("mad", "subnormals", "divide")
LAYOUT_FLAGS = ("shape", "strides", "offset", "blob", "elempack", "cstep")


def keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    return with_layout(respelt(flags))


def respelt(flags: Mapping[str, Any]) -> dict[str, Any]:
    """All but the layout flags, whose meaning depends on other options."""
    options = dict(flags)
    if settings := {name: options.pop(name) for name in ARITHMETIC_FLAGS if name in options}:
        options["arithmetic"] = settings
    if "param" in options:
        options["params"] = _parameters(options.pop("param"))
    if "waive" in options:
        from refimpl.judge.waivers import read_waive

        files = listed(options.get("waivers", ()))
        options["waivers"] = [*files, *map(read_waive, options.pop("waive"))]
    if "spec" in options:
        options["spec"] = dict(map(_constant, options["spec"]))
    return options


def with_layout(flags: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(flags)
    is_placed = {"shape", "strides", "offset", "blob"} & options.keys()
    names = (*LAYOUT_FLAGS, "in_place") if is_placed else LAYOUT_FLAGS
    if placing := {name: options.pop(name) for name in names if name in options}:
        options["layout"] = layouts(placing, options)
    return options


def _parameters(texts: Sequence[str]) -> dict[str, str]:
    params: dict[str, str] = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value):
            raise InputError(f"cannot read --param {text!r}; write NAME=VALUE, as in alpha=0.2")
        if params.setdefault(name, value) != value:
            raise InputError(f"--param {name} is given twice, as {params[name]} and as {value}")
    return params


def _constant(text: str) -> tuple[str, str]:
    key, _, value = map(str.strip, text.partition("="))
    if not (key and value):
        raise InputError(f"cannot read --spec {text!r}; write ID=VALUE or NAME=VALUE, as in 0=7")
    return key, value
