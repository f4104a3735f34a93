"""What a rule is."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import format_of
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block


class Errors(NamedTuple):
    """Signed errors in a rule's own terms; NaN unless both sides are finite."""

    error: Array
    unit: Array  # of strings
    allowed: Array | None = None


class Rule(ABC):
    """What counts as right."""

    name: str
    is_per_element = True  # its verdict on one element does not depend on the others
    pins_values = True  # it holds each output near to one value, so a failure hints at a cause

    @property
    def has_envelope(self) -> bool:
        """Whether the ends of a run of inputs in one binade show what is allowed between them."""
        return False

    def lacks(self, conditions: Conditions) -> str | None:
        """Why the rule cannot be applied to this op and type, with what it does cover."""
        return None

    @abstractmethod
    def describe(self, conditions: Conditions) -> str:
        """The bound that applies and where it comes from."""

    def assess(self, block: Block) -> Array:
        """One `Code` for each element, as uint8."""
        codes = self.codes(block)
        if block.conditions.range is not None or block.conditions.finite_only:
            codes[~block.conditions.takes(block.inputs)] = Code.UNJUDGED
        return codes

    @abstractmethod
    def codes(self, block: Block) -> Array:
        """The same, whatever the range of inputs that the user chose."""

    @abstractmethod
    def is_in_ulps(self, conditions: Conditions) -> bool:
        """Whether a number of ULP says how well any element does by this rule."""

    @abstractmethod
    def measure(self, block: Block) -> Errors:
        """How far off outputs are that have a true value."""

    @abstractmethod
    def wanted(self, block: Block) -> Array:
        """The outputs to show as right."""


def name_mismatch(block: Block, wanted: Array, otherwise: Code) -> Array:
    """The codes for outputs that are all wrong, by how they differ from what was wanted."""
    if block.conditions.op.is_boolean:
        fmt = block.conditions.storage
        cases = [
            (block.output > 1, Code.NOT_BOOLEAN),
            (np.any([fmt.is_nan(x) for x in block.inputs], axis=0), Code.NAN_OPERAND),
        ]
        otherwise = Code.WRONG_RESULT
    elif not format_of(wanted).is_float:
        code = otherwise if block.conditions.has_true_value else Code.WRONG_RESULT
        return np.full(wanted.size, code, np.uint8)
    else:
        got, want = widen(block.output), widen(wanted)
        cases = [
            (np.isnan(got) & np.isnan(want), Code.NAN_BITS),
            (np.isnan(got), Code.UNEXPECTED_NAN),
            (np.isnan(want), Code.MISSING_NAN),
            (np.isinf(got) & ~np.isinf(want), Code.UNEXPECTED_INFINITY),
            (np.isinf(want) & ~np.isinf(got), Code.MISSING_INFINITY),
            ((got == 0) & (want == 0), Code.ZERO_SIGN),
        ]
    codes = np.full(wanted.size, otherwise, np.uint8)
    for mask, code in reversed(cases):  # the first that fits counts
        codes[mask] = code
    return codes
