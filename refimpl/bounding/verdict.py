"""Judging a band: an element passes only if everything in its interval does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array
from refimpl.bounding.band import Band
from refimpl.bounding.findings import openings, reordered, widest
from refimpl.bounding.hull import LEFT_OUT
from refimpl.formats import Format
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.intervals.values import Interval
from refimpl.ir.evaluators.paths.domain import taken
from refimpl.judge import FIRST_FAILURE, Block, Code, Explanation, Report, Terms
from refimpl.judge.measure import ulp_error
from refimpl.judge.phrasing import inputs_text
from refimpl.judge.points import plotted
from refimpl.judge.report import build_report, ranked
from refimpl.judge.tally import Assessment, count_below
from refimpl.judge.worst import Extremes
from refimpl.outcome import KernelFault

_NOT_MODELLED = {
    "vulkan": (
        "reordering, which Vulkan allows wherever a value is not precise",
        "mediump with less range than f16's",
    ),
    "opencl": (
        "reordering under -cl-unsafe-math-optimizations or -cl-fast-relaxed-math",
        "the embedded profile, unless the rule is opencl-embedded",
        "macros that a driver defines, but for its version, f64 and f16",
        "a mad that is worse than a product and a sum",
    ),
}


@np.errstate(all="ignore")
def judge_band(
    band: Band,
    terms: Terms,
    faults: Sequence[KernelFault],
    at_fault: Sequence[Explanation],
    notes: Sequence[str],
) -> Report:
    """A report on the worst result that each element may have.

    `faults` and the lines `at_fault` are those of a run on the interpreter.
    """
    inputs, fmt = band.replay.operands, terms.conditions.output
    first = terms.block(inputs, narrow(band.in_order.low, fmt), None)
    first = replace(first, expected=first.nearest)
    tried = _tried(terms, first, band.in_order)
    # A zero that may come of flushing would hide the end of the interval that lies next to it.
    if any((x == Code.PERMITTED_FLUSH).any() for each in tried for x in each.codes.values()):
        tried += _tried(terms, first, band.intervals(flushes=False))
    unwritten = (band.in_order.cause == LEFT_OUT) & band.counts & terms.conditions.takes(inputs)

    def report_under(own: Terms) -> tuple[Report, Assessment]:
        assessed = own.assess(_worst(first, tried, own), None, unwritten)
        extremes, index = Extremes(), np.arange(unwritten.size)
        extremes.add(assessed.block, own.rules, assessed.codes, index)

        def census(ranks: Array, inclusive: bool) -> Array:
            return count_below(inputs[:1], ranks, inclusive)

        return build_report(assessed.tally(0), own, census, faults, notes, extremes), assessed

    report, assessed = report_under(terms)
    verdicts = dict(report.rules)
    for rule in terms.rules if terms.rules[1:] else ():  # each may have another worst result
        verdicts |= report_under(replace(terms, rules=[rule]))[0].rules
    for name, verdict in verdicts.items():
        ranges = (replace(each, message=f"possible: {each.message}") for each in verdict.ranges)
        verdicts[name] = replace(verdict, ranges=tuple(ranges))
    report = replace(report, rules=verdicts)
    lines = ranked(_lines(band, terms, report, assessed, at_fault))
    scope = _scope(band, terms)
    unmodelled = f"Not modelled: {'; '.join(_NOT_MODELLED[band.api])}."
    return replace(
        report,
        lines=lines,
        explanations=lines if report.failed else None,
        bound={"api": band.api, "every_input": scope[0], "not_modelled": _NOT_MODELLED[band.api]},
        notes=(*report.notes, scope[1], unmodelled),
        band=_plotted(band.in_order, assessed),
    )


def _tried(terms: Terms, first: Block, interval: Interval) -> list[Assessment]:
    """What the rules say of each result that may be the worst: the two ends, and NaN."""
    fmt, is_open = terms.conditions.output, interval.cause != 0
    low, high = (
        np.where(is_open, far, end)
        for far, end in ((-np.inf, interval.low), (np.inf, interval.high))
    )
    ends = [low, high]
    if (is_nan := is_open | (interval.nan != 0)).any() and fmt.is_float:
        ends.insert(0, np.where(is_nan, np.nan, low))
    return [terms.assess(first.with_output(_typed(each, fmt))) for each in ends]


def _typed(ends: Array, fmt: Format) -> Array:
    return narrow(np.where(np.isnan(ends), np.nan, ends), fmt)


def _worst(first: Block, tried: Sequence[Assessment], terms: Terms) -> Block:
    """A failure before a waived one, and that before a pass; and of those, the largest error."""
    best, gravity, size = tried[0].block.output, np.zeros(1), np.zeros(1)
    for each in tried:
        codes = np.array([each.codes[rule.name] for rule in terms.rules])
        grave = np.select(
            [codes >= FIRST_FAILURE, codes == Code.WAIVED, codes == Code.PASSED], [4, 3, 2], 1
        ).max(axis=0)
        error = np.zeros(1)
        if terms.conditions.has_true_value:
            error = np.nan_to_num(np.abs(each.block.error), nan=np.inf, posinf=np.inf)
            error = np.where(terms.conditions.output.is_finite(each.block.output), error, np.inf)
        is_worse = (grave > gravity) | ((grave == gravity) & (error > size))
        best = np.where(is_worse, each.block.output, best)
        gravity, size = np.where(is_worse, grave, gravity), np.where(is_worse, error, size)
    return first.with_output(best)


def _lines(
    band: Band, terms: Terms, report: Report, assessed: Assessment, at_fault: Sequence[Explanation]
) -> Iterator[Explanation]:
    """What leaves failing outputs undefined, what else fails them, what widens, and the rest."""
    cause, block = band.in_order.cause, assessed.block
    fails, call = assessed.overall >= FIRST_FAILURE, report.conditions.call
    yield from (*openings(band, cause, fails), *at_fault)
    if report.passed and band.may_reorder:
        yield from _if_reordered(band, terms, assessed)
    bounded = (cause == 0) & (assessed.overall != Code.UNJUDGED) & ~band.in_order.is_point
    lanes = np.flatnonzero(bounded & fails if (bounded & fails).any() else bounded)
    if lanes.size:
        element = lanes[_gravest(report, block.take(lanes))]
        if found := widest(band, element):
            line, step, share = found
            where = inputs_text(call, [x[[element]] for x in block.inputs])
            yield line.explanation(
                "widest",
                f"{step_name(step)} widens the interval most",
                f"at {where}, that step accounts for {share:.0%} of the interval's width",
                "",
                int((bounded & fails).sum()),
            )
    is_left = report.conditions.takes(block.inputs) & ~np.isin(cause, cause[fails])
    for each in openings(band, cause, is_left):
        yield replace(each, evidence=f"{each.evidence}. The rule does not fail these", fix="")


def _if_reordered(band: Band, terms: Terms, assessed: Assessment) -> Iterator[Explanation]:
    """Where what passes in source order could fail in another."""

    def could_fail(elements: Array, found: Interval) -> Array:
        tried = _tried(terms, assessed.block.take(elements), found)
        return np.asarray(np.any([each.overall >= FIRST_FAILURE for each in tried], axis=0))

    passing = np.flatnonzero(assessed.overall == Code.PASSED)
    elements = passing[could_fail(passing, taken(band.regrouped, passing))]
    evidence = "the verdict is for source order, and another order might break the rule"
    yield from reordered(band, elements, evidence, could_fail) if elements.size else ()


def _gravest(report: Report, block: Block) -> int:
    """The lane that uses most of the first rule's bound, or overshoots it farthest."""
    if not block.conditions.has_true_value:
        return 0
    errors = report.applied[0].measure(block)
    shares = np.abs(errors.error) / (1 if errors.allowed is None else errors.allowed)
    return int(np.nan_to_num(shares, nan=0).argmax())


def _scope(band: Band, terms: Terms) -> tuple[bool, str]:
    """Whether every input was taken, and a sentence on it."""
    conditions, inputs = terms.conditions, band.replay.operands
    fmt, is_all = conditions.storage, False
    if len(inputs) == 1 and fmt.width <= 16:
        every = fmt.from_bits(np.arange(1 << fmt.width))
        is_all = bool(
            np.isin(every.view(fmt.uint)[conditions.takes([every])], inputs[0].view(fmt.uint)).all()
        )
    if is_all:
        return True, f"Every {fmt} input{' in the range' * bool(conditions.range)} was taken."
    return False, f"This speaks only for the {inputs[0].size:,} inputs that were taken."


def _plotted(interval: Interval, assessed: Assessment) -> tuple[Array, ...] | None:
    """The first operand, the least and greatest error in ULP, and whether the element fails."""
    block, fmt = assessed.block, assessed.block.conditions.output
    if not block.conditions.has_true_value:
        return None
    lanes = plotted(block.output.size)
    lanes = lanes[assessed.overall[lanes] != Code.UNJUDGED]
    truth, is_open = block.truth.take(lanes), interval.cause[lanes] != 0
    low, high = (ulp_error(_typed(end[lanes], fmt), truth) for end in (interval.low, interval.high))
    low, high = np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high)
    return block.inputs[0][lanes], low, high, assessed.overall[lanes] >= FIRST_FAILURE
