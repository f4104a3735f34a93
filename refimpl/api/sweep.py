"""Every input through a device or a model, and the merging of a sweep's shards."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from refimpl.api.operands import is_path
from refimpl.api.options import KernelOptions, ModelOptions, RuleOptions, listed, parse, range_text
from refimpl.api.targets import reference_for
from refimpl.bits import Array
from refimpl.device_kinds import kind_of
from refimpl.errors import InputError, RefimplError, true_or_false, whole_number
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.input_ranges import parse_range
from refimpl.judge import Report
from refimpl.judge.report import fails_rule_bits
from refimpl.models import MODELS
from refimpl.sweeping.checkpoint import Checkpointing, merge
from refimpl.sweeping.coverage import MOST_INPUTS, Coverage
from refimpl.sweeping.pool import core_count
from refimpl.sweeping.program_cache import SweptKernel
from refimpl.sweeping.report import report_of
from refimpl.sweeping.session import Workers, run_sweep
from refimpl.vectors.inputs import inputs_of

_MOST_JOBS = 1024
_TRIED = 1 << 14  # inputs on which a kernel that is the model is tried under other settings


class SweepOptions(ModelOptions, RuleOptions, KernelOptions, total=False):
    pass


@in_default_mode
def sweep(
    op: str | int,
    /,
    *,
    device: str | None = None,
    range: str | tuple[float, float] | None = None,
    samples: int | Literal["all"] | None = None,
    seed: int | None = None,
    in_place: bool = False,
    digests: bool = False,
    no_shortcuts: bool = False,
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

    Where there are too many, as in f64 or for pairs of f32, it takes `samples` of them instead. So
    does a comparison, unless `samples` is "all". With `in_place`, a kernel's first input and its
    output are one buffer. With `no_shortcuts`, every output goes to the full judge, which is slower
    but assumes nothing.

    `checkpoint` is a file that `resume` continues from, and that a `shard` ("I/N", from 1) leaves
    for `merge_sweeps`; a shard's own report never passes. If it is a folder, the file is named
    after the settings and removed at the end. The work goes to `jobs` processes (by default up to
    one a core), to `executor`, or to the Dask `scheduler`. `progress(done, total)` is called in
    this thread with counts of inputs.
    """
    choices = parse(options, SweepOptions)
    resume, digests = true_or_false("resume", resume), true_or_false("digests", digests)
    in_place = true_or_false("in_place", in_place)
    call = choices.model.call(*choices.model.resolve(op))
    reference, kernel = reference_for(call, choices.model), None
    if device is None:
        choices.kernel.refuse("needs a --device to run on")
        if in_place:
            raise InputError("in_place needs a --device to run on")
        if choices.model.model is None:
            raise InputError("there is nothing to sweep; name a --device, or a --model")
        choices.model.require_its_builtins()
        reference = replace(reference, wants_bits=False)  # it is under test
    else:
        kind_of(device)
        call = call.on_a_device()
        job = choices.job(call, reference.setting)
        # A worker may have another working folder.
        job = replace(job, kernel=job.kernel and job.kernel.absolute())
        kernel = SweptKernel(device, job, in_place)
    coverage = Coverage.choose(
        call,
        None if range is None else parse_range(range_text(range), call.storage),
        _samples(samples),
        0 if seed is None else whole_number("seed", seed, 0, (1 << 64) - 1),
        digests,
    )
    coverage = replace(coverage, no_shortcuts=true_or_false("no_shortcuts", no_shortcuts))
    if checkpoint is not None and not is_path(checkpoint):
        raise InputError(f"checkpoint is the path of a file, not {checkpoint!r}")
    saving = Checkpointing(checkpoint, resume, _shard(shard))
    workers = _workers(jobs, executor, scheduler, -(-len(coverage.units) // saving.shard[1]))
    if kernel is None and reference.model in MODELS.values():
        workers = workers.for_a_built_in_model(coverage)
    report = run_sweep(coverage, kernel, reference, choices.rules.terms, saving, workers, progress)
    if reference.is_a_kernel and reference.model:  # a sweep's report knows it only by its name
        notes = (*report.notes, *reference.model.claims(call, reference.setting))
        report = replace(report, notes=tuple(dict.fromkeys(notes)))
    if not report.failed or device is None or not workers.are_own:
        return report
    # A sweep keeps no outputs. So to learn more of its failures, some inputs are run again.
    again: Any = {**options, "in_place": in_place, "explain": True, "device": device}
    if fails_rule_bits(report) and reference.is_a_kernel:
        return _with_setting(report, _run_again(op, _telling_inputs(report, coverage), again))
    if (
        choices.kernel.has_source
        and kind_of(device).language != "c"
        and not kind_of(device).is_library
    ):
        return _with_lines(report, _run_again(op, _failing_inputs(report, coverage), again))
    return report


def _worst_inputs(report: Report, rules: Iterable[str]) -> list[Array]:
    worst = [case.inputs for name in rules for case in report.rules[name].worst]
    fmt = report.conditions.storage
    return [fmt.from_bits(np.array(bits, fmt.uint)) for bits in zip(*worst, strict=True)]


def _telling_inputs(report: Report, coverage: Coverage) -> tuple[Array, ...]:
    """The worst of those whose bits differ, and some of the default ones."""
    others = inputs_of(coverage.call, count=_TRIED, within=coverage.inputs)
    pairs = zip(_worst_inputs(report, ["bits"]), others, strict=True)
    return tuple(np.concatenate(pair)[:_TRIED] for pair in pairs)


def _failing_inputs(report: Report, coverage: Coverage) -> tuple[Array, ...]:
    """The worst, some from all over each failing range, and some of the default ones."""
    fmt, parts = coverage.call.storage, [_worst_inputs(report, report.rules)]
    for verdict in report.rules.values() if coverage.call.op.arity == 1 else ():
        for each in verdict.ranges:
            first, last = fmt.rank(fmt.from_bits([each.first, each.last])).tolist()
            count = max(_TRIED * each.count // (2 * report.failed), 1)
            parts.append(
                [fmt.unrank([first + (last - first) * n // count for n in range(count + 1)])]
            )
    parts.append(list(inputs_of(coverage.call, count=_TRIED // 4, within=coverage.inputs)))
    joined = (np.concatenate(operand) for operand in zip(*parts, strict=True))
    return tuple(np.resize(x, _TRIED) for x in joined)


def _run_again(op: str | int, inputs: tuple[Array, ...], options: Any) -> Report | None:
    from refimpl.api.run import run

    try:
        report: Report = run(op, inputs=inputs, **options)
    except RefimplError:
        return None
    return report


def _with_setting(report: Report, again: Report | None) -> Report:
    """With the device's setting, if that explains why its bits are not the kernel's own."""
    sample = f"; all this is of {_TRIED:,} inputs that were run again, the worst among them"
    kept = tuple(
        replace(each, evidence=each.evidence + sample)
        for each in (again.explanations if again is not None else None) or ()
        if each.kind == "model" and each.rank == 1
    )
    return replace(report, explanations=kept or None)


def _with_lines(report: Report, again: Report | None) -> Report:
    if again is None or not again.lines:
        return report
    return replace(report, lines=again.lines, explanations=again.lines)


@in_default_mode
def merge_sweeps(paths: Iterable[PathLike], /) -> Report:
    """The report of a whole sweep, from the checkpoint of each of its shards."""
    several = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not several:
        raise InputError("there is nothing to merge; give each shard's checkpoint")
    return report_of(*merge(several))


def _samples(samples: object) -> int | Literal["all"] | None:
    if isinstance(samples, str):
        if samples != "all":
            raise InputError(f"samples is a whole number or 'all', not {samples!r}")
        return "all"
    return None if samples is None else whole_number("samples", samples, 1, MOST_INPUTS)


def _shard(shard: object) -> tuple[int, int]:
    if shard is None:
        return 1, 1
    text = shard if isinstance(shard, str) else "/".join(map(str, listed(shard)))
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"cannot read the shard {text!r}; write I/N with I from 1 to N, as in 1/4")
    return int(match[1]), int(match[2])


def _workers(jobs: object, executor: Executor | None, scheduler: str | None, units: int) -> Workers:
    if sum(each is not None for each in (jobs, executor, scheduler)) > 1:
        raise InputError("give just one of jobs, executor and scheduler")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    most = core_count() if jobs is None else whole_number("jobs", jobs, 1, _MOST_JOBS)
    return Workers(min(most, units), executor, scheduler, is_elastic=jobs is None)
