"""Finding and calling compilers."""

import codecs
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from refimpl.errors import DeviceError, InputError
from refimpl.files import explained, resolved

DEFAULT_TIMEOUT = 60.0  # seconds for one build or one launch
_LONGEST_TIMEOUT = 2_000_000  # the system counts a child's time in 31 bits of milliseconds
_C_MODE = ("-O2", "-shared", "-fPIC")
_GLSL_COMPILERS = ("glslangValidator", "glslang", "glslc")
# Where a preprocessor says that it has entered a file. Flag 3 marks one of the system's headers.
_LINE_MARKER = re.compile(rb'^#(?:line)? \d+ "(.*)"(?: [124])*\r?$', re.MULTILINE)


class ToolError(DeviceError):
    """A compiler or a driver failed. `log` is what it said in its own words."""

    def __init__(self, message: str, kind: str | None = None, log: str = "") -> None:
        super().__init__(message, kind)
        self.log = log


@dataclass(frozen=True, kw_only=True)
class Flags:
    """What a user passes to the compiler."""

    defines: tuple[str, ...] = ()  # NAME or NAME=VALUE
    includes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    preamble: tuple[Path, ...] = ()  # files that are read before the kernel's own text
    sources: tuple[Path, ...] = ()  # more C or C++ files, to be linked with the kernel
    compiler: str | None = None  # a program's name or path; None is the first that is found

    def arguments(self) -> list[str]:
        return [
            *(f"-D{define}" for define in self.defines),
            *(f"-I{resolved(folder)}" for folder in self.includes),
            *self.options,
        ]


def compile_glsl(
    source: Path, flags: Flags, *, lines: bool = False, timeout: float = DEFAULT_TIMEOUT
) -> bytes:
    """A compute shader as SPIR-V, unoptimised; with `lines`, it carries line information."""
    compiler = _find(_GLSL_COMPILERS, "glslang-tools")
    if Path(compiler).stem == "glslc":
        mode = ["-fshader-stage=compute", "-O0"]
    else:
        mode = ["-V", "-S", "comp"]
    command = [compiler, *mode, *(["-g"] if lines else [])]
    try:
        return _build(command, source, flags, timeout)
    except ToolError as error:
        if "requires SPIR-V 1.3" not in error.log:
            raise
    # Subgroup operations, for one, need this; most shaders are better off with the oldest version.
    newer = ["--target-env=vulkan1.1"] if "-O0" in mode else ["--target-env", "vulkan1.1"]
    return _build([*command, *newer], source, flags, timeout)


def compile_opencl(source: Path, flags: Flags, *, timeout: float = DEFAULT_TIMEOUT) -> bytes:
    """OpenCL C as SPIR-V with line information, each contractible site kept as `mad`."""
    clang, translator = _clang_and_translator()
    mode = ["-x", "cl", "-target", "spir64", "-cl-std=CL1.2", "-O0", "-gline-tables-only"]
    # Unoptimised C99 would leave a plain `inline` function undefined.
    mode.append("-fgnu89-inline")
    bitcode = _build([clang, *mode, "-emit-llvm", "-c"], source, flags, timeout)
    with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
        path = Path(folder, source.stem + ".bc")
        path.write_bytes(bitcode)
        return _build([translator], path, Flags(), timeout)


def compile_c(source: Path, flags: Flags, *, timeout: float = DEFAULT_TIMEOUT) -> bytes:
    """C as a shared library for this host, built by $CC or the system's compiler."""
    return _build([_c_compiler(), *_C_MODE], source, flags, timeout, after=["-lm"])


def included_files(source: Path, flags: Flags, language: str, timeout: float) -> list[Path]:
    """The files that a preprocessor reads for "glsl", "c" or "opencl", the system's own aside."""
    arguments = [re.sub("^-isystem", "-I", each) for each in flags.arguments()]
    if language == "glsl":
        compiler = _find(_GLSL_COMPILERS, "glslang-tools")
        is_glslc = Path(compiler).stem == "glslc"
        command = [
            compiler,
            *(["-fshader-stage=compute"] if is_glslc else ["-S", "comp", "-DVULKAN=100"]),
        ]
    elif language == "c":
        command = [_c_compiler(), *_C_MODE]
    else:
        # A driver does not say what it read, so the host's preprocessor stands in for its own.
        command = [_c_compiler(), "-x", "c", "-undef", "-nostdinc", "-D__OPENCL_VERSION__=120"]
        arguments = [each for each in arguments if not each.startswith("-cl-")]
    done = run_tool([*command, "-E", str(resolved(source)), *arguments], source, timeout)
    named = (Path(os.fsdecode(name)) for name in _LINE_MARKER.findall(done.stdout))
    return list(dict.fromkeys(path.resolve() for path in named if path.is_file()))


def run_tool(
    command: list[str], source: Path, timeout: float
) -> subprocess.CompletedProcess[bytes]:
    """Run a program on `source`, with all that it prints in `stdout`."""
    tool = Path(command[0]).name
    if timeout > _LONGEST_TIMEOUT:
        raise InputError(
            f"the timeout for {tool} is at most {_LONGEST_TIMEOUT:,} s, not {timeout:g}"
        )
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise DeviceError(
            f"{tool} took more than {timeout:g} s on {source.name}; raise --timeout", "timeout"
        ) from None
    except OSError as error:
        raise DeviceError(f"cannot start {command[0]}: {error.strerror}", "missing") from error


def _c_compiler() -> str:
    return _find([os.environ.get("CC", "cc"), "gcc", "clang"], "gcc")


def _find(names: Sequence[str], package: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise DeviceError(
        f"none of {', '.join(names)} is on PATH. On Debian: apt-get install {package}", "missing"
    )


def _clang_and_translator() -> tuple[str, str]:
    """A clang and an llvm-spirv of one version, since bitcode does not travel backwards."""
    versions = {
        int(match[1])
        for folder in os.get_exec_path()
        for path in Path(folder).glob("llvm-spirv-*")
        if (match := re.fullmatch(r"llvm-spirv-(\d+)", path.name))
    }
    # Version 15 is the one that the test suite runs.
    ordered = sorted(versions, key=lambda version: (version != 15, -version))
    for suffix in [*(f"-{version}" for version in ordered), ""]:
        clang, translator = shutil.which(f"clang{suffix}"), shutil.which(f"llvm-spirv{suffix}")
        if clang and translator:
            return clang, translator
    raise DeviceError(
        "interpreting OpenCL C needs clang and llvm-spirv of the same version on PATH. "
        "On Debian: apt-get install clang-15 llvm-spirv-15",
        "missing",
    )


def _build(
    command: list[str], source: Path, flags: Flags, timeout: float, after: Sequence[str] = ()
) -> bytes:
    with explained("read", source):
        source.open("rb").close()
    tool = Path(command[0]).name
    with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
        output = Path(folder, "output")
        arguments = [str(resolved(source)), *flags.arguments(), "-o", str(output), *after]
        done = run_tool([*command, *arguments], source, timeout)
        if done.returncode != 0 or not output.exists():
            log = done.stdout.decode(errors="replace").strip()
            _check_encoding(source, takes_mark=not tool.startswith("glsl"))
            raise ToolError(f"{tool} could not build {source.name}:\n{log}", "build", log)
        return output.read_bytes()


def _check_encoding(source: Path, *, takes_mark: bool) -> None:
    """A compiler that cannot read a file's encoding speaks only of unexpected tokens."""
    with explained("read", source), source.open("rb") as stream:
        start = stream.read(4096)
    is_binary = b"\0" in start and source.suffix != ".bc"
    if is_binary or (start.startswith(codecs.BOM_UTF8) and not takes_mark):
        raise InputError(
            f"the compiler cannot read {source.name}, which is not plain UTF-8 text; save it as "
            "UTF-8 with no byte order mark (BOM)"
        )
