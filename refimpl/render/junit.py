"""A result as JUnit XML: a suite for each report, and a test case for each rule."""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from refimpl.judge import Report
from refimpl.judge.results import Pair, Result, SuiteResult, Summary
from refimpl.render import headlines, phrases, text
from refimpl.render.phrases import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(result: Result) -> str:
    root = Element("testsuites", name="refimpl")
    if isinstance(result, SuiteResult):
        for check in result.checks.values():
            if check.report is not None:
                _add_report(root, check.report, check.name)
            else:
                _add_error(_add_suite(root, check.name, [("device", check.device)]), check.error)
    elif isinstance(result, Summary):
        for report in result.reports:
            _add_report(root, report, phrases.title(report))
        for name, error in result.errors.items():
            _add_error(_add_suite(root, name), error)
        for name, reason in result.skipped.items():
            _add_case(_add_suite(root, name), "run", "skipped", reason)
    elif isinstance(result, Pair):
        _add_report(root, result.first, f"{phrases.title(result.first)} (first dump)")
        _add_report(root, result.second, f"{phrases.title(result.second)} (second dump)")
    else:
        _add_report(root, result, phrases.title(result))
    for element in (root, *root):
        for total, tag in _TOTALS.items():
            element.set(total, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_suite(root: Element, name: str, facts: Sequence[tuple[str, str]] | None = None) -> Element:
    suite = SubElement(root, "testsuite", name=printable(name))
    if facts is not None:
        properties = SubElement(suite, "properties")
        for key, value in facts:
            SubElement(properties, "property", name=key, value=printable(value))
    return suite


def _add_error(suite: Element, error: Exception | None) -> None:
    _add_case(suite, "run", "error", str(error).partition("\n")[0], str(error))


def _add_case(
    suite: Element, name: str, outcome: str | None = None, message: str = "", details: str = ""
) -> None:
    case = SubElement(suite, "testcase", classname=f"refimpl.{suite.get('name')}", name=name)
    if outcome is not None:
        SubElement(case, outcome, message=printable(message)).text = printable(details)


def _add_report(root: Element, report: Report, name: str) -> None:
    suite, whole = _add_suite(root, name, list(phrases.facts(report))), text.render(report)
    for verdict in headlines.verdicts_in_order(report):
        outcome = "failure" if verdict.failed else None if verdict.checked else "skipped"
        ranges = headlines.ranges_in_order(verdict)[:3]
        message = "; ".join([phrases.counts(verdict), *(each.message for each in ranges)])
        _add_case(suite, f"rule {verdict.name}", outcome, message, whole if verdict.failed else "")
    for fault in report.faults:
        _add_case(suite, fault.kind, "failure", fault.message, whole)
    if not report.passed and suite.find("*/failure") is None:
        _add_case(suite, "coverage", "failure", " ".join(report.notes) or "not a pass", whole)
    SubElement(suite, "system-out").text = whole
