from contextlib import closing, suppress
from typing import Any

import click

import refimpl
from refimpl.device_kinds import DEVICE_KINDS
from refimpl_cli import options
from refimpl_cli.early import start_worker
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs, withdraw_reports
from refimpl_cli.progress import progress_bar

_APIS = " or ".join(", ".join(DEVICE_KINDS).rsplit(", ", 1))


@documented(
    "run",
    "refimpl run tanh --device vulkan --kernel examples/naive_tanh.comp  # exits 1",
    "refimpl run elu --device opencl --kernel examples/elu.cl --args 'n, x, out, alpha'",
    "refimpl run relu --device vulkan --kernel examples/relu.comp --bind 'out, x' --push numel=n "
    "--spec STEP=4 --grid 'cdiv(n, 4)'",
    "refimpl run exp log --device interp --junit report.xml",
    "refimpl run examples/kernels.toml --only 'tanh*bits'",
)
@click.argument("targets", metavar="SET|OP...|all|FILE.toml", nargs=-1, required=True)
@click.option(
    "--device",
    metavar="API[:TEXT]",
    help=f"{_APIS}; TEXT is part of a platform's or device's name.",
)
@click.option("--only", metavar="GLOB", multiple=True, help="A suite's checks by name; repeatable.")
@click.option("-o", "--output", metavar="FILE", help="Save the outputs as .bin or .npy.")
@options.kernel_options
@options.rule_options
@options.report_options
@options.model_options
@options.choice_options
@options.layout_options
@options.read_options
def command(targets: tuple[str, ...], only: tuple[str, ...], **flags: Any) -> int:
    """Run a kernel on a device and judge it.

    The kernel is refimpl's own for the op, or a Python library's, unless --kernel or --expr is
    given. Several ops or sets, or `all`, give one table. OP may be a formula, such as
    'silu(a) * b'. If a set's folder has an op's name, write ./tanh for the set.

    FILE.toml is a suite: [[check]] tables whose keys are these flags, spelt with _. It needs no
    --device, and a flag that is given overrides the file in every check.
    """
    start_worker(flags["device"])
    from refimpl.api.suite_file import is_suite

    if any(map(is_suite, targets)):
        return _run_suite(targets, only, flags)
    outputs, output = Outputs(flags), flags.pop("output")
    if flags["device"] is None:
        raise click.MissingParameter(param_hint="'--device'", param_type="option")
    if only:
        raise click.UsageError("--only picks among the checks of a suite, FILE.toml")
    chosen: dict[str, Any] = {"explain": True, **options.library_options(flags)}
    if len(targets) == 1 and targets[0] != "all":
        return outputs.show(refimpl.run(targets[0], output=output, **chosen))
    if output is not None:
        raise click.UsageError("-o saves one run's outputs, so it takes one op or set")
    with progress_bar(lambda _: "") as progress:
        wanted = None if targets == ("all",) else targets
        summary = refimpl.run_many(wanted, progress=progress, **chosen)
    return outputs.show(summary)


def _run_suite(targets: tuple[str, ...], only: tuple[str, ...], flags: dict[str, Any]) -> int:
    from refimpl.api.flags import respelt
    from refimpl.api.run import run_checks
    from refimpl.api.suite_plan import plan_suite

    reporting = {name: flags.pop(name) for name in ("as_json", "junit", "html")}
    try:
        if targets[1:]:
            raise click.UsageError("a suite is run by itself; --only picks among its checks")
        plan = plan_suite(targets[0], respelt(options.given(flags)), only or None)
    except BaseException:
        withdraw_reports(reporting)
        raise
    outputs, done = Outputs(reporting, plan.files), []
    try:
        with (
            progress_bar(lambda count: plan.checks[count].name) as progress,
            closing(run_checks(plan, True, progress)) as results,
        ):
            for result in results:
                done.append(result)
    except KeyboardInterrupt:
        if len(done) < len(plan.checks):
            with suppress(OSError):  # Ctrl-C ends a pipe's reader too
                outputs.show_unfinished(plan.result(done))
        raise
    return outputs.show(plan.result(done))
