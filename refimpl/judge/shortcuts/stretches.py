"""Judging a stretch of outputs that lie on a line by a few of them.

If the outputs are constant and the op is monotonic, or they are in step with the inputs and the op
is on an asymptote, the error is monotonic. When its ends then get the same verdict, fall in one
bin and are clear of the bound, so does all that lies between. Failing stretches count too.

A formula has no stated asymptotes. Its stretches are those where it is proved to be NaN, zero or
far outside f32's range throughout.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.input_ranges import parse_range, runs_of
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.measure import LARGEST_ERROR, Block
from refimpl.judge.shortcuts.envelopes import IRREGULAR, Envelope
from refimpl.judge.shortcuts.straight_outputs import OutputLine
from refimpl.judge.shortcuts.strip import Strip, spread
from refimpl.judge.tally import WORST_KEPT, Tally, histogram_bins
from refimpl.literals import value_of
from refimpl.ops.pieces import is_flat

_UNFLUSHED = (Code.PASSED, Code.UNJUDGED)
_DEPTH = 4  # at an asymptote's very end, a C library's float64 result may still wobble by a bit
_PROBES = 33
_SEARCH_PROBES = 256
_CLEAR = 1 + 2.0**-10  # of a bound, by far more than any doubt in the true value


def is_monotonic(strip: Strip, lanes: range, line: OutputLine, wanted: OutputLine | None) -> bool:
    """Whether the verdict and the error can only change one way along these lanes."""
    conditions = strip.terms.conditions
    op = conditions.op
    if strip.expected is not None and (wanted is None or not _never_cross(line, wanted)):
        return False
    low, high = sorted(value_of(strip.start + lane, F32) for lane in (lanes[0], lanes[-1]))
    if op.formula and not (line.is_special and is_flat(op, low, high)):
        return False
    if low != low:
        # The exact result keeps the input's payload, which a constant NaN may match just once.
        return line.kind != "sloped" and not (conditions.strict_nan and strip.expected is None)
    if op.formula:
        return True
    reach = [end * scale for end in (low, high) for scale in (_DEPTH, 1 / _DEPTH)]
    on_asymptote = any(each.low <= min(reach) and max(reach) <= each.high for each in op.asymptotes)
    if line.kind == "sloped":
        one_binade = len({(line.level + lane) >> F32.fraction_bits for lane in _ends(lanes)}) == 1
        return on_asymptote and one_binade
    turns = op.turning_points
    return on_asymptote or (turns is not None and not any(low <= x <= high for x in turns))


@np.errstate(all="ignore")
def judge_stretch(
    strip: Strip, lanes: range, line: OutputLine, envelopes: Mapping[str, Envelope], cells: slice
) -> Tally | None:
    """The tally of a monotonic stretch, or None if its lanes may not all fare alike."""
    bases = [envelope.base[cells] for envelope in envelopes.values()]
    if any(base[0] == IRREGULAR or (base != base[0]).any() for base in bases):
        return None
    if _has_waiver_edge(strip, lanes):
        return None
    block = strip.block(strip.in_rank_order(_probes(lanes)))
    sizes = _sizes(block)
    if not _is_even(block, sizes):
        return None
    assessed = strip.terms.unwaived().assess(block)
    for name, codes in assessed.codes.items():
        if (codes != codes[0]).any() or not _is_clear(
            block, name, codes[0], envelopes[name], cells
        ):
            return None
        if line.kind == "sloped" and strip.is_subnormal and codes[0] not in _UNFLUSHED:
            return None
    if sizes[-1] > sizes[0]:
        kept = WORST_KEPT if assessed.overall[0] >= FIRST_FAILURE else 1
        if sizes.size <= kept or (sizes[-kept - 1 : -1] == sizes[-kept:]).any():
            block = strip.block(_summit(strip, lanes, kept))
    if block is not assessed.block or strip.terms.waivers:
        assessed = strip.terms.assess(block)
    return assessed.tally(0).indexed_by_input().standing_for(strip.ranks(lanes), F32)


def _ends(lanes: range) -> tuple[int, int]:
    return lanes[0], lanes[-1]


@lru_cache(maxsize=4)
def _probes(lanes: range) -> Array:
    # One more than is kept at each end, to see whether the last of those ties with the next.
    ends = np.r_[lanes[: WORST_KEPT + 1], lanes[-WORST_KEPT - 1 :]]
    return np.union1d(spread(*_ends(lanes), _PROBES), ends)


def _never_cross(line: OutputLine, wanted: OutputLine) -> bool:
    return line.kind == wanted.kind or "sloped" not in (line.kind, wanted.kind)


def _has_waiver_edge(strip: Strip, lanes: range) -> bool:
    return any(
        lanes[0] < edge - strip.start <= lanes[-1]
        for waiver in strip.terms.waivers
        for text in waiver.ranges.values()
        for run in runs_of(parse_range(text, F32), F32)
        for edge in (run.start, run.stop)
    )


def _sizes(block: Block) -> Array:
    return np.asarray(np.fmin(np.abs(block.error), LARGEST_ERROR))


def _is_even(block: Block, sizes: Array) -> bool:
    """Whether the probes have one kind of true value, one ULP, one bin, and errors in order."""
    truth, error, steps = block.truth, block.error, np.diff(sizes)
    alike = (
        np.isnan(truth.value),
        np.isinf(truth.value),
        truth.is_zero,
        np.isinf(truth.nearest),
        np.signbit(truth.value) & ~np.isnan(truth.value),
        truth.ulp,
        histogram_bins(sizes),
    )
    if any((each != each[0]).any() for each in alike) or error.min() < 0 < error.max():
        return False
    return bool(steps.size == 0 or steps.min() >= 0 or steps.max() <= 0)


def _is_clear(block: Block, rule: str, code: int, envelope: Envelope, cells: slice) -> bool:
    """Whether a bound that varies along the stretch stays on one side of its errors."""
    truth, sizes = block.truth, np.abs(block.error)
    if rule == "bits" or code == Code.UNJUDGED or not np.isfinite(sizes).any():
        return True
    if (widen(block.output) == widen(truth.nearest)).all() or np.isnan(truth.value[0]):
        return True
    if code == Code.PERMITTED_FLUSH and _flushes_a_subnormal(block):
        return True
    least = envelope.least_ulps[cells].min(), envelope.least_absolute[cells].min() / truth.ulp[0]
    most = envelope.most_ulps[cells].max(), envelope.most_absolute[cells].max() / truth.ulp[0]
    if least == most:
        return True
    return bool(sizes.max() * _CLEAR < max(least) or sizes.min() > max(*most, 1) * _CLEAR)


def _flushes_a_subnormal(block: Block) -> bool:
    """Where this is permitted, it is whatever the bound."""
    is_flushed = (block.output == 0) & F32.is_subnormal(block.nearest)
    return block.conditions.compute is F32 and bool(is_flushed.all())


def _summit(strip: Strip, lanes: range, kept: int) -> Array:
    """Where errors grow with the input, the lanes that hold the worst `kept`, ties included."""
    ordered = lanes[::-1] if strip.is_negative else lanes

    def sizes_at(places: Array) -> Array:
        return _sizes(strip.block(ordered.start + places * ordered.step))

    found: list[int] = []
    stop = len(ordered)
    while stop and len(found) < kept:
        low, high = 0, stop - 1
        # Rounding makes plateaus of equal errors; narrow down to the start of the highest one.
        while True:
            places = spread(low, high, _SEARCH_PROBES)
            sizes = sizes_at(places)
            first = int((sizes == sizes[-1]).argmax())
            high = int(places[first])
            if first == 0 or places[first - 1] == high - 1:
                break
            low = int(places[first - 1])
        found += ordered[high:stop][:kept]
        stop = high
    return np.array(found)
