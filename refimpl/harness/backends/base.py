"""What the worker asks of a driver, and the plain data that passes between the two processes."""

from dataclasses import dataclass
from typing import Protocol

from refimpl.bits import Array
from refimpl.harness.base import Unusable
from refimpl.harness.launch import Batch, Limits, Triple
from refimpl.harness.reflection import Shader
from refimpl.outcome import DeviceInfo


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that is needed to build a kernel, again if the worker has had to be replaced."""

    name: str  # for messages
    code: bytes  # OpenCL C, SPIR-V, or the path of a shared library
    entry: str | None = None  # None is the only kernel
    options: tuple[str, ...] = ()
    shader: Shader | None = None


@dataclass(frozen=True)
class Parameter:
    """An OpenCL kernel's parameter. Its type and kind are None where the driver will not say."""

    type: str | None = None  # as declared, without its star
    is_buffer: bool | None = None
    is_constant: bool = False  # a pointer to __constant memory


@dataclass(frozen=True, kw_only=True)
class Built:
    """What only the driver knows about a kernel."""

    entry: str = ""
    parameters: tuple[Parameter, ...] = ()
    required_size: Triple | None = None
    largest_group: int = 1
    constant_bytes: int | None = None  # the room for each __constant parameter, if it has any


class Feeder(Protocol):
    """Runs one kernel on consecutive f32 patterns, again and again."""

    def feed(self, start: int, slot: int) -> bool:
        """Put the outputs in this slot, after its guard band. Returns whether all looked intact."""

    def close(self) -> None: ...


class Kernel(Protocol):
    built: Built

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        """Carry out a batch on page-aligned uint8 buffers, leaving them as the kernel did."""

    def feeder(self, batch: Batch, slots: list[Array]) -> Feeder | None:
        """A feeder that works on the device, or None where the host's memory is the device's."""

    def close(self) -> None: ...


class Backend(Protocol):
    def devices(self) -> list[DeviceInfo | Unusable]: ...

    def open(self, index: int) -> Limits:
        """Raises unless the device can build a kernel."""

    def build(self, recipe: Recipe) -> Kernel: ...

    def close(self) -> None: ...
