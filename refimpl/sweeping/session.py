"""One sweep from start to end: its workers, its kernel, its checkpoint and its report."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass

from refimpl.device_kinds import kind_of
from refimpl.errors import InputError
from refimpl.judge import Reference, Report, Terms
from refimpl.ops import Call
from refimpl.outcome import DeviceInfo
from refimpl.sweeping.checkpoint import Checkpointing
from refimpl.sweeping.coverage import Coverage
from refimpl.sweeping.dispatch import Dispatcher, Progress, worker_errors
from refimpl.sweeping.pool import Inline, Pool, can_travel, dask_executor
from refimpl.sweeping.program_cache import SweptKernel, identify, release
from refimpl.sweeping.report import report_of
from refimpl.sweeping.settings import SweepSettings, function_digest
from refimpl.sweeping.unit import Work, probe_tail
from refimpl.waiting import result_of


@dataclass(frozen=True)
class Workers:
    """Where units run: on the user's executor, on a Dask cluster, or in `jobs` of our own."""

    jobs: int
    executor: Executor | None
    scheduler: str | None

    def start(self, payload: object) -> AbstractContextManager[Executor]:
        if self.executor is not None:
            return nullcontext(self.executor)
        if self.scheduler is not None:
            return dask_executor(self.scheduler)
        if self.jobs == 1:
            return Inline()
        if can_travel(payload):
            return Pool(self.jobs, preload=Work.__module__)
        return ThreadPoolExecutor(self.jobs)

    def share_device(self, kernel: SweptKernel, coverage: Coverage) -> bool:
        """Whether this process should run the kernel for all of them.

        A driver is parallel by itself and costly to open. C and the interpreter are neither.
        """
        are_own = self.executor is None and self.scheduler is None
        streams = coverage.storage.size == 4 and coverage.is_consecutive
        streams &= not kernel.job.interface.is_stored  # whose calls may each need a copy
        return are_own and streams and kind_of(kernel.device).is_driver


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
        executor = stack.enter_context(workers.start((coverage.op, reference.model)))
        feeds = kernel is not None and workers.share_device(kernel, coverage)
        with_device = Inline() if feeds else executor
        device, source = None, None
        if kernel is not None:
            stack.callback(release, kernel)
            with worker_errors():
                device, source = result_of(with_device.submit(identify, kernel))
        terms = choose_terms(coverage.call, reference, device)
        for rule in terms.relations:
            if reason := rule.lacks_in_sweep(sampled=coverage.samples is not None):
                raise InputError(reason)
            feeds = False  # each worker needs the device for its units' neighbours
        settings = SweepSettings(
            coverage=coverage,
            terms=terms,
            function_sha256=function_digest(coverage, reference),
            kernel_sha256=source,
            entry=kernel.job.entry if kernel else None,
            spec=sorted(kernel.job.spec) if kernel else None,
        )
        work, (state, path) = Work(settings, kernel), checkpointing.start(settings)
        if kernel and kernel.job.kernel and state.shard[0] == 1 and not checkpointing.resume:
            with worker_errors():
                state.findings.merge(result_of(with_device.submit(probe_tail, work)))
        Dispatcher(work, state, path, progress).finish(executor, feeding=workers.jobs * feeds)
    if path is not None and checkpointing.is_temporary:
        path.unlink(missing_ok=True)
    # A merge has only the stored settings to go by. So that all reports are alike, so has this.
    return report_of(SweepSettings.from_json(settings.to_json()), state)
