"""Judging outputs that came from elsewhere."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from refimpl.api.options import CheckOptions, Options, given
from refimpl.api.problem import Problem, from_recorded, from_set, is_path, read_values, with_compute
from refimpl.api.sidecar import read_sidecar
from refimpl.api.verdicts import make_subject, reach_verdict
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import get_format
from refimpl.judge import Report, Subject
from refimpl.outcome import Outcome
from refimpl.vectors.dumps import both_misread_hint, misread_hint, wrong_length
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
    fmt = problem.op.output_format(problem.storage)
    dump = read_values(output, fmt, options, is_input=False, number=number)
    name = output if is_path(output) else "the output"
    device, faults, notes = read_sidecar(output) if is_path(output) else (None, (), [])
    if device is not None and device.compute and problem.setting.compute is None:
        problem = with_compute(problem, get_format(device.compute))

    def whole(values: Array) -> Array:
        return _whole_buffer(values, problem, name, may_be_flat=is_path(output))

    bounds = dump.bounds and (whole(dump.bounds[0]), whole(dump.bounds[1]))
    outcome = Outcome(whole(dump.values), faults=faults)
    subject = make_subject(problem, outcome, device, options, bounds)
    report = reach_verdict(problem, subject, options, notes=[*dump.notes, *notes], explain=explain)
    if report.failed and device is None and bounds is None:
        _, block = next(subject.blocks(with_model=False))
        hint = misread_hint(block.output, block.nearest)
        is_raw = is_path(output) and Path(output).suffix.lower() in (".bin", ".raw")
        if is_raw and problem.expected is None and fmt.is_float:
            hint = hint or both_misread_hint(problem.op, block.inputs[0], block.output)
        if hint:
            if is_path(output):
                raise InputError(f"{name}: {hint}")
            report = replace(report, notes=(*report.notes, hint), explanations=None)
    return subject, report


def _whole_buffer(values: Array, problem: Problem, name: Any, *, may_be_flat: bool) -> Array:
    layout, fmt = problem.layout, problem.op.output_format(problem.storage)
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
