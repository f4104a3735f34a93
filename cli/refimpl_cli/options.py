"""Groups of flags that commands share, and their translation into the library's arguments."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from refimpl.errors import InputError

_Callback = TypeVar("_Callback", bound=Callable[..., Any])

# For commands whose values may be negative numbers. Pass what comes through to `no_stray_flags`.
NEGATIVE_VALUES = {"ignore_unknown_options": True}


def _together(*decorators: Any) -> Callable[[_Callback], _Callback]:
    def apply(function: _Callback) -> _Callback:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _option(*names: str, text: str, **more: Any) -> Callable[[_Callback], _Callback]:
    return click.option(*names, help=text, **more)


def _choice(name: str, *values: str, text: str) -> Any:
    return _option(name, type=click.Choice(values), text=text)


json_option = _option("--json", "as_json", is_flag=True, text="Print one JSON object instead.")

model_options = _together(
    _option("--model", metavar="NAME", text="A model from `refimpl list`.  [default: exact]"),
    _option("--dtype", metavar="TYPE", text="f16, bf16, f32, f64 or i32: the type in memory."),
    _option("--compute", metavar="TYPE", text="The type inside the kernel, if it is another."),
    _choice("--mad", "fused", "unfused", text="For models and interp.  [default: fused]"),
    _choice("--subnormals", "keep", "flush", text="For models and interp.  [default: keep]"),
    _choice("--divide", "exact", "reciprocal", text="For models and interp.  [default: exact]"),
    _choice("--builtins", "exact", "libclc", text="Who supplies exp, sin...  [default: exact]"),
)

input_option = _option(
    "--input", "inputs", metavar="FILE", multiple=True, text="Inputs; twice for a comparison."
)

choice_options = _together(
    input_option,
    _option("--count", type=int, text="How many default inputs.  [default: about 65,536]"),
    _option("--seed", type=int, text="Varies the default inputs.  [default: 0]"),
)

layout_options = _together(
    _option("--shape", metavar="A,B,..", text="A tensor's shape; the last axis is a row."),
    _option("--strides", metavar="A,B,..", text="Its strides, in elements."),
    _option("--offset", type=int, text="Elements before its first."),
    _option("--in-place", is_flag=True, text="The input and the output are one buffer."),
    _option("--blob", metavar="WxHxC", text="An ncnn blob instead of --shape."),
    _option("--elempack", type=int, text="The blob's values in a slot, 1 or 4."),
    _option("--cstep", type=int, text="The blob's slots between channels.  [default: aligned]"),
    _choice("--padding", "keep", "ignore", text="Whether gaps must survive.  [default: keep]"),
)

read_options = _together(
    _choice("--byte-order", "little", "big", text="Of raw files.  [default: little]"),
    _choice("--input-byte-order", "little", "big", text="Of raw inputs, if theirs is another."),
    _option("--encoding", metavar="NAME", text="raw, hex, bits, decimal, decimal-comma or exact."),
    _option("--column", metavar="NAME", multiple=True, text="The outputs' column or array."),
    _option("--input-column", metavar="NAME", multiple=True, text="The inputs' column or array."),
)

rule_options = _together(
    _option(
        "--rule", metavar="RULE", multiple=True, text="A rule from `refimpl list`; repeatable."
    ),
    _option("--allow-flush", is_flag=True, text="Accept flushed subnormals, except under bits."),
    _option("--strict-nan", is_flag=True, text="Under bits, compare NaN bits too."),
    _option("--waivers", metavar="FILE", text="Known failures, as TOML."),
)

kernel_options = _together(
    _option(
        "--kernel", metavar="FILE", text="Your own kernel: .cl, .comp, .glsl, .spv, .c or .so."
    ),
    _option("--expr", metavar="TEXT", text="An expression in x (or a and b) instead of a file."),
    _option("--entry", metavar="NAME", text="The function in the file."),
    _choice("--interface", "default", "ncnn", "acl", text="How the kernel is called."),
    _option("--width", type=int, text="Vector width: 1, 2, 3, 4, 8 or 16.  [default: 1]"),
    _option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, text="Define a macro."),
    _option("-I", "includes", metavar="FOLDER", multiple=True, text="Look for headers here."),
    _option("--build-options", metavar="TEXT", text="More options for the compiler."),
    _option("--spec", metavar="ID=VALUE", multiple=True, text="A specialization constant."),
    _option("--timeout", type=float, text="Seconds for a build or a launch.  [default: 60]"),
    _option("--step-limit", type=int, text="The interpreter's limit on steps."),
)

report_options = _together(
    json_option,
    _option("--junit", metavar="FILE", text="Also write JUnit XML."),
    _option("--html", metavar="FILE", text="Also write one self-contained page."),
)


def no_stray_flags(values: Sequence[str]) -> None:
    """Refuse a misspelt flag, which `NEGATIVE_VALUES` lets through as a value."""
    context = click.get_current_context()
    for value in values:
        if value.startswith("--"):
            known = [name for option in context.command.params for name in option.opts]
            raise click.NoSuchOption(value.partition("=")[0], possibilities=known, ctx=context)


def set_or_op(
    files: Sequence[str], op: str | None, inputs: object, most: int = 1
) -> tuple[str, Sequence[str]]:
    """Read `SET OUTPUT` or `--op OP --input X OUTPUT` as the set or the op, and the dumps."""
    if (op is None) != (inputs is None):
        raise click.UsageError("--op and --input go together; with a set, give neither")
    target, dumps = (files[0], files[1:]) if op is None else (op, files)
    if not 1 <= len(dumps) <= most:
        raise click.UsageError("give SET OUTPUT, or --op OP --input X OUTPUT")
    return target, dumps


def library_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The given flags of the groups above as the library's keyword arguments."""
    options = {k: v for k, v in flags.items() if v is not None and v is not False and v != ()}
    if settings := {k: options.pop(k) for k in ("mad", "subnormals", "divide") if k in options}:
        options["arithmetic"] = settings
    if "spec" in options:
        options["spec"] = dict(map(_constant, options["spec"]))
    names = ("shape", "strides", "offset", "in_place", "blob", "elempack", "cstep")
    if placing := {name: options.pop(name) for name in names if name in options}:
        options["layout"] = _layout(placing, options)
    return options


def _constant(text: str) -> tuple[int, str]:
    number, _, value = text.partition("=")
    if not (number.isascii() and number.isdigit() and value):
        raise InputError(f"cannot read --spec {text!r}; write ID=VALUE, as in 0=7")
    return int(number), value


def _numbers(flag: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.lower().replace("x", ",").replace("×", ",").split(",")]
    except ValueError:
        raise InputError(f"cannot read --{flag} {text!r}; write whole numbers, as in 3,5") from None


def _stored_type(options: dict[str, Any]) -> Any:
    """A blob's alignment depends on its type, which the input file may be the one to give."""
    from refimpl.api.operands import read_values
    from refimpl.api.options import ReadOptions, parse
    from refimpl.formats import format_of

    if "dtype" in options or "inputs" not in options or not Path(options["inputs"][0]).is_file():
        return options.get("dtype", "f32")
    choices = parse({name: options.get(name) for name in ReadOptions.__annotations__}, ReadOptions)
    return format_of(read_values(options["inputs"][0], None, choices.reading, "input").values)


def _layout(placing: dict[str, Any], options: dict[str, Any]) -> Any:
    from refimpl.layout import Layout
    from refimpl.models.ncnn import blob_layout

    shape = _numbers("shape", placing["shape"]) if "shape" in placing else None
    for_ncnn = "ncnn" in (options.get("model"), options.get("interface"))
    if (
        for_ncnn
        and shape
        and len(shape) == 3
        and not {"strides", "offset", "blob"} & placing.keys()
    ):
        placing = {**placing, "blob": ",".join(map(str, shape[::-1]))}
        del placing["shape"]
    if "blob" not in placing:
        if shape is None or {"elempack", "cstep"} & placing.keys():
            of_blob = {"elempack", "cstep"} & placing.keys()
            flag = min(of_blob or placing).replace("_", "-")
            needs = "--blob WxHxC" if of_blob else "--shape, as in --shape 65599"
            raise InputError(f"--{flag} and the other layout flags need {needs}")
        strides = _numbers("strides", placing["strides"]) if "strides" in placing else None
        offset, in_place = placing.get("offset", 0), "in_place" in placing
        return Layout(shape, strides=strides, offset=offset, in_place=in_place)

    extents = _numbers("blob", placing["blob"])
    if len(extents) != 3 or {"shape", "strides", "offset"} & placing.keys():
        raise InputError(
            "--blob takes WxHxC, as in 5x3x3, and replaces --shape, --strides and --offset"
        )
    (w, h, c), elempack = extents, placing.get("elempack", 1)
    blob = blob_layout(w, h, c, _stored_type(options), elempack=elempack)
    if "cstep" not in placing:
        return blob
    strides = [placing["cstep"] * elempack, *blob.strides[1:]]
    return Layout(blob.shape, strides=strides, in_place=True)
