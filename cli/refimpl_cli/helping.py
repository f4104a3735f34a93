"""`--help` in groups, with examples."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

# Whatever is not named here is a command's own, and comes first.
_SECTIONS = {
    "The op and its types": "--param --dtype --out-dtype --compute",
    "The kernel": "--kernel --expr --entry --width --timeout --step-limit",
    "Calling the kernel": "--interface --args --bind --push --grid --local",
    "Building the kernel": "-D -I --preamble --spec --compiler --build-options",
    "What counts as right": "--rule --allow-flush --strict-nan --waive --waivers",
    "Inputs": "--range --input --count --samples --seed",
    "Reports": "--json --junit --html --digests",
    "Splitting and resuming": "--checkpoint --resume --shard --jobs --scheduler",
    "Models and the interpreter": "--model --mad --subnormals --divide --builtins",
    "Layout in memory": "--shape --strides --offset --in-place --blob --elempack --cstep --padding",
    "Reading dumps": "--encoding --byte-order --input-byte-order --column --input-column",
}
_OPENINGS = {
    "Calling the kernel": "Needed only where the signature does not make the call plain. A LIST "
    "holds expressions in the buffers x (or a, b and c) and out, the numbers n, bytes, width, "
    "shape[i] and x.strides[i], and the op's parameters. They may use cdiv, min, max and types "
    "such as size_t() or f32(). [...] is a struct of constants.",
}


def _continued(command: str, width: int) -> str:
    """Broken before a flag, in a way that a shell joins again."""
    first, *flags = re.split(r" (?=--?[a-z])", command)
    lines = [f"  {first}"]
    for flag in flags:
        if len(f"{lines[-1]} {flag}") > width:
            lines.append("     ")
        lines[-1] += f" {flag}"
    return " \\\n".join(lines) + "\n"


class Documented(click.Command):
    def __init__(self, *arguments: Any, examples: Sequence[str] = (), **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.examples = examples

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("Examples"):
            formatter.write("".join(_continued(line, formatter.width) for line in self.examples))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            each.opts[-1]: row
            for each in self.get_params(ctx)
            if isinstance(each, click.Option) and (row := each.get_help_record(ctx))
        }
        sections = {
            title: [rows.pop(name) for name in names.split() if name in rows]
            for title, names in _SECTIONS.items()
        }
        for title, section in ({"Options": list(rows.values())} | sections).items():
            if section:
                with formatter.section(title):
                    if title in _OPENINGS:
                        formatter.write_text(_OPENINGS[title])
                    formatter.write_dl(section)


def documented(
    name: str, *examples: str, **settings: Any
) -> Callable[[Callable[..., Any]], Documented]:
    """A command. Its examples run in this order, in a clone of the repository."""
    return click.command(name, cls=Documented, examples=examples, **settings)
