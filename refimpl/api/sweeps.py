"""Every input through a device or a model, and the merging of a sweep's shards."""

import contextlib
import numbers
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from refimpl.api.options import (
    KernelOptions,
    ModelOptions,
    Options,
    RuleOptions,
    given,
    listed,
    make_call,
    make_job,
    make_setting,
)
from refimpl.api.problem import Problem, choose, is_path, refuse, source_of_bits
from refimpl.api.sweep_reports import coverage_of, report_of, settings_of
from refimpl.api.verdicts import choose_rules, make_conditions, read_waivers
from refimpl.arithmetic import BLOCK
from refimpl.errors import DeviceError, InputError, true_or_false, whole_number
from refimpl.files import PathLike
from refimpl.formats import F32, F64, Format
from refimpl.judge import Report, get_rule
from refimpl.judge.waivers import InputRange, parse_range
from refimpl.layout import Layout
from refimpl.ops import Call
from refimpl.sweeping import checkpoint as files
from refimpl.sweeping.checkpoint import State
from refimpl.sweeping.coverage import Coverage, runs_of, size_of
from refimpl.sweeping.engine import Run, merge_states, shares_device, worker_errors
from refimpl.sweeping.plain import Terms
from refimpl.sweeping.pool import Inline, Pool, can_travel, core_count, dask_executor
from refimpl.sweeping.programs import release
from refimpl.sweeping.work import Kernel, Work, identify, probe_tail

_F64_SAMPLES = 1 << 20  # each takes MPFR
_PAIR_SAMPLES = 1 << 24
_MOST_SAMPLES = 1 << 34
_MOST_JOBS = 1024


class SweepOptions(ModelOptions, RuleOptions, KernelOptions, total=False):
    pass


def sweep(
    op: str | int,
    /,
    *,
    device: str | None = None,
    range: str | tuple[float, float] | None = None,
    samples: int | None = None,
    seed: int | None = None,
    digests: bool = False,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    shard: str | tuple[int, int] | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Unpack[SweepOptions],
) -> Report:
    """Judge a device, or else a model, on every input, or on every one in `range` ("LO:HI").

    f64 and two-input ops are sampled instead. `checkpoint` is a file that `resume` continues from,
    and that a `shard` ("I/N", from 1) leaves for `merge_sweeps`; a shard's own report never passes.
    If it is a folder, the file is named after the settings and removed at the end. The work goes to
    `jobs` processes (by default one a core), to `executor`, or to the Dask `scheduler`.
    `progress(done, total)` is called in this thread with counts of inputs.
    """
    chosen = given(options, SweepOptions)
    resume, digests = true_or_false("resume", resume), true_or_false("digests", digests)
    problem = _problem(op, device, chosen)
    coverage = _coverage(problem.call, range, samples, seed, digests)
    part = _shard(shard)
    waivers = read_waivers(chosen)
    _check_checkpoint(checkpoint, resume, part)
    kernel = _kernel(problem, device, chosen)
    workers = _workers(jobs, executor, scheduler, -(-len(coverage.units) // part[1]))

    with contextlib.ExitStack() as stack:
        if kernel is not None:
            stack.callback(release, kernel.sweep)
        is_own = executor is None and scheduler is None
        if executor is None:
            executor = stack.enter_context(_executor(scheduler, workers, problem))
        feeds = is_own and shares_device(kernel, coverage)
        identity, info = None, None
        if kernel is not None:
            with worker_errors():
                identity = (Inline() if feeds else executor).submit(identify, kernel).result()
            compute = problem.compute.name if problem.call.converts else identity.info.compute
            info = replace(identity.info, compute=compute)
        conditions = make_conditions(problem, info, chosen)
        work = Work(
            coverage=coverage,
            terms=Terms(
                conditions,
                choose_rules(problem, conditions, chosen),
                [waiver for waiver in waivers if waiver.applies(conditions)],
            ),
            setting=problem.setting,
            model=problem.model,
            kernel=kernel,
            identity=identity,
        )
        state = State(settings_of(work, rules_named="rule" in chosen), part)
        path, is_temporary = _checkpoint_file(checkpoint, state)
        if resume:
            state = _resumed(path, is_temporary, state, coverage)
        elif is_temporary and len(coverage.units) == 1:
            path = None
        if kernel is not None and kernel.job.kernel is not None and part[0] == 1 and not resume:
            with worker_errors():
                probing = (Inline() if feeds else executor).submit(probe_tail, work)
                state.findings.merge(probing.result())
        run = Run(work, state, path, progress)
        with _saying_how_far(run, path):
            run.finish(executor, feeding=workers if feeds else 0)
    if path is not None and is_temporary:
        path.unlink(missing_ok=True)
    return report_of(state, coverage)


def merge_sweeps(paths: Iterable[PathLike], /) -> Report:
    """The report of a whole sweep, from the checkpoint of each of its shards."""
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    states = [(path, files.load(path)) for path in several]
    if not states:
        raise InputError("there is nothing to merge; give each shard's checkpoint")
    coverage = coverage_of(states[0][1].settings)
    return report_of(merge_states(states, coverage.units), coverage)


def _problem(name: str | int, device: str | None, options: Options) -> Problem:
    op, model, fmt = choose(name, options)
    call, setting = make_call(options, op, fmt or F32), make_setting(options)
    if device is None:
        refuse(
            options, tuple(sorted(KernelOptions.__optional_keys__)), "needs a --device to run on"
        )
        if model is None:
            raise InputError("there is nothing to sweep; name a --device, or a --model")
    if model is not None:
        model.require(call)
    for rule in listed(options.get("rule", ())):
        get_rule(rule)
    return Problem(
        call=call if device is None else call.on_a_device(),
        setting=setting,
        layout=Layout([BLOCK]),
        inputs=(),
        model=source_of_bits(model, call, setting),
        model_name=model.name if model else None,
        wants_bits=device is not None and model is not None and not model.borrows_builtins(op),
    )


def _kernel(problem: Problem, device: str | None, options: Options) -> Kernel | None:
    if device is None:
        return None
    if not isinstance(device, str):
        raise InputError(f"a device is named by a string such as 'opencl:portable', not {device!r}")
    job = make_job(options, problem.call, problem.setting)
    # A worker may have another working folder.
    job = replace(job, kernel=job.kernel and job.kernel.absolute())
    return Kernel(secrets.token_hex(8), device, job)


def _coverage(call: Call, inputs: object, samples: object, seed: object, digests: bool) -> Coverage:
    op, fmt = call.op, call.storage
    held = None if inputs is None else _range(inputs, fmt)
    count = None if samples is None else whole_number("samples", samples, 1, _MOST_SAMPLES)
    if count is None and (op.arity == 2 or fmt is F64):
        count = _PAIR_SAMPLES if op.arity == 2 else _F64_SAMPLES
    if op.arity == 1 and count is not None and count >= size_of(runs_of(held, fmt)):
        count = None
    start = 0 if seed is None else whole_number("seed", seed, 0, (1 << 64) - 1)
    coverage = Coverage(
        call=call,
        inputs=held,
        samples=count,
        seed=start if count else 0,
        digests=digests,
    )
    if digests:
        coverage.check_digests()
    return coverage


def _range(inputs: object, fmt: Format) -> InputRange:
    if isinstance(inputs, str):
        return parse_range(inputs, fmt)
    ends = listed(inputs)
    if len(ends) != 2 or not all(isinstance(end, numbers.Real) for end in ends):
        raise InputError(f"range is 'LO:HI' or a pair of values, not {inputs!r}")
    words = (str(end) if isinstance(end, numbers.Integral) else float(end).hex() for end in ends)
    return parse_range(":".join(words), fmt)


def _shard(shard: object) -> tuple[int, int]:
    if shard is None:
        return 1, 1
    text = shard if isinstance(shard, str) else "/".join(map(str, listed(shard)))
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"cannot read the shard {text!r}; write I/N with I from 1 to N, as in 1/4")
    return int(match[1]), int(match[2])


def _workers(jobs: object, executor: object, scheduler: object, units: int) -> int:
    if sum(each is not None for each in (jobs, executor, scheduler)) > 1:
        raise InputError("give just one of jobs, executor and scheduler")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    return min(core_count() if jobs is None else whole_number("jobs", jobs, 1, _MOST_JOBS), units)


def _executor(
    scheduler: str | None, workers: int, problem: Problem
) -> contextlib.AbstractContextManager[Executor]:
    if scheduler is not None:
        return dask_executor(scheduler)
    if workers == 1:
        return Inline()
    return Pool(workers) if can_travel((problem.op, problem.model)) else ThreadPoolExecutor(workers)


def _check_checkpoint(checkpoint: PathLike | None, resume: bool, shard: tuple[int, int]) -> None:
    """Refuse what can be refused before a driver starts."""
    if checkpoint is not None and not is_path(checkpoint):
        raise InputError(f"checkpoint is the path of a file, not {checkpoint!r}")
    is_file = checkpoint is not None and not os.path.isdir(checkpoint)  # noqa: PTH112
    if shard[1] > 1 and not is_file:
        raise InputError("a shard needs --checkpoint FILE, which is what the merge reads")
    if resume and checkpoint is None:
        raise InputError("resume needs the checkpoint to continue from")
    if checkpoint is not None and is_file and os.path.lexists(checkpoint) and not resume:
        raise InputError(f"{checkpoint} exists; pass --resume to continue from it, or remove it")


def _checkpoint_file(checkpoint: PathLike | None, state: State) -> tuple[Path | None, bool]:
    """The file, and whether it is to be removed at the end."""
    if checkpoint is None:
        return None, False
    if os.path.isdir(checkpoint):  # noqa: PTH112
        digest = files.fingerprint(files.identifying(state.settings))
        name = f"{state.settings['op']}-{digest[:16]}.json"
        return Path(checkpoint, name), True
    return Path(checkpoint), False


def _resumed(path: Path | None, is_temporary: bool, fresh: State, coverage: Coverage) -> State:
    assert path is not None
    if is_temporary and not path.exists():
        raise InputError(
            f"{path.parent} has no checkpoint of a sweep with these settings; repeat the "
            "interrupted command exactly, or leave out --resume to start afresh"
        )
    state = files.load(path)
    ours, theirs = (
        {**files.identifying(each.settings), "shard": list(each.shard)} for each in (fresh, state)
    )
    if how := files.differences(ours, theirs):
        raise InputError(f"cannot resume from {path}, which has other settings: its {how}")
    files.check_counts(state, coverage.units, path)
    return replace(state, settings=fresh.settings)


@contextlib.contextmanager
def _saying_how_far(run: Run, path: Path | None) -> Iterator[None]:
    def how_far() -> str:
        advice = "" if path is None else f"; --resume continues from {path}"
        failed = f" ({run.failed:,} failed)" if run.failed else ""
        return f"after {run.done:,} of {run.total:,} inputs{failed}, so there is no verdict{advice}"

    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"interrupted {how_far()}") from None
    except DeviceError as error:
        raise DeviceError(f"{error}\nThe sweep stopped {how_far()}", error.kind) from error
