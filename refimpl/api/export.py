"""A vector set as files for a machine with no Python."""

from collections.abc import Sequence
from pathlib import Path

from refimpl.api.operands import is_path
from refimpl.api.options import RuleOptions, parse
from refimpl.api.targets import from_set
from refimpl.errors import InputError
from refimpl.exporting.table import build_table
from refimpl.exporting.writers import check_target, write_export
from refimpl.files import PathLike
from refimpl.outcome import Outcome
from refimpl.vectors.sets import VectorSet, load_set


def export(
    vectors: VectorSet | PathLike,
    path: PathLike,
    /,
    *,
    format: str,
    rule: str | Sequence[str] | None = None,
    allow_flush: bool = False,
    prefix: str = "refimpl",
) -> list[Path]:
    """Write a set with the outputs that `diff` would accept, and return the files written.

    `format` is "c", "hex", "csv" or "npz". For "c" there are a header, whose names start with
    `prefix`, and a runner; `path` is the header's name or a folder for both.
    """
    if not is_path(path) or not (is_path(vectors) or isinstance(vectors, VectorSet)):
        raise InputError("export takes a VectorSet or its folder, and then the path to write")
    check_target(Path(path), format, prefix)
    loaded = vectors if isinstance(vectors, VectorSet) else load_set(vectors)
    choices = parse({"rule": rule, "allow_flush": allow_flush}, RuleOptions)
    problem = from_set(loaded, choices)
    subject = problem.subject(problem.terms(choices.rules, None), Outcome(loaded.expected))
    return write_export(build_table(loaded, subject), Path(path), format, prefix)
