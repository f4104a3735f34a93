"""Recognising outputs that are constant, in step with their inputs, or all NaN."""

from typing import Literal, NamedTuple

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.formats import F32

_RAMP = np.arange(BLOCK, dtype=np.uint32)


class Line(NamedTuple):
    """Every output's bits are `level`, or `level` plus its lane, or those of some NaN."""

    kind: Literal["constant", "sloped", "nan"]
    level: int = 0


ANY_NAN = Line("nan")


def find_lines(values: Array, edges: Array, *, any_nan: bool) -> list[Line | None]:
    """For each cell of up to BLOCK f32 values between `edges`, the line that every one is on."""
    bits, scratch = values.view(np.uint32), np.empty(BLOCK, np.uint32)
    firsts, lasts = bits[edges[:-1]].tolist(), bits[edges[1:] - 1].tolist()
    lines: list[Line | None] = []
    for start, stop, first, last in zip(
        edges[:-1].tolist(), edges[1:].tolist(), firsts, lasts, strict=True
    ):
        cell, size, line = bits[start:stop], stop - start, None
        if any_nan and first & F32.magnitude_mask > F32.infinity_bits:
            if np.isnan(values[start:stop]).all():
                line = ANY_NAN
        elif first == last:
            if all_are(cell, first):
                line = Line("constant", first)
        elif last - first == size - 1 and all_are(
            np.subtract(cell, _RAMP[:size], out=scratch[:size]), first
        ):
            line = Line("sloped", first - start)
        lines.append(line)
    return lines


def all_are(bits: Array, value: int) -> bool:
    # Without the Python layers of `all`, which would cost as much as the comparison.
    same = np.equal(bits, np.uint32(value))
    return bool(same[same.argmin()])
