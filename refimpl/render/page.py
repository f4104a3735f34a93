"""A result as one HTML page that loads nothing and runs nothing."""

import base64
import html
from collections.abc import Iterable, Iterator, Sequence

from refimpl.judge import Report
from refimpl.judge.results import Pair, Result, Summary
from refimpl.render import headlines, maps, phrases, plots

_MOST_CASES = 12
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1, h2 { font-size: 1.4rem; margin: 0 0 .3rem } h3 { font-size: 1.05rem; margin: 1.6rem 0 .4rem }
section + section { border-top: 1px solid #ccc; margin-top: 2rem; padding-top: 1.5rem }
.PASS, .FAIL { color: #fff; border-radius: .25rem; padding: .05em .45em; font-size: .85em }
.PASS { background: #2e7d32 } .FAIL { background: #c62828 }
.scroll { overflow-x: auto } table { border-collapse: collapse; overflow-wrap: normal }
th, td { text-align: left; vertical-align: top; padding: .15rem 1.2rem .15rem 0 }
th { border-bottom: 1px solid #999 } .numbers td { font: 13px/1.4 ui-monospace, monospace }
.cause { border-left: 4px solid #b26a00; background: #fdf6ea; padding: .5rem 1rem; margin: .6rem 0 }
.cause p { margin: .2rem 0 } .quiet { color: #555 } img { max-width: 100% }
p, ul { margin: .4rem 0 }
"""


def render(result: Result) -> str:
    if isinstance(result, Summary):
        title, sections = "several ops", [_summary(result), *map(_report, result.reports)]
    elif isinstance(result, Pair):
        title = f"two dumps of {phrases.title(result.first)}"
        dumps = _report(result.first, "First dump: "), _report(result.second, "Second dump: ")
        sections = [_pair(result, title), *dumps]
    else:
        title, sections = phrases.title(result), [_report(result, heading="h1")]
    body = "\n".join("<section>\n" + "\n".join(parts) + "\n</section>" for parts in sections)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_tag("title", f"{phrases.word(result.passed)}: {title} (refimpl)")}
<style>{_STYLE}</style>
</head>
<body>
{body}
</body>
</html>
"""


def _escape(text: str) -> str:
    return html.escape(phrases.printable(text))


def _tag(name: str, text: str, style: str = "") -> str:
    return f"<{name}{f' class={style}' if style else ''}>{_escape(text)}</{name}>"


def _verdict(heading: str, passed: bool, text: str) -> str:
    badge = _tag("span", phrases.word(passed), phrases.word(passed))
    return f"<{heading}>{badge} {_escape(text)}</{heading}>"


def _table(rows: Iterable[Sequence[str]], columns: Sequence[str] = (), style: str = "plain") -> str:
    lines = ["".join(_tag("th", cell) for cell in columns)] if columns else []
    for row in rows:
        cells = (
            f"<td>{_tag('span', cell, cell)}</td>" if cell in ("PASS", "FAIL") else _tag("td", cell)
            for cell in row
        )
        lines.append("".join(cells))
    content = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f"<div class=scroll><table class={style}>{content}</table></div>"


def _list(items: Sequence[str], heading: str | None = None) -> Iterator[str]:
    if items:
        yield from [_tag("h3", heading)] if heading else []
        yield f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def _image(heading: str, png: bytes | None, caption: str) -> Iterator[str]:
    if png is not None:
        yield _tag("h3", heading)
        yield f'<img alt="{heading}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        yield _tag("p", caption, "quiet")


def _report(report: Report, prefix: str = "", heading: str = "h2") -> Iterator[str]:
    yield _verdict(heading, report.passed, prefix + phrases.title(report))
    yield _tag("p", phrases.counts(report))
    yield _table(phrases.facts(report))
    yield from _list([fault.message for fault in report.faults], "Faults")
    yield from _causes(report)
    for verdict in report.rules.values():
        yield _verdict("h3", verdict.passed, f"Rule {verdict.name}")
        yield _tag("p", f"{verdict.bound}. {phrases.counts(verdict)}.", "quiet")
        ranges = headlines.ranges_in_order(verdict)
        yield from _list(["; ".join((each.message, *each.regions)) for each in ranges])
    yield from _image(
        "Map of failures",
        maps.failure_map(report),
        "Each row and column is a band of values, labelled by its end nearer to zero; 0, ±1, "
        "infinities and NaN have their own. White squares hold nothing that the rule checked.",
    )
    yield from _image(
        "Error against input",
        plots.error_plot(report),
        "Errors of 10^9 ULP or more, NaN included, are drawn at 10^9. A bound has gaps where the "
        "rule promises nothing.",
    )
    yield from _image(
        "Histogram of errors",
        plots.histogram_plot(report),
        "Checked elements whose output and true value are finite, permitted flushes left out.",
    )
    for verdict in report.rules.values():
        if verdict.worst:
            yield _tag("h3", f"Worst cases under {verdict.name}")
            yield _table(
                phrases.case_rows(report, verdict, _MOST_CASES), phrases.CASE_COLUMNS, "numbers"
            )
    yield from _list(phrases.waiver_lines(report), "Waived")
    yield from _list(report.notes, "Notes")


def _causes(report: Report) -> Iterator[str]:
    best = phrases.best_explanations(report)
    if best or phrases.is_unexplained(report):
        yield _tag("h3", "Cause" if len(best) < 2 else f"Cause: {len(best)} fit equally well")
        yield from [] if best else [_tag("p", phrases.UNEXPLAINED.capitalize() + ".")]
    for each in best:
        fix = _tag("p", f"Usual fix: {each.fix}") if each.fix else ""
        evidence = _tag("p", f"Evidence: {each.evidence}")
        yield f"<div class=cause>{_tag('strong', each.name)}{evidence}{fix}</div>"


def _summary(summary: Summary) -> Iterator[str]:
    yield _verdict("h1", summary.passed, phrases.share_passed(summary))
    yield _table(phrases.summary_rows(summary), phrases.SUMMARY_COLUMNS)
    for name, error in summary.errors.items():
        yield _tag("h3", f"Error in {name}") + _tag("pre", str(error), "scroll")


def _pair(pair: Pair, title: str) -> Iterator[str]:
    yield _verdict("h1", pair.passed, title[0].upper() + title[1:])
    yield _tag("p", phrases.disagreements(pair))
    yield _table((f"{count:,}", phrase) for phrase, count in phrases.difference_rows(pair))
    if pair.examples:
        yield _tag("h3", "Disagreements")
        yield _table(phrases.example_rows(pair), phrases.CASE_COLUMNS, "numbers")
