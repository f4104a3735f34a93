"""Finding and calling compilers."""

import codecs
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from refimpl.errors import DeviceError, InputError
from refimpl.files import explained, resolved

DEFAULT_TIMEOUT = 60.0  # seconds for one build or one launch
_LONGEST_TIMEOUT = 2_000_000  # the system counts a child's time in 31 bits of milliseconds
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
    features: tuple[str, ...] = ()  # clang's options that stand for an OpenCL device's own

    def arguments(self) -> list[str]:
        return [
            *(f"-D{define}" for define in self.defines),
            *(f"-I{resolved(folder)}" for folder in self.includes),
            *self.options,
        ]

    def forced_includes(self) -> list[str]:
        """The preamble, as gcc and clang take it."""
        return [word for path in self.preamble for word in ("-include", str(resolved(path)))]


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


def find(names: Sequence[str], package: str, chosen: str | None = None) -> str:
    """The user's choice of a program, or else the first of `names` that is installed."""
    for name in names if chosen is None else [chosen]:
        if path := shutil.which(name):
            return path
    if chosen is not None:
        raise DeviceError(f"the compiler {chosen!r} is not a program, here or on PATH", "missing")
    raise DeviceError(
        f"none of {', '.join(names)} is on PATH. On Debian: apt-get install {package}", "missing"
    )


def build(command: Sequence[str], source: Path, timeout: float) -> bytes:
    """What a command writes to the file that `-o` names."""
    tool = Path(command[0]).name
    with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
        output = Path(folder, "output")
        done = run_tool([*command, "-o", str(output)], source, timeout)
        if done.returncode != 0 or not output.exists():
            log = done.stdout.decode(errors="replace").strip()
            raise ToolError(f"{tool} could not build {source.name}:\n{log}", "build", log)
        return output.read_bytes()


def files_read(command: Sequence[str], source: Path, timeout: float) -> list[Path]:
    """The files that a command's preprocessor enters, the system's own aside."""
    arguments = [re.sub("^-isystem", "-I", each) for each in command]
    done = run_tool([*arguments, "-E"], source, timeout)
    named = (Path(os.fsdecode(name)) for name in _LINE_MARKER.findall(done.stdout))
    return list(dict.fromkeys(path.resolve() for path in named if path.is_file()))


@contextmanager
def reading(*texts: Path, takes_mark: bool = True) -> Iterator[None]:
    """A compiler that cannot read a file's encoding speaks only of unexpected tokens."""
    starts = []
    for path in texts:
        with explained("read", path), path.open("rb") as stream:
            starts.append(stream.read(4096))
    try:
        yield
    except ToolError:
        for path, start in zip(texts, starts, strict=True):
            if b"\0" in start or (start.startswith(codecs.BOM_UTF8) and not takes_mark):
                raise InputError(
                    f"the compiler cannot read {path.name}, which is not plain UTF-8 text; save "
                    "it as UTF-8 with no byte order mark (BOM)"
                ) from None
        raise
