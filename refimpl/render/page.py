"""A result as one HTML page that loads nothing and runs nothing."""

import base64
from collections.abc import Iterator

from refimpl.judge import Report
from refimpl.judge.results import Result
from refimpl.render import maps, phrases, plots, sections
from refimpl.render.markup import STYLE, tag

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_BODY = "color: #1c1c1c; background: #fff; max-width: 70rem; margin: 2rem auto; padding: 0 1rem"


def render(result: Result) -> str:
    parts = [sections.overview(result, _pictures, links=True)]
    parts += [part for _, part in sections.details(result, _pictures)]
    body = "\n".join(f'<section id="part-{n}">\n{part}\n</section>' for n, part in enumerate(parts))
    title = sections.title_of(result)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{tag("title", f"{phrases.word(result.passed)}: {title} (refimpl)")}
<style>body {{ {_BODY} }}{STYLE}</style>
</head>
<body class=refimpl>
{body}
</body>
</html>
"""


def _pictures(report: Report) -> Iterator[str]:
    yield from _image(
        "Map of failures",
        maps.failure_map(report),
        "Each row and column is a band of values, labelled by its end nearer to zero; 0, ±1, "
        "infinities and NaN have their own. White squares hold nothing that the rule checked.",
    )
    yield from _image(
        "The band of results that a conformant device may return",
        plots.band_plot(report),
        "Each bar reaches from the least error to the greatest. A result that may be anything, "
        "or NaN, reaches from -10^9 to 10^9 ULP.",
    )
    yield from _image(
        "Error against input",
        None if report.bound else plots.error_plot(report),
        "Errors of 10^9 ULP or more, NaN included, are drawn at 10^9. A bound has gaps where the "
        "rule promises nothing.",
    )
    yield from _image(
        "Histogram of errors",
        plots.histogram_plot(report),
        "Checked elements whose output and true value are finite, permitted flushes left out.",
    )


def _image(heading: str, png: bytes | None, caption: str) -> Iterator[str]:
    if png is not None:
        yield tag("h3", heading)
        yield f'<img alt="{heading}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        yield tag("p", caption, "quiet")
