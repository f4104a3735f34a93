"""Keeping the modules beside a kernel's file from going stale, or standing in for another's."""

import importlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ADDED: set[Path] = set()  # the folders that are on `sys.path` only for a kernel's sake
_LOADED: dict[Path, float] = {}  # when a kernel's file was last run from each folder
_CLOCK_LAG = 0.02  # seconds by which a file's time may be behind the clock
_STARTED = time.time()


def _modules_in(folder: Path) -> Iterator[tuple[str, str]]:
    """The names and files of those that have been imported."""
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], str(getattr(module, "__dict__", {}).get("__file__"))
        start = f"{folder}{os.sep}{top}"
        if file.startswith((f"{start}.", f"{start}{os.sep}")) and not top.startswith("refimpl"):
            yield name, file


def forget_if_edited(folder: Path) -> None:
    """If one module has changed, all are imported again, since they may hold each other's names."""
    since, _LOADED[folder] = _LOADED.get(folder, _STARTED) - _CLOCK_LAG, time.time()
    sources = {name: Path(file) for name, file in _modules_in(folder) if file.endswith(".py")}
    edited = [n for n, file in sources.items() if not file.exists() or file.stat().st_ctime > since]
    for name in edited:
        with suppress(OSError, TypeError):  # bytecode goes by whole seconds
            Path(vars(sys.modules[name]).get("__cached__", "")).unlink()
    for name in sources if edited else ():
        del sys.modules[name]
    importlib.invalidate_caches()


def leave_other_folders(folder: Path) -> None:
    """Call this before `folder` is put on `sys.path`. Two kernels may each `import helper`."""
    for other in _ADDED - {folder}:
        with suppress(ValueError):
            sys.path.remove(str(other))
        for name, _ in _modules_in(other):
            top = name.partition(".")[0]
            if any((folder / each).exists() for each in (top, f"{top}.py")):
                del sys.modules[name]
    if str(folder) not in sys.path:
        _ADDED.add(folder)
