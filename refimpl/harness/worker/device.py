"""A device whose driver lives in a worker, and a program that outlives that worker."""

import itertools
import tempfile
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from refimpl.bits import Array, as_uint
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import DeviceError, InputError
from refimpl.formats import F16
from refimpl.harness.calls.matching import choose
from refimpl.harness.calls.telling import as_launched
from refimpl.harness.device import Chunk, Device, Program, Unusable
from refimpl.harness.guards import GuardedKernel
from refimpl.harness.job import Job
from refimpl.harness.kernels.body import needed_types
from refimpl.harness.launch import Batch
from refimpl.harness.signature import Signature
from refimpl.harness.source import KernelSource, meant_for
from refimpl.harness.worker.backend import BuildRequest
from refimpl.harness.worker.client import Worker
from refimpl.harness.worker.discovery import Driver
from refimpl.harness.worker.memory import SharedRegion
from refimpl.harness.worker.ring import Ring
from refimpl.layout import Layout
from refimpl.outcome import DeviceInfo, KernelFault, Outcome
from refimpl.process import Ticket
from refimpl.toolchain import Flags

Scratch = Callable[[], Path]  # gives a folder that lasts as long as the program

_AHEAD = 3  # queued launches; with fewer, a device and its reader wait for each other

_Variant = tuple[Flags, tuple[str, ...]]  # one build: its flags, and an interface's macros


class DriverDevice(Device):
    """A subclass names its driver, and says what that is given to build."""

    driver: Driver
    also_takes: ClassVar[tuple[str, ...]] = ()  # other kinds, whose files it will try to build
    is_exclusive: ClassVar[bool] = False  # each program needs a worker of its own

    def __init__(self, text: str = "") -> None:
        self.worker, self.info, self.limits = self.driver.connect(text)

    @classmethod
    def survey(cls) -> Iterator[DeviceInfo | Unusable]:
        for attempt in cls.driver.try_each(lambda _: True):
            if not isinstance(attempt, Unusable):
                attempt.worker.close()
            yield attempt if isinstance(attempt, Unusable) else attempt.info

    def build(self, job: Job) -> "DriverProgram":
        api, language = self.info.api, DEVICE_KINDS[self.info.api].language
        assert language is not None
        job.check(language)
        if job.kernel is None:
            self.check_own_kernel(job)
        elif (kind := meant_for(job.kernel)) and kind.name not in (api, *self.also_takes):
            raise InputError(f"{job.kernel.name} is a kernel for --device {kind.name}, not {api}")
        return DriverProgram(self, job, self.source_of(job))

    def source_of(self, job: Job) -> KernelSource:
        return KernelSource(job, DEVICE_KINDS[self.info.api].language or "")

    def check_own_kernel(self, job: Job) -> None:
        """Refuse to generate a kernel in a type that this device lacks."""
        name, types = self.info.name, self.info.types
        for fmt in needed_types(job):
            if fmt.name not in types:
                hint = f". For {job.storage} in memory, add --compute f32" if fmt is F16 else ""
                raise InputError(f"{name} has no {fmt}; it has {', '.join(types)}{hint}")

    @abstractmethod
    def request(
        self, job: Job, source: KernelSource, defines: tuple[str, ...], scratch: Scratch
    ) -> BuildRequest:
        """What its backend builds, with an interface's macros before the job's."""

    def explain(self, error: DeviceError) -> DeviceError:
        """A better error for a failure of the driver, if its cause is known."""
        return error

    def live_worker(self) -> Worker:
        """Its worker, or a new one on the same device if that has ended or is taken."""
        if not self.worker.alive or self.worker.is_taken:
            self.worker, _, self.limits = self.driver.connect(self.info)
        self.worker.is_taken = self.is_exclusive
        return self.worker

    def close(self) -> None:
        self.worker.close()


class DriverProgram(Program):
    """A kernel in a worker. If that dies, the next call builds it again in a new one."""

    def __init__(self, device: DriverDevice, job: Job, source: KernelSource) -> None:
        self._device, self.job = device, job
        self._sources = {job.flags: source}
        self._folders = ExitStack()
        self._is_closed = False
        self._requests: dict[_Variant, BuildRequest] = {}
        self._built: dict[_Variant, tuple[int, Signature]] = {}  # with its key in the worker
        self._worker: Worker | None = None
        self._ring: Ring | None = None
        self._ring_purpose: object = None

        def build(job: Job, defines: tuple[str, ...]) -> Signature:
            if job.flags not in self._sources:
                self._sources[job.flags] = device.source_of(job)
            return self._kernel(job, defines)[2]

        try:
            self.launcher = choose(job, source.language, device.limits, source.width, build)
        except BaseException:
            self.close()
            raise
        info = replace(device.info, interface=job.interface.name)
        super().__init__(self.launcher.job, info, self.launcher)

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        guarded = GuardedKernel(self._execute, self.job, self.launcher)
        return guarded.run(inputs, layout, probing=probing)

    def stream(
        self, starts: Iterable[int], count: int, *, hold: int = 1, in_place: bool = False
    ) -> Generator[Chunk, None, None]:
        """Outputs are read-only views of shared buffers; the device runs a few chunks ahead.

        With a 32-bit input, the worker makes the inputs and poisons the outputs, and both are
        checked, as are their guard bands. If the output has 32 bits too, a GPU does all that, and
        the host touches no element. A chunk that shows any damage is run again as `run` would, to
        name the fault.
        """
        by_run = super().stream(starts, count, hold=hold, in_place=in_place)  # checks its arguments
        batch = self.launcher.streamed(count, in_place) if self.job.storage.size == 4 else None
        if batch is None:
            yield from by_run
            return
        ring = self._ring_for(batch, hold + _AHEAD)

        def collect(start: int, slot: int, intact: Callable[[], Array | None]) -> Chunk:
            if (output := intact()) is None:
                outcome = self._diagnosed(start, ring.output(slot), in_place)
            else:
                outcome = Outcome(output)
            outcome.output.flags.writeable = False
            return Chunk(start, outcome, ring.path, ring.offset(slot))

        pending: deque[tuple[int, int, Callable[[], Array | None]]] = deque()
        for start, slot in zip(starts, itertools.cycle(range(hold + _AHEAD))):
            pending.append((start, slot, ring.feed(start, slot)))
            if len(pending) > _AHEAD:
                yield collect(*pending.popleft())
        while pending:
            yield collect(*pending.popleft())

    def close(self) -> None:
        self._close_ring()
        if self._worker is not None:
            if self._device.is_exclusive:
                self._worker.close()
            for key, _ in self._built.values():
                self._worker.send("release", key)
        self._built.clear()
        self._requests.clear()
        self._is_closed = True
        self._folders.close()

    def _scratch(self) -> Path:
        """Few programs need a folder, and a kill would leave it, so it is made on demand."""
        return Path(self._folders.enter_context(tempfile.TemporaryDirectory(prefix="refimpl-")))

    def _kernel(self, job: Job, defines: tuple[str, ...]) -> tuple[Worker, int, Signature]:
        """A live worker, the key of this kernel in it, and what the kernel declares."""
        if self._is_closed:
            raise DeviceError("the program has been closed")
        variant, source = (job.flags, defines), self._sources[job.flags]
        if variant not in self._requests:
            self._requests[variant] = self._device.request(job, source, defines, self._scratch)
        if self._worker is None or not self._worker.alive:
            self._built.clear()
            self._worker = self._device.live_worker()
        if variant not in self._built:
            key = self._worker.new_key()
            ticket = self._worker.send("load", key, self._requests[variant])
            self._built[variant] = key, self._result(self._worker, ticket, "building")
        return self._worker, *self._built[variant]

    def _ring_for(self, batch: Batch, slots: int) -> Ring:
        """It is kept for the next stream, since fresh memory costs more than a quick kernel."""
        worker, kernel, _ = self._kernel(self.job, batch.defines)
        purpose = worker, batch.count, batch.in_place, slots
        if self._ring is None or self._ring_purpose != purpose:
            self._close_ring()
            self._ring = Ring(worker, kernel, self.job, batch, slots, self._result)
            self._ring_purpose = purpose
        return self._ring

    def _close_ring(self) -> None:
        if self._ring is not None:
            self._ring.close()
        self._ring = None

    def _execute(self, batch: Batch, buffers: list[Array]) -> Sequence[KernelFault]:
        worker, key, _ = self._kernel(self.job, batch.defines)
        region = SharedRegion.create([buffer.size for buffer in buffers])
        for shared, buffer in zip(region.buffers, buffers, strict=True):
            shared[:] = buffer
        self._result(worker, worker.send("execute", key, batch, region=region), "running", batch)
        for shared, buffer in zip(region.buffers, buffers, strict=True):
            buffer[:] = shared
        return ()

    def _diagnosed(self, start: int, output: Array, in_place: bool) -> Outcome:
        """Run a damaged chunk again as `run` would, and put the new results in its place."""
        again = self.run_patterns(start, output.size, in_place)
        # A race may not strike twice, but the first run stays damaged.
        is_clean = not again.faults and again.unwritten is None
        if is_clean and (as_uint(again.output) != as_uint(output)).any():
            message = f"Two runs on the {output.size:,} inputs from {start:#010x} disagree."
            again = replace(again, faults=(KernelFault("not-repeatable", message),))
        output[:] = again.output
        return replace(again, output=output)

    def _result(self, worker: Worker, ticket: Ticket, verb: str, batch: Batch | None = None) -> Any:
        what = self.job.kernel.name if self.job.kernel else "the kernel"
        try:
            return worker.receive(ticket, self.job.timeout, f"{verb} {what}")
        except DeviceError as error:
            if error.kind != "driver":
                raise
            worker.stop()  # a device that is lost stays lost to its process
            if batch is not None and self.job.kernel is not None:
                error = DeviceError(f"{error}\n{as_launched(self.launcher, batch)}")
            raise self._device.explain(error) from None
