"""The report as data."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from refimpl.bits import Array
from refimpl.judge.buckets import Buckets
from refimpl.judge.caveats import caveats
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.failing_ranges import Census, FailingRange, failing_ranges
from refimpl.judge.rules import Rule
from refimpl.judge.tally import Scores, Tally
from refimpl.judge.terms import Terms
from refimpl.judge.waivers import Waiver
from refimpl.judge.worst import (
    LARGEST,
    Case,
    Extremes,
    gravest,
    measured_case,
    plain_case,
    worst_case,
)
from refimpl.models.claims import names_ptx
from refimpl.outcome import KernelFault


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
    worst_case: Case | None = field(default=None, compare=False)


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
    file: str | None = None  # where in the kernel's source it lies, if that is known
    line: int | None = None
    source: str = ""  # the text of that line


def ranked(explanations: Iterable[Explanation], first: int = 1) -> tuple[Explanation, ...]:
    return tuple(replace(each, rank=rank) for rank, each in enumerate(explanations, first))


class Conclusion:
    """What a report has in common with the results that hold several."""

    def __bool__(self: Any) -> bool:
        """So that `assert compare(...)` cannot pass a failing kernel."""
        return bool(self.passed)

    def __str__(self) -> str:
        return self._rendered("text")

    def __repr__(self) -> str:
        headline = " ".join(str(self).partition("\n")[0].split())
        return f"<{type(self).__name__} {headline}>"

    def _repr_html_(self) -> str:
        return self._rendered("notebook")

    def _rendered(self, form: str) -> str:
        """By the public `render_report`, which the package loads on first use."""
        return str(sys.modules["refimpl"].render_report(self, form))


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Conclusion):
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
    lines: tuple[Explanation, ...] = ()  # what the kernel's source showed, the gravest first
    bound: Mapping[str, Any] | None = None  # what `bound` covered
    model: Mapping[str, Any] | None = None  # the name and setting of the model that was involved
    sweep: Mapping[str, Any] | None = None  # what a sweep covered
    digests: tuple[str, ...] | None = None

    # For rendering; not part of the public interface.
    conditions: Conditions = field(compare=False)
    applied: tuple[Rule, ...] = field(compare=False)
    histogram: tuple[int, ...]
    binades: Mapping[int, float]
    waivers: tuple[tuple[Waiver, int], ...] = ()
    cells: Mapping[str, Buckets] = field(compare=False, default_factory=dict)  # by rule
    points: tuple[Array, Array, Array] | None = field(compare=False, default=None)
    band: tuple[Array, ...] | None = field(compare=False, default=None)

    @property
    def worst_case(self) -> Case | None:
        """The worst failure under any rule, or in a pass the error nearest to its bound."""
        verdicts = [each for each in self.rules.values() if self.passed or each.failed]
        cases = [each.worst_case for each in verdicts if each.worst_case]
        return gravest(cases)


def fails_rule_bits(report: Report) -> bool:
    return "bits" in report.rules and report.rules["bits"].failed > 0


def build_report(
    tally: Tally,
    terms: Terms,
    census: Census,
    faults: Sequence[KernelFault],
    notes: Sequence[str],
    extremes: Extremes | None = None,
) -> Report:
    overall, conditions, rules = tally.overall, terms.conditions, terms.rules
    name, setting = terms.reference.name, terms.reference.setting
    model = {"name": name, **setting.arithmetic.settings(), "builtins": setting.builtins}
    if names_ptx(name):  # each of whose instructions has an arithmetic of its own
        model |= dict.fromkeys(setting.arithmetic.settings(), "ptx") | {"builtins": "nvidia"}
    return Report(
        passed=overall.checked > 0 and overall.failed == 0 and not faults,
        checked=overall.checked,
        failed=overall.failed,
        unjudged=overall.unjudged,
        waived=overall.counts[Code.WAIVED],
        max_ulp=overall.max_ulp,
        max_ulp_at=overall.largest and plain_case(LARGEST, overall.largest),
        rules={rule.name: _verdict(rule, tally, conditions, census, extremes) for rule in rules},
        faults=tuple(faults),
        notes=tuple(dict.fromkeys([*notes, *caveats(terms, tally)])),
        model=None if name is None else model,
        conditions=conditions,
        applied=tuple(rules),
        histogram=tuple(tally.histogram),
        binades=dict(sorted(tally.binades.items())),
        cells={name: scores.cells for name, scores in tally.rules.items()},
        waivers=tuple((each, tally.waived.get(n, 0)) for n, each in enumerate(terms.waivers)),
    )


def _verdict(
    rule: Rule, tally: Tally, conditions: Conditions, census: Census, extremes: Extremes | None
) -> Verdict:
    scores = tally.rules.get(rule.name, Scores())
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
        max_ulp=scores.max_ulp,
        ranges=tuple(
            each for code, _ in kinds for each in failing_ranges(code, scores, conditions, census)
        ),
        worst=tuple(
            measured_case(code.kind, each, rule, conditions)
            for code, failures in kinds
            for each in failures.worst
        ),
        worst_case=worst_case(rule, scores, conditions, extremes),
    )
