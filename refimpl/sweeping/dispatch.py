"""Handing units to an executor, and keeping account of what comes back."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from refimpl.errors import DeviceError
from refimpl.harness import Chunk
from refimpl.judge.patterns import cut
from refimpl.outcome import Outcome
from refimpl.sweeping import checkpoint
from refimpl.sweeping.checkpoint import State
from refimpl.sweeping.coverage import CHUNK
from refimpl.sweeping.pool import Inline, Pool
from refimpl.sweeping.program_cache import borrowed
from refimpl.sweeping.travel import packed
from refimpl.sweeping.unit import Delivery, Findings, Work, run_pickled, run_unit
from refimpl.waiting import result_of

Progress = Callable[[int, int], object]  # takes the inputs done, and how many there are

SAVE_SECONDS = 2.0
_QUEUED = 256  # units handed out ahead; enough for any cluster that 2^32 inputs can keep busy


@contextmanager
def worker_errors() -> Iterator[None]:
    """Name the death of an executor's worker for what it is."""
    try:
        yield
    except (BrokenExecutor, CancelledError) as error:
        raise DeviceError(f"a worker was lost: {error!r}", "worker") from error
    except Exception as error:
        if type(error).__module__.startswith("distributed"):
            raise DeviceError(f"the Dask cluster failed: {error}", "worker") from error
        raise


class Dispatcher:
    """Brings a state to its end, saving it to `path` as it goes and whatever stops it."""

    def __init__(
        self, work: Work, state: State, path: Path | None, progress: Progress | None
    ) -> None:
        self._work, self._state, self._path, self._progress = work, state, path, progress
        self._file = path and path.absolute()  # a function in another thread may change folder
        units = work.settings.coverage.units
        assigned = state.assigned(len(units))
        self._left = {number: units[number] for number in assigned if number not in state.done}
        self._total = sum(len(units[number]) for number in assigned)
        self._done = self._total - sum(map(len, self._left.values()))
        self._is_whole = True  # false while findings are being merged
        self._saved_at = 0.0

    def finish(self, executor: Executor, *, feeding: int = 0) -> None:
        """With `feeding`, this process runs the kernel for that many workers of its own."""
        try:
            self._save()
            self._report()
            with worker_errors():
                # Workers that are fed need no kernel, and it may be one that cannot travel.
                work = replace(self._work, kernel=None) if feeding else self._work
                task = self._task(executor, work)
                if feeding:
                    self._feed(task, feeding, isinstance(executor, Pool))
                else:
                    ahead = 1 if isinstance(executor, Inline) else _QUEUED
                    self._collect(self._left, map(task, self._left.values()), ahead)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"interrupted {self._how_far()}") from None
        except DeviceError as error:
            raise DeviceError(
                f"{error}\nThe sweep stopped {self._how_far()}", error.kind
            ) from error
        finally:
            if self._is_whole:
                self._save()

    def _how_far(self) -> str:
        advice = "" if self._path is None else f"; --resume continues from {self._path}"
        failed = self._state.findings.tally.overall.failed
        inputs = f"{self._done:,} of {self._total:,} inputs"
        inputs += f" ({failed:,} failed)" if failed else ""
        return f"after {inputs}, so there is no verdict{advice}"

    def _task(self, executor: Executor, work: Work) -> Callable[..., Future[Findings]]:
        if isinstance(executor, Pool):
            pickled = packed(work)
            return lambda *unit: executor.submit(run_pickled, pickled, *unit)
        # Any other executor has its own way to carry a user's model, or needs none.
        return lambda *unit: executor.submit(run_unit, work, *unit)

    def _feed(
        self, task: Callable[..., Future[Findings]], workers: int, are_processes: bool
    ) -> None:
        """The device fills a ring of buffers, each used again only once its unit is judged."""
        kernel, ahead = self._work.kernel, workers + max(1, workers // 2)
        assert kernel is not None

        def hand_over(chunk: Chunk) -> Delivery | Outcome:
            outcome = chunk.outcome
            if are_processes and chunk.path is not None:
                return Delivery(chunk.path, chunk.offset, outcome.unwritten, outcome.faults)
            return outcome

        with borrowed(kernel) as program:
            for size, group in itertools.groupby(self._left.items(), lambda item: len(item[1])):
                units = dict(group)
                starts = [chunk.start for unit in units.values() for chunk in cut(unit, CHUNK)]
                each = len(starts) // len(units)
                hold = min(ahead, len(units)) * each
                with closing(program.stream(starts, size // each, hold=hold)) as ring:
                    futures = (
                        task(unit, [hand_over(next(ring)) for _ in range(each)])
                        for unit in units.values()
                    )
                    self._collect(units, futures, ahead)

    def _collect(
        self, numbers: Iterable[int], futures: Iterator[Future[Findings]], ahead: int
    ) -> None:
        """Take results in order, with at most `ahead` units handed out and not yet taken."""
        pending: deque[tuple[int, Future[Findings]]] = deque()
        try:
            for entry in zip(numbers, futures, strict=True):
                pending.append(entry)
                while pending and (len(pending) == ahead or pending[0][1].done()):
                    self._record(pending[0][0], result_of(pending[0][1]))
                    pending.popleft()
            while pending:
                self._record(pending[0][0], result_of(pending[0][1]))
                pending.popleft()
        finally:
            for _, future in pending:
                future.cancel()

    def _record(self, number: int, findings: Findings) -> None:
        size = len(self._left[number])
        assert sum(findings.tally.overall.counts) == size, "a unit's inputs were not all judged"
        self._is_whole = False
        self._state.findings.merge(findings)
        self._state.done.add(number)
        self._is_whole = True
        self._done += size
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self._save()
        self._report()

    def _save(self) -> None:
        if self._file is not None:
            checkpoint.save(self._work.settings, self._state, self._file)
        self._saved_at = time.monotonic()

    def _report(self) -> None:
        if self._progress is not None:
            self._progress(self._done, self._total)
