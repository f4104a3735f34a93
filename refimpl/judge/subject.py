"""What is judged: whole buffers in a layout, from wherever they came."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from refimpl.arithmetic import BLOCK, flat_slice
from refimpl.bits import Array
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.layout import Layout
from refimpl.models.base import Model, Setting, Span, run_block
from refimpl.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Arrays are whole typed 1-D buffers, and may be memory-mapped."""

    conditions: Conditions
    layout: Layout
    inputs: Sequence[Array]
    outcome: Outcome
    # The rule `bits` reads `expected`, or else runs `model`, or else takes the true value.
    expected: Array | None = None
    model: Model | None = None
    setting: Setting = field(default_factory=Setting)
    # The least and greatest value that each output may have had, if its text was too short.
    bounds: tuple[Array, Array] | None = None

    def elements(self, buffer: Array, start: int = 0, stop: int | None = None) -> Array:
        """Part of a buffer's elements in order, padding left out."""
        tensor = buffer if self.layout.is_dense else self.layout.view(buffer)
        return flat_slice(tensor, start, self.layout.count if stop is None else stop)

    def blocks(self, *, with_model: bool) -> Iterator[tuple[int, Block]]:
        call = self.conditions.call
        for start in range(0, self.layout.count, BLOCK):
            stop = start + BLOCK
            inputs = [self.elements(x, start, stop) for x in self.inputs]
            span = Span(start, inputs[0].size, self.layout.row)
            expected = None
            if with_model and self.expected is not None:
                expected = self.elements(self.expected, start, stop)
            elif with_model and self.model is not None:
                expected = run_block(self.model, call, inputs, self.setting, span)
            unclaimed = self.model.unclaimed(call, span) if self.model else None
            output = self.elements(self.outcome.output, start, stop)
            yield start, Block(self.conditions, inputs, output, expected, unclaimed)
