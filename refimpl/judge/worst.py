"""The case that a report leads with, and errors in each rule's own terms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.judge.buckets import run_starts
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import LARGEST_ERROR, Block
from refimpl.judge.rules import Rule
from refimpl.judge.tally import Sample, Scores, least_of, sample_at

# Failures that are graver than any error that can be measured, the gravest first.
_GRAVE = (
    (Code.NEVER_WRITTEN,),
    (Code.UNEXPECTED_NAN, Code.UNEXPECTED_INFINITY, Code.NOT_BOOLEAN),
    (Code.MISSING_NAN, Code.MISSING_INFINITY),
)
_GRAVITY = {code.kind: len(_GRAVE) - n for n, codes in enumerate(_GRAVE) for code in codes}
LARGEST = "largest-error"  # the kind of a case that is shown for its error alone


@dataclass(frozen=True)
class Case:
    """One element, as bit patterns. `ulp` is signed, and None unless both sides are finite.

    `error` is the same in the `unit` by which the rule bounds this element: "ulp", "absolute", or
    "steps" from a model's bits. `allowed` is that bound.
    """

    kind: str
    index: int
    inputs: tuple[int, ...]
    output: int
    expected: int
    ulp: float | None
    error: float | None = None
    unit: str | None = None
    allowed: float | None = None


@dataclass
class Extremes:
    """By rule and code, the element that uses most of its bound, or overshoots it farthest.

    A tally ranks errors in ULP, which finds another element if the bound is in other terms.
    """

    samples: dict[str, dict[Code, Sample]] = field(default_factory=dict)

    def add(
        self, block: Block, rules: Sequence[Rule], verdicts: Mapping[str, Array], index: Array
    ) -> None:
        """For lanes with these ascending flat indices. Of ties, each `BLOCK` offers its first."""
        for rule in rules:
            if rule.is_in_ulps(block.conditions):
                continue
            codes, expected = verdicts[rule.name], block.expected if rule.name == "bits" else None
            lanes, shares = shares_of(rule, block, codes)
            found = self.samples.setdefault(rule.name, {})
            for code in map(Code, np.flatnonzero(np.bincount(codes[lanes])).tolist()):
                own = np.where(codes[lanes] == int(code), shares, -1)
                ties = lanes[own == (share := own.max())]
                lane = least_of(block, ties[run_starts(index[ties] // BLOCK)])
                sample = sample_at(block, lane, share, expected, int(index[lane]) - lane)
                found[code] = min(sample, found.get(code, sample))


@np.errstate(all="ignore")
def shares_of(rule: Rule, block: Block, codes: Array) -> tuple[Array, Array]:
    """The lanes that use some of a rule's bound or overshoot it, and by what share of it."""
    # A correctly rounded output uses none of a bound, however narrow.
    inexact = as_uint(block.output) != as_uint(block.nearest)
    passing = (codes == int(Code.PASSED)) & inexact & (rule.name != "bits")
    lanes = np.flatnonzero(passing | (codes >= FIRST_FAILURE))
    if not lanes.size:
        return lanes, np.empty(0)
    errors = rule.measure(block.take(lanes))
    shares = np.abs(errors.error) / (1 if errors.allowed is None else errors.allowed)
    return lanes[shares >= 0], shares[shares >= 0]


def plain_case(kind: str, sample: Sample) -> Case:
    return Case(kind, sample.position, sample.inputs, sample.output, sample.wanted, sample.error)


@np.errstate(all="ignore")
def measured_case(kind: str, sample: Sample, rule: Rule, conditions: Conditions) -> Case:
    """A sample with what the rule wanted of it, and its error in the rule's terms."""
    case = plain_case(kind, sample)
    if not conditions.has_true_value or kind == Code.NEVER_WRITTEN.kind:
        return case
    inputs = [conditions.storage.from_bits([bits]) for bits in case.inputs]
    output, expected = (conditions.output.from_bits([b]) for b in (case.output, case.expected))
    block = Block(conditions, inputs, output, expected)
    case = replace(case, expected=int(as_uint(rule.wanted(block))[0]))
    errors = rule.measure(block)
    if np.isnan(errors.error[0]):
        return case
    error = float(np.clip(errors.error[0], -LARGEST_ERROR, LARGEST_ERROR))
    allowed = None if errors.allowed is None else float(np.fmin(errors.allowed[0], LARGEST_ERROR))
    return replace(case, error=error, unit=str(errors.unit[0]), allowed=allowed)


def worst_case(
    rule: Rule, scores: Scores, conditions: Conditions, extremes: Extremes | None
) -> Case | None:
    """The worst failure; or with none, the largest error, if it is known in the rule's terms.

    A sweep has no `extremes`, and so chooses among the failures with the most ULP.
    """
    found = extremes.samples.get(rule.name, {}) if extremes else {}
    if scores.failed:
        samples = [(code, each) for code, kept in scores.failures.items() for each in kept.worst]
        samples += [(code, each) for code, each in found.items() if code is not Code.PASSED]
        # Ties go to the commonest kind, and then to the order in which cases are kept.
        samples.sort(key=lambda pair: (-scores.counts[pair[0]], pair[0]))
        return gravest(measured_case(code.kind, each, rule, conditions) for code, each in samples)
    if Code.PASSED in found:
        return measured_case(LARGEST, found[Code.PASSED], rule, conditions)
    if scores.largest is None or rule.name == "bits":
        return None
    case = measured_case(LARGEST, scores.largest, rule, conditions)
    if case.unit == "ulp":
        return case
    if abs(scores.largest.negative_severity) > 0.5:
        return None
    return replace(case, error=case.ulp, unit="ulp", allowed=None)  # all are correctly rounded


def gravest(cases: Iterable[Case]) -> Case | None:
    """The first of the worst: by kind, and then by the error's share of its bound."""

    def key(case: Case) -> tuple[int, float]:
        gravity = _GRAVITY.get(case.kind, 0)
        return gravity, 0 if gravity else abs(case.error or 0) / (case.allowed or 1)

    return max(cases, key=key, default=None)
