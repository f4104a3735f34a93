"""A result as JUnit XML: a suite for each report, and a test case for each rule."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from refimpl.judge import Report
from refimpl.judge.results import Pair, Result, Summary
from refimpl.render import headlines, phrases, text
from refimpl.render.phrases import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(result: Result) -> str:
    root = Element("testsuites", name="refimpl")
    if isinstance(result, Summary):
        for report in result.reports:
            _add_report(root, report)
        for name, error in result.errors.items():
            _add_case(
                _add_suite(root, name), "run", "error", str(error).splitlines()[0], str(error)
            )
        for name, reason in result.skipped.items():
            _add_case(_add_suite(root, name), "run", "skipped", reason)
    elif isinstance(result, Pair):
        _add_report(root, result.first, " (first dump)")
        _add_report(root, result.second, " (second dump)")
    else:
        _add_report(root, result)
    for element in (root, *root):
        for total, tag in _TOTALS.items():
            element.set(total, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_suite(root: Element, name: str) -> Element:
    return SubElement(root, "testsuite", name=printable(name))


def _add_case(
    suite: Element, name: str, outcome: str | None = None, message: str = "", details: str = ""
) -> None:
    case = SubElement(suite, "testcase", classname=f"refimpl.{suite.get('name')}", name=name)
    if outcome is not None:
        SubElement(case, outcome, message=printable(message)).text = printable(details)


def _add_report(root: Element, report: Report, suffix: str = "") -> None:
    suite, whole = _add_suite(root, phrases.title(report) + suffix), text.render(report)
    properties = SubElement(suite, "properties")
    for name, value in phrases.facts(report):
        SubElement(properties, "property", name=name, value=printable(value))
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
