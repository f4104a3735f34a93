"""What a result leads with: its worst failure, or in a pass its error, in the rule's own terms."""

from refimpl.judge import Code, Report
from refimpl.judge.codes import PHRASES
from refimpl.judge.failing_ranges import FailingRange
from refimpl.judge.report import Verdict
from refimpl.judge.worst import LARGEST, Case
from refimpl.literals import decimal, describe

_PHRASES = {code.kind: phrase for code, phrase in PHRASES.items()} | {
    Code.UNEXPECTED_NAN.kind: "NaN instead of a number",
    Code.UNEXPECTED_INFINITY.kind: "infinity instead of a finite number",
}
MEASURED = (LARGEST, Code.INACCURATE.kind, Code.BITS_DIFFER.kind)  # told by their errors


def ulps(error: float) -> str:
    if abs(error) > 1e250:  # true values this far out of range are not computed closely
        return "over 1e250"
    return f"{error:.2f}" if abs(error) < 1e4 else f"{error:.3g}"


def amount(error: float, unit: str | None) -> str:
    if unit == "steps":
        return f"{error:,.0f} step{'' if abs(error) == 1 else 's'}"
    return f"{ulps(error)} ULP" if unit == "ulp" else f"{error:.3g} {unit}"


def what_happened(case: Case) -> str:
    """A case in a few words: its error if that is what matters, and else its kind."""
    if case.error is None or case.kind not in MEASURED:
        return _PHRASES.get(case.kind, case.kind)
    text = amount(abs(case.error), case.unit)
    if case.unit == "steps":
        return f"{text} from the expected bits"
    if case.allowed is None:
        return text
    return f"{text} ({case.allowed:.{4 if case.unit == 'ulp' else 3}g} allowed)"


def gist(scores: Report | Verdict) -> str:
    """The worst of some elements, or nothing if there is nothing to say."""
    case = scores.worst_case
    if case is not None and scores.failed:
        return f"worst: {what_happened(case)}"
    if not scores.checked or (isinstance(scores, Report) and not scores.passed):
        return ""
    if (list(scores.rules) if isinstance(scores, Report) else [scores.name]) == ["bits"]:
        return "" if scores.waived else "bit-exact"
    if case is None:
        return "" if scores.max_ulp is None or scores.waived else "all within the bound"
    if case.unit == "ulp" and (largest := abs(case.ulp or 0)) == scores.max_ulp:
        return f"max error {ulps(largest)} ULP"
    return f"worst error {what_happened(case)}"


def other_failure(report: Report) -> str:
    """Why a report fails although no element does."""
    if report.passed or report.failed:
        return ""
    if report.faults:
        return report.faults[0].message.partition("\n")[0].partition(". ")[0].rstrip(".")
    is_shard = report.sweep is not None and not report.sweep["complete"]
    return "just one shard of a sweep" if is_shard else "nothing was judged"


def worst_line(report: Report) -> str:
    """The case behind the headline, with its inputs."""
    case, conditions = report.worst_case, report.conditions
    if report.passed and list(report.rules) == ["bits"] and report.max_ulp and report.max_ulp_at:
        case, text = report.max_ulp_at, f"{ulps(report.max_ulp)} ULP from the true value"
    elif case is not None and (report.failed or case.ulp):
        text = what_happened(case)
    else:
        return ""
    values = (describe(bits, conditions.storage) for bits in case.inputs)
    text += " at " + ", ".join(
        f"{name} = {x['decimal']} ({x['hex']}, {x['bits']})"
        for name, x in zip(conditions.op.operands, values, strict=True)
    )
    if report.passed or case.kind == Code.NEVER_WRITTEN.kind:
        return text
    got, want = (decimal(bits, conditions.output) for bits in (case.output, case.expected))
    return f"{text}: got {got}, want {want}"


def ranges_in_order(verdict: Verdict) -> list[FailingRange]:
    """Those of the worst case's kind, and then the commonest kinds."""
    first = verdict.worst_case and verdict.worst_case.kind
    return sorted(verdict.ranges, key=lambda each: each.kind != first)


def verdicts_in_order(report: Report) -> list[Verdict]:
    """The one with the worst failure, and then the others as they were named."""
    worst = report.worst_case if report.failed else None
    return sorted(
        report.rules.values(), key=lambda each: worst is None or each.worst_case is not worst
    )
