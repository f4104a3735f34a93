"""Judging what inputs gave when extra launches put them in a row's tail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from refimpl.bits import Array
from refimpl.judge.codes import FIRST_FAILURE
from refimpl.judge.conditions import Conditions
from refimpl.judge.phrasing import applied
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
    alone = replace(terms, rules=[rule for rule in terms.rules if rule.is_per_element])

    def arrays(chosen: Sequence[TailResult]) -> tuple[list[Array], Array, Array]:
        """The inputs, and what they gave in the body and in the tail."""
        inputs = [storage.from_bits(x) for x in zip(*(each.inputs for each in chosen), strict=True)]
        body, tail = zip(*((each.body, each.tail) for each in chosen), strict=True)
        return inputs, output.from_bits(body), output.from_bits(tail)

    def fails_only_there(chosen: Sequence[TailResult]) -> Array:
        def failing(got: Array, start: int) -> Array:
            span = Span(start, got.size, chosen[0].row)
            expected = terms.model_bits(inputs, span) if model else None
            return alone.assess(alone.block(inputs, got, expected, span)).overall >= FIRST_FAILURE

        inputs, body, tail = arrays(chosen)
        return np.asarray(failing(tail, chosen[0].index) & ~failing(body, 0))

    is_wrong = terms.break_relations(*arrays(results))
    if alone.rules:
        # A model with a tail of its own must be asked about each result in its place.
        by_place = model is not None and model.vector_length(storage) > 1
        groups = [[each] for each in results] if by_place else [results]
        is_wrong = is_wrong | np.concatenate([fails_only_there(each) for each in groups])
    wrong = {each.inputs: each for each in compress(results, is_wrong)}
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


def body_notes(results: Sequence[TailResult], terms: Terms) -> Iterator[str]:
    """A library's user cannot read its loops, and may try a failing input alone: in the tail."""
    conditions, last = terms.conditions, [each for each in results if each.index == each.row - 1]
    if not conditions.on_library or terms.reads_bits or terms.relations:
        return
    swapped = (replace(each, body=each.tail, tail=each.body) for each in last)
    if mended := next((each for each in swapped if tail_faults([each], terms)), None):
        right, wrong = (decimal(y, conditions.output) for y in (mended.body, mended.tail))
        yield (
            f"{applied(conditions, mended.inputs)} is {wrong} in the vector body, but {right} in "
            "the tail, which passes. So a short tensor may not show this failure."
        )
