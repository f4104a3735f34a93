"""Outputs and vector sets from a model."""

from collections.abc import Mapping
from typing import Any, Unpack

from refimpl.api.options import (
    GenerateOptions,
    KernelOptions,
    ModelOptions,
    given,
    make_call,
    make_job,
    make_setting,
)
from refimpl.api.problem import adjusted, choose, chosen_layout, read_operands, refuse, wrong_arity
from refimpl.bits import Array
from refimpl.files import PathLike
from refimpl.formats import F32, format_of
from refimpl.models import MODELS, run_model
from refimpl.vectors.inputs import Arrangement
from refimpl.vectors.sets import VectorSet, build_set


def evaluate(op: str | int, /, *inputs: Any, **options: Unpack[ModelOptions]) -> Array:
    """A model's outputs, in the type and shape of the inputs. The model defaults to "exact"."""
    chosen = given(options, ModelOptions)
    function, model, fmt = choose(op, chosen)
    if len(inputs) != function.arity:
        raise wrong_arity(function, len(inputs))
    operands, _ = read_operands(function, inputs if function.arity > 1 else inputs[0], fmt, chosen)
    call = make_call(chosen, function, format_of(operands[0]))
    return run_model(
        model or MODELS["exact"], function, operands, make_setting(chosen), call.compute
    )


def generate(
    op: str | int,
    /,
    path: PathLike | None = None,
    *,
    force: bool = False,
    **options: Unpack[GenerateOptions],
) -> VectorSet:
    """A vector set, in memory or streamed to the folder `path`, which only `force` replaces.

    With `kernel` or `expr`, the expected outputs are that kernel's own, from the interpreter.
    """
    return generate_with_notes(op, path, force, options)[0]


def generate_with_notes(
    op: str | int, path: PathLike | None, force: bool, options: Mapping[str, object]
) -> tuple[VectorSet, list[str]]:
    """The set, and what was assumed of its inputs, missed by them or found in a kernel."""
    from refimpl.judge import Conditions, default_rule

    chosen = given(options, GenerateOptions)
    function, model, fmt = choose(op, chosen)
    operands = None
    notes: tuple[str, ...] = ()
    if "inputs" in chosen:
        refuse(chosen, ("count", "seed"), "chooses among the default inputs, not given ones")
        operands, notes = read_operands(function, chosen["inputs"], fmt, chosen)
        fmt = format_of(operands[0])
    fmt = fmt or F32
    call, setting = make_call(chosen, function, fmt), make_setting(chosen)
    if "kernel" in chosen or "expr" in chosen:
        from refimpl.harness.devices.interp import kernel_model

        refuse(chosen, ("model",), "cannot go with a kernel, which is the model")
        model = kernel_model(make_job(chosen, call, setting))
    else:
        refuse(chosen, tuple(sorted(KernelOptions.__optional_keys__)), "needs a kernel to apply to")
    source = model or MODELS["exact"]
    source.require(call)

    layout, seed = chosen_layout(chosen), chosen.get("seed", 0)
    if layout is None and operands is None and "padding" in chosen:
        layout = Arrangement(call, count=chosen.get("count"), model=source).layout
        chosen.pop("count", None)
    conditions = Conditions(call=call)
    wants_bits = model is not None and not model.borrows_builtins(function)
    vectors = build_set(
        call,
        source,
        setting,
        rules=[default_rule(conditions, model_bits=wants_bits)],
        inputs=operands,
        layout=layout and adjusted(layout, chosen),
        count=chosen.get("count"),
        seed=seed,
        source_sha256=getattr(source, "source_sha256", None),
        path=path,
        force=force,
    )
    if remarks := getattr(source, "notes", None):
        notes += tuple(remarks(call, [vectors.layout.view(x) for x in vectors.inputs], setting))
    return vectors, list(notes)
