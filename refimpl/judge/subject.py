"""What is judged: whole buffers in a layout, from wherever they came."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.arithmetic import BLOCK, flat_slice
from refimpl.bits import Array
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.terms import Terms
from refimpl.layout import Layout
from refimpl.models import Model, Span, run_block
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
            block = self.part(start, start + BLOCK, with_model=with_model)
            span = Span(start, block.output.size, self.layout.row)
            yield start, self.terms.block(block.inputs, block.output, block.expected, span)

    def part(self, start: int, stop: int, *, with_model: bool) -> Block:
        """The elements between two multiples of `BLOCK`, whether or not their bits are claimed."""
        inputs, expected = [self.elements(x, start, stop) for x in self.inputs], None
        if with_model and self.expected is not None:
            expected = self.elements(self.expected, start, stop)
        elif with_model and (model := self.model):
            setting, row, parts = self.terms.reference.setting, self.layout.row, []
            for at in range(0, inputs[0].size, BLOCK):
                some = [x[at : at + BLOCK] for x in inputs]
                span = Span(start + at, some[0].size, row)
                parts.append(run_block(model, self.conditions.call, some, setting, span))
            expected = np.concatenate(parts)
        output = self.elements(self.outcome.output, start, stop)
        return Block(self.conditions, inputs, output, expected)
