"""Interval arithmetic for bounds that a specification gives as a formula.

Each step may err as far as its own bound allows, and may flush subnormals. A lane is NaN once
nothing can be promised: a step has left its domain, or may overflow or give NaN.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.judge.rules.bounds import Allowance, Bound
from refimpl.ops import OPS
from refimpl.ops.truth import ulp_of


@dataclass(frozen=True)
class Primitives:
    """An API's bounds on the steps of formulas, by op name, with "divide" and "atan2" besides."""

    bounds: Mapping[str, Bound]
    dividends: tuple[float, float] = (0.0, np.inf)  # the magnitudes for which division is bounded


@dataclass(frozen=True)
class Interval:
    low: Array
    high: Array
    fmt: Format
    primitives: Primitives

    def _result(self, low: Array, high: Array) -> "Interval":
        tiny = self.fmt.smallest_normal
        low = np.where((low > 0) & (low < tiny), 0.0, low)
        high = np.where((high < 0) & (high > -tiny), 0.0, high)
        bounded = (low >= -self.fmt.largest) & (high <= self.fmt.largest)
        return self._like(np.where(bounded, low, np.nan), np.where(bounded, high, np.nan))

    def _like(self, low: Array, high: Array) -> "Interval":
        return Interval(low, high, self.fmt, self.primitives)

    def _rounded(self, *corners: Array) -> "Interval":
        """Either neighbour of each exact result, which takes in the unrounded, fused one too."""
        low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
        low_step, high_step = ulp_of(low, self.fmt), ulp_of(high, self.fmt)
        return self._result(
            np.floor(low / low_step) * low_step, np.ceil(high / high_step) * high_step
        )

    def _bounded(self, name: str, *corners: tuple[Array, Array]) -> "Interval":
        """The (input, true value) corners of a monotonic step, widened by the step's bound."""
        bound = self.primitives.bounds[name]
        radii = (bound.allowance([x], y, self.fmt).radius(y, self.fmt) for x, y in corners)
        radius = reduce(np.maximum, radii)
        values = [y for _, y in corners]
        return self._result(
            reduce(np.minimum, values) - radius, reduce(np.maximum, values) + radius
        )

    def _operand(self, other: "Interval | float") -> "Interval":
        if isinstance(other, Interval):
            return other
        return self._rounded(np.full_like(self.low, other))

    def __neg__(self) -> "Interval":
        return self._like(-self.high, -self.low)

    def __add__(self, other: "Interval | float") -> "Interval":
        other = self._operand(other)
        return self._rounded(
            _sum(self.low, other.low, -np.inf), _sum(self.high, other.high, np.inf)
        )

    __radd__ = __add__

    def __sub__(self, other: "Interval | float") -> "Interval":
        return self + -other

    def __rsub__(self, other: float) -> "Interval":
        return -self + other

    def __mul__(self, other: "Interval | float") -> "Interval":
        other = self._operand(other)
        return self._rounded(*(a * b for a in self.ends for b in other.ends))

    def __truediv__(self, other: "Interval") -> "Interval":
        least, greatest = self.primitives.dividends
        usable = other.low * other.high > 0
        for end in self.ends:
            usable &= (np.abs(end) >= least) & (np.abs(end) <= greatest)
        corners = [(b, np.where(usable, a / b, np.nan)) for a in self.ends for b in other.ends]
        return self._bounded("divide", *corners)

    def __rtruediv__(self, other: float) -> "Interval":
        return self._operand(other) / self

    def __or__(self, other: "Interval") -> "Interval":
        """Either of two ways to write one value."""
        return self._like(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.low, self.high

    def call(self, name: str) -> "Interval":
        """A built-in that is monotonic over each lane's interval."""
        function = OPS[name].estimate
        assert function is not None
        corners = [(end, function(end)) for end in self.ends]
        if name == "exp":
            # float64 takes exp(1e-30) for 1, whose ULP is half that of anything above it.
            corners = [(x, np.where((x > 0) & (y == 1), 1 + 2.0**-52, y)) for x, y in corners]
        return self._bounded(name, *corners)

    def atan2(self, x: "Interval") -> "Interval":
        """atan2(self, x), where one of the two is positive."""
        return self._bounded("atan2", *((b, np.arctan2(a, b)) for a in self.ends for b in x.ends))


def _sum(a: Array, b: Array, toward: float) -> Array:
    """a + b, moved a little `toward` an infinity if a tiny addend was lost that way."""
    total = a + b
    lost = (a - total) + b, (b - total) + a
    beyond = (lost[0] * toward > 0) | (lost[1] * toward > 0)
    return np.where(beyond, np.nextafter(total, toward), total)


@dataclass(frozen=True)
class Formula(Bound):
    """A bound inherited from a formula: its extreme outcomes, or as far on both sides."""

    text: str
    evaluate: Callable[[Interval], Interval] = field(compare=False)
    primitives: Primitives = field(compare=False)
    symmetric: bool = True
    or_ulps: float = 0.0
    is_in_ulps = False

    def __str__(self) -> str:
        return (f"{self.or_ulps:g} ULP or " if self.or_ulps else "") + f"inherited from {self.text}"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        outcomes = self.evaluate(Interval(xs[0], xs[0], fmt, self.primitives))
        judged = np.isfinite(outcomes.low) & np.isfinite(outcomes.high)
        if not self.symmetric:
            return Allowance(self.or_ulps, span=outcomes.ends, judged=judged)
        farthest = np.maximum(np.abs(value - outcomes.low), np.abs(value - outcomes.high))
        # The span keeps the extreme outcomes inside, whatever the subtractions above rounded to.
        return Allowance(absolute=farthest, span=outcomes.ends, judged=judged)
