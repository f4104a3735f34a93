"""What the worker asks of a backend, the code that calls one API's driver."""

from dataclasses import dataclass
from typing import Protocol

from refimpl.bits import Array
from refimpl.harness.device import Unusable
from refimpl.harness.launch import Batch, Limits
from refimpl.harness.signature import Signature
from refimpl.outcome import DeviceInfo


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    """All that is needed to build a kernel, again if the worker has had to be replaced."""

    name: str  # for messages
    code: bytes  # OpenCL C, SPIR-V, or the path of a shared library
    entry: str | None = None  # None is the only kernel
    options: tuple[str, ...] = ()
    signature: Signature | None = None  # if the driver will not be the one to say


class Feeder(Protocol):
    """Runs one kernel on consecutive f32 patterns, again and again."""

    def feed(self, start: int, slot: int) -> bool:
        """Put the outputs in this slot, after its guard band. Returns whether all looked intact."""

    def close(self) -> None: ...


class BuiltKernel(Protocol):
    signature: Signature

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        """Carry out a batch on page-aligned uint8 buffers, leaving them as the kernel did."""

    def feeder(self, batch: Batch, slots: list[Array]) -> Feeder | None:
        """A feeder that works on the device, or None where the host's memory is the device's."""

    def close(self) -> None: ...


class Backend(Protocol):
    def devices(self) -> list[DeviceInfo | Unusable]: ...

    def open(self, index: int) -> Limits:
        """Raises unless the device can build a kernel."""

    def build(self, request: BuildRequest) -> BuiltKernel: ...

    def close(self) -> None: ...
