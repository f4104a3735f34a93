"""Results that hold more than one report."""

from collections.abc import Mapping
from dataclasses import dataclass

from refimpl.errors import DeviceError
from refimpl.judge.report import Conclusion, Report


@dataclass(frozen=True)
class Summary(Conclusion):
    """Several ops on one device. `errors` could not be run; `skipped` did not apply."""

    reports: tuple[Report, ...]
    errors: Mapping[str, DeviceError]
    skipped: Mapping[str, str]

    @property
    def passed(self) -> bool:
        return bool(self.reports) and not self.errors and all(self.reports)


@dataclass(frozen=True)
class Difference:
    """One element at which two dumps differ, as bit patterns."""

    kind: str
    index: int
    inputs: tuple[int, ...]
    first: int
    second: int


@dataclass(frozen=True)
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
