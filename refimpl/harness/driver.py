"""The devices that live in a worker process: OpenCL, Vulkan and C."""

import itertools
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError
from refimpl.formats import F32
from refimpl.harness import recipes
from refimpl.harness.backends.base import Built, Recipe
from refimpl.harness.base import Chunk, Job
from refimpl.harness.discovery import connect
from refimpl.harness.guards import run_guarded
from refimpl.harness.kernels import compute_type
from refimpl.harness.launch import GUARD, Batch, Signature, check_job, flat_batch
from refimpl.harness.memory import Region
from refimpl.harness.streaming import check_stream, run_patterns
from refimpl.harness.worker import Worker
from refimpl.layout import Layout
from refimpl.outcome import DeviceInfo, KernelFault, Outcome

_LANGUAGES = {"opencl": "opencl", "vulkan": "glsl", "c": "c"}
_NO_LINKER = (
    "PoCL could not link the kernel. It runs the system's linker, which needs gcc's and the C "
    "library's development files. On Debian: apt-get install gcc libc6-dev"
)
_KEYS = itertools.count()


class DriverDevice:
    """The first usable device of an API whose platform or name contains `text`."""

    def __init__(self, api: str, text: str = "") -> None:
        self._api = api
        self.worker, self._info, self.limits = connect(api, text)

    @property
    def info(self) -> DeviceInfo:
        return self._info

    def reconnect(self) -> None:
        """Open the same device in a new worker."""
        self.worker, _, self.limits = connect(self._api, self._info)

    def build(self, job: Job) -> "DriverProgram":
        check_job(job, _LANGUAGES[self._api])
        recipes.check_device(job, self.info)
        return DriverProgram(self, job)

    def close(self) -> None:
        self.worker.close()


class DriverProgram:
    """A kernel in a worker. If that dies, the next call builds it again in a new one."""

    def __init__(self, device: DriverDevice, job: Job) -> None:
        self._device, self.job = device, job
        self._api = device.info.api
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._is_closed = False
        self._recipes: dict[tuple[str, ...], Recipe] = {}  # by the interface's macros
        self._keys: dict[tuple[str, ...], int] = {}
        self._worker: Worker | None = None
        self._defines: tuple[str, ...] = ()
        try:
            self._signature = self._prepare()
        except BaseException:
            self.close()
            raise

    @property
    def info(self) -> DeviceInfo:
        job = self.job
        compute = job.compute if job.kernel else compute_type(job)
        options = [*(f"-D{define}" for define in self._defines), *job.flags.arguments()]
        shader = self._recipes[()].shader if self._api == "vulkan" else None
        return replace(
            self._device.info,
            float_controls=shader.float_controls if shader else (),
            relaxed_precision=shader is not None and shader.relaxed_precision,
            build_options=tuple(options),
            kernel=job.kernel.name if job.kernel else job.expr or "",
            width=max(job.width, self._signature.step) if job.kernel else job.width,
            interface=job.interface,
            compute="" if compute is job.storage else compute.name,
        )

    @property
    def length_unit(self) -> int | None:
        return self._signature.length_unit

    @property
    def covers_padding(self) -> bool:
        return self._signature.covers_padding(self.job)

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        job, signature, limits = self.job, self._signature, self._device.limits
        return run_guarded(self._execute, job, signature, limits, inputs, layout, probing=probing)

    def stream(
        self, starts: Iterable[int], count: int, *, hold: int = 1
    ) -> Generator[Chunk, None, None]:
        job = self.job
        check_stream(job, count, hold)
        limits = self._device.limits
        batch = flat_batch(job, self._signature, 0, count, limits)
        size = 2 * GUARD + 4 * batch.length
        is_plain = job.interface == "default" and not self._signature.constant_bytes
        if size > limits.buffer_bytes or job.storage is not F32 or not is_plain:
            for start in starts:
                yield Chunk(start, run_patterns(self, job.storage, start, count))
            return
        worker, kernel, key = *self._kernel(()), next(_KEYS)
        region = Region.create([size] * (hold + 2))
        trusted = job.kernel is None and job.expr is None
        try:
            ticket = worker.submit("open_stream", key, kernel, batch, trusted, region=region)
            self._result(worker, ticket, "preparing to run")
            pending: deque[tuple[int, int, int]] = deque()
            for start, slot in zip(starts, itertools.cycle(range(hold + 1))):
                pending.append((worker.submit("feed", key, start % 2**32, slot), start, slot))
                if len(pending) > 1:
                    yield self._collect(worker, region, count, *pending.popleft())
            if pending:
                yield self._collect(worker, region, count, *pending.popleft())
        finally:
            worker.tell("release", key)

    def close(self) -> None:
        if self._worker is not None:
            if self._api == "c":
                self._worker.close()
            for key in self._keys.values():
                self._worker.tell("release", key)
        self._keys.clear()
        self._recipes.clear()
        self._is_closed = True
        if self._folder is not None:
            self._folder.cleanup()

    def _scratch(self) -> Path:
        """A folder that lasts as long as the program. Few need one, and a kill would leave it."""
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="refimpl-")
        return Path(self._folder.name)

    def _prepare(self) -> Signature:
        job = self.job
        if self._api == "vulkan":
            recipe = self._recipes[()] = recipes.vulkan_recipe(job)
            assert recipe.shader is not None
            limits = self._device.limits
            signature = recipes.vulkan_signature(job, recipe.name, recipe.shader, limits)
            self._kernel(())
            return signature
        if self._api == "c":
            self._recipes[()] = recipes.c_recipe(job, self._scratch)
            self._kernel(())
            return Signature(language="c", takes_count=True)
        if job.interface == "acl":
            return Signature(language="opencl")  # its macros depend on the row, so it builds later
        self._kernel(())
        return recipes.opencl_signature(job, self._built)

    def _kernel(self, defines: tuple[str, ...]) -> tuple[Worker, int]:
        """A live worker, and the key of this kernel in it."""
        if self._is_closed:
            raise DeviceError("the program has been closed")
        device = self._device
        if self._worker is None or not self._worker.alive:
            self._keys.clear()
            if not device.worker.alive or (self._api == "c" and device.worker.is_taken):
                device.reconnect()
            self._worker = device.worker
            # A library can change its process's floating-point mode, and cannot be loaded afresh.
            self._worker.is_taken = self._api == "c"
        if defines not in self._keys:
            if defines not in self._recipes:
                self._recipes[defines] = recipes.opencl_recipe(self.job, defines, self._scratch)
            key = next(_KEYS)
            ticket = self._worker.submit("build", key, self._recipes[defines])
            self._built: Built = self._result(self._worker, ticket, "building")
            self._keys[defines] = key
        self._defines = defines
        return self._worker, self._keys[defines]

    def _execute(self, batch: Batch, buffers: list[Array]) -> Sequence[KernelFault]:
        worker, key = self._kernel(batch.defines)
        if self.job.interface == "acl":
            recipes.opencl_signature(self.job, self._built)
        region = Region.create([buffer.size for buffer in buffers])
        for shared, buffer in zip(region.buffers, buffers, strict=True):
            shared[:] = buffer
        self._result(worker, worker.submit("execute", key, batch, region=region), "running")
        for shared, buffer in zip(region.buffers, buffers, strict=True):
            buffer[:] = shared
        return ()

    def _collect(
        self, worker: Worker, region: Region, count: int, ticket: int, start: int, slot: int
    ) -> Chunk:
        output = region.buffers[1 + slot][GUARD:][: 4 * count].view(np.float32)
        outcome = Outcome(output)
        if not self._result(worker, ticket, "running"):
            again = run_patterns(self, F32, start, count)
            # A race may not strike twice, but the first run stays damaged.
            is_clean = not again.faults and again.unwritten is None
            if is_clean and (again.output.view(np.uint32) != output.view(np.uint32)).any():
                message = f"Two runs on the {count:,} inputs from {start:#010x} disagree."
                again = replace(again, faults=(KernelFault("not-repeatable", message),))
            output[:] = again.output
            outcome = replace(again, output=output)
        output.flags.writeable = False
        return Chunk(start, outcome, region.path, region.extents[1 + slot][0] + GUARD)

    def _result(self, worker: Worker, ticket: int, verb: str) -> Any:
        what = self.job.kernel.name if self.job.kernel else "the kernel"
        try:
            return worker.result(ticket, self.job.timeout, f"{verb} {what}")
        except DeviceError as error:
            if error.kind == "driver":
                worker.kill()  # a device that is lost stays lost to its process
            if self._device.info.platform.startswith("Portable") and _is_link_failure(error):
                raise DeviceError(f"{_NO_LINKER}\n{error}", "missing") from None
            raise


def _is_link_failure(error: DeviceError) -> bool:
    signs = ("Final linking", "linker command failed", "unable to execute command")
    return error.kind == "driver" and any(sign in str(error) for sign in signs)
