"""The elements that a cause must account for, with what the rules said of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import WIDE_FLOATS, Format, format_of
from refimpl.judge import Conditions
from refimpl.judge.points import spread
from refimpl.literals import decimal
from refimpl.ops import Call, Op
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.truth import ulp_of
from refimpl.vectors.inputs import inputs_of

_SAMPLE = 40  # of each sort of element
_PROBE = 2048
_USUAL_ULPS = 4


@dataclass(frozen=True, kw_only=True)
class Observations:
    """1-D arrays of one length. An element that is unjudged or waived neither passes nor fails."""

    conditions: Conditions
    count: int  # in the whole output, of which these may be a part
    row: int
    inputs: tuple[Array, ...]
    output: Array
    nearest: Array
    expected: Array  # a model's bits under the rule `bits`, and otherwise the nearest
    # The least and greatest value that each output may have had, as float64.
    low: Array
    high: Array
    failing: Array
    passing: Array
    unwritten: Array
    columns: Array
    # Errors that the expected bits share, or that flushing accounts for, are no further evidence.
    accounted: Array
    axis: int = 0  # the operand that is `x`

    @property
    def call(self) -> Call:
        return self.conditions.call

    @property
    def op(self) -> Op:
        return self.conditions.op

    @property
    def fmt(self) -> Format:
        return self.conditions.storage

    @property
    def out(self) -> Format:
        return self.conditions.output

    @property
    def is_wide(self) -> bool:
        """Whether it computes with floats that have enough digits to show a formula's errors."""
        return self.fmt in WIDE_FLOATS and self.out in WIDE_FLOATS and not self.op.is_conversion

    @property
    def is_curve(self) -> bool:
        return self.is_wide and self.op.arity == 1

    def is_built_in(self, *names: str) -> bool:
        """A user's op may have the name of one that it is not."""
        return any(self.op.generic is CATALOGUE[name] for name in names)

    @property
    def size(self) -> int:
        return self.output.size

    @cached_property
    def wide(self) -> Array:
        """The operands as float64, one a row."""
        return np.array([widen(x) for x in self.inputs])

    @property
    def x(self) -> Array:
        return np.asarray(self.wide[self.axis])

    @cached_property
    def y(self) -> Array:
        return widen(self.output)

    @cached_property
    def truth(self) -> Array:
        return widen(self.nearest)

    @cached_property
    def ulp(self) -> Array:
        return ulp_of(self.truth, self.out)

    @cached_property
    def blur(self) -> Array:
        """How much of each output was lost with the digits of a text dump."""
        return np.where(self.high > self.low, self.high - self.low, 0.0)

    @cached_property
    def error(self) -> Array:
        return self.distance(self.truth)

    @cached_property
    def exotic(self) -> Array:
        """Where drivers take liberties: an operand is NaN, infinite or subnormal, or the result
        is `extreme`. A curve's hypotheses must account for its extreme results all the same."""
        odd = [*~np.isfinite(self.wide), *map(self.fmt.is_subnormal, self.inputs)]
        if self.conditions.has_true_value and not (self.is_curve and self.out is self.fmt):
            odd.append(self.extreme)
        return np.asarray(np.logical_or.reduce(odd))

    @cached_property
    def extreme(self) -> Array:
        """Where the correct result is subnormal, or at or beyond an end of the range."""
        out, truth = self.out, self.truth
        ends = (truth >= out.largest) | (truth <= out.lowest)
        ends |= np.isnan(truth) & (not out.has_infinity)
        return np.asarray(ends | out.is_subnormal(self.nearest))

    @cached_property
    def made_nan(self) -> Array:
        """The NaNs that arithmetic makes. One a few steps from 0 or infinity is just noise."""
        fmt, bits = self.out, as_uint(self.output)
        default = (bits & fmt.magnitude_mask) == fmt.nan_bits
        return np.asarray(default | (bits == fmt.magnitude_mask))

    @cached_property
    def tiny(self) -> Array:
        """Where an operand or the correct result is subnormal."""
        each = [*map(self.fmt.is_subnormal, self.inputs), self.out.is_subnormal(self.nearest)]
        return np.asarray(np.logical_or.reduce(each))

    @cached_property
    def few(self) -> "Observations":
        """Enough elements to refute most candidates on."""
        return self.sample(_SAMPLE)

    @cached_property
    def probe(self) -> Sequence[Array]:
        """Inputs on which two causes must agree to be called the same."""
        return self.default_inputs(_PROBE)

    def default_inputs(self, count: int | None = None) -> Sequence[Array]:
        return inputs_of(self.call, count=count, within=self.conditions.range)

    def written(self, lane: int, values: Array | None = None) -> str:
        """One input, or one of these typed values, as a decimal."""
        values = self.inputs[self.axis] if values is None else values
        return decimal(int(as_uint(values)[lane]), format_of(values))

    def distance(self, values: Array) -> Array:
        """How far each output is from a float64 value."""
        if not self.blur.any():
            return apart(self.y, values)
        closest = np.fmin(np.fmax(values, self.low), self.high)
        return apart(np.where(self.blur > 0, closest, self.y), values)

    def has_bits(self, values: Array) -> Array:
        """Which outputs are these typed values, as the rule `bits` would have it."""
        same = as_uint(self.output) == as_uint(values)
        if not self.conditions.strict_nan and not same.all():
            fmt = self.conditions.output
            same |= fmt.is_nan(self.output) & fmt.is_nan(values)
        return np.asarray(same)

    def may_be(self, values: Array) -> Array:
        """Which outputs have these bits, or may have had them before their decimals were cut."""
        same = self.has_bits(values)
        if self.blur.any():
            same |= (self.blur > 0) & (self.distance(widen(values)) == 0)
        return same

    def mostly_right(self, among: Array) -> bool:
        """Whether the kernel computes roughly this op at all. True if these cannot tell."""
        ordinary = among & np.isfinite(self.truth) & (np.abs(self.truth) > 2.0**-6)
        close = self.error[ordinary] <= np.abs(self.truth[ordinary]) / 16
        if not close.size:
            return True
        values = self.y[ordinary]
        return bool(close.mean() >= 0.5 and (close.all() or (values != values[0]).any()))

    def take(self, lanes: Array) -> "Observations":
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        own |= {name: v[lanes] for name, v in own.items() if isinstance(v, np.ndarray)}
        own["inputs"] = tuple(x[lanes] for x in self.inputs)
        return Observations(**own)

    def of_expected(self) -> "Observations":
        """As if the expected bits were the outputs, and were held to a few ULP."""
        wide, none = widen(self.expected), np.zeros(self.size, bool)
        failing = ~(apart(wide, self.truth) <= _USUAL_ULPS * self.ulp)
        judged = replace(self, failing=failing, passing=~failing, unwritten=none, accounted=none)
        return replace(judged, output=self.expected, low=wide, high=wide)

    def distinct(self, lanes: Array) -> Array:
        """One of these lanes for each combination of inputs and output."""
        key = np.zeros(lanes.size, np.uint64)
        for values in (*self.inputs, self.output):
            key = (key ^ (key >> 29)) * np.uint64(0x9E3779B97F4A7C15) + as_uint(values[lanes])
        return np.asarray(lanes[np.unique(key, return_index=True)[1]])

    def sample(self, each: int) -> "Observations":
        """Up to so many elements of each sort that looks wrong, and of all."""
        if self.size <= 4 * each:
            return self
        gross = self.error > 16 * self.ulp
        sorts = [self.failing & np.isfinite(self.y), ~np.isfinite(self.error), gross]
        sorts += [self.failing & (self.y == 0), self.error > 0, np.ones(self.size, bool)]
        sorts += [self.failing & ~self.exotic]
        lanes = [spread(np.flatnonzero(sort), each) for sort in sorts]
        return self.take(np.unique(np.concatenate(lanes)))


def apart(a: Array, b: Array) -> Array:
    """|a - b|, with NaN no distance from NaN and infinitely far from all else."""
    gap: Array = np.abs(a - b)
    odd = np.flatnonzero(np.isnan(gap))
    if odd.size:
        a, b = a[odd], b[odd]
        gap[odd] = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, np.inf)
    return gap


def is_narrower(fmt: Format, other: Format) -> bool:
    """Whether `fmt` lacks some of the other's values, as f16 and bf16 both do."""
    return fmt.precision < other.precision or fmt.emax < other.emax


def fits_in(values: Array, fmt: Format) -> Array:
    return np.asarray(apart(widen(narrow(values, fmt)), values) == 0)
