"""The set of floats that a register may hold, in each lane."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of
from refimpl.ir.evaluators.paths.domain import taken

QUIET, SIGNALLING = np.uint8(1), np.uint8(2)
NO_CAUSE = np.zeros(1, np.int32)


class Chain(NamedTuple):
    """Of the steps behind a value that a compiler may regroup: what any grouping can come to."""

    steps: Array  # how many
    size: Array  # the value, if nothing cancelled
    most: Array  # no intermediate is larger
    least: Array  # and no product of its parts, but for zero, is smaller


@dataclass(frozen=True)
class Unknown:
    """Where in its interval one value lies, from -1 to 1. It is equal only for that very value."""

    value: "Interval" = field(compare=False)  # held, so that its identity stays its own
    identity: int = field(init=False)

    def __post_init__(self) -> None:
        vars(self)["identity"] = id(self.value)


class Summand(NamedTuple):
    unknown: Unknown
    factor: Array


class Linear(NamedTuple):
    """A value is within `rest` of `middle` and the sum of its terms."""

    middle: Array
    rest: Array
    terms: tuple[Summand, ...] = ()


class Interval(NamedTuple):
    """Every float from `low` to `high`, with -0 below +0. If those are NaN, no number at all."""

    low: Array  # float64
    high: Array
    nan: Array = np.zeros(1, np.uint8)  # the kinds of NaN that it may be too
    cause: Array = NO_CAUSE  # if not 0, it may be anything, for the reason with this number
    unrounded: "Interval | None" = None  # what a sum that fuses with this product may get
    chain: Chain | None = None
    linear: Linear | None = None

    @classmethod
    def of(cls, bits: Array) -> "Interval":
        bits = np.atleast_1d(bits)
        fmt, wide = format_of(bits), widen(bits)
        if not (is_nan := np.isnan(wide)).any():
            return cls(wide, wide)
        kind = np.where(as_uint(bits) & fmt.quiet_bit, QUIET, SIGNALLING)
        wide = np.where(is_nan, np.nan, wide)
        return cls(wide, wide, kind * is_nan)

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.low is self.high else (self.low, self.high)

    @property
    def is_point(self) -> Array:
        return np.asarray(~(self.low < self.high))

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    @property
    def holds_zero(self) -> Array:
        return np.asarray((self.low <= 0) & (self.high >= 0))

    @property
    def holds_both_zeros(self) -> Array:
        return np.asarray(self.holds_zero & np.signbit(self.low) & ~np.signbit(self.high))

    @property
    def is_unusual(self) -> Array:
        """Where it may be infinite or NaN."""
        return np.asarray((self.nan != 0) | np.isinf(self.low) | np.isinf(self.high))

    @property
    def own_chain(self) -> Chain:
        if self.chain is not None:
            return self.chain
        size, nearest = self.magnitude, np.minimum(np.abs(self.low), np.abs(self.high))
        least = np.where(size == 0, 1.0, np.minimum(nearest, 1.0) * ~self.holds_zero)
        return Chain(np.zeros(1), size, np.maximum(size, 1.0), least)

    def with_zeros(self, where: Array) -> "Interval":
        """In those lanes it may also be a zero of either sign."""
        if not where.any():
            return self
        low = np.where(where & (self.low >= 0), -0.0, self.low)
        return self._replace(low=low, high=np.where(where & (self.high <= 0), 0.0, self.high))

    def anything(self, where: Array, cause: Callable[[], int]) -> "Interval":
        """In those lanes it may be anything. A cause that it already has stays."""
        if not (fresh := where & (self.cause == 0)).any():
            return self
        return self._replace(cause=np.where(fresh, cause(), self.cause))


def lesser(a: Array, b: Array) -> Array:
    """A NaN loses, and -0 is below +0."""
    return np.where(a == b, (a.view(np.int64) | b.view(np.int64)).view(a.dtype), np.fmin(a, b))


def greater(a: Array, b: Array) -> Array:
    return np.where(a == b, (a.view(np.int64) & b.view(np.int64)).view(a.dtype), np.fmax(a, b))


def spanning(values: Sequence[Array]) -> Interval:
    """From the least of some float64 results to the greatest. A NaN among them is possible."""
    nan = reduce(np.logical_or, map(np.isnan, values))
    return Interval(reduce(lesser, values), reduce(greater, values), nan * QUIET)


def beside(x: Interval, at: Array, fmt: Format) -> tuple[Interval, Interval]:
    """In two parts: what is below a value that it holds, and the rest; or else it, and the rest."""
    least, most = (np.where(at == 0, zero, at) for zero in (-0.0, 0.0))
    below = widen(fmt.unrank(fmt.rank(narrow(least, fmt)) - 1))
    above = widen(fmt.unrank(fmt.rank(narrow(most, fmt)) + 1))
    is_lowest = x.low == at
    first = x._replace(high=np.where(is_lowest, most, below))
    return first, x._replace(low=np.where(is_lowest, above, least))


def first_cause(causes: Iterable[Array]) -> Array:
    found = [each for each in causes if each.any()] or [NO_CAUSE]
    return reduce(lambda first, later: np.where(first == 0, later, first), found)


def either(first: Interval, in_first: Array, second: Interval, in_second: Array) -> Interval:
    """As `Domain.merged`."""
    both = in_first & in_second
    overlaps = both.any()

    def joined(a: Array, b: Array, join: Callable[[Array, Array], Array]) -> Array:
        chosen = np.where(in_first, a, b)
        return np.where(both, join(a, b), chosen) if overlaps else chosen

    unrounded = chain = None
    if first.unrounded or second.unrounded:
        a, b = (x.unrounded or Interval(x.low, x.high, x.nan) for x in (first, second))
        unrounded = either(a, in_first, b, in_second)
    if first.chain or second.chain:
        joins = (np.fmax, np.fmax, np.fmax, np.fmin)
        chain = Chain(*map(joined, first.own_chain, second.own_chain, joins))
    return Interval(
        joined(first.low, second.low, lesser),
        joined(first.high, second.high, greater),
        joined(first.nan, second.nan, np.bitwise_or),
        joined(first.cause, second.cause, lambda a, b: first_cause((a, b))),
        unrounded,
        chain,
    )


def also(
    result: Interval, where: Array, more: Callable[..., Interval], operands: Sequence[Interval]
) -> Interval:
    """`result`, widened in a few lanes by what `more` gives for just those lanes' operands."""
    if not where.any():
        return result
    at = np.flatnonzero(np.broadcast_arrays(where, *(x.low for x in operands))[0])
    others = more(*(taken(x, at) for x in operands))
    spread = taken(others, np.maximum(np.cumsum(where) - 1, 0)) if where.size > 1 else others
    return either(result, np.ones(1, bool), spread, where)
