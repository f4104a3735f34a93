"""True values for consecutive f32 inputs: from fitted pieces, or else from the op's estimate."""

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.patterns import patterns
from refimpl.ops import Op
from refimpl.ops.pieces import ROW, fit

_WORTH_FITTING = 1 << 14  # inputs
_NO_DOUBT = np.zeros(())


class Values:
    """For a run of bit patterns, in parts that cross no multiple of `step`."""

    def __init__(self, op: Op, run: range, step: int) -> None:
        self._op, self._first = op, run.start // ROW
        firsts = np.arange(self._first * ROW, run.stop, ROW).astype(np.uint32)
        self._pieces = fit(op, firsts, ROW) if len(run) >= _WORTH_FITTING else None
        self._buffer = np.empty((step // ROW, ROW))
        # Beside a pole, a value may also err by this many times its square.
        self.steepness = np.asarray(self._pieces.steepness if self._pieces else 0.0)

    def of(self, part: range) -> tuple[Array, Array]:
        """They last until the next call. With them, how far beyond the op's margin they may err."""
        rows = slice(part.start // ROW - self._first, part[-1] // ROW + 1 - self._first)
        if self._pieces is not None and (doubt := self._pieces.doubt[rows].max()) < np.inf:
            values = self._buffer[: rows.stop - rows.start]
            self._pieces.values(rows, values)
            return values.reshape(-1)[part.start % ROW :][: len(part)], np.asarray(doubt)
        assert self._op.estimate is not None
        return self._op.estimate(widen(patterns(F32, part.start, part.stop))), _NO_DOUBT
