"""A lean pass in float64 that settles most lanes, and leaves the rest to the full judge.

Its errors are the judge's own, bit for bit, except where the judge would turn to MPFR, which moves
one by less than the op's margin. So it keeps back whatever is that near to a bound, to a bin's edge
or to a record, and every special value.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import reduce

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.formats import F32
from refimpl.judge.codes import Code
from refimpl.judge.patterns import RAMP
from refimpl.judge.shortcuts.envelopes import IRREGULAR, Envelope
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.tally import HISTOGRAM_EDGES, WORST_KEPT, Tally
from refimpl.ops.truth import ulp_of

_KEPT_BACK = -1.0  # in place of a lane's error
_UNFLUSHABLE = 2 * F32.smallest_normal
_ROUNDING = 2.0**-49  # of an error itself, relatively
_FEW = 512  # failures in a cell that are not worth sorting out here


class Screen:
    """Takes a strip's cells one by one, and counts the lanes that it settles."""

    def __init__(self, strip: Strip, envelopes: Mapping[str, Envelope]) -> None:
        self._strip, self._envelopes = strip, envelopes
        self._op = strip.terms.conditions.op
        self._slack = 4 * self._op.margin * 2.0**F32.precision + 2.0**-40  # in ULP
        self._records: dict[tuple[int, ...], float] = {}  # by which rules judge the cell
        self._third_worst = dict.fromkeys(envelopes, 0.0)  # among each rule's failures, at least
        # For each rule that has any, the lanes that were counted as passing but surely fail.
        self._failing: dict[str, Array] = defaultdict(lambda: np.zeros(strip.output.size, bool))
        self._bits, self._wide, self._sizes = np.empty(BLOCK, np.uint32), *np.empty((2, BLOCK))
        self._tally = Tally()

    def tally(self) -> Tally:
        """The counts alone: every case worth showing was left to the judge."""
        if self._failing:
            strip = self._strip
            masks = {name: strip.in_rank_order(mask) for name, mask in self._failing.items()}
            self._tally.fail(masks, strip.ranks(range(strip.output.size)), F32)
        return self._tally

    @np.errstate(all="ignore")
    def sift(self, cell: int, start: int, stop: int) -> Array:
        """The lanes from `start` to `stop` that need the full judge."""
        bases = tuple(int(envelope.base[cell]) for envelope in self._envelopes.values())
        if IRREGULAR in bases:
            return np.arange(start, stop)
        if Code.PASSED not in bases:
            self._tally.add_alike(zip(self._envelopes, bases, strict=True), stop - start)
            return np.arange(0)
        sizes, ulp, kept = self._errors(start, stop)
        top = float(sizes.max())
        if not math.isfinite(top):
            kept.append(np.flatnonzero(~np.isfinite(sizes)))
        failing = self._not_passing(cell, slice(start, stop), sizes, top, ulp)
        kept += self._keep_to_sure_failures(failing, cell, slice(start, stop), sizes, ulp)
        least = float(sizes.min()) if top > HISTOGRAM_EDGES[3] else 0.0
        if any(map(len, kept)):
            sizes[np.concatenate(kept)] = _KEPT_BACK
            top = float(sizes.max())

        records = [self._record_lanes(sizes, top, bases)]
        records += [self._worst_lanes(name, sizes, mask) for name, mask in failing.items()]
        sizes[np.concatenate(records)] = _KEPT_BACK
        kept += records
        above = self._count_above_edges(sizes, least, top, kept)
        lanes = np.flatnonzero(sizes < 0) if any(map(len, kept)) else np.arange(0)

        settled = sizes.size - lanes.size
        self._tally.add_alike(zip(self._envelopes, bases, strict=True), settled)
        self._tally.add_errors(settled, above)
        for name, mask in failing.items():
            mask[lanes] = False
            self._failing[name][start:stop] = mask
        return lanes + start

    def _errors(self, start: int, stop: int) -> tuple[Array, Array | float, list[Array]]:
        """|error| in ULP, the ULP, and the lanes with a true value that needs care."""
        count, estimate = stop - start, self._op.estimate
        assert estimate is not None
        bits, wide, sizes = self._bits[:count], self._wide[:count], self._sizes[:count]
        np.add(RAMP[:count], np.uint32(self._strip.start + start), out=bits)
        wide[:] = bits.view(np.float32)
        value, output = estimate(wide), self._strip.output[start:stop]
        sizes[:] = output
        sizes -= value
        np.abs(sizes, out=sizes)

        reach = 1 + 4 * self._op.margin
        low, high = float(value.min()), float(value.max())
        least, most = (low, high) if low > 0 else (-high, -low)
        if _UNFLUSHABLE <= least <= most < F32.largest / reach:
            # On an asymptote it is known which side of a power of two the true value is.
            side = self._side(wide, low) if low == high else 0
            ulp = _ulp(least * reach if side > 0 else least / reach)
            if side or ulp == _ulp(most * reach):
                sizes *= 1 / ulp
                return sizes, ulp, []
        ulps, size = ulp_of(value, F32), np.abs(value)
        sizes /= ulps
        # A zero that may be a flush is the rules' to name, even where the bound allows it.
        ordinary = (size >= _UNFLUSHABLE) | ((size >= F32.smallest_subnormal) & (output != 0))
        ordinary &= size < F32.largest / reach
        # Beside a power of two the ULP is in doubt, which matters only to a wrong output.
        units = np.uint64(self._op.margin * 2.0**55)
        beside = ((size.view(np.uint64) + units) << 12 >> 12 <= 2 * units) & (sizes >= 0.25)
        return sizes, ulps, [np.flatnonzero(~ordinary | beside)]

    def _side(self, x: Array, value: float) -> float:
        """Positive if the true values for x are a hair farther from zero, negative if nearer."""
        for line in self._op.asymptotes:
            is_level = line.scale == 0 and line.level == value
            if is_level and all(line.low <= x[end] <= line.high for end in (0, -1)):
                return line.side * value
        return 0

    def _not_passing(
        self, cell: int, part: slice, sizes: Array, top: float, ulp: Array | float
    ) -> dict[str, Array]:
        """For each rule that has any, the lanes that it may not pass."""
        strip, masks = self._strip, {}
        for name, envelope in self._envelopes.items():
            if name == "bits" and strip.expected is not None:
                masks[name] = as_uint(strip.output[part]) != as_uint(strip.expected[part])
            elif envelope.base[cell] == Code.PASSED:
                bound = _bound(envelope.least_ulps[cell], envelope.least_absolute[cell], ulp)
                limit = bound * (1 - _ROUNDING) - self._slack
                if not (isinstance(limit, float) and top < limit):
                    masks[name] = ~(sizes < limit)
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _keep_to_sure_failures(
        self, masks: dict[str, Array], cell: int, part: slice, sizes: Array, ulp: Array | float
    ) -> list[Array]:
        """Leave in `masks` plain numbers that are just too far off, and give the other lanes."""
        if not masks:
            return []
        strip, suspect = self._strip, reduce(np.logical_or, masks.values())
        if strip.is_subnormal or strip.terms.waivers or np.count_nonzero(suspect) <= _FEW:
            masks.clear()
            return [np.flatnonzero(suspect)]
        magnitude = np.abs(strip.output[part])
        sure = (magnitude > 0) & (magnitude < F32.largest)
        for name, mask in masks.items():
            if name == "bits" and strip.expected is not None:
                sure &= np.isfinite(strip.expected[part])
            else:
                envelope = self._envelopes[name]
                bound = _bound(envelope.most_ulps[cell], envelope.most_absolute[cell], ulp)
                sure &= ~mask | (sizes > bound * (1 + _ROUNDING) + self._slack)
        return [np.flatnonzero(suspect & ~sure)]

    def _record_lanes(self, sizes: Array, top: float, bases: tuple[int, ...]) -> Array:
        """The lanes that may hold the binade's worst error, or tie with it."""
        record = self._records.get(bases, 0.0)
        if top < 0 or top < record - self._doubt(record):
            return np.arange(0)
        record = self._records[bases] = max(record, top)
        if top < 0.25:
            # These are correctly rounded beyond doubt, so the judge's errors are the very same.
            return self._strip.in_rank_order(np.flatnonzero(sizes == top))[:1]
        return np.flatnonzero(sizes >= record - self._doubt(record))

    def _worst_lanes(self, rule: str, sizes: Array, failing: Array) -> Array:
        """The failures that may be among a rule's worst few."""
        floor = self._third_worst[rule]
        lanes = np.flatnonzero(failing & (sizes >= max(floor - self._doubt(floor), 0)))
        if lanes.size < WORST_KEPT:
            return lanes
        own = sizes[lanes]
        floor = self._third_worst[rule] = max(floor, np.partition(own, -WORST_KEPT)[-WORST_KEPT])
        return np.asarray(lanes[own >= floor - self._doubt(floor)])

    def _count_above_edges(
        self, sizes: Array, least: float, top: float, kept: list[Array]
    ) -> list[int]:
        """How many errors exceed each of the histogram's edges, keeping back any too near one."""
        above: list[int] = []
        for edge in HISTOGRAM_EDGES:
            doubt = self._doubt(edge)
            if top < edge - doubt:
                break
            if above and least > edge + doubt:
                above.append(above[-1])
                continue
            count = int(np.count_nonzero(sizes > edge + doubt))
            if count != np.count_nonzero(sizes >= edge - doubt):
                kept.append(np.flatnonzero((sizes >= edge - doubt) & (sizes <= edge + doubt)))
                sizes[kept[-1]] = _KEPT_BACK
                above = [each - kept[-1].size for each in above]
            above.append(count)
        return above

    def _doubt(self, size: float) -> float:
        return self._slack + size * _ROUNDING


def _bound(ulps: float, absolute: float, ulp: Array | float) -> Array | float:
    """An allowance in ULP. The correctly rounded result is always in it."""
    bound = max(0.5, ulps)
    return np.maximum(bound, absolute / ulp) if absolute else bound


def _ulp(size: float) -> float:
    """`ulp_of` for one positive number within the range of f32."""
    below = math.nextafter(max(size, 2 * F32.smallest_normal), 0)
    return math.ldexp(1.0, math.frexp(below)[1] - F32.precision)
