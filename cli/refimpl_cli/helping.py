"""`--help` in groups, with examples."""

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


class Documented(click.Command):
    def __init__(self, *arguments: Any, examples: Sequence[str] = (), **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.examples = examples

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in self.examples))  # never wrapped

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
                    formatter.write_dl(section)


def documented(
    name: str, *examples: str, **settings: Any
) -> Callable[[Callable[..., Any]], Documented]:
    """A command. Its examples run in this order, in a clone of the repository."""
    return click.command(name, cls=Documented, examples=examples, **settings)
