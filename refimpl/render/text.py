"""A result as plain text for a terminal or an assertion."""

import itertools
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from refimpl.judge import Explanation, Report
from refimpl.judge.binades import binade_ends
from refimpl.judge.results import Pair, Result, SuiteResult, Summary
from refimpl.literals import decimal
from refimpl.render import headlines, phrases, suite_phrases
from refimpl.render.phrases import table

_MOST_CASES = 4
_MOST_RANGES = 12
_MOST_TIES = 4
_MOST_LINES = 4
_LONGEST_QUOTE = 200
_MOST_BINADES = 8


def render(result: Result) -> str:
    if isinstance(result, SuiteResult):
        lines = _suite(result)
    elif isinstance(result, Summary):
        lines = _summary(result)
    else:
        lines = _pair(result) if isinstance(result, Pair) else _report(result)
    return phrases.printable("\n".join(lines))


def render_ranking(report: Report) -> str:
    """Every cause that `explain` found, best first."""
    verdict = f"{phrases.word(report.passed)} under {', '.join(report.rules)}"
    lines = [f"{phrases.title(report)}: {verdict}, {phrases.counts(report)}"]
    lines += [f"  - {fault.message}" for fault in report.faults]
    lines += _lines(report)
    if not report.explanations:
        lines += ["", phrases.UNEXPLAINED]
    elif report.explanations[0].rank > 1:
        lines += ["", "unexplained: no known cause accounts for more than a few of the failures"]
    others = phrases.beside_lines(report, report.explanations or ())
    for rank, group in itertools.groupby(others, lambda each: each.rank):
        tie = list(group)
        lines += ["", f"Rank {rank}" + (f": a tie of {len(tie)}" if tie[1:] else "")]
        # Names that share their evidence are listed together above it.
        for _, (*alike, last) in itertools.groupby(tie, lambda each: (each.evidence, each.fix)):
            lines += [*(f"  {each.name}" for each in alike), *_explanation(last)]
    return phrases.printable("\n".join([*lines, *_list("Notes", report.notes)]))


def _lines(report: Report) -> list[str]:
    lines = [x for each in report.lines[:_MOST_LINES] for x in _explanation(each, is_placed=True)]
    if len(report.lines) > _MOST_LINES:
        lines.append(f"  and {len(report.lines) - _MOST_LINES} more, which --json lists")
    return _section(phrases.lines_heading(report), lines)


def _explanation(explanation: Explanation, *, is_placed: bool = False) -> Iterator[str]:
    yield f"  {phrases.with_place(explanation) if is_placed else explanation.name}"
    if is_placed and explanation.source:
        yield f"    | {textwrap.shorten(explanation.source, _LONGEST_QUOTE)}"
    yield f"    evidence: {explanation.evidence}"
    if explanation.fix:
        yield f"    usual fix: {explanation.fix}"


def _report(report: Report) -> Iterator[str]:
    yield f"{phrases.word(report.passed)}  {phrases.title(report)}: {phrases.counts(report)}"
    yield from table(list(phrases.facts(report)), "  ")
    for verdict in report.rules.values():
        yield ""
        yield f"{phrases.word(verdict.passed)}  rule {verdict.name}: {verdict.bound}"
        if len(report.rules) > 1 or verdict.permitted_flushes:
            yield f"  {phrases.counts(verdict)}"
        ranges = headlines.ranges_in_order(verdict)
        for each in ranges[:_MOST_RANGES]:
            yield from (f"  - {each.message}", *(f"      {region}" for region in each.regions))
        if len(verdict.ranges) > _MOST_RANGES:
            yield f"  - and {len(verdict.ranges) - _MOST_RANGES} more ranges, which --json lists"
        if verdict.worst:
            rows = phrases.case_rows(report, verdict, _MOST_CASES)
            yield from table([phrases.CASE_COLUMNS, *rows], "    ")
    yield from _list("Faults", [fault.message for fault in report.faults])
    yield from _list("Waived", phrases.waiver_lines(report))
    if report.sweep is not None:
        yield from _distribution(report)
    yield from _lines(report)
    if report.explanations is not None:
        yield from _causes(report)
    yield from _list("Notes", report.notes)


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return ["", heading, *lines] if lines else []


def _list(heading: str, items: Iterable[str]) -> list[str]:
    return _section(heading, [f"  - {item}" for item in items])


def _causes(report: Report) -> list[str]:
    best = phrases.beside_lines(report, phrases.best_explanations(report))
    if not best:
        return ["", f"Cause: {phrases.UNEXPLAINED}"] if phrases.is_unexplained(report) else []
    lines = [line for each in best[:_MOST_TIES] for line in _explanation(each)]
    if len(best) > _MOST_TIES:
        lines.append(f"  and {len(best) - _MOST_TIES} more; refimpl explain lists them")
    return _section("Cause" if len(best) == 1 else f"Cause: {len(best)} fit equally well", lines)


def _distribution(report: Report) -> Iterator[str]:
    rows = [(label, f"{count:,}") for label, count in phrases.histogram_rows(report)]
    yield from _section("Errors in ULP", table(rows, "  "))
    fmt = report.conditions.storage
    worst = sorted(report.binades.items(), key=lambda item: -item[1])[:_MOST_BINADES]
    rows = [
        (
            f"[{', '.join(decimal(end, fmt) for end in binade_ends(binade, fmt))}]",
            headlines.ulps(error),
        )
        for binade, error in sorted(worst)
    ]
    first, *others = report.conditions.op.operands
    whose = f" of {first}" if others else ""
    yield from _section(f"Worst binades{whose} (--json has all)", table(rows, "  "))
    digests = report.digests or ()
    lines = ["  " + " ".join(digests[start : start + 4]) for start in range(0, len(digests), 4)]
    yield from _section("Digests", lines)


def _summary(summary: Summary) -> Iterator[str]:
    yield f"{phrases.word(summary.passed)}  {phrases.share_passed(summary)}"
    for report in summary.reports[:1]:
        yield from table([fact for fact in phrases.facts(report) if fact[0] == "device"], "  ")
    yield ""
    yield from table([phrases.SUMMARY_COLUMNS, *phrases.summary_rows(summary)])
    yield from _remarks(summary)


def _suite(suite: SuiteResult) -> Iterator[str]:
    yield f"{phrases.word(suite.passed)}  {suite_phrases.headline(suite)}"
    yield from table(suite_phrases.device_rows(suite), "  ")
    yield ""
    rows = map(suite_phrases.check_row, suite.checks.values())
    yield from table([suite_phrases.SUITE_COLUMNS, *rows])
    if len(suite.checks) == len(suite.reports) == 1:
        yield from ("", *_report(suite.reports[0]))
        return
    yield from _remarks(suite)
    if failing := [name for name, report in suite.named_reports if not report]:
        yield from ("", f"To see one check's whole report: --only {shlex.quote(failing[0])}")


def _remarks(summary: Summary) -> Iterator[str]:
    named = suite_phrases.named_reports(summary)
    causes = [
        f"{name}: {' or '.join(map(phrases.with_place, best[:_MOST_TIES]))}"
        for name, report in named
        if (best := phrases.best_explanations(report))
    ]
    yield from _list("Causes", causes)
    calls = [
        (name, dict(phrases.facts(report)).get("call")) for name, report in named if not report
    ]
    yield from _list("Called with", [f"{name}: {call}" for name, call in calls if call])
    waived = [f"{name}: {line}" for name, report in named for line in phrases.waiver_lines(report)]
    yield from _list("Waived", waived)
    notes: dict[str, list[str]] = {}
    for name, report in named:
        for note in report.notes:
            notes.setdefault(note, []).append(name)
    is_suite = isinstance(summary, SuiteResult)  # whose checks may have nothing in common
    lines = [
        f"{', '.join(names)}: {note}" if is_suite or len(names) < len(named) else note
        for note, names in notes.items()
    ]
    yield from _list("Notes", lines)
    for name, error in summary.errors.items():
        yield from _section(f"Error in {name}", str(error).splitlines())


def _pair(pair: Pair) -> Iterator[str]:
    yield f"{phrases.word(pair.passed)}  two dumps: {phrases.disagreements(pair)}"
    rows = [(f"{count:,}", phrase) for phrase, count in phrases.difference_rows(pair) if count]
    yield from table(rows, "  ")
    if pair.examples:
        yield from table([phrases.CASE_COLUMNS, *phrases.example_rows(pair)], "    ")
    for heading, report in (("First dump", pair.first), ("Second dump", pair.second)):
        yield from _section(f"== {heading} ==", list(_report(report)))
