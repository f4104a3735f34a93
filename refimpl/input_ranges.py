"""Ranges of inputs, and the runs of consecutive bit patterns that they hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import Format, format_of
from refimpl.literals import is_pattern, parse_bits, value_of

Runs = tuple[range, ...]  # of consecutive bit patterns, ascending


@dataclass(frozen=True)
class InputRange:
    """Inclusive: by value, or by bit pattern if both ends are patterns. `nan` is every NaN."""

    low: float
    high: float
    by_pattern: bool = False

    def holds(self, x: Array) -> Array:
        if self.low != self.low:
            return format_of(x).is_nan(x)
        place = as_uint(x) if self.by_pattern else widen(x)
        return np.asarray((place >= self.low) & (place <= self.high))


def parse_range(text: str, fmt: Format) -> InputRange:
    """LO:HI, `finite`, or one value or pattern."""
    if text.strip().lower() == "finite":
        return InputRange(fmt.lowest, fmt.largest)
    ends = text.split(":")
    if len(ends) > 2:
        raise InputError(f"cannot read the range {text!r}; write LO:HI, as in -1:1 or 44.4:inf")
    if len(ends) == 2 and not fmt.has_infinity:
        open_ends = {"-inf": f"{fmt.lowest:.0f}", "inf": f"{fmt.largest:.0f}"}
        ends = [open_ends.get(end.strip().lower(), end) for end in ends]
    by_pattern = all(map(is_pattern, ends))
    bits = [parse_bits(end, fmt) for end in (ends[0], ends[-1])]
    low, high = bits if by_pattern else (value_of(each, fmt) for each in bits)
    if not low <= high and not (len(ends) == 1 and low != low):
        raise InputError(f"the range {text!r} is empty: its first end must not exceed its second")
    return InputRange(low, high, by_pattern)


def size_of(runs: Sequence[range]) -> int:
    return sum(run.stop - run.start for run in runs)  # len() stops at 2^63


def runs_of(inputs: InputRange | None, fmt: Format) -> Runs:
    """The bit patterns in a range. By value, one that reaches zero holds both zeros."""
    sign = fmt.sign_mask
    if inputs is None:
        return (range(2 * sign),)
    if inputs.by_pattern:
        return (range(int(inputs.low), int(inputs.high) + 1),)
    if math.isnan(inputs.low):
        return tuple(range(half + fmt.last_bits + 1, half + sign) for half in (0, sign))
    if fmt.is_float:
        low, high = inputs.low or -0.0, inputs.high or 0.0
    else:
        low, high = int(inputs.low), int(inputs.high)
    first, last = fmt.rank(np.array([low, high], fmt.dtype)).tolist()
    halves = ((max(first, sign), last), (first, min(last, sign - 1)))
    ends = [sorted(as_uint(fmt.unrank(half)).tolist()) for half in halves if half[0] <= half[1]]
    return tuple(range(start, end + 1) for start, end in ends)


def patterns_at(runs: Sequence[range], numbers: Array) -> Array:
    """The patterns with these numbers, counting from 0 through the runs, as uint64."""
    before = np.array([size_of(runs[:number]) for number in range(len(runs))], np.uint64)
    starts, numbers = np.array([run.start for run in runs], np.uint64), numbers.astype(np.uint64)
    which = before.searchsorted(numbers, "right") - 1
    return np.asarray(starts[which] + (numbers - before[which]))
