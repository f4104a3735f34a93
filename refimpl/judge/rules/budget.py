"""Error budgets: the user's own, as `ulp:N,rel:R,abs:E`, and `inference`."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.base import Errors
from refimpl.judge.rules.bounds import Allowance, Bound
from refimpl.judge.rules.tolerance import Policy, Tolerance

_PARTS = {"ulp": "ulps", "rel": "relative", "abs": "absolute"}


@dataclass(frozen=True, kw_only=True)
class Limits(Bound):
    """An error within any one of three limits is accepted."""

    ulps: float = 0.0
    relative: float = 0.0
    absolute: float = 0.0
    largest_operand: float | None = None  # beyond this magnitude, and at NaN, nothing is promised

    @property
    def is_in_ulps(self) -> bool:
        return not (self.relative or self.absolute)

    def __str__(self) -> str:
        parts = [f"within {self.ulps:g} ULP" if self.ulps else "correctly rounded"]
        parts += [f"within a relative error of {self.relative:g}"] * bool(self.relative)
        parts += [f"within {self.absolute:g}"] * bool(self.absolute)
        return " or ".join(parts)

    @np.errstate(all="ignore")
    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        judged = None
        if self.largest_operand is not None:
            judged = reduce(np.logical_and, (np.abs(x) <= self.largest_operand for x in xs))
        if not self.relative:
            return Allowance(self.ulps, self.absolute, judged=judged)
        size = np.where(np.isfinite(value), np.abs(value), 0.0)
        radius, infinity = self.relative * size, None
        if fmt.is_float:
            # As with ULP, an infinity stands for the first value past the range.
            reaches = radius >= (fmt.largest - size) + 2.0 ** (fmt.emax - fmt.fraction_bits)
            if reaches.any():
                infinity = np.where(reaches, np.copysign(np.inf, value), np.nan)
        return Allowance(self.ulps, np.maximum(radius, self.absolute), also=infinity, judged=judged)


class Budget(Tolerance):
    """Limits on the stored result, whatever it was computed in."""

    @abstractmethod
    def limits(self, conditions: Conditions) -> Limits: ...

    def may_flush(self, conditions: Conditions) -> bool:
        return conditions.allow_flush

    def make_policy(self, conditions: Conditions) -> Policy:
        limits, flush = self.limits(conditions), self.may_flush(conditions)
        return Policy(bound=limits, may_flush=flush, store_may_flush=flush, of_storage=True)

    @np.errstate(all="ignore")
    def measure(self, block: Block) -> Errors:
        """In the terms of whichever limit is widest for each element."""
        errors, limits = super().measure(block), self.limits(block.conditions)
        if not limits.relative or errors.allowed is None:
            return errors
        size = np.abs(block.truth.value)
        is_relative = (errors.unit == "absolute") & (limits.relative * size > limits.absolute)
        return Errors(
            np.where(is_relative, errors.error / size, errors.error),
            np.where(is_relative, "relative", errors.unit),
            np.where(is_relative, limits.relative, errors.allowed),
        )


@dataclass(frozen=True)
class OwnBudget(Budget):
    name: str
    bound: Limits
    only_unclaimed: bool = False  # judge just the elements that the model claims no bits for

    @property
    def has_envelope(self) -> bool:
        return not self.bound.relative

    def limits(self, conditions: Conditions) -> Limits:
        return self.bound

    def describe(self, conditions: Conditions) -> str:
        if not conditions.has_true_value:
            return "exact"
        return str(self.bound) + (", for the C library's elements" if self.only_unclaimed else "")

    def codes(self, block: Block) -> Array:
        codes = super().codes(block)
        if self.only_unclaimed:
            codes[np.s_[:] if block.unclaimed is None else ~block.unclaimed] = Code.UNJUDGED
        return codes


def read_budget(name: str) -> OwnBudget:
    """The rule keeps the name as it was spelt, since reports and waivers know it by that."""
    parts = [part.strip().partition(":") for part in name.split(",")]
    try:
        limits = {_PARTS[key]: float(number) for key, _, number in parts}
    except (KeyError, ValueError):
        limits = {}
    if len(limits) != len(parts) or not all(0 <= each < math.inf for each in limits.values()):
        raise InputError(
            f"cannot read the rule {name!r}; write ulp:N, rel:R or abs:E, or several of them once "
            "each, with finite numbers from 0 up, as in ulp:4 or ulp:2.5,rel:1e-5,abs:1e-6"
        )
    return OwnBudget(name, Limits(**limits))


class Inference(Budget):
    """What a network's next layer can tell: an error is measured against 1, or a larger result."""

    name = "inference"
    has_envelope = False

    def lacks(self, conditions: Conditions) -> str | None:
        if conditions.output.is_float:
            return None
        results = "0 or 1" if conditions.op.is_boolean else conditions.output.name
        instead = "ulp:N" if conditions.has_true_value else "bits"
        return (
            f"rule inference is for float results, and {conditions.op.name} gives {results} here; "
            f"use {instead}"
        )

    def limits(self, conditions: Conditions) -> Limits:
        error = _epsilons(conditions.output) * 2.0**-conditions.output.fraction_bits
        return Limits(relative=error, absolute=error, largest_operand=2.0**64)

    def may_flush(self, conditions: Conditions) -> bool:
        return True

    def describe(self, conditions: Conditions) -> str:
        fmt = conditions.output
        return (
            f"within {_epsilons(fmt)} * 2^-{fmt.fraction_bits} * max(|true|, 1) for inputs up to "
            "2^64, subnormals may flush"
        )


def _epsilons(fmt: Format) -> int:
    return 2 if fmt.width <= 16 else 16
