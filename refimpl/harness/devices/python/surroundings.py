"""What a user's code may change for its whole process, kept from everything else that runs."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

from refimpl.float_mode import FloatMode, current_mode, set_mode

# A library has threads of its own, and a user's function need not be safe in ours.
ONE_AT_A_TIME = threading.RLock()
LIBC = ctypes.CDLL(None) if os.name == "posix" else None

Origin = tuple[str, bytes]  # a module's name, or a file's path and its text
# A native library sets the mode only the first time that it is loaded, so that must be remembered.
_MODES_SET: dict[Origin, FloatMode] = {}


@dataclass
class Surroundings:
    """The floating-point mode and the working folder as a function's own code last left them."""

    mode: FloatMode
    origin: Origin | None = None  # if refimpl loads it, and so sends what it prints to stderr
    folder: Path | None = None

    def __post_init__(self) -> None:
        if self.origin in _MODES_SET:
            self.mode = _MODES_SET[self.origin]

    @contextmanager
    def entered(self) -> Iterator[None]:
        with ONE_AT_A_TIME, ExitStack() as stack:
            if self.origin:
                stack.enter_context(_printing_to_stderr())
            with suppress(FileNotFoundError):  # the working folder may have been deleted
                stack.callback(self._leave_folder, Path.cwd())
                if self.folder:
                    os.chdir(self.folder)
            stack.callback(self._leave_mode, current_mode())
            set_mode(self.mode)
            yield

    def _leave_folder(self, ours: Path) -> None:
        with suppress(FileNotFoundError):
            self.folder = None if Path.cwd() == ours else Path.cwd()
        os.chdir(ours)

    def _leave_mode(self, ours: FloatMode) -> None:
        left = current_mode()
        set_mode(ours)
        if left.symptoms != self.mode.symptoms:
            self.mode = left
            if self.origin:
                _MODES_SET[self.origin] = left

    def notes(self) -> list[str]:
        if any(self.mode.symptoms):
            what = "flushes subnormals" if self.mode.symptoms[0] else "does not round to nearest"
            return [f"The function ran in a floating-point mode that {what}, set by your code."]
        others = [origin[0] for origin, mode in _MODES_SET.items() if any(mode.symptoms)]
        if not (self.origin and others) or self.origin in _MODES_SET:
            return []
        return [
            f"{Path(others[0]).name} changed the floating-point mode earlier, and this function "
            "ran without that. If they load the same native library, check this one by itself."
        ]


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """By `print`, by C's `printf`, or straight to the descriptor."""

    def point_stdout_at(descriptor: int) -> None:
        with suppress(AttributeError, OSError, ValueError):
            sys.__stdout__.flush()  # type: ignore[union-attr]
        if LIBC is not None:
            LIBC.fflush(None)
        os.dup2(descriptor, 1)

    with redirect_stdout(sys.stderr), ExitStack() as stack:
        with suppress(OSError):  # either may be closed
            stack.callback(os.close, saved := os.dup(1))
            stack.callback(point_stdout_at, saved)
            point_stdout_at(2)
        yield
