"""OpenCL C into SPIR-V for the interpreter, by clang and llvm-spirv."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from refimpl.errors import DeviceError
from refimpl.files import resolved
from refimpl.toolchain.c import c_compiler
from refimpl.toolchain.tools import (
    DEFAULT_TIMEOUT,
    Flags,
    ToolError,
    build,
    files_read,
    find,
    reading,
)

_MODE = (
    *("-x", "cl", "-target", "spir64", "-cl-std=CL1.2", "-O0", "-emit-llvm", "-c"),
    *("-gline-tables-only", "-cl-kernel-arg-info", "-fno-discard-value-names"),
    "-fgnu89-inline",  # unoptimised C99 would leave a plain `inline` function undefined
)
_ARGUMENT_TYPES = "--preserve-ocl-kernel-arg-type-metadata-through-string"


def compile_opencl(source: Path, flags: Flags, *, timeout: float = DEFAULT_TIMEOUT) -> bytes:
    """SPIR-V with lines and the kernels' argument lists, each contractible site kept as `mad`."""
    clang, translator = _clang_and_translator(flags.compiler)
    command = [clang, *_MODE, *flags.features, *flags.forced_includes(), str(resolved(source))]
    command += flags.arguments()
    with reading(source, *flags.preamble):
        bitcode = build(command, source, timeout)
    with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
        path = Path(folder, "kernel.bc")
        path.write_bytes(bitcode)
        command = [translator, _ARGUMENT_TYPES, str(path)]
        try:
            return build(command, source, timeout)
        except ToolError as error:
            if "Inconsistent operand types" not in error.log:
                raise
        # It aborts where a kernel hands its sampler to a function, unless no variable holds that.
        return build([*command, "--spirv-mem2reg"], source, timeout)


def opencl_headers(source: Path, flags: Flags, timeout: float) -> list[Path]:
    """A driver does not say what it read, so the host's preprocessor stands in for its own."""
    mode = ["-x", "c", "-undef", "-nostdinc", "-D__OPENCL_VERSION__=120"]
    arguments = [each for each in flags.arguments() if not each.startswith("-cl-")]
    command = [c_compiler(), *mode, *flags.forced_includes(), str(resolved(source)), *arguments]
    return files_read(command, source, timeout)


def _clang_and_translator(chosen: str | None) -> tuple[str, str]:
    """A clang and an llvm-spirv of one version, since bitcode does not travel backwards."""
    if chosen is not None:
        compiler = find((), "", chosen)
        name = "llvm-spirv" + "".join(re.findall(r"-\d+$", compiler))
        return compiler, find([str(Path(compiler).with_name(name)), name], name)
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
