"""The worker's end: a backend, the code that calls one API's driver, and what it has built."""

import pkgutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from refimpl.bits import Array
from refimpl.errors import RefimplError
from refimpl.formats import Format
from refimpl.harness.device import Unusable
from refimpl.harness.launch import Batch, LaunchLimits
from refimpl.harness.signature import Signature
from refimpl.harness.worker.feeding import Feed, HostFeeder, in_place_feeder
from refimpl.harness.worker.memory import Extent, SharedRegion
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import ToolError


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    """All that is needed to build a kernel, again if the worker has had to be replaced."""

    name: str  # for messages
    code: bytes  # OpenCL C, SPIR-V, a cubin or PTX, or the path of a shared library
    entry: str | None = None  # None is the only kernel
    options: tuple[str, ...] = ()
    signature: Signature | None = None  # if the driver will not be the one to say


class BuiltKernel(ABC):
    signature: Signature

    @abstractmethod
    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        """Carry out a batch on page-aligned uint8 buffers, leaving them as the kernel did."""

    def feeder(self, owner: ExitStack, batch: Batch, slots: list[Array]) -> Feed | None:
        """A feeder that works on the device, or None where the host's memory is the device's."""
        return None


class Backend(ABC):
    """The parent asks for its methods by name. Kernels and streams go by keys that it picks.

    An `owner` frees what was made for one kernel or stream, or for the backend itself.
    """

    def __init__(self) -> None:
        self.owner = ExitStack()
        self._made: dict[int, Any] = {}
        self._owners: dict[int, ExitStack] = defaultdict(ExitStack)

    @abstractmethod
    def devices(self) -> list[DeviceInfo | Unusable]: ...

    @abstractmethod
    def open(self, index: int) -> LaunchLimits:
        """Raises unless the device can build a kernel."""

    @abstractmethod
    def build(self, owner: ExitStack, request: BuildRequest) -> BuiltKernel: ...

    def load(self, key: int, request: BuildRequest) -> Signature:
        kernel = self._made[key] = self.build(self._owners[key], request)
        return kernel.signature

    def execute(self, key: int, batch: Batch, buffers: list[Array]) -> None:
        self._made[key].execute(batch, buffers)

    def open_stream(
        self, key: int, kernel: int, batch: Batch, fmt: Format, trusted: bool, buffers: list[Array]
    ) -> bool:
        """`fmt` is the output's. Returns whether the feeder is a `HostFeeder`."""
        built, (source, *slots) = self._made[kernel], buffers
        execute, feed = partial(built.execute, batch), None
        if batch.in_place:
            feed = in_place_feeder(execute, slots, fmt)
        elif fmt.size == 4:  # a device's feeder works in words
            feed = built.feeder(self._owners[key], batch, slots)
        self._made[key] = feed or HostFeeder(execute, source, slots, fmt, trusted)
        return feed is None

    def feed(self, key: int, *arguments: int) -> bool:
        return bool(self._made[key](*arguments))

    def release(self, key: int) -> None:
        self._owners.pop(key, ExitStack()).close()
        self._made.pop(key, None)

    def close(self) -> None:
        for key in reversed(list(self._owners)):  # a stream before its kernel
            self.release(key)
        self.owner.close()


@cache
def _backend(name: str) -> Any:
    return pkgutil.resolve_name(name)()


def answer(
    backend: str, method: str, arguments: Sequence[Any], extents: Sequence[Extent] = (), *fds: int
) -> Any:
    """With extents and a descriptor, that region's buffers are the method's last argument."""
    try:
        buffers = [SharedRegion(descriptor, extents).buffers for descriptor in fds]
        return getattr(_backend(backend), method)(*arguments, *buffers)
    except RefimplError:
        raise
    except Exception as error:
        # Bindings have exception classes of their own, which the parent should not have to import.
        message = f"the driver failed: {type(error).__name__} {error}".strip()
        raise ToolError(message, log=str(error)) from None
