"""What every kind of device provides: a `Device` builds a job into a `Program`, which runs."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.harness.calls.launcher import Launcher
from refimpl.harness.calls.telling import as_launched
from refimpl.harness.calls.wording import untried
from refimpl.harness.job import Job
from refimpl.harness.signature import Signature
from refimpl.layout import Layout
from refimpl.outcome import DeviceInfo, Outcome


@dataclass(frozen=True)
class Unusable:
    """A device that a driver offers, but that can run nothing."""

    api: str
    name: str
    platform: str
    reason: str


@dataclass(frozen=True)
class Chunk:
    """The outputs for consecutive input bit patterns from `start`."""

    start: int
    outcome: Outcome  # `unwritten` is None where every place was written
    # Where another process of this user can map the same outputs, if the system has such a path.
    path: str | None = None
    offset: int = 0  # bytes


class Program(ABC):
    """A job, built for a device. It has a launcher if it calls a kernel through an interface."""

    def __init__(self, job: Job, device: DeviceInfo, launcher: Launcher | None = None) -> None:
        self.job = job
        signature = launcher.signature if launcher else Signature(name="", language="")
        call = job.call if job.kernel else job.call.on_a_device()
        self.info = replace(  # the device, and how the kernel was built for it
            device,
            build_options=tuple(job.flags.arguments()),
            kernel=job.kernel.name if job.kernel else job.expr or "",
            width=max(job.width, launcher.width) if job.kernel and launcher else job.width,
            call=launcher.shown if launcher else "",
            compute=call.compute.name if call.converts else device.compute,
            float_controls=signature.float_controls,
            relaxed_precision=signature.relaxed_precision,
            images=launcher.images if launcher else (),
        )
        self._launcher = launcher
        self.is_flat = not (launcher and launcher.is_shaped)  # it takes no notice of a layout
        # How many elements it can stop after, if it is told the length of its buffers.
        self.length_unit: int | None = None
        if launcher and (launcher.unit or signature.measures_arrays):
            self.length_unit = launcher.unit or (launcher.width if launcher.whole_steps else 1)
        # Each row of a shaped kernel ends in a tail if it takes vectors, as a C function may.
        self.has_row_tails = launcher is not None and launcher.has_row_tails
        self.covers_padding = launcher is not None and launcher.convention.padding == "ignore"

    def adjusted(self, layout: Layout) -> Layout:
        """A user's layout as this kernel takes it."""
        return self._launcher.adjusted(layout) if self._launcher else layout

    def describe(self, layout: Layout) -> DeviceInfo:
        """`info` for a run on this layout, with the macros that the interface defines for it."""
        launcher, macros = self._launcher, tuple[str, ...]()
        if launcher and launcher.convention.defines:
            macros = tuple(f"-D{each}" for each in next(launcher.plan(layout)).defines)
        options = (*macros, *self.info.build_options)
        return replace(self.info, interface=self.job.interface.name, build_options=options)

    def notes_on(self, layout: Layout, *, passed: bool) -> list[str]:
        """What a reader should know of how a user's kernel was called."""
        if (launcher := self._launcher) is None or self.job.kernel is None:
            return []
        if passed:
            return untried(launcher.convention, layout)
        return [as_launched(launcher, next(launcher.plan(layout)))]

    @abstractmethod
    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        """Run on whole 1-D buffers, each of its operand's size. They are left unmodified.

        With `probing`, a user's kernel gets the extra launches that show whether it reads its
        output, and where its bounds check stops.
        """

    def stream(
        self, starts: Iterable[int], count: int, *, hold: int = 1, in_place: bool = False
    ) -> Generator[Chunk, None, None]:
        """Run a one-input kernel on the `count` bit patterns from each start, in order.

        Patterns wrap round at the type's width. Only the outputs of the latest `hold` chunks are
        sure to stay as they are, and a program's next stream ends this one. A CPU device likes
        about 2^20 to 2^22 a chunk; a GPU, 2^24.
        """
        if (op := self.job.op).arity != 1:
            takes = "two" if op.arity == 2 else "three"
            raise InputError(
                f"{op.name} takes {takes} inputs, so consecutive patterns cannot feed it"
            )
        if count < 1 or hold < 1:
            raise InputError(f"count and hold must be at least 1, not {count} and {hold}")
        return (Chunk(start, self.run_patterns(start, count, in_place)) for start in starts)

    def run_patterns(self, start: int, count: int, in_place: bool) -> Outcome:
        fmt = self.job.storage
        patterns = np.arange(count, dtype=np.uint64).astype(fmt.uint)
        patterns += fmt.uint.type(start % (1 << fmt.width))
        layout = Layout([count], in_place=in_place)
        outcome = self.run([patterns.view(fmt.dtype)], layout, probing=False)
        if outcome.unwritten is not None and not outcome.unwritten.any():
            return replace(outcome, unwritten=None)
        return outcome

    def close(self) -> None:  # noqa: B027
        """Free what it holds."""


class Device(ABC):
    """Something that runs kernels. Each kind has a subclass, named in `device_kinds`."""

    info: DeviceInfo

    def __init__(self, text: str = "") -> None:  # noqa: B027
        """Open the first usable device of this kind whose platform or name contains `text`."""

    @classmethod
    def survey(cls) -> Iterator[DeviceInfo | Unusable]:
        """The devices of this kind on this machine. A DeviceError says why there are none."""
        with closing(cls()) as device:
            yield device.info

    @abstractmethod
    def build(self, job: Job) -> Program: ...

    def close(self) -> None:  # noqa: B027
        """Free what it holds."""
