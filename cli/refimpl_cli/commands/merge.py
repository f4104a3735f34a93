from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.output import Outputs


@click.command("merge")
@click.argument("checkpoints", metavar="FILE...", nargs=-1, required=True)
@options.report_options
def command(checkpoints: tuple[str, ...], **flags: Any) -> int:
    """Join a sweep's shards into its report.

    Each FILE is the --checkpoint of one `sweep --shard I/N`. All N are needed, once each.
    """
    outputs = Outputs(flags)
    return outputs.show(refimpl.merge_sweeps(checkpoints))
