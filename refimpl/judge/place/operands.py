"""Whether wrong outputs are right for other elements of one operand, as in a broken broadcast."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.measure import Block
from refimpl.judge.place.fault import place_fault
from refimpl.judge.place.indexings import (
    Addressing,
    Indexing,
    other_orders,
    other_strides,
    some_of,
    strided,
)
from refimpl.judge.subject import Subject
from refimpl.layout import Layout
from refimpl.models import Span
from refimpl.outcome import KernelFault, Outcome

_GLANCE, _SAMPLE = 16, 512
_SEARCHED = 1024  # elements; each one of an operand this small is tried


@dataclass(frozen=True)
class _Operand:
    """One operand as the kernel had it."""

    subject: Subject
    number: int
    layout: Layout
    buffer: Array

    @property
    def name(self) -> str:
        return self.subject.conditions.op.operands[self.number]

    def own_index(self, index: Array) -> Array:
        """The flat indices of its elements that go with these of the output."""
        at = np.unravel_index(index, self.subject.layout.shape)[-len(self.layout.shape) :]
        return np.asarray(np.ravel_multi_index(at, self.layout.shape, mode="clip"))

    def holds(self, places: Array) -> Array:
        return np.asarray((places >= 0) & (places < self.buffer.size))

    def verdicts(self, index: Array, places: Array) -> Array:
        """The codes of these outputs, had the operand been read from these places."""
        subject, own = self.subject, self.subject.layout.positions(index)
        inputs = [x[own] for x in subject.inputs]
        inputs[self.number] = self.buffer[np.clip(places, 0, self.buffer.size - 1)]
        terms = subject.terms
        bits = (
            terms.model_bits(inputs, Span(0, index.size, index.size)) if terms.reads_bits else None
        )
        block = Block(subject.conditions, inputs, subject.outcome.output[own], bits)
        return terms.unwaived().assess(block).overall

    @np.errstate(all="ignore")
    def tells(self, index: Array, places: Array) -> bool:
        """Whether what was read is no plain function of what was due, such as -b, 1 / b or 0."""
        read = widen(self.buffer[places])
        due = widen(self.buffer[self.layout.positions(self.own_index(index))])
        alike = np.isclose(np.abs(read), np.abs(due), rtol=1e-2, atol=0) | np.isclose(read * due, 1)
        plain = ~np.isfinite(read) | (np.abs(read) < 1e-30) | (np.abs(read) == 1)
        outputs = as_uint(self.subject.outcome.output[self.subject.layout.positions(index)])
        # Right values turn up by chance if there are few to choose from.
        least = 2 if outputs.itemsize > 1 else 16
        return bool(
            np.unique(outputs).size >= 2 and np.sum(~alike & ~plain) >= max(least, index.size / 8)
        )


def misread(subject: Subject, codes: Array) -> KernelFault | None:
    given, failing = subject.as_given or subject, codes >= FIRST_FAILURE
    wrong = np.flatnonzero(failing & (codes != Code.NEVER_WRITTEN))
    if wrong.size < 2 or (len(given.inputs) == 1 and not given.layout.operands):
        return None
    operands = [
        _Operand(subject, n, given.layout.operand(n), x) for n, x in enumerate(given.inputs)
    ]
    operands.sort(key=lambda operand: operand.layout.count)
    others = np.flatnonzero(codes <= LAST_CHECKED)
    wrong, others = some_of(wrong, _SAMPLE), some_of(others, _SAMPLE)
    for search in (_by_a_known_way, _by_any_element):
        for operand in operands:
            if finding := search(operand, wrong, others):
                title, variety = (
                    "wrong element of an operand",
                    f"the wrong element of {operand.name} is read",
                )
                return place_fault(
                    "wrong-place", title, finding, int(failing.sum()), variety=variety
                )
    return None


def _by_a_known_way(operand: _Operand, wrong: Array, passing: Array) -> str | None:
    ways, few = list(_ways(operand)), some_of(wrong, _GLANCE)
    places = np.concatenate([way.places(few) for way in ways])
    mended = operand.verdicts(np.tile(few, len(ways)), places) < FIRST_FAILURE
    promising = (mended & operand.holds(places)).reshape(len(ways), -1).mean(axis=1) >= 0.5
    sample = np.concatenate([wrong, passing])
    for number in np.flatnonzero(promising):
        way = ways[int(number)]
        places = way.places(sample)
        codes, inside = operand.verdicts(sample, places), operand.holds(places)
        mended = ((codes <= LAST_CHECKED) & inside)[: wrong.size]
        if (
            mended.sum() >= max(2, 0.4 * wrong.size)
            and (codes[inside] >= FIRST_FAILURE).sum() <= 0.02 * mended.sum()
            and operand.tells(wrong[mended], places[: wrong.size][mended])
        ):
            return f"{operand.name} is read {way.text}"
    return None


def _by_any_element(operand: _Operand, wrong: Array, passing: Array) -> str | None:
    """Whether each output is right for just one element of the operand, and not by chance."""
    layout, subject, few = operand.layout, operand.subject, some_of(wrong, 2 * _GLANCE)
    if layout.count > _SEARCHED or few.size < 8 or subject.conditions.output.size < 4:
        return None
    places = layout.positions(np.arange(layout.count))

    def fitting(output: Array) -> Array:
        own = replace(operand, subject=replace(subject, outcome=Outcome(output)))
        codes = own.verdicts(np.repeat(few, places.size), np.tile(places, few.size))
        return np.asarray(codes <= LAST_CHECKED).reshape(few.size, -1)

    fits = fitting(subject.outcome.output)
    alone = fits.sum(axis=1) == 1
    index, read = few[alone], fits.argmax(axis=1)[alone]
    if not fits.any(axis=1).all() or alone.mean() < 0.5 or np.unique(read).size < 3:
        return None
    # On a dense grid of inputs, some element fits a neighbour's output just as well.
    by_chance = fitting(np.roll(subject.outcome.output, 1)).any(axis=1)
    if by_chance.mean() > 0.5 or not operand.tells(index, places[read]):
        return None
    name, due = operand.name, operand.own_index(index)
    return (
        f"wrong outputs are right for other elements of {name}, as "
        f"out{_spelt(index[0], subject.layout)} is for {name}{_spelt(read[0], layout)} instead of "
        f"{name}{_spelt(due[0], layout)}"
    )


def _spelt(index: int, layout: Layout) -> list[int]:
    return list(map(int, np.unravel_index(index, layout.shape)))


def _ways(operand: _Operand) -> Iterator[Indexing]:
    """From the output's flat indices to places in the operand's buffer."""
    own, output = operand.layout, operand.subject.layout

    def by_element(text: str, element: Addressing) -> Indexing:
        return Indexing(text, lambda index: own.positions(element(index) % own.count))

    def after_broadcasting(way: Indexing) -> Indexing:
        return way._replace(places=lambda index: way.places(operand.own_index(index)))

    def along(axis: int) -> Addressing:
        return lambda index: np.unravel_index(index, output.shape)[axis]

    def once_in(length: int) -> Addressing:
        return lambda index: operand.own_index(index - index % length)

    yield by_element("at its first element only", np.zeros_like)
    if own.count < output.count:
        repeats = output.count // own.count
        yield by_element(f"at index i % {own.count}", lambda index: index)
        yield by_element(f"at index i / {repeats}", lambda index: index // repeats)
        for axis in range(len(output.shape)):
            yield by_element(f"along the output's axis {axis}", along(axis))
        last = own.count - 1
        yield by_element(f"at index min(i, {last})", lambda index: np.minimum(index, last))
    if not own.lies_as(output):
        yield Indexing("with the output's strides and offset", output.positions)
        yield Indexing("with the output's strides", strided(output, output.strides, own.offset))
    yield from map(after_broadcasting, (*other_strides(own), *other_orders(own)))
    for length in (2, 4, 8, 16):
        yield by_element(f"once for each vector of {length} outputs", once_in(length))
