"""A vector set as files for a machine with no Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from refimpl.api.operands import is_path
from refimpl.api.options import RunOptions, parse
from refimpl.api.targets import from_set
from refimpl.errors import InputError
from refimpl.exporting.calls import described_call
from refimpl.exporting.table import build_table
from refimpl.exporting.writers import check_target, write_export
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.outcome import Outcome
from refimpl.vectors.sets import VectorSet, load_set


@in_default_mode
def export(
    vectors: VectorSet | PathLike,
    path: PathLike,
    /,
    *,
    format: str,
    rule: str | Sequence[str] | None = None,
    allow_flush: bool = False,
    prefix: str = "refimpl",
    interface: PathLike | None = None,
    args: str | Sequence[Any] | None = None,
) -> list[Path]:
    """Write a set with the outputs that `diff` would accept, and return the files written.

    `format` is "c", "hex", "csv" or "npz". For "c" there are a header, whose names start with
    `prefix`, and a runner; `path` is the header's name or a folder for both. `args` or `interface`
    says how the runner calls your function, as in `run`.
    """
    if not is_path(path) or not (is_path(vectors) or isinstance(vectors, VectorSet)):
        raise InputError("export takes a VectorSet or its folder, and then the path to write")
    check_target(Path(path), format, prefix)
    loaded = vectors if isinstance(vectors, VectorSet) else load_set(vectors)
    options = {"rule": rule, "allow_flush": allow_flush, "interface": interface, "args": args}
    choices, call = parse(options, RunOptions), None
    if interface is not None or args is not None:
        if format != "c":
            raise InputError("--args and --interface are for the runner, which --format c writes")
        call = described_call(choices.kernel.job(loaded.call, loaded.setting), loaded.layout)
    problem = from_set(loaded, choices)
    subject = problem.subject(problem.terms(choices.rules, None), Outcome(loaded.expected))
    return write_export(build_table(loaded, subject), Path(path), format, prefix, call)
