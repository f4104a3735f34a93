"""Phrases and rows that every form of report shares."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from refimpl.bits import ML_DTYPES
from refimpl.judge import Explanation, Report
from refimpl.judge.report import Verdict
from refimpl.judge.results import Difference, Pair, Summary
from refimpl.judge.tally import HISTOGRAM_EDGES
from refimpl.judge.worst import Case, gravest
from refimpl.literals import describe
from refimpl.ops import Call
from refimpl.render import headlines

UNEXPLAINED = "unexplained: no known cause fits these outputs"
SUMMARY_COLUMNS = ("op", "type", "verdict", "rule", "checked", "failed", "unjudged", "worst", "")
CASE_COLUMNS = ("index", "", "decimal", "hex float", "bits", "error")


def printable(text: str) -> str:
    """Text from a user or a driver, with nothing that a terminal or an XML parser would act on."""
    return "".join(
        ascii(char)[1:-1]
        if char not in "\n\t"
        and (unicodedata.category(char) in ("Cc", "Cs") or char in "\ufffe\uffff")
        else char
        for char in text
    )


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def word(passed: bool) -> str:
    return "PASS" if passed else "FAIL"


def op_title(call: Call) -> str:
    """The op with its parameters. A formula is quoted, to set it off from what follows."""
    name, params = call.op.name, ", ".join(map("=".join, call.spelt_params().items()))
    if name.isidentifier():
        return f"{name}({params})" if params else name
    return f"'{' '.join(name.split())}'" + (f" ({params})" if params else "")


def _types(call: Call) -> str:
    return f"{call.storage} to {call.output}" if call.has_own_output else call.storage.name


def title(report: Report) -> str:
    call = report.conditions.call
    # Only a kernel has to widen bf16 and fp8. How a library computes in them is its own affair.
    is_unknown = report.conditions.on_library and call.storage.name in ML_DTYPES
    computed = f" computed as {call.compute}" if call.converts and not is_unknown else ""
    return f"{op_title(call)} {_types(call)}{computed}"


def counts(scores: Report | Verdict) -> str:
    """How many elements fared how, and the worst of them."""
    text = f"{scores.checked:,} checked, {scores.failed:,} failed, {scores.unjudged:,} unjudged"
    text += f", {scores.waived:,} waived" if scores.waived else ""
    if isinstance(scores, Verdict) and scores.permitted_flushes:
        text += f", {scores.permitted_flushes:,} permitted flushes"
    if isinstance(scores, Report) and (reason := headlines.other_failure(scores)):
        return f"{reason}; {text}"
    return ", ".join(filter(None, (text, headlines.gist(scores))))


def worst_of(reports: Sequence[tuple[str, Report]]) -> str:
    """For a headline over several named reports: the worst failure, and whose it is."""
    worst = gravest(each.worst_case for _, each in reports if each.failed and each.worst_case)
    for name, report in reports:
        if worst is not None and report.worst_case is worst:
            return f"; worst in {name}: {headlines.what_happened(worst)}"
    reasons = ((name, headlines.other_failure(report)) for name, report in reports)
    return next((f"; in {name}: {reason}" for name, reason in reasons if reason), "")


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """What was run, on what and against what."""
    device = report.conditions.device
    if device is not None:
        details = ", ".join(
            filter(None, (device.platform, device.driver and f"driver {device.driver}"))
        )
        yield "device", f"{device.api}: {device.name}" + (f" ({details})" if details else "")
        options = f", built with {' '.join(device.build_options)}" if device.build_options else ""
        width = "" if report.conditions.on_library else f", width {device.width}"
        yield "kernel", f"{device.kernel or 'built-in'}{width}{options}"
        interface = f"--interface {device.interface}" * (device.interface != "default")
        if interface or device.call:
            yield "call", f"{interface} {device.call}".strip()
    if report.model is not None:
        settings = ", ".join(f"{k} {v}" for k, v in report.model.items() if k != "name")
        settings = "as sm_90 computes it" if report.model["mad"] == "ptx" else settings
        yield "model", f"{report.model['name']} ({settings})"
    if report.sweep is not None:
        yield "sweep", report.sweep["summary"]
    if worst := headlines.worst_line(report):
        yield "worst", worst


def _element_rows(call: Call, element: Case | Difference, **outputs: int) -> list[list[str]]:
    """One element's inputs and named outputs under `CASE_COLUMNS`."""
    values = [*zip(call.op.operands, element.inputs, call.inputs, strict=True)]
    values += [(label, bits, call.output) for label, bits in outputs.items()]
    rows = [["", label, *describe(bits, fmt).values(), ""] for label, bits, fmt in values]
    rows[0][0] = str(element.index)
    return rows


def case_rows(report: Report, verdict: Verdict, most: int) -> list[list[str]]:
    """The worst case and a few more, every kind of failure getting its turn."""
    call, rows, first = report.conditions.call, [], verdict.worst_case
    assert first is not None
    others = [case for case in verdict.worst if case.inputs != first.inputs]
    cases = [first, *sorted(others, key=lambda case: case.kind != first.kind)]
    turns = [
        sum(other.kind == case.kind for other in cases[:place]) for place, case in enumerate(cases)
    ]
    for place in sorted(sorted(range(len(turns)), key=turns.__getitem__)[:most]):
        case = cases[place]
        part = _element_rows(call, case, got=case.output, want=case.expected)
        size = "" if case.error is None else f", {headlines.amount(case.error, case.unit)}"
        part[-2][-1] = case.kind + size
        rows += part
    return rows


def histogram_rows(report: Report) -> list[tuple[str, int]]:
    labels = [*(f"≤ {edge:.10g}" for edge in HISTOGRAM_EDGES), f"> {HISTOGRAM_EDGES[-1]:.10g}"]
    return [(label, count) for label, count in zip(labels, report.histogram, strict=True) if count]


def waiver_lines(report: Report) -> list[str]:
    return [
        f"{count:,} failures {waiver.scope}: {waiver.reason}"
        for waiver, count in report.waivers
        if count
    ]


def is_unexplained(report: Report) -> bool:
    """A cause was sought in vain. A fault may be it, unless it only touched the padding."""
    by_value = bool(report.failed) and all(f.kind == "padding-overwritten" for f in report.faults)
    searched = report.explanations is not None and not best_explanations(report)
    searched &= not report.lines
    return searched and (by_value or not report.faults)


def best_explanations(report: Report) -> list[Explanation]:
    """Those that lead. A cause of only a few of the failures never has rank 1."""
    return [each for each in report.explanations or () if each.rank == 1]


def beside_lines(report: Report, explanations: Iterable[Explanation]) -> list[Explanation]:
    """Those that say more than the report's lines do."""
    shown = {(each.name, each.evidence) for each in report.lines}
    return [each for each in explanations if (each.name, each.evidence) not in shown]


def lines_heading(report: Report) -> str:
    return "In the source" if report.passed or report.bound else "At fault"


def with_place(explanation: Explanation) -> str:
    if explanation.file is None or explanation.line is None:
        return explanation.name
    return f"{PurePath(explanation.file).name}:{explanation.line}: {explanation.name}"


def share_passed(summary: Summary) -> str:
    total = len(summary.reports) + len(summary.errors)
    worst = worst_of([(title(report), report) for report in summary.reports])
    return f"{sum(map(bool, summary.reports))} of {total} passed{worst}"


def disagreements(pair: Pair) -> str:
    worst = worst_of([("the first", pair.first), ("the second", pair.second)])
    return f"{pair.disagreements:,} real disagreements{worst}"


def summary_rows(summary: Summary) -> list[list[str]]:
    rows = []
    for report in summary.reports:
        problems = [fault.message for fault in report.faults]
        verdict = headlines.verdicts_in_order(report)[0]
        problems += [each.message for each in headlines.ranges_in_order(verdict)]
        problems += [f"{report.waived:,} waived"] if report.waived else []
        numbers = (f"{n:,}" for n in (report.checked, report.failed, report.unjudged))
        call = report.conditions.call
        names = op_title(call), _types(call), word(report.passed)
        rules = " ".join(report.rules)
        rows.append([*names, rules, *numbers, _worst_cell(report), "".join(problems[:1])])
    for outcome, reasons in (("ERROR", summary.errors), ("skipped", summary.skipped)):
        for name, reason in reasons.items():
            first_clause = str(reason).splitlines()[0].split(";")[0]
            rows.append([name, "", outcome, *[""] * 5, first_clause])
    return rows


def _worst_cell(report: Report) -> str:
    case = report.worst_case
    if case is None:
        return headlines.gist(report) or "-"
    if case.error is None or case.kind not in headlines.MEASURED:
        return case.kind
    if case.unit in ("absolute", "relative"):
        return headlines.what_happened(case)  # it means nothing without its bound
    return headlines.amount(abs(case.error), case.unit)


def difference_rows(pair: Pair) -> list[tuple[str, int]]:
    noise = f" (at most {pair.largest_noise:,} steps apart)" if pair.largest_noise else ""
    phrases = {
        "identical": "identical",
        "noise": f"legal noise: they differ, and both pass{noise}",
        "first_fails": "real disagreement: only the first fails",
        "second_fails": "real disagreement: only the second fails",
        "both_fail": "real disagreement: both fail, differently",
        "unjudged": "they differ where the rule promises nothing",
    }
    return [(phrase, pair.counts[kind]) for kind, phrase in phrases.items()]


def example_rows(pair: Pair) -> list[list[str]]:
    call, rows = pair.first.conditions.call, []
    for each in pair.examples:
        part = _element_rows(call, each, first=each.first, second=each.second)
        part[0][-1] = each.kind.replace("_", " ")
        rows += part
    return rows
