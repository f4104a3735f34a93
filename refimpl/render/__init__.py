"""A report as text, JSON, JUnit XML or HTML."""

import importlib
from typing import Literal

from refimpl.errors import InputError, unknown
from refimpl.float_mode import in_default_mode
from refimpl.judge.results import Result

_MODULES = {
    "text": "text",
    "json": "json_data",
    "junit": "junit",
    "html": "page",
    "notebook": "notebook",
}


@in_default_mode
def render_report(
    result: Result, /, form: Literal["text", "json", "junit", "html", "notebook"] = "text"
) -> str:
    """The result of `compare`, `diff`, `diff_pair`, `run`, `run_many` or `sweep`, written out."""
    if form not in _MODULES:
        raise unknown("form of report", form, _MODULES)
    if not isinstance(result, Result):
        raise InputError(f"render_report takes a report, not {type(result).__name__}")
    return str(importlib.import_module(f"refimpl.render.{_MODULES[form]}").render(result))
