"""A thread's floating-point mode: whether it flushes subnormals, and how it rounds.

Loading a library that was built with -ffast-math can change it. A judge that flushed would pass a
kernel that does, so every public function computes in the default mode, whatever its caller's is.
"""

import functools
import os
import struct
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, NamedTuple, ParamSpec, TypeVar

from refimpl.errors import DeviceError

_P = ParamSpec("_P")
_R = TypeVar("_R")
_NORMAL, _ULP = sys.float_info.min, sys.float_info.epsilon
(_SUBNORMAL,) = struct.unpack("<d", struct.pack("<Q", 1))
_ENVIRONMENT_BYTES = 64  # more than any fenv_t
_caller = threading.local()


class FloatMode(NamedTuple):
    symptoms: tuple[bool, ...]  # all false in the default mode
    environment: bytes = b""  # C's fenv_t
    machine: str = ""  # on which those bytes mean that


DEFAULT_MODE = FloatMode((False,) * 4)


def _symptoms() -> tuple[bool, ...]:
    """Flushed results, flushed operands, rounding up, and rounding down."""
    return _NORMAL / 2 == 0.0, _SUBNORMAL == 0.0, 1.0 + _ULP / 4 != 1.0, 1.0 - _ULP / 8 != 1.0


def _machine() -> str:
    return f"{sys.platform} {os.uname().machine}"


def _unable() -> DeviceError:
    return DeviceError(
        "something in this process flushes subnormals or has changed the rounding, as a library "
        "built with -ffast-math does, and refimpl cannot switch that mode on this system. Save "
        "the outputs, and check them in another process",
        "missing",
    )


def current_mode() -> FloatMode:
    if not any(symptoms := _symptoms()):
        return DEFAULT_MODE
    import ctypes

    environment = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    try:
        _libm().fegetenv(environment)
    except (AttributeError, OSError, TypeError):
        raise _unable() from None
    return FloatMode(symptoms, environment.raw, _machine())


def set_mode(mode: FloatMode) -> None:
    if _symptoms() == mode.symptoms:
        return
    import ctypes

    try:
        if mode == DEFAULT_MODE:  # FE_DFL_ENV is an object's address on macOS, and else -1
            _libm().fesetenv(getattr(_libm(), "_FE_DFL_ENV", ctypes.c_void_p(-1)))
        elif mode.machine == _machine():
            _libm().fesetenv(mode.environment)
    except (AttributeError, OSError, TypeError):
        raise _unable() from None
    if _symptoms() != mode.symptoms:
        raise _unable()


@functools.cache
def _libm() -> Any:
    import ctypes

    return ctypes.CDLL(None)  # Python is linked with it


def callers_mode() -> FloatMode:
    """The mode in which this thread called refimpl."""
    return getattr(_caller, "mode", DEFAULT_MODE)


def in_default_mode(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For whatever a user's code, or a user's executor, can call."""

    @functools.wraps(function)
    def switched(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if not any(_symptoms()):
            return function(*args, **kwargs)
        outer, mode = callers_mode(), current_mode()
        try:
            _caller.mode = mode
            set_mode(DEFAULT_MODE)
            return function(*args, **kwargs)
        finally:
            _caller.mode = outer
            set_mode(mode)

    return switched


class OwnImports:
    """For `sys.meta_path`. Constants are computed as a module loads, and kept in its bytecode."""

    @staticmethod
    def find_spec(name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if not name.startswith("refimpl.") or not any(_symptoms()):
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return None
        spec.loader.exec_module = in_default_mode(spec.loader.exec_module)
        found: ModuleSpec = spec
        return found
