"""A vector set from a model or a kernel."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Unpack

from refimpl.api.layouts import default_layout, given_layout
from refimpl.api.operands import Operands, read_operands
from refimpl.api.options import GenerateOptions, parse
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.judge import Conditions, default_rule
from refimpl.layout import Layout
from refimpl.models import MODELS
from refimpl.vectors.inputs import Arrangement
from refimpl.vectors.sets import VectorSet, build_set


@in_default_mode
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
    """`generate`, with what was assumed of the inputs, missed by them or found in a kernel."""
    choices = parse(options, GenerateOptions)
    chosen, given = choices.model, Operands()
    function, fmt = chosen.resolve(op)
    if choices.inputs.inputs is not None:
        given = read_operands(function, fmt, choices.inputs.inputs, choices.reading)
        fmt = given.storage
    if choices.kernel.has_source:
        chosen.refuse("cannot go with a kernel, which is the model", "model")
    else:
        choices.kernel.refuse("needs a kernel to apply to")
        chosen.require_its_builtins()
    call, setting, named = chosen.call(function, fmt), chosen.setting(), chosen.model
    as_taken: Callable[[Layout], Layout] = replace
    if choices.kernel.has_source:
        from refimpl.harness.kernel_model import kernel_model

        named = kernel_model(choices.kernel.job(call, setting, chosen.compute))
        setting, as_taken = chosen.setting(named), named.built(call).adjusted
    model = named or MODELS["exact"]
    model.require(call)

    count, arrays = choices.inputs.count, None
    layout = default_layout(function, choices.inputs.layout)
    if given.arrays:
        layout, arrays = given_layout(function, choices.inputs.layout, given.arrays)
    elif layout is None and (choices.inputs.padding is not None or choices.inputs.in_place):
        within = choices.inputs.within(call)
        layout, count = Arrangement(call, count=count, model=model, within=within).layout, None
    wants_bits = named is not None and not named.borrows_builtins(function)
    vectors = build_set(
        call,
        model,
        setting,
        rules=[default_rule(Conditions(call=call), model_bits=wants_bits)],
        inputs=arrays,
        layout=layout and as_taken(choices.adjusted(layout)),
        count=count,
        seed=choices.inputs.seed_or_0,
        range=choices.inputs.range,
        source_sha256=model.source_sha256,
        path=path,
        force=force,
    )
    elements = vectors.layout.views(vectors.inputs)
    return vectors, [
        *given.notes,
        *model.notes(call, elements, setting),
        *model.claims(call, setting),
    ]
