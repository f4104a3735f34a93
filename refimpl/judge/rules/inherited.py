"""Bounds that a specification gives as a formula, each of whose steps has a bound of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F64, Format
from refimpl.judge.rules.bounds import Allowance, Bound
from refimpl.ops import Formula, get_op

if TYPE_CHECKING:  # the evaluator is loaded only for a rule that needs it
    from refimpl.ir.evaluators.intervals.licence import Licence
    from refimpl.ir.routine import Operation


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
        from refimpl.ir.evaluators.intervals.formulas import outcomes

        span = outcomes(lower(self.formula, F64.dtype), partial(self._licence, fmt), fmt, *xs)
        judged = np.isfinite(span[0]) & np.isfinite(span[1])
        if not self.symmetric:
            return Allowance(self.or_ulps, span=span, judged=judged)
        farthest = np.maximum(np.abs(value - span[0]), np.abs(value - span[1]))
        # The span keeps the extreme outcomes inside, whatever the subtractions above rounded to.
        return Allowance(absolute=farthest, span=span, judged=judged)

    def _licence(self, fmt: Format, operation: "Operation", *_: Format) -> "Licence":
        """Sums and products round either way. A step need not land on a value of the type."""
        from refimpl.ir.evaluators.intervals.licence import Licence

        name = operation.name

        def reach(xs: Sequence[Array], value: Array) -> tuple[Array, Array]:
            radius = self.steps[name].allowance(xs[-1:], value, fmt).radius(value, fmt)
            if name == "div":
                size, (least, greatest) = np.abs(xs[0]), self.dividends
                radius = np.where((size >= least) & (size <= greatest), radius, np.nan)
            return radius, radius

        return Licence(
            roundings=("rtn", "rtp"),
            reach=reach if name in ("div", "sqrt") or operation.attributes.name else None,
            lands=False,
            flushes_results=self.flushes and name != "neg",
            finite_only=True,
        )
