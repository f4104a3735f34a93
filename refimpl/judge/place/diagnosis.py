"""Faults of place rather than of value. Each is claimed only on evidence that excludes chance."""

from collections.abc import Iterator

import numpy as np

from refimpl.arithmetic import BLOCK, widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.measure import Block
from refimpl.judge.place.fault import place_fault
from refimpl.judge.place.lanes import by_position
from refimpl.judge.place.operands import misread
from refimpl.judge.place.strides import misplaced
from refimpl.judge.subject import Subject
from refimpl.layout import poison
from refimpl.ops import rounded
from refimpl.outcome import KernelFault

# With one of these faults, where outputs are wrong or unchanged says nothing more.
SPOIL_EVERYTHING = ("buffers-swapped", "reads-output", "race")

_SAMPLE = 2048
_STRETCH = 8  # failures in a row that no noise leaves as they were


def never_written(subject: Subject, index: Array, block: Block, codes: Array) -> Array | None:
    """Which lanes, with these flat indices, an out-of-place kernel left alone, if any."""
    layout, fmt = subject.layout, subject.conditions.output
    if subject.outcome.unwritten is not None:
        confirmed = subject.elements(subject.outcome.unwritten, index[0], index[-1] + 1)
        return confirmed[index - index[0]] if confirmed.any() else None
    if layout.in_place or codes.max() < FIRST_FAILURE:
        return None
    lanes = np.flatnonzero(codes > LAST_CHECKED)
    still = np.zeros(codes.size, bool)
    still[lanes] = as_uint(block.output)[lanes] == as_uint(
        poison(fmt, layout.positions(index[lanes]))
    )
    failing, found = still & (codes >= FIRST_FAILURE), np.zeros(codes.size, bool)
    for start in np.unique(index[failing] // BLOCK) * BLOCK:
        part = slice(*index.searchsorted([start, start + BLOCK]))
        own = still[part]
        # A short wrong result may match its poison by chance, so far more must, or a run.
        if fmt.size <= 2 and own.sum() < np.count_nonzero(codes[part] > LAST_CHECKED) / 4:
            own = _in_runs(own, index[part] - start, 3 if fmt.size == 2 else 6)
        if (own & failing[part]).any():
            found[part] = own
    # Adding a tiny result to the poison leaves it as it was too.
    return found if found.any() and not _reads_output(subject) else None


def _in_runs(marked: Array, places: Array, least: int) -> Array:
    """Those of the marked places in a block that lie in a run of so many."""
    whole = np.zeros(BLOCK, bool)
    whole[places] = marked
    starts = np.convolve(whole, np.ones(least, int))[least - 1 :] == least
    return np.asarray(np.convolve(starts, np.ones(least, bool))[places])


@np.errstate(all="ignore")
def _reads_output(subject: Subject) -> KernelFault | None:
    """Whether the outputs are the right results combined with the poison, as by `+=`."""
    layout, fmt = subject.layout, subject.conditions.output
    if layout.in_place or fmt.size == 1:
        return None
    places = layout.positions(np.arange(0, layout.count, -(-layout.count // _SAMPLE) | 1))
    right = widen(rounded(subject.conditions.op, [x[places] for x in subject.inputs], fmt))
    before, output = widen(poison(fmt, places)), widen(subject.outcome.output[places])
    ways = {"added to": np.add, "subtracted from": np.subtract, "multiplied into": np.multiply}
    for verb, combine in ways.items():
        both = combine(before, right)
        room = np.maximum(np.abs(both), np.abs(before)) * fmt.is_float * 2.0 ** (3 - fmt.precision)
        telling = np.minimum(np.abs(both - before), np.abs(both - right)) > 4 * room
        hits = np.count_nonzero(telling & (np.abs(output - both) <= room))
        if hits >= max(_STRETCH, 0.75 * telling.sum()):
            message = f"Each result was {verb} what the output buffer held, not stored over it."
            return KernelFault("reads-output", message, layout.count)
    return None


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
        finding = (
            f"{count:,} of the {layout.size - layout.count:,} places between the elements changed, "
            f"first at buffer index {first}"
        )
        advice = (
            "If the kernel may write there, or its buffer did not start as the set's, use "
            "--padding ignore"
        )
        yield place_fault(
            "padding-overwritten", "padding overwritten", finding, count, advice=advice
        )


def diagnose(subject: Subject, codes: Array) -> list[KernelFault]:
    """What the places of the failing elements say about their cause."""
    if any(fault.kind in SPOIL_EVERYTHING for fault in subject.outcome.faults):
        return []
    failing, unwritten = codes >= FIRST_FAILURE, codes == Code.NEVER_WRITTEN
    if whole := _reads_output(subject) or misread(subject, codes) or misplaced(subject, failing):
        return [whole]
    faults: list[KernelFault] = []
    held = "their input" if subject.layout.in_place else "what the buffer started with"
    extent = "the whole output" if unwritten.all() else ""
    if not unwritten.any() and subject.outcome.unwritten is None:
        # Out of place, a buffer that nobody poisoned most likely began as zeros.
        before = as_uint(subject.elements(subject.inputs[0])) if subject.layout.in_place else 0
        same = as_uint(subject.elements(subject.outcome.output)) == before
        if not subject.layout.in_place:
            held = "zero, as in a fresh buffer"
        elif same.all():
            extent = "the whole output"
        if extent or (subject.conditions.output.size > 1 and _skipped(subject, failing, same)):
            unwritten = failing & same
    if unwritten.any():
        places = np.flatnonzero(unwritten)
        first = list(map(int, np.unravel_index(places[0], subject.layout.shape)))
        count = (
            "1 element still holds" if places.size == 1 else f"{places.size:,} elements still hold"
        )
        finding = f"{count} {held} ({extent or f'first at {first}'})"
        variety = extent and "nothing ran"
        faults.append(
            place_fault("never-written", "never written", finding, places.size, variety=variety)
        )
    failing = failing & ~unwritten
    if failing.any() and (pattern := by_position(subject, failing, ~unwritten)):
        faults.append(pattern)
    return faults


def _skipped(subject: Subject, failing: Array, same: Array) -> bool:
    """Whether the failures that are the `same` as before were left out for their place.

    A kernel may also return x, or zero, for a range of values. Places were skipped if the inputs
    that it left are strewn among those that it changed, or are changed elsewhere.
    """
    idle, in_place = failing & same, subject.layout.in_place
    if idle.sum() < (1 if in_place else _STRETCH) or same.all():
        return False
    runs = np.cumsum(~same)[idle]
    in_stretches = (np.bincount(runs)[runs] >= _STRETCH).mean() >= 0.9
    in_stretches &= np.unique(runs).size <= np.count_nonzero(~same) / 4  # so are the written ones
    if not in_stretches and not (in_place and idle.sum() >= 0.9 * failing.sum()):
        return False
    ranks = subject.conditions.storage.rank(subject.elements(subject.inputs[0]))
    left, changed = np.unique(ranks[idle]), np.unique(ranks[~same])
    twins = np.isin(left, changed).sum()
    if in_place and twins >= left.size / 2:
        return True
    gaps = np.unique(np.searchsorted(changed, left)).size
    return bool(gaps >= max(6, min(left.size, changed.size) / 8))
