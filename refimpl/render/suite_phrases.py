"""Phrases and rows for a suite's result, whose reports go by their checks' names."""

from refimpl.judge import Report
from refimpl.judge.results import CheckResult, SuiteResult, Summary
from refimpl.render import phrases

SUITE_COLUMNS = ("check", "device", *phrases.SUMMARY_COLUMNS)
_MOST_SAID = 100  # characters of an error that go in its row


def named_reports(summary: Summary) -> list[tuple[str, Report]]:
    if isinstance(summary, SuiteResult):
        return summary.named_reports
    return [(phrases.title(report), report) for report in summary.reports]


def headline(suite: SuiteResult) -> str:
    share = f"{sum(map(bool, suite.reports))} of {len(suite.checks)} checks passed"
    errors = f", {len(suite.errors)} could not run" if suite.errors else ""
    return f"{suite.path}: {share}{errors}{phrases.worst_of(suite.named_reports)}"


def device_rows(suite: SuiteResult) -> list[tuple[str, str]]:
    """What each name of a device stood for."""
    found = {
        check.device: dict(phrases.facts(check.report))["device"]
        for check in suite.checks.values()
        if check.report is not None
    }
    return list(found.items())


def check_row(check: CheckResult) -> list[str]:
    if check.report is not None:
        (row,) = phrases.summary_rows(Summary((check.report,), {}, {}))
    else:
        said = str(check.error).partition("\n")[0].rstrip(":")
        said = said if len(said) <= _MOST_SAID else said[: _MOST_SAID - 3] + "..."
        cells = {"verdict": "ERROR", "": said}
        row = [cells.get(column, "") for column in phrases.SUMMARY_COLUMNS]
    return [check.name, check.device, *row]
