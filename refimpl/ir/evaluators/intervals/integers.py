"""The set of integers that a register may hold, and what each exact opcode does to it.

It is two ranges of bit patterns, since a float or an integer that may have either sign has
patterns at both ends. A boolean is an integer of one bit.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.ir.evaluators.intervals.values import NO_CAUSE, first_cause
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, DType, unsigned

Ends = tuple[Array, Array]  # of ranges of numbers: a row for each range, and a column for each lane


class Part(NamedTuple):
    shift: int
    bits: "Patterns"


class Patterns(NamedTuple):
    low: Array  # one row or two; int64, or for 64 bits Python's integers
    high: Array
    width: int
    cause: Array = NO_CAUSE  # as in `Interval`
    # If it was packed from several values, each of them. One range would lose all but the first.
    parts: tuple[Part, ...] = ()

    @classmethod
    def of(cls, bits: Array) -> "Patterns":
        width = width_of(bits.dtype)
        row = _roomy(np.atleast_1d(bits).view(unsigned(bits.itemsize)), width)[None]
        return cls(row, row, width)

    @classmethod
    def wrapping(cls, low: Array, high: Array, width: int) -> "Patterns":
        """The low bits of any numbers in these ranges."""
        low, high = np.broadcast_arrays(low, high)
        low, high = (x.reshape(-1, x.shape[-1]) for x in (low, high))
        if width == 64:
            low, high = _roomy(low, width), _roomy(high, width)
        top = (1 << width) - 1
        is_all = high - top >= low
        start = _roomy(np.where(is_all, low * 0, low & top), width)
        end = start + _roomy(np.where(is_all, low * 0 + top, high - low), width)
        if (wraps := end > top).any():
            start = np.concatenate([start, start * ~wraps])
            end = np.concatenate([np.where(wraps, end * 0 + top, end), end & top])
        return cls(*_at_most_two(start, end), width)

    @property
    def is_point(self) -> Array:
        return np.asarray((self.low.min(axis=0) == self.high.max(axis=0)) & (self.cause == 0))

    def least_as(self, dtype: DType) -> Array:
        return np.asarray(self.low.min(axis=0)).astype(unsigned(dtype.itemsize)).view(dtype)

    def numbers(self, signed: bool) -> Ends:
        """Its ranges, cut where the sign changes if it has one."""
        low, high, half = self.low, self.high, 1 << self.width - 1
        if not signed:
            return low, high
        if (crosses := (low < half) & (high >= half)).any():
            middle = low * 0 + half
            low = np.concatenate([low, np.where(crosses, middle, low)])
            high = np.concatenate([np.where(crosses, middle - 1, high), high])
        return (low ^ half) - half, (high ^ half) - half

    def field(self, shift: int, width: int) -> "Patterns":
        """So many of its bits, from `shift` up."""
        for part in self.parts:
            others = (each.shift for each in self.parts if each is not part)
            if part.shift == shift and not any(shift < at < shift + width for at in others):
                return part.bits.field(0, width)
        cut = Patterns.wrapping(self.low >> shift, self.high >> shift, width)
        return cut._replace(cause=self.cause)


def width_of(dtype: DType) -> int:
    return 1 if dtype == BOOL else 8 * dtype.itemsize


def _roomy(numbers: Array, width: int) -> Array:
    return numbers.astype(object if width > 32 else np.int64, copy=False)


def _at_most_two(low: Array, high: Array) -> Ends:
    """Ranges that hold all of these, and leave out the widest gap."""
    if len(low) > 2:
        order = np.argsort(low, axis=0)
        low = np.take_along_axis(low, order, 0)
        high = np.maximum.accumulate(np.take_along_axis(high, order, 0), axis=0)
        cut = np.argmax(low[1:] - high[:-1], axis=0)[None]
        low = np.concatenate([low[:1], np.take_along_axis(low, cut + 1, 0)])
        high = np.concatenate([np.take_along_axis(high, cut, 0), high[-1:]])
    is_one = (low[0] == low[-1]).all() and (high[0] == high[-1]).all()
    return (low[:1], high[:1]) if is_one else (low, high)


def either_pattern(a: Patterns, in_a: Array, b: Patterns, in_b: Array) -> Patterns:
    """As `Domain.merged`."""

    def rows(p: Array, q: Array) -> Array:
        p, q = (x[[0, -1]] for x in (p, q))
        return np.concatenate(np.broadcast_arrays(np.where(in_a, p, q), np.where(in_b, q, p)))

    low, high = _at_most_two(rows(a.low, b.low), rows(a.high, b.high))
    shifts = [each.shift for each in a.parts or b.parts]
    parts = tuple(
        Part(at, either_pattern(a.field(at, end - at), in_a, b.field(at, end - at), in_b))
        for at, end in zip(shifts, [*shifts[1:], a.width], strict=False)
    )
    return Patterns(low, high, a.width, first_cause((a.cause * in_a, b.cause * in_b)), parts)


def _paired(signed: Sequence[bool], *operands: Patterns) -> list[Ends]:
    """Every range of one operand beside every range of the other."""
    ends = [x.numbers(sign) for x, sign in zip(operands, signed, strict=False)]
    if len(ends) == 1:
        return ends
    return [(ends[0][0][:, None], ends[0][1][:, None]), (ends[1][0][None], ends[1][1][None])]


def _at_corners(function: Callable[[Any, Any], Any], a: Ends, b: Ends) -> Ends:
    values = [function(p, q) for p in a for q in b]
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _varying_bits(low: Array, high: Array) -> Array:
    """Ones from the highest bit in which the ends differ, downward."""
    bits: Array = low ^ high
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return np.asarray(bits)


def _bitwise(function: Callable[[Any, Any], Any], a: Ends, b: Ends) -> Ends:
    vary_a, vary_b = _varying_bits(*a), _varying_bits(*b)
    ones_a, ones_b = a[0] & ~vary_a, b[0] & ~vary_b
    if function is operator.xor:
        low = (ones_a ^ ones_b) & ~(vary_a | vary_b)
        high = low | vary_a | vary_b
    else:
        low, high = function(ones_a, ones_b), function(ones_a | vary_a, ones_b | vary_b)
    # The order is kept by a constant that spares the varying bits, or all but the lowest of them.
    is_ordered: Array = np.zeros(1, bool)
    for vary, fixed, other in ((vary_a, vary_b, b[0]), (vary_b, vary_a, a[0])):
        lost = vary & (~other if function is operator.and_ else other)
        spares = lost == 0 if function is operator.xor else lost & (lost + 1) == 0
        is_ordered = is_ordered | ((fixed == 0) & spares)
    if function is not operator.and_:  # and by values that share no bit, since those are added
        is_ordered = is_ordered | ((ones_a | vary_a) & (ones_b | vary_b) == 0)
    low = np.where(is_ordered, function(a[0], b[0]), low)
    return low, np.where(is_ordered, function(a[1], b[1]), high)


def outcomes(opcode: Opcode, a: Ends, b: Ends) -> tuple[Array, Array]:
    """Where a comparison of two ranges of numbers may hold, and where it may not."""
    if opcode in (Opcode.GREATER, Opcode.GREATER_EQUAL):
        a, b = b, a
    if opcode in (Opcode.LESS, Opcode.GREATER):
        return a[0] < b[1], a[1] >= b[0]
    if opcode in (Opcode.LESS_EQUAL, Opcode.GREATER_EQUAL):
        return a[0] <= b[1], a[1] > b[0]
    meet, differ = (a[0] <= b[1]) & (b[0] <= a[1]), (a[0] < b[1]) | (b[0] < a[1])
    return (meet, differ) if opcode is Opcode.EQUAL else (differ, meet)


def truth_values(may_hold: Array, may_fail: Array) -> Patterns:
    low, high = np.broadcast_arrays(~may_fail, may_hold)
    return Patterns(low.astype(np.int64)[None], high.astype(np.int64)[None], 1)


def compared(opcode: Opcode, signed: bool, a: Patterns, b: Patterns) -> Patterns:
    is_open = (a.cause != 0) | (b.cause != 0)
    holds, fails = outcomes(opcode, *_paired((signed, signed), a, b))
    return truth_values(holds.any(axis=(0, 1)) | is_open, fails.any(axis=(0, 1)) | is_open)


def computed(opcode: Opcode, signed: bool, width: int, *operands: Patterns) -> Patterns:
    """For an opcode in `RANGES`, whose result has `width` bits."""
    # A product's low bits do not depend on signs, and small negative numbers stay small with one.
    signs = {Opcode.IMUL: (True, True), Opcode.SHL: (True, False), Opcode.SHR: (signed, False)}
    by_bits = opcode in (Opcode.AND, Opcode.OR, Opcode.XOR)
    ends = _paired(signs.get(opcode, (signed and not by_bits,) * 2), *operands)
    if opcode in (Opcode.SHL, Opcode.SHR):
        ends[1] = np.minimum(ends[1][0], width), np.minimum(ends[1][1], width)
    result = Patterns.wrapping(*RANGES[opcode](*ends), width)
    return result._replace(cause=first_cause(x.cause for x in operands))


RANGES: dict[Opcode, Callable[..., Ends]] = {
    Opcode.RESIZE: lambda a: a,
    Opcode.IADD: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    Opcode.ISUB: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    Opcode.INEG: lambda a: (-a[1], -a[0]),
    Opcode.NOT: lambda a: (~a[1], ~a[0]),
    Opcode.IMUL: lambda a, b: _at_corners(operator.mul, a, b),
    Opcode.IMIN: lambda a, b: _at_corners(np.minimum, a, b),
    Opcode.IMAX: lambda a, b: _at_corners(np.maximum, a, b),
    Opcode.SHL: lambda a, b: _at_corners(operator.lshift, a, b),
    Opcode.SHR: lambda a, b: _at_corners(operator.rshift, a, b),
    Opcode.AND: lambda a, b: _bitwise(operator.and_, a, b),
    Opcode.OR: lambda a, b: _bitwise(operator.or_, a, b),
    Opcode.XOR: lambda a, b: _bitwise(operator.xor, a, b),
}
