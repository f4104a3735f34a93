"""The inputs at which ops, or their usual formulas, change behaviour in a format.

They are computed in MPFR, so that they are the same on every host.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from refimpl.formats import Format
from refimpl.ops.deferred import mp


class Landmarks:
    """Those that several ops share."""

    def __init__(self, fmt: Format) -> None:
        two, p = mp.mpfr(2), fmt.precision
        self.fmt, self.least_normal = fmt, two**fmt.emin
        self.whole = two**p  # from here up, not every whole number is a value
        self.overflow = fmt.largest + two ** (fmt.emax - p)
        # The results at which rounding gives a subnormal, the least of them, and zero.
        self.underflows = [two**fmt.emin, two ** (fmt.emin - p + 1), two ** (fmt.emin - p)]
        self.ends = [self.overflow, *self.underflows]
        self.exp_ends = [mp.log(end) for end in self.ends]
        self.square_overflows = mp.sqrt(self.overflow)
        self.last_bits = [two**-p, two ** (-p - 1)]
        # Where a sum with 1 loses x, x^2 or x^2 / 3; and where a sum with exp(x) loses the 1.
        self.lost_beside_one = [*self.last_bits, mp.sqrt(two**-p), mp.sqrt(3 * two**-p)]
        self.one_is_lost = [mp.log(two**bits) for bits in (p, p + 1, p + 2)]
        # Where exp(x) or exp(2x) leaves the range or swamps a 1.
        self.exponential = [x / k for x in (*self.exp_ends, *self.one_is_lost) for k in (1, 2)]


def landmarks(points: Callable[[Landmarks], Iterable[Any]]) -> Callable[[Format], Sequence[float]]:
    """An op's `thresholds`: those of the points that lie in a format's range."""

    @cache
    def thresholds(fmt: Format) -> Sequence[float]:
        if not fmt.is_float:
            return ()
        with mp.context(precision=128):
            found = {float(point) for point in points(Landmarks(fmt))}
        return tuple(sorted(point for point in found if abs(point) <= fmt.largest))

    return thresholds


def mirrored(points: Callable[[Landmarks], Iterable[Any]]) -> Callable[[Format], Sequence[float]]:
    """`landmarks`, each with both signs."""
    return landmarks(lambda at: both_signs(points(at)))


def both_signs(points: Iterable[Any]) -> list[Any]:
    return [sign * point for point in points for sign in (1, -1)]


def inputs_giving(function: Callable[[Any], Any], results: list[Any], low: int = 0) -> list[Any]:
    """Bisect a function that is monotonic on [low, 1024]."""
    found = []
    for result in results:
        left, right = mp.mpfr(low), mp.mpfr(1024)
        starts_below = function(left) < result
        for _ in range(72):
            middle = (left + right) / 2
            if (function(middle) < result) == starts_below:
                left = middle
            else:
                right = middle
        found.append(left)
    return found
