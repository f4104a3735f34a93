"""Showing a result in the forms that were asked for."""

import json
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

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
_UNFINISHED = {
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


@dataclass(frozen=True)
class Outputs:
    """The flags of `report_options`."""

    as_json: bool
    junit: str | None
    html: str | None

    @classmethod
    def take(cls, flags: dict[str, Any]) -> "Outputs":
        """Remove them from `flags`. A missing extra is refused now, not after the work."""
        outputs = cls(flags.pop("as_json"), flags.pop("junit"), flags.pop("html"))
        files = {"junit": outputs.junit, "html": outputs.html}
        paths = {name: path for name, path in files.items() if path is not None}
        for name, path in paths.items():
            _refuse_clash(name, path)
        # However this command ends, an earlier run's pass must not stay behind. Emptying a file
        # works on a full disk too.
        earlier = {name: path for name, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113
        for path in earlier.values():
            with explained("write", path):
                os.truncate(path, 0)
        for name, path in earlier.items():
            write_text(path, _UNFINISHED[name])
        if outputs.html is not None:
            import_extra("matplotlib", "plot")
        return outputs

    def write_files(self, result: "Result") -> None:
        from refimpl import render_report

        if self.junit is not None:
            write_text(self.junit, render_report(result, "junit"))
        if self.html is not None:
            write_text(self.html, render_report(result, "html"))

    def show(self, result: "Result") -> int:
        """Write and print the result, and give its exit code."""
        from refimpl import render_report

        try:
            for line in () if self.as_json else render_report(result).splitlines():
                colour = {"PASS": "green", "FAIL": "red"}.get(line[:4])
                click.echo(click.style(line[:4], colour, bold=True) + line[4:] if colour else line)
        finally:
            self.write_files(result)  # even if the reader has gone, as `head` does
        if self.as_json:
            click.echo(render_report(result, "json"))
        return 3 if getattr(result, "errors", None) else int(not result.passed)
