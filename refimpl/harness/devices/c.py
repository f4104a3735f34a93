"""The `c` device: a function in a shared library, which a worker calls through ctypes."""

import ctypes
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError, unknown
from refimpl.files import explained, resolved
from refimpl.harness.device import Unusable
from refimpl.harness.job import Job
from refimpl.harness.launch import GUARD, Batch, LaunchLimits, Pointer
from refimpl.harness.signature import Signature
from refimpl.harness.source import KernelSource
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.harness.worker.device import DriverDevice, Scratch
from refimpl.harness.worker.discovery import Driver
from refimpl.outcome import DeviceInfo
from refimpl.toolchain.tools import run_tool


class CDevice(DriverDevice):
    driver = Driver("c", f"{__name__}:CBackend", "gcc")
    # A library can change its process's floating-point mode, and cannot be loaded afresh.
    is_exclusive = True

    @classmethod
    def survey(cls) -> Iterator[DeviceInfo | Unusable]:
        return iter(CBackend().devices())

    def check_own_kernel(self, job: Job) -> None:
        raise InputError("the c device calls your function: give --kernel FILE.c and --entry NAME")

    def request(
        self, job: Job, source: KernelSource, defines: tuple[str, ...], scratch: Scratch
    ) -> BuildRequest:
        assert job.kernel is not None
        name, path = source.name, resolved(job.kernel)
        if source.is_compiled:
            with explained("read", job.kernel):
                path.open("rb").close()
        else:
            path = scratch() / "kernel.so"
            path.write_bytes(source.binary(defines))
        names = _exports(path, job.timeout)
        if job.entry is None and len(names) != 1:
            known = f": one of {', '.join(names[:40])}" if names else ""
            raise InputError(f"name the function in {name} with --entry{known}")
        # The loader would happily find the C library's function of that name instead.
        if job.entry is not None and names and job.entry not in names:
            raise unknown("function", job.entry, names)
        return BuildRequest(name=name, code=os.fsencode(path), entry=job.entry or names[0])


def _exports(library: Path, timeout: float) -> list[str]:
    """The functions that a library defines, or none if there is no `nm` to say."""
    if (nm := shutil.which("nm")) is None:
        return []
    done = run_tool([nm, "-D", "--defined-only", str(library)], library, timeout)
    names = re.findall(r" [TWi] ([^\s@]+)", done.stdout.decode(errors="replace"))
    return [name for name in names if name not in ("_init", "_fini")]


class CBackend(Backend):
    def devices(self) -> list[DeviceInfo | Unusable]:
        host = DeviceInfo(
            api="c",
            name=f"{platform.machine()} host",
            platform=platform.system(),
            driver=" ".join(platform.libc_ver()).strip(),
            types=("f16", "bf16", "f32", "f64", "i32"),
        )
        return [host]

    def open(self, index: int) -> LaunchLimits:
        return LaunchLimits()

    def build(self, owner: ExitStack, request: BuildRequest) -> "CFunction":
        return CFunction(request)


class CFunction(BuiltKernel):
    def __init__(self, request: BuildRequest) -> None:
        assert request.entry is not None
        try:
            library = ctypes.CDLL(os.fsdecode(request.code))
        except OSError as error:
            reason = str(error).removeprefix(f"{os.fsdecode(request.code)}: ")
            raise DeviceError(f"cannot load {request.name}: {reason}", "build") from None
        try:
            self._function = library[request.entry]
        except AttributeError:
            raise InputError(f"{request.name} exports no function {request.entry!r}") from None
        self._function.restype = None  # it may be void, so a status means nothing
        self.signature = Signature(name=request.entry, language="c")

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        pointers = [ctypes.c_void_p(buffer.ctypes.data + GUARD) for buffer in buffers]
        for dispatch in batch.dispatches:
            # A count as wide as a register reads the same as an int or as a size_t.
            self._function(
                *(
                    pointers[x.buffer] if isinstance(x, Pointer) else ctypes.c_ssize_t(int(x))  # type: ignore[arg-type]
                    for x in dispatch.arguments
                )
            )
        ctypes.CDLL(None).fflush(None)  # what the function printed
