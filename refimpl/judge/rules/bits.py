"""The rule `bits`: a model's bits, with no tolerance."""

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.base import Errors, Rule, name_mismatch


class Bits(Rule):
    name = "bits"
    has_envelope = True

    def describe(self, conditions: Conditions) -> str:
        if not conditions.has_true_value:
            return "the model's results"
        if not conditions.output.is_float:
            return "the model's bits"
        nans = "NaN bits included" if conditions.strict_nan else "any NaN matching any NaN"
        return f"the model's bits, {nans}"

    def is_in_ulps(self, conditions: Conditions) -> bool:
        return not conditions.has_true_value

    def wanted(self, block: Block) -> Array:
        return block.nearest if block.expected is None else block.expected

    def measure(self, block: Block) -> Errors:
        """In steps from one value of the type to the next."""
        fmt, expected = block.conditions.output, self.wanted(block)
        got, want = fmt.rank(block.output), fmt.rank(expected)
        steps = (np.maximum(got, want) - np.minimum(got, want)) * np.where(got < want, -1.0, 1.0)
        finite = np.isfinite(widen(block.output)) & np.isfinite(widen(expected))
        return Errors(np.where(finite, steps, np.nan), np.full(steps.size, "steps"))

    def codes(self, block: Block) -> Array:
        fmt, expected = block.conditions.output, self.wanted(block)
        codes = np.zeros(expected.size, np.uint8)
        lanes = np.flatnonzero(as_uint(block.output) != as_uint(expected))
        if lanes.size:
            wrong = name_mismatch(block.take(lanes), expected[lanes], Code.BITS_DIFFER)
            if fmt.is_float:
                is_zero = (as_uint(block.output[lanes]) & fmt.magnitude_mask) == 0
                wrong[is_zero & fmt.is_subnormal(expected[lanes])] = Code.FLUSHED
            if not block.conditions.strict_nan:
                wrong[wrong == Code.NAN_BITS] = Code.PASSED
            codes[lanes] = wrong
        if block.expected is None:
            codes[~block.has_result] = Code.UNJUDGED
        if block.unclaimed is not None:
            codes[block.unclaimed] = Code.UNJUDGED
        return codes
