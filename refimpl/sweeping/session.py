"""One sweep from start to end: its workers, its kernel, its checkpoint and its report."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace

from refimpl.device_kinds import kind_of
from refimpl.errors import InputError
from refimpl.judge import Reference, Report, Terms
from refimpl.ops import Call
from refimpl.outcome import DeviceInfo
from refimpl.sweeping.checkpoint import Checkpointing
from refimpl.sweeping.coverage import Coverage
from refimpl.sweeping.dispatch import Dispatcher, Progress, worker_errors
from refimpl.sweeping.functions import code_digest
from refimpl.sweeping.pool import Inline, Pool, dask_executor
from refimpl.sweeping.program_cache import SweptKernel, identify, release
from refimpl.sweeping.report import report_of
from refimpl.sweeping.settings import SweepSettings, function_digest
from refimpl.sweeping.travel import can_travel
from refimpl.sweeping.unit import Work, probe_tail
from refimpl.waiting import result_of

_CORES_PER_JUDGE = 2
# So many fit in 1 GiB: beside a GPU's driver, and by themselves.
_FIRST_JUDGES, _MODEL_WORKERS = 6, 12


@dataclass(frozen=True)
class Workers:
    """Where units run: on the user's executor, on a Dask cluster, or in `jobs` of our own."""

    jobs: int
    executor: Executor | None
    scheduler: str | None
    is_elastic: bool = False  # fewer than `jobs` will do, if they keep up

    def start(self, payload: object, *, in_threads: bool) -> AbstractContextManager[Executor]:
        if self.executor is not None:
            return nullcontext(self.executor)
        if self.scheduler is not None:
            return dask_executor(self.scheduler)
        if self.jobs == 1:
            return Inline()
        if not in_threads and can_travel(payload):
            return Pool(self.jobs, preload=Work.__module__)
        return ThreadPoolExecutor(self.jobs)

    def at_first(self, kernel: SweptKernel) -> "Workers":
        """Those to try for a kernel that this process runs. Each costs memory and time to start."""
        if self.is_elastic and kind_of(kernel.device).is_driver:
            return replace(self, jobs=max(min(self.jobs // _CORES_PER_JUDGE, _FIRST_JUDGES), 1))
        return self

    def for_a_built_in_model(self, coverage: Coverage) -> "Workers":
        """With shortcuts it takes seconds, so more workers would not be worth their memory."""
        is_quick = coverage.is_consecutive and not coverage.no_shortcuts
        if self.is_elastic and is_quick:
            return replace(self, jobs=min(self.jobs, _MODEL_WORKERS))
        return self

    @property
    def are_own(self) -> bool:
        return self.executor is None and self.scheduler is None

    def keep_here(self, kernel: SweptKernel) -> bool:
        """Whether it is a function that no other process of ours should call.

        Each would take its own share of a GPU's memory, and not every function can be sent.
        """
        if not kind_of(kernel.device).is_library:
            return False
        if self.are_own:
            on_cpu = kernel.device.partition(":")[2].lower() in ("", "cpu")
            return not (on_cpu and can_travel(kernel))
        if not isinstance(self.executor, ThreadPoolExecutor) and not can_travel(kernel):
            raise InputError(
                "the function cannot be pickled for these workers; name it as FILE.py:NAME or "
                "MODULE:NAME, or use jobs="
            )
        return False

    def share_device(self, kernel: SweptKernel, coverage: Coverage, is_kept: bool) -> bool:
        """Whether this process should run the kernel for all of them.

        A driver is parallel by itself and costly to open. C and the interpreter are neither.
        """
        streams = coverage.storage.size == 4 and coverage.is_consecutive
        return self.are_own and streams and (is_kept or kind_of(kernel.device).is_driver)


def run_sweep(
    coverage: Coverage,
    kernel: SweptKernel | None,
    reference: Reference,
    choose_terms: Callable[[Call, Reference, DeviceInfo | None], Terms],
    checkpointing: Checkpointing,
    workers: Workers,
    progress: Progress | None,
) -> Report:
    """The terms are chosen once the kernel is built, since they depend on its device."""
    with ExitStack() as stack:
        is_kept = kernel is not None and workers.keep_here(kernel)
        feeds = kernel is not None and workers.share_device(kernel, coverage, is_kept)
        payload = coverage.op, reference.model
        first = workers.at_first(kernel) if kernel and feeds else workers
        hired = stack.enter_context(ExitStack())
        executor = hired.enter_context(first.start(payload, in_threads=is_kept and not feeds))

        def start_all() -> Executor:
            hired.close()
            return hired.enter_context(workers.start(payload, in_threads=is_kept and not feeds))

        with_device = Inline() if feeds else executor
        device, source, advice = None, None, ""
        if kernel is not None:
            stack.callback(release, kernel)
            # Before any call, which may change what the function refers to.
            function, how = kernel.job.function, ["in place"] * kernel.in_place
            code = None if function is None else code_digest([function, *how])
            with worker_errors():
                device, source, advice = result_of(with_device.submit(identify, kernel))
            source = source or code
        terms = choose_terms(coverage.call, reference, device)
        for rule in terms.relations:
            if reason := rule.lacks_in_sweep(sampled=coverage.samples is not None):
                raise InputError(reason)
            feeds = False  # each worker needs the device for its units' neighbours
        if not feeds and (first != workers or (is_kept and isinstance(executor, Pool))):
            first, executor = workers, start_all()
        settings = SweepSettings(
            coverage=coverage,
            terms=terms,
            function_sha256=function_digest(coverage, reference),
            kernel_sha256=source,
            entry=kernel.job.entry if kernel else None,
            spec=sorted(kernel.job.spec) if kernel else None,
        )
        work, (state, path) = Work(settings, kernel), checkpointing.start(settings)
        has_tail = kernel and (kernel.job.kernel or kind_of(kernel.device).is_library)
        if has_tail and state.shard[0] == 1 and not checkpointing.resume:
            with worker_errors():
                state.findings.merge(result_of(with_device.submit(probe_tail, work)))
        dispatcher = Dispatcher(work, state, path, progress)
        dispatcher.run(executor, feeding=first.jobs * feeds, while_quick=first != workers)
        if not dispatcher.is_finished:
            dispatcher.run(start_all(), feeding=workers.jobs)
    if path is not None and checkpointing.is_temporary:
        path.unlink(missing_ok=True)
    # A merge has only the stored settings to go by. So that all reports are alike, so has this.
    report = report_of(SweepSettings.from_json(settings.to_json()), state)
    return replace(report, notes=(advice, *report.notes)) if advice and report.failed else report
