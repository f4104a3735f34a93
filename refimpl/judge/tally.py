"""Running totals of verdicts. Tallies of parts merge, in any order, into that of the whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.measure import LARGEST_ERROR, Block

WORST_KEPT = 3  # cases of each kind of failure
HISTOGRAM_EDGES = tuple(2.0**n for n in range(-1, 25))  # upper edges in ULP; a last bin is open
NAN_BUCKET = 1 << 16


class Sample(NamedTuple):
    """One element as bits. Sorting puts the worst first, and breaks ties by input."""

    negative_severity: float
    rank: int
    position: int
    inputs: tuple[int, ...]
    output: int
    wanted: int
    error: float | None


def buckets_of(x: Array, fmt: Format) -> tuple[Array, Array]:
    """The ranks of inputs, and their top 16 bits. NaNs have no order, and share one bucket."""
    ranks = fmt.rank(x).astype(np.uint64)
    buckets = (ranks >> (fmt.width - 16)).astype(np.intp)
    buckets[fmt.is_nan(x)] = NAN_BUCKET
    return ranks, buckets


@dataclass
class Failures:
    """One kind of failure: each bucket's count, first and last rank; and the worst cases."""

    buckets: Array = field(default_factory=lambda: np.empty(0, np.intp))
    counts: Array = field(default_factory=lambda: np.empty(0, np.int64))
    firsts: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    lasts: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    worst: list[Sample] = field(default_factory=list)

    def merge(self, other: "Failures") -> None:
        buckets, counts, firsts, lasts = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("buckets", "counts", "firsts", "lasts")
        )
        order = np.argsort(buckets, kind="stable")
        starts = np.flatnonzero(np.diff(buckets[order], prepend=-1))
        self.buckets = buckets[order][starts]
        self.counts = np.add.reduceat(counts[order], starts)
        self.firsts = np.minimum.reduceat(firsts[order], starts)
        self.lasts = np.maximum.reduceat(lasts[order], starts)
        self.worst = _worst_distinct([*self.worst, *other.worst])


@dataclass
class Scores:
    """What one rule said, or all rules together."""

    counts: list[int] = field(default_factory=lambda: [0] * len(Code))
    largest: Sample | None = None  # the largest finite error
    failures: dict[Code, Failures] = field(default_factory=dict)

    @property
    def failed(self) -> int:
        return sum(self.counts[FIRST_FAILURE:])

    @property
    def unjudged(self) -> int:
        return self.counts[Code.UNJUDGED] + self.counts[Code.UNDECIDED]

    @property
    def checked(self) -> int:
        return sum(self.counts) - self.unjudged

    def merge(self, other: "Scores") -> None:
        self.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        self.largest = min(filter(None, (self.largest, other.largest)), default=None)
        for code, failures in other.failures.items():
            self.failures.setdefault(code, Failures()).merge(failures)


@dataclass
class Tally:
    overall: Scores = field(default_factory=Scores)
    rules: dict[str, Scores] = field(default_factory=dict)
    histogram: list[int] = field(default_factory=lambda: [0] * (len(HISTOGRAM_EDGES) + 1))
    binades: dict[int, float] = field(default_factory=dict)  # by a rank's sign and exponent
    waived: dict[int, int] = field(default_factory=dict)  # by the waiver's place in the list

    def merge(self, other: "Tally") -> None:
        self.overall.merge(other.overall)
        for name, scores in other.rules.items():
            self.rules.setdefault(name, Scores()).merge(scores)
        self.histogram = [a + b for a, b in zip(self.histogram, other.histogram, strict=True)]
        for binade, error in other.binades.items():
            self.binades[binade] = max(error, self.binades.get(binade, 0.0))
        for number, count in other.waived.items():
            self.waived[number] = self.waived.get(number, 0) + count


def combine(verdicts: Sequence[Array]) -> Array:
    """One code for all rules: failed or checked if any rule says so."""
    if len(verdicts) == 1:
        return verdicts[0]
    table = np.stack(verdicts)
    gravest = table.max(axis=0)
    checked = np.where(table <= LAST_CHECKED, table.astype(np.int8), -1).max(axis=0)
    overruled = (gravest == Code.UNJUDGED) & (checked >= 0)
    return np.asarray(np.where(overruled, checked, gravest), np.uint8)


@np.errstate(all="ignore")
def tally_block(block: Block, verdicts: dict[str, Array], start: int) -> Tally:
    """The tally of one block, whose first element has the flat index `start`."""
    overall = combine(list(verdicts.values()))
    tally = Tally()
    sizes = _finite_sizes(block)
    for name, codes in verdicts.items():
        scores = tally.rules[name] = _scores(block, codes, sizes, start)
        wanted = block.expected if name == "bits" else None
        for code in Code:
            if code >= FIRST_FAILURE and scores.counts[code]:
                lanes = np.flatnonzero(codes == int(code))
                scores.failures[code] = _failures(block, lanes, wanted, start)
    if len(verdicts) == 1:
        tally.overall = Scores(list(scores.counts), scores.largest)
    else:
        tally.overall = _scores(block, overall, sizes, start)
    if sizes is not None:
        _add_distribution(tally, block, _measured(sizes, overall))
    return tally


def _finite_sizes(block: Block) -> Array | None:
    """|error| where both the output and the true value are finite, and -1 elsewhere."""
    if not block.conditions.has_true_value:
        return None
    sizes = np.fmin(np.abs(block.error), LARGEST_ERROR)
    sizes[~(np.isfinite(widen(block.output)) & np.isfinite(block.truth.value))] = -1
    return np.asarray(sizes)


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
    for code in range(int(codes.min()), int(codes.max()) + 1):
        scores.counts[code] = int(np.count_nonzero(codes == code))
    if sizes is not None:
        sizes = _measured(sizes, codes)
        if (largest := sizes.max()) >= 0:
            lanes = np.flatnonzero(sizes == largest)
            lane = lanes[block.conditions.storage.rank(block.inputs[0][lanes]).argmin()]
            scores.largest = sample_at(block, lane, largest, None, start)
    return scores


def _failures(block: Block, lanes: Array, wanted: Array | None, start: int) -> Failures:
    ranks, buckets = buckets_of(block.inputs[0][lanes], block.conditions.storage)
    severity = np.zeros(lanes.size)
    if block.conditions.has_true_value:
        severity = np.fmin(np.abs(block.error[lanes]), LARGEST_ERROR)
    worst = []
    for _ in range(WORST_KEPT):
        if (largest := severity.max()) >= 0:
            ties = np.flatnonzero(severity == largest)
            chosen = ties[ranks[ties].argmin()]
            worst.append(sample_at(block, lanes[chosen], largest, wanted, start))
            severity[ranks == ranks[chosen]] = -1
    failures = Failures()
    if buckets.min() == buckets.max():
        ends = ranks.min(keepdims=True), ranks.max(keepdims=True)
        failures.merge(Failures(buckets[:1], np.array([lanes.size], np.int64), *ends, worst))
    else:
        failures.merge(Failures(buckets, np.ones(lanes.size, np.int64), ranks, ranks, worst))
    return failures


def sample_at(block: Block, lane: int, severity: float, wanted: Array | None, start: int) -> Sample:
    def bits(array: Array) -> int:
        return int(as_uint(array)[lane])

    error = None
    if block.conditions.has_true_value and np.isfinite(widen(block.output[lane : lane + 1]))[0]:
        finite = np.isfinite(block.truth.value[lane])
        error = float(np.clip(block.error[lane], -LARGEST_ERROR, LARGEST_ERROR)) if finite else None
    return Sample(
        -float(severity),
        int(block.conditions.storage.rank(block.inputs[0][lane : lane + 1])[0]),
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
    fmt = block.conditions.storage
    binades = fmt.rank(block.inputs[0]) >> fmt.fraction_bits
    if sizes.min() < 0:
        lanes = np.flatnonzero(sizes >= 0)
        sizes, binades = sizes[lanes], binades[lanes]
    tally.histogram = np.bincount(histogram_bins(sizes), minlength=len(tally.histogram)).tolist()
    if sizes.size and binades.min() == binades.max():
        tally.binades = {int(binades[0]): float(sizes.max())}
        return
    worst = np.full(1 << (fmt.width - fmt.fraction_bits), -1.0)
    np.maximum.at(worst, binades.astype(np.intp), sizes)
    found = np.flatnonzero(worst >= 0)
    tally.binades = dict(zip(found.tolist(), worst[found].tolist(), strict=True))
