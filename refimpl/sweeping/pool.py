"""The executors that a sweep makes for itself."""

import contextlib
import math
import os
import pickle
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from refimpl.errors import DeviceError, import_extra
from refimpl.process import Child
from refimpl.sweeping.travel import packed

_ATTEMPTS = 3
_CONNECT_SECONDS = 10
# There is a worker for each core, so an array library in one must not start a thread for each too.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"), "1")


def core_count() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"cannot reach a Dask scheduler at {address}: {error}"
        raise DeviceError(message, "missing") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise DeviceError(f"the Dask cluster at {address} has no workers", "missing") from None
        yield client.get_executor(pure=False)


class Inline(Executor):
    """Does the work in the caller's thread, at once."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


class Pool(Executor):
    """Worker processes, each waited on by a thread, and replaced if it dies.

    Each imports `preload` while its parent gets ready. Shutting down abandons what is in progress.
    """

    def __init__(self, size: int, preload: str = __name__) -> None:
        self._threads, self._preload = ThreadPoolExecutor(size), preload
        self._lock = threading.Lock()
        self._closed = False
        self._children: list[Child] = []
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        try:
            for _ in range(size):
                self._idle.put(self._start())
        except BaseException:
            self.shutdown()
            raise

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._call, packed(partial(fn, *args, **kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in self._children:
            child.process.terminate()  # all at once, since `stop` waits
        for child in self._children:
            child.stop()
        self._threads.shutdown()

    def _start(self) -> Child:
        with self._lock:
            if self._closed:
                raise DeviceError("the sweep has ended", "worker")
            try:
                child = Child(self._preload, env=_ONE_THREAD)
            except OSError as error:
                raise DeviceError(f"cannot start a worker: {error}", "worker") from error
            self._children.append(child)
        return child

    def _call(self, task: bytes) -> Any:
        child = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                child = child if child.alive else self._start()
                try:
                    return child.result(child.submit(_carry_out, task))
                except ChildProcessError as error:
                    cause = str(error)
        finally:
            self._idle.put(child)
        raise DeviceError(f"a worker died {_ATTEMPTS} times on the same inputs ({cause})", "worker")


def _carry_out(task: bytes) -> Any:
    return pickle.loads(task)()
