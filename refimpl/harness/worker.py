"""A child process for drivers, so that a hang or a crash is an error message."""

import contextlib
import json
import os
import pickle
import selectors
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import weakref
from typing import Any

from refimpl.errors import DeviceError
from refimpl.harness.memory import Region

_HEADER = struct.Struct("Q")
_LOG_BYTES = 2000
_LONGEST_WAIT = 3600.0  # select cannot take every timeout that a user can type
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from refimpl.harness.service import serve; serve(sys.argv[2], *map(int, sys.argv[3:]))"
)


def send(channel: socket.socket, message: object, descriptor: int | None = None) -> None:
    payload = pickle.dumps(message)
    header = _HEADER.pack(len(payload))
    if descriptor is None:
        channel.sendall(header + payload)
    else:
        socket.send_fds(channel, [header], [descriptor])
        channel.sendall(payload)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    header, descriptors, _, _ = socket.recv_fds(channel, _HEADER.size, 1)
    header += _read(channel, _HEADER.size - len(header))
    return pickle.loads(_read(channel, _HEADER.unpack(header)[0])), descriptors


def _read(channel: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (piece := channel.recv(size - len(data))):
            raise EOFError
        data += piece
    return bytes(data)


class Worker:
    """One process that serves one API's requests in order. Once it has ended, start another."""

    def __init__(self, api: str) -> None:
        if os.name != "posix":
            raise DeviceError(f"the {api} harness needs Linux or macOS; use WSL", "missing")
        self._channel, theirs = socket.socketpair()
        watched, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb")
        paths = json.dumps([str(path) for path in sys.path])
        descriptors = (theirs.fileno(), watched)
        try:
            # In a session of its own, Ctrl-C does not reach it, and its linkers die with it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, paths, api, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                start_new_session=True,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        except OSError as error:
            raise DeviceError(f"cannot start a process for the driver: {error}") from error
        finally:
            theirs.close()
            os.close(watched)
        assert self._process.stdout is not None
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self.is_taken = False  # by one program, which shares it with no other
        self._log = b""
        self._sent = self._answered = 0
        self._replies: dict[int, tuple[bool, Any]] = {}
        self._unwanted: set[int] = set()
        self._lock = threading.RLock()
        files = (self._channel, self._lifeline, self._output)
        self._end = weakref.finalize(self, _kill, self._process, os.getpid(), files)
        _WORKERS.add(self)

    @property
    def alive(self) -> bool:
        return self._end.alive and self._process.poll() is None

    def submit(self, method: str, *arguments: object, region: Region | None = None) -> int:
        """Queue a request, with the region's buffers as its last argument. Returns a ticket."""
        with self._lock:
            message = (method, arguments, region.extents if region else None)
            # If the process is gone, `result` says how it went.
            with contextlib.suppress(OSError):
                send(self._channel, message, region.descriptor if region else None)
            self._sent += 1
            return self._sent

    def tell(self, method: str, *arguments: object) -> None:
        """Queue a request whose answer does not matter."""
        with self._lock:
            self._unwanted.add(self.submit(method, *arguments))

    def result(self, ticket: int, timeout: float, doing: str) -> Any:
        """A request's answer. `doing` completes "the driver crashed while ..."."""
        with self._lock:
            if ticket not in self._replies and not self._end.alive:
                raise DeviceError(f"the driver's process was stopped before {doing}")
            try:
                deadline = time.monotonic() + timeout
                while ticket not in self._replies:
                    if not self._wait(deadline):
                        raise DeviceError(
                            f"gave up after {timeout:g} s of {doing}. If it is slow rather than "
                            "stuck, raise --timeout",
                            "timeout",
                        )
                    self._answered += 1
                    reply = receive(self._channel)[0]
                    if self._answered in self._unwanted:
                        self._unwanted.remove(self._answered)
                    else:
                        self._replies[self._answered] = reply
            except (EOFError, OSError):
                raise self._obituary(doing) from None
            except BaseException:
                self.kill()
                raise
            succeeded, value = self._replies.pop(ticket)
        if not succeeded:
            raise value
        return value

    def close(self) -> None:
        """Let the driver free what it holds, unless it is stuck, and end the process."""
        if self.alive:
            with contextlib.suppress(DeviceError):
                self.result(self.submit("close"), 2.0, "closing")
        self.kill()

    def kill(self) -> None:
        self._end()

    def _wait(self, deadline: float) -> bool:
        """Whether a reply, or the end of the channel, came in time."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._channel, selectors.EVENT_READ)
            selector.register(self._output, selectors.EVENT_READ)
            while True:
                left = deadline - time.monotonic()
                ready = {key.fileobj for key, _ in selector.select(min(left, _LONGEST_WAIT))}
                if self._output in ready and not self._drain():
                    selector.unregister(self._output)
                if self._channel in ready:
                    return True
                if left <= 0:
                    return False

    def _drain(self) -> bool:
        """Take what the driver has printed; False if there was nothing."""
        try:
            text = os.read(self._output.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        self._log = (self._log + text)[-_LOG_BYTES:]
        if os.environ.get("REFIMPL_DRIVER_LOG"):
            sys.stderr.write(text.decode(errors="replace"))
        return bool(text)

    def _obituary(self, doing: str) -> DeviceError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1.0)
        self._drain()
        self.kill()
        code = self._process.returncode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        log = self._log.decode(errors="replace").strip()
        said = f". Its last output:\n{log}" if log else ""
        return DeviceError(f"the device's process crashed ({cause}) while {doing}{said}")

    def _disown(self) -> None:
        """In a forked child, which must neither talk to the worker nor keep it alive."""
        self._lock = threading.RLock()
        self._end()


def _kill(process: subprocess.Popen[bytes], owner: int, files: tuple[Any, ...]) -> None:
    if os.getpid() == owner and process.poll() is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process can be stuck in a GPU's kernel driver beyond the reach of any signal.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2.0)
    for file in files:
        file.close()


def _after_fork() -> None:
    for worker in list(_WORKERS):
        worker._disown()


_WORKERS: weakref.WeakSet[Worker] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
