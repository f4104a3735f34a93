"""Double-double numbers with an exponent of their own, and a running bound on the error.

Callers silence NumPy's floating-point warnings.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from refimpl.arithmetic.rounding import two_product, two_sum
from refimpl.bits import Array

# Which way a lane's true value may lie from it. With neither flag it is exact, and with just one it
# surely lies that way, as tanh(1e30) does from 1.
OUTWARD, INWARD = np.uint8(1), np.uint8(2)
# A stand-in: the true value has its sign, but may be any amount larger or smaller in size.
LARGER, SMALLER = np.uint8(4), np.uint8(8)
LOST = np.uint8(16)  # nothing is known; an infinity counts as lost
NAN = np.uint8(32)  # the true value is NaN, whatever the other flags say
INEXACT, STAND_IN, NO_NUMBER = OUTWARD | INWARD, LARGER | SMALLER, LOST | NAN

ROUNDING = 2.0**-51  # what a step can lose, as a share of its terms in the low part
HAIR_BINADES = 128  # an addend so far below the other leaves only its sign
WORST = 2.0**-60  # up to here, errors add up as if they were infinitely small

_ZERO = -1 << 26  # a zero's exponent, which is below all others
_FARTHEST = 1 << 24
_UNDERFLOW = 2.0**-300  # more than can be lost where a low part leaves float64's range


@dataclass(frozen=True)
class Wide:
    """Each true value is within `error` of (high + low) * 2^exponent, relatively.

    `high` is as `frexp` gives it, and is the float64 nearest to the sum. A zero is exact.
    A constant has one lane, which stands for all.
    """

    high: Array
    low: Array
    exponent: Array
    error: Array
    flags: Array

    def __iter__(self) -> Iterator[Array]:
        return iter((self.high, self.low, self.exponent, self.error, self.flags))

    def has(self, flags: np.uint8) -> Array:
        return np.asarray((self.flags & flags) != 0)

    def flagged(self, flags: Array) -> "Wide":
        return Wide(self.high, self.low, self.exponent, self.error, self.flags | flags)

    def undefined_at(self, lanes: Array) -> "Wide":
        """NaN in those of these lanes of which something is known."""
        return self.flagged((lanes & ~self.has(LOST)) * NAN)

    def lost_at(self, lanes: Array) -> "Wide":
        """With nothing known of these lanes, not even that they are NaN."""
        flags = self.flags * ~lanes | lanes * LOST
        return Wide(self.high, self.low, self.exponent, self.error, flags)

    def scaled(self, binades: Array | int) -> "Wide":
        return Wide(self.high, self.low, self.exponent + binades, self.error, self.flags)

    def signed(self, sign: Array | float) -> "Wide":
        """Times +1 or -1."""
        return Wide(self.high * sign, self.low * sign, self.exponent, self.error, self.flags)

    @property
    def sign(self) -> Array:
        return np.asarray(np.copysign(1.0, self.high))

    @property
    def plain(self) -> Array:
        """As float64."""
        return np.asarray(np.ldexp(self.high, self.exponent))

    def __neg__(self) -> "Wide":
        return self.signed(-1.0)

    def __abs__(self) -> "Wide":
        return self.signed(self.sign)

    def __add__(self, other: "Wide") -> "Wide":
        return _add(self, other)

    def __sub__(self, other: "Wide") -> "Wide":
        return _add(self, -other)

    def __mul__(self, other: "Wide") -> "Wide":
        return _multiply(self, other)

    def __truediv__(self, other: "Wide") -> "Wide":
        return _divide(self, other)


class Answer(NamedTuple):
    """The result of a test."""

    holds: Array
    is_lost: Array


def exactly(x: Array | float) -> Wide:
    """A NaN is lost here, since those that are worked out from lost lanes mean nothing."""
    high, exponent = np.frexp(np.atleast_1d(np.asarray(x, np.float64)))
    exponent[high == 0] = _ZERO
    return Wide(high, np.zeros(high.size), exponent, np.zeros(high.size), ~np.isfinite(high) * LOST)


def given(x: Array | float) -> Wide:
    """An operand or a constant, whose NaNs are true ones."""
    return exactly(x).flagged(np.isnan(x) * NAN)


def normalised(high: Any, low: Array, exponent: Any, error: Any, flags: Array) -> Wide:
    """From parts whose sum is the value; `high` must be a multiple of the last place of `low`."""
    total = high + low
    fraction, shift = np.frexp(total)
    rest = np.ldexp(low - (total - high), -shift)
    exponent = exponent + shift
    is_zero = total == 0
    is_near = (np.abs(exponent) < _FARTHEST) | is_zero
    flags = flags | ~((error <= WORST) & is_near) * LOST
    if is_zero.any():
        lanes = np.flatnonzero(is_zero)
        fraction[lanes] = np.broadcast_to(high, total.shape)[lanes] * 0
        exponent[lanes], error = _ZERO, error * ~is_zero
        flags[lanes] &= NO_NUMBER
    return Wide(fraction, rest, exponent, error, flags)


def _after_step(
    high: Array, low: Array, exponent: Array, error: Any, flags: Array, terms: Array
) -> Wide:
    """`terms` is the size of the parts of `low` that were rounded, and is 0 if it is exact."""
    rounds = terms > 0
    slip = (terms + np.abs(low) + _UNDERFLOW) * rounds
    error = error + ROUNDING * _share(slip, high + low)
    return normalised(high, low, exponent, error, flags | rounds * INEXACT)


def _share(part: Array, whole: Array) -> Array:
    """Nothing is no share of zero, and anything more is a huge one."""
    return np.asarray(part / (np.abs(whole) + 2.0**-900))


def _turned(flags: Array, pairs: Any) -> Array:
    """Swap each of these flags with the next: OUTWARD with INWARD, and LARGER with SMALLER."""
    return np.asarray(flags ^ ((flags ^ (flags >> 1)) & pairs) * np.uint8(3))


def _aligned(u: Wide, top: Array) -> Wide:
    """An addend at a higher exponent, so that `high` may be small, and `error` is absolute."""
    gap = u.exponent - top
    is_kept = gap >= -HAIR_BINADES
    scale = np.ldexp(is_kept.astype(np.float64), gap)
    high, flags = u.high * scale, u.flags
    error = np.abs(high) * u.error
    if not is_kept.all():
        is_hair = ~is_kept & (u.high != 0)
        error += is_hair * 2.0**-HAIR_BINADES
        own = OUTWARD | u.has(LARGER) * LOST
        flags = flags & ~(is_hair * (INEXACT | STAND_IN)) | is_hair * own
    return Wide(high, u.low * scale, top, error, flags)


def _add(first: Wide, second: Wide) -> Wide:
    top = np.maximum(first.exponent, second.exponent)
    p, q = _aligned(first, top), _aligned(second, top)
    high, low = two_sum(p.high, q.high)
    low += p.low + q.low
    total = high + low
    is_negative, flags = np.signbit(total), np.zeros(total.size, np.uint8)
    for own, other, whole in ((p, q, second), (q, p, first)):
        flags |= _turned(own.flags, (np.signbit(own.high) != is_negative) * OUTWARD)
        if (own.flags & STAND_IN).any():
            is_rivalled = own.has(LARGER) & (other.high != 0) | own.has(SMALLER) & (whole.high != 0)
            flags |= is_rivalled * LOST
    error = _share(p.error + q.error, total)
    terms = (np.abs(p.low) + np.abs(q.low)) * (p.high * q.high != 0)
    return _after_step(high, low, top, error, flags, terms)


def _joined(p: Array, q: Array) -> Array:
    """The flags of a product."""
    flags = p | q
    return np.asarray(flags | ((flags & STAND_IN) == STAND_IN) * LOST)


def _multiply(p: Wide, q: Wide) -> Wide:
    if q.high.size == 1 and abs(q.high[0]) == 0.5 and not (q.low[0] or q.flags[0]):
        return p.signed(2 * q.high).scaled(q.exponent - 1)
    high, low = two_product(p.high, q.high)
    left, right = p.high * q.low, p.low * q.high
    low += left + right
    flags, terms = _joined(p.flags, q.flags), np.abs(left) + np.abs(right)
    return _after_step(high, low, p.exponent + q.exponent, p.error + q.error, flags, terms)


def _divide(p: Wide, q: Wide) -> Wide:
    high = p.high / q.high
    product, slip = two_product(high, q.high)
    cross = high * q.low
    low = (((p.high - product) - slip) + (p.low - cross)) / q.high
    terms = np.abs(low) + 2 * np.abs(cross) + np.abs(p.low) * (cross != 0)
    flags = _joined(p.flags, _turned(q.flags, OUTWARD | LARGER))
    return _after_step(high, low, p.exponent - q.exponent, p.error + q.error, flags, terms)


def sqrt(u: Wide) -> Wide:
    is_odd = u.exponent & 1
    size, below = np.ldexp(np.abs(u.high), is_odd), np.ldexp(u.low, is_odd)
    high = np.sqrt(size)
    square, slip = two_product(high, high)
    low = _share(((size - square) - slip) + below, 2 * high)
    root = _after_step(high * u.sign, low, u.exponent >> 1, u.error, u.flags, np.abs(low))
    return root.undefined_at(u.high < 0)


def chosen(mask: Array, p: Wide, q: Wide) -> Wide:
    return Wide(*(np.where(mask, first, second) for first, second in zip(p, q, strict=True)))


Branch = Callable[[Wide], Wide]


def by_size(u: Wide, branches: Iterable[tuple[int, Branch]], beyond: Branch) -> Wide:
    """Each lane goes through the first branch for whose n its size is under 2^n."""
    left = np.ones(u.high.size, bool)
    result = Wide(*map(np.empty_like, u))
    for binades, branch in (*branches, (np.iinfo(np.int32).max, beyond)):
        own = left & (u.exponent <= binades)
        if own.all():
            return branch(u)
        if (lanes := np.flatnonzero(own)).size:
            left ^= own
            part = branch(Wide(*(each.take(lanes) for each in u)))
            for target, source in zip(result, part, strict=True):
                target[lanes] = source
    return result
