"""Pieces of HTML. Whatever text goes in is escaped."""

import html
from collections.abc import Iterable, Iterator, Sequence

from refimpl.render import phrases

# Every selector starts at .refimpl, so that a notebook's other cells keep their looks.
STYLE = """
.refimpl { font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
.refimpl h1, .refimpl h2 { font-size: 1.4rem; margin: 0 0 .3rem }
.refimpl h3 { font-size: 1.05rem; margin: 1.6rem 0 .4rem }
.refimpl section + section { border-top: 1px solid #ccc; margin-top: 2rem; padding-top: 1.5rem }
.refimpl .PASS, .refimpl .FAIL, .refimpl .ERROR { color: #fff; background: #c62828;
  border-radius: .25rem; padding: .05em .45em; font-size: .85em }
.refimpl .PASS { background: #2e7d32 } .refimpl .ERROR { background: #8a5200 }
.refimpl .scroll { overflow-x: auto }
.refimpl table { border-collapse: collapse; overflow-wrap: normal; margin-left: 0 }
.refimpl table th, .refimpl table td { text-align: left; vertical-align: top;
  padding: .15rem 1.2rem .15rem 0 }
.refimpl th { border-bottom: 1px solid #999 }
.refimpl .numbers td { font: 13px/1.4 ui-monospace, monospace }
.refimpl .cause { border-left: 4px solid #b26a00; background: #b26a0018; padding: .5rem 1rem;
  margin: .6rem 0 }
.refimpl p, .refimpl ul { margin: .4rem 0 } .refimpl .cause p { margin: .2rem 0 }
.refimpl .quiet { opacity: .75 } .refimpl img { max-width: 100% }
.refimpl summary { cursor: pointer }
"""


class Markup(str):
    """A table's cell that is HTML already."""


def fragment(parts: Iterable[str]) -> str:
    """For a notebook, whose MathJax would take the text between two dollar signs for a formula."""
    body = "\n".join(parts)
    classes = "refimpl tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{STYLE}</style>\n{body}\n</div>'


def escape(text: str) -> str:
    return html.escape(phrases.printable(text))


def tag(name: str, text: str, style: str = "") -> str:
    return f"<{name}{f' class={style}' if style else ''}>{escape(text)}</{name}>"


def badged(heading: str, passed: bool, text: str) -> str:
    badge = tag("span", phrases.word(passed), phrases.word(passed))
    return f"<{heading}>{badge} {escape(text)}</{heading}>"


def table(rows: Iterable[Sequence[str]], columns: Sequence[str] = (), style: str = "plain") -> str:
    lines = ["".join(tag("th", cell) for cell in columns)] if columns else []
    lines += ["".join(map(_cell, row)) for row in rows]
    content = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f"<div class=scroll><table class={style}>{content}</table></div>"


def _cell(text: str) -> str:
    if isinstance(text, Markup):
        return f"<td>{text}</td>"
    is_verdict = text in ("PASS", "FAIL", "ERROR")
    return f"<td>{tag('span', text, text)}</td>" if is_verdict else tag("td", text)


def bullets(items: Sequence[str], heading: str | None = None) -> Iterator[str]:
    if items:
        yield from [tag("h3", heading)] if heading else []
        yield f"<ul>{''.join(tag('li', item) for item in items)}</ul>"
