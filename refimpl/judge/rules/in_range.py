"""The rule `in-range`: no result lies where the op has no values."""

import math

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block, as_numbers
from refimpl.judge.rules.base import Errors, Rule


def ends_of(conditions: Conditions) -> tuple[float, float]:
    """The op's range as results have it. In f32, pi/2 rounds to a little more than pi/2."""
    real, output = np.array(conditions.op.range, np.float64), conditions.output
    ways = [real]
    if conditions.compute.is_float and not conditions.op.is_conversion:
        ways.append(as_numbers(narrow(real, conditions.compute), real))
    lows, highs = np.transpose([as_numbers(narrow(each, output), each) for each in ways])
    return float(lows.min()), float(highs.max())


def range_text(conditions: Conditions) -> str:
    ends = conditions.op.range
    return "[{}, {}]".format(*(f"{end:.{10 if end % 1 == 0 else 9}g}" for end in ends))


class InRange(Rule):
    name = "in-range"
    pins_values = False

    def lacks(self, conditions: Conditions) -> str | None:
        op = conditions.op
        if any(map(math.isfinite, op.range)):
            return None
        why = "is not known" if op.is_users or op.formula else "has no end"
        return f"rule in-range has nothing to say of {op.name}, whose range {why}"

    def describe(self, conditions: Conditions) -> str:
        return f"within {range_text(conditions)}"

    def is_in_ulps(self, conditions: Conditions) -> bool:
        return not conditions.has_true_value

    def wanted(self, block: Block) -> Array:
        return block.nearest

    @np.errstate(all="ignore")
    def measure(self, block: Block) -> Errors:
        """How far beyond the range's end, and NaN for outputs within it."""
        got = widen(block.output)
        excess = got - np.clip(got, *ends_of(block.conditions))
        is_beyond = np.isfinite(excess) & (excess != 0) & (got != widen(block.nearest))
        return Errors(np.where(is_beyond, excess, np.nan), np.full(got.size, "absolute"))

    def codes(self, block: Block) -> Array:
        conditions, got = block.conditions, widen(block.output)
        low, high = ends_of(conditions)
        codes = np.zeros(got.size, np.uint8)
        codes[(got < low) | (got > high)] = Code.OUT_OF_RANGE
        codes[np.isnan(got) & ~conditions.output.is_nan(block.nearest)] = Code.UNEXPECTED_NAN
        # As for rsqrt(-0), which is -inf, and for abs of the least integer, which wraps.
        codes[as_uint(block.output) == as_uint(block.nearest)] = Code.PASSED
        codes[~block.has_result] = Code.UNJUDGED
        if conditions.has_true_value:
            codes[np.isnan(block.truth.value)] = Code.UNJUDGED
        return codes
