"""Keeping the modules beside one kernel's file from standing in for those beside another's."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_ADDED: set[Path] = set()  # the folders that are on `sys.path` only for a kernel's sake


def leave_other_folders(folder: Path) -> None:
    """Call this before `folder` is put on `sys.path`. Two kernels may each `import helper`."""
    for other in _ADDED - {folder}:
        with suppress(ValueError):
            sys.path.remove(str(other))
        for name, module in list(sys.modules.items()):
            top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
            is_theirs = str(file).startswith((f"{other / top}.", f"{other / top}{os.sep}"))
            if is_theirs and any((folder / each).exists() for each in (top, f"{top}.py")):
                del sys.modules[name]
    if str(folder) not in sys.path:
        _ADDED.add(folder)
