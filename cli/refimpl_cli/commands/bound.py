from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs


@documented(
    "bound",
    "refimpl bound tanh --kernel examples/naive_tanh.comp --rule abs:1e-5  # exits 1",
    "refimpl bound sigmoid --api vulkan --expr '1 / (1 + exp(-x))' --range -80:80 --rule abs:1e-5",
)
@click.argument("target", metavar="OP|SET")
@click.option(
    "--api",
    type=click.Choice(["vulkan", "opencl"]),
    help="Whose specification applies.  [default: that of the kernel's language]",
)
@options.bounded_options
@options.rule_options
@options.report_options
@options.type_options
@options.choice_options
@options.layout_options
@options.read_options
def command(target: str, api: str | None, **flags: Any) -> int:
    """Judge all that a conformant GPU may return.

    It needs no device. Each step of the kernel errs as far as the API allows, and an input passes
    only if every result that this can give passes the rule. The report names the lines that leave
    a result undefined, and the one that widens it most.
    """
    outputs = Outputs(flags)
    return outputs.show(refimpl.bound(target, api=api, **options.library_options(flags)))
