"""A first pass for true values that float64 is too short for, in pairs of float64.

It uses only IEEE 754's basic operations, and tables from Arb, so it is the same on every host.
No result depends on whether it is used: see `digits`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from refimpl.ops.formulas.terms import Term
    from refimpl.ops.op import Op
    from refimpl.ops.wide.first_pass import FirstPass


class Costs:
    """What the pass costs, in lanes that MPFR could work out in the same time."""

    def __init__(self, each_call: int, set_up: int) -> None:
        self.each_call = each_call
        self.set_up = set_up  # loading it and making its tables; this falls as lanes are asked for

    def are_repaid_by(self, lanes: int) -> bool:
        if lanes < self.each_call:
            return False
        self.set_up -= lanes
        return self.set_up <= 0


COSTS = Costs(each_call=128, set_up=1 << 14)


def wide_pass(source: "Op | Term", lanes: int | None = None) -> "FirstPass | None":
    """None if there is none, or if only so many `lanes` would not repay it."""
    if lanes is not None and not COSTS.are_repaid_by(lanes):
        return None
    from refimpl.ops.wide.first_pass import first_pass

    return first_pass(source)
