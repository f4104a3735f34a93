"""Running a kernel on a device and judging what it returns."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

from refimpl.api.options import Options, RunOptions, given, listed, make_job
from refimpl.api.problem import Problem, adjusted, from_target, is_path, names_an_op
from refimpl.api.sidecar import save_run, shown_faults
from refimpl.api.tails import examine_tail
from refimpl.api.verdicts import (
    choose_rules,
    make_conditions,
    make_subject,
    reach_verdict,
    read_waivers,
)
from refimpl.errors import DeviceError, InputError
from refimpl.files import PathLike, resolved
from refimpl.harness import list_devices, open_device
from refimpl.harness.base import Device, Job, Program
from refimpl.judge import Report, get_rule
from refimpl.judge.results import Summary
from refimpl.ops import OPS
from refimpl.outcome import DeviceInfo
from refimpl.vectors.dumps import check_writable
from refimpl.vectors.manifest import refuse_member
from refimpl.vectors.sets import VectorSet

Target = str | int | VectorSet | PathLike


def devices() -> list[str]:
    """A `device=` name for each usable OpenCL and Vulkan device on this machine."""
    return [
        f"{info.api}:{info.name}"
        for info in list_devices().usable
        if info.api in ("opencl", "vulkan")
    ]


def run(
    target: Target,
    /,
    *,
    device: str,
    output: PathLike | None = None,
    explain: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """Run a kernel on a set's or an op's inputs, and judge it.

    The kernel is the harness's own for the op, unless `kernel` or `expr` is given. `output` saves
    what came back whatever the verdict, with the device's properties beside it.
    """
    chosen = _validated(options)
    problem = from_target(target, chosen)
    if output is not None:
        check_writable(output)
        _keep_sources(output, chosen)
    with closing(open_device(device)) as opened:
        return _run(opened, problem, chosen, output, explain)


def run_many(
    targets: Iterable[Target] | None = None,
    /,
    *,
    device: str,
    explain: bool = False,
    **options: Unpack[RunOptions],
) -> Summary:
    """`run` for several sets or ops. With none, it takes every op that the options apply to."""
    chosen = _validated(options)
    everything = targets is None
    if isinstance(targets, str):
        raise InputError(f"run_many takes a list of ops or sets, such as [{targets!r}]")
    wanted = list(OPS if targets is None else targets)
    if not everything:
        # A misspelt last name should not cost the runs before it.
        for target in wanted:
            from_target(target, {**chosen, "count": 1} if _is_plain(target, chosen) else chosen)
    reports, errors, skipped = [], {}, {}
    with closing(open_device(device)) as opened:
        for target in wanted:
            try:
                reports.append(_run(opened, from_target(target, chosen), chosen, None, explain))
            except DeviceError as error:
                errors[str(target)] = error
            except InputError as error:
                if not everything:
                    raise
                skipped[str(target)] = error
    if not reports and (problems := {**errors, **skipped}):
        raise next(iter(problems.values()))
    return Summary(tuple(reports), errors, {name: str(why) for name, why in skipped.items()})


def described(program: Program, job: Job) -> DeviceInfo:
    """The device's properties, with all of the job that a later `diff` needs."""
    compute = program.info.compute if job.compute is job.storage else job.compute.name
    return replace(program.info, interface=job.interface, compute=compute)


def _is_plain(target: Target, options: Options) -> bool:
    return names_an_op(target, options) and not {"inputs", "layout"} & options.keys()


def _validated(options: Any) -> Options:
    """The given options, having refused what can be refused before a driver starts."""
    chosen = given(options, RunOptions)
    for name in listed(chosen.get("rule", ())):
        get_rule(name)
    read_waivers(chosen)
    return chosen


def _keep_sources(output: PathLike, options: Options) -> None:
    sources = [each for each in listed(options.get("inputs")) if is_path(each)]
    sources += [options["kernel"]] if "kernel" in options else []
    refuse_member(output)
    if resolved(output) in map(resolved, sources):
        raise InputError(f"{output} is one of this run's own inputs; save the outputs elsewhere")


def _run(
    device: Device, problem: Problem, options: Options, output: PathLike | None, explain: bool
) -> Report:
    problem, layout = replace(problem, call=problem.call.on_a_device()), problem.layout
    job = make_job(options, problem.call, problem.setting)
    with closing(device.build(job)) as program:
        # A rule that does not apply is refused before anything is run or written.
        choose_rules(problem, make_conditions(problem, described(program, job), options), options)
        if program.covers_padding:
            problem = replace(problem, layout=adjusted(layout, {"padding": "ignore", **options}))
        outcome = program.run(problem.inputs, layout)
        info = described(program, job)  # again: a run adds its interface's macros
        record = examine_tail(program, job, problem, outcome, options)
    record = replace(record, device=info)
    if output is not None:
        save_run(output, outcome.output.reshape(layout.shape if layout.is_dense else -1), record)
    outcome = replace(outcome, faults=shown_faults(record, problem, options))
    subject = make_subject(problem, outcome, info, options)
    return reach_verdict(problem, subject, options, notes=record.notes, explain=explain)
