"""Bounds that a specification gives as a formula, each of whose steps has a bound of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F64, Format
from refimpl.judge.rules.bounds import Allowance, Bound
from refimpl.ops import Formula, get_op


def textbook(op: str) -> Formula:
    return get_op(op).formulas[0]


@dataclass(frozen=True)
class Inherited(Bound):
    """The formula's extreme outcomes, or as far on both sides of the true value."""

    text: str
    formula: Formula
    steps: Mapping[str, Bound] = field(compare=False)  # by op, as bounds on its last operand
    dividends: tuple[float, float] = (0.0, np.inf)  # the magnitudes for which division is bounded
    symmetric: bool = True
    or_ulps: float = 0.0
    flushes: bool = True  # whether a step may
    is_in_ulps = False

    def __str__(self) -> str:
        return (f"{self.or_ulps:g} ULP or " if self.or_ulps else "") + f"inherited from {self.text}"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        from refimpl.frontends.formula import lower
        from refimpl.ir.evaluators.intervals import Interval, Latitude

        def radius(name: str, x: Array, y: Array) -> Array:
            return self.steps[name].allowance([x], y, fmt).radius(y, fmt)

        latitude = Latitude(fmt, radius, self.dividends, self.flushes)
        span = latitude.outcomes(lower(self.formula, F64.dtype), *map(Interval, xs, xs))
        judged = np.isfinite(span.low) & np.isfinite(span.high)
        if not self.symmetric:
            return Allowance(self.or_ulps, span=span, judged=judged)
        farthest = np.maximum(np.abs(value - span.low), np.abs(value - span.high))
        # The span keeps the extreme outcomes inside, whatever the subtractions above rounded to.
        return Allowance(absolute=farthest, span=span, judged=judged)
