"""Trying every hypothesis, and ranking those that fit."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.causes import kinds
from refimpl.causes.fitting import FEW, MINOR, Fit, Hypothesis, fit, too_few
from refimpl.causes.gathering import observe
from refimpl.causes.hypotheses import (
    comparisons,
    flushing,
    formulas,
    remainders,
    roundings,
    special_cases,
    substitutes,
    symptoms,
    thresholds,
)
from refimpl.causes.hypotheses.models import MODEL, behaviour, model_fits
from refimpl.causes.hypotheses.nvidia import with_nvidia
from refimpl.causes.leeway import leeway
from refimpl.causes.observations import Observations
from refimpl.judge import Explanation, Report, Subject
from refimpl.judge.place.diagnosis import SPOIL_EVERYTHING
from refimpl.judge.place.fault import PlaceFault
from refimpl.judge.place.lanes import VECTOR_LENGTHS
from refimpl.judge.report import fails_rule_bits
from refimpl.judge.rules import default_budget
from refimpl.models.claims import NVIDIA_CLAIM
from refimpl.outcome import KernelFault

if TYPE_CHECKING:  # the interpreter is loaded only if there is a kernel to try
    from refimpl.causes.hypotheses.own_kernel import Way

Ranking = list[list[Fit]]  # best first; each inner list is a tie

_MOST = 1 << 17  # elements; of more, a failing report explains a sample
# With one of these faults, an output is no function of its input, so no cause of value is tried.
_NOT_BY_VALUE = {
    *SPOIL_EVERYTHING,
    "wrong-place",
    "wrong-lanes",
    "depends-on-neighbours",
    "body-and-tail-differ",
}
_FAMILIES = (
    substitutes.hypotheses,
    remainders.hypotheses,
    roundings.hypotheses,
    formulas.hypotheses,
    thresholds.overflows,
    special_cases.saturation,
    special_cases.nans,
    special_cases.zeros,
    symptoms.hypotheses,
)


class Search(NamedTuple):
    ranking: Ranking
    seen: Observations
    notes: list[str]


@np.errstate(all="ignore")
def search(subject: Subject, report: Report, most: int, ways: "Sequence[Way]" = ()) -> Search:
    """`ways` are those in which the kernel that gave the outputs may have been computed."""
    seen, notes = observe(subject, report, most), list[str]()
    placed = [fault for fault in report.faults if _is_cause(fault)]
    names = {fault.kind for fault in placed}
    if any(f.kind == "depends-on-neighbours" and f.count < report.failed for f in placed):
        names.remove("depends-on-neighbours")  # the other failures may have a cause of their own

    # Inputs that come in a pattern put the failures of a fault of value in one too.
    if names == {"wrong-lanes"} and any(map(_gives_every_output, _fits_by_value(seen))):
        placed, names = [], set()

    fits: list[Fit] = []
    has_goldens = subject.terms.reference.is_a_kernel
    is_scant = not seen.size or (report.failed and too_few(seen, seen.failing))
    if names.isdisjoint(SPOIL_EVERYTHING) and not is_scant:
        if ways:
            from refimpl.causes.hypotheses.own_kernel import kernel_fits

            fits, notes = kernel_fits(seen, ways)
        own = None if has_goldens else subject.model
        # With the kernel at hand and its bits reproduced, other code with those bits is no news.
        fits = fits or model_fits(seen, own)
    part, prefix = _by_value_alone(seen, subject, names)
    # A kernel's own faults are in its goldens too, so they are no cause of a difference from those.
    differs = has_goldens and [name for name, x in report.rules.items() if x.failed] == ["bits"]
    is_settled = differs and bool(ways and fits and not notes)
    # That an output is out of range or of order does not say that it is far from right.
    if part.size and subject.terms.of_values().rules and not is_settled:
        found = _fits_by_value(part)
        if differs and found:
            shared = {each.cause for each in _fits_by_value(part.of_expected())}
            found = [each for each in found if each.cause not in shared]
        if part.failing.any():
            # Flushing that the rule permits still describes the device.
            found = [f for f in found if f.reproduced.any() or f.kind == kinds.FLUSH.kind]
        if not any(each.leads for each in found) and not _otherwise_near(found, part):
            found = []
        fits += [replace(each, name=prefix + each.name) for each in found]
    if part is seen and not is_scant:
        fits = with_nvidia(fits, seen)
    notes += [NVIDIA_CLAIM] * any(each.is_nvidias for each in fits)
    ranking = _ranked(fits, seen)
    if fails_rule_bits(report):
        ranking = [[_advised_under_bits(each, report) for each in tie] for tie in ranking]
    if subject.layout.count > most:
        note = f"; all this is of a sample, {seen.size:,} of the {subject.layout.count:,} elements"
        ranking = [
            [replace(each, evidence=each.evidence + note) for each in tie] for tie in ranking
        ]

    of_place = [[_layout_fit(fault, report)] for fault in placed]
    # A model accounts for its own tail.
    at = int(bool(report.failed and ranking) and any(each.kind == MODEL for each in ranking[0]))
    ranking[at:at] = of_place
    return Search(sorted(ranking, key=lambda tie: not tie[0].leads), seen, notes)


def with_likeliest_causes(subject: Subject, report: Report, ways: "Sequence[Way]" = ()) -> Report:
    """The report, with what accounts for its failures, best first."""
    ranking, _, notes = search(subject, report, _MOST, ways)
    kept = []
    for tie in ranking:
        # Flushing that the rule permits describes the device, but is no cause of these failures.
        causes = [each for each in tie if each.reproduced.any() or not each.reproduced.size]
        # A model that merely has a fault says less than the fault does.
        kept.append([each for each in causes if each.kind != MODEL] or causes)
    kept = [tie for tie in kept if tie]
    # So does whose GPU it is, unless the bits are what was asked for.
    wants_bits = fails_rule_bits(report)
    if kept[1:] and kept[0][0].kind == MODEL and kept[0][0].is_nvidias and not wants_bits:
        second = kept[1][0]
        if second.leads and not second.share and second.kind != MODEL:
            kept[:2] = kept[1], kept[0]
    # A report shows only the first, and a minor cause there would pass for the cause.
    found = explanations(kept) if kept and kept[0][0].leads else ()
    return replace(report, explanations=found, notes=tuple(dict.fromkeys([*report.notes, *notes])))


def explanations(ranking: Ranking) -> tuple[Explanation, ...]:
    """If all are minor causes, none has rank 1."""
    return tuple(
        Explanation(
            name=each.name + each.share * (rank == 1),
            rank=rank,
            exact=each.exact,
            matches=each.matches,
            kind=each.kind,
            evidence=each.evidence,
            fix=each.cause.fix,
        )
        for rank, tie in enumerate(ranking, 1 if ranking and ranking[0][0].leads else 2)
        for each in tie
    )


def _advised_under_bits(each: Fit, report: Report) -> Fit:
    """The rule bits takes no notice of --allow-flush, so the advice must name another."""
    if each.cause is not kinds.FLUSH:
        return each
    flags = f"--rule {default_budget(report.conditions)}"
    flags += "" if report.conditions.allow_flush else " --allow-flush"
    fix = f"turn off flush-to-zero and fast-math, or accept it with {flags}"
    return replace(each, cause=replace(each.cause, fix=fix))


def _gives_every_output(each: Fit) -> bool:
    if each.cause is kinds.CUT_OFF:
        return each.complete
    return bool(each.predictors) and each.matches == each.reproduced.size


def _is_cause(fault: KernelFault) -> bool:
    # That one wrong value lies in a tail is worth a line in the report, but it proves no cause.
    return fault.kind in kinds.OF_LAYOUT and (fault.kind, fault.count) != ("tail-only", 1)


def _layout_fit(fault: KernelFault, report: Report) -> Fit:
    cause = kinds.OF_LAYOUT[fault.kind]
    name, evidence, count = cause.title, fault.message, 0
    # Other faults come from further runs, so their counts are not of the report's failures.
    if isinstance(fault, PlaceFault):
        name += fault.variety and f": {fault.variety}"
        count = 0 if fault.kind == "padding-overwritten" else min(fault.count, report.failed)
        share = f"; accounts for {count:,} of {report.failed:,} failures" if count else ""
        evidence = f"{fault.finding}{share}; the other outputs pass"
    return Fit(
        name=name,
        cause=cause,
        exact=False,
        complete=True,
        leads=fault.kind in SPOIL_EVERYTHING or count >= MINOR * report.failed,
        matches=report.checked - report.failed + count,
        reproduced=np.empty(0, bool),
        bits=0.0,
        evidence=evidence,
    )


def _by_value_alone(
    seen: Observations, subject: Subject, faults: set[str]
) -> tuple[Observations, str]:
    """The elements whose outputs depend on nothing but their inputs, and a phrase for them."""
    keep, prefix = ~seen.unwritten, ""
    if "never-written" in faults and not seen.unwritten.any():
        idle = as_uint(seen.output) == (as_uint(seen.inputs[0]) if subject.layout.in_place else 0)
        keep &= ~idle
    if faults & _NOT_BY_VALUE:
        keep[:] = False
    tails = [seen.columns >= seen.row - seen.row % length for length in VECTOR_LENGTHS]
    if "tail-only" in faults:
        holding = [tail for tail in tails if not (seen.failing & keep & ~tail).any()]
        keep, prefix = keep & (holding[0] if holding else False), "in the tail, "
    if "body-only" in faults:
        clean = [tail for tail in tails if not (seen.failing & keep & tail).any()]
        keep, prefix = keep & (~clean[-1] if clean else False), "in the body, "
    return seen if keep.all() else seen.take(np.flatnonzero(keep)), prefix


def _fitting(family: Iterable[Hypothesis], seen: Observations) -> list[Fit]:
    """Those that fit, among the ones that suppose the least."""
    ordered = sorted(family, key=lambda each: each.suppositions)
    for _, equals in itertools.groupby(ordered, lambda each: each.suppositions):
        if fits := [found for each in equals if (found := fit(each, seen))]:
            return fits
    return []


def _fits_by_value(seen: Observations) -> list[Fit]:
    if not seen.conditions.has_true_value:
        families = (comparisons.hypotheses, remainders.hypotheses) if seen.failing.any() else ()
        return [found for family in families for found in _fitting(family(seen), seen)]
    fits = list(_of_real_results(seen))
    for axis in range(seen.op.arity) if seen.is_wide else ():
        fits = _with_cut_off(fits, replace(seen, axis=axis) if axis else seen)
    return fits


def _of_real_results(seen: Observations) -> Iterator[Fit]:
    flushes, tiny = _fitting(flushing.hypotheses(seen), seen), seen.tiny
    if flushes:
        tiny = tiny & ((seen.y == 0) | flushes[-1].reproduced)
        seen = replace(seen, accounted=seen.accounted | tiny)
    found = [each for family in _FAMILIES for each in _fitting(family(seen), seen)]
    yield from found
    # A formula that turns tiny values into zero by itself leaves nothing for flushing to explain.
    flushed = seen.take(np.flatnonzero(tiny & (seen.error > 0)))
    if flushes and not any(
        (flushed.distance(widen(each.predictors[0](flushed.inputs))) == 0).mean() > 0.9
        for each in found
        if each.predictors and flushed.size
    ):
        yield from flushes


def _with_cut_off(fits: list[Fit], seen: Observations) -> list[Fit]:
    """Overflow and flushing end in a constant too, so a cut-off is named only if they fall short.

    If they do, whatever explains only failures that lie within the cut-off was a coincidence.
    """
    hypothesis = thresholds.cut_off(seen, _reproduced(fits, seen))
    cut_off = fit(hypothesis, seen) if hypothesis else None
    if cut_off is None:
        return fits
    outside = ~cut_off.reproduced & ~np.isinf(seen.x)
    return [cut_off, *(each for each in fits if (each.reproduced & outside).any())]


def _otherwise_near(minor: Sequence[Fit], seen: Observations) -> bool:
    """Whether the other failures are slight. A gross fault may mimic a minor cause in passing."""
    rest = seen.failing & ~_reproduced(minor, seen)
    if not seen.conditions.has_true_value:
        return False
    room = leeway(seen.op, seen.x, seen.truth, seen.out) + np.abs(seen.truth) / 64
    return bool(np.count_nonzero(rest & (seen.error > room)) <= max(FEW, MINOR * rest.sum()))


def _reproduced(fits: Sequence[Fit], seen: Observations) -> Array:
    masks = (np.zeros(seen.size, bool), *(each.reproduced for each in fits))
    return np.asarray(np.logical_or.reduce(masks))


def _standing(each: Fit) -> tuple[bool, bool, bool]:
    """Every output's bits come first; then all the failures, by their values, or by a symptom."""
    return each.exact or each.kind == MODEL, each.complete, bool(each.predictors) and each.complete


def _ranked(fits: Sequence[Fit], seen: Observations) -> Ranking:
    def count(each: Fit) -> int:
        return int(np.count_nonzero(each.reproduced))

    def order(each: Fit) -> tuple[object, ...]:
        if each.exact or each.kind == MODEL:
            return _standing(each), each.exact, each.kind != MODEL
        return _standing(each), False, each.complete or count(each), each.bits, count(each)

    def ties(best: Fit, other: Fit) -> bool:
        if _standing(best) != _standing(other) or best.exact != other.exact:
            return False
        near = other.bits >= 0.97 * best.bits - 2 and other.matches == best.matches
        return _standing(best)[0] or near

    def repeats(kept: Fit, other: Fit) -> bool:
        """Whether no input could tell two faults of one kind apart."""
        if kept.kind != other.kind or kept.kind == MODEL:
            return False
        if kept.name == other.name or not (kept.predictors and other.predictors):
            return True
        one, another = (behaviour(each.predictors[0](seen.probe)) for each in (kept, other))
        return one == another

    ranking: Ranking = []
    for each in sorted(fits, key=order, reverse=True):
        if ranking and ties(ranking[-1][0], each):
            if not any(repeats(kept, each) for kept in ranking[-1]):
                ranking[-1].append(each)
        elif each.kind == kinds.FLUSH.kind and ranking and _covers_flushing(ranking[0][-1]):
            continue  # a model that flushes says so, and one that does not makes its own zeros
        elif _adds(each, [kept for tie in ranking for kept in tie if kept.kind != MODEL]):
            ranking.append([each])
    return ranking


def _covers_flushing(best: Fit) -> bool:
    return best.kind == MODEL and not best.is_nvidias  # whose name says nothing of it


def _adds(each: Fit, better: Sequence[Fit]) -> bool:
    """Whether a fit says anything that better ones have not."""
    if each.kind == MODEL or not better:
        return True
    if any(kept.kind == each.kind for kept in better):
        return False
    if each.cause is kinds.FLUSH:
        return True
    covered = np.logical_or.reduce([kept.reproduced for kept in better])
    new = np.count_nonzero(each.reproduced & ~covered)
    return bool(new > np.count_nonzero(each.reproduced) / 4)
