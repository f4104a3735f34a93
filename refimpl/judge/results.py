"""Results that hold more than one report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from refimpl.errors import RefimplError
from refimpl.judge.report import Conclusion, Report


@dataclass(frozen=True, repr=False)
class Summary(Conclusion):
    """Several ops on one device. `errors` could not be run; `skipped` did not apply."""

    reports: tuple[Report, ...]
    errors: Mapping[str, RefimplError]
    skipped: Mapping[str, str]

    @property
    def passed(self) -> bool:
        return bool(self.reports) and not self.errors and all(self.reports)


@dataclass(frozen=True)
class CheckResult:
    """One check of a suite. It has a report, or else the error that kept it from running."""

    name: str
    device: str  # as the suite names it
    report: Report | None
    error: RefimplError | None

    @property
    def passed(self) -> bool:
        return bool(self.report)

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, repr=False)
class SuiteResult(Summary):
    """`checks` are by name, in the file's order."""

    path: str
    checks: Mapping[str, CheckResult]

    @classmethod
    def of(cls, path: str, checks: Sequence[CheckResult]) -> "SuiteResult":
        reports = tuple(each.report for each in checks if each.report is not None)
        errors = {each.name: each.error for each in checks if each.error is not None}
        return cls(reports, errors, {}, path, {each.name: each for each in checks})

    @property
    def named_reports(self) -> list[tuple[str, Report]]:
        return [(name, x.report) for name, x in self.checks.items() if x.report is not None]


@dataclass(frozen=True)
class Difference:
    """One element at which two dumps differ, as bit patterns."""

    kind: str
    index: int
    inputs: tuple[int, ...]
    first: int
    second: int


@dataclass(frozen=True, repr=False)
class Pair(Conclusion):
    """Two dumps, each judged against the truth, and how their elements relate.

    `counts` has the keys identical, noise (they differ and both pass), first_fails, second_fails,
    both_fail (in different ways) and unjudged (they differ where nothing is promised).
    """

    first: Report
    second: Report
    counts: Mapping[str, int]
    largest_noise: int  # representable values between two outputs that both pass
    examples: tuple[Difference, ...]

    @property
    def passed(self) -> bool:
        return self.first.passed and self.second.passed

    @property
    def disagreements(self) -> int:
        return sum(self.counts[kind] for kind in ("first_fails", "second_fails", "both_fail"))


Result = Report | Summary | Pair
