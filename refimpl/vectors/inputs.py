"""Inputs that find bugs, arranged so that the hard ones meet both a row's body and its tail."""

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.errors import InputError, whole_number
from refimpl.formats import Format
from refimpl.input_ranges import InputRange
from refimpl.layout import Layout
from refimpl.models.base import Model
from refimpl.ops import Call, Op
from refimpl.vectors.broadcasting import Broadcast
from refimpl.vectors.hard_values import is_comparison
from refimpl.vectors.sequence import PATTERNS_16, InputSequence

_WIDEST_LOOP = 64  # elements that an unrolled vector loop may take at once
# One short of a multiple of every vector length, so that each gets its longest tail.
DEFAULT_COUNT = 65_536 + _WIDEST_LOOP - 1


class Arrangement:
    """The default inputs of one tensor, a block of elements at a time.

    The bodies of the rows take the sequence in order. The tails take it again from its start, last
    column first, so that the hardest values lie in the tail for any vector length.
    """

    def __init__(
        self,
        call: Call,
        *,
        count: int | None = None,
        seed: int = 0,
        model: Model | None = None,
        layout: Layout | None = None,
        within: InputRange | None = None,
        flat: bool = False,
    ) -> None:
        if count is not None:
            count = whole_number("count", count, 1, 1 << 40)
        self.seed = whole_number("seed", seed, 0, (1 << 64) - 1)
        self._sequence = InputSequence(call, self.seed, model, within)
        if layout is None:
            layout = self._default_layout(count, None if flat else model)
        elif count not in (None, layout.count):
            raise InputError(f"count is {count}, but shape {layout.shape} holds {layout.count}")
        self.layout = layout
        is_broadcast = any(each.count < layout.count for each in layout.operands)
        self._broadcast = Broadcast(self._sequence, layout) if is_broadcast else None

        lanes = model.vector_length(call.storage) if model else 1
        self._row = layout.row if lanes > 1 or layout.is_dense else _contiguous_run(layout)
        self._rows = layout.count // self._row
        if lanes == 1 or self._rows == 1:
            lanes = min(_WIDEST_LOOP, 1 << self._row.bit_length() - 1)
        self._body = self._row - self._row % lanes
        if self._rows == 1 and self._row < _WIDEST_LOOP:
            self._body = self._row  # too few to spend any on repeats
        in_bodies = self._rows * self._body
        self._repeats = min(in_bodies, layout.count - in_bodies)
        if layout.count >= self._sequence.exhaustive_count:
            self._repeats = min(self._repeats, layout.count - self._sequence.exhaustive_count)

    def block(self, start: int, stop: int) -> list[Array]:
        """Each operand's element for the outputs with flat indices from `start` up to `stop`."""
        indices, sequence = np.arange(start, stop), self._sequence
        if self._broadcast:
            rows = [self._broadcast.for_outputs(n, indices) for n in range(sequence.call.op.arity)]
        else:
            rows = list(sequence.take(self._positions(indices, stop)))
        return [sequence.fmt.from_bits(np.ascontiguousarray(bits)) for bits in rows]

    def elements(self, number: int, start: int, stop: int) -> Array:
        """One operand's elements, by their flat indices in its own shape."""
        if self._broadcast is None:
            return self.block(start, stop)[number]
        return self._sequence.fmt.from_bits(
            self._broadcast.elements(number, np.arange(start, stop))
        )

    def _positions(self, indices: Array, stop: int) -> Array:
        """Where in the sequence these elements come from."""
        if self._rows == 1 and stop <= self._body:
            return indices
        row, column = np.divmod(indices, self._row)
        slot = (self._row - column) * self._rows - 1 - row
        fresh = slot - self._repeats + self._rows * self._body
        in_tail = np.where(slot < self._repeats, slot, fresh)
        return np.asarray(np.where(column < self._body, row * self._body + column, in_tail))

    def _default_layout(self, count: int | None, model: Model | None) -> Layout:
        sequence = self._sequence
        if count is not None:
            layout = model.default_layout(count, sequence.fmt) if model else None
            return layout or Layout([count])
        exhaustive = sequence.exhaustive_count
        # A kernel's own thresholds can be many, and none may be left out.
        count = max(DEFAULT_COUNT, sequence.head.shape[1] | _WIDEST_LOOP - 1)
        if sequence.is_exhaustive or (exhaustive and not is_comparison(sequence.call.op)):
            count = (exhaustive + _WIDEST_LOOP - 1) | _WIDEST_LOOP - 1  # the tail is all repeats
        count = count if sequence.is_exhaustive else max(count, DEFAULT_COUNT)
        # A model's layout holds only about as many as it is asked for, and its tails repeat some.
        needed = exhaustive + sequence.hard_count if exhaustive else sequence.head.shape[1]
        for asked in range(max(count, needed), 4 * max(count, DEFAULT_COUNT), 1024):
            layout = model.default_layout(asked, sequence.fmt) if model else None
            if layout is None:
                break
            if layout.count >= needed:
                return layout
        is_each_once = sequence.call.op.arity == 1 and sequence.patterns == PATTERNS_16
        return Layout([PATTERNS_16 if is_each_once else count])


def default_inputs(
    op: Op, fmt: Format, *, count: int | None = None, seed: int = 0, model: Model | None = None
) -> tuple[Array, ...]:
    """`inputs_of` an op on one type. A call's own op keeps its parameters and its output type."""
    usage = op.origin[1] if op.origin else None
    call = Call(op, fmt, None, usage.output, usage.params) if usage else Call(op, fmt)
    return inputs_of(call, count=count, seed=seed, model=model)


def inputs_of(
    call: Call,
    *,
    count: int | None = None,
    seed: int = 0,
    model: Model | None = None,
    within: InputRange | None = None,
) -> tuple[Array, ...]:
    """One 1-D array for each operand. A small `count` keeps the hardest values."""
    arrangement = Arrangement(call, count=count, seed=seed, model=model, within=within, flat=True)
    total = arrangement.layout.count
    operands = tuple(allocate(total, fmt) for fmt in call.inputs)
    for start in range(0, total, BLOCK):
        stop = min(start + BLOCK, total)
        for operand, block in zip(operands, arrangement.block(start, stop), strict=True):
            operand[start:stop] = block
    return operands


def allocate(count: int, fmt: Format) -> Array:
    try:
        return np.empty(count, fmt.dtype)
    except MemoryError:
        raise InputError(
            f"{count:,} {fmt} values do not fit in memory; generate them into a folder instead"
        ) from None


def _contiguous_run(layout: Layout) -> int:
    """How many elements lie together between gaps: a kernel is free to treat them as one row."""
    run = 1
    for extent, stride in zip(layout.shape[::-1], layout.strides[::-1], strict=True):
        if extent > 1 and stride != run:
            break
        run *= extent
    return max(run, layout.row)
