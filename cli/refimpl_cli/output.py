"""Showing a result in the forms that were asked for."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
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
    "preamble",
    "interface",
    "waivers",
    "checkpoint",
    "checkpoints",
    "junit",
    "html",
}
_COLOURS = {"PASS": "green", "FAIL": "red", "ERROR": "yellow"}
_VERDICT = re.compile(r"(?:^|(?<=  ))(?:PASS|FAIL|ERROR)(?=  )")  # as a cell of its own
_Form = Literal["junit", "html"]
_UNFINISHED: dict[_Form, str] = {
    "junit": '<testsuites tests="1" errors="1"><testsuite name="refimpl" tests="1" errors="1">'
    '<testcase classname="refimpl" name="run"><error message="refimpl did not finish"/>'
    "</testcase></testsuite></testsuites>\n",
    "html": "<!DOCTYPE html>\n<title>No verdict</title>\n<p>refimpl did not finish.</p>\n",
}


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def print_text(text: str) -> None:
    for line in text.splitlines():
        click.echo(
            _VERDICT.sub(lambda word: click.style(word[0], _COLOURS[word[0]], bold=True), line)
        )


def _refuse_clash(name: str, path: str, used: Collection[Path]) -> None:
    """Keep a report from replacing a file that the same command reads or writes."""
    from refimpl.api.options import listed
    from refimpl.api.suite_keys import files_of
    from refimpl.vectors.manifest import refuse_member

    refuse_member(path)
    given = click.get_current_context().params
    files = list(used)
    for other in _FILES.intersection(given) - {name}:
        files += files_of("kernel", given[other]) if other == "kernel" else listed(given[other])
    if os.path.realpath(path) in map(os.path.realpath, filter(None, files)):
        raise InputError(f"--{name} {path} would replace a file that this command uses")


def _withdraw(files: Mapping[_Form, str]) -> None:
    """However this command ends, an earlier run's pass must not stay behind."""
    earlier = {form: path for form, path in files.items() if os.path.isfile(path)}  # noqa: PTH113
    for path in earlier.values():
        with explained("write", path):
            os.truncate(path, 0)  # which works on a full disk too
    for form, path in earlier.items():
        write_text(path, _UNFINISHED[form])


def withdraw_reports(flags: Mapping[str, Any]) -> None:
    """For a command that cannot tell which files are its inputs: touch only what is a report."""

    def is_report(path: str | None) -> bool:
        if path is None or not os.path.isfile(path):  # noqa: PTH113
            return False
        with explained("read", path), Path(path).open("rb") as stream:
            return stream.read(1) == b"<"

    _withdraw({form: flags[form] for form in _UNFINISHED if is_report(flags[form])})


class Outputs:
    """The flags of `report_options`."""

    def __init__(self, flags: dict[str, Any], used: Collection[Path] = ()) -> None:
        """Remove them from `flags`. A missing extra is refused now, not after the work."""
        self.as_json: bool = flags.pop("as_json")
        self.files = {form: path for form in _UNFINISHED if (path := flags.pop(form)) is not None}
        for form, path in self.files.items():
            _refuse_clash(form, path, used)
        _withdraw(self.files)
        if "html" in self.files:
            import_extra("matplotlib", "plot")

    def write_files(self, result: "Result") -> None:
        for form, path in self.files.items():
            write_text(path, refimpl.render_report(result, form))

    def show(self, result: "Result") -> int:
        """Write and print the result, and give its exit code."""
        try:
            self._print_text(result)
        finally:
            self.write_files(result)  # even if the reader has gone, as `head` does
        if self.as_json:
            click.echo(refimpl.render_report(result, "json"))
        errors = getattr(result, "errors", {}).values()
        return max([int(not result.passed), *(error.exit_code for error in errors)])

    def show_unfinished(self, result: "Result") -> None:
        """The JSON is left to be the error, and there is no time to draw a page."""
        if "junit" in self.files:
            write_text(self.files["junit"], refimpl.render_report(result, "junit"))
        self._print_text(result)

    def _print_text(self, result: "Result") -> None:
        if not self.as_json:
            print_text(refimpl.render_report(result))
