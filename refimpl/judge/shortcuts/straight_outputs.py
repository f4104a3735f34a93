"""Recognising outputs that are constant, in step with their inputs, or all NaN."""

import itertools
from typing import Literal, NamedTuple

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.patterns import RAMP, WIDE_BLOCK, all_are

_CELLS_AT_ONCE = WIDE_BLOCK // BLOCK


class OutputLine(NamedTuple):
    """Every output's bits are `level`, or `level` plus its lane, or those of some NaN."""

    kind: Literal["constant", "sloped", "nan"]
    level: int = 0

    @property
    def is_special(self) -> bool:
        """Whether the outputs are zeros, infinities or NaNs."""
        magnitude = self.level & F32.magnitude_mask
        return self.kind != "sloped" and not 0 < magnitude < F32.infinity_bits


ANY_NAN = OutputLine("nan")


def find_lines(values: Array, edges: Array, *, any_nan: bool) -> list[OutputLine | None]:
    """For each cell of up to BLOCK f32 values between `edges`, the line that every one is on."""
    places, scratch = edges.tolist(), np.empty(WIDE_BLOCK, np.uint32)
    lines: list[OutputLine | None] = []
    for first in range(0, len(places) - 1, _CELLS_AT_ONCE):
        group = places[first : first + _CELLS_AT_ONCE + 1]
        if line := _line(values, group[0], group[-1], any_nan, scratch):
            lines += [line] * (len(group) - 1)
        else:
            lines += [_line(values, *cell, any_nan, scratch) for cell in itertools.pairwise(group)]
    return lines


def _line(values: Array, start: int, stop: int, any_nan: bool, scratch: Array) -> OutputLine | None:
    bits, size = values[start:stop].view(np.uint32), stop - start
    first, last = bits.item(0), bits.item(-1)
    if any_nan and first & F32.magnitude_mask > F32.infinity_bits:
        return ANY_NAN if np.isnan(values[start:stop]).all() else None
    if first == last:
        return OutputLine("constant", first) if all_are(bits, first) else None
    if last - first == size - 1 and all_are(np.subtract(bits, RAMP[:size], scratch[:size]), first):
        return OutputLine("sloped", first - start)
    return None
