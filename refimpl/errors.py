"""The errors that refimpl raises on purpose, each with its exit code and its JSON kind."""

import difflib
import importlib
import numbers
import os
from collections.abc import Iterable
from typing import Any


class RefimplError(Exception):
    """Base of every deliberate error. `kind` is a short, stable word for programs to match."""

    exit_code = 4
    kind = "internal"

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        if kind is not None:
            self.kind = kind


class InputError(RefimplError, ValueError):
    """A file, an array or an argument cannot be used."""

    exit_code = 2
    kind = "input"


class DeviceError(RefimplError, RuntimeError):
    """Nothing could be run. Kinds: missing, build, driver, timeout, step-limit, exception."""

    exit_code = 3
    kind = "driver"


def deliberate(error: Exception) -> RefimplError:
    """Any error as one with a kind and an exit code. REFIMPL_TRACEBACK=1 lets a bug through."""
    if isinstance(error, RefimplError):
        return error
    if isinstance(error, MemoryError):
        return InputError("out of memory; use a smaller count or shape")
    if isinstance(error, OSError) and error.filename:
        return InputError(f"cannot use {error.filename}: {error.strerror or error}")
    if os.environ.get("REFIMPL_TRACEBACK"):
        raise error
    return RefimplError(
        f"internal error, {type(error).__name__}: {error}. This is a bug in refimpl; "
        "REFIMPL_TRACEBACK=1 shows where"
    )


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = list(known)
    typed = str(name).lower()
    transposed = [each for each in names if sorted(each) == sorted(typed)]
    nearest = transposed or difflib.get_close_matches(typed, names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}")


def whole_number(what: str, value: object, least: int, most: int) -> int:
    """`value` as an int, if it is a Python or NumPy integer in range."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if least <= number <= most:
            return number
    raise InputError(f"{what} must be a whole number from {least} to {most}, not {value!r}")


def true_or_false(what: str, value: object) -> bool:
    """`value` as a bool. Text such as "false" would count as true, so it is refused."""
    if value is None or (getattr(value, "ndim", 0) == 0 and value in (True, False)):
        return bool(value)
    raise InputError(f"{what} must be True or False, not {value!r}")


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DeviceError(
            f"cannot import {module} ({error}). Install refimpl's {extra!r} extra: "
            f'pip install ".[{extra}]" in a clone',
            "missing",
        ) from error
