"""One CUDA file, built by NVRTC if that is installed, and otherwise by nvcc."""

import itertools
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

from refimpl.errors import DeviceError, InputError
from refimpl.files import resolved
from refimpl.toolchain.c import c_compiler
from refimpl.toolchain.cuda.declarations import words_in
from refimpl.toolchain.cuda.device_code import SourceFiles, quoted
from refimpl.toolchain.cuda.nvrtc import HOW_TO_INSTALL, Nvrtc
from refimpl.toolchain.tools import Flags, ToolError, build, find, reading, run_tool

_STANDARD = Path(__file__).with_name("standard.cuh")
_ARCHITECTURE = re.compile(r"-arch|--gpu-architecture")
_UNFUSED = re.compile(r"(^|[ ,=])--?fmad[= ]false")
_FUSIBLE = re.compile(rb"\b(add|sub|mul)((?:\.ftz)?(?:\.sat)?\.b?f(?:16|32|64)(?:x2)?\s)")
# nvcc defines this for every file, and kernels choose their code by it.
_VERSION = "#define CUDART_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)\n"
_ADVICE = (
    "NVRTC was given only the device code that the kernel needs. Name any folder of headers with "
    "-I. If the file builds with nvcc, give --compiler nvcc."
)


class CudaCompiler:
    """`cuda_compiler` makes one. `entry` is how the user named a kernel, if at all."""

    def __init__(
        self, source: Path, flags: Flags, entry: str, architecture: int, timeout: float
    ) -> None:
        self._source, self._flags, self._timeout = source, flags, timeout
        self._wanted = words_in(entry)
        self._paths = [resolved(path) for path in (*flags.preamble, source)]
        is_chosen = any(map(_ARCHITECTURE.match, flags.options))
        self._architecture = None if is_chosen else architecture
        self.resources = ExitStack()
        self._route: Callable[[str, bool], bytes] | None = None  # once one has been found to work

    @cached_property
    def files(self) -> SourceFiles:
        words = [x for each in self._flags.arguments() for x in re.split("^(-[DI])", each) if x]
        values = {
            option: [b for a, b in itertools.pairwise(words) if a == option]
            for option in ("-D", "-I")
        }
        # CUDA's own headers need no cutting.
        folders = [x for x in map(resolved, values["-I"]) if not (x / "cuda_runtime.h").is_file()]
        return SourceFiles(self._paths, folders, values["-D"])

    def compile(self, ending: str = "") -> bytes:
        """PTX with line information. `ending` is more text, to follow the file's."""
        with reading(*self._paths):
            ptx = self._route(ending, False) if self._route else self._first_try(ending)
        if _UNFUSED.search(" ".join(self._flags.options)):
            # The option also reaches ptxas, which would fuse the headers' own PTX for halves.
            return _FUSIBLE.sub(rb"\1.rn\2", ptx)
        return ptx

    def assemble(self, ending: str = "") -> bytes | None:
        """Machine code, after `compile`. None if the user named an architecture of their own."""
        assert self._route is not None
        return self._route(ending, True) if self._architecture else None

    def _options(self, is_cubin: bool) -> list[str]:
        target = f"-arch={'sm' if is_cubin else 'compute'}_{self._architecture}"
        return ["-lineinfo", "-w", *[target] * bool(self._architecture), *self._flags.arguments()]

    def _first_try(self, ending: str) -> bytes:
        chosen = self._flags.compiler
        may_be_nvcc = chosen is None and shutil.which("nvcc") is not None
        if chosen is None and not (may_be_nvcc or Nvrtc.may_be_installed()):
            raise DeviceError(
                f"compiling {self._source.name} needs NVRTC or nvcc, though no GPU. "
                f"{HOW_TO_INSTALL}",
                "missing",
            )
        if chosen == "nvrtc" or (chosen is None and Nvrtc.may_be_installed()):
            try:
                self._route = self._as_it_is
                return self._route(ending, False)
            except DeviceError as error:
                if error.kind == "build":
                    self._route = self._device_code_alone
                    return self._route(ending, False)
                if error.kind != "missing" or not may_be_nvcc:
                    raise
        self._route = self._by_nvcc
        return self._route(ending, False)

    @cached_property
    def _nvrtc(self) -> Nvrtc:
        return self.resources.enter_context(closing(Nvrtc(self._source, self._timeout)))

    @cached_property
    def _folder(self) -> Path:
        return Path(self.resources.enter_context(tempfile.TemporaryDirectory(prefix="refimpl-")))

    def _as_it_is(self, ending: str, is_cubin: bool) -> bytes:
        return self._nvrtc.compile(
            _VERSION + _including(self._paths) + ending, self._options(is_cubin), is_cubin
        )

    @cached_property
    def _device_code(self) -> str:
        if self.files.uses("wmma", self._wanted):  # whose header the extra does not install
            raise InputError(f"{self._source.name} uses wmma; tensor operations are not supported")
        copies = self.files.write_device_code(self._folder, self._wanted)
        start = "#define REFIMPL_USES_STD\n" * self.files.uses("std", self._wanted)
        return start + _including([_STANDARD, *(copies[path] for path in self._paths)])

    def _device_code_alone(self, ending: str, is_cubin: bool) -> bytes:
        # A header that a macro names is not copied, and may lie beside the original.
        options = [*self._options(is_cubin), "-default-device", f"-I{self._paths[-1].parent}"]
        try:
            return self._nvrtc.compile(self._device_code + ending, options, is_cubin)
        except ToolError as error:
            raise ToolError(f"{error}\n{_ADVICE}", error.kind, error.log) from None

    def _by_nvcc(self, ending: str, is_cubin: bool) -> bytes:
        whole = self._folder / "refimpl.cu"
        whole.write_bytes(os.fsencode(_including(self._paths) + ending))
        nvcc = find(["nvcc"], "nvidia-cuda-toolkit", self._flags.compiler)
        command = [nvcc, "-cubin" if is_cubin else "-ptx", str(whole), *self._options(is_cubin)]
        return build(command, self._source, self._timeout)


@contextmanager
def cuda_compiler(
    source: Path, flags: Flags, entry: str, architecture: int, timeout: float
) -> Iterator[CudaCompiler]:
    compiler = CudaCompiler(source, flags, entry, architecture, timeout)
    with compiler.resources:
        yield compiler


def cuda_headers(source: Path, flags: Flags, timeout: float) -> list[Path]:
    """NVRTC does not say what it read, so the host's preprocessor stands in for its own."""
    mode = ["-x", "c", "-nostdinc", "-M", "-MG", "-D__CUDACC__", "-D__CUDA_ARCH__=900"]
    words = flags.arguments()
    pairs = zip(["", *words], words, strict=False)
    arguments = [b for a, b in pairs if a in ("-D", "-I") or b.startswith(("-D", "-I"))]
    command = [c_compiler(), *mode, *flags.forced_includes(), str(resolved(source)), *arguments]
    rule = shlex.shlex(os.fsdecode(run_tool(command, source, timeout).stdout), posix=True)
    rule.whitespace_split, rule.quotes, rule.commenters = True, "", ""
    return [resolved(name) for name in rule if os.path.isfile(name)]  # noqa: PTH113


def _including(paths: Iterable[Path]) -> str:
    return "".join(f"#include {quoted(path)}\n" for path in paths)
