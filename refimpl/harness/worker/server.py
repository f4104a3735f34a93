"""The worker's end: it holds one backend, with its kernels and streams."""

import pkgutil
from collections.abc import Sequence
from functools import cache
from typing import Any

from refimpl.bits import Array
from refimpl.errors import RefimplError
from refimpl.harness.device import Unusable
from refimpl.harness.launch import Batch, Limits
from refimpl.harness.signature import Signature
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel, Feeder
from refimpl.harness.worker.feeding import HostFeeder
from refimpl.harness.worker.memory import Extent, Region
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import ToolError


class Service:
    """Each method is a request. Kernels and streams go by keys that the parent picks."""

    def __init__(self, backend: str) -> None:
        self._backend: Backend = pkgutil.resolve_name(backend)()
        self._kernels: dict[int, BuiltKernel] = {}
        self._feeders: dict[int, Feeder] = {}

    def devices(self) -> list[DeviceInfo | Unusable]:
        return self._backend.devices()

    def open(self, index: int) -> Limits:
        return self._backend.open(index)

    def build(self, key: int, request: BuildRequest) -> Signature:
        self._kernels[key] = self._backend.build(request)
        return self._kernels[key].signature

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
        self._backend.close()


_service = cache(Service)


def answer(
    backend: str, method: str, arguments: Sequence[Any], extents: Sequence[Extent] = (), *fds: int
) -> Any:
    """With extents and a descriptor, that region's buffers are the method's last argument."""
    try:
        buffers = [Region(descriptor, extents).buffers for descriptor in fds]
        return getattr(_service(backend), method)(*arguments, *buffers)
    except RefimplError:
        raise
    except Exception as error:
        # Bindings have exception classes of their own, which the parent should not have to import.
        message = f"the driver failed: {type(error).__name__} {error}".strip()
        raise ToolError(message, log=str(error)) from None
