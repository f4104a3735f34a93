"""The flags that commands share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from click import option

_Callback = TypeVar("_Callback", bound=Callable[..., Any])

# For commands whose values may be negative numbers. Pass what comes through to `no_stray_flags`.
NEGATIVE_VALUES = {"ignore_unknown_options": True}


def _together(*decorators: Any) -> Callable[[_Callback], _Callback]:
    def apply(function: _Callback) -> _Callback:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _choice(name: str, *values: str, help: str) -> Any:
    return option(name, type=click.Choice(values), help=help)


def _per_buffer(name: str, value: str, help: str) -> Any:
    return option(name, metavar=f"[NAME=]{value}", multiple=True, help=help)


json_option = option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")

type_options = _together(
    option("--dtype", metavar="TYPE", help="The inputs' type, such as f16.  [default: f32]"),
    option("--out-dtype", metavar="TYPE", help="The output's type, if it is another."),
    option("--param", metavar="NAME=VALUE", multiple=True, help="One of the op's parameters."),
    option("--compute", metavar="TYPE", help="The type inside the kernel, if it is another."),
)

model_options = _together(
    option("--model", metavar="NAME", help="A model from `refimpl list`.  [default: exact]"),
    type_options,
    _choice("--mad", "fused", "unfused", help="For models and interp.  [default: fused]"),
    _choice("--subnormals", "keep", "flush", help="For models and interp.  [default: keep]"),
    _choice("--divide", "exact", "reciprocal", help="For models and interp.  [default: exact]"),
    _choice(
        "--builtins", "exact", "libclc", "nvidia", help="Who supplies exp, sin...  [default: exact]"
    ),
)

input_option = option(
    "--input", "inputs", metavar="FILE", multiple=True, help="Inputs; once for each operand."
)

range_option = option(
    "--range", metavar="LO:HI|finite", help="Only inputs from LO to HI, on every operand."
)

choice_options = _together(
    range_option,
    input_option,
    option("--count", type=int, help="How many default inputs.  [default: about 65,536]"),
    option("--seed", type=int, help="Varies the default inputs.  [default: 0]"),
)

layout_options = _together(
    _per_buffer("--shape", "A,B,..", "A tensor's shape; the last axis is a row."),
    _per_buffer("--strides", "A,B,..", "Its strides, in elements."),
    _per_buffer(
        "--offset",
        "N",
        "Elements before its first. With NAME=, each is for one buffer: x, a, b, c or out.",
    ),
    option("--in-place", is_flag=True, help="The first input and the output are one buffer."),
    option("--blob", metavar="WxHxC", help="An ncnn blob instead of --shape."),
    option("--elempack", type=int, help="The blob's values in a slot, 1 or 4."),
    option("--cstep", type=int, help="The blob's slots between channels.  [default: aligned]"),
    _choice("--padding", "keep", "ignore", help="Whether gaps must survive.  [default: keep]"),
)

read_options = _together(
    _choice("--byte-order", "little", "big", help="Of raw files.  [default: little]"),
    _choice("--input-byte-order", "little", "big", help="Of raw inputs, if theirs is another."),
    option("--encoding", metavar="NAME", help="raw, hex, bits, decimal, decimal-comma or exact."),
    option("--column", metavar="NAME", multiple=True, help="The outputs' column or array."),
    option("--input-column", metavar="NAME", multiple=True, help="The inputs' column or array."),
)

rule_options = _together(
    option("--rule", metavar="RULE", multiple=True, help="A rule from `refimpl list`; repeatable."),
    option("--allow-flush", is_flag=True, help="Accept flushed subnormals, except under bits."),
    option("--strict-nan", is_flag=True, help="Under bits and consistent, compare NaN bits too."),
    option("--waivers", metavar="FILE", help="Known failures, as TOML."),
    option(
        "--waive",
        metavar="TEXT",
        multiple=True,
        help="A known failure: a kind, a range or KEY=VALUE ...; repeatable.",
    ),
)

call_options = _together(
    option(
        "--interface",
        metavar="NAME|FILE",
        help="A stored call, such as ggml (see `refimpl list interfaces`), or your own FILE.toml. "
        "Other flags override it.",
    ),
    option(
        "--args",
        metavar="LIST",
        help="Arguments in OpenCL, CUDA or C, in order, as in 'size_t(bytes), x, out, alpha'.",
    ),
)

_building_options = _together(
    option("--expr", metavar="TEXT", help="An expression in x (or a and b) instead of a file."),
    option("--entry", metavar="NAME", help="The function in the file, if it has several."),
    call_options,
    option("--bind", metavar="LIST", help="A shader's bindings from 0, as in 'out, x, [n]'."),
    option(
        "--push",
        metavar="LIST",
        help="Its push constants, in order or by name, as in 'numel=n, lo=0'.",
    ),
    option(
        "--grid",
        metavar="LIST",
        help="Invocations, not work-groups, on up to three axes.  [default: cdiv(n, width)]",
    ),
    option(
        "--local",
        metavar="LIST",
        help="A work-group's size, as in 64 or '8, 8'.  [default: the kernel's]",
    ),
    option(
        "--preamble",
        metavar="FILE",
        multiple=True,
        help="Text to put before the kernel's, such as a runtime's macros; repeatable.",
    ),
    option("--compiler", metavar="PROGRAM", help="A name or a path, such as glslc or nvcc."),
    option("--width", type=int, help="Vector width: 1, 2, 3, 4, 8 or 16.  [default: 1]"),
    option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="Define a macro."),
    option("-I", "includes", metavar="FOLDER", multiple=True, help="Look for headers here."),
    option("--build-options", metavar="TEXT", help="More options for the compiler."),
    option(
        "--spec",
        metavar="ID|NAME=VALUE",
        multiple=True,
        help="A shader's specialization constant, as in 0=7 or STEP=4; repeatable.",
    ),
    option("--timeout", type=float, help="Seconds for a build or a launch.  [default: 60]"),
    option("--step-limit", type=int, help="The interpreter's limit on steps."),
)


def _kernel_options(help: str) -> Callable[[_Callback], _Callback]:
    kernel = option("--kernel", metavar="FILE", multiple=True, help=help)
    return _together(kernel, _building_options)


kernel_options = _kernel_options(
    "Your own kernel: .cl, .comp, .glsl, .spv, .cu, .ptx, .c, .cpp or .so. Repeat it to link "
    "several C or C++ files. On a Python library, a function: MODULE:NAME or FILE.py:NAME."
)
interpreted_options = _kernel_options(
    "A kernel for the interpreter: .cl, .comp, .glsl, .spv, .cu or .ptx."
)
explained_options = _kernel_options(
    "The kernel that gave the dump: for the rule conformant, for the line at fault, and to be "
    "tried under other arithmetics and built-ins."
)
bounded_options = _kernel_options("Your own kernel: .comp, .glsl, .cl or .spv.")

report_options = _together(
    json_option,
    option("--junit", metavar="FILE", help="Also write JUnit XML."),
    option("--html", metavar="FILE", help="Also write one self-contained page."),
)


def no_stray_flags(values: Sequence[str]) -> None:
    """Refuse a misspelt flag, which `NEGATIVE_VALUES` lets through as a value."""
    context = click.get_current_context()
    for value in values:
        if value.startswith("--"):
            known = [name for each in context.command.params for name in each.opts]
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


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in flags.items() if v is not None and v is not False and v != ()}


def library_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The given flags of the groups above as the library's keyword arguments."""
    from refimpl.api.flags import keywords

    return keywords(given(flags))
