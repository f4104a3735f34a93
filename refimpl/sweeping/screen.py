"""A lean pass in float64 that clears most lanes, and leaves the rest to the full judge.

Its errors are the judge's own, bit for bit, except where the judge would turn to MPFR, which moves
one by less than the op's margin. So it keeps back whatever is that near to a bound, to a bin's edge
or to a record, and every special value.
"""

import math
from collections.abc import Mapping

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge import Code
from refimpl.judge.tally import HISTOGRAM_EDGES, Scores, Tally
from refimpl.ops.truth import ulp_of
from refimpl.sweeping.envelopes import IRREGULAR, Envelope
from refimpl.sweeping.plain import Strip

_RAMP = np.arange(BLOCK, dtype=np.uint32)
_KEPT_BACK = -1.0  # in place of a lane's error
_ROUNDING = 2.0**-49  # of an error itself, relatively


class Screen:
    """Takes a strip's cells one by one. `tally` counts the cleared lanes, and only counts them."""

    def __init__(self, strip: Strip, envelopes: Mapping[str, Envelope]) -> None:
        self._strip, self._envelopes = strip, envelopes
        self._op = strip.terms.conditions.op
        self._slack = 4 * self._op.margin * 2.0**F32.precision + 2.0**-40  # in ULP
        self._records: dict[tuple[int, ...], float] = {}  # by which rules judge the cell
        self._bits, self._wide, self._sizes = np.empty(BLOCK, np.uint32), *np.empty((2, BLOCK))
        self.tally = Tally(rules={name: Scores() for name in envelopes})

    @np.errstate(all="ignore")
    def sift(self, cell: int, start: int, stop: int) -> Array:
        """The lanes from `start` to `stop` that need the full judge."""
        bases = tuple(int(envelope.base[cell]) for envelope in self._envelopes.values())
        if IRREGULAR in bases:
            return np.arange(start, stop)
        if Code.PASSED not in bases:
            self._count(bases, stop - start)
            return np.arange(0)
        sizes, ulp, kept = self._errors(start, stop)
        limit = self._limit(cell, bases, ulp)
        top = float(sizes.max())
        if not (isinstance(limit, float) and top < limit):
            kept.append(np.flatnonzero(~(sizes < limit)))
        if self._strip.expected is not None:
            got, wanted = (each[start:stop] for each in (self._strip.output, self._strip.expected))
            kept.append(np.flatnonzero(got.view(np.uint32) != wanted.view(np.uint32)))
        if sum(map(len, kept)) > sizes.size * 0.9:
            return np.arange(start, stop)
        if kept:
            sizes[np.concatenate(kept)] = _KEPT_BACK
            top = float(sizes.max())

        kept.append(self._record_lanes(sizes, top, bases))
        sizes[kept[-1]] = _KEPT_BACK
        above = self._count_above_edges(sizes, top, kept)
        lanes = np.flatnonzero(sizes < 0) if any(map(len, kept)) else kept[0]
        cleared = sizes.size - lanes.size
        self._count(bases, cleared)
        for number, (more, fewer) in enumerate(zip([cleared, *above], [*above, 0], strict=True)):
            self.tally.histogram[number] += more - fewer
        return lanes + start

    def _errors(self, start: int, stop: int) -> tuple[Array, Array | float, list[Array]]:
        """|error| in ULP, the ULP, and the lanes with a true value that needs care."""
        count, estimate = stop - start, self._op.estimate
        assert estimate is not None
        bits, wide, sizes = self._bits[:count], self._wide[:count], self._sizes[:count]
        np.add(_RAMP[:count], np.uint32(self._strip.start + start), out=bits)
        wide[:] = bits.view(np.float32)
        value = estimate(wide)
        sizes[:] = self._strip.output[start:stop]
        sizes -= value
        np.abs(sizes, out=sizes)

        reach = 1 + 4 * self._op.margin
        low, high = float(value.min()), float(value.max())
        least, most = (low, high) if low > 0 else (-high, -low)
        if F32.smallest_subnormal <= least <= most < F32.largest / reach:
            ulp = _ulp(least / reach)
            if ulp == _ulp(most * reach):
                sizes *= 1 / ulp
                return sizes, ulp, []
        ulps = ulp_of(value, F32)
        sizes /= ulps
        size = np.abs(value)
        ordinary = (size >= F32.smallest_subnormal) & (size < F32.largest / reach)
        # Beside a power of two the ULP is in doubt, which matters only to a wrong output.
        beside = (ulp_of(size / reach, F32) != ulp_of(size * reach, F32)) & (sizes >= 0.25)
        return sizes, ulps, [np.flatnonzero(~ordinary | beside)]

    def _limit(self, cell: int, bases: tuple[int, ...], ulp: Array | float) -> Array | float:
        """The error under which every rule that judges the cell passes a lane."""
        limit: Array | float = math.inf
        for (name, envelope), base in zip(self._envelopes.items(), bases, strict=True):
            if base == Code.PASSED and (name != "bits" or self._strip.expected is None):
                own = max(0.5, envelope.least_ulps[cell])
                if envelope.least_absolute[cell]:
                    own = np.maximum(own, envelope.least_absolute[cell] / ulp)
                limit = np.minimum(limit, own)
        return limit * (1 - _ROUNDING) - self._slack

    def _record_lanes(self, sizes: Array, top: float, bases: tuple[int, ...]) -> Array:
        """The lanes that may hold the binade's worst error, or tie with it."""
        record, doubt = self._records.get(bases, 0.0), self._slack + top * _ROUNDING
        if top + doubt < record or top < 0:
            return np.arange(0)
        self._records[bases] = max(record, top)
        if top < 0.25:
            # These are correctly rounded beyond doubt, so the judge's errors are the very same.
            return self._strip.in_rank_order(np.flatnonzero(sizes == top))[:1]
        return np.flatnonzero(sizes >= max(record, top) - doubt)

    def _count_above_edges(self, sizes: Array, top: float, kept: list[Array]) -> list[int]:
        """How many errors exceed each of the histogram's edges, keeping back any too near one."""
        above: list[int] = []
        for edge in HISTOGRAM_EDGES:
            doubt = self._slack + edge * _ROUNDING
            if top < edge - doubt:
                break
            count = int(np.count_nonzero(sizes > edge + doubt))
            if count != np.count_nonzero(sizes >= edge - doubt):
                kept.append(np.flatnonzero((sizes >= edge - doubt) & (sizes <= edge + doubt)))
                sizes[kept[-1]] = _KEPT_BACK
                above = [each - kept[-1].size for each in above]
            above.append(count)
        return above

    def _count(self, bases: tuple[int, ...], count: int) -> None:
        self.tally.overall.counts[min(bases)] += count
        for scores, base in zip(self.tally.rules.values(), bases, strict=True):
            scores.counts[base] += count


def _ulp(size: float) -> float:
    """`ulp_of` for one positive number within the range of f32."""
    below = math.nextafter(max(size, 2 * F32.smallest_normal), 0)
    return math.ldexp(1.0, math.frexp(below)[1] - F32.precision)
