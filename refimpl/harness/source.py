"""A job's kernel as every device gets it: read or generated, and if need be compiled."""

import copy
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refimpl.device_kinds import DEVICE_KINDS, DeviceKind
from refimpl.errors import InputError
from refimpl.files import explained
from refimpl.frontends.spirv.binary import Module, read_module
from refimpl.harness.job import Job
from refimpl.harness.kernels.constants import parameter_macros
from refimpl.harness.kernels.cuda import cuda_source
from refimpl.harness.kernels.glsl import glsl_source
from refimpl.harness.kernels.opencl import opencl_source
from refimpl.harness.signature import Signature
from refimpl.toolchain import Flags, compile_c, compile_glsl, compile_opencl

if TYPE_CHECKING:
    from refimpl.harness.ptx_kernel import PtxKernel

SM_90 = 90  # the GPU that the interpreter computes as
_LARGEST = 1 << 26
_SUFFIXES = {"opencl": ".cl", "glsl": ".comp", "cuda": ".cu"}
_SOURCES_OF_PTX = (".cu", ".cuh", ".h", ".hpp", ".py")
_WRITERS = {"opencl": opencl_source, "glsl": glsl_source, "cuda": cuda_source}
# The compiler's option that stands for a setting.
_CUDA_OPTIONS = {
    ("mad", "fused"): "-fmad=true",
    ("mad", "unfused"): "-fmad=false",
    ("subnormals", "keep"): "-ftz=false",
    ("subnormals", "flush"): "-ftz=true",
    ("divide", "exact"): "-prec-div=true",
    ("divide", "reciprocal"): "-prec-div=false",
}


def meant_for(kernel: Path) -> DeviceKind | None:
    """The kind of device that a file's suffix goes with."""
    return next((k for k in DEVICE_KINDS.values() if kernel.suffix.lower() in k.suffixes), None)


def is_compiled(kernel: Path) -> bool:
    """Whether it is SPIR-V, PTX or a shared library, whose name may end with a version."""
    is_library = not {".so", ".dylib"}.isdisjoint(kernel.suffixes)
    return is_library or kernel.suffix.lower() in (".spv", ".ptx")


class KernelSource:
    """A pickle carries the SPIR-V or PTX that has been made, and so needs no compiler for it.

    `language` is opencl, glsl, cuda or c. With `lines`, a shader's SPIR-V has line information.
    CUDA becomes PTX for sm_90; or with an `architecture`, as 80 is sm_80, PTX and machine code.
    """

    def __init__(
        self, job: Job, language: str, *, lines: bool = False, architecture: int | None = None
    ) -> None:
        self.path, self.language, self.flags = job.kernel, language, job.flags
        self.name = job.kernel.name if job.kernel else f"the kernel for {job.expr or job.op.name}"
        self.is_compiled = job.kernel is not None and is_compiled(job.kernel)
        self.width = job.width
        self.macros = self._macros(job)
        self._timeout, self._lines = job.timeout, lines
        self._entry, self._architecture = job.entry, architecture
        self._kernels: dict[tuple[str, ...], PtxKernel] = {}
        self._binaries: dict[tuple[str, ...], bytes] = {}  # by the macros that are not the user's
        self._modules: dict[tuple[str, ...], Module] = {}
        self._check_flags()
        if job.kernel is None:
            text, self.width = _WRITERS[language](job)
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

    def check_settings(self, named: Mapping[str, str]) -> None:
        """Refuse an arithmetic or built-ins for CUDA, which is left no such choice."""
        for name, value in named.items():
            if self.language == "cuda" and (name, value) != ("builtins", "nvidia"):
                advice = "Leave that flag out"
                if option := _CUDA_OPTIONS.get((name, value)):
                    how = (
                        "compile its source with " if self.is_compiled else "give --build-options="
                    )
                    advice += f", and {how}{option}"
                raise InputError(
                    f"--{name} {value} cannot apply to {self.name}: its PTX says how each step "
                    f"rounds, and the interpreter computes it as an sm_90 GPU does. {advice}"
                )

    def may_show(self, file: str) -> bool:
        """Whether a file that the kernel names may be quoted, as a binary one may name any."""
        if self.path is None or not self.is_compiled:
            return self.path is not None
        return self.language == "cuda" and file.endswith(_SOURCES_OF_PTX)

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

    def ptx(self, defines: tuple[str, ...] = ()) -> "PtxKernel":
        """The job's kernel in a .cu or .ptx file, with these macros before the job's."""
        from refimpl.harness.ptx_kernel import compile_kernel, read_kernel
        from refimpl.toolchain.cuda.compiler import cuda_compiler

        key, entry, gpu = defines + self.macros, self._entry, self._architecture
        if key not in self._kernels and self.path and self.is_compiled:
            self._kernels[key] = read_kernel(self.contents, self.path, entry, gpu or SM_90)
        if key not in self._kernels:
            settings = self.flags_with(defines), entry or "", gpu or SM_90, self._timeout
            with self._file() as path, cuda_compiler(path, *settings) as compiler:
                self._kernels[key] = compile_kernel(compiler, self.name, entry, gpu is not None)
        return self._kernels[key]

    def ptx_signature(self, defines: tuple[str, ...] = ()) -> Signature:
        from refimpl.harness.ptx_signature import ptx_signature

        return ptx_signature(self.ptx(defines))

    def binary(self, defines: tuple[str, ...]) -> bytes:
        """SPIR-V, PTX, or for C a shared library."""
        if self.is_compiled:
            return self.contents
        if self.language == "cuda":
            return self.ptx(defines).text
        flags = self.flags_with(defines)
        with self._file() as path:
            if self.language == "glsl":
                return compile_glsl(path, flags, lines=self._lines, timeout=self._timeout)
            compiler = compile_c if self.language == "c" else compile_opencl
            return compiler(path, flags, timeout=self._timeout)

    @contextmanager
    def _file(self) -> Iterator[Path]:
        """The user's, or one that holds a generated kernel for a while."""
        if self.path is not None:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
            path = Path(folder, "kernel" + _SUFFIXES[self.language])
            path.write_bytes(self.contents)
            yield path
