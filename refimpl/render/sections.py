"""A result as sections of HTML, for a page or a notebook."""

from collections.abc import Callable, Iterable, Iterator

from refimpl.judge import Explanation, Report
from refimpl.judge.results import Pair, Result, SuiteResult, Summary
from refimpl.render import headlines, phrases, suite_phrases
from refimpl.render.markup import Markup, badged, bullets, escape, table, tag

Pictures = Callable[[Report], Iterable[str]]

_MOST_CASES = 12


def title_of(result: Result) -> str:
    if isinstance(result, Summary):
        return result.path if isinstance(result, SuiteResult) else "several ops"
    if isinstance(result, Pair):
        return f"two dumps of {phrases.title(result.first)}"
    return phrases.title(result)


def overview(result: Result, pictures: Pictures, *, links: bool) -> str:
    """With `links`, the name of a suite's nth check leads to the element whose id is part-n."""
    if isinstance(result, SuiteResult):
        parts = _suite(result, links)
    elif isinstance(result, Summary):
        parts = _summary(result)
    elif isinstance(result, Pair):
        parts = _pair(result, title_of(result))
    else:
        parts = _report(result, pictures, heading="h1")
    return "\n".join(parts)


def details(result: Result, pictures: Pictures) -> Iterator[tuple[str, str]]:
    """The name and the section of each report or check within the result."""
    if isinstance(result, SuiteResult):
        for name, check in result.checks.items():
            if check.report is None:
                yield name, _error(name, check.error)
            else:
                yield name, "\n".join(_report(check.report, pictures, f"{name}: "))
    elif isinstance(result, Summary):
        for report in result.reports:
            yield phrases.title(report), "\n".join(_report(report, pictures))
    elif isinstance(result, Pair):
        for name, report in (("First dump", result.first), ("Second dump", result.second)):
            yield name, "\n".join(_report(report, pictures, f"{name}: "))


def _report(
    report: Report, pictures: Pictures, prefix: str = "", heading: str = "h2"
) -> Iterator[str]:
    yield badged(heading, report.passed, prefix + phrases.title(report))
    yield tag("p", phrases.counts(report))
    yield table(phrases.facts(report))
    yield from bullets([fault.message for fault in report.faults], "Faults")
    yield from _causes(report)
    for verdict in report.rules.values():
        yield badged("h3", verdict.passed, f"Rule {verdict.name}")
        yield tag("p", f"{verdict.bound}. {phrases.counts(verdict)}.", "quiet")
        ranges = headlines.ranges_in_order(verdict)
        yield from bullets(["; ".join((each.message, *each.regions)) for each in ranges])
    yield from pictures(report)
    for verdict in report.rules.values():
        if verdict.worst:
            yield tag("h3", f"Worst cases under {verdict.name}")
            yield table(
                phrases.case_rows(report, verdict, _MOST_CASES), phrases.CASE_COLUMNS, "numbers"
            )
    yield from bullets(phrases.waiver_lines(report), "Waived")
    yield from bullets(report.notes, "Notes")


def _causes(report: Report) -> Iterator[str]:
    if report.lines:
        yield tag("h3", phrases.lines_heading(report))
    for each in report.lines:
        yield _explanation(each, phrases.with_place(each), each.source)
    best = phrases.beside_lines(report, phrases.best_explanations(report))
    if best or phrases.is_unexplained(report):
        yield tag("h3", "Cause" if len(best) < 2 else f"Cause: {len(best)} fit equally well")
        yield from [] if best else [tag("p", phrases.UNEXPLAINED.capitalize() + ".")]
    yield from (_explanation(each, each.name) for each in best)


def _explanation(explanation: Explanation, title: str, source: str = "") -> str:
    quote = tag("pre", source, "scroll") if source else ""
    evidence = tag("p", f"Evidence: {explanation.evidence}")
    fix = tag("p", f"Usual fix: {explanation.fix}") if explanation.fix else ""
    return f"<div class=cause>{tag('strong', title)}{quote}{evidence}{fix}</div>"


def _summary(summary: Summary) -> Iterator[str]:
    yield badged("h1", summary.passed, phrases.share_passed(summary))
    yield table(phrases.summary_rows(summary), phrases.SUMMARY_COLUMNS)
    for name, error in summary.errors.items():
        yield _error(name, error)


def _suite(suite: SuiteResult, links: bool) -> Iterator[str]:
    yield badged("h1", suite.passed, suite_phrases.headline(suite))
    yield table(suite_phrases.device_rows(suite))
    rows = [suite_phrases.check_row(check) for check in suite.checks.values()]
    for number, row in enumerate(rows, 1):
        name = escape(row[0])
        row[0] = Markup(f'<a href="#part-{number}">{name}</a>' if links else name)
    yield table(rows, suite_phrases.SUITE_COLUMNS)


def _error(name: str, error: Exception | None) -> str:
    return tag("h3", f"Error in {name}") + tag("pre", str(error), "scroll")


def _pair(pair: Pair, title: str) -> Iterator[str]:
    yield badged("h1", pair.passed, title[0].upper() + title[1:])
    yield tag("p", phrases.disagreements(pair))
    yield table((f"{count:,}", phrase) for phrase, count in phrases.difference_rows(pair))
    if pair.examples:
        yield tag("h3", "Disagreements")
        yield table(phrases.example_rows(pair), phrases.CASE_COLUMNS, "numbers")
