"""Handing units to an executor, and keeping account of what comes back."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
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
_Task = Callable[..., Future[Findings]]  # hands out a unit, with its outputs if they are ready
_Handed = tuple[int, Future[Findings]]  # with the unit's number

SAVE_SECONDS = 2.0
_QUEUED = 256  # units handed out ahead; enough for any cluster that 2^32 inputs can keep busy
_QUICK_SECONDS = 0.01  # judges that take no longer than this for each unit are enough
_PATIENCE = 3.0  # seconds lost to slow judges, after which more of them are worth their start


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


@dataclass
class _Lag:
    """The time lost to judges that are slow both in themselves and beside the device."""

    limit: float
    seconds: float = 0.0

    def count(self, on_device: float, on_judges: float) -> None:
        """Of one unit, the time spent waiting for each. Quick units make up for slow ones."""
        self.seconds = max(self.seconds + on_judges - 4 * on_device - _QUICK_SECONDS, 0)

    @property
    def is_too_long(self) -> bool:
        return self.seconds > self.limit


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

    @property
    def is_finished(self) -> bool:
        return not self._left

    def run(self, executor: Executor, *, feeding: int = 0, while_quick: bool = False) -> None:
        """With `feeding`, this process runs the kernel for that many workers of its own.

        With `while_quick` as well, it stops early if they prove much slower than the device.
        """
        try:
            self._save()
            self._report()
            with worker_errors():
                # Workers that are fed need no kernel, and it may be one that cannot travel.
                work = replace(self._work, kernel=None) if feeding else self._work
                task = self._task(executor, work)
                if feeding:
                    lag = _Lag(_PATIENCE if while_quick else math.inf)
                    self._feed(task, executor, feeding, lag)
                else:
                    ahead = 1 if isinstance(executor, Inline) else _QUEUED
                    left = list(self._left.items())
                    self._collect(((number, task(unit)) for number, unit in left), ahead)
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

    def _task(self, executor: Executor, work: Work) -> _Task:
        if isinstance(executor, Pool):
            pickled = packed(work)
            return lambda *unit: executor.submit(run_pickled, pickled, *unit)
        # Any other executor has its own way to carry a user's model, or needs none.
        return lambda *unit: executor.submit(run_unit, work, *unit)

    def _feed(self, task: _Task, executor: Executor, workers: int, lag: _Lag) -> None:
        """The device fills a ring of buffers, each used again only once its unit is judged."""
        ahead, judges_clock = workers + 1 + workers // 16, time.monotonic
        if isinstance(executor, Inline):  # by this clock, a busy machine does not make it slow
            ahead, judges_clock = 1, time.thread_time
        kernel = self._work.kernel
        assert kernel is not None

        def hand_over(chunk: Chunk) -> Delivery | Outcome:
            outcome = chunk.outcome
            if isinstance(executor, Pool) and chunk.path is not None:
                return Delivery(chunk.path, chunk.offset, outcome.unwritten, outcome.faults)
            return outcome

        def handed_out(units: dict[int, range], ring: Iterator[Chunk]) -> Iterator[_Handed]:
            for number, unit in units.items():
                began = time.monotonic()
                delivered = [hand_over(next(ring)) for _ in cut(unit, CHUNK)]
                on_device, ready = time.monotonic() - began, judges_clock()
                yield number, task(unit, delivered)
                lag.count(on_device, judges_clock() - ready)
                if lag.is_too_long:
                    return

        left = list(self._left.items())
        with borrowed(kernel) as program:
            for size, group in itertools.groupby(left, lambda item: len(item[1])):
                units = dict(group)
                starts = [chunk.start for unit in units.values() for chunk in cut(unit, CHUNK)]
                each = len(starts) // len(units)
                hold = min(ahead, len(units)) * each
                ring = program.stream(starts, size // each, hold=hold, in_place=kernel.in_place)
                with closing(ring):
                    self._collect(handed_out(units, ring), ahead)
                if lag.is_too_long:
                    return

    def _collect(self, handed: Iterator[_Handed], ahead: int) -> None:
        """Take results in order, with at most `ahead` units handed out and not yet taken."""
        pending: deque[_Handed] = deque()
        try:
            for entry in handed:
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
        size = len(self._left.pop(number))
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
