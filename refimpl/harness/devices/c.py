"""The `c` device: a function in a shared library, which a worker calls through ctypes."""

import ctypes
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError, unknown
from refimpl.files import explained, resolved
from refimpl.harness.device import Unusable
from refimpl.harness.job import Job
from refimpl.harness.launch import (
    GUARD,
    VECTOR_BYTES,
    Batch,
    ConstantData,
    LaunchLimits,
    Passed,
    Pointer,
)
from refimpl.harness.signature import Signature
from refimpl.harness.source import KernelSource
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.harness.worker.device import DriverDevice, Scratch
from refimpl.harness.worker.discovery import Driver
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import ToolError
from refimpl.toolchain.c import FINDER, compile_c
from refimpl.toolchain.symbols import Symbol, symbols

_MISSING = (
    ". Give the file that defines it as another --kernel. If it is a table that a function fills, "
    "have that called with --build-options=-Wl,-init,FUNCTION"
)


class CDevice(DriverDevice):
    driver = Driver("c", "gcc")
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
        request = BuildRequest(name=name, code=os.fsencode(path), entry=job.entry)
        if (table := symbols(path, job.timeout)) is None:
            if job.entry is None:
                raise InputError(f"name the function in {name} with --entry")
            return request

        entry = job.entry or _sole_function(table, source, path, job.timeout)
        if (found := _exported(table, entry, name)) is None:
            _build_inner(replace(job, entry=entry), source, defines, path)
            return replace(request, entry=entry, options=(FINDER,))
        if not source.is_compiled and any(each.may_be_missing for each in table):
            # The file's other functions may need the rest of their runtime.
            flags = source.flags_with(defines)
            path.write_bytes(compile_c(job.kernel, flags, only=found, timeout=job.timeout))
        return replace(request, entry=entry, options=(found,))


def _sole_function(table: list[Symbol], source: KernelSource, path: Path, timeout: float) -> str:
    names = _names(table) or _all_names(source, path, timeout)
    if len(names) != 1:
        known = f": one of {', '.join(names[:40])}" if names else ""
        raise InputError(f"name the function in {source.name} with --entry{known}")
    return names[0]


def _exported(table: list[Symbol], entry: str, file: str) -> str | None:
    """The symbol that `entry` means. The loader would find the C library's functions too."""
    found = [each for each in table if each.is_function and each.answers_to(entry)]
    found = [each for each in found if each.symbol == entry] or found
    if len(found) > 1:
        flags = "".join(f"\n  --entry {shlex.quote(each.declared)}" for each in found)
        raise InputError(f"{entry} is overloaded in {file}. Choose one:{flags}")
    return found[0].symbol if found else None


def _all_names(source: KernelSource, path: Path, timeout: float) -> list[str]:
    """Of the functions that could be called, and that the compiler has kept."""
    return _names(symbols(path, timeout, hidden=not source.is_compiled) or [])


def _names(table: list[Symbol]) -> list[str]:
    """Weak functions are mostly the inline ones of C++ headers."""
    functions = [each for each in table if each.is_function]
    own = [each for each in functions if each.kind != "W"] or functions
    return sorted({each.name for each in own})


def _build_inner(job: Job, source: KernelSource, defines: tuple[str, ...], path: Path) -> None:
    """Build a library that gives the address of a function which the file does not export."""
    assert job.kernel is not None
    assert job.entry is not None
    entry, reason, known = job.entry, "", _all_names(source, path, job.timeout)
    if not source.is_compiled:
        flags = source.flags_with(defines)
        try:
            path.write_bytes(compile_c(job.kernel, flags, inner=entry, timeout=job.timeout))
        except ToolError as error:
            reason = "".join(f": {each}" for each in re.findall("error: (.*)", error.log)[:1])
        else:  # a header may only have declared it
            needed = (each for each in symbols(path, job.timeout) or () if each.kind == "U")
            if not any(each.answers_to(entry.removeprefix("std::")) for each in needed):
                return
            reason = ": it is only declared. Give the file that defines it as another --kernel"
    is_written = not source.is_compiled and re.search(
        rb"\b%b\b" % re.escape(os.fsencode(entry.partition("<")[0].rpartition(":")[2])),
        source.contents,
    )
    if known and entry not in known and not is_written:
        raise unknown("function", entry, known)
    raise InputError(f"{source.name} has no function {entry!r} to call{reason}")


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
    """A request's one option, if it has any, is the symbol that leads to its entry."""

    def __init__(self, request: BuildRequest) -> None:
        assert request.entry is not None
        (symbol,) = request.options or (request.entry,)
        try:
            library = ctypes.CDLL(os.fsdecode(request.code))
        except OSError as error:
            reason = str(error).removeprefix(f"{os.fsdecode(request.code)}: ")
            if "undefined symbol" in reason:
                reason += _MISSING
            raise DeviceError(f"cannot load {request.name}: {reason}", "build") from None
        try:
            self._function = library[symbol]
        except AttributeError:
            raise InputError(f"{request.name} exports no function {request.entry!r}") from None
        if symbol == FINDER:
            self._function.restype = ctypes.CFUNCTYPE(None)
            self._function = self._function()
        self._function.restype = None  # it may be void, so a status means nothing
        self.signature = Signature(name=request.entry, language="c")

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        for dispatch in batch.dispatches:
            self._function(*(_argument(each, buffers) for each in dispatch.arguments))
        ctypes.CDLL(None).fflush(None)  # what the function printed


def _argument(passed: Passed, buffers: list[Array]) -> object:
    if passed is None:
        return None
    if isinstance(passed, Pointer):
        return ctypes.c_void_p(buffers[passed.buffer].ctypes.data + GUARD)
    if isinstance(passed, ConstantData):  # aligned for any vector, and safe to load one from
        block = ctypes.create_string_buffer(len(passed.data) + 2 * VECTOR_BYTES)
        start = -ctypes.addressof(block) % VECTOR_BYTES
        ctypes.memmove(ctypes.byref(block, start), passed.data, len(passed.data))
        return ctypes.byref(block, start)
    assert isinstance(passed, np.generic), "a C function takes no image, and no struct by value"
    data = passed.tobytes()
    if passed.dtype == np.float64:
        return ctypes.c_double.from_buffer_copy(data)
    if passed.dtype in (np.float32, np.float16):  # a _Float16 is the low half of that register
        return ctypes.c_float.from_buffer_copy(data.ljust(4, b"\0"))
    # Other floats go by their bits. As wide as a register, a count reads as an int or a size_t.
    value = int.from_bytes(data, sys.byteorder, signed=passed.dtype.kind == "i")
    return ctypes.c_int64(value) if len(data) == 8 else ctypes.c_ssize_t(value)
