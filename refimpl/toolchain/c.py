"""C into a shared library for this host."""

import os
from pathlib import Path

from refimpl.files import resolved
from refimpl.toolchain.tools import DEFAULT_TIMEOUT, Flags, build, files_read, find, reading

_MODE = ("-O2", "-shared", "-fPIC")


def compile_c(source: Path, flags: Flags, *, timeout: float = DEFAULT_TIMEOUT) -> bytes:
    """C as a shared library for this host, built by $CC or the system's compiler."""
    with reading(source, *flags.preamble):
        return build([*_command(source, flags), "-lm"], source, timeout)


def c_headers(source: Path, flags: Flags, timeout: float) -> list[Path]:
    return files_read(_command(source, flags), source, timeout)


def c_compiler(chosen: str | None = None) -> str:
    return find([os.environ.get("CC", "cc"), "gcc", "clang"], "gcc", chosen)


def _command(source: Path, flags: Flags) -> list[str]:
    inputs = [*flags.forced_includes(), *(str(resolved(x)) for x in (source, *flags.sources))]
    return [c_compiler(flags.compiler), *_MODE, *inputs, *flags.arguments()]
