"""Faults of place rather than of value. Each is claimed only on evidence that excludes chance."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from refimpl.arithmetic import BLOCK, widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED
from refimpl.judge.measure import Block
from refimpl.judge.rules import Rule
from refimpl.judge.subject import Subject
from refimpl.judge.tally import combine
from refimpl.layout import Layout, poison
from refimpl.outcome import KernelFault

_VECTOR_LENGTHS = (2, 4, 8, 16, 32, 64)
_CHANCE = 1e-4  # the largest probability of a coincidence that still counts as a finding
_SAMPLE = 1024


def never_written(subject: Subject, block: Block, start: int, codes: Array) -> Array | None:
    """Which elements of an out-of-place block the kernel left alone, if any."""
    layout, fmt = subject.layout, subject.conditions.output
    stop = start + codes.size
    if subject.outcome.unwritten is not None:
        confirmed = subject.elements(subject.outcome.unwritten, start, stop)
        return confirmed if confirmed.any() else None
    lanes = np.flatnonzero(codes > LAST_CHECKED)
    if layout.in_place or not lanes.size:
        return None
    still = np.zeros(codes.size, bool)
    still[lanes] = as_uint(block.output)[lanes] == as_uint(
        poison(fmt, layout.positions(start + lanes))
    )
    if fmt.size == 2:
        # A wrong 16-bit result matches its poison by chance now and then; two in a row do not.
        at_row_end = (np.arange(start, stop) + 1) % layout.row == 0
        still &= np.roll(still, 1) | np.roll(still, -1) | at_row_end
    return still if (still & (codes >= FIRST_FAILURE)).any() else None


def padding_faults(subject: Subject) -> Iterator[KernelFault]:
    layout, fmt = subject.layout, subject.conditions.output
    if layout.padding == "ignore" or layout.size == layout.count:
        return
    count, first = 0, None
    for start in range(0, layout.size, BLOCK):
        places = np.arange(start, min(start + BLOCK, layout.size))
        places = places[layout.is_padding(places)]
        before = subject.inputs[0][places] if layout.in_place else poison(fmt, places)
        changed = as_uint(subject.outcome.output[places]) != as_uint(before)
        if subject.bounds is not None:
            low, high = (fmt.rank(end[places]) for end in subject.bounds)
            changed &= (fmt.rank(before) < low) | (fmt.rank(before) > high)
        count += int(changed.sum())
        if first is None and changed.any():
            first = places[changed][0]
    if count:
        yield KernelFault(
            "padding-overwritten",
            f"padding overwritten: {count:,} of the {layout.size - layout.count:,} places between "
            f"the elements changed, first at buffer index {first}. If the kernel may write there, "
            "or its buffer did not start as the set's, use --padding ignore",
            count,
        )


def diagnose(
    subject: Subject, rules: Sequence[Rule], failing: Array, unwritten: Array
) -> list[KernelFault]:
    """What the places of the failing elements say about their cause."""
    if misplaced := _misplaced(subject, rules, failing):
        return [misplaced]
    faults = []
    if not unwritten.any():
        unwritten = _untouched(subject, failing)
    if unwritten.any():
        places = np.flatnonzero(unwritten)
        first = tuple(map(int, np.unravel_index(places[0], subject.layout.shape)))
        held = "their input" if subject.layout.in_place else "what the buffer started with"
        extent = "the whole output" if places.size == failing.size else f"first at {list(first)}"
        message = f"never written: {places.size:,} elements still hold {held} ({extent})"
        faults.append(KernelFault("never-written", message, places.size))
    failing = failing & ~unwritten
    if failing.any() and (pattern := _by_position(subject, failing, ~unwritten)):
        faults.append(pattern)
    return faults


def _untouched(subject: Subject, failing: Array) -> Array:
    """In place, the failing elements that equal their input because nothing was stored."""
    nothing = np.zeros_like(failing)
    if not subject.layout.in_place:
        return nothing
    x, fmt = subject.elements(subject.inputs[0]), subject.conditions.storage
    same = as_uint(subject.elements(subject.outcome.output)) == as_uint(x)
    if same.all():
        return failing
    # A kernel may also return x for a range of values. Places, not values, were skipped if the
    # unchanged inputs are strewn among the changed ones, or if the same input is changed elsewhere.
    idle = failing & same
    if not idle.any():
        return nothing
    ranks = fmt.rank(x)
    if np.isin(ranks[idle], ranks[~same]).any():
        return np.asarray(idle)
    places = np.flatnonzero(idle)
    in_one_stretch = same[places[0] : places[-1] + 1].all() and places.size >= 2
    order = np.argsort(ranks[idle | ~same], kind="stable")
    turns = np.count_nonzero(np.diff(idle[idle | ~same][order]))
    return idle if in_one_stretch and turns > 2 else nothing


def _misplaced(subject: Subject, rules: Sequence[Rule], failing: Array) -> KernelFault | None:
    """Look for a way of indexing under which the outputs are right."""
    layout = subject.layout
    wrong = np.flatnonzero(failing)
    if wrong.size < 2:
        return None
    wrong = wrong[:: -(-wrong.size // _SAMPLE)]
    sample = np.concatenate([wrong, np.arange(0, layout.count, -(-layout.count // _SAMPLE))])
    proper = layout.positions(sample)
    expected = subject.expected
    if expected is None and subject.model is not None and any(r.name == "bits" for r in rules):
        parts = [block.expected for _, block in subject.blocks(with_model=True)]
        expected = layout.embed(np.concatenate(parts), subject.conditions.output)  # type: ignore[arg-type]

    def verdicts(read: Array, written: Array) -> Array:
        inputs = [x[read] for x in subject.inputs]
        bits = None if expected is None else expected[read]
        block = Block(subject.conditions, inputs, subject.outcome.output[written], bits)
        return combine([rule.assess(block) for rule in rules])

    for text, place in _other_indexings(layout):
        other = place(sample)
        inside = (other >= 0) & (other < layout.size)
        other = np.clip(other, 0, layout.size - 1)
        tried = inside[: wrong.size]
        if tried.sum() < max(2, wrong.size // 2):
            continue
        for verb, read, written in (("written", proper, other), ("read", other, proper)):
            codes = verdicts(read, written)
            mended = (codes[: wrong.size] <= LAST_CHECKED) & tried
            outputs = as_uint(subject.outcome.output[written[: wrong.size][mended]])
            # Distinct right values do not turn up in another place by chance.
            convincing = np.unique(outputs).size >= 2 and mended.sum() >= 0.4 * tried.sum()
            if convincing and (codes[inside] >= FIRST_FAILURE).sum() <= 0.02 * tried.sum():
                message = f"right value, wrong place: elements are {verb} {text}"
                return KernelFault("wrong-place", message, int(failing.sum()))
    return None


def _other_indexings(layout: Layout) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    def strided(strides: Sequence[int], offset: int) -> Callable[[Array], Array]:
        def place(index: Array) -> Array:
            axes = zip(np.unravel_index(index, layout.shape), strides, strict=True)
            return np.asarray(offset + sum(at * stride for at, stride in axes))

        return place

    def moved(step: int) -> Callable[[Array], Array]:
        return strided(layout.strides, layout.offset + step)

    def swapped(mask: int) -> Callable[[Array], Array]:
        return lambda index: layout.positions(np.minimum(index ^ mask, layout.count - 1))

    dense = Layout(layout.shape).strides
    if layout.offset:
        yield f"as if the offset {layout.offset} were 0", moved(-layout.offset)
    if layout.strides != dense:
        for offset in sorted({layout.offset, 0}, reverse=True):
            yield (
                f"as if the strides {list(layout.strides)} were {list(dense)}",
                strided(dense, offset),
            )
    for axis in range(len(dense) - 1):
        strides = list(layout.strides)
        strides[axis] = strides[axis + 1] * layout.shape[axis + 1]
        if tuple(strides) not in (layout.strides, dense):
            yield (
                f"as if the strides {list(layout.strides)} were {strides}",
                strided(strides, layout.offset),
            )
    if len(dense) > 1:
        yield (
            "in transposed order",
            strided(Layout(layout.shape[::-1]).strides[::-1], layout.offset),
        )
    yield "in reverse order", lambda index: layout.positions(layout.count - 1 - index)
    for step in (1, -1, 2, -2, 4, -4, 8, -8):
        yield f"{abs(step)} too {'late' if step > 0 else 'early'} in the buffer", moved(step)
    for mask in (1, 2, 3):
        yield f"with the lanes of each vector exchanged (index XOR {mask})", swapped(mask)


def _by_position(subject: Subject, failing: Array, written: Array) -> KernelFault | None:
    """Compare the places where one input fails with those where the same input passes."""
    identity = np.zeros(failing.size, np.int64)
    for x in subject.inputs:
        _, label = np.unique(as_uint(subject.elements(x)), return_inverse=True)
        identity = identity * failing.size + label
    passing = written & ~failing
    row = subject.layout.row
    columns = np.arange(failing.size) % row
    count = int(failing.sum())

    def mixed(among: Array) -> Array:
        """The elements whose input both fails and passes within `among`."""
        both = np.intersect1d(identity[failing & among], identity[passing & among])
        return np.asarray(np.isin(identity, both) & among)

    twofold = mixed(written)
    for length in _VECTOR_LENGTHS:
        tail = columns >= row - row % length
        if not tail.any() or tail.all():
            continue
        where = f"the last {row % length} of each row of {row}, after whole vectors of {length}"
        if not (failing & ~tail).any() and _tail_is_no_coincidence(subject, failing, tail, twofold):
            message = f"tail only: all {count:,} failures lie in {where}"
            return KernelFault("tail-only", message, count)
        if twofold.any() and not mixed(tail).any() and not mixed(~tail).any():
            if not (failing & tail).any():
                message = f"vector body only: inputs that fail there pass in {where}"
                return KernelFault("body-only", message, count)
            message = (
                f"body and tail differ: some inputs fail in one and pass in the other ({where})"
            )
            return KernelFault("body-and-tail-differ", message, count)
    if twofold.any() and subject.conditions.storage.is_float:
        return _by_neighbours(subject, failing, twofold, columns)
    return None


def _tail_is_no_coincidence(subject: Subject, failing: Array, tail: Array, twofold: Array) -> bool:
    if (twofold & failing).any():
        return bool(tail.mean() <= 0.1 or (twofold & failing).sum() >= 2)
    # With no input in both places, the body must pass inputs from among those that fail.
    ranks = subject.conditions.storage.rank(subject.elements(subject.inputs[0]))
    among = (ranks >= ranks[failing].min()) & (ranks <= ranks[failing].max())
    return bool(tail[among].mean() ** failing.sum() < _CHANCE)


def _by_neighbours(
    subject: Subject, failing: Array, twofold: Array, columns: Array
) -> KernelFault | None:
    """Whether inputs that fail only sometimes do so beside a large or non-finite lane."""
    size = np.abs(widen(subject.elements(subject.inputs[0])))
    lanes = np.flatnonzero(twofold)
    fails, row = failing[lanes], subject.layout.row
    best: tuple[float, int, str] | None = None
    for length in _VECTOR_LENGTHS[:4]:
        first = lanes - columns[lanes] % length
        group = np.minimum(first[:, None] + np.arange(length), size.size - 1)
        in_vector = columns[lanes] < row - row % length
        others = np.where((group != lanes[:, None]) & in_vector[:, None], size[group], 0.0)
        largest = np.fmax.reduce(others, axis=1)
        has_nan = np.asarray(np.isnan(others).any(axis=1))
        threshold = largest[fails].min()
        either = np.where(has_nan, np.inf, largest)
        for text, beside in (
            (f"of magnitude {threshold:.7g} or more", largest >= threshold),
            ("that is NaN", has_nan),
            (f"that is NaN or at least {either[fails].min():.7g}", either >= either[fails].min()),
        ):
            if beside[fails].all() and not beside.all():
                chance = int(fails.sum()) * math.log(beside.mean())
                if chance < math.log(_CHANCE) and (best is None or chance < best[0]):
                    best = chance, length, text
    if best is None:
        return None
    count = int(fails.sum())
    message = (
        f"depends on its neighbours: {count:,} elements fail whose inputs pass elsewhere, and each "
        f"shares a vector of {best[1]} with a lane {best[2]}"
    )
    return KernelFault("depends-on-neighbours", message, count)
