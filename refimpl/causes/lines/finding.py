"""From failing elements to lines: which few to run again, and what their blames add up to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.lines.bench import Bench, Rerun
from refimpl.causes.lines.inquest import failures_among
from refimpl.causes.lines.trials import Failure
from refimpl.errors import RefimplError
from refimpl.formats import F32, F64
from refimpl.harness.replay import Replay, SourceLine
from refimpl.ir.evaluators.reals.domain import precision_for
from refimpl.ir.opcodes import Opcode
from refimpl.judge import FIRST_FAILURE, Code, Explanation, Terms
from refimpl.judge.phrasing import inputs_text, oddness
from refimpl.judge.points import spread
from refimpl.ops.catalogue.library import FUNCTIONS

_MOST_ELEMENTS, _FEWEST_ELEMENTS = 48, 4
_CONTROLS = 12
_STEPS = 6000  # of all the elements together, before any change is tried
_CHANGED_STEPS = 100_000  # of all the changes of one sort
_SLIGHT = 0.1  # of the failures
_OF_RANGE = (kinds.OVERFLOW, kinds.UNDERFLOW)
_Found = tuple[Bench, dict[int, float], list[Failure]]


def on_the_interpreter(replay: Replay, terms: Terms, codes: Array) -> tuple[Array, Array]:
    """Its outputs, and these codes of another device's with its own in place of the failures."""
    output = replay.layout.view(replay.outcome.output).reshape(-1)
    lanes = np.flatnonzero(is_wrong(codes))
    own, inputs = codes.copy(), [x[lanes] for x in replay.operands]
    own[lanes] = terms.assess(terms.block(inputs, output[lanes], None)).overall
    return output, own


def is_wrong(codes: Array) -> Array:
    return np.asarray((codes >= FIRST_FAILURE) & (codes != Code.NEVER_WRITTEN))


def lines_at_fault(replay: Replay, terms: Terms, output: Array, codes: Array) -> list[Explanation]:
    """For the interpreter's outputs, and the codes of those whose failures are to be explained."""
    # CUDA's optimiser moves steps to other lines, so it is turned off wherever that fails alike.
    is_cuda = replay.language == "cuda"
    if is_cuda and (found := _as_written(replay, terms, codes)):
        return _added_up(*found)
    found = _inquest(replay, terms, output, codes)
    # A product that is fused has the line of its sum, though it may be the product that overflows.
    blames = [(x.blame.operation, x.blame.cause) for x in found[-1] if x.blame]
    if not is_cuda and any(x and x.opcode is Opcode.FMA and why in _OF_RANGE for x, why in blames):
        found = _as_written(replay, terms, codes) or found
    return _added_up(*found)


def _as_written(replay: Replay, terms: Terms, codes: Array) -> _Found | None:
    """None unless the same elements fail, and can be followed."""
    with suppress(RefimplError):
        if written := replay.as_written():
            output, again = on_the_interpreter(written, terms, codes)
            if is_wrong(again).sum() >= (1 - _SLIGHT) * is_wrong(codes).sum():
                found = _inquest(written, terms, output, again)
                return found if any(each.blame for each in found[-1]) else None
    return None


def _inquest(replay: Replay, terms: Terms, output: Array, codes: Array) -> _Found:
    """As many elements as the kernel's length allows, their weights, and what is found of each."""
    bench, fails = Bench(replay, terms), is_wrong(codes)
    is_wide = any(F64.dtype in each.entry.float_types for each in bench.launches)
    with precision_for(F64 if is_wide else F32), np.errstate(all="ignore"):
        bench.run([first := Rerun(int(fails.argmax()))])
        length = max(len(first.trail.steps), 1)
        count = min(max(_STEPS // length, _FEWEST_ELEMENTS), _MOST_ELEMENTS)
        weights = _sample(replay, np.where(fails, codes, 0), count)
        most = max(_CHANGED_STEPS // (length * len(weights)), _FEWEST_ELEMENTS)
        passing = spread(_in_order(replay, np.flatnonzero(codes == Code.PASSED)), _CONTROLS)
        chosen = list(weights)
        failures = failures_among(bench, chosen, output[chosen], passing.tolist(), most)
    return bench, weights, failures


def _in_order(replay: Replay, elements: Array) -> Array:
    ranks = replay.job.storage.rank(replay.operands[0][elements])
    return np.asarray(elements[np.argsort(ranks, kind="stable")])


def _sample(replay: Replay, codes: Array, count: int) -> dict[int, float]:
    """Some elements of each kind of failure, each with the number that it stands for."""
    weights, present = dict[int, float](), np.unique(codes[codes > 0])
    for code in present:
        elements = _in_order(replay, np.flatnonzero(codes == code))
        chosen = spread(elements, max(count // present.size, 2))
        weights |= dict.fromkeys(chosen.tolist(), elements.size / chosen.size)
    return weights


def _added_up(
    bench: Bench, weights: dict[int, float], failures: Sequence[Failure]
) -> list[Explanation]:
    groups: dict[tuple[SourceLine, str], list[Failure]] = defaultdict(list)
    for each in failures:
        if (blame := each.blame) is not None:
            line = bench.replay.line_of(blame.operation.site) if blame.operation else SourceLine()
            groups[line, blame.cause.kind].append(each)

    def weight(members: Sequence[Failure]) -> float:
        return sum(weights[each.real.element] for each in members)

    def firm(members: Sequence[Failure]) -> list[Failure]:
        return [each for each in members if each.blame and each.blame.is_firm]

    total, formula = weight(failures), (SourceLine(), kinds.OTHER_FORMULA.kind)
    of_formula = groups.get(formula, [])
    ordered = sorted(groups, key=lambda key: -weight(groups[key]))

    def is_worth_saying(key: tuple[SourceLine, str]) -> bool:
        """A line may err only because the formula is wrong, and the sooner if it is not firm."""
        members, share = groups[key], weight(groups[key]) / total
        if key[0].file is None:
            return key == ordered[0] or share >= _SLIGHT
        is_aside = key[1] == kinds.CANCELLATION.kind and share < 0.5
        # An approximation may well overflow too, but a right one seldom minds an underflow.
        stands = firm(members) and key[1] != kinds.UNDERFLOW.kind
        rival = [x for x in of_formula if x.is_far_off] if stands else of_formula
        is_outweighed = weight(rival) / total >= max(_SLIGHT, share / 4)
        return not (is_outweighed or (is_aside and not firm(members)))

    # That no one step is at fault comes first only if it is so for most failures.
    kept = list(filter(is_worth_saying, ordered))
    kept.sort(key=lambda key: key[0].file is None and 2 * weight(groups[key]) < total)
    return [
        _explanation(bench, key[0], groups[key], round(weight(groups[key])), len(weights))
        for key in kept
    ]


def _explanation(
    bench: Bench, line: SourceLine, members: Sequence[Failure], count: int, traced: int
) -> Explanation:
    """`count` is how many failures these members stand for."""
    shown = [each for each in members if each.blame and each.blame.is_firm] or members
    inputs = bench.inputs([each.real.element for each in shown])
    example, call = shown[int(oddness(inputs).argmin())], bench.replay.job.call
    assert example.blame is not None
    cause = example.blame.cause
    evidence = f"at {inputs_text(call, bench.inputs([example.real.element]))}, {example.blame.what}"
    if bench.replay.language == "cuda" and _calls_the_library(line.text):
        evidence += " (this step may be one of a library function's own)"
    if traced > 1:
        evidence += f"; so for {len(members)} of the {traced} failing inputs that were run again"
    return line.explanation(
        cause.kind, example.blame.name or cause.title, evidence, cause.fix, count
    )


def _calls_the_library(text: str) -> bool:
    """CUDA's compiler inlines its functions, and gives their steps the caller's line."""
    return any(name in FUNCTIONS for name in re.findall(r"\b[_h]*(\w+?)f?\s*\(", text))
