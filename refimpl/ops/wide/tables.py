"""A smooth function near zero, from its Taylor series at evenly spaced nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from refimpl.arithmetic.rounding import two_product, two_sum
from refimpl.bits import Array
from refimpl.ops.deferred import flint
from refimpl.ops.formulas import balls, lanes
from refimpl.ops.wide import numbers
from refimpl.ops.wide.constants import from_number
from refimpl.ops.wide.numbers import (
    HAIR_BINADES,
    INEXACT,
    INWARD,
    LARGER,
    LOST,
    NO_NUMBER,
    OUTWARD,
    SMALLER,
    STAND_IN,
    Branch,
    Wide,
)

_TERMS = 20  # more than any table needs
_BITS = 192
_UNIT = 2.0**-53  # the most that one float64 operation loses
_ROUNDED_AWAY, _CUT_OFF = 2.0**-97, 2.0**-103  # the share of a value that each may take
_TINY = -40  # binades; below this, float64 is enough for all but a series' first term


class Expansions(NamedTuple):
    """One column for each node. Row k multiplies t^k, where t counts steps from the node."""

    high: Array
    low: Array  # only for the first rows, which need it
    error: Array  # relative, for |t| up to 1/2
    magnifies: Array  # how many times over a relative error in the argument shows in the value


@dataclass(frozen=True)
class Taylor:
    """A function that has no zero within 2^`reach` of 0, unless at 0 itself.

    Its singularities must be some 64 steps from every node, so that its series' terms fall fast.
    """

    series: Callable[[Any], Any]  # the function, on one of Arb's power series
    reach: int = 0
    step: int = -7  # nodes are 2^step apart
    first: int | None = None  # the first node, in steps, if not the one at -2^reach

    def __call__(self, u: Wide) -> Wide:
        """For arguments within reach."""
        return numbers.by_size(u, [(_TINY, self._at_tiny)], self.at_nodes)

    def then(self, beyond: Branch, ends: tuple[int, Branch] | None = None) -> Branch:
        """The whole function, given a way to it for arguments that are out of reach.

        `ends` has another for those from some power of two up, and its exponent.
        """
        branches: list[tuple[int, Branch]] = [(_TINY, self._at_tiny), (self.reach, self.at_nodes)]
        if ends:
            branches, beyond = [*branches, (ends[0], beyond)], ends[1]
        return lambda u: numbers.by_size(u, branches, beyond)

    def at_nodes(self, u: Wide) -> Wide:
        """Horner's rule, with what each of its last steps loses carried along beside it."""
        table, shift = self._expansions, u.exponent - self.step
        place, below = np.ldexp(u.high, shift), np.ldexp(u.low, shift)
        node = np.rint(place)
        t, t_low = two_sum(place - node, below)
        column = node.astype(np.intp) - self._nodes.start

        def gathered(row: Array) -> Array:
            return np.asarray(row.take(column, mode="clip"))

        high, low = gathered(table.high[-1]), np.zeros(t.size)
        for row in table.high[len(table.low) : -1][::-1]:
            high *= t
            high += gathered(row)
        for row, low_row in zip(table.high[len(table.low) - 1 :: -1], table.low[::-1], strict=True):
            product, slip = two_product(high, t)
            low *= t
            low += high * t_low
            high, carry = two_sum(gathered(row), product)
            low += slip + carry + gathered(low_row)
        error = gathered(table.error) + gathered(table.magnifies) * u.error
        is_lost = u.has(STAND_IN) | (column.view(np.uintp) >= len(self._nodes))
        flags = u.flags & NO_NUMBER | is_lost * LOST | INEXACT
        return numbers.normalised(high, low, 0, error, flags)

    def _at_tiny(self, u: Wide) -> Wide:
        """The first term, times 1 + rest. The error is a share of the rest, however small."""
        lead, has_zero, ratios = self._at_zero
        near = np.ldexp(u.high, np.maximum(u.exponent, -HAIR_BINADES - 8))
        rest = near * (ratios[0] + near * (ratios[1] + near * ratios[2]))
        size = np.abs(rest)
        is_kept = size > 2.0**-HAIR_BINADES
        flags = (rest > 0) * OUTWARD | (rest < 0) * INWARD | is_kept * INEXACT | u.flags & NO_NUMBER
        flags |= (u.has(LARGER) | u.has(SMALLER) & is_kept) * LOST
        error = size * (16 * _UNIT) + (~is_kept & (rest != 0)) * 2.0 ** (1 - HAIR_BINADES)
        factor = numbers.normalised(1.0, rest * is_kept, 0, error, flags)
        return (u * factor if has_zero else factor) * lead

    @cached_property
    def _nodes(self) -> range:
        last = 1 << self.reach - self.step
        return range(-last if self.first is None else self.first, last + 1)

    def _coefficients(self, node: int, step: float) -> list[Any]:
        """Within `lanes.precision`."""
        before, flint.ctx.cap = flint.ctx.cap, _TERMS
        try:
            found = self.series(flint.arb_series([node * step, step])).coeffs()
        finally:
            flint.ctx.cap = before
        return [*found, *[flint.arb(0)] * (_TERMS - len(found))]

    @cached_property
    def _at_zero(self) -> tuple[Wide, bool, list[float]]:
        """The first coefficient that is not 0, whether it is that of u, and the next over it."""
        with lanes.precision(_BITS):
            terms = self._coefficients(0, 1.0)
            has_zero = terms[0].is_zero()
            lead, *others = terms[has_zero : has_zero + 4]
            ratios = [0.0 if each.contains(0) else float(each / lead) for each in others]
            return from_number(balls.from_ball(lead)), has_zero, ratios

    @cached_property
    def _expansions(self) -> Expansions:
        with lanes.precision(_BITS):
            columns = [self._coefficients(node, 2.0**self.step) for node in self._nodes]
            rows = list(zip(*columns, strict=True))
            high = np.array([list(map(float, row)) for row in rows])
            radii = np.array([[float(each.rad()) for each in row] for row in rows[:2]])
            count, paired, error, magnifies = _plan(high, self._nodes)
            low = [
                [float(each - part) for each, part in zip(row, parts, strict=True)]
                for row, parts in zip(rows[:paired], high[:paired].tolist(), strict=True)
            ]
        assert (radii <= 2.0**-120 * np.abs(high[:2]).max(axis=0)).all()
        return Expansions(high[:count], np.array(low), error, magnifies)


def _plan(high: Array, nodes: range) -> tuple[int, int, Array, Array]:
    """How many terms are needed, how many of them as pairs, and each node's bounds."""
    k = np.arange(_TERMS)[:, None]
    sizes = np.abs(high) * 0.5**k
    # Beside a zero, every term and every error shrinks with t as the first one does.
    lead = np.where(sizes[0] == 0, sizes[1], sizes[0])
    shares = sizes / (2 * lead - sizes.sum(axis=0))

    def cut_off(count: int) -> Array:
        return np.asarray(2 * shares[count:].sum(axis=0))  # as much again for those past _TERMS

    def rounded_away(paired: int) -> Array:
        # A plain step rounds twice and leaves out t's low part, and its coefficient is rounded.
        plain = (k >= paired) * 3 * (k - paired + 1) * _UNIT
        # Each of k + 1 steps adds 4 units to the low part, and each later one loses 5 units of it.
        return np.asarray(((plain + 10 * (k + 1) * (k + 2) * _UNIT**2) * shares).sum(axis=0))

    assert (shares >= 0).all()
    count = next(n for n in range(_TERMS - 1) if cut_off(n).max() < _CUT_OFF)
    paired = next(n for n in range(count) if rounded_away(n).max() < _ROUNDED_AWAY)
    magnifies = (2 * np.abs(nodes) + 1) * (k * shares).sum(axis=0)
    return count, paired, cut_off(count) + rounded_away(paired), magnifies
