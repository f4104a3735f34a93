"""Naming the code, or the fault, behind some outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from refimpl.api.diff import check_kernel, judged, with_lines
from refimpl.api.options import CheckOptions, parse
from refimpl.api.targets import Target, from_recorded, from_set
from refimpl.bits import Array
from refimpl.causes.fitting import FEW
from refimpl.causes.follow_up import separating_inputs, surrounding_inputs
from refimpl.causes.search import explanations, search
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.judge import Report, default_rule
from refimpl.models import MODELS, Setting
from refimpl.vectors.sets import build_set

if TYPE_CHECKING:
    from refimpl.causes.hypotheses.own_kernel import Way

_MOST = 1 << 20  # elements; of more, a sample is explained
_TOO_FEW = "There are too few values to tell the cause."


@in_default_mode
def explain(
    target: Target,
    /,
    *data: Any,
    follow_up: PathLike | None = None,
    force: bool = False,
    **options: Unpack[CheckOptions],
) -> Report:
    """Judge `explain(op, inputs, output)` or `explain(set, output)`, and say what fits the outputs.

    Whether they pass or fail, the report's `explanations` are best first, and empty if nothing
    fits. If the best leave a choice, or the failures are unexplained, `follow_up` is written as a
    small set that would tell more; only `force` replaces a set that is there.

    `kernel` or `expr` is the code that gave the outputs, to be tried under every setting, and
    for the line at fault.
    """
    choices = parse(options, CheckOptions)
    if len(data) == 2 and isinstance(target, str | int):
        problem = from_recorded(target, data[0], choices)
    elif len(data) == 1 and not isinstance(target, int):
        problem = from_set(target, choices)
    else:
        raise InputError("explain takes an op, its inputs and the output, or a set and the output")
    check_kernel(problem, choices)
    subject, report = judged(problem, data[-1], choices)
    ways: Sequence[Way] = ()
    if problem.reference.is_a_kernel or choices.kernel.has_source:
        from refimpl.api.own_kernel import ways_to_try

        ways, notes = ways_to_try(problem, choices, subject)
        report = replace(report, notes=(*report.notes, *notes))
    ranking, seen, notes = search(subject, report, _MOST, ways)
    notes = list(dict.fromkeys([*report.notes, *notes]))
    report = replace(report, explanations=explanations(ranking), notes=tuple(notes))
    report = with_lines(problem, choices, subject, report)
    unexplained = bool(report.failed) and not (ranking and ranking[0][0].leads)
    if unexplained and report.failed < FEW:
        advice = " --follow-up SET (follow_up=) writes more inputs to try." * (follow_up is None)
        report = replace(report, notes=(*report.notes, _TOO_FEW + advice))
    if follow_up is None:
        return report
    inputs: tuple[Array, ...] | None
    if unexplained:
        inputs, which = surrounding_inputs(seen), "around the failures and across the whole range"
    else:
        inputs = separating_inputs(ranking[0], seen) if ranking else None
        which = "that tell the best apart"
    if inputs is None:
        tied = bool(ranking) and len(ranking[0]) > 1
        why = "no input that was tried tells the best apart" if tied else "there is no tie"
        note = f"No follow-up set was written, because {why}."
    else:
        build_set(
            problem.call,
            MODELS["exact"],
            Setting(),
            rules=[default_rule(replace(subject.conditions, device=None))],
            inputs=inputs,
            range=choices.rules.range or problem.range,
            path=follow_up,
            force=force,
        )
        note = (
            f"Wrote the follow-up set {follow_up}: {inputs[0].size:,} inputs {which}. "
            "Run the kernel on it, and explain what comes back."
        )
    return replace(report, notes=(*report.notes, note))
