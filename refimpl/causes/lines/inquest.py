"""Finding what is to blame for each of a few failing elements."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from refimpl.arithmetic import widen
from refimpl.causes import kinds
from refimpl.causes.lines import inaccuracy, integers, mistakes, rounding
from refimpl.causes.lines.bench import Bench, Rerun
from refimpl.causes.lines.blame import Blame, real_number, written
from refimpl.causes.lines.mistakes import Change
from refimpl.formats import get_format
from refimpl.ir.evaluators.reals.domain import has_overflowed
from refimpl.ir.evaluators.reals.functions import TO_WHOLE
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import COMPARISONS
from refimpl.ir.routine import Operation, Site
from refimpl.judge import Block
from refimpl.ops.deferred import mp

_ALIKE = 16  # errors that are within this factor of each other
_NEARLY = 2.0**-7  # a relative error that an approximation may well have on purpose
_CLOSE = 4
_FEW = 8
_ADDS_UP = "no one line is at fault: every step is accurate, but their roundings add up"


@dataclass(eq=False)
class Failure:
    """One element that fails on the interpreter."""

    real: Rerun  # with no step rounded
    got: float
    want: float
    blame: Blame | None = None
    hint: str = ""  # what is worth saying, if there is no blame
    is_unclear: bool = False  # some way through the kernel could not be tried

    @property
    def is_nearly_right(self) -> bool:
        """On real numbers."""
        return self.real.passes or _apart(self.real.output, self.want) <= _NEARLY * abs(self.want)

    @property
    def is_far_off(self) -> bool:
        """By more than any approximation is, even in a tail where the op tends to zero."""
        is_whole = self.want.is_integer() and self.real.output.is_integer()
        apart = _apart(self.real.output, self.want)
        return not self.is_nearly_right and apart > (1 if is_whole else _NEARLY)


def _apart(a: float, b: float) -> float:
    if a == b or (math.isnan(a) and math.isnan(b)):
        return 0.0
    return abs(a - b) if math.isfinite(a) and math.isfinite(b) else math.inf


class Inquest:
    """`most` is how many changes of one sort may be tried on each element."""

    def __init__(self, bench: Bench, most: int) -> None:
        self._bench, self._most, self._job = bench, most, bench.replay.job

    def failures(
        self, elements: Sequence[int], got: np.ndarray, passing: Sequence[int]
    ) -> list[Failure]:
        """Each with its blame, if any can be told. `passing` are some that must stay so."""
        bench, reruns = self._bench, [Rerun(element) for element in elements]
        bench.run([*reruns, *(controls := [Rerun(element) for element in passing])])
        wanted = widen(Block(bench.terms.conditions, bench.inputs(elements), got).nearest)
        found = list(map(Failure, reruns, widen(got).tolist(), wanted.tolist()))
        found = [each for each in found if each.real.stored is not None]
        self._blame_inaccuracy([each for each in found if each.is_nearly_right])
        for search in (
            self._blame_lost,
            self._blame_reduction,
            self._blame_nan,
            self._blame_rounded_terms,
            self._blame_constants,
            partial(self._blame_rounding, passing=controls),
            self._blame_ties,
            self._blame_choice,
            self._blame_lost_nan,
            partial(self._blame_integers, passing=controls),
        ):
            search([each for each in found if each.blame is None])
        for each in found:
            if each.blame is None and not (each.is_unclear or _is_past_reducing(each)):
                what = f"real numbers give {each.real.output:.9g}, and the op is {each.want:.9g}"
                if step := mistakes.born_nan(each.real):
                    each.hint = f"the NaN is from {self._placed(step)}"
                what += f" ({each.hint})" * bool(each.hint)
                each.blame = Blame(kinds.OTHER_FORMULA, what=what)
        return found

    def _placed(self, step: RealValue) -> str:
        assert step.operation is not None
        return f"{written(step)} in {self._bench.replay.line_of(step.operation.site)}"

    def _tried(
        self, changes: Mapping[Failure, Iterable[Change]]
    ) -> dict[Failure, list[tuple[RealValue, Rerun]]]:
        tried = {
            failure: [
                (
                    change.step,
                    Rerun(failure.real.element, {**failure.real.values, **change.values()}),
                )
                for change in islice(each, self._most)
            ]
            for failure, each in changes.items()
        }
        self._bench.run([rerun for pairs in tried.values() for _, rerun in pairs])
        return tried

    def _inaccurate(self, failure: Failure) -> Iterable[RealValue]:
        return inaccuracy.inaccurate(failure.real.trail, self._job.output)

    def _blamed(self, step: RealValue) -> Blame:
        return inaccuracy.blamed(step, self._job.output, self._job.setting.arithmetic.flushes)

    def _blame_inaccuracy(self, failures: Sequence[Failure]) -> None:
        """The first step whose local error, all alone, breaks the rule about as the kernel does.

        Where a kernel makes up for a rounding, a fault may show only once that has been made.
        """
        again = []
        changes = {
            each: [
                Change(x, inaccuracy.own_result(x), inaccuracy.rounded_for(x))
                for x in self._inaccurate(each)
            ]
            for each in failures
        }
        for failure, tried in self._tried(changes).items():
            real = failure.real
            whole, own = _apart(failure.got, real.output), _apart(real.output, failure.want)
            effects = [(x, _apart(y.output, real.output)) for x, y in tried if y.stored and y.fails]
            # A larger error than the kernel's is one that a later step makes up for.
            effects = [
                (x, size) for x, size in effects if size <= _ALIKE * whole or size == math.inf
            ]
            if not real.passes:
                effects = [(step, size) for step, size in effects if size > 4 * own]
            chief = [step for step, size in effects if _ALIKE * size >= whole]
            if steps := chief or [step for step, _ in effects if real.passes]:
                # One that gives the kernel's own output by itself leaves little to the others.
                alike = [x for x, y in tried if _CLOSE * _apart(y.output, failure.got) <= whole]
                first = min(
                    steps,
                    key=lambda x: (inaccuracy.only_rounds(x, self._job.output), x not in alike),
                )
                failure.blame = self._blamed(first)._replace(is_firm=True)
            elif real.passes:
                what = f"real numbers give {real.output:.9g}, and the kernel {failure.got:.9g}"
                failure.blame = Blame(kinds.STEPWISE, what=what, name=_ADDS_UP)
                made_up = (y for x, y in tried if y.passes and inaccuracy.magnifies(x))
                if not real.values and (base := next(made_up, None)):
                    failure.real = base
                    again.append(failure)
        if again:
            self._blame_inaccuracy(again)

    def _blame_lost(self, failures: Sequence[Failure]) -> None:
        """A value too large to follow has overflowed, whatever else may be wrong."""
        for failure in (each for each in failures if each.real.trail.is_lost):
            assert failure.real.stored is not None
            behind = set(failure.real.stored.history())
            if not math.isfinite(failure.got):  # a library tests the bits, and gives a constant
                behind |= set(filter(has_overflowed, failure.real.trail.steps))
            for step in (x for x in failure.real.trail.steps if x in behind):
                if inaccuracy.is_float(step) and np.isinf(step.local) and step.varies:
                    blame = self._blamed(step)
                    failure.blame = blame._replace(what=f"{written(step)} overflows")
                    break

    def _blame_nan(self, failures: Sequence[Failure]) -> None:
        for failure in failures:
            inputs = [widen(x).item() for x in self._bench.inputs([failure.real.element])]
            step = None if math.isnan(failure.want) else mistakes.born_nan(failure.real)
            if step is not None and not _is_past_reducing(failure):
                failure.blame = mistakes.nan_blamed(step, inputs)

    def _blame_reduction(self, failures: Sequence[Failure]) -> None:
        found = {each: list(mistakes.longer_reductions(each.real.trail)) for each in failures}
        tried = self._tried({each: [change for change, _ in found[each]] for each in failures})
        for failure in failures:
            for (_, blame), (_, rerun) in zip(found[failure], tried[failure], strict=False):
                failure.blame = blame if rerun.passes else failure.blame

    def _blame_rounded_terms(self, failures: Sequence[Failure]) -> None:
        """A sum that cancels, where its terms are as right as their type can be, but not real.

        So it is with a library's polynomial. Then an error of one ULP in a term spans the truth.
        """
        for failure, tried in self._tried({x: mistakes.nudges(x.real) for x in failures}).items():
            for step, _ in islice(_across(tried, failure.want), 1):
                what = f"{written(step)} leaves only {real_number(step.value)}"
                name = self._blamed(step).name
                failure.blame = Blame(kinds.CANCELLATION, step.operation, what, name=name)

    def _blame_constants(self, failures: Sequence[Failure]) -> None:
        """A constant is as right as its type allows, and so what magnifies its rounding errs."""
        changes = {x: mistakes.shifted_constants(x.real) for x in failures if x.is_nearly_right}
        for failure, tried in self._tried(changes).items():
            for step, rerun in _across(tried, failure.want):
                if worse := mistakes.first_to_magnify(step, failure.real.trail, rerun.trail):
                    what = f"{written(worse)} magnifies the rounding of a constant before it"
                    failure.blame = self._blamed(worse)._replace(what=what)
                    break

    def _roundings(self, rerun: Rerun) -> list[tuple[RealValue, list[str]]]:
        behind = set(rerun.stored.history()) if rerun.stored else set()
        found = rounding.roundings(rerun.trail, self._job.output)
        return [x for x in found if x[0] in behind and self._is_users(x[0].operation)]

    def _blame_rounding(self, failures: Sequence[Failure], passing: Sequence[Rerun]) -> None:
        """A line for which one other way to round mends most failures, and breaks only ties."""
        lines: dict[tuple[Site, str], dict[Operation, str]] = defaultdict(dict)
        for step, ways in (x for each in failures for x in self._roundings(each.real)):
            assert step.operation is not None
            for way in ways:  # a vector has an operation for each component
                lines[step.operation.site, way][step.operation] = way
        some = failures[:: -(-len(failures) // _FEW) or 1]
        controls = [x for x in passing if all(rounding.from_a_tie(y) != 0 for y in x.trail.steps)]
        elements = [each.element for each in (*(x.real for x in some), *controls)]
        tried = {
            key: [Rerun(element, ways=lines[key]) for element in elements]
            for key in islice(lines, len(TO_WHOLE) * self._most)
        }
        self._bench.run([rerun for reruns in tried.values() for rerun in reruns])
        for key in sorted(tried, key=lambda key: -sum(x.passes for x in tried[key])):
            mended, kept = tried[key][: len(some)], tried[key][len(some) :]
            if 2 * sum(x.passes for x in mended) >= len(some) and all(x.passes for x in kept):
                again = {each: Rerun(each.real.element, ways=lines[key]) for each in failures}
                self._bench.run(list(again.values()))
                for failure, rerun in again.items():
                    pairs = zip(failure.real.trail.steps, rerun.trail.steps, strict=False)
                    moved = {old for old, new in pairs if old.value != new.value}
                    steps = [x for x, _ in self._roundings(failure.real) if x in moved]
                    if rerun.passes and steps:
                        failure.blame = rounding.rounding_blamed(steps, key[1], failure.want)
                return

    def _blame_ties(self, failures: Sequence[Failure]) -> None:
        """Where most failures are ties, or within a few roundings of one, that go the wrong way."""
        found = {
            (failure, step, way): Rerun(failure.real.element, ways={step.operation: way})
            for failure in failures
            for step, _ in self._roundings(failure.real)[: self._most]
            if step.operation and rounding.from_a_tie(step) is not None
            for way in ("rtn", "rtp")
        }
        self._bench.run(list(found.values()))
        mended = {failure: step for (failure, step, _), rerun in found.items() if rerun.passes}
        for failure, step in mended.items() if 2 * len(mended) >= len(failures) else ():
            what = f"{written(step)} is within a few roundings of a tie"
            adds_up = Blame(kinds.STEPWISE, what=what, name=_ADDS_UP)
            failure.blame = adds_up if rounding.from_a_tie(step) else rounding.tie_blamed(step)

    def _blame_integers(self, failures: Sequence[Failure], passing: Sequence[Rerun]) -> None:
        """An integer that overflows, if it seldom does so for the elements that pass."""

        def overflows(rerun: Rerun) -> Iterable[Blame]:
            return integers.overflows(rerun.stored, self._job.output) if rerun.stored else ()

        counts = Counter(blame.operation for each in passing for blame in overflows(each))
        meant = {step for step, count in counts.items() if 4 * count > len(passing)}
        for failure in failures if passing else ():
            found = (x for x in overflows(failure.real) if x.operation not in meant)
            failure.blame = next((x for x in found if self._is_users(x.operation)), None)

    def _blame_lost_nan(self, failures: Sequence[Failure]) -> None:
        for failure in failures:
            if math.isnan(failure.want) and failure.real.stored:
                failure.blame = integers.nan_lost(failure.real.stored)

    def _blame_choice(self, failures: Sequence[Failure]) -> None:
        """A branch, min or max that takes a shortcut, where the long way passes."""
        changes = {
            each: (
                x
                for x in mistakes.other_choices(each.real.trail)
                if self._is_users(x.step.operation)
            )
            for each in failures
        }
        sides, blamed, is_test = defaultdict(set), {}, self._job.op.generic.is_boolean
        for failure, tried in self._tried(changes).items():
            failure.is_unclear = any(rerun.trail.is_lost for _, rerun in tried)
            for step, rerun in (pair for pair in tried if pair[1].passes):
                if step.opcode in COMPARISONS and not any(
                    mp.is_nan(mp.mpfr(x.value)) for x in step.operands
                ):
                    sides[step.operation].add(step.value)
                failure.hint = f"it passes if {self._placed(step)} goes the other way"
                if blame := mistakes.choice_blamed(step, failure.real, rerun, is_test):
                    blamed[failure] = blame  # of several, the last is the nearest to the output
        for failure, blame in blamed.items():
            # One that is wrong both ways is no shortcut: what it chooses between is swapped.
            failure.blame = blame if len(sides[blame.operation]) < 2 else None

    def _is_users(self, operation: Operation | None) -> bool:
        """As opposed to the code that the harness puts round an expression."""
        assert operation is not None
        return self._job.kernel is not None or bool(self._bench.replay.line_of(operation.site).file)


def _is_past_reducing(failure: Failure) -> bool:
    """Whether it counts more multiples of a constant than a float can, and so shows nothing."""
    found = mistakes.multiples(failure.real.trail).items()
    return any(k > 2 ** get_format(pieces[0][0].local.dtype).fraction_bits for k, pieces in found)


def _across(
    tried: Sequence[tuple[RealValue, Rerun]], want: float
) -> Iterator[tuple[RealValue, Rerun]]:
    """Of changes that come in pairs, the first of each whose outputs lie on both sides of this."""
    for (step, below), (_, above) in zip(tried[::2], tried[1::2], strict=False):
        if (below.output - want) * (above.output - want) <= 0:
            yield step, below
