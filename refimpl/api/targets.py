"""A target, which is an op or a set, as the problem that a kernel is given."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from refimpl.api.choices import Choices, ModelChoice, RuleChoice
from refimpl.api.layouts import default_layout, given_layout
from refimpl.api.operands import Operands, is_path, read_operands
from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.judge import Reference, Subject, Terms
from refimpl.judge.subject import Tensors
from refimpl.layout import Layout
from refimpl.models import MODELS, Setting, resolve_op
from refimpl.ops import OPS, Call, rounded
from refimpl.ops.catalogue import FIRST_RELEASE
from refimpl.outcome import DeviceInfo, Outcome
from refimpl.vectors.buffers import default_buffers, given_buffers
from refimpl.vectors.inputs import DEFAULT_COUNT, Arrangement
from refimpl.vectors.manifest import SetSetting, is_set
from refimpl.vectors.sets import VectorSet, load_set

Target = str | int | VectorSet | PathLike
_PROBED = 1000  # elements of a set, to tell which op it was made from


@dataclass(frozen=True, kw_only=True)
class Problem(Tensors):
    """All that is known of a check before there is a device, or any output."""

    call: Call
    reference: Reference
    given: Operands = field(default_factory=Operands)  # empty unless the inputs are the user's
    range: str | None = None  # a set's own
    source_sha256: str | None = None  # of the kernel that made the set, if one did

    def terms(self, rules: RuleChoice, device: DeviceInfo | None) -> Terms:
        rules = rules._replace(range=rules.range or self.range)
        return rules.terms(self.call, self.reference, device, self.layout.row)

    def subject(self, terms: Terms, outcome: Outcome) -> Subject:
        return Subject(
            terms=terms,
            layout=self.layout.shared,
            inputs=self.layout.spread(self.inputs),
            expected=self.expected,
            outcome=outcome,
            as_given=Tensors(layout=self.layout, inputs=self.inputs),
        )


def reference_for(call: Call, chosen: ModelChoice) -> Reference:
    """With no model, `bits` means the true value, which `exact` adapts to any other setting."""
    model, setting = chosen.model, chosen.setting()
    if model is not None:
        return Reference(model, setting, model.name, chosen.wants_bits(call.op))
    # NVIDIA's built-ins stand for a real GPU, which is judged against the true value as it is.
    adapts = call.converts or (setting != Setting() and setting.builtins != "nvidia")
    return Reference(MODELS["exact"] if adapts else None, setting)


def from_target(target: Any, choices: Choices) -> Problem:
    """An op, on given inputs or the default ones, or a set."""
    is_op = names_an_op(target, choices.model)
    return from_op(target, choices) if is_op else from_set(target, choices)


def from_op(name: str | int, choices: Choices) -> Problem:
    if choices.inputs.inputs is not None:
        return _from_inputs(name, choices.inputs.inputs, choices)
    return _from_defaults(choices.model.call(*choices.model.resolve(name)), choices)


def names_an_op(target: object, chosen: ModelChoice, folder: str = "") -> TypeGuard[str | int]:
    """A target is, in order: a first or a user's op, an existing set, a newer op, a formula.

    One that is none of these is taken for whichever gives the more useful error. A set is looked
    for in `folder`.
    """
    if not isinstance(target, str | int):
        return False
    text = str(target)
    path = os.path.join(folder, text)  # noqa: PTH118
    try:
        op, _ = resolve_op(target, chosen.model)
    except InputError:
        return not (os.path.lexists(path) or _looks_like_a_path(text))
    if op.name in FIRST_RELEASE or (op.is_users and text in OPS):
        return True
    return not (is_set(path) or (_looks_like_a_path(text) and not chosen.params))


def _looks_like_a_path(text: str) -> bool:
    """`sets/x` could be a quotient, but `x/2`, `1/x` and `exp(x)/2` are hardly paths."""
    first, slash, _ = text.partition(os.sep)
    is_operand = re.fullmatch(r"\s*-?([abcx]|pi|[0-9][0-9.e]*)\s*", first)
    return bool(slash) and not is_operand and not re.search(r"[(*+<>]| / ", text)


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
        call = call.computed_in(chosen.compute)
    settings, params = setting.arithmetic.settings(), call.spelt_params()
    asked_call = Call(
        call.op,
        call.storage,
        call.compute,
        call.output,
        {**dict(call.params), **(chosen.params or {})},
    )
    for key, asked, recorded in (
        *((key, value, settings[key]) for key, value in (chosen.arithmetic or {}).items()),
        ("dtype", chosen.dtype, vectors.storage),
        ("out-dtype", chosen.out_dtype, vectors.output),
        *(("param", f"{k}={v}", f"{k}={params[k]}") for k, v in asked_call.spelt_params().items()),
        ("compute", chosen.compute, call.compute),
        ("builtins", chosen.builtins, setting.builtins),
        ("model", chosen.model and chosen.model.name, vectors.model),
    ):
        if asked not in (None, recorded):
            raise InputError(
                f"--{key} {asked} contradicts the set, which was generated with {recorded}; "
                "leave it out, or generate another set"
            )
    _refuse_a_namesake(vectors)
    model = MODELS.get(vectors.model)
    wants_bits = "bits" in vectors.rules or (model is not None and chosen.wants_bits(vectors.op))
    name = vectors.model if wants_bits or vectors.model != "exact" else None
    return Problem(
        call=call,
        reference=Reference(model, setting, name, wants_bits),
        layout=choices.adjusted(vectors.layout),
        inputs=vectors.inputs,
        expected=vectors.expected,
        range=None if vectors.recipe else vectors.range,
        source_sha256=vectors.source_sha256,
    )


def _refuse_a_namesake(vectors: VectorSet) -> None:
    """A set knows a user's function only by its name, which a newer built-in may have too."""
    op, call, layout = vectors.op, vectors.call, vectors.layout
    is_plain = vectors.model == "exact" and vectors.setting == SetSetting()
    if op.name in FIRST_RELEASE or op.is_users or op.formula or not is_plain:
        return
    every = slice(None, None, -(-layout.count // _PROBED) or 1)
    tensors = Tensors(layout=layout.shared, inputs=layout.spread(vectors.inputs))
    *inputs, stored = (tensors.elements(x)[every] for x in (*tensors.inputs, vectors.expected))
    if not np.array_equal(widen(stored), widen(rounded(call.op, inputs, call.output)), True):
        raise InputError(
            f"the set's expected outputs are not those of the built-in {op.name}. If it was made "
            f"from your own {op.name}, call register_op for that first"
        )


def _from_inputs(name: str | int, inputs: Any, choices: Choices) -> Problem:
    op, fmt = choices.model.resolve(name)
    given = read_operands(op, fmt, inputs, choices.reading)
    call = choices.model.call(op, given.storage)
    layout, arrays = given_layout(op, choices.inputs.layout, given.arrays)
    return replace(_problem(call, layout, given_buffers(arrays, layout), choices), given=given)


def _problem(call: Call, layout: Layout, inputs: Sequence[Array], choices: Choices) -> Problem:
    reference = reference_for(call, choices.model)
    return Problem(call=call, reference=reference, layout=choices.adjusted(layout), inputs=inputs)


def _from_defaults(call: Call, choices: Choices) -> Problem:
    model, kernel, chosen = choices.model.model, choices.kernel, choices.inputs
    layout, interface = default_layout(call.op, chosen.layout), kernel.interface
    if model is None and interface and interface.model:
        model = MODELS[interface.model]
    if layout is None and chosen.count is None and interface:
        layout = interface.layout_for(call, kernel.width or 1)
    arrange = partial(
        Arrangement, call, seed=chosen.seed_or_0, model=model, within=chosen.within(call)
    )
    arrangement = arrange(count=chosen.count, layout=layout)
    needs_repeats = any(rule.name == "consistent" for rule in choices.rules.rule)
    if needs_repeats and not (layout or chosen.count) and arrangement.layout.count < DEFAULT_COUNT:
        arrangement = arrange(count=DEFAULT_COUNT)  # or each 16-bit input would come just once
    return _problem(call, arrangement.layout, default_buffers(call, arrangement), choices)
