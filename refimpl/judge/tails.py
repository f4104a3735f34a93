"""Judging what inputs gave when extra launches put them in a row's tail."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from refimpl.bits import Array
from refimpl.judge.codes import FIRST_FAILURE
from refimpl.judge.conditions import Conditions
from refimpl.judge.terms import Terms
from refimpl.literals import decimal
from refimpl.models import Span
from refimpl.outcome import WRONG_IN_TAIL, KernelFault

_SHOWN = 5


@dataclass(frozen=True)
class TailResult:
    """An input that gave other bits at `index`, near the end of a row, than it had before."""

    inputs: tuple[int, ...]
    body: int
    tail: int
    index: int
    row: int

    def fits(self, conditions: Conditions) -> bool:
        """Whether it could have come from this op and these types."""
        return (
            len(self.inputs) == conditions.op.arity
            and all(0 <= x < 1 << conditions.storage.width for x in self.inputs)
            and all(0 <= y < 1 << conditions.output.width for y in (self.body, self.tail))
            and min(self.index, self.row - 1) >= 0
        )


def tail_faults(results: Sequence[TailResult], terms: Terms) -> list[KernelFault]:
    """One fault, if any of these inputs passes in the body and fails in the tail."""
    if not (terms.rules and results):
        return []
    op, storage, output = terms.conditions.op, terms.conditions.storage, terms.conditions.output
    model = terms.reference.model if terms.reads_bits else None

    def failing(chosen: Sequence[TailResult], *, in_tail: bool) -> Array:
        inputs = [storage.from_bits(x) for x in zip(*(each.inputs for each in chosen), strict=True)]
        got = output.from_bits([each.tail if in_tail else each.body for each in chosen])
        span = Span(chosen[0].index if in_tail else 0, got.size, chosen[0].row)
        expected = terms.model_bits(inputs, span) if model else None
        return terms.assess(terms.block(inputs, got, expected, span)).overall >= FIRST_FAILURE

    # A model with a tail of its own must be asked about each result in its place.
    by_place = model is not None and model.vector_length(storage) > 1
    groups = [[each] for each in results] if by_place else [results]
    only_there = [failing(each, in_tail=True) & ~failing(each, in_tail=False) for each in groups]
    wrong = {each.inputs: each for each in compress(results, np.concatenate(only_there))}
    if not wrong:
        return []
    name = op.name if op.name.isidentifier() else f"{op.name} at "
    calls = [f"{name}({', '.join(decimal(x, storage) for x in inputs)})" for inputs in wrong]
    first = next(iter(wrong.values()))
    message = (
        f"wrong in the tail: {calls[0]} is {decimal(first.tail, output)} there, but "
        f"{decimal(first.body, output)} in the body. An extra launch put that input at "
        f"index {first.index:,}, in a row of {first.row:,}."
    )
    if calls[1:]:
        more = f" and {len(calls) - _SHOWN} more" if len(calls) > _SHOWN else ""
        message += f" Also wrong there: {', '.join(calls[1:_SHOWN])}{more}."
    return [KernelFault(WRONG_IN_TAIL, message, len(wrong))]
