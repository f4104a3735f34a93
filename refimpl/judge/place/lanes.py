"""Failures that follow an element's place in its vector rather than its value."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.judge.place.by_input import ByInput
from refimpl.judge.place.fault import place_fault
from refimpl.judge.place.indexings import some_of
from refimpl.judge.subject import Subject
from refimpl.layout import Layout
from refimpl.ops import rounded
from refimpl.outcome import KernelFault

VECTOR_LENGTHS = (2, 4, 8, 16, 32, 64)

# The largest probabilities of a coincidence that still count as a finding, as logarithms.
_UNLIKELY = math.log(2.5e-4)
_UNLIKELY_WITH_TWINS = math.log(0.02)  # if several of the very same inputs pass elsewhere
_VERY_UNLIKELY = math.log(1e-6)  # if a threshold was fitted to the failures
_MOST_POOLED = 1 << 15
# A lane is bullied by one of another order altogether, which sorted inputs never are.
_BULLYING = 4
_SHARING = (2, 3, 4, 8, 16)  # the lengths of vector in which that is looked for
_GLANCE = 1 << 10


def by_position(subject: Subject, failing: Array, written: Array) -> KernelFault | None:
    """Compare the places where one input fails with those where it, or one like it, passes."""
    if not (written & ~failing).any():
        return None
    places = ByInput(subject, failing, written)
    rows = _rows(subject.layout)
    fault = next(filter(None, (_by_tail(places, row) for row in rows)), None)
    if fault and fault.kind == "tail-only":
        return fault
    # A wrong lane of the vector code spares the tail too, and is the closer description.
    if lanes := _by_lane(subject, places, rows):
        return lanes
    if not subject.conditions.has_true_value:
        return fault
    fault = fault or _by_neighbours(subject, places, rows)
    # These too make one input fail here and pass there, and they have nothing to do with vectors.
    return None if fault and (_is_one_stretch(places) or _drifts(subject, places)) else fault


def _is_one_stretch(places: ByInput) -> bool:
    """Whether the failures, of many inputs, fill much of one short part of the buffer."""
    failing = places.index[places.fails]
    short = np.ptp(failing) < min(6 * failing.size, places.index.size / 2)
    return bool(short and np.unique(places.label[places.fails]).size >= 6)


def _drifts(subject: Subject, places: ByInput) -> bool:
    """Whether, of two like inputs that fail, the later is mostly the worse, or the better."""
    failing = np.flatnonzero(places.fails)
    pairs = np.stack([failing[:-1], failing[1:]])[:, :: -(-failing.size // _MOST_POOLED)]
    index = places.index[pairs.ravel()]
    errors = _steps_off(subject, index)
    worse, later = (np.sign(np.diff(each.reshape(2, -1), axis=0)) for each in (errors, index))
    return bool(abs((worse * later).sum()) > max(later.size / 4, 4 * later.size**0.5))


def _steps_off(subject: Subject, index: Array) -> Array:
    """How many values lie between each of these outputs and the right one."""
    fmt, inputs = subject.conditions.output, [subject.elements(x)[index] for x in subject.inputs]
    right = rounded(subject.conditions.op, inputs, fmt)
    output = subject.elements(subject.outcome.output)[index]
    return np.asarray(np.ptp([fmt.rank(output), fmt.rank(right)], axis=0).astype(float))


def _rows(layout: Layout) -> list[int]:
    """What a kernel may take for a row: the last axis, or several that lie together."""
    rows = [layout.row]
    for extent, stride in zip(layout.shape[-2::-1], layout.strides[-2::-1], strict=True):
        if extent > 1 and stride != rows[-1] * layout.strides[-1]:
            break
        rows.append(rows[-1] * extent)
    return list(dict.fromkeys(rows))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_chance(fails: Array, inside: Array) -> float:
    """Of failures that fall at random all falling `inside`."""
    count = int(fails.sum())
    return _log_choose(int(inside.sum()), count) - _log_choose(inside.size, count)


def _log_excess(hits: Array, share: float) -> float:
    """Of so many more hits than their `share`, by Chernoff's bound."""
    rate = float(hits.mean())
    if not 0 < share < rate:
        return 0.0
    misses = (1 - rate) * math.log((1 - share) / (1 - rate)) if rate < 1 else 0.0
    return hits.size * (rate * math.log(share / rate) + misses)


def _by_tail(places: ByInput, row: int) -> KernelFault | None:
    count = places.failing.size
    for left in sorted({row % length for length in VECTOR_LENGTHS} - {0, row}):
        tail = places.index % row >= row - left
        lengths = " or ".join(str(length) for length in VECTOR_LENGTHS if row % length == left)
        where = f"the last {left} of each row of {row:,}, which vectors of {lengths} leave over"
        if not (places.fails & ~tail).any():
            if _only_in_tail(places, tail):
                subject = "the one failure lies" if count == 1 else f"all {count:,} failures lie"
                return place_fault("tail-only", "tail only", f"{subject} in {where}", count)
        elif places.twofold[tail].any() and _differs_by_part(places, tail):
            if not (places.fails & tail).any():
                finding = f"inputs that fail there pass in {where}"
                return place_fault("body-only", "vector body only", finding, count)
            finding = f"some inputs fail in one and pass in the other ({where})"
            return place_fault("body-and-tail-differ", "body and tail differ", finding, count)
    return None


def _only_in_tail(places: ByInput, tail: Array) -> bool:
    twins = int((places.twofold & places.fails).sum())
    if twins:
        return _log_chance(places.fails, tail) < (_UNLIKELY_WITH_TWINS if twins > 1 else _UNLIKELY)
    # With no input in both places, the body must pass inputs from among those that fail.
    lanes = np.flatnonzero(places.fails)
    among = slice(lanes[0], lanes[-1] + 1)
    strewn = np.count_nonzero(np.diff(places.fails[among])) >= 4 or lanes.size == tail.sum() > 2
    return bool(strewn and _log_chance(places.fails[among], tail[among]) < _UNLIKELY)


def _differs_by_part(places: ByInput, tail: Array) -> bool:
    """Whether body and tail each treat an input consistently, but not alike."""
    if places.mixed(tail).any() or places.mixed(~tail).any():
        return False
    strewn = np.count_nonzero(np.diff(places.fails[~tail])) > max(8, places.fails.sum() / 10)
    if strewn and (places.fails & tail).any():
        return False
    # Noise does not give one input the same wrong bits time after time.
    lanes = np.flatnonzero(places.twofold & places.fails)
    if (
        np.count_nonzero((np.diff(places.label[lanes]) == 0) & (np.diff(places.output[lanes]) == 0))
        >= 2
    ):
        return True
    # Nor does it pass an input in the tail where the body fails a long run of inputs around it.
    body = np.flatnonzero(~tail)
    passes = np.concatenate([[-1], body[~places.fails[body]], [tail.size]])
    tried = tail & places.having(places.fails & ~tail)
    spared = np.flatnonzero(tried & ~places.fails)
    spared = spared[np.unique(places.label[spared], return_index=True)[1]]
    after = np.searchsorted(passes, spared)
    runs = np.searchsorted(body, passes[after]) - np.searchsorted(body, passes[after - 1], "right")
    chance = _log_choose(int(tried.sum()), spared.size) - np.log(np.maximum(runs, 1)).sum()
    if (
        spared.size >= 2
        and spared.size >= np.unique(places.label[tried]).size / 2
        and chance < _UNLIKELY
    ):
        return True
    # Or the tail fails many inputs that the body passes, and never the other way round.
    worse = np.unique(places.label[places.twofold & places.fails & tail]).size
    return not spared.size and -worse * math.log(2) < _VERY_UNLIKELY


def _by_lane(subject: Subject, places: ByInput, rows: Sequence[int]) -> KernelFault | None:
    """Whether the failures keep to some lanes of a vector, while other lanes pass like inputs."""
    suspects = list(_uneven_lanes(places.failing, rows))
    if not suspects:
        return None
    # Only where failing and passing inputs lie side by side do the lanes stand a fair comparison.
    changes = np.flatnonzero(np.diff(places.fails))
    distinct = np.unique(places.label[changes], return_index=True)[1]
    changes = changes[distinct][:: -(-distinct.size // _MOST_POOLED) or 1]
    fails = places.fails[changes]
    failing, passing = np.unique(changes + ~fails), np.unique(changes + fails)
    if np.unique(places.label[failing]).size < 8:
        return None
    found, jumps = [], _jumps(subject, places, failing)
    for row, wrong, count in suspects:
        length = wrong.size
        lane = places.index % row % length
        # On a grid of inputs each lane has values of its own sort, such as all the ties.
        if not jumps and _on_a_grid(lane, changes, length):
            continue
        if _may_follow_values(subject, places, wrong[lane]):
            continue
        share = float(wrong[lane].mean())
        chance = _log_choose(length, int(wrong.sum())) + min(
            _log_excess(wrong[lane[failing]], share), _log_excess(~wrong[lane[passing]], 1 - share)
        )
        found.append((chance, length, np.flatnonzero(wrong).tolist(), count))
    if not found or min(found)[0] > 2 * _VERY_UNLIKELY:
        return None
    _, length, lanes, count = min(found)
    spared = sorted(set(range(length)) - set(lanes))
    which = f"lane{'s' * (len(lanes) > 1)} {', '.join(map(str, lanes))}"
    if len(lanes) > max(3, len(spared)):
        which = f"every lane but {', '.join(map(str, spared))}"
    finding = (
        f"{count:,} failures lie in {which} of each {length} elements, counting "
        "from 0, and the other lanes pass on similar inputs"
    )
    return place_fault("wrong-lanes", "only some lanes", finding, count)


def _uneven_lanes(failing: Array, rows: Sequence[int]) -> Iterator[tuple[int, Array, int]]:
    """Each row and vector for which some lanes have nearly all failures: those, and how many."""
    lengths = (3, *VECTOR_LENGTHS)
    period = math.lcm(*lengths)
    for row in rows:
        by_column = np.bincount(failing % row % period, minlength=period)
        for length in (each for each in lengths if each <= row):
            counts = by_column.reshape(-1, length).sum(axis=0)
            wrong = counts > counts.max() / 16  # the driver may have a stray failure in any lane
            count = int(counts[wrong].sum())
            if not wrong.all() and count >= 0.95 * counts.sum():
                yield row, wrong, count


def _may_follow_values(subject: Subject, places: ByInput, in_lanes: Array) -> bool:
    """Whether like inputs that pass are no proof, as beside a tie or with another operand.

    Then the very same inputs must pass elsewhere, or most of these lanes be far off.
    """
    call = subject.conditions.call
    if call.op.is_boolean or not (call.op.arity > 1 or call.has_own_output):
        return False
    if (places.twofold & places.fails).sum() >= 2:
        return False
    index = places.index[in_lanes][:: -(-int(in_lanes.sum()) // _MOST_POOLED)]
    return bool((_steps_off(subject, index) > 1).mean() < 0.4)


def _on_a_grid(lane: Array, among: Array, length: int) -> bool:
    """Whether the lane follows from the order of the inputs: each is a fixed step from the last."""
    steps = np.diff(lane)[np.concatenate([among, among - 1])] % length
    return bool(np.bincount(np.minimum(steps, length - steps)).max() > 0.9 * steps.size)


@np.errstate(all="ignore")
def _jumps(subject: Subject, places: ByInput, failing: Array) -> bool:
    """Whether most of these outputs lie far outside those of the passing inputs on either side."""
    passing = np.flatnonzero(~places.fails)
    after = np.searchsorted(passing, failing).clip(1, passing.size - 1)
    output = places.output.view(subject.conditions.output.dtype)
    own, low, high = (widen(output[at]) for at in (failing, passing[after - 1], passing[after]))
    return bool((~(np.abs(own - low) <= 4 * np.abs(high - low))).mean() > 0.5)


@np.errstate(invalid="ignore")  # signalling NaNs
def _by_neighbours(subject: Subject, places: ByInput, rows: Sequence[int]) -> KernelFault | None:
    """Whether inputs that fail only sometimes do so beside a large or non-finite lane."""
    x = subject.elements(subject.inputs[0])
    if not (_most_are_bullied(x, places.failing) or places.may_be_twofold):
        return None
    size = np.abs(widen(x))
    pools = {}
    if np.count_nonzero(np.diff(places.fails)) >= 16:
        nearby = np.convolve(places.fails, np.ones(3, bool), "same")
        # If those that pass lie together, as a list of round numbers does, their values tell why.
        spared = places.index[nearby & ~places.fails]
        if np.ptp(np.quantile(spared, [0.25, 0.75])) >= size.size / 8:
            pools["among similar inputs that pass"] = nearby, 0.9
    # Repeated inputs show it even where the kernel has a fault of value as well.
    pools["whose inputs pass elsewhere"] = places.twofold & ~np.isnan(size[places.index]), 0.5
    for text, (pool, purity) in pools.items():
        chosen = np.flatnonzero(pool)[:: -(-int(pool.sum()) // _MOST_POOLED) or 1]
        lanes, fails = places.index[chosen], places.fails[chosen]
        if fails.sum() < 2 or fails.all():
            continue
        found = [
            (_log_chance(fails, beside), bully)
            for row in rows
            for length in _SHARING
            for bully, beside in _bullies(size, lanes, fails, row, length)
            if fails[beside].mean() >= purity and (~beside[~fails]).mean() >= purity / 2
        ]
        if found and min(found)[0] < _VERY_UNLIKELY:
            count = int(places.fails[pool].sum())
            finding = (
                f"{count:,} elements fail {text}, and each shares a "
                f"vector with a lane {min(found)[1]}"
            )
            return place_fault("depends-on-neighbours", "depends on its neighbours", finding, count)
    return None


def _most_are_bullied(x: Array, failing: Array) -> bool:
    """By any lane that is near enough to share a vector."""
    some, reach = some_of(failing, _GLANCE), max(_SHARING) - 1
    around = np.clip(some[:, None] + np.arange(-reach, reach + 1), 0, x.size - 1)
    spared = np.abs(widen(x[around])).max(axis=1) / _BULLYING <= np.abs(widen(x[some]))
    return bool(np.count_nonzero(spared) <= some.size / 2)


def _bullies(
    size: Array, lanes: Array, fails: Array, row: int, length: int
) -> Iterator[tuple[str, Array]]:
    """Each sort of neighbour that every failing lane has, and which lanes have one."""

    def neighbours(lanes: Array) -> Array:
        columns = lanes % row
        # A row's last vector may be padded or masked, so it counts as one too.
        group = (columns - columns % length)[:, None] + np.arange(length)
        others = (group != columns[:, None]) & (group < row)
        return np.where(others, size[(lanes - columns)[:, None] + np.minimum(group, row - 1)], 0.0)

    few = lanes[fails][:: -(-int(fails.sum()) // 64)]
    if (neighbours(few).max(axis=1) / _BULLYING <= size[few]).any():
        return
    others = neighbours(lanes)
    nans = np.isnan(others)
    largest, has_nan = np.where(nans, 0.0, others).max(axis=1), np.asarray(nans.any(axis=1))
    least = largest[fails].min()
    yield f"of magnitude {least:.7g} or more", largest >= least
    if has_nan[fails].all():
        yield "that is NaN", has_nan
    elif has_nan[fails].any():
        least = largest[fails & ~has_nan].min()
        yield f"that is NaN, or of magnitude {least:.7g} or more", has_nan | (largest >= least)
