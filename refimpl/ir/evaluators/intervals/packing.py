"""Floats as their bits and back, and words that hold several narrow values."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.ir.evaluators.intervals.integers import Part, Patterns, computed
from refimpl.ir.evaluators.intervals.values import QUIET, Interval, greater, lesser
from refimpl.ir.opcodes import Opcode


def bits_of(x: Interval, fmt: Format) -> Patterns:
    """A NaN may have either sign, and any quiet payload."""
    is_nan, is_open, has_number = x.nan != 0, x.cause != 0, ~np.isnan(x.low)

    def magnitude(end: Array) -> Array:
        return np.asarray(Patterns.of(as_uint(narrow(np.abs(end), fmt))).low[0])

    low, high = magnitude(x.low), magnitude(x.high)
    is_negative, is_positive = has_number & np.signbit(x.low), has_number & ~np.signbit(x.high)
    rows = []
    for sign, has, least, most in (
        (0, is_positive, low * ~is_negative, high),
        (fmt.sign_mask, is_negative, high * ~is_positive, low),
    ):
        least = np.where(has, least, least * 0 + fmt.nan_bits) * ~is_open
        most = np.where(is_nan | is_open, most * 0 + fmt.magnitude_mask, most)
        rows.append((has | is_nan | is_open, least + sign, most + sign))
    (has_first, *first), (has_second, *second) = rows
    low, high = (
        np.stack([np.where(has_first, a, b), np.where(has_second, b, a)])
        for a, b in zip(first, second, strict=True)
    )
    return Patterns.wrapping(low, high, fmt.width)._replace(cause=x.cause)


def numbers_of(bits: Patterns, signed: bool) -> Interval:
    low, high = bits.numbers(signed)
    return Interval(low.min(axis=0).astype(float), high.max(axis=0).astype(float), cause=bits.cause)


def values_of(bits: Patterns, fmt: Format, unfollowed: Callable[[], int]) -> Interval:
    """All that these bits may stand for in a type."""
    if not fmt.is_float:
        return numbers_of(bits, fmt.lowest < 0)
    low, high = bits.numbers(signed=True)
    sign = np.where(low < 0, -1.0, 1.0)
    least, most = (np.asarray(x & fmt.magnitude_mask).astype(fmt.uint) for x in (low, high))
    ends = [
        *(sign * widen(fmt.from_bits(least))),
        *np.where(
            least > fmt.last_bits,
            np.nan,
            sign * widen(fmt.from_bits(np.minimum(most, fmt.last_bits))),
        ),
    ]
    is_nan = np.asarray((most > fmt.last_bits).any(axis=0))
    result = Interval(reduce(lesser, ends), reduce(greater, ends), is_nan * QUIET, bits.cause)
    is_any = ((least == 0) & (most == fmt.magnitude_mask)).any(axis=0)
    return result.anything(is_any, unfollowed)


def with_parts(opcode: Opcode, signed: bool, result: Patterns, *operands: Patterns) -> Patterns:
    """The result of an opcode that packs values into a word, or takes some out of one."""
    a, b = operands[0], operands[-1]
    constant = int(b.low[0, 0]) if b.low.size == 1 and b.is_point.all() else None
    if opcode in (Opcode.OR, Opcode.IADD) and (a.parts or b.parts):
        parts = sorted((*_parts_of(a), *_parts_of(b)), key=lambda each: each.shift)
        return result._replace(parts=tuple(parts)) if _are_apart(parts, result.width) else result
    if opcode is Opcode.SHL and constant and constant % 8 == 0:
        parts = [Part(each.shift + constant, each.bits) for each in _parts_of(a)]
        return result._replace(parts=tuple(parts)) if _are_apart(parts, result.width) else result
    if opcode is Opcode.RESIZE and a.parts and (result.width < a.width or not signed):
        return _cut(a, 0, result.width, 0, result)
    if not constant:
        return result
    if opcode is Opcode.SHR and a.parts and not signed:
        return _cut(a, constant, a.width, constant, result)
    start, stop = (constant & -constant).bit_length() - 1, constant.bit_length()
    if opcode is not Opcode.AND or constant != (1 << stop) - (1 << start):
        return result
    if not a.parts and start and start % 8 == 0:
        return result._replace(parts=(Part(start, a.field(start, stop - start)),))
    return _cut(a, start, stop, 0, result)


def _parts_of(x: Patterns) -> tuple[Part, ...]:
    return x.parts or (Part(0, x),)


def _end(part: Part) -> int:
    return part.shift + int(part.bits.high.max()).bit_length()


def _are_apart(parts: Sequence[Part], width: int) -> bool:
    starts = [*(each.shift for each in parts[1:]), width]
    return all(max(_end(x), x.shift + 1) <= start for x, start in zip(parts, starts, strict=True))


def _cut(word: Patterns, start: int, stop: int, shift: int, otherwise: Patterns) -> Patterns:
    """The parts from one bit to another, moved down. It takes ends that cut through no part."""
    kept = [each for each in word.parts if each.shift < stop and _end(each) > start]
    if not kept or any(each.shift < start or _end(each) > stop for each in kept):
        return otherwise
    width, parts = otherwise.width, [Part(x.shift - shift, x.bits) for x in kept]
    placed = []
    for at, x in parts:
        low, high = x.field(0, width).numbers(signed=False)
        placed.append(Patterns.wrapping(low << at, high << at, width)._replace(cause=x.cause))
    whole = reduce(lambda a, b: computed(Opcode.OR, False, width, a, b), placed)
    return whole._replace(parts=tuple(parts))
