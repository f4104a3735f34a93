"""Showing a result in the forms that were asked for."""

import json
import os
from typing import TYPE_CHECKING, Any, Literal

import click

import refimpl
from refimpl.errors import InputError, import_extra
from refimpl.files import explained, write_text

if TYPE_CHECKING:
    from refimpl.judge.results import Result

_FILES = {
    "files",
    "inputs",
    "output",
    "kernel",
    "waivers",
    "checkpoint",
    "checkpoints",
    "junit",
    "html",
}
_UNFINISHED: dict[Literal["junit", "html"], str] = {
    "junit": '<testsuites tests="1" errors="1"><testsuite name="refimpl" tests="1" errors="1">'
    '<testcase classname="refimpl" name="run"><error message="refimpl did not finish"/>'
    "</testcase></testsuite></testsuites>\n",
    "html": "<!DOCTYPE html>\n<title>No verdict</title>\n<p>refimpl did not finish.</p>\n",
}


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def _refuse_clash(name: str, path: str) -> None:
    """Keep a report from replacing a file that the same command reads or writes."""
    from refimpl.vectors.manifest import refuse_member

    refuse_member(path)
    given = click.get_current_context().params
    for other in _FILES.intersection(given) - {name}:
        files = given[other] if isinstance(given[other], tuple) else [given[other]]
        if os.path.realpath(path) in map(os.path.realpath, filter(None, files)):
            raise InputError(f"--{name} {path} would replace a file that this command uses")


class Outputs:
    """The flags of `report_options`."""

    def __init__(self, flags: dict[str, Any]) -> None:
        """Remove them from `flags`. A missing extra is refused now, not after the work."""
        self.as_json: bool = flags.pop("as_json")
        self.files = {form: path for form in _UNFINISHED if (path := flags.pop(form)) is not None}
        for form, path in self.files.items():
            _refuse_clash(form, path)
        # However this command ends, an earlier run's pass must not stay behind. Emptying a file
        # works on a full disk too.
        earlier = {form: path for form, path in self.files.items() if os.path.isfile(path)}  # noqa: PTH113
        for path in earlier.values():
            with explained("write", path):
                os.truncate(path, 0)
        for form, path in earlier.items():
            write_text(path, _UNFINISHED[form])
        if "html" in self.files:
            import_extra("matplotlib", "plot")

    def write_files(self, result: "Result") -> None:
        for form, path in self.files.items():
            write_text(path, refimpl.render_report(result, form))

    def show(self, result: "Result") -> int:
        """Write and print the result, and give its exit code."""
        try:
            for line in () if self.as_json else refimpl.render_report(result).splitlines():
                colour = {"PASS": "green", "FAIL": "red"}.get(line[:4])
                click.echo(click.style(line[:4], colour, bold=True) + line[4:] if colour else line)
        finally:
            self.write_files(result)  # even if the reader has gone, as `head` does
        if self.as_json:
            click.echo(refimpl.render_report(result, "json"))
        return 3 if getattr(result, "errors", None) else int(not result.passed)
