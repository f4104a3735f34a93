"""Judging what special inputs gave when extra launches put them in a row's tail."""

from collections.abc import Sequence
from dataclasses import dataclass

from refimpl.judge.conditions import Conditions
from refimpl.judge.engine import tally_waived
from refimpl.judge.measure import Block
from refimpl.judge.rules import Rule
from refimpl.judge.waivers import Waiver
from refimpl.literals import decimal
from refimpl.models.base import Model, Setting, Span, run_block
from refimpl.outcome import WRONG_IN_TAIL, KernelFault

_SHOWN = 5


@dataclass(frozen=True)
class TailResult:
    """An input that filled a tensor, and gave other bits at `index` than in the middle of a row."""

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


def tail_faults(
    results: Sequence[TailResult],
    conditions: Conditions,
    rules: Sequence[Rule],
    waivers: Sequence[Waiver],
    model: Model | None,
    setting: Setting,
) -> list[KernelFault]:
    """One fault, if any of these inputs passes in the body and fails in the tail."""
    if not rules:
        return []
    op, storage, output = conditions.op, conditions.storage, conditions.output
    waivers = [waiver for waiver in waivers if waiver.applies(conditions)]

    def fails(result: TailResult, bits: int, index: int) -> bool:
        inputs, span = [storage.from_bits([x]) for x in result.inputs], Span(index, 1, result.row)
        block = Block(conditions, inputs, output.from_bits([bits]))
        if model is not None and any(rule.name == "bits" for rule in rules):
            expected = run_block(model, op, inputs, setting, span)
            unclaimed = model.unclaimed(op, storage, span)
            block = Block(conditions, inputs, block.output, expected, unclaimed)
        verdicts = {rule.name: rule.assess(block) for rule in rules}
        return tally_waived(block, verdicts, index, waivers).overall.failed > 0

    wrong = {
        each.inputs: each
        for each in results
        if fails(each, each.tail, each.index) and not fails(each, each.body, each.row // 2)
    }
    if not wrong:
        return []
    calls = [f"{op.name}({', '.join(decimal(x, storage) for x in inputs)})" for inputs in wrong]
    first = next(iter(wrong.values()))
    message = (
        f"wrong in the tail: {calls[0]} is {decimal(first.tail, output)} there, but "
        f"{decimal(first.body, output)} in the body. An extra launch on a row of {first.row:,} "
        f"copies of that input showed it at index {first.index:,}."
    )
    if calls[1:]:
        more = f" and {len(calls) - _SHOWN} more" if len(calls) > _SHOWN else ""
        message += f" Also wrong there: {', '.join(calls[1:_SHOWN])}{more}."
    return [KernelFault(WRONG_IN_TAIL, message, len(wrong))]
