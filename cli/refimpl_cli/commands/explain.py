from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs


@documented(
    "explain",
    "refimpl generate tanh --count 1023 -o set",
    "refimpl run set --device c --kernel examples/tanh.c -o y.bin",
    "refimpl explain set y.bin",
)
@click.argument("files", metavar="[SET] OUTPUT", nargs=-1, required=True)
@click.option("--op", metavar="OP", help="Explain a dump with no set; needs --input.")
@options.input_option
@options.range_option
@click.option("--follow-up", metavar="SET", help="Write a small set that would tell more.")
@click.option("--force", is_flag=True, help="Replace a follow-up set that is already there.")
@options.rule_options
@options.report_options
@options.model_options
@options.read_options
@options.layout_options
@options.explained_options
def command(files: tuple[str, ...], op: str | None, **flags: Any) -> None:
    """Name the code, or the fault, behind a dump.

    It tries every model and arithmetic, the usual formulas, other ops, narrower types, tie rules,
    cut-offs, flushing and faults of place. The exit status is 0 whether the dump passes or fails.
    """
    from refimpl.render.text import render_ranking

    outputs = Outputs(flags)
    chosen = options.library_options(flags)
    inputs = chosen.pop("inputs", None)
    target, dumps = options.set_or_op(files, op, inputs)
    report = refimpl.explain(target, *([] if op is None else [inputs]), dumps[0], **chosen)
    if outputs.as_json:
        outputs.show(report)
    else:
        click.echo(render_ranking(report))
        outputs.write_files(report)
