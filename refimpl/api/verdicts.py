"""From a problem and some outputs to a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from refimpl.api.options import Options, listed
from refimpl.api.problem import Problem
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F16
from refimpl.frontends.spirv.controls import controls_note
from refimpl.judge import Conditions, Report, Rule, Subject, default_rule, get_rules, judge
from refimpl.judge.rules import api_rule, default_budget
from refimpl.judge.rules.budget import Budget
from refimpl.judge.waivers import Waiver, load_waivers
from refimpl.models import Span
from refimpl.outcome import DeviceInfo, Outcome
from refimpl.render import render_report

_LIBRARY_TAIL = Budget("ulp:2", 2, only_unclaimed=True)


def make_conditions(problem: Problem, device: DeviceInfo | None, options: Options) -> Conditions:
    own_kernel = device is not None and not device.kernel
    uses_ncnn = problem.model_name == "ncnn" and not own_kernel
    return Conditions(
        call=problem.call,
        device=device,
        allow_flush=bool(options.get("allow_flush")),
        strict_nan=bool(options.get("strict_nan")),
        composed=uses_ncnn or (device is not None and device.interface == "ncnn"),
    )


def make_subject(
    problem: Problem,
    outcome: Outcome,
    device: DeviceInfo | None,
    options: Options,
    bounds: tuple[Array, Array] | None = None,
) -> Subject:
    return Subject(
        conditions=make_conditions(problem, device, options),
        layout=problem.layout,
        inputs=problem.inputs,
        outcome=outcome,
        expected=problem.expected,
        model=problem.model,
        setting=problem.setting,
        bounds=bounds,
    )


def choose_rules(problem: Problem, conditions: Conditions, options: Options) -> list[Rule]:
    if "rule" in options:
        if not listed(options["rule"]):
            raise InputError("the list of rules is empty; name one, or leave it out")
        return get_rules(listed(options["rule"]), conditions)
    rules = get_rules([default_rule(conditions, model_bits=problem.wants_bits)], conditions)
    return [*rules, _LIBRARY_TAIL] if problem.wants_bits and _has_library_tail(problem) else rules


def read_waivers(options: Options) -> Sequence[Waiver]:
    return load_waivers(options["waivers"]) if "waivers" in options else ()


def reach_verdict(
    problem: Problem,
    subject: Subject,
    options: Options,
    *,
    notes: Sequence[str] = (),
    explain: bool = False,
) -> Report:
    """With `explain`, a failing report also names their likeliest causes."""
    rules = choose_rules(problem, subject.conditions, options)
    report = annotate(judge(subject, rules, read_waivers(options)), problem, options, notes)
    if explain and (report.failed or report.faults):
        from refimpl.causes import FEW, find_causes

        report = replace(report, explanations=find_causes(subject, report))
        if not report.explanations and not report.faults and report.checked < FEW:
            note = (
                "There are too few values to tell the cause. refimpl explain --follow-up SET "
                "writes more inputs to try."
            )
            report = replace(report, notes=(*report.notes, note))
    return report


def annotate(report: Report, problem: Problem, options: Options, notes: Sequence[str]) -> Report:
    """Add the model, and whatever a reader needs in order not to misread the verdict."""
    notes = [*problem.notes, *notes, *report.notes]
    op = problem.op
    if "bits" in report.rules and _has_library_tail(problem):
        notes.append(
            f"The tail of each row is the C library's {op.name}f, not {problem.model_name}'s, so "
            "those elements are unjudged under bits."
        )
    if "bits" in report.rules and problem.model and problem.model.borrows_builtins(op):
        notes.append(
            f"Model {problem.model_name} takes {op.name} from the driver; here it has the "
            f"{problem.setting.builtins} built-ins, so a legal driver may differ."
        )
    if (device := report.conditions.device) is not None and device.api == "interp":
        notes += controls_note(device.float_controls)
    elif device is not None and device.kernel and problem.call.converts and problem.compute is F16:
        notes += _doubt_about_halves(device)
    notes += _advice_on_rules(report, rules_named="rule" in options)
    if not report.checked:
        notes.append("No element could be judged, and with nothing judged nothing passes.")
    notes += [
        f"The waiver for {waiver.op} on {waiver.device} in {waiver.range} matches no failure."
        for waiver, count in report.waivers
        if not count
    ]
    model = None
    if problem.model_name is not None:
        setting = problem.setting
        model = {"name": problem.model_name, **setting.arithmetic.settings()}
        model["builtins"] = setting.builtins
    return replace(report, notes=tuple(dict.fromkeys(notes)), model=model, as_text=render_report)


def _doubt_about_halves(device: DeviceInfo) -> list[str]:
    """Only the interpreter, or the harness's own kernel, can be made to compute in f16."""
    if device.relaxed_precision:
        return [
            "This driver may have computed the mediump steps in f32, whatever --compute says. To "
            "see them in f16, use --device interp."
        ]
    if device.api == "vulkan" or not device.kernel.lower().endswith((".c", ".cl", ".so")):
        return []
    return [
        f"--compute f16 does not change {device.kernel}, and this device cannot tell whether it "
        "computes in f16."
    ]


def _advice_on_rules(report: Report, *, rules_named: bool) -> Iterator[str]:
    """Where another rule may be the one that was meant."""
    conditions, bits = report.conditions, report.rules.get("bits")
    on_driver = conditions.device is not None and conditions.device.api in ("opencl", "vulkan")
    if report.failed and not rules_named and on_driver and "ulp:4" in report.rules:
        yield "ulp:4 is the default budget, not the driver's obligation; choose one with --rule."
    if bits is None or not bits.failed or not conditions.storage.is_float:
        return
    if conditions.op.is_boolean and not rules_named and (legal := api_rule(conditions)):
        yield (
            "bits makes no allowance for a driver that may flush subnormals or ignore NaN; for "
            f"what is legal, use --rule {legal}."
        )
    if conditions.allow_flush:
        yield (
            "--allow-flush has no effect on the rule bits. To accept flushing, judge by "
            f"--rule {default_budget(conditions)} instead, with --allow-flush."
        )


def _has_library_tail(problem: Problem) -> bool:
    if problem.model is None:
        return False
    row = problem.layout.row
    unclaimed = problem.model.unclaimed(problem.call, Span(row - 1, 1, row))
    return unclaimed is not None and bool(unclaimed.any())
