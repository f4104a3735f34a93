"""A result as strict JSON, with bits as hex strings."""

import json
from dataclasses import asdict
from typing import Any

from refimpl.judge import Conditions, Report
from refimpl.judge.binades import binade_ends
from refimpl.judge.report import Verdict
from refimpl.judge.results import Pair, Result, SuiteResult, Summary
from refimpl.judge.tally import HISTOGRAM_EDGES
from refimpl.judge.worst import Case
from refimpl.literals import describe
from refimpl.records import fault_record

_COUNTS = ("checked", "failed", "unjudged", "waived")


def render(result: Result) -> str:
    if isinstance(result, SuiteResult):
        data = _suite(result)
    elif isinstance(result, Summary):
        data = _summary(result)
    else:
        data = _pair(result) if isinstance(result, Pair) else _report(result)
    return json.dumps(data, indent=2, allow_nan=False)


def _report(report: Report) -> dict[str, Any]:
    conditions = report.conditions
    data = {
        "passed": report.passed,
        "op": conditions.op.name,
        "dtype": conditions.storage.name,
        "compute": conditions.compute.name,
        "out_dtype": conditions.output.name,
        "operands": list(conditions.op.operands),
        "params": conditions.call.spelt_params(),
        **{key: getattr(report, key) for key in (*_COUNTS, "max_ulp")},
        "max_ulp_at": report.max_ulp_at and _case(report.max_ulp_at, conditions),
        "worst_case": report.worst_case and _case(report.worst_case, conditions),
        "rules": {name: _verdict(each, conditions) for name, each in report.rules.items()},
        "faults": list(map(fault_record, report.faults)),
        "waivers": [{**asdict(waiver), "matched": count} for waiver, count in report.waivers],
        "notes": list(report.notes),
        "model": report.model and dict(report.model),
        "device": conditions.device and conditions.device.to_json(),
        "histogram": [
            {"up_to_ulp": edge, "count": count}
            for edge, count in zip((*HISTOGRAM_EDGES, None), report.histogram, strict=True)
            if count
        ],
    }
    if report.explanations is not None:
        data["explanations"] = [asdict(each) for each in report.explanations]
    if report.lines:
        data["lines"] = [asdict(each) for each in report.lines]
    if report.bound is not None:
        data["bound"] = dict(report.bound)
    if report.sweep is not None:
        data["sweep"] = dict(report.sweep)
        data["binades"] = [
            {**_ends(*binade_ends(binade, conditions.storage), conditions), "max_ulp": error}
            for binade, error in report.binades.items()
        ]
    if report.digests is not None:
        data["digests"] = list(report.digests)
    return data


def _ends(first: int, last: int, conditions: Conditions) -> dict[str, Any]:
    return {
        "first": describe(first, conditions.storage),
        "last": describe(last, conditions.storage),
    }


def _verdict(verdict: Verdict, conditions: Conditions) -> dict[str, Any]:
    return {
        **asdict(verdict),
        "ranges": [
            {**asdict(each), **_ends(each.first, each.last, conditions)} for each in verdict.ranges
        ],
        "worst": [_case(case, conditions) for case in verdict.worst],
        "worst_case": verdict.worst_case and _case(verdict.worst_case, conditions),
    }


def _case(case: Case, conditions: Conditions) -> dict[str, Any]:
    return {
        **asdict(case),
        "inputs": [describe(bits, conditions.storage) for bits in case.inputs],
        "output": describe(case.output, conditions.output),
        "expected": describe(case.expected, conditions.output),
    }


def _totals(reports: tuple[Report, ...]) -> dict[str, Any]:
    errors = [report.max_ulp for report in reports if report.max_ulp is not None]
    return {
        **{key: sum(getattr(report, key) for report in reports) for key in _COUNTS},
        "max_ulp": max(errors, default=None),
        "reports": [_report(report) for report in reports],
    }


def _summary(summary: Summary) -> dict[str, Any]:
    errors = summary.errors.items()
    return {
        "passed": summary.passed,
        **_totals(summary.reports),
        "errors": {name: {"kind": error.kind, "message": str(error)} for name, error in errors},
        "skipped": dict(summary.skipped),
    }


def _suite(suite: SuiteResult) -> dict[str, Any]:
    data = _summary(suite)
    names = [name for name, _ in suite.named_reports]
    data["reports"] = [{"name": name, **x} for name, x in zip(names, data["reports"], strict=True)]
    checks = [
        {"name": each.name, "device": each.device, "passed": each.passed}
        for each in suite.checks.values()
    ]
    return {"passed": suite.passed, "suite": suite.path, "checks": checks} | data


def _pair(pair: Pair) -> dict[str, Any]:
    conditions = pair.first.conditions
    examples = [
        {
            **asdict(each),
            "inputs": [describe(bits, conditions.storage) for bits in each.inputs],
            "first": describe(each.first, conditions.output),
            "second": describe(each.second, conditions.output),
        }
        for each in pair.examples
    ]
    return {
        "passed": pair.passed,
        **_totals((pair.first, pair.second)),
        "differences": {
            **pair.counts,
            "disagreements": pair.disagreements,
            "largest_noise": pair.largest_noise,
            "examples": examples,
        },
    }
