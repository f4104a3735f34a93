"""A kernel's source as one hash, by which a sweep knows that it is still the same kernel."""

import hashlib
import itertools
import os
import re
from pathlib import Path

from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import DeviceError
from refimpl.files import explained, file_sha256, resolved
from refimpl.harness import Job
from refimpl.harness.interfaces.syntax import listing
from refimpl.harness.source import is_compiled, meant_for
from refimpl.toolchain.c import c_headers
from refimpl.toolchain.cuda.compiler import cuda_headers
from refimpl.toolchain.glsl import glsl_headers
from refimpl.toolchain.opencl import opencl_headers

_HEADERS = {"c": c_headers, "cuda": cuda_headers, "glsl": glsl_headers, "opencl": opencl_headers}
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">]|\w)', re.MULTILINE)


def source_files(job: Job, api: str) -> tuple[Path, ...]:
    """A user's kernel, and every file that building it reads.

    Headers that are named outright come first, in the order that checkpoints hold. They count
    under any `#if`, since only a driver knows its own macros. A preprocessor finds the rest.
    """
    files, by_macro = _named_outright(job)
    if job.kernel is None:
        return tuple(files)
    kind = DEVICE_KINDS[api]
    language = kind.language or (meant_for(job.kernel) or kind).language
    if language is not None and not is_compiled(job.kernel):
        try:
            files += _HEADERS[language](job.kernel, job.flags, job.timeout)
        except DeviceError as error:
            if error.kind != "missing" or by_macro:
                message = f"cannot tell which headers {job.kernel.name} reads: {error}"
                raise DeviceError(message, error.kind) from None
    files += [resolved(each) for each in job.flags.options if os.path.isfile(each)]  # noqa: PTH113
    return tuple(dict.fromkeys(files))


def unfiled(job: Job) -> str:
    """What else makes a kernel what it is. It is empty unless the user has chosen some of it."""
    interface = job.interface
    flags = {flag: listing(terms) for flag, terms in interface.flags}
    chosen = {"compiler": job.flags.compiler, "interface": interface.sha256, **flags}
    return "".join(f"{name} {value}\n" for name, value in sorted(chosen.items()) if value)


def source_digest(files: tuple[Path, ...], text: str = "") -> str | None:
    joined = b"".join(bytes.fromhex(file_sha256(path)) for path in files) + os.fsencode(text)
    return hashlib.sha256(joined).hexdigest() if joined else None


def _named_outright(job: Job) -> tuple[list[Path], bool]:
    """The user's files and those headers, and whether a macro names any other."""
    given = job.kernel, *job.flags.preamble, *job.flags.sources
    files, by_macro = [resolved(path) for path in given if path is not None], False
    words = [word for option in job.flags.options for word in re.split(r"^(-I)", option) if word]
    folders = [*job.flags.includes, *(b for a, b in itertools.pairwise(words) if a == "-I")]
    for path in files:
        with explained("read", path):
            names = _INCLUDE.findall(path.read_bytes())
        by_macro |= b"" in names
        for name, folder in itertools.product(names, (path.parent, *folders)):
            header = Path(folder, os.fsdecode(name))
            if os.path.isfile(header) and header.resolve() not in files:  # noqa: PTH113
                files.append(header.resolve())
    return files, by_macro
