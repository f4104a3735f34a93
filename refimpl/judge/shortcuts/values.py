"""True values for consecutive f32 inputs: from fitted pieces, or else from the op's estimate."""

import math
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.patterns import patterns
from refimpl.judge.shortcuts.grades import UNFLUSHABLE, relative_doubt
from refimpl.literals import value_of
from refimpl.ops import Op
from refimpl.ops.pieces import ROW, fit

_WORTH_FITTING = 1 << 14  # inputs
_ROWS_AT_ONCE = 8  # for more, BLAS starts threads, which take cores from the device


class Approximations(NamedTuple):
    """`arrays` are the values and then three numbers.

    If all `are_alike` in sign and ULP, the first is the doubt and the second is 1 / that ULP.
    Otherwise they are the coefficients of the doubt, which is a quadratic in a value's magnitude.
    """

    are_alike: bool
    arrays: tuple[Array, ...]


class _Found(NamedTuple):
    values: Array
    low: float  # none is outside these
    high: float
    absolute: float = 0.0  # how far beyond the op's margin a value v may err
    steepness: float = 0.0  # and this times v^2 more


class Values:
    """For a run of bit patterns, in parts that cross no multiple of `step`."""

    def __init__(self, op: Op, run: range, step: int) -> None:
        self._op, self._first = op, run.start // ROW
        firsts = np.arange(self._first * ROW, run.stop, ROW).astype(np.uint32)
        self._pieces = fit(op, firsts, ROW) if len(run) >= _WORTH_FITTING else None
        self._buffer = np.empty((step // ROW, ROW))

    def of(self, part: range) -> Approximations:
        """They last until the next call."""
        values, low, high, absolute, steepness = self._fitted(part) or self._estimated(part)
        relative = relative_doubt(self._op.margin)
        if low > 0 or high < 0:
            least, most = (low, high) if low > 0 else (-high, -low)
            doubt = absolute + most * (relative + most * steepness)
            least, most = self._past_a_level(part) or (least - doubt, most + doubt)
            if UNFLUSHABLE <= least <= most < F32.largest and _binade(least) == _binade(most):
                scale = math.ldexp(1, F32.precision - _binade(least))
                return Approximations(True, (values, *map(np.asarray, (doubt, scale, 0.0))))
        return Approximations(False, (values, *map(np.asarray, (absolute, relative, steepness))))

    def _fitted(self, part: range) -> _Found | None:
        rows = slice(part.start // ROW - self._first, part[-1] // ROW + 1 - self._first)
        pieces = self._pieces
        if pieces is None or not (doubt := float(pieces.doubt[rows].max())) < np.inf:
            return None
        values = self._buffer[: rows.stop - rows.start]
        for at in range(0, len(values), _ROWS_AT_ONCE):
            own = values[at : at + _ROWS_AT_ONCE]
            pieces.values(slice(rows.start + at, rows.start + at + len(own)), own)
        lows, highs = pieces.ends[:, rows].tolist()
        own = values.reshape(-1)[part.start % ROW :][: len(part)]
        return _Found(own, min(lows), max(highs), doubt, pieces.steepness)

    def _estimated(self, part: range) -> _Found:
        assert self._op.estimate is not None
        values = self._op.estimate(widen(patterns(F32, part.start, part.stop)))
        return _Found(values, float(values.min()), float(values.max()))

    def _past_a_level(self, part: range) -> tuple[float, float] | None:
        """On a level asymptote, it is known which side of a power of two the magnitudes are."""
        for line in self._op.asymptotes:
            if line.scale or not line.level:
                continue
            if all(line.low <= value_of(end, F32) <= line.high for end in (part[0], part[-1])):
                return (abs(math.nextafter(line.level, line.side * math.inf)),) * 2
        return None


def _binade(value: float) -> int:
    return math.frexp(value)[1]
