"""Running a kernel on a device and judging what it returns."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar, Unpack, overload

from refimpl.api.choices import Choices
from refimpl.api.diff import source_of, with_causes
from refimpl.api.operands import is_path
from refimpl.api.options import RunOptions, parse
from refimpl.api.sidecar import save_run
from refimpl.api.suite_file import is_suite
from refimpl.api.suite_keys import files_of
from refimpl.api.suite_plan import SuitePlan, plan_suite
from refimpl.api.tail_launches import examine_tail
from refimpl.api.targets import Problem, Target, from_target, names_an_op
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import DeviceError, InputError, RefimplError, deliberate, unknown
from refimpl.files import PathLike, resolved
from refimpl.float_mode import in_default_mode
from refimpl.harness import Device, list_devices, open_device
from refimpl.harness.devices.python.program import advice_on
from refimpl.judge import Report, judge
from refimpl.judge.results import CheckResult, SuiteResult, Summary
from refimpl.judge.tails import body_notes
from refimpl.ops import OPS
from refimpl.vectors.dumps.reading import check_writable
from refimpl.vectors.manifest import refuse_member

Progress = Callable[[int, int], object]
_Item = TypeVar("_Item")


@in_default_mode
def devices() -> list[str]:
    """A `device=` name for each usable OpenCL, Vulkan and CUDA device on this machine."""
    usable = list_devices().usable
    return [f"{info.api}:{info.name}" for info in usable if DEVICE_KINDS[info.api].is_driver]


@overload
def run(  # type: ignore[overload-overlap]  # a suite's path is text too
    target: Target,
    /,
    *,
    device: str,
    output: PathLike | None = None,
    explain: bool = False,
    **options: Unpack[RunOptions],
) -> Report: ...


@overload
def run(
    target: PathLike,
    /,
    *,
    device: str | None = None,
    output: PathLike | None = None,
    explain: bool = False,
    only: str | Sequence[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> SuiteResult: ...


@in_default_mode
def run(
    target: Target,
    /,
    *,
    device: str | None = None,
    output: PathLike | None = None,
    explain: bool = False,
    only: str | Sequence[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Report | SuiteResult:
    """Run a kernel on a set's or an op's inputs, and judge it. Or run a suite, FILE.toml.

    The kernel is refimpl's own for the op, unless `kernel` or `expr` is given. `output` saves
    what came back whatever the verdict, with the device's properties beside it. With `explain`, a
    failing report names the likeliest causes.

    A suite needs no `device`, and any option that is given overrides the file's. `only` picks its
    checks by name or by glob, and `progress(done, total)` is called with counts of checks.
    """
    if is_suite(target):
        for name in options.keys() - RunOptions.__annotations__:
            raise unknown("argument", name, sorted(RunOptions.__annotations__))
        plan = plan_suite(target, {**options, "device": device, "output": output}, only)
        return plan.result(list(run_checks(plan, explain, progress)))
    choices = parse(options, RunOptions)
    if only is not None or progress is not None:
        raise InputError(f"only and progress are for a suite, FILE.toml, and not for {target}")
    if device is None:
        raise InputError("run needs device=, such as 'opencl', unless it is given a suite")
    problem = from_target(target, choices)
    if output is not None:
        _check_output(output, [*problem.given.sources, *files_of("kernel", choices.kernel.kernel)])
    with closing(open_device(device)) as opened:
        return _run(opened, problem, choices, output, explain)


def run_checks(
    plan: SuitePlan, explain: bool, progress: Progress | None
) -> Generator[CheckResult, None, None]:
    """A check that cannot be run is given with its error, and the others go on."""
    opened: dict[str, Device] = {}
    absent: dict[str, RefimplError] = {}
    try:
        for check in _counted(plan.checks, progress):
            name, report, error = check.device.lower(), None, None
            try:
                if name in absent:
                    raise absent[name]
                if name not in opened:
                    opened[name] = open_device(check.device)
                explains = explain if check.explain is None else check.explain
                report = _run(opened[name], check.problem(), check.choices, check.output, explains)
            except Exception as raised:
                error = deliberate(raised)
                if name not in opened:
                    absent[name] = error
            if report is not None and report.faults:
                opened.pop(name).close()  # its driver's memory may be damaged too
            yield CheckResult(check.name, check.device, report, error)
    finally:
        for device in opened.values():
            device.close()


def _counted(items: Sequence[_Item], progress: Progress | None) -> Iterator[_Item]:
    for done in range(len(items) + 1):
        if progress is not None:
            progress(done, len(items))
        yield from items[done : done + 1]


@in_default_mode
def run_many(
    targets: Iterable[Target] | None = None,
    /,
    *,
    device: str,
    explain: bool = False,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Summary:
    """`run` for several sets or ops. With none, it takes every op that the options apply to.

    `progress(done, total)` is called with counts of targets.
    """
    choices = parse(options, RunOptions)
    everything = targets is None
    if isinstance(targets, str):
        raise InputError(f"run_many takes a list of ops or sets, such as [{targets!r}]")
    wanted = list(OPS if targets is None else targets)
    # A misspelt last name should not cost the runs before it.
    for target in () if everything else wanted:
        if is_suite(target):
            raise InputError(f"{target} is a suite, which is run by itself")
        if choices.inputs.inputs is None and names_an_op(target, choices.model):
            choices.model.call(*choices.model.resolve(target))
        else:
            from_target(target, choices)
    reports, errors, skipped = [], {}, {}
    with closing(open_device(device)) as opened:
        for target in _counted(wanted, progress):
            try:
                reports.append(_run(opened, from_target(target, choices), choices, None, explain))
            except DeviceError as error:
                errors[str(target)] = error
            except InputError as error:
                if not everything:
                    raise
                skipped[str(target)] = error
    if not reports and (problems := {**errors, **skipped}):
        raise next(iter(problems.values()))
    return Summary(tuple(reports), errors, {name: str(why) for name, why in skipped.items()})


def _check_output(output: PathLike, sources: Iterable[object]) -> None:
    check_writable(output)
    refuse_member(output)
    if any(is_path(each) and resolved(each) == resolved(output) for each in sources):
        raise InputError(f"{output} is one of this run's own inputs; save the outputs elsewhere")


def _run(
    device: Device, problem: Problem, choices: Choices, output: PathLike | None, explain: bool
) -> Report:
    problem = replace(problem, call=problem.call.on_a_device())
    job = choices.job(problem.call, problem.reference.setting)
    with closing(device.build(job)) as program:
        layout = program.adjusted(problem.layout)
        problem, info = replace(problem, layout=layout), program.describe(layout)
        # A rule that does not apply is refused before anything is run or written.
        source = source_of(problem, choices, info, program)
        terms = problem.terms(
            source.with_conformant(choices.rules) if source else choices.rules, info
        )
        if program.covers_padding and choices.inputs.padding is None:
            problem = replace(problem, layout=replace(layout, padding="ignore"))
        outcome = program.run(problem.inputs, layout)
        record = replace(examine_tail(program, problem, outcome, choices.inputs), device=info)
    if output is not None:
        save_run(output, outcome.output.reshape(layout.shape if layout.is_dense else -1), record)
    subject = record.shown_in(problem.subject(terms, outcome))
    report = judge(subject, [*problem.given.notes, *record.notes, *body_notes(record.tails, terms)])
    notes = program.notes_on(layout, passed=report.passed)
    report = replace(report, notes=(*report.notes, *notes))
    report = source.after_conformant(subject, report) if source else report
    report = with_causes(problem, choices, subject, report, program) if explain else report
    if report.passed or not (advice := advice_on(program)):
        return report
    is_copy = any(each.kind == "never-written" for each in report.explanations or ())
    if is_copy and not (layout.in_place or report.faults):
        report = replace(report, explanations=None)  # a clip that has no bounds is a copy too
    return replace(report, notes=(advice, *report.notes))
