"""The rules `ulp:N` and `ulp:N,abs:E`: the user's own error budget."""

from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.bounds import Fixed
from refimpl.judge.rules.tolerance import Policy, Tolerance


def within(ulps: float, absolute: float = 0.0) -> Fixed:
    text = f"within {ulps:g} ULP" if ulps else "correctly rounded"
    return Fixed(text + (f" or within {absolute:g}" if absolute else ""), ulps, absolute)


@dataclass(frozen=True)
class Budget(Tolerance):
    name: str
    bound: Fixed
    only_unclaimed: bool = False  # judge just the elements that the model claims no bits for

    def describe(self, conditions: Conditions) -> str:
        if not conditions.has_true_value:
            return "exact"
        return self.bound.text + (", for the C library's elements" if self.only_unclaimed else "")

    def policy(self, conditions: Conditions) -> Policy:
        flush = conditions.allow_flush
        return Policy(bound=self.bound, may_flush=flush, store_may_flush=flush, of_storage=True)

    def codes(self, block: Block) -> Array:
        codes = super().codes(block)
        if self.only_unclaimed:
            codes[np.s_[:] if block.unclaimed is None else ~block.unclaimed] = Code.UNJUDGED
        return codes
