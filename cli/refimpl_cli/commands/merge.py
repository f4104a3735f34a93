from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs


@documented(
    "merge",
    "refimpl sweep exp --model libclc --range 1:1.1 --shard 1/2 --checkpoint 1.json",
    "refimpl sweep exp --model libclc --range 1:1.1 --shard 2/2 --checkpoint 2.json",
    "refimpl merge 1.json 2.json --junit report.xml",
)
@click.argument("checkpoints", metavar="FILE...", nargs=-1, required=True)
@options.report_options
def command(checkpoints: tuple[str, ...], **flags: Any) -> int:
    """Join a sweep's shards into its report.

    Each FILE is the --checkpoint of one `sweep --shard I/N`. All N are needed, once each.
    """
    outputs = Outputs(flags)
    return outputs.show(refimpl.merge_sweeps(checkpoints))
