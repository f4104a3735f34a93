"""A target, which is an op or a set, as the problem that a kernel is given."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

from refimpl.api.choices import Choices, ModelChoice, RuleChoice
from refimpl.api.operands import Operands, is_path, read_operands
from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import format_of
from refimpl.judge import Reference, Subject, Terms
from refimpl.judge.subject import Tensors
from refimpl.layout import Layout
from refimpl.models import MODELS, Setting, resolve_op
from refimpl.ops import Call
from refimpl.outcome import DeviceInfo, Outcome
from refimpl.vectors.inputs import Arrangement, allocate
from refimpl.vectors.sets import VectorSet, load_set

Target = str | int | VectorSet | PathLike


@dataclass(frozen=True, kw_only=True)
class Problem(Tensors):
    """All that is known of a check before there is a device, or any output."""

    call: Call
    reference: Reference
    given: Operands = field(default_factory=Operands)  # empty unless the inputs are the user's

    def terms(self, rules: RuleChoice, device: DeviceInfo | None) -> Terms:
        return rules.terms(self.call, self.reference, device, self.layout.row)

    def subject(self, terms: Terms, outcome: Outcome) -> Subject:
        layout, inputs, expected = self.layout, self.inputs, self.expected
        return Subject(
            terms=terms, layout=layout, inputs=inputs, expected=expected, outcome=outcome
        )


def reference_for(call: Call, chosen: ModelChoice) -> Reference:
    """With no model, `bits` means the true value, which `exact` adapts to any other setting."""
    model, setting = chosen.model, chosen.setting()
    if model is not None:
        return Reference(model, setting, model.name, chosen.wants_bits(call.op))
    return Reference(MODELS["exact"] if call.converts or setting != Setting() else None, setting)


def from_target(target: Any, choices: Choices) -> Problem:
    """An op, on given inputs or the default ones, or a set. An op's name beats a folder's."""
    if not names_an_op(target, choices.model):
        return from_set(target, choices)
    if choices.inputs.inputs is not None:
        return _from_inputs(target, choices.inputs.inputs, choices)
    call = choices.model.call(*choices.model.resolve(target))
    return _problem(call, *_default_inputs(call, choices), choices)


def names_an_op(target: object, chosen: ModelChoice) -> TypeGuard[str | int]:
    if not isinstance(target, str | int):
        return False
    try:
        resolve_op(target, chosen.model)
    except InputError:
        return not (os.path.lexists(str(target)) or os.sep in str(target))
    return True


def from_recorded(name: str | int, inputs: Any, choices: Choices) -> Problem:
    """The problem that a kernel has already been given elsewhere, so the very bits matter."""
    problem = _from_inputs(name, inputs, choices)
    for source, dump in zip(problem.given.sources, problem.given.dumps, strict=True):
        if dump.bounds is not None:
            raise InputError(
                f"{source}: the inputs' decimals are too short to fix their bits, so the "
                "kernel may have seen other values. Print them with %a or %.9g, or pass "
                "--encoding exact if the kernel read this very text"
            )
    return problem


def from_set(source: VectorSet | PathLike, choices: Choices) -> Problem:
    if not isinstance(source, VectorSet) and not is_path(source):
        raise InputError(f"expected a VectorSet or its folder, not {type(source).__name__}")
    vectors, chosen = source if isinstance(source, VectorSet) else load_set(source), choices.model
    own = ("inputs", "count", "seed", "layout")
    choices.inputs.refuse("cannot go with a set, which has its own", *own)
    call, setting = vectors.call, Setting(vectors.setting.arithmetic, vectors.setting.builtins)
    reads_expected = "bits" in (*vectors.rules, *(rule.name for rule in choices.rules.rule))
    if chosen.compute and not (reads_expected or chosen.model):
        # Only the expected outputs depend on the type that the set was computed in.
        call = chosen.call(vectors.op, vectors.storage)
    settings = setting.arithmetic.settings()
    for key, asked, recorded in (
        *((key, value, settings[key]) for key, value in (chosen.arithmetic or {}).items()),
        ("dtype", chosen.dtype, vectors.storage),
        ("compute", chosen.compute, call.compute),
        ("builtins", chosen.builtins, setting.builtins),
        ("model", chosen.model and chosen.model.name, vectors.model),
    ):
        if asked not in (None, recorded):
            raise InputError(
                f"--{key} {asked} contradicts the set, which was generated with {recorded}; "
                "leave it out, or generate another set"
            )
    model = MODELS.get(vectors.model)
    wants_bits = "bits" in vectors.rules or (model is not None and chosen.wants_bits(vectors.op))
    name = vectors.model if wants_bits or vectors.model != "exact" else None
    return Problem(
        call=call,
        reference=Reference(model, setting, name, wants_bits),
        layout=choices.adjusted(vectors.layout),
        inputs=vectors.inputs,
        expected=vectors.expected,
    )


def _from_inputs(name: str | int, inputs: Any, choices: Choices) -> Problem:
    op, fmt = choices.model.resolve(name)
    given = read_operands(op, fmt, inputs, choices.reading)
    call = choices.model.call(op, given.storage)
    if given.arrays[0].size == 0:
        raise InputError("the input is empty, so there is nothing to judge")
    layout = choices.inputs.layout or Layout(given.arrays[0].shape or (1,))
    return replace(_problem(call, layout, given.arrays, choices), given=given)


def _problem(call: Call, layout: Layout, operands: Sequence[Array], choices: Choices) -> Problem:
    reference = reference_for(call, choices.model)
    inputs = tuple(_buffer(operand, layout) for operand in operands)
    return Problem(call=call, reference=reference, layout=choices.adjusted(layout), inputs=inputs)


def _default_inputs(call: Call, choices: Choices) -> tuple[Layout, list[Array]]:
    model, kernel, chosen, fmt = choices.model.model, choices.kernel, choices.inputs, call.storage
    layout, interface = chosen.layout, kernel.interface
    if model is None and interface and interface.model:
        model = MODELS[interface.model]
    if layout is None and chosen.count is None and interface and interface.default_layout:
        layout = interface.default_layout(fmt, kernel.width or 1)
    arrangement = Arrangement(
        call,
        count=chosen.count,
        seed=chosen.seed_or_0,
        model=model,
        layout=layout,
        within=chosen.within(call),
    )
    total = arrangement.layout.count
    operands = [allocate(total, fmt) for fmt in call.inputs]
    for start in range(0, total, BLOCK):
        block = arrangement.block(start, min(start + BLOCK, total))
        for operand, part in zip(operands, block, strict=True):
            operand[start : start + BLOCK] = part
    return arrangement.layout, operands


def _buffer(values: Array, layout: Layout) -> Array:
    """Inputs, given as a layout's elements or as its whole buffer, as the whole buffer."""
    if values.size == layout.size and (layout.is_dense or values.shape != layout.shape):
        return values.reshape(-1)
    if values.size != layout.count:
        whole = "" if layout.is_dense else f", in a buffer of {layout.size:,}"
        raise InputError(
            f"the input has {values.size:,} values, but shape {layout.shape} holds "
            f"{layout.count:,}{whole}"
        )
    return layout.embed(values, format_of(values))
