"""Taking observations from a subject: all its elements, or a sample of a large one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.causes.observations import Observations, apart
from refimpl.formats import Format
from refimpl.judge import FIRST_FAILURE, Code, Report, Subject
from refimpl.judge.engine import assess
from refimpl.judge.measure import Block
from refimpl.judge.rules import default_budget, get_rule
from refimpl.judge.terms import Reference
from refimpl.layout import Layout, poison
from refimpl.models import Model, Setting, Span, run_block
from refimpl.ops import Call
from refimpl.outcome import Outcome

_AROUND_WORST = np.arange(-128, 129)
_WHOLE_VECTORS = 1 << 40  # a row so long that no element of a block is in its tail


def in_tail(model: Model, fmt: Format, columns: Array, row: int) -> Array:
    return columns >= row - row % model.vector_length(fmt)


def run_lanes(
    model: Model, call: Call, inputs: Sequence[Array], setting: Setting, *, tail: bool = False
) -> Array:
    """A model's outputs for elements from anywhere, as if all lay in a row's body or its tail."""
    span = Span(0, inputs[0].size, 1 if tail else _WHOLE_VECTORS)
    return run_block(model, call, inputs, setting, span)


def observe(subject: Subject, report: Report, most: int) -> Observations:
    """All the elements, or about `most` of them that include the report's worst.

    Those with no true value or outside the range are left out: a kernel may do anything there.
    """
    layout, terms = subject.layout, subject.terms.of_values()
    if not terms.rules:
        terms = replace(terms, rules=[get_rule(default_budget(subject.conditions))])
    subject = replace(subject, terms=terms)
    indices = np.arange(layout.count) if layout.count <= most else _chosen(layout, report, most)
    columns = indices % layout.row
    part = subject if layout.count <= most else _gathered(subject, indices, columns)
    nearest, expected, codes, known = [], [], [], []
    for _, assessed in assess(part):
        block = assessed.block
        nearest.append(block.nearest)
        expected.append(block.nearest if block.expected is None else block.expected)
        codes.append(assessed.overall)
        known.append(_in_domain(block) | (assessed.overall >= FIRST_FAILURE))
    code, output = np.concatenate(codes), np.asarray(part.elements(part.outcome.output))
    low, high = (widen(part.elements(end)) for end in part.bounds or [part.outcome.output] * 2)
    wanted = widen(np.concatenate(expected))
    by_design = apart(wanted, widen(np.concatenate(nearest)))
    seen = Observations(
        conditions=subject.conditions,
        count=layout.count,
        row=layout.row,
        inputs=tuple(np.ascontiguousarray(part.elements(x)) for x in part.inputs),
        output=output,
        nearest=np.concatenate(nearest),
        expected=np.concatenate(expected),
        low=low,
        high=high,
        failing=code >= FIRST_FAILURE,
        # A decimal too short to decide is still right to all its digits.
        passing=(code < Code.WAIVED) | (code == Code.UNDECIDED),
        unwritten=code == Code.NEVER_WRITTEN,
        columns=columns,
        accounted=4 * apart(widen(output), wanted) < by_design,
    )
    kept = np.concatenate(known)
    return seen if kept.all() else seen.take(np.flatnonzero(kept))


def _in_domain(block: Block) -> Array:
    conditions = block.conditions
    masks = [block.truth.known if conditions.has_true_value else np.ones(block.output.size, bool)]
    masks += [conditions.range.holds(x) for x in block.inputs] if conditions.range else []
    return np.asarray(np.logical_and.reduce(masks))


def _chosen(layout: Layout, report: Report, most: int) -> Array:
    worst = [case.index for verdict in report.rules.values() for case in verdict.worst]
    parts = [
        np.arange(most // 8),  # the default inputs begin with the hardest
        np.arange(layout.count - 64, layout.count),
        # A regular step could miss every lane of a vector but one.
        np.random.default_rng(0).integers(0, layout.count, most * 3 // 4),
        *(index + _AROUND_WORST for index in worst),
    ]
    return np.unique(np.clip(np.concatenate(parts), 0, layout.count - 1))


def _gathered(subject: Subject, indices: Array, columns: Array) -> Subject:
    """These elements alone, in one row."""
    layout, conditions, model = subject.layout, subject.conditions, subject.model
    places = layout.positions(indices)
    inputs, output = [x[places] for x in subject.inputs], subject.outcome.output[places]
    expected = None if subject.expected is None else subject.expected[places]
    if model is not None:
        call, setting = conditions.call, subject.terms.reference.setting
        tail = in_tail(model, call.storage, columns, layout.row)
        if expected is None:
            expected = run_lanes(model, call, inputs, setting)
            if tail.any():
                leftover = [x[tail] for x in inputs]
                expected[tail] = run_lanes(model, call, leftover, setting, tail=True)
        if model.unclaimed(call, Span(0, 1, 1)) is not None:
            expected = np.where(tail, output, expected)
    if subject.outcome.unwritten is not None:
        unwritten = subject.outcome.unwritten[places]
    elif layout.in_place or conditions.output.size < 4:
        unwritten = np.zeros(places.size, bool)
    else:
        unwritten = as_uint(output) == as_uint(poison(conditions.output, places))
    return replace(
        subject,
        layout=Layout([places.size]),
        inputs=inputs,
        outcome=Outcome(output, unwritten),
        expected=expected,
        terms=replace(subject.terms, reference=Reference()),
        bounds=subject.bounds and (subject.bounds[0][places], subject.bounds[1][places]),
    )
