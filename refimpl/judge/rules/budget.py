"""The rules `ulp:N` and `ulp:N,abs:E`: the user's own error budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.bounds import Allowance, Bound
from refimpl.judge.rules.tolerance import Policy, Tolerance


@dataclass(frozen=True)
class _Either(Bound):
    ulps: float
    absolute: float

    @property
    def is_in_ulps(self) -> bool:
        return not self.absolute

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        return Allowance(self.ulps, self.absolute)


@dataclass(frozen=True)
class Budget(Tolerance):
    name: str
    ulps: float
    absolute: float = 0.0
    only_unclaimed: bool = False  # judge just the elements that the model claims no bits for

    def describe(self, conditions: Conditions) -> str:
        if not conditions.has_true_value:
            return "exact"
        text = f"within {self.ulps:g} ULP" if self.ulps else "correctly rounded"
        text += f" or within {self.absolute:g}" if self.absolute else ""
        return text + (", for the C library's elements" if self.only_unclaimed else "")

    def policy(self, conditions: Conditions) -> Policy:
        flush = conditions.allow_flush
        bound = _Either(self.ulps, self.absolute)
        return Policy(bound=bound, may_flush=flush, store_may_flush=flush, of_storage=True)

    def assess(self, block: Block) -> Array:
        codes = super().assess(block)
        if self.only_unclaimed:
            codes[np.s_[:] if block.unclaimed is None else ~block.unclaimed] = Code.UNJUDGED
        return codes
