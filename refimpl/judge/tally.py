"""Running totals of verdicts. Tallies of parts merge, in any order, into that of the whole."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of
from refimpl.judge.binades import binade_count, binades_of
from refimpl.judge.buckets import Buckets, run_starts
from refimpl.judge.cells import cells_of, count_cells, is_comparison
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.measure import LARGEST_ERROR, Block
from refimpl.judge.patterns import cut

WORST_KEPT = 3  # cases of each kind of failure
HISTOGRAM_EDGES = tuple(2.0**n for n in range(-1, 25))  # upper edges in ULP; a last bin is open
_BUCKET_BITS = 16
NAN_BUCKET = 1 << _BUCKET_BITS
_FAILURES = tuple(Code)[FIRST_FAILURE:]


class Sample(NamedTuple):
    """One element as bits. Sorting puts the worst first, and breaks ties by input."""

    negative_severity: float
    rank: int  # the ranks of its `_ordering`, side by side
    position: int
    inputs: tuple[int, ...]
    output: int
    wanted: int
    error: float | None


def buckets_of(x: Array, fmt: Format) -> tuple[Array, Array]:
    """The ranks of inputs, and their top 16 bits. NaNs have no order, and share one bucket."""
    ranks = fmt.rank(x).astype(np.uint64)
    buckets = (ranks >> max(fmt.width - _BUCKET_BITS, 0)).astype(np.intp)
    buckets[fmt.is_nan(x)] = NAN_BUCKET
    return ranks, buckets


def count_below(parts: Iterable[Array], ranks: Array, inclusive: bool) -> Array:
    """How many of these values have a rank below each of `ranks`, or if told, up to it."""
    totals = np.zeros(ranks.size, np.int64)
    for x in parts:
        own = np.sort(format_of(x).rank(x))
        totals += own.searchsorted(ranks.astype(own.dtype), "right" if inclusive else "left")
    return totals


@dataclass
class Failures(Buckets):
    """One kind of failure, by the first operand's bucket; and the worst cases."""

    worst: list[Sample] = field(default_factory=list)

    @classmethod
    def of_run(cls, ranks: range, fmt: Format, mask: Array | None = None) -> "Failures":
        """The inputs that have these ranks, or those of them in the mask, with no worst cases."""
        rows = []
        for part in cut(ranks, 1 << fmt.width - _BUCKET_BITS):
            within = slice(part.start - ranks.start, part.stop - ranks.start)
            lanes = range(len(part)) if mask is None else np.flatnonzero(mask[within])
            if len(lanes):
                rows.append((len(lanes), part[lanes[0]], part[lanes[-1]]))
        counts, firsts, lasts = np.array(rows, np.uint64).T
        _, buckets = buckets_of(fmt.unrank(firsts), fmt)
        failures = cls()
        failures.merge(cls(buckets, counts.astype(np.int64), firsts, lasts))
        return failures

    def merge(self, other: "Failures") -> None:
        self.add(other)
        self.worst = _worst_distinct([*self.worst, *other.worst])


@dataclass
class Scores:
    """What one rule said, or all rules together."""

    counts: list[int] = field(default_factory=lambda: [0] * len(Code))
    largest: Sample | None = None  # the largest finite error
    failures: dict[Code, Failures] = field(default_factory=dict)
    cells: Buckets = field(default_factory=Buckets)  # one rule's, if there are several operands

    @property
    def failed(self) -> int:
        return sum(self.counts[FIRST_FAILURE:])

    @property
    def unjudged(self) -> int:
        return self.counts[Code.UNJUDGED] + self.counts[Code.UNDECIDED]

    @property
    def checked(self) -> int:
        return sum(self.counts) - self.unjudged

    @property
    def max_ulp(self) -> float | None:
        return None if self.largest is None else abs(self.largest.negative_severity)

    def merge(self, other: "Scores") -> None:
        self.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        self.largest = min(filter(None, (self.largest, other.largest)), default=None)
        for code, failures in other.failures.items():
            self.failures.setdefault(code, Failures()).merge(failures)
        if other.cells.buckets.size:
            self.cells.add(other.cells)


@dataclass
class Tally:
    overall: Scores = field(default_factory=Scores)
    rules: dict[str, Scores] = field(default_factory=dict)
    histogram: list[int] = field(default_factory=lambda: [0] * (len(HISTOGRAM_EDGES) + 1))
    binades: dict[int, float] = field(default_factory=dict)  # the first operand's
    waived: dict[int, int] = field(default_factory=dict)  # by the waiver's place in the list

    def merge(self, other: "Tally") -> None:
        self.overall.merge(other.overall)
        for name, scores in other.rules.items():
            self.rules.setdefault(name, Scores()).merge(scores)
        self.histogram = [a + b for a, b in zip(self.histogram, other.histogram, strict=True)]
        for binade, error in other.binades.items():
            if error > self.binades.get(binade, -1.0):
                self.binades[binade] = error
        for number, count in other.waived.items():
            self.waived[number] = self.waived.get(number, 0) + count

    def add_alike(self, codes: Iterable[tuple[str, int]], count: int) -> None:
        """Count elements that each rule, by name, either passes or leaves unjudged."""
        overall = int(Code.UNJUDGED)
        for name, code in codes:
            self.rules.setdefault(name, Scores()).counts[code] += count
            overall = min(overall, code)
        self.overall.counts[overall] += count

    def add_errors(self, count: int, above: Sequence[int]) -> None:
        """Put errors in the histogram, given how many exceed each of its first edges."""
        for number, (more, fewer) in enumerate(zip([count, *above], [*above, 0], strict=True)):
            self.histogram[number] += more - fewer

    def fail(self, masks: Mapping[str, Array], ranks: range, fmt: Format) -> None:
        """Turn passes into plain numbers that are too far off: by rule, a mask over the ranks."""
        codes = {name: Code.BITS_DIFFER if name == "bits" else Code.INACCURATE for name in masks}
        counted = np.zeros(len(ranks), bool)
        for name in sorted(masks, key=codes.__getitem__, reverse=True):
            mask, code, scores = np.ascontiguousarray(masks[name]), codes[name], self.rules[name]
            for counts, which in ((scores.counts, mask), (self.overall.counts, mask > counted)):
                count = int(np.count_nonzero(which))
                counts[code] += count
                counts[Code.PASSED] -= count
            counted |= mask
            if mask.any():
                scores.merge(Scores(failures={code: Failures.of_run(ranks, fmt, mask)}))

    def standing_for(self, ranks: range, fmt: Format) -> "Tally":
        """Make the tally of a few inputs that fare alike count all that have these ranks."""
        count = len(ranks)
        self.histogram = [count if each else 0 for each in self.histogram]
        self.waived = dict.fromkeys(self.waived, count)
        for scores in (self.overall, *self.rules.values()):
            scores.counts = [count if each else 0 for each in scores.counts]
            for code, failures in scores.failures.items():
                scores.failures[code] = replace(Failures.of_run(ranks, fmt), worst=failures.worst)
        return self

    def indexed_by_input(self) -> "Tally":
        """Give each case its input's bits as its index, whatever it was judged with."""
        return self._moved(lambda sample: sample.inputs[0])

    def indexed_by(self, index: Array) -> "Tally":
        """Give each case of a tally from 0 the index of its lane."""
        return self._moved(lambda sample: int(index[sample.position]))

    def _moved(self, position: Callable[[Sample], int]) -> "Tally":
        def moved(sample: Sample) -> Sample:
            return sample._replace(position=position(sample))

        for scores in (self.overall, *self.rules.values()):
            scores.largest = scores.largest and moved(scores.largest)
            for failures in scores.failures.values():
                failures.worst = list(map(moved, failures.worst))
        return self


def combine(verdicts: Sequence[Array]) -> Array:
    """One code for all rules: failed or checked if any rule says so."""
    if len(verdicts) == 1:
        return verdicts[0]
    table = np.stack(verdicts)
    gravest = table.max(axis=0)
    checked = np.where(table <= LAST_CHECKED, table.astype(np.int8), -1).max(axis=0)
    overruled = (gravest == Code.UNJUDGED) & (checked >= 0)
    return np.asarray(np.where(overruled, checked, gravest), np.uint8)


@dataclass(frozen=True)
class Assessment:
    """What was said of each element of a block."""

    block: Block
    codes: Mapping[str, Array]  # by rule
    waived: dict[int, int]  # how many elements each waiver covered, by its place in the list
    wanted: Mapping[str, Array] = field(default_factory=dict)  # by rule, if not the nearest result

    @cached_property
    def overall(self) -> Array:
        return combine(list(self.codes.values()))

    @np.errstate(all="ignore")
    def tally(self, start: int, *, by_cell: bool = True) -> Tally:
        """`start` is the flat index of the block's first element."""
        block, tally = self.block, Tally(waived=self.waived)
        sizes = block.sizes if block.conditions.has_true_value else None
        for name, codes in self.codes.items():
            scores = tally.rules[name] = _scores(block, codes, sizes, start)
            wanted = block.expected if name == "bits" else self.wanted.get(name)
            for code in _FAILURES:
                if scores.counts[code]:
                    lanes = np.flatnonzero(codes == int(code))
                    scores.failures[code] = _failures(block, lanes, wanted, start)
        if len(self.codes) == 1:
            tally.overall = Scores(list(scores.counts), scores.largest)
        else:
            tally.overall = _scores(block, self.overall, sizes, start)
        if sizes is not None:
            _add_distribution(tally, block, _measured(sizes, self.overall))
        if by_cell:
            self.add_cells(tally)
        return tally

    def add_cells(self, tally: Tally) -> None:
        """Only failures of several operands need cells, but then of passing blocks too."""
        if self.block.inputs[1:]:
            cells = cells_of(self.block)
            for name, codes in self.codes.items():
                tally.rules[name].cells.add(count_cells(self.block, cells, codes))


def _measured(sizes: Array, codes: Array) -> Array:
    """The sizes that count: of checked elements, permitted flushes left out."""
    if not codes.any():
        return sizes
    left_out = np.zeros(codes.size, bool)
    for code in (Code.PERMITTED_FLUSH, Code.UNJUDGED, Code.UNDECIDED, Code.NEVER_WRITTEN):
        left_out |= codes == int(code)
    return np.where(left_out, -1.0, sizes) if left_out.any() else sizes


def _scores(block: Block, codes: Array, sizes: Array | None, start: int) -> Scores:
    scores = Scores()
    for code in range(1, int(codes.max()) + 1):
        scores.counts[code] = int(np.count_nonzero(codes == code))
    scores.counts[Code.PASSED] = codes.size - sum(scores.counts)
    if sizes is not None:
        sizes = _measured(sizes, codes)
        if (largest := sizes.max()) >= 0:
            lane = least_of(block, np.flatnonzero(sizes == largest))
            scores.largest = sample_at(block, lane, largest, None, start)
    return scores


def _failures(block: Block, lanes: Array, wanted: Array | None, start: int) -> Failures:
    severity = np.zeros(lanes.size)
    if block.conditions.has_true_value:
        severity = np.fmin(np.abs(block.error[lanes]), LARGEST_ERROR)
    failures, ordering = Failures(), _ordering(block, lanes)
    for _ in range(WORST_KEPT):
        if (largest := severity.max()) >= 0:
            ties = np.flatnonzero(severity == largest)
            chosen = ties[_least([own[ties] for own in ordering]) if ties.size > 1 else 0]
            failures.worst.append(sample_at(block, lanes[chosen], largest, wanted, start))
            severity[reduce(np.logical_and, (own == own[chosen] for own in ordering))] = -1
    fmt = block.conditions.storage
    failures.add(_in_buckets(fmt.unrank(np.sort(ordering[0])), fmt))
    return failures


def _in_buckets(x: Array, fmt: Format) -> Buckets:
    """For inputs in the order of their ranks. Those of NaNs lie at both ends."""
    ranks, buckets = buckets_of(x, fmt)
    starts = run_starts(buckets)
    stops = np.append(starts[1:], x.size)
    return Buckets(buckets[starts], stops - starts, ranks[starts], ranks[stops - 1])


def _ordering(block: Block, lanes: Array | slice) -> list[Array]:
    """Each operand's ranks, by which cases are told apart and their ties are broken.

    A comparison's cases go by the first operand alone.
    """
    call = block.conditions.call
    operands = list(zip(call.inputs, block.inputs, strict=True))
    return [fmt.rank(x[lanes]) for fmt, x in operands[: 1 if is_comparison(call.op) else None]]


def least_of(block: Block, lanes: Array) -> int:
    """Of lanes that tie, the one to show."""
    return int(lanes[_least(_ordering(block, lanes)) if lanes.size > 1 else 0])


def _least(ordering: Sequence[Array]) -> int:
    """The first place with the least first operand, and of those the least second, and so on."""
    first, *others = ordering
    places = np.flatnonzero(first == first.min())
    for own in others:
        places = places[own[places] == own[places].min()]
    return int(places[0])


def sample_at(block: Block, lane: int, severity: float, wanted: Array | None, start: int) -> Sample:
    def bits(array: Array) -> int:
        return int(as_uint(array)[lane])

    error = None
    if block.conditions.has_true_value and block.sizes[lane] >= 0:
        error = math.copysign(block.sizes[lane], block.error[lane])
    rank = 0
    for own in _ordering(block, slice(lane, lane + 1)):
        rank = rank << 8 * own.itemsize | int(own[0])
    return Sample(
        -float(severity),
        rank,
        start + int(lane),
        tuple(map(bits, block.inputs)),
        bits(block.output),
        bits(block.nearest if wanted is None else wanted),
        error,
    )


def _worst_distinct(samples: Iterable[Sample]) -> list[Sample]:
    distinct: dict[int, Sample] = {}
    for sample in sorted(samples):
        distinct.setdefault(sample.rank, sample)
    return list(distinct.values())[:WORST_KEPT]


def histogram_bins(sizes: Array) -> Array:
    """The bin of each non-negative error: the first whose upper edge is not below it."""
    exponents = (sizes.view(np.int64) - 1) >> 52
    return np.asarray(np.clip(exponents - 1021, 0, len(HISTOGRAM_EDGES)))


def _add_distribution(tally: Tally, block: Block, sizes: Array) -> None:
    fmt, largest = block.conditions.storage, float(sizes.max())
    above = [int(np.count_nonzero(sizes > edge)) for edge in HISTOGRAM_EDGES if edge < largest]
    tally.add_errors(int(np.count_nonzero(sizes >= 0)), above)
    binades = binades_of(block.inputs[0], fmt)
    if binades.min() == binades.max():
        tally.binades = {int(binades[0]): largest} if largest >= 0 else {}
        return
    worst = np.full(binade_count(fmt), -1.0)
    np.maximum.at(worst, binades.astype(np.intp), sizes)
    found = np.flatnonzero(worst >= 0)
    tally.binades = dict(zip(found.tolist(), worst[found].tolist(), strict=True))
