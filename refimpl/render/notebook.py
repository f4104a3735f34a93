"""A result as HTML for a notebook's cell: no pictures, and the reports within it folded."""

from refimpl.judge.results import Result
from refimpl.render import sections
from refimpl.render.markup import fragment, tag


def render(result: Result) -> str:
    folded = (
        f"<details>{tag('summary', name)}\n{part}\n</details>"
        for name, part in sections.details(result, lambda _: ())
    )
    return fragment([sections.overview(result, lambda _: (), links=False), *folded])
