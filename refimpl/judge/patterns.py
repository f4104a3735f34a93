"""Blocks of consecutive bit patterns."""

from collections.abc import Iterator

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.formats import Format

# Where there is next to nothing to compute, Python's share of the time calls for larger blocks.
WIDE_BLOCK = 4 * BLOCK
RAMP = np.arange(WIDE_BLOCK, dtype=np.uint32)


def patterns(fmt: Format, start: int, stop: int) -> Array:
    """The values that have these consecutive bit patterns."""
    return fmt.from_bits(np.arange(stop - start, dtype=fmt.uint) + fmt.uint.type(start))


def cut(run: range, step: int) -> Iterator[range]:
    """The pieces of a run between multiples of `step`."""
    for start in range(run.start - run.start % step, run.stop, step):
        yield range(max(start, run.start), min(start + step, run.stop))


def looks_straight(values: Array) -> bool:
    """Whether the ends alone suggest a line."""
    bits = as_uint(values)
    return bits.item(-1) - bits.item(0) in (0, bits.size - 1)
