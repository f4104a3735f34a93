"""What a kernel is asked to compute, from a set, the user's inputs or the default ones."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from refimpl.api.options import Options, arithmetic_settings, listed, make_call, make_setting
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import F32, Format, format_of, get_format
from refimpl.layout import Layout
from refimpl.models import MODELS, Model, Setting, get_model, resolve_op
from refimpl.models.ncnn import blob_layout
from refimpl.ops import AboutCall, Call, Op
from refimpl.vectors.dumps import Dump, as_array, read_dump
from refimpl.vectors.inputs import Arrangement, allocate
from refimpl.vectors.sets import VectorSet, load_set

_FILL = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Problem(AboutCall):
    call: Call
    setting: Setting
    layout: Layout
    inputs: tuple[Array, ...]  # whole 1-D buffers
    model: Model | None = None  # None if none was named, or if a set's own is not built in
    model_name: str | None = None
    expected: Array | None = None
    wants_bits: bool = False  # a model was named whose bits are all its own
    notes: tuple[str, ...] = ()
    sources: tuple[tuple[Any, Dump], ...] = ()  # each input as it was given, and as it was read


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def choose(name: str | int, options: Options) -> tuple[Op, Model | None, Format | None]:
    """The op, the model if one is named, and the type if the options or the op's name give one."""
    model = get_model(options["model"]) if "model" in options else None
    op, implied = resolve_op(name, model)
    fmt = get_format(options["dtype"]) if "dtype" in options else implied
    if implied not in (None, fmt):
        raise InputError(f"{name} takes {implied}, not {fmt}")
    return op, model, fmt


def read_values(
    source: Any, fmt: Format | None, options: Options, *, is_input: bool, number: int = 0
) -> Dump:
    """A file or an array. `number` counts the inputs, or the outputs, from 0."""
    if not is_path(source):
        return Dump(as_array(source, fmt, "the input" if is_input else "the output"))
    columns = listed(options.get("input_column" if is_input else "column", ()))
    return read_dump(
        source,
        fmt,
        role="input" if is_input else "output",
        byte_order=(is_input and options.get("input_byte_order")) or options.get("byte_order"),
        column=columns[min(number, len(columns) - 1)] if columns else None,
        encoding=options.get("encoding"),
        type_is_stated="dtype" in options,
    )


def wrong_arity(op: Op, count: int) -> InputError:
    if op.arity == 1:
        return InputError(f"{op.name} takes one input, not {count}")
    return InputError(f"{op.name} takes two inputs, not {count}; repeat --input, or pass both")


def read_operands(
    op: Op, inputs: Any, fmt: Format | None, options: Options
) -> tuple[list[Array], tuple[str, ...]]:
    """The op's inputs as typed arrays of one shape. A lone value stands for a scalar operand."""
    return _operands(_read_sources(op, inputs, fmt, options))


def _read_sources(
    op: Op, inputs: Any, fmt: Format | None, options: Options
) -> tuple[tuple[Any, Dump], ...]:
    several = isinstance(inputs, tuple | list) and len(inputs) > 0
    if several and op.arity == 1:
        several = isinstance(inputs, tuple) and not isinstance(inputs[0], int | float | np.generic)
    sources = list(inputs) if several else [inputs]
    if len(sources) != op.arity:
        raise wrong_arity(op, len(sources))
    dumps: dict[int, Dump] = {}
    # Python numbers have no type of their own, so they are read last and take the other's.
    for number in sorted(range(op.arity), key=lambda n: isinstance(sources[n], int | float | list)):
        dump = dumps[number] = read_values(
            sources[number], fmt, options, is_input=True, number=number
        )
        if dump.bounds is not None and options.get("seen_elsewhere"):
            raise InputError(
                f"{sources[number]}: the inputs' decimals are too short to fix their bits, so the "
                "kernel may have seen other values. Print them with %a or %.9g, or pass "
                "--encoding exact if the kernel read this very text"
            )
        fmt = format_of(dump.values)
    assert fmt is not None
    op.require(fmt)
    return tuple((source, dumps[number]) for number, source in enumerate(sources))


def _operands(sources: tuple[tuple[Any, Dump], ...]) -> tuple[list[Array], tuple[str, ...]]:
    arrays = [dump.values for _, dump in sources]
    tensors = [array for array in arrays if array.shape not in ((), (1,))]
    shape = max(array.shape for array in tensors or arrays)
    if any(array.shape != shape for array in tensors):
        raise InputError(
            f"the operands have unequal lengths or shapes, {arrays[0].shape} and "
            f"{arrays[1].shape}; only a single value is broadcast"
        )
    notes = tuple(note for _, dump in sources for note in dump.notes)
    return [np.broadcast_to(array, shape) for array in arrays], notes


def from_op(name: str | int, options: Options) -> Problem:
    """The problem for an op, on `options["inputs"]` or else on the default inputs."""
    op, model, fmt = choose(name, options)
    layout = chosen_layout(options)
    notes: tuple[str, ...] = ()
    sources: tuple[tuple[Any, Dump], ...] = ()
    operands = None
    if "inputs" in options:
        refuse(options, ("count", "seed"), "chooses among the default inputs, not given ones")
        sources = _read_sources(op, options["inputs"], fmt, options)
        operands, notes = _operands(sources)
        fmt = format_of(operands[0])
    fmt = fmt or F32
    call, setting = make_call(options, op, fmt), make_setting(options)
    if model is not None:
        model.require(call)
    if operands is None:
        layout, operands = _default_inputs(call, model, layout, options)
    if operands[0].size == 0:
        raise InputError("the input is empty, so there is nothing to judge")
    layout = adjusted(layout or Layout(operands[0].shape or (1,)), options)
    return Problem(
        call=call,
        setting=setting,
        layout=layout,
        inputs=tuple(_buffer(operand, layout, fmt) for operand in operands),
        model=source_of_bits(model, call, setting),
        model_name=model.name if model else None,
        wants_bits=model is not None and not model.borrows_builtins(op),
        notes=notes,
        sources=sources,
    )


def source_of_bits(model: Model | None, call: Call, setting: Setting) -> Model | None:
    """With no model, `bits` means the true value, which `exact` adapts to any other setting."""
    return MODELS["exact"] if model is None and (call.converts or setting != Setting()) else model


def from_recorded(name: str | int, inputs: Any, options: Options) -> Problem:
    """The problem that a kernel has already been given elsewhere, so the very bits matter."""
    return from_op(name, {**options, "inputs": inputs, "seen_elsewhere": True})


def from_set(source: VectorSet | PathLike, options: Options) -> Problem:
    if not isinstance(source, VectorSet) and not is_path(source):
        raise InputError(f"expected a VectorSet or its folder, not {type(source).__name__}")
    vectors = source if isinstance(source, VectorSet) else load_set(source)
    refuse(
        options, ("inputs", "count", "seed", "layout"), "cannot go with a set, which has its own"
    )
    call, setting = vectors.call, Setting(vectors.setting.arithmetic, vectors.setting.builtins)
    reads_expected = "bits" in (*vectors.rules, *listed(options.get("rule", ())))
    if "compute" in options and not (reads_expected or "model" in options):
        # Only the expected outputs depend on the type that the set was computed in.
        call = make_call(options, vectors.op, vectors.storage)
    asked = {
        **arithmetic_settings(options),
        **{key: get_format(options[key]) for key in ("dtype", "compute") if key in options},
        **({"builtins": options["builtins"]} if "builtins" in options else {}),
        **({"model": get_model(options["model"]).name} if "model" in options else {}),
    }
    recorded = {
        **setting.arithmetic.settings(),
        "dtype": vectors.storage,
        "compute": call.compute,
        "builtins": setting.builtins,
        "model": vectors.model,
    }
    for key, value in asked.items():
        if value != recorded[key]:
            raise InputError(
                f"--{key} {value} contradicts the set, which was generated with {recorded[key]}; "
                "leave it out, or generate another set"
            )
    model = MODELS.get(vectors.model)
    named_here = "model" in options and model is not None and not model.borrows_builtins(vectors.op)
    wants_bits = "bits" in vectors.rules or named_here
    return Problem(
        call=call,
        setting=setting,
        layout=adjusted(vectors.layout, options),
        inputs=vectors.inputs,
        model=model,
        model_name=vectors.model if wants_bits or vectors.model != "exact" else None,
        expected=vectors.expected,
        wants_bits=wants_bits,
    )


def from_target(target: Any, options: Options) -> Problem:
    """An op or a set. An op's name beats a folder's."""
    return (from_op if names_an_op(target, options) else from_set)(target, options)


def names_an_op(target: object, options: Options) -> bool:
    if not isinstance(target, str | int):
        return False
    try:
        choose(target, {"model": options["model"]} if "model" in options else {})
    except InputError:
        return not (os.path.lexists(str(target)) or os.sep in str(target))
    return True


def refuse(options: Options, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if name in options:
            raise InputError(f"{name} {reason}")


def chosen_layout(options: Options) -> Layout | None:
    layout = options.get("layout")
    if layout is not None and not isinstance(layout, Layout):
        raise InputError(f"layout must be a Layout, not {layout!r}")
    return layout


def adjusted(layout: Layout, options: Options) -> Layout:
    """The layout with the user's padding policy, and in place if the interface works that way."""
    fields = asdict(layout)
    fields["padding"] = options.get("padding", layout.padding)
    fields["in_place"] |= options.get("interface") == "ncnn"
    return Layout(**fields)


def with_compute(problem: Problem, compute: Format) -> Problem:
    return replace(problem, call=replace(problem.call, compute=compute))


def _default_inputs(
    call: Call, model: Model | None, layout: Layout | None, options: Options
) -> tuple[Layout, list[Array]]:
    op, fmt = call.op, call.storage
    if model is None and options.get("interface", "default") != "default":
        model = MODELS["ncnn" if options["interface"] == "ncnn" else "acl-cl"]
    if layout is None and "count" not in options and options.get("interface") == "ncnn":
        # A flat blob would hide a wrong cstep. These extents are odd, so channels are padded.
        layout = blob_layout(43, 41, 39, fmt, elempack=4 if options.get("width") == 4 else 1)
    arrangement = Arrangement(
        call,
        count=options.get("count"),
        seed=options.get("seed", 0),
        model=model,
        layout=layout,
    )
    total = arrangement.layout.count
    operands = [allocate(total, fmt) for _ in range(op.arity)]
    for start in range(0, total, _FILL):
        for operand, part in zip(
            operands, arrangement.block(start, min(start + _FILL, total)), strict=True
        ):
            operand[start : start + _FILL] = part
    return arrangement.layout, operands


def _buffer(values: Array, layout: Layout, fmt: Format) -> Array:
    """Inputs, given as a layout's elements or as its whole buffer, as the whole buffer."""
    if values.size == layout.size and (layout.is_dense or values.shape != layout.shape):
        return values.reshape(-1)
    if values.size != layout.count:
        whole = "" if layout.is_dense else f", in a buffer of {layout.size:,}"
        raise InputError(
            f"the input has {values.size:,} values, but shape {layout.shape} holds "
            f"{layout.count:,}{whole}"
        )
    return layout.embed(values, fmt)
