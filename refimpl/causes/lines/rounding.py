"""Steps that round on purpose, and the other ways in which they could."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, number, real_number, written
from refimpl.causes.lines.trials import ADDS_UP, Failure, Trials
from refimpl.formats import BF16, Format, get_format
from refimpl.ir.evaluators.reals.bit_tricks import cuts_to_bf16
from refimpl.ir.evaluators.reals.domain import Trail, rounds_to_whole, without_half
from refimpl.ir.evaluators.reals.functions import TO_WHOLE, WAY_OF
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import SUMS, Opcode
from refimpl.ir.routine import Operation, Site
from refimpl.ops.deferred import mp

_WAYS = {
    "rte": "to nearest, with ties to even",
    "away": "to nearest, with ties away from zero",
    "rtz": "toward zero",
    "rtp": "upward",
    "rtn": "downward",
}
_NEAREST = ("rte", "away")
_NEAR = 4  # ULP
_FEW = 8  # failures on which every way is tried


def blame_rounding(trials: Trials, failures: Sequence[Failure]) -> None:
    """A line for which one other way to round mends most failures, and breaks only ties."""
    lines: dict[tuple[Site, str], dict[Operation, str]] = defaultdict(dict)
    for step, ways in (x for each in failures for x in _behind(trials, each.real)):
        assert step.operation is not None
        for way in ways:  # a vector has an operation for each component
            lines[step.operation.site, way][step.operation] = way
    some = failures[:: -(-len(failures) // _FEW) or 1]
    controls = [x for x in trials.passing if all(_from_a_tie(y) != 0 for y in x.trail.steps)]
    elements = [each.element for each in (*(x.real for x in some), *controls)]
    tried = {
        key: [Rerun(element, ways=lines[key]) for element in elements]
        for key in islice(lines, len(TO_WHOLE) * trials.most)
    }
    trials.bench.run([rerun for reruns in tried.values() for rerun in reruns])
    for key in sorted(tried, key=lambda key: -sum(x.passes for x in tried[key])):
        mended, kept = tried[key][: len(some)], tried[key][len(some) :]
        if 2 * sum(x.passes for x in mended) >= len(some) and all(x.passes for x in kept):
            again = {each: Rerun(each.real.element, ways=lines[key]) for each in failures}
            trials.bench.run(list(again.values()))
            for failure, rerun in again.items():
                pairs = zip(failure.real.trail.steps, rerun.trail.steps, strict=False)
                moved = {old for old, new in pairs if old.value != new.value}
                steps = [x for x, _ in _behind(trials, failure.real) if x in moved]
                if rerun.passes and steps:
                    failure.blame = _rounding_blamed(steps, key[1], failure.want)
            return


def blame_ties(trials: Trials, failures: Sequence[Failure]) -> None:
    """Where most failures are ties, or within a few roundings of one, that go the wrong way."""
    found = {
        (failure, step, way): Rerun(failure.real.element, ways={step.operation: way})
        for failure in failures
        for step, _ in _behind(trials, failure.real)[: trials.most]
        if step.operation and _from_a_tie(step) is not None
        for way in ("rtn", "rtp")
    }
    trials.bench.run(list(found.values()))
    mended = {failure: step for (failure, step, _), rerun in found.items() if rerun.passes}
    for failure, step in mended.items() if 2 * len(mended) >= len(failures) else ():
        what = f"{written(step)} is within a few roundings of a tie"
        adds_up = Blame(kinds.STEPWISE, what=what, name=ADDS_UP)
        failure.blame = adds_up if _from_a_tie(step) else _tie_blamed(step)


def makes_whole(step: RealValue) -> bool:
    if step.opcode in SUMS:
        return rounds_to_whole(step, get_format(step.local.dtype))
    return step.opcode in WAY_OF or step.opcode is Opcode.TO_INT


def _behind(trials: Trials, rerun: Rerun) -> list[tuple[RealValue, list[str]]]:
    behind = set(rerun.stored.history()) if rerun.stored else set()
    found = _roundings(rerun.trail, trials.job.output)
    return [x for x in found if x[0] in behind and trials.is_users(x[0].operation)]


def _roundings(trail: Trail, output: Format) -> Iterator[tuple[RealValue, list[str]]]:
    splits = {x for step in trail.steps if step.opcode in SUMS for x in _splitters(step.operands)}
    for step in trail.steps:
        size = step.operands[0].bits.itemsize
        narrows = step.opcode is Opcode.CONVERT and step.local.itemsize < size
        if step.varies and makes_whole(step) and step not in splits:
            yield step, list(TO_WHOLE)
        elif narrows or (output is BF16 and cuts_to_bf16(step)):
            yield step, [way for way in TO_WHOLE if way != "away"]


def _splitters(terms: tuple[RealValue, ...]) -> Iterator[RealValue]:
    """A whole number that is taken from its own operand only splits off the fraction."""

    def near(x: RealValue) -> set[RealValue]:
        return {each for each in (x, *x.sources()) if each.varies}

    for whole, other in itertools.permutations(terms, 2):
        if whole.operands and near(whole.operands[0]) & near(other):
            yield whole


def _from_a_tie(step: RealValue) -> float | None:
    """If a step makes a whole number of one that is halfway, or nearly: by how much it is not."""
    if step.opcode in SUMS or not makes_whole(step):
        return None
    x = without_half(step.operands[0])
    distance = abs(abs(x.value - mp.rint_floor(x.value)) - 0.5)
    reach = _NEAR * 2.0 ** -get_format(x.bits.dtype).fraction_bits * abs(x.value)
    return float(distance) if distance <= reach < 0.25 else None


def _rounding_blamed(steps: Sequence[RealValue], way: str, want: float) -> Blame:
    """Of steps that would give something else if they rounded in this way."""
    passes, step = f"rounding {_WAYS[way]}, the element passes", steps[0]
    if cut := {x.operands[0].carried: x for x in steps if x.operands[0].carried}:
        own = min(cut, key=lambda each: abs(each.real - want))  # a word holds two elements
        what = f"the low bits of {real_number(own.real)} are cut off; {passes}"
        return Blame(kinds.ROUNDING_MODE, cut[own].operation, what, is_firm=True)
    assert step.operation is not None and step.opcode is not None
    own_way = WAY_OF.get(step.opcode, step.operation.attributes.rounding)
    is_nearest = own_way in _NEAREST or without_half(step.operands[0]) is not step.operands[0]
    is_tie = is_nearest and way in _NEAREST and step.opcode is not Opcode.CONVERT
    what = f"{written(step)} gives {number(step.local)}; {passes}"
    return Blame(kinds.TIES if is_tie else kinds.ROUNDING_MODE, step.operation, what, is_firm=True)


def _tie_blamed(step: RealValue) -> Blame:
    """For a tie that no one rule sends the right way."""
    tie = real_number(without_half(step.operands[0]).value)
    what = f"the tie {tie} goes to {number(step.local)}; the other way, the element passes"
    return Blame(kinds.ODD_TIES, step.operation, what, is_firm=True)
