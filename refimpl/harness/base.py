"""The one protocol behind every device."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.layout import Layout
from refimpl.models.base import Setting
from refimpl.ops import AboutCall, Call
from refimpl.outcome import DeviceInfo, Outcome
from refimpl.toolchain import DEFAULT_TIMEOUT, Flags

INTERFACES = ("default", "ncnn", "acl")


@dataclass(frozen=True, kw_only=True)
class Job(AboutCall):
    """What to build: the harness's own kernel for `op`, unless `kernel` or `expr` is given."""

    call: Call
    setting: Setting = field(default_factory=Setting)  # for the interpreter
    named_compute: Format | None = None  # the compute type, if the user named it at all
    kernel: Path | None = None
    expr: str | None = None  # in x, or in a and b (also x and y) for two inputs
    entry: str | None = None
    interface: str = "default"
    width: int = 1
    flags: Flags = field(default_factory=Flags)
    spec: tuple[tuple[int, str], ...] = ()  # specialization constants: id, value as typed
    timeout: float = DEFAULT_TIMEOUT  # seconds for the build, and for each launch
    step_limit: int | None = None  # for the interpreter; None is its default


@dataclass(frozen=True)
class Unusable:
    """A device that a driver offers, but that can run nothing."""

    api: str
    name: str
    platform: str
    reason: str


class Program(Protocol):
    """A kernel built for a device. `info` includes how it was built."""

    @property
    def info(self) -> DeviceInfo: ...

    @property
    def length_unit(self) -> int | None:
        """The elements in each item of its buffers, or None if it is not told their length."""

    @property
    def covers_padding(self) -> bool:
        """Whether its interface hands it the gaps between elements as part of its work."""

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        """Run on whole 1-D buffers of `layout.size` elements, which are left unmodified.

        With `probing`, a user's kernel gets the extra launches that show whether it reads its
        output, and where its bounds check stops.
        """

    def close(self) -> None: ...


@dataclass(frozen=True)
class Chunk:
    """The outputs for consecutive input bit patterns from `start`."""

    start: int
    outcome: Outcome  # `unwritten` is None where every place was written
    # Where another process of this user can map the same outputs, if the system has such a path.
    path: str | None = None
    offset: int = 0  # bytes


@runtime_checkable
class Streaming(Protocol):
    """A program with a fast path for sweeps. `refimpl.harness.stream` serves any program."""

    def stream(
        self, starts: Iterable[int], count: int, *, hold: int = 1
    ) -> Generator[Chunk, None, None]:
        """Run a one-input kernel on the `count` bit patterns from each start, in order.

        Patterns wrap round at the type's width. Outputs are read-only views of shared memory, and
        only those of the latest `hold` chunks stay as they are; the device meanwhile runs the next.
        That takes hold + 2 buffers. A CPU device likes about 2^20 to 2^22 a chunk; a GPU, 2^24.

        In f32 the inputs are made, the outputs poisoned, and both checked with their guard bands
        beside the kernel: on a GPU nothing is uploaded, and the host touches no element. A chunk
        that shows any damage is run again as `Program.run` would, which names the fault.
        """


class Device(Protocol):
    """Something that runs kernels."""

    @property
    def info(self) -> DeviceInfo: ...

    def build(self, job: Job) -> Program: ...

    def close(self) -> None: ...
