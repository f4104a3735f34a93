"""Golden checks for users' tests."""

from typing import Any, Unpack

from refimpl.api.checking import compare
from refimpl.api.options import CheckOptions
from refimpl.judge import Report
from refimpl.judge.results import Result
from refimpl.render import render_report

__all__ = ["assert_golden", "assert_passed"]


def assert_golden(
    op: str | int,
    inputs: Any,
    output: Any,
    /,
    *,
    explain: bool = True,
    **options: Unpack[CheckOptions],
) -> Report:
    """`compare`, raising AssertionError with the whole report unless it passes."""
    __tracebackhide__ = True
    report = compare(op, inputs, output, explain=explain, **options)
    assert_passed(report)
    return report


def assert_passed(result: Result) -> None:
    """Raise AssertionError with the whole report unless what `run` or `diff` gave has passed."""
    __tracebackhide__ = True
    if not result.passed:
        raise AssertionError(render_report(result))
