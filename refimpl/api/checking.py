"""Judging outputs that came from elsewhere."""

from dataclasses import replace
from typing import Any, Unpack

from refimpl.api.misreading import doubted_outputs, misreading, refuse_inputs_as_outputs
from refimpl.api.options import CheckOptions, Options, given
from refimpl.api.problem import Problem, from_recorded, from_set, is_path, read_values, with_compute
from refimpl.api.sidecar import RunRecord, read_sidecar, shown_faults
from refimpl.api.verdicts import make_subject, reach_verdict
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import get_format
from refimpl.judge import Report, Subject
from refimpl.outcome import Outcome
from refimpl.vectors.dumps import wrong_length
from refimpl.vectors.sets import VectorSet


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
    chosen = given(options, CheckOptions)
    return check(from_recorded(op, inputs, chosen), output, chosen, explain=explain)


def diff(
    vectors: VectorSet | PathLike,
    output: Any,
    /,
    *,
    explain: bool = False,
    **options: Unpack[CheckOptions],
) -> Report:
    """Judge what a device returned for a set: its whole output buffer, as an array or a dump."""
    chosen = given(options, CheckOptions)
    return check(from_set(vectors, chosen), output, chosen, explain=explain)


def check(problem: Problem, output: Any, options: Options, *, explain: bool = False) -> Report:
    return judged(problem, output, options, explain=explain)[1]


def judged(
    problem: Problem, output: Any, options: Options, *, explain: bool = False, number: int = 0
) -> tuple[Subject, Report]:
    """Read the `number`th output and judge it."""
    fmt = problem.output
    dump = read_values(output, fmt, options, is_input=False, number=number)
    refuse_inputs_as_outputs(problem, output, dump, options)
    name = output if is_path(output) else "the output"
    run = read_sidecar(output) if is_path(output) else RunRecord()
    device = run.device
    if device is not None and device.compute and not problem.call.converts:
        problem = with_compute(problem, get_format(device.compute))

    def whole(values: Array) -> Array:
        return _whole_buffer(values, problem, name, may_be_flat=is_path(output))

    outcome = Outcome(whole(dump.values), faults=shown_faults(run, problem, options))

    def within(
        ends: tuple[Array, Array] | None, *more: str, explain: bool = False
    ) -> tuple[Subject, Report]:
        bounds = ends and (whole(ends[0]), whole(ends[1]))
        subject = make_subject(problem, outcome, device, options, bounds)
        every = [*dump.notes, *run.notes, *more]
        return subject, reach_verdict(problem, subject, options, notes=every, explain=explain)

    subject, report = within(dump.bounds, explain=explain and dump.doubt is None)
    if not report.failed:
        return subject, report
    if device is None and (hint := misreading(problem, subject, output, dump, options)):
        if is_path(output):
            raise InputError(f"{name}: {hint}")
        return subject, replace(report, notes=(*report.notes, hint), explanations=None)
    if dump.doubt is None:
        return subject, report
    doubt = doubted_outputs(problem, dump.doubt)
    if within(doubt)[1].failed == report.failed:
        return within(dump.bounds, explain=explain)
    note = f"{name}: its decimals may have been cut, so only certain failures are counted."
    return within(doubt, note, explain=explain)


def _whole_buffer(values: Array, problem: Problem, name: Any, *, may_be_flat: bool) -> Array:
    layout, fmt = problem.layout, problem.output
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
