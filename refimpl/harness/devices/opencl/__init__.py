"""The `opencl` device. Its driver compiles the source."""

import re
import secrets
from pathlib import Path

from refimpl.errors import DeviceError, InputError
from refimpl.files import resolved
from refimpl.harness.job import Job
from refimpl.harness.source import KernelSource
from refimpl.harness.worker.backend import BuildRequest
from refimpl.harness.worker.device import DriverDevice, Scratch
from refimpl.harness.worker.discovery import Driver
from refimpl.toolchain import ToolError

_LINK_FAILURES = ("Final linking", "linker command failed", "unable to execute command")
_NO_LINKER = (
    "PoCL could not link the kernel. It runs the system's linker, which needs gcc's and the C "
    "library's development files. On Debian: apt-get install gcc libc6-dev"
)


class OpenCLDevice(DriverDevice):
    driver = Driver(
        "opencl",
        "pocl-opencl-icd",
        ', or try the one in refimpl\'s extra: pip install ".[pocl]"',
    )
    also_takes = ("c",)

    def request(
        self, job: Job, source: KernelSource, defines: tuple[str, ...], scratch: Scratch
    ) -> BuildRequest:
        if job.flags.compiler is not None:
            raise InputError("an OpenCL driver has its own compiler, so --compiler cannot apply")
        name, text = source.name, source.contents.decode("utf-8-sig", errors="replace")
        folders, label = list(job.flags.includes), "kernel.cl"
        if job.kernel is not None:
            if "\0" in text:
                raise InputError(
                    f"{name} is not OpenCL C source text; if it is UTF-16, save it as UTF-8"
                )
            folders.append(str(resolved(job.kernel).parent))
            label = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
        # Drivers split options at every space, and each quotes in its own way or not at all.
        own, others = _macros_apart(job.flags.options)
        lines = []
        for define in (*defines, *source.macros, *job.flags.defines, *own):
            macro, given, value = define.partition("=")
            lines.append(f"#define {macro} {value if given else 1}")
        lines += [f'#include "{resolved(path)}"' for path in job.flags.preamble]
        if job.flags.preamble or "include" in text:
            lines.append(f"// {secrets.token_hex(8)}: some drivers' caches miss a changed header")
        code = "\n".join([*lines, f'#line 1 "{label}"', text]).encode(errors="replace")
        includes = [f"-I{_without_spaces(resolved(folder), scratch)}" for folder in folders]
        options = (*includes, *others)
        return BuildRequest(name=name, code=code, entry=job.entry, options=options)

    def explain(self, error: DeviceError) -> DeviceError:
        log = error.log if isinstance(error, ToolError) else ""
        if self.info.platform.startswith("Portable") and any(s in log for s in _LINK_FAILURES):
            return DeviceError(f"{_NO_LINKER}\n{error}", "missing")
        return error


def _macros_apart(options: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The macros that a driver would misread among its options, and the other options."""
    words = iter(options)
    whole = [word + next(words, "") if word == "-D" else word for word in words]
    awkward = [word for word in whole if re.match(r"-D.*[\s\"'\\]", word)]
    return [word[2:] for word in awkward], [word for word in whole if word not in awkward]


def _without_spaces(folder: Path, scratch: Scratch) -> Path:
    if re.fullmatch(r"[\w/.+-]+", str(folder), flags=re.ASCII):
        return folder
    link = scratch() / secrets.token_hex(4)
    link.symlink_to(folder)
    return link
