"""NVRTC, NVIDIA's compiler as a library. It runs in a child process, which may hang or crash."""

import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from refimpl.errors import DeviceError
from refimpl.files import resolved
from refimpl.process import Child
from refimpl.toolchain.tools import ToolError

HOW_TO_INSTALL = "Install refimpl's 'cuda' extra: pip install \".[cuda]\" in a clone"
_IDLE_SECONDS = 10
# nvcc's options that say nothing of device code, or nothing that NVRTC does not assume.
_FOR_THE_HOST = re.compile(
    r"-O[0-3]|-g|-c|-ptx|-cubin|-shared|-m64|-[lL](?!ineinfo).+|--?(expt-)?(relaxed-constexpr"
    r"|extended-lambda)|--?forward-unknown-to-host-compiler"
    r"|(?P<with_value>-Xcompiler|--compiler-options|-ccbin|-gencode|--generate-code|-x)(=.*)?"
)


class Nvrtc:
    """After `close`, its process waits a little for another use, since it is slow to start."""

    _spare: ClassVar[list[Child]] = []

    def __init__(self, source: Path, timeout: float) -> None:
        self._source, self._timeout = source, timeout
        with suppress(IndexError):
            self._child = self._spare.pop()
            if self._child.alive:
                return
        self._child = Child(__name__, native=os.name == "posix")

    @staticmethod
    def may_be_installed() -> bool:
        return find_spec("cuda") is not None and find_spec("cuda.bindings") is not None

    def compile(self, text: str, options: Sequence[str], is_cubin: bool = False) -> bytes:
        """PTX, or machine code. The options may be nvcc's."""
        name, child = self._source.name, self._child
        request = child.submit(
            _compile, os.fsencode(text), _own_options(options), is_cubin, resolved(".")
        )
        try:
            code, log = child.result(request, self._timeout)
        except TimeoutError:
            late = f"NVRTC took more than {self._timeout:g} s on {name}; raise --timeout"
            raise DeviceError(late, "timeout") from None
        except ChildProcessError as error:
            log = child.log.decode(errors="replace").strip()
            raise ToolError(f"NVRTC crashed on {name} ({error}). {log}", "driver", log) from None
        if code is None:
            raise ToolError(f"NVRTC could not build {name}:\n{log}", "build", log)
        return bytes(code)

    def close(self) -> None:
        def retire() -> None:
            with suppress(ValueError):  # it is in use again
                self._spare.remove(self._child)
                self._child.stop()

        self._spare.append(self._child)
        timer = threading.Timer(_IDLE_SECONDS, retire)
        timer.daemon = True
        timer.start()


def _own_options(options: Sequence[str]) -> list[bytes]:
    words, kept = iter(options), []
    for word in words:
        if not (found := _FOR_THE_HOST.fullmatch(word)):
            kept.append(os.fsencode(word))
        elif found["with_value"] == word:
            next(words, "")
    return kept


@cache
def _library() -> tuple[Any, list[bytes]]:
    """The bindings, and the options that every build takes."""
    try:
        from cuda.bindings import nvrtc

        from cuda import pathfinder

        _, *version = nvrtc.nvrtcVersion()  # which loads it
        folders = [pathfinder.find_nvidia_header_directory(each) for each in ("cudart", "cccl")]
    except (ImportError, AttributeError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"cannot load NVRTC ({reason}). {HOW_TO_INSTALL}", "missing") from None
    # Beside a driver it keeps a cache, which can give a kernel that was built with other options.
    uncached = [b"--no-cache"] * (version >= [12, 9])
    return nvrtc, uncached + [b"-I" + os.fsencode(each) for each in folders if each]


def _compile(
    text: bytes, options: list[bytes], is_cubin: bool, folder: Path
) -> tuple[bytes | None, str]:
    """In the child: the code unless it failed, and the log."""
    nvrtc, always = _library()
    os.chdir(folder)  # from which the options may name files
    _, program = nvrtc.nvrtcCreateProgram(text, b"refimpl.cu", 0, [], [])

    def read(what: str) -> bytes:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer if what == "CUBIN" else buffer.rstrip(b"\0"))

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options + always), options + always)
        log = read("ProgramLog").decode(errors="replace").strip()
        return (None, log or status.name) if status else (read("CUBIN" if is_cubin else "PTX"), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
