"""The elements that a cause must account for, with what the rules said of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import WIDE_FLOATS, Format
from refimpl.judge import FIRST_FAILURE, Code, Conditions, Report, Subject
from refimpl.judge.engine import assess
from refimpl.judge.measure import Block
from refimpl.judge.terms import Reference
from refimpl.layout import Layout, poison
from refimpl.literals import decimal
from refimpl.models import Model, Setting, Span, run_block
from refimpl.ops import Call, Op
from refimpl.ops.truth import ulp_of
from refimpl.outcome import Outcome
from refimpl.vectors.inputs import Arrangement

_SAMPLE = 40  # of each sort of element
_PROBE = 2048
_AROUND_WORST = np.arange(-128, 129)
_WHOLE_VECTORS = 1 << 40  # a row so long that no element of a block is in its tail


@dataclass(frozen=True, kw_only=True)
class Observations:
    """1-D arrays of one length. An element that is unjudged or waived neither passes nor fails."""

    conditions: Conditions
    count: int  # in the whole output, of which these may be a part
    row: int
    inputs: tuple[Array, ...]
    output: Array
    nearest: Array
    # The least and greatest value that each output may have had, as float64.
    low: Array
    high: Array
    failing: Array
    passing: Array
    unwritten: Array
    columns: Array
    # Errors that the expected bits share, or that flushing accounts for, are no further evidence.
    accounted: Array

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
    def is_curve(self) -> bool:
        """Whether one float gives another, both with enough digits to show a formula's errors."""
        is_wide = self.fmt in WIDE_FLOATS and self.out is self.fmt
        return self.op.arity == 1 and is_wide and not self.op.is_conversion

    @property
    def size(self) -> int:
        return self.output.size

    @cached_property
    def x(self) -> Array:
        return widen(self.inputs[0])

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
        """Where an operand is NaN, infinite or subnormal: drivers take liberties there."""
        if not self.fmt.is_float:
            return np.zeros(self.size, bool)
        odd = [~np.isfinite(widen(x)) | self.fmt.is_subnormal(x) for x in self.inputs]
        return np.asarray(np.logical_or.reduce(odd))

    @cached_property
    def made_nan(self) -> Array:
        """The NaNs that arithmetic makes. One a few steps from 0 or infinity is just noise."""
        fmt, bits = self.fmt, as_uint(self.output)
        default = (bits & fmt.magnitude_mask) == fmt.nan_bits
        return np.asarray(default | (bits == fmt.magnitude_mask))

    @cached_property
    def tiny(self) -> Array:
        """Where the operand or the correct result is subnormal."""
        return self.fmt.is_subnormal(self.inputs[0]) | self.fmt.is_subnormal(self.nearest)

    @cached_property
    def few(self) -> "Observations":
        """Enough elements to refute most candidates on."""
        return self.sample(_SAMPLE)

    @cached_property
    def probe(self) -> Sequence[Array]:
        """Inputs on which two causes must agree to be called the same."""
        return self.default_inputs(_PROBE)

    def default_inputs(self, count: int | None = None) -> Sequence[Array]:
        chosen = Arrangement(self.call, count=count, within=self.conditions.range, flat=True)
        return chosen.block(0, chosen.layout.count)

    def written(self, lane: int, values: Array | None = None) -> str:
        """One input, or one of these typed values, as a decimal."""
        return decimal(int(as_uint(self.inputs[0] if values is None else values)[lane]), self.fmt)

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


def spread(lanes: Array, most: int) -> Array:
    if lanes.size <= most:
        return lanes
    return np.asarray(lanes[np.linspace(0, lanes.size - 1, most).astype(np.intp)])


def in_tail(model: Model, fmt: Format, columns: Array, row: int) -> Array:
    return columns >= row - row % model.vector_length(fmt)


def run_lanes(
    model: Model, call: Call, inputs: Sequence[Array], setting: Setting, *, tail: bool = False
) -> Array:
    """A model's outputs for elements from anywhere, as if all lay in a row's body or its tail."""
    span = Span(0, inputs[0].size, 1 if tail else _WHOLE_VECTORS)
    return run_block(model, call, inputs, setting, span)


def observe(subject: Subject, report: Report, most: int) -> Observations:
    """All the elements, or about `most` of them that include the report's worst.

    Those with no true value or outside the range are left out: a kernel may do anything there.
    """
    layout = subject.layout
    indices = np.arange(layout.count) if layout.count <= most else _chosen(layout, report, most)
    columns = indices % layout.row
    part = subject if layout.count <= most else _gathered(subject, indices, columns)
    nearest, expected, codes, known = [], [], [], []
    for _, assessed in assess(part):
        block = assessed.block
        nearest.append(block.nearest)
        expected.append(block.nearest if block.expected is None else block.expected)
        codes.append(assessed.overall)
        known.append(_in_domain(block) | (assessed.overall >= FIRST_FAILURE))
    code, output = np.concatenate(codes), np.asarray(part.elements(part.outcome.output))
    low, high = (widen(part.elements(end)) for end in part.bounds or [part.outcome.output] * 2)
    wanted = widen(np.concatenate(expected))
    by_design = apart(wanted, widen(np.concatenate(nearest)))
    seen = Observations(
        conditions=subject.conditions,
        count=layout.count,
        row=layout.row,
        inputs=tuple(np.ascontiguousarray(part.elements(x)) for x in part.inputs),
        output=output,
        nearest=np.concatenate(nearest),
        low=low,
        high=high,
        failing=code >= FIRST_FAILURE,
        # A decimal too short to decide is still right to all its digits.
        passing=(code < Code.WAIVED) | (code == Code.UNDECIDED),
        unwritten=code == Code.NEVER_WRITTEN,
        columns=columns,
        accounted=4 * apart(widen(output), wanted) < by_design,
    )
    kept = np.concatenate(known)
    return seen if kept.all() else seen.take(np.flatnonzero(kept))


def _in_domain(block: Block) -> Array:
    conditions = block.conditions
    masks = [block.truth.known if conditions.has_true_value else np.ones(block.output.size, bool)]
    masks += [conditions.range.holds(x) for x in block.inputs] if conditions.range else []
    return np.asarray(np.logical_and.reduce(masks))


def _chosen(layout: Layout, report: Report, most: int) -> Array:
    worst = [case.index for verdict in report.rules.values() for case in verdict.worst]
    parts = [
        np.arange(most // 8),  # the default inputs begin with the hardest
        np.arange(layout.count - 64, layout.count),
        # A regular step could miss every lane of a vector but one.
        np.random.default_rng(0).integers(0, layout.count, most * 3 // 4),
        *(index + _AROUND_WORST for index in worst),
    ]
    return np.unique(np.clip(np.concatenate(parts), 0, layout.count - 1))


def _gathered(subject: Subject, indices: Array, columns: Array) -> Subject:
    """These elements alone, in one row."""
    layout, conditions, model = subject.layout, subject.conditions, subject.model
    places = layout.positions(indices)
    inputs, output = [x[places] for x in subject.inputs], subject.outcome.output[places]
    expected = None if subject.expected is None else subject.expected[places]
    if model is not None:
        call, setting = conditions.call, subject.terms.reference.setting
        tail = in_tail(model, call.storage, columns, layout.row)
        if expected is None:
            expected = run_lanes(model, call, inputs, setting)
            if tail.any():
                leftover = [x[tail] for x in inputs]
                expected[tail] = run_lanes(model, call, leftover, setting, tail=True)
        if model.unclaimed(call, Span(0, 1, 1)) is not None:
            expected = np.where(tail, output, expected)
    if subject.outcome.unwritten is not None:
        unwritten = subject.outcome.unwritten[places]
    elif layout.in_place or conditions.output.size < 4:
        unwritten = np.zeros(places.size, bool)
    else:
        unwritten = as_uint(output) == as_uint(poison(conditions.output, places))
    return replace(
        subject,
        layout=Layout([places.size]),
        inputs=inputs,
        outcome=Outcome(output, unwritten),
        expected=expected,
        terms=replace(subject.terms, reference=Reference()),
        bounds=subject.bounds and (subject.bounds[0][places], subject.bounds[1][places]),
    )
