"""Looking for a way of indexing under which wrong outputs are right."""

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED
from refimpl.judge.measure import Block
from refimpl.judge.place.fault import place_fault
from refimpl.judge.place.indexings import (
    REVERSED,
    Addressing,
    Indexing,
    other_orders,
    other_strides,
    some_of,
)
from refimpl.judge.subject import Subject
from refimpl.judge.tally import combine
from refimpl.layout import poison
from refimpl.outcome import KernelFault

_GLANCE, _SAMPLE = 16, 1024


def misplaced(subject: Subject, failing: Array) -> KernelFault | None:
    way = _on_one_side(subject, failing) or _on_both_sides(subject, failing)
    if way is None:
        return None
    finding, count = f"elements are {way.verb} {way.text}", int(failing.sum())
    return place_fault(
        "wrong-place", "right value, wrong place", finding, count, variety=way.variety
    )


def _on_one_side(subject: Subject, failing: Array) -> Indexing | None:
    layout, wrong = subject.layout, np.flatnonzero(failing)
    if wrong.size < 2:
        return None
    expected = subject.expected
    if expected is None and subject.model is not None and subject.terms.reads_bits:
        parts = [block.expected for _, block in subject.blocks(with_model=True)]
        elements = np.concatenate([part for part in parts if part is not None])
        expected = layout.embed(elements, subject.conditions.output)

    def verdicts(read: Array, written: Array) -> Array:
        read, written = (np.clip(each, 0, layout.size - 1) for each in (read, written))
        inputs = [x[read] for x in subject.inputs]
        bits = None if expected is None else expected[read]
        block = Block(subject.conditions, inputs, subject.outcome.output[written], bits)
        return combine([rule.assess(block) for rule in subject.terms.rules])

    ways: list[tuple[Indexing, Addressing, Addressing]] = []
    for other in (*other_strides(layout), *other_orders(layout)):
        ways.append((other._replace(verb="written"), layout.positions, other.places))
        ways.append((other._replace(verb="read"), other.places, layout.positions))
    few = some_of(wrong, _GLANCE)
    reads = np.concatenate([reading(few) for _, reading, _ in ways])
    writes = np.concatenate([writing(few) for _, _, writing in ways])
    promising = (verdicts(reads, writes) < FIRST_FAILURE).reshape(len(ways), -1).mean(axis=1) >= 0.5

    wrong = some_of(wrong, _SAMPLE)
    sample = np.concatenate([wrong, some_of(np.arange(layout.count), _SAMPLE)])
    for number in np.flatnonzero(promising):
        way, reading, writing = ways[int(number)]
        if way.text == REVERSED and _is_mirrored(subject):
            continue
        read, written = reading(sample), writing(sample)
        inside = (np.minimum(read, written) >= 0) & (np.maximum(read, written) < layout.size)
        codes, tried = verdicts(read, written), inside[: wrong.size]
        mended = (codes[: wrong.size] <= LAST_CHECKED) & tried
        if tried.sum() < max(2, wrong.size // 2) or mended.sum() < 0.4 * tried.sum():
            continue
        # Distinct right values do not turn up in another place by chance, but booleans do.
        outputs = as_uint(subject.outcome.output[written[: wrong.size][mended]])
        enough = np.unique(outputs).size >= 2 and (outputs.itemsize > 1 or outputs.size >= 16)
        if not enough or (codes[inside] >= FIRST_FAILURE).sum() > 0.02 * tried.sum():
            continue
        # Among close inputs any neighbour's output will do, so the wrong outputs must fit too.
        theirs = np.flatnonzero(np.isin(writing(np.arange(layout.count)), layout.positions(wrong)))
        if (verdicts(reading(theirs), writing(theirs)) >= FIRST_FAILURE).sum() <= theirs.size / 2:
            return way
    return None


@np.errstate(all="ignore")
def _is_mirrored(subject: Subject) -> bool:
    """Whether the inputs backwards are their negatives, so a wrong sign would look reversed."""
    x = widen(subject.elements(subject.inputs[0]))
    return bool(np.isclose(x[::-1], -x, rtol=1e-2, atol=0).mean() > 0.5)


def _on_both_sides(subject: Subject, failing: Array) -> Indexing | None:
    """A kernel that reads where it writes shows its strides in the places that it changed."""
    layout, fmt = subject.layout, subject.conditions.output
    if layout.is_dense or layout.size > 4 * failing.size + (1 << 20):
        return None
    places = np.arange(layout.size)
    before = subject.inputs[0] if layout.in_place else poison(fmt, places)
    changed = as_uint(subject.outcome.output) != as_uint(before)
    padding, missed = layout.is_padding(places), layout.positions(np.flatnonzero(failing))
    if not (changed & padding).any() or changed[missed].all():
        return None
    for other in other_strides(layout):
        visited = np.zeros(layout.size, bool)
        visited[np.clip(other.places(np.arange(layout.count)), 0, layout.size - 1)] = True
        if (
            not (changed & ~visited).any()
            and changed[visited & padding].all()
            and not visited[missed].all()
        ):
            return other
    return None
