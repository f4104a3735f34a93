from typing import Any

import click

import refimpl
from refimpl.device_kinds import DEVICE_KINDS
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs

_APIS = " or ".join(", ".join(DEVICE_KINDS).rsplit(", ", 1))


@documented(
    "run",
    "refimpl run tanh --device c --kernel examples/tanh.c --rule ulp:2",
    "refimpl run tanh --device vulkan --kernel examples/naive_tanh.comp  # exits 1",
    "refimpl run 'silu(a) * b' --device opencl --rule inference",
    "refimpl run exp log sqrt --device interp --junit report.xml",
)
@click.argument("targets", metavar="SET|OP...|all", nargs=-1, required=True)
@click.option(
    "--device",
    metavar="API[:TEXT]",
    required=True,
    help=f"{_APIS}; TEXT is part of a platform's or device's name.",
)
@click.option("-o", "--output", metavar="FILE", help="Save the outputs as .bin or .npy.")
@options.kernel_options
@options.rule_options
@options.report_options
@options.model_options
@options.choice_options
@options.layout_options
@options.read_options
def command(targets: tuple[str, ...], device: str, output: str | None, **flags: Any) -> int:
    """Run a kernel on a device and judge it.

    The kernel is the harness's own for the op, unless --kernel or --expr is given. Several ops or
    sets, or `all`, give one table. OP may be a formula, such as 'silu(a) * b'. If a set's folder
    has an op's name, write ./tanh for the set.
    """
    outputs = Outputs(flags)
    chosen: dict[str, Any] = {"device": device, "explain": True, **options.library_options(flags)}
    if len(targets) == 1 and targets[0] != "all":
        return outputs.show(refimpl.run(targets[0], output=output, **chosen))
    if output is not None:
        raise click.UsageError("-o saves one run's outputs, so it takes one op or set")
    return outputs.show(refimpl.run_many(None if targets == ("all",) else targets, **chosen))
