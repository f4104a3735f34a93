"""The report as data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from refimpl.bits import Array
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.ranges import Census, FailingRange, failing_ranges
from refimpl.judge.rules import Rule
from refimpl.judge.tally import Sample, Scores, Tally
from refimpl.judge.waivers import Waiver
from refimpl.outcome import KernelFault


@dataclass(frozen=True)
class Case:
    """One element, as bit patterns. `ulp` is signed, and None unless both sides are finite."""

    kind: str
    index: int
    inputs: tuple[int, ...]
    output: int
    expected: int
    ulp: float | None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What one rule says."""

    name: str
    bound: str
    passed: bool
    checked: int
    failed: int
    unjudged: int
    waived: int
    permitted_flushes: int
    max_ulp: float | None
    ranges: tuple[FailingRange, ...]
    worst: tuple[Case, ...]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """A cause that fits the outputs. Equal ranks are ties."""

    name: str
    rank: int
    exact: bool
    matches: int
    kind: str = ""
    evidence: str = ""
    fix: str = ""


@dataclass(frozen=True, kw_only=True)
class Report:
    """One verdict per rule, with failures grouped by kind and input range."""

    passed: bool
    checked: int
    failed: int
    unjudged: int
    waived: int
    max_ulp: float | None
    max_ulp_at: Case | None
    rules: Mapping[str, Verdict]
    faults: tuple[KernelFault, ...] = ()  # of layout, or seen by the interpreter; each one fails
    notes: tuple[str, ...] = ()
    explanations: tuple[Explanation, ...] | None = None  # None if none was looked for
    model: Mapping[str, Any] | None = None  # the name and setting of the model that was involved
    sweep: Mapping[str, Any] | None = None  # what a sweep covered
    digests: tuple[str, ...] | None = None

    # For rendering; not part of the public interface.
    conditions: Conditions = field(repr=False, compare=False)
    applied: tuple[Rule, ...] = field(repr=False, compare=False)
    histogram: tuple[int, ...] = field(repr=False)
    binades: Mapping[int, float] = field(repr=False)
    waivers: tuple[tuple[Waiver, int], ...] = field(repr=False, default=())
    points: tuple[Array, Array, Array] | None = field(repr=False, compare=False, default=None)
    as_text: Callable[[Any], str] = field(repr=False, compare=False, default=repr)

    def __str__(self) -> str:
        return self.as_text(self)

    def __bool__(self) -> bool:
        """So that `assert compare(...)` cannot pass a failing kernel."""
        return self.passed


def build_report(
    tally: Tally,
    conditions: Conditions,
    rules: Sequence[Rule],
    census: Census,
    *,
    waivers: Sequence[Waiver] = (),
    faults: Sequence[KernelFault] = (),
) -> Report:
    overall = tally.overall
    return Report(
        passed=overall.checked > 0 and overall.failed == 0 and not faults,
        checked=overall.checked,
        failed=overall.failed,
        unjudged=overall.unjudged,
        waived=overall.counts[Code.WAIVED],
        max_ulp=_max_ulp(overall),
        max_ulp_at=overall.largest and _case("largest-error", overall.largest),
        rules={
            rule.name: _verdict(rule, tally.rules.get(rule.name, Scores()), conditions, census)
            for rule in rules
        },
        faults=tuple(faults),
        conditions=conditions,
        applied=tuple(rules),
        histogram=tuple(tally.histogram),
        binades=dict(sorted(tally.binades.items())),
        waivers=tuple((each, tally.waived.get(n, 0)) for n, each in enumerate(waivers)),
    )


def _max_ulp(scores: Scores) -> float | None:
    return None if scores.largest is None else abs(scores.largest.negative_severity)


def _case(kind: str, sample: Sample) -> Case:
    return Case(kind, sample.position, sample.inputs, sample.output, sample.wanted, sample.error)


def _verdict(rule: Rule, scores: Scores, conditions: Conditions, census: Census) -> Verdict:
    kinds = sorted(scores.failures.items(), key=lambda item: (-scores.counts[item[0]], item[0]))
    return Verdict(
        name=rule.name,
        bound=rule.describe(conditions),
        passed=scores.checked > 0 and scores.failed == 0,
        checked=scores.checked,
        failed=scores.failed,
        unjudged=scores.unjudged,
        waived=scores.counts[Code.WAIVED],
        permitted_flushes=scores.counts[Code.PERMITTED_FLUSH],
        max_ulp=_max_ulp(scores),
        ranges=tuple(
            each
            for code, failures in kinds
            for each in failing_ranges(code, failures, conditions, census)
        ),
        worst=tuple(_case(code.kind, each) for code, failures in kinds for each in failures.worst),
    )
