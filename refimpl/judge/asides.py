"""Notes on what rules that were not asked for would have said."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.phrasing import applied, value_text
from refimpl.judge.rules import RULES
from refimpl.judge.rules.in_range import ends_of, range_text
from refimpl.judge.rules.monotonic import course_of, step_text
from refimpl.judge.tally import Assessment, Sample, Tally
from refimpl.judge.terms import Terms

_IN_RANGE, _INFERENCE = RULES["in-range"], RULES["inference"]


class Strays:
    """The results that lie outside the op's range, and the one that lies farthest."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions, self._count, self._excess, self._example = conditions, 0, 0.0, ""
        has_range = conditions.has_true_value and _IN_RANGE.lacks(conditions) is None
        self._ends = ends_of(conditions) if has_range else None

    @np.errstate(all="ignore")
    def add(self, block: Block, codes: Array | None = None) -> None:
        if self._ends is None:
            return
        # The ends are values of the output's type, so f32 need not be widened.
        low, high = self._ends
        got = block.output if block.output.dtype == np.float32 else widen(block.output)
        lanes = np.flatnonzero((got < low) | (got > high))
        if not lanes.size:
            return
        if codes is not None:
            lanes = lanes[codes[lanes] != Code.NEVER_WRITTEN]
        lanes = lanes[_IN_RANGE.assess(block.take(lanes)) == Code.OUT_OF_RANGE]
        self._count += lanes.size
        excess = np.fmax(low - widen(got[lanes]), widen(got[lanes]) - high)
        if excess.max(initial=0) > self._excess:
            lane, self._excess = lanes[excess.argmax()], excess.max()
            call = applied(self._conditions, [int(as_uint(x)[lane]) for x in block.inputs])
            result = value_text(int(as_uint(block.output)[lane]), self._conditions.output)
            self._example = f"{call} = {result}"

    def notes(self, *, saw_all: bool = True) -> Iterator[str]:
        if not self._count:
            return
        where = f"outside the range of {self._conditions.op.name}, {range_text(self._conditions)}"
        if not saw_all:
            yield f"At least one result is {where}: {self._example}. --rule in-range finds all."
        elif self._count == 1:
            yield f"1 result is {where}: {self._example}."
        else:
            yield f"{self._count:,} results are {where}; the farthest is {self._example}."


def inference_to_try(terms: Terms, tally: Tally) -> Terms | None:
    """`inference` in place of a default rule that failed, unless a kept case fails it too."""
    if terms.rules_named or not tally.overall.failed or _INFERENCE.lacks(terms.conditions):
        return None
    if tally.overall.counts[Code.NEVER_WRITTEN] or _INFERENCE in terms.rules:
        return None
    lenient = replace(terms, rules=[_INFERENCE])
    worst = _block_of(_failing_samples(tally), terms.conditions)
    return None if (lenient.assess(worst).overall >= FIRST_FAILURE).any() else lenient


def inference_notes(assessments: Iterable[tuple[Array, Assessment]], count: int) -> Iterator[str]:
    """From what `inference` says of so many elements. Any that are left out pass."""
    unjudged = 0
    for _, assessed in assessments:
        if assessed.overall.max() >= Code.UNDECIDED:
            return
        unjudged += int(np.count_nonzero(assessed.overall > LAST_CHECKED))
    if unjudged < count:
        left = f", with {unjudged:,} unjudged" if unjudged else ""
        yield (
            f"The default rule fails, but these outputs would pass --rule inference{left}. That "
            "rule asks only for the accuracy that a neural network needs."
        )


def from_samples(terms: Terms, tally: Tally) -> Iterator[str]:
    """What the few cases that a tally keeps can show, for a sweep whose outputs are gone."""
    conditions, monotonic = terms.conditions, tally.rules.get("monotonic")
    # An input that gave NaN takes no part in a step, so then the other end is not known.
    if monotonic and monotonic.failures.keys() == {Code.WRONG_STEP}:
        for sample in monotonic.failures[Code.WRONG_STEP].worst:
            other = _neighbour(sample, conditions), sample.wanted
            yield step_text(conditions, (sample.inputs[0], sample.output), other)
    largest = [scores.largest for scores in tally.rules.values() if scores.largest]
    if (samples := _failing_samples(tally) + largest) and _IN_RANGE not in terms.rules:
        strays = Strays(conditions)
        strays.add(_block_of(samples, conditions))
        yield from strays.notes(saw_all=False)
    if inference_to_try(terms, tally):
        yield (
            "The failures with the most ULP would pass --rule inference. Only a sweep with that "
            "rule can tell whether all would."
        )


def _neighbour(sample: Sample, conditions: Conditions) -> int:
    """The input on whichever side makes the step to the output that was `wanted` a wrong one."""
    fmt, course = conditions.storage, course_of(conditions.call)
    x = fmt.from_bits([sample.inputs[0]])
    own, other = widen(conditions.output.from_bits([sample.output, sample.wanted]))
    rank = int(fmt.rank(x)[0])
    following = fmt.unrank([min(rank + 1, (1 << fmt.width) - 1)])
    way = course.between(widen(x), widen(following))[0]
    goes_wrong = way > 0 if other < own else way < 0
    return int(as_uint(following if goes_wrong else fmt.unrank([max(rank - 1, 0)]))[0])


def _failing_samples(tally: Tally) -> list[Sample]:
    kinds = (each for scores in tally.rules.values() for each in scores.failures.items())
    return [each for code, kept in kinds if code != Code.NEVER_WRITTEN for each in kept.worst]


def _block_of(samples: Sequence[Sample], conditions: Conditions) -> Block:
    operands = zip(*(each.inputs for each in samples), strict=True)
    output = conditions.output.from_bits([each.output for each in samples])
    return Block(conditions, [conditions.storage.from_bits(x) for x in operands], output)
