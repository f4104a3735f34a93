"""Golden checks for users' tests."""

import sys
from typing import Any, Unpack

from refimpl.api.diff import compare
from refimpl.api.options import CheckOptions
from refimpl.api.signatures import spell_out
from refimpl.errors import InputError
from refimpl.judge import Report
from refimpl.judge.results import Pair, Result, Summary
from refimpl.render import render_report

__all__ = ["assert_golden", "assert_passed"]


@spell_out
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
    """Raise AssertionError with the whole report unless what `run` or `diff` gave has passed.

    In a Hypothesis test, an example of which the rules judge nothing is discarded instead.
    """
    __tracebackhide__ = True
    if not hasattr(result, "passed"):
        raise InputError(f"assert_passed takes a report, not {type(result).__name__}")
    if result.passed:
        return
    hypothesis = sys.modules.get("hypothesis")
    if hypothesis and hypothesis.currently_in_test_context() and _is_only_unjudged(result):
        hypothesis.reject()
    raise AssertionError(render_report(result))


def _is_only_unjudged(result: Result) -> bool:
    if isinstance(result, Pair):
        return _is_only_unjudged(result.first) and _is_only_unjudged(result.second)
    if isinstance(result, Summary):
        return not result.errors and all(map(_is_only_unjudged, result.reports))
    return result.passed or not (result.checked or result.faults)
