"""A job's kernel as every device gets it: read or generated, and if need be compiled."""

import copy
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from refimpl.device_kinds import DEVICE_KINDS, DeviceKind
from refimpl.errors import InputError
from refimpl.files import explained
from refimpl.frontends.spirv.binary import Module, read_module
from refimpl.harness.job import Job
from refimpl.harness.kernels.constants import parameter_macros
from refimpl.harness.kernels.glsl import glsl_source
from refimpl.harness.kernels.opencl import opencl_source
from refimpl.toolchain import Flags, compile_c, compile_glsl, compile_opencl

_LARGEST = 1 << 26


def meant_for(kernel: Path) -> DeviceKind | None:
    """The kind of device that a file's suffix goes with."""
    return next((k for k in DEVICE_KINDS.values() if kernel.suffix.lower() in k.suffixes), None)


def is_compiled(kernel: Path) -> bool:
    """Whether it is SPIR-V or a shared library, whose name may end with a version."""
    return kernel.suffix.lower() == ".spv" or not {".so", ".dylib"}.isdisjoint(kernel.suffixes)


class KernelSource:
    """A pickle carries the SPIR-V that has been made, and so needs no compiler for it.

    `language` is opencl, glsl or c. With `lines`, a shader's SPIR-V has line information.
    """

    def __init__(self, job: Job, language: str, *, lines: bool = False) -> None:
        self.path, self.language, self.flags = job.kernel, language, job.flags
        self.name = job.kernel.name if job.kernel else f"the kernel for {job.expr or job.op.name}"
        self.is_compiled = job.kernel is not None and is_compiled(job.kernel)
        self.width = job.width
        self.macros = self._macros(job)
        self._timeout, self._lines = job.timeout, lines
        self._binaries: dict[tuple[str, ...], bytes] = {}  # by the macros that are not the user's
        self._modules: dict[tuple[str, ...], Module] = {}
        self._check_flags()
        if job.kernel is None:
            text, self.width = (glsl_source if language == "glsl" else opencl_source)(job)
            self.contents = text.encode(errors="replace")

    def _check_flags(self) -> None:
        flags, compiled = self.flags, f"{self.name} is already compiled, so"
        if self.is_compiled and flags.arguments():
            raise InputError(f"{compiled} -D, -I and --build-options cannot apply")
        if self.is_compiled and (flags.preamble or flags.compiler is not None):
            raise InputError(f"{compiled} --preamble and --compiler cannot apply")
        if flags.sources and self.language != "c":
            raise InputError(
                f"only the c device links several files. To put {flags.sources[0].name} before "
                f"the text of {self.name}, give it with --preamble"
            )
        if flags.sources and self.is_compiled:
            raise InputError(f"{compiled} {flags.sources[0].name} cannot be linked into it")
        for path in (*flags.preamble, *flags.sources):
            with explained("read", path):
                path.open("rb").close()

    def for_job(self, job: Job) -> "KernelSource":
        """The same file, with the parameters of another call."""
        other = copy.copy(self)
        other.macros, other._modules = self._macros(job), self._modules
        return other

    def _macros(self, job: Job) -> tuple[str, ...]:
        is_text = job.kernel is not None and not self.is_compiled
        return parameter_macros(job.call, self.language, job.flags) if is_text else ()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_modules": {}}

    @cached_property
    def contents(self) -> bytes:
        path = self.path
        assert path is not None
        with explained("read", path), path.open("rb") as stream:
            data = stream.read(min(path.stat().st_size or _LARGEST, _LARGEST) + 1)
        if not 0 < len(data) <= _LARGEST:
            size = f"over {_LARGEST >> 20} MiB" if data else "empty"
            raise InputError(f"{path} is {size}, so it is not a kernel")
        return data

    def module(self, defines: tuple[str, ...] = ()) -> Module:
        """Its SPIR-V, with these macros before the job's."""
        key = defines + self.macros
        if key not in self._modules:
            if key not in self._binaries:
                self._binaries[key] = self.binary(defines)
            self._modules[key] = read_module(self._binaries[key], self.name)
        return self._modules[key]

    def flags_with(self, defines: tuple[str, ...]) -> Flags:
        return replace(self.flags, defines=defines + self.macros + self.flags.defines)

    def binary(self, defines: tuple[str, ...]) -> bytes:
        """SPIR-V, or for C a shared library."""
        if self.is_compiled:
            return self.contents
        flags = self.flags_with(defines)
        is_glsl = self.language == "glsl"
        with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
            path = self.path or Path(folder, "kernel.comp" if is_glsl else "kernel.cl")
            if self.path is None:
                path.write_bytes(self.contents)
            if is_glsl:
                return compile_glsl(path, flags, lines=self._lines, timeout=self._timeout)
            compiler = compile_c if self.language == "c" else compile_opencl
            return compiler(path, flags, timeout=self._timeout)
