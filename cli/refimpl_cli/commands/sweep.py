import contextlib
import os
import re
from pathlib import Path
from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.early import start_worker
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs
from refimpl_cli.progress import progress_bar


@documented(
    "sweep",
    "refimpl sweep exp --model acl-neon --dtype f16 --range -1:1 --rule ulp:8",
    "refimpl sweep tanh --device c --kernel examples/tanh.c --args 'x, out, n' --range 1:1.01",
)
@click.argument("op")
@click.option("--device", metavar="API[:TEXT]", help="What to sweep; without it, the --model.")
@click.option("--range", metavar="LO:HI|finite", help="Inclusive, by value or by bit pattern.")
@click.option(
    "--samples", metavar="N|all", help="How many.  [default: all up to 2^32, but for a comparison]"
)
@click.option("--seed", type=int, help="Varies the samples.  [default: 0]")
@click.option("--in-place", is_flag=True, help="The first input and the output are one buffer.")
@click.option("--digests", is_flag=True, help="Hash the outputs of each block of 2^24 inputs.")
@click.option("--no-shortcuts", is_flag=True, help="Send every output to the full judge: slower.")
@click.option("--checkpoint", metavar="FILE", help="Save progress here.  [default: in the cache]")
@click.option("--resume", is_flag=True, help="Continue from the checkpoint.")
@click.option("--shard", metavar="I/N", help="Do the Ith of N parts, for `refimpl merge`.")
@click.option("-j", "--jobs", type=int, help="Worker processes.  [default: up to one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster instead.")
@options.kernel_options
@options.rule_options
@options.report_options
@options.model_options
def command(op: str, **flags: Any) -> int:
    """Judge a device or a model on every input.

    A shard's report never passes, but it exits 0 unless something in it failed, so that a CI
    matrix goes on to `refimpl merge`, which gives the verdict.
    """
    start_worker(None if flags["scheduler"] else flags["device"])
    outputs = Outputs(flags)
    chosen = options.library_options(flags)
    if "samples" in chosen:
        with contextlib.suppress(ValueError):  # the library knows the words
            chosen["samples"] = int(chosen["samples"])
    if "shard" in chosen and any(outputs.files.values()):
        raise click.UsageError("a shard has no verdict to write; give --junit and --html to merge")
    if "checkpoint" not in chosen and "shard" not in chosen:
        chosen["checkpoint"] = _cache_folder()
    with progress_bar(lambda _: "sweeping", has_rate=True) as progress:
        report = refimpl.sweep(op, progress=progress, **chosen)
    assert report.sweep is not None
    if report.sweep["complete"] or report.failed or report.faults:
        return outputs.show(report)
    if outputs.as_json:
        outputs.show(report)
    else:
        click.echo(re.sub(r"(?m)^FAIL", "PART", str(report)))
    return 0


def _cache_folder() -> Path | None:
    """Where a sweep that was given no checkpoint keeps one until it ends, if anywhere."""
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "refimpl")
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None
