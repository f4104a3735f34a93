import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from refimpl_cli import options
from refimpl_cli.output import Outputs

if TYPE_CHECKING:
    from refimpl import Report


@click.command("explain")
@click.argument("files", metavar="[SET] OUTPUT", nargs=-1, required=True)
@click.option("--op", metavar="OP", help="Explain a dump with no set; needs --input.")
@options.input_option
@click.option("--follow-up", metavar="SET", help="Write a small set that would tell more.")
@click.option("--force", is_flag=True, help="Replace a follow-up set that is already there.")
@options.rule_options
@options.report_options
@options.model_options
@options.read_options
@options.layout_options
def command(files: tuple[str, ...], op: str | None, **flags: Any) -> None:
    """Name the code, or the fault, behind a dump.

    It tries every model and arithmetic, the usual formulas, other ops, narrower types, tie rules,
    cut-offs, flushing and faults of place. The exit status is 0 whether the dump passes or fails.
    """
    import refimpl
    from refimpl.render import phrases

    outputs = Outputs.take(flags)
    chosen = options.library_options(flags)
    inputs = chosen.pop("inputs", None)
    target, dumps = options.set_or_op(files, op, inputs)
    report = refimpl.explain(target, *([] if op is None else [inputs]), dumps[0], **chosen)
    if outputs.as_json:
        outputs.show(report)
    else:
        click.echo(phrases.printable("\n".join(_lines(report))))
        outputs.write_files(report)


def _lines(report: "Report") -> Iterator[str]:
    from refimpl.render import phrases
    from refimpl.render.text import explanation_lines

    verdict = f"{phrases.word(report.passed)} under {', '.join(report.rules)}"
    yield f"{phrases.title(report)}: {verdict}, {phrases.counts(report)}"
    yield from (f"  - {fault.message}" for fault in report.faults)
    if not report.explanations:
        yield from ("", phrases.UNEXPLAINED)
    elif report.explanations[0].rank > 1:
        yield from ("", "unexplained: no known cause accounts for more than a few of the failures")
    for rank, group in itertools.groupby(report.explanations or (), lambda each: each.rank):
        tie = list(group)
        yield from ("", f"Rank {rank}" + (f": a tie of {len(tie)}" if tie[1:] else ""))
        for each, following in zip(tie, [*tie[1:], None], strict=True):
            # Names that share their evidence are listed together above it.
            if following and (following.evidence, following.fix) == (each.evidence, each.fix):
                yield f"  {each.name}"
            else:
                yield from explanation_lines(each)
    if report.notes:
        yield from ("", "Notes", *(f"  - {note}" for note in report.notes))
