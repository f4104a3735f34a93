"""Judging outputs that came from elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from refimpl.api.choices import Choices
from refimpl.api.misreading import doubted_outputs, misreading, refuse_inputs_as_outputs
from refimpl.api.operands import is_path, read_values
from refimpl.api.options import CheckOptions, parse
from refimpl.api.sidecar import RunRecord, read_sidecar
from refimpl.api.targets import Problem, from_recorded, from_set
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.formats import Accepts, get_format
from refimpl.judge import Report, Subject, judge
from refimpl.judge.pairing import pair
from refimpl.judge.report import fails_rule_bits
from refimpl.judge.results import Pair
from refimpl.outcome import DeviceInfo, Outcome
from refimpl.vectors.dumps.hints import wrong_length
from refimpl.vectors.sets import VectorSet

if TYPE_CHECKING:
    from refimpl.api.asking_source import AskedSource
    from refimpl.causes.hypotheses.own_kernel import Way
    from refimpl.harness import Program


@in_default_mode
def compare(
    op: str | int,
    inputs: Any,
    output: Any,
    /,
    *,
    explain: bool = False,
    **options: Unpack[CheckOptions],
) -> Report:
    """Judge `output` as `op` of `inputs`, which is a tuple for a two-input op.

    Each is an array, a list or the path of a dump. With `explain`, a failing report also names
    the likeliest causes.
    """
    choices = parse(options, CheckOptions)
    problem = _for_verdict(from_recorded(op, inputs, choices), choices)
    return judged(problem, output, choices, explain=explain)[1]


@in_default_mode
def diff(
    vectors: VectorSet | PathLike,
    output: Any,
    /,
    *,
    explain: bool = False,
    **options: Unpack[CheckOptions],
) -> Report:
    """Judge what a device returned for a set: its whole output buffer, as an array or a dump.

    If the set holds a kernel's own goldens, `kernel` or `expr` names that kernel again. With
    `explain`, it is then tried under other settings where its bits differ. The rule "conformant"
    needs `kernel` too.
    """
    choices = parse(options, CheckOptions)
    problem = _for_verdict(from_set(vectors, choices), choices)
    return judged(problem, output, choices, explain=explain)[1]


@in_default_mode
def diff_pair(
    target: Any,
    first: Any,
    second: Any,
    /,
    *,
    inputs: Any = None,
    explain: bool = False,
    **options: Unpack[CheckOptions],
) -> Pair:
    """Judge two outputs against the truth, and sort their differences into noise and faults.

    `target` is a set, or an op if `inputs` are given.
    """
    choices = parse(options, CheckOptions)
    problem = (
        from_set(target, choices) if inputs is None else from_recorded(target, inputs, choices)
    )
    problem = _for_verdict(problem, choices)
    return pair(
        judged(problem, first, choices, explain=explain),
        judged(problem, second, choices, explain=explain, number=1),
    )


def judged(
    problem: Problem, output: Any, choices: Choices, *, explain: bool = False, number: int = 0
) -> tuple[Subject, Report]:
    """Read the `number`th output and judge it."""
    accepts: Accepts = "truths" if problem.call.op.is_boolean else "patterns"
    dump = read_values(
        output, problem.call.output, choices.reading, "output", number, accepts=accepts
    )
    refuse_inputs_as_outputs(problem.given, output, dump, choices.reading)
    name = output if is_path(output) else "the output"
    run = read_sidecar(output) if is_path(output) else RunRecord()
    if run.device is not None and run.device.compute and not problem.call.converts:
        compute = get_format(run.device.compute)
        problem = replace(problem, call=problem.call.computed_in(compute))

    def whole(values: Array) -> Array:
        return _whole_buffer(values, problem, name, may_be_flat=is_path(output))

    outcome = Outcome(whole(dump.values))
    source = source_of(problem, choices, run.device) if choices.kernel.has_source else None
    rules = source.with_conformant(choices.rules) if source else choices.rules
    recorded = run.shown_in(problem.subject(problem.terms(rules, run.device), outcome))

    def within(ends: tuple[Array, Array] | None, *notes: str) -> tuple[Subject, Report]:
        subject = replace(recorded, bounds=ends and (whole(ends[0]), whole(ends[1])))
        report = judge(subject, [*problem.given.notes, *dump.notes, *run.notes, *notes])
        return subject, source.after_conformant(subject, report) if source else report

    subject, report = within(dump.bounds)
    if report.failed and run.device is None:
        hint = misreading(subject, problem.given, dump, choices.reading)
        if hint and is_path(output):
            raise InputError(f"{name}: {hint}")
        if hint:
            return subject, replace(report, notes=(*report.notes, hint))
    if dump.doubt is not None:
        if not report.failed:
            return subject, report
        note = f"{name}: its decimals may have been cut, so only certain failures are counted."
        lenient = within(doubted_outputs(problem, dump.doubt), note)
        subject, report = (subject, report) if lenient[1].failed == report.failed else lenient
    return subject, with_causes(problem, choices, subject, report) if explain else report


def _wants_conformant(choices: Choices) -> bool:
    return any(rule.name == "conformant" for rule in choices.rules.rule)


def source_of(
    problem: Problem, choices: Choices, device: DeviceInfo | None, program: "Program | None" = None
) -> "AskedSource | None":
    """The kernel's source, if the rule `conformant` needs it."""
    if not _wants_conformant(choices):
        return None
    from refimpl.api.asking_source import AskedSource

    return AskedSource(problem, choices, device, program)


def with_lines(
    problem: Problem,
    choices: Choices,
    subject: Subject,
    report: Report,
    program: "Program | None" = None,
) -> Report:
    """With the lines at fault, if there are failures and the user gave the kernel's source."""
    if not (report.failed and choices.kernel.has_source):
        return report
    from refimpl.api.asking_source import AskedSource

    return AskedSource(problem, choices, subject.conditions.device, program).with_lines(
        subject, report
    )


def _for_verdict(problem: Problem, choices: Choices) -> Problem:
    if problem.source_sha256 is None and not _wants_conformant(choices):
        choices.kernel.refuse(
            "goes only with a set that was generated from a kernel, or with the rule conformant. "
            "To try a kernel against any dump, use explain"
        )
    check_kernel(problem, choices)
    return problem


def check_kernel(problem: Problem, choices: Choices) -> None:
    """One that cannot be used is refused, even if there turns out to be nothing to explain."""
    if not choices.kernel.has_source:
        choices.kernel.refuse("needs a kernel to apply to")
        return
    from refimpl.api.own_kernel import given_kernel

    given_kernel(problem, choices)


def with_causes(
    problem: Problem,
    choices: Choices,
    subject: Subject,
    report: Report,
    program: "Program | None" = None,
) -> Report:
    """A failing report, with its likeliest causes."""
    if not (report.failed or report.faults):
        return report
    from refimpl.causes.fitting import FEW
    from refimpl.causes.search import with_likeliest_causes

    ways: Sequence[Way] = ()
    # Under any other rule, that the outputs are the kernel's own is no cause of failures.
    if problem.reference.is_a_kernel and fails_rule_bits(report):
        from refimpl.api.own_kernel import ways_to_try

        ways, notes = ways_to_try(problem, choices, subject)
        report = replace(report, notes=(*report.notes, *notes))
    report = with_likeliest_causes(subject, report, ways)
    report = with_lines(problem, choices, subject, report, program)
    if report.explanations or report.faults or report.checked >= FEW:
        return report
    note = (
        "There are too few values to tell the cause. refimpl explain --follow-up SET writes more "
        "inputs to try."
    )
    return replace(report, notes=(*report.notes, note))


def _whole_buffer(values: Array, problem: Problem, name: Any, *, may_be_flat: bool) -> Array:
    layout, fmt = problem.layout, problem.call.output
    shape = values.shape or (1,)
    if (
        not layout.is_dense
        and shape == layout.shape
        and (len(shape) > 1 or layout.padding == "ignore")
    ):
        # A tensor has no padding to look at.
        return layout.embed(values, fmt)
    if values.size != layout.size:
        if values.size == layout.count:
            raise InputError(
                f"{name} holds just the {layout.count:,} elements, but the whole buffer of "
                f"{layout.size:,} is needed, padding included"
            )
        raise wrong_length(name, values.size, layout.size, fmt)
    flat = len(shape) == 1 or (may_be_flat and len(layout.shape) == 1 and max(shape) == values.size)
    if shape != layout.shape and not (
        flat and (may_be_flat or problem.expected is not None or not layout.is_dense)
    ):
        raise InputError(f"{name} has shape {shape}, but the inputs have shape {layout.shape}")
    return values.reshape(-1)
