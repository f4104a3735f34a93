"""The executors that a sweep makes for itself."""

import contextlib
import importlib.machinery
import io
import math
import os
import pickle
import queue
import sys
import threading
import types
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from refimpl.errors import DeviceError, import_extra
from refimpl.process import Child

_ATTEMPTS = 3
_CONNECT_SECONDS = 10


def core_count() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def can_travel(value: object) -> bool:
    """Whether a fresh interpreter could unpickle it: not a lambda, nor a script's own function."""

    class Checker(pickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, type | types.FunctionType) and not _is_importable(obj.__module__):
                raise pickle.PicklingError
            return NotImplemented

    try:
        Checker(io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _is_importable(module: str | None) -> bool:
    """Whether the name leads, by `sys.path` alone, to the file that was loaded under it."""
    parts = (module or "__main__").split(".")
    if parts[0] in ("refimpl", *sys.stdlib_module_names):
        return True
    spec, places = None, None
    for count in range(1, len(parts) + 1):
        spec = importlib.machinery.PathFinder.find_spec(".".join(parts[:count]), places)
        if spec is None or parts[0] == "__main__":
            return False
        places = list(spec.submodule_search_locations or ())
    return spec is not None and spec.origin == getattr(sys.modules.get(spec.name), "__file__", "")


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

    def __init__(self, size: int, preload: str | None = None) -> None:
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
        return self._threads.submit(self._call, partial(fn, *args, **kwargs))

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
                child = Child(__name__)
            except OSError as error:
                raise DeviceError(f"cannot start a worker: {error}", "worker") from error
            self._children.append(child)
        if self._preload is not None:
            child.submit(_load, self._preload)
        return child

    def _call(self, task: Callable[[], Any]) -> Any:
        child = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                child = child if child.alive else self._start()
                try:
                    return child.result(child.submit(task))
                except ChildProcessError as error:
                    cause = str(error)
        finally:
            self._idle.put(child)
        raise DeviceError(f"a worker died {_ATTEMPTS} times on the same inputs ({cause})", "worker")


def _load(module: str) -> None:
    importlib.import_module(module)
