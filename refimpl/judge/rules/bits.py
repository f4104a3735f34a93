"""The rule `bits`: a model's bits, with no tolerance."""

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.base import Rule, name_mismatch


class Bits(Rule):
    name = "bits"

    def describe(self, conditions: Conditions) -> str:
        if not conditions.has_true_value:
            return "the model's results"
        nans = "NaN bits included" if conditions.strict_nan else "any NaN matching any NaN"
        return f"the model's bits, {nans}"

    def assess(self, block: Block) -> Array:
        fmt = block.conditions.output
        expected = block.nearest if block.expected is None else block.expected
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
        if block.unclaimed is not None:
            codes[block.unclaimed] = Code.UNJUDGED
        return codes
