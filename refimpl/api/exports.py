"""A vector set as files for a machine with no Python."""

from collections.abc import Sequence
from pathlib import Path

from refimpl.api.problem import from_set, is_path
from refimpl.api.verdicts import choose_rules, make_subject
from refimpl.errors import InputError, true_or_false
from refimpl.exporting import build_table, check_target, write_export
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
    allow_flush = true_or_false("allow_flush", allow_flush)
    options = {"allow_flush": allow_flush, **({} if rule is None else {"rule": rule})}
    problem = from_set(loaded, options)
    subject = make_subject(problem, Outcome(loaded.expected), None, options)
    table = build_table(loaded, subject, choose_rules(problem, subject.conditions, options))
    return write_export(table, Path(path), format, prefix)
