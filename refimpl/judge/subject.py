"""What is judged: whole buffers in a layout, from wherever they came."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from refimpl.arithmetic import BLOCK, flat_slice
from refimpl.bits import Array
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.terms import Terms
from refimpl.layout import Layout
from refimpl.models import Model, Span
from refimpl.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class Tensors:
    """Arrays are whole typed 1-D buffers, and may be memory-mapped."""

    layout: Layout
    inputs: Sequence[Array]
    expected: Array | None = None  # a set's outputs, which the rule `bits` prefers to a model's

    def elements(self, buffer: Array, start: int = 0, stop: int | None = None) -> Array:
        """Part of a buffer's elements in order, padding left out."""
        tensor = buffer if self.layout.is_dense else self.layout.view(buffer)
        return flat_slice(tensor, start, self.layout.count if stop is None else stop)


@dataclass(frozen=True, kw_only=True)
class Subject(Tensors):
    """Every input is spread over the output's layout."""

    terms: Terms
    outcome: Outcome
    as_given: Tensors | None = None  # the inputs as the kernel had them, in their own layouts
    # The least and greatest value that each output may have had, if its text was too short.
    bounds: tuple[Array, Array] | None = None

    @property
    def conditions(self) -> Conditions:
        return self.terms.conditions

    @property
    def model(self) -> Model | None:
        return self.terms.reference.model

    def blocks(self, *, with_model: bool) -> Iterator[tuple[int, Block]]:
        for start in range(0, self.layout.count, BLOCK):
            stop = start + BLOCK
            inputs = [self.elements(x, start, stop) for x in self.inputs]
            span = Span(start, inputs[0].size, self.layout.row)
            expected = None
            if with_model and self.expected is not None:
                expected = self.elements(self.expected, start, stop)
            elif with_model:
                expected = self.terms.model_bits(inputs, span)
            output = self.elements(self.outcome.output, start, stop)
            yield start, self.terms.block(inputs, output, expected, span)
