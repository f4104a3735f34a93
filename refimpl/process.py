"""A child process that calls the functions that it is sent, in order.

Unlike those of `multiprocessing`, it never imports the user's main script. Requests go to its stdin
and replies come from its stdout. Only the parent holds that stdin, which therefore closes however
the parent ends, and the child then ends too.
"""

import contextlib
import importlib
import json
import math
import os
import pickle
import queue
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any, NamedTuple

from refimpl.errors import RefimplError
from refimpl.waiting import wait_for_any

_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[2]); "
    "from refimpl.process import serve; serve(sys.argv[1], *map(int, sys.argv[3:]))"
)
_READY = b"replies follow\n"  # whatever Python's start-up printed comes before this
_LOG_BYTES = 2000
_NAP = 0.002
_PATIENCE = 2.0  # seconds; a process can be stuck in a GPU's driver, beyond any signal

Ticket = Future[bytes]


class _Started(NamedTuple):
    process: Any
    descriptors: Any  # the socket by which a native one is sent them
    files: list[Any]  # closing these ends it


_EARLY: dict[str, _Started] = {}  # by role


class Child:
    """One process. Once it has ended, start another.

    Its `role`, which `ps` lists, is MODULE or MODULE:NAME. It imports that while it waits.

    A `native` one, which needs POSIX, is for code that may hang, crash or chatter. It can be sent
    file descriptors, what it prints goes to `log`, and it is killed with all that it started.
    Any other is asked to end, so that it can remove its temporary files.
    """

    def __init__(
        self, role: str, *, native: bool = False, env: Mapping[str, str] | None = None
    ) -> None:
        early = _EARLY.pop(role, None)
        process, self._descriptors, files = early or _start(role, native, env)
        self.process, self._lock = process, threading.RLock()
        self._end = weakref.finalize(self, _end, process, os.getpid(), native, files)
        _CHILDREN.add(self)
        self.log = bytearray()  # the last of what it printed
        self._tickets: queue.SimpleQueue[Ticket] = queue.SimpleQueue()
        self._hung_up: Ticket = Future()
        _in_background(_take_replies, process.stdout, self._tickets, self._hung_up)
        self._logger = _in_background(_take_log, process.stderr, self.log) if native else None

    @property
    def is_stopped(self) -> bool:
        return not self._end.alive

    @property
    def alive(self) -> bool:
        return not self.is_stopped and self.process.poll() is None

    def submit(self, function: Callable[..., Any], *args: Any, fds: Sequence[int] = ()) -> Ticket:
        """Queue a call. The child's own copies of the descriptors follow the arguments."""
        request, ticket = pickle.dumps((function, args, len(fds))), Ticket()
        # If the process is gone, `result` says how it went.
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._tickets.put(ticket)
            if fds:
                socket.send_fds(self._descriptors, [b"."], fds)
            _send(self.process.stdin, request)
        return ticket

    def result(self, ticket: Ticket, timeout: float = math.inf) -> Any:
        """What the call returned or raised, or else ChildProcessError with the cause of its death.

        A child that is given up on, by TimeoutError or by Ctrl-C, is stopped.
        """
        try:
            if not self.is_stopped:
                wait_for_any([ticket, self._hung_up], timeout)
        except BaseException:
            self.stop()
            raise
        if ticket.done():
            succeeded, value = pickle.loads(ticket.result())
            if not succeeded:
                raise value
            return value
        _waits_for(self.process)
        self.stop()
        code = self.process.returncode or 0
        raise ChildProcessError(signal.strsignal(-code) if code < 0 else f"exit status {code}")

    def stop(self) -> None:
        """End it, abandoning whatever it is doing."""
        if self._end() and self._logger is not None:
            self._logger.join(_PATIENCE)


@contextlib.contextmanager
def head_start(role: str) -> Iterator[None]:
    """Start a native process now, so that it is ready sooner for the first `Child` of this role."""
    with contextlib.suppress(OSError):  # that `Child` will say what is wrong
        if os.name == "posix":
            _EARLY[role] = _start(role, True, None)
    try:
        yield
    finally:
        if unused := _EARLY.pop(role, None):
            process, _, files = unused
            _end(process, os.getpid(), True, [*files, process.stdout, process.stderr])


def _start(role: str, native: bool, env: Mapping[str, str] | None) -> _Started:
    sender, ours, theirs = None, [], []
    if native:
        sender, receiver = socket.socketpair()
        watched, lifeline = os.pipe()
        ours, theirs = [sender, os.fdopen(lifeline, "wb", 0)], [receiver.detach(), watched]
    paths = json.dumps(list(map(str, sys.path)))
    try:
        # In a session of its own, Ctrl-C reaches only the parent, which decides what to do.
        process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, role, paths, *map(str, theirs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if native else None,
            pass_fds=theirs,
            start_new_session=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(env or {})},
        )
    finally:
        for descriptor in theirs:
            os.close(descriptor)
    return _Started(process, sender, [process.stdin.raw, *ours])


def _end(process: subprocess.Popen[bytes], owner: int, native: bool, files: list[Any]) -> bool:
    is_running = os.getpid() == owner and process.poll() is None
    if is_running:
        if native:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.terminate()
    # An idle child can sleep through that signal, but not through the end of its stdin.
    for file in files:
        file.close()
    if is_running and not _waits_for(process):
        process.kill()
        _waits_for(process)
    return True


def _waits_for(process: subprocess.Popen[bytes]) -> bool:
    """Whether it ended in time."""
    deadline = time.monotonic() + _PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(_NAP)  # those of `process.wait` grow to many times as long
    return process.returncode is not None


def _disown_all() -> None:
    """In a fork of the parent, which must neither talk to its children nor keep them alive."""
    for child in list(_CHILDREN):
        child._lock = threading.RLock()
        child._end()


_CHILDREN: weakref.WeakSet[Child] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)


def _in_background(function: Callable[..., None], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _send(stream: IO[bytes], message: bytes) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _messages(stream: IO[bytes]) -> Iterator[bytes]:
    with stream, contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)


def _take_replies(stream: IO[bytes], tickets: queue.SimpleQueue[Ticket], hung_up: Ticket) -> None:
    any(line.endswith(_READY) for line in stream)
    for reply in _messages(stream):
        tickets.get().set_result(reply)
    hung_up.set_result(b"")


def _take_log(stream: IO[bytes], log: bytearray) -> None:
    with stream:
        while text := os.read(stream.fileno(), 1 << 16):
            log[:] = (log + text)[-_LOG_BYTES:]
            if os.environ.get("REFIMPL_DRIVER_LOG"):
                with contextlib.suppress(OSError, ValueError):
                    sys.stderr.write(text.decode(errors="replace"))


def serve(role: str, descriptors: int | None = None, lifeline: int | None = None) -> None:
    """The child's life."""
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a call that prints must not spoil the replies
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leave = _tidy_ending() if lifeline is None else _sudden_ending(lifeline)
    receiver = None if descriptors is None else socket.socket(fileno=descriptors)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for request in _messages(incoming):
            requests.put(request)
        leave()

    _in_background(listen)
    with contextlib.suppress(Exception):  # a call that needs the module will say what is wrong
        importlib.import_module(role.partition(":")[0])
    with contextlib.suppress(OSError):
        replies.write(_READY)
        while True:
            _send(replies, _answer(requests.get(), receiver))
    leave()


def _answer(request: bytes, receiver: socket.socket | None) -> bytes:
    try:
        function, args, count = pickle.loads(request)
        fds = socket.recv_fds(receiver, 1, count)[1] if receiver and count else ()
        return pickle.dumps((True, function(*args, *fds)))
    except (RefimplError, MemoryError) as error:
        return pickle.dumps((False, error))
    except Exception as error:
        failure = RuntimeError(f"{type(error).__name__} in a worker: {error}")
        failure.add_note(traceback.format_exc())
        return pickle.dumps((False, failure))


def _tidy_ending() -> Callable[[], None]:
    scratch = Path(tempfile.gettempdir(), f"refimpl-worker-{os.getpid()}-{os.urandom(4).hex()}")

    def leave(*_: object) -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    scratch.mkdir(mode=0o700)
    tempfile.tempdir = str(scratch)
    return leave


def _sudden_ending(lifeline: int) -> Callable[[], None]:
    import fcntl
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no file in the user's folder
    # Noticing that stdin has closed takes the interpreter's lock, which stuck native code may hold.
    # So Linux is asked to send the signal itself, when the parent's end of this pipe closes.
    if hasattr(fcntl, "F_SETSIG"):
        with contextlib.suppress(OSError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    return lambda: os.killpg(0, signal.SIGKILL)
