"""The executors that a sweep makes for itself.

Unlike those of `multiprocessing`, these workers never import the user's main script, end when their
parent does however it ends, and are replaced if they die.
"""

import contextlib
import importlib.machinery
import io
import json
import math
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from refimpl.errors import DeviceError, RefimplError, import_extra

_ATTEMPTS = 3
_CONNECT_SECONDS = 10
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from refimpl.sweeping.pool import serve; serve()"
)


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
    """Worker processes, each waited on by a thread. Shutting down abandons what is in progress."""

    def __init__(self, size: int, preload: str | None = None) -> None:
        self._threads = ThreadPoolExecutor(size)
        self._lock = threading.Lock()
        self._closed = False
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        try:
            for _ in range(size):
                self._idle.put(self._start())
        except BaseException:
            self.shutdown()
            raise

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._call, pickle.dumps((fn, args, kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._threads.shutdown()
        for process in self._processes:
            with contextlib.suppress(OSError), process:
                pass  # leaving it closes the pipes

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise DeviceError("the sweep has ended", "worker")
            try:
                # In a session of its own, Ctrl-C reaches only the parent, which saves its place.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _BOOT, json.dumps(list(map(str, sys.path)))],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                )
            except OSError as error:
                raise DeviceError(f"cannot start a worker: {error}", "worker") from error
            self._processes.append(process)
        return process

    def _call(self, request: bytes) -> Any:
        process = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                if process.poll() is not None:
                    process = self._start()
                assert process.stdin is not None and process.stdout is not None
                try:
                    pickle.dump(request, process.stdin)
                    process.stdin.flush()
                    reply = pickle.load(process.stdout)
                except (OSError, EOFError, pickle.UnpicklingError):
                    process.kill()
                    code = process.wait()
                    continue
                succeeded, value = pickle.loads(reply)
                if not succeeded:
                    raise value
                return value
        finally:
            self._idle.put(process)
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise DeviceError(f"a worker died {_ATTEMPTS} times on the same inputs ({cause})", "worker")


def serve() -> None:
    """A worker's life. Only the parent holds its stdin, which so closes however the parent ends."""
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a model that prints must not spoil the replies
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    scratch = Path(tempfile.gettempdir(), f"refimpl-worker-{os.getpid()}-{os.urandom(4).hex()}")

    def leave(*_: object) -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def listen() -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            while True:
                requests.put(pickle.load(incoming))
        leave()

    signal.signal(signal.SIGTERM, leave)
    scratch.mkdir(mode=0o700)
    tempfile.tempdir = str(scratch)
    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(ImportError):
        importlib.import_module("refimpl.sweeping.work")  # while the parent is getting ready
    with contextlib.suppress(OSError):
        while True:
            pickle.dump(_answer(requests.get()), replies)
            replies.flush()
    leave()


def _answer(request: bytes) -> bytes:
    try:
        function, args, kwargs = pickle.loads(request)
        return pickle.dumps((True, function(*args, **kwargs)))
    except (RefimplError, MemoryError) as error:
        return pickle.dumps((False, error))
    except Exception as error:
        failure = RuntimeError(f"{type(error).__name__} in a worker: {error}")
        failure.add_note(traceback.format_exc())
        return pickle.dumps((False, failure))
