"""The worker's side: it holds one driver and answers requests until its parent goes."""

import contextlib
import fcntl
import importlib
import os
import resource
import signal
import socket
import threading

from refimpl.bits import Array
from refimpl.errors import DeviceError, RefimplError
from refimpl.harness.backends.base import Backend, Built, Feeder, Kernel, Recipe
from refimpl.harness.backends.feeding import HostFeeder
from refimpl.harness.base import Unusable
from refimpl.harness.launch import Batch, Limits
from refimpl.harness.memory import Region
from refimpl.harness.worker import receive, send
from refimpl.outcome import DeviceInfo


class Service:
    """Each public method is a request. Kernels and streams go by keys that the parent picks."""

    def __init__(self, api: str) -> None:
        self._api = api
        self._loaded: Backend | None = None
        self._kernels: dict[int, Kernel] = {}
        self._feeders: dict[int, Feeder] = {}

    @property
    def _backend(self) -> Backend:
        if self._loaded is None:
            self._loaded = importlib.import_module(f"refimpl.harness.backends.{self._api}").load()
        return self._loaded

    def devices(self) -> list[DeviceInfo | Unusable]:
        return self._backend.devices()

    def open(self, index: int) -> Limits:
        return self._backend.open(index)

    def build(self, key: int, recipe: Recipe) -> Built:
        self._kernels[key] = self._backend.build(recipe)
        return self._kernels[key].built

    def execute(self, key: int, batch: Batch, buffers: list[Array]) -> None:
        self._kernels[key].execute(batch, buffers)

    def open_stream(
        self, key: int, kernel: int, batch: Batch, trusted: bool, buffers: list[Array]
    ) -> None:
        source, *slots = buffers
        feeder = self._kernels[kernel].feeder(batch, slots)
        self._feeders[key] = feeder or HostFeeder(
            self._kernels[kernel], batch, source, slots, check_input=not trusted
        )

    def feed(self, key: int, start: int, slot: int) -> bool:
        return self._feeders[key].feed(start, slot)

    def release(self, key: int) -> None:
        if held := self._feeders.pop(key, None) or self._kernels.pop(key, None):
            held.close()

    def close(self) -> None:
        for key in [*self._feeders, *self._kernels]:
            self.release(key)
        if self._loaded is not None:
            self._loaded.close()


def serve(api: str, channel_descriptor: int, lifeline: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no file in the user's folder
    _die_with_parent(lifeline)
    channel = socket.socket(fileno=channel_descriptor)
    channel.set_inheritable(False)
    service = Service(api)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            send(channel, _answer(service, channel))
    os._exit(0)


def _answer(service: Service, channel: socket.socket) -> tuple[bool, object]:
    (method, arguments, extents), descriptors = receive(channel)
    try:
        if extents is not None:
            arguments = (*arguments, Region(descriptors[0], extents).buffers)
        return True, getattr(service, method)(*arguments)
    except RefimplError as error:
        return False, error
    except Exception as error:
        # Bindings have exception classes of their own, which the parent should not have to import.
        return False, DeviceError(f"the driver failed: {type(error).__name__} {error}".strip())


def _die_with_parent(lifeline: int) -> None:
    """Only the parent holds the other end of this pipe, so it closes however the parent ends."""

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    # That thread needs the interpreter's lock, which a stuck driver may hold. Linux does not.
    if hasattr(fcntl, "F_SETSIG"):
        with contextlib.suppress(OSError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
