"""Fractional ULP errors against the true value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.formats import F64, Format, format_of
from refimpl.judge.conditions import Conditions
from refimpl.ops import Op, Truth, rounded, true_values
from refimpl.ops.truth import settled, ulp_of

LARGEST_ERROR = 1e300  # errors are held here, so that they stay finite in JSON
_SMALL = 2.0**-20


def as_numbers(results: Array, value: Array) -> Array:
    """Results as float64. A type with no infinity overflows to NaN, so there NaN is read as one."""
    fmt, wide = format_of(results), widen(results)
    if fmt.has_infinity or not fmt.is_float:
        return wide
    return np.where(np.isnan(wide) & ~np.isnan(value), np.copysign(np.inf, value), wide)


@np.errstate(all="ignore")
def steps_from_value(output: Array, truth: Truth) -> Array:
    """(output - truth.value) in ULP. An infinity stands for the first value past the range."""
    wide = as_numbers(output, truth.value)
    steps: Array = wide - truth.value
    steps /= truth.ulp
    if not (finite := np.isfinite(steps)).all():
        lanes = np.flatnonzero(~finite)
        steps[lanes] = _unusual_steps(wide[lanes], truth.take(lanes), format_of(output))
    return steps


def _unusual_steps(wide: Array, truth: Truth, fmt: Format) -> Array:
    sign = np.sign(wide)
    past_range = sign * (
        fmt.largest / truth.ulp + 2.0 ** (fmt.emax - fmt.fraction_bits) / truth.ulp
    )
    steps = np.where(np.isinf(wide), past_range, wide / truth.ulp) - truth.value / truth.ulp
    steps = np.where(np.isfinite(truth.value), steps, wide - truth.value)
    # Infinity is no error at all once the true value has passed its stand-in.
    overflowed = np.isinf(wide) & np.isfinite(truth.value) & ((steps - truth.offset) * sign <= 0)
    matched = overflowed | (wide == truth.value) | (np.isnan(wide) & np.isnan(truth.value))
    return np.where(matched, truth.offset, steps)


@np.errstate(all="ignore")
def ulp_error(output: Array, truth: Truth) -> Array:
    """Signed errors. Matching NaNs or infinities give 0; a lone NaN gives NaN."""
    error = steps_from_value(output, truth)
    error -= truth.offset
    return error


def _is_beside_power(value: Array, margin: float) -> Array:
    reach = int(margin * 2.0**F64.precision)
    return np.asarray((value.view(np.uint64) + reach) & F64.fraction_mask <= 2 * reach)


def _side_is_known(op: Op, x: Array, truth: Truth, lanes: Array) -> Array:
    """Set the ULP of lanes just past an asymptote at zero, where exp stays on its side of 1."""
    wide, known = widen(x), np.zeros(x.size, bool)
    for line in op.asymptotes:
        end = max(line.low, line.high, key=abs)
        if line.level and abs(end) < _SMALL:
            on = (np.abs(wide) > abs(end)) & (np.abs(wide) < _SMALL) & (wide * end > 0)
            beside = np.array([np.nextafter(line.level, line.side * np.inf)])
            truth.ulp[lanes[on]] = ulp_of(beside, format_of(truth.nearest))
            known |= on
    return known


@dataclass(frozen=True)
class Block:
    """Some elements to judge: 1-D typed arrays of one length. Rules share what it computes."""

    conditions: Conditions
    inputs: Sequence[Array]
    output: Array
    expected: Array | None = None  # the model's bits, for the rule `bits`
    unclaimed: Array | None = None  # where the model claims no bits

    @classmethod
    def correctly_rounded(cls, conditions: Conditions, inputs: Sequence[Array]) -> "Block":
        truth = true_values(conditions.op, inputs, conditions.output)
        block = cls(conditions, inputs, truth.nearest)
        vars(block)["truth"] = truth
        return block

    @classmethod
    def joined(cls, parts: Sequence["Block"]) -> "Block":
        """Of blocks that have all their bits claimed."""
        inputs = [np.concatenate(each) for each in zip(*(x.inputs for x in parts), strict=True)]
        bits = [each.expected for each in parts if each.expected is not None]
        output = np.concatenate([each.output for each in parts])
        return cls(parts[0].conditions, inputs, output, np.concatenate(bits) if bits else None)

    @cached_property
    def truth(self) -> Truth:
        op, x, fmt = self.conditions.op, self.inputs[0], self.conditions.output
        truth = true_values(op, self.inputs, fmt)
        # The ULP doubles at a power of two, so a wrong output there needs to know the side.
        wrong = as_uint(self.output) != as_uint(truth.nearest)
        if not (op.margin and fmt.is_float and wrong.any()):
            return truth
        lanes = np.flatnonzero(wrong & _is_beside_power(truth.value, op.margin))
        if lanes.size:
            lanes = lanes[np.isfinite(truth.value[lanes]) & (truth.doubt[lanes] > 0)]
            lanes = lanes[~_side_is_known(op, x[lanes], truth, lanes)]
        if lanes.size:
            truth.put(lanes, settled(op, [each[lanes] for each in self.inputs], fmt))
        return truth

    @cached_property
    def nearest(self) -> Array:
        if self.conditions.has_true_value:
            return self.truth.nearest
        return rounded(self.conditions.op, self.inputs, self.conditions.output)

    @cached_property
    def has_result(self) -> Array:
        """Where the op has a result to hold an output to."""
        # A formula may be a test that no precision settles.
        if self.conditions.has_true_value or self.conditions.op.truth is not None:
            return self.truth.known
        return np.ones(self.output.size, bool)

    @cached_property
    def error(self) -> Array:
        return ulp_error(self.output, self.truth)

    @cached_property
    def sizes(self) -> Array:
        """|error| where both the output and the true value are finite, and -1 elsewhere."""
        sizes, truth = np.abs(self.error), self.truth
        if not sizes.max(initial=0) <= LARGEST_ERROR:
            sizes = np.fmin(sizes, LARGEST_ERROR)
        is_finite = self.conditions.output.is_finite(self.output) & np.isfinite(truth.value)
        sizes[~(is_finite & truth.known)] = -1
        return np.asarray(sizes)

    def claiming_only_known(self) -> "Block":
        """For the exact model's bits, which are stand-ins where the op has no result."""
        if self.has_result.all():
            return self
        block = replace(self, unclaimed=~self.has_result)
        if "truth" in vars(self):
            vars(block)["truth"] = self.truth
        return block

    def with_output(self, output: Array) -> "Block":
        """Other results for the same inputs, whose true values are not worked out again."""
        block = replace(self, output=output)
        if "truth" in vars(self):
            vars(block)["truth"] = self.truth
        return block

    def take(self, lanes: Array) -> "Block":
        expected, unclaimed = (
            v if v is None else v[lanes] for v in (self.expected, self.unclaimed)
        )
        inputs = [x[lanes] for x in self.inputs]
        part = Block(self.conditions, inputs, self.output[lanes], expected, unclaimed)
        if "truth" in vars(self):
            vars(part)["truth"] = self.truth.take(lanes)
        return part
