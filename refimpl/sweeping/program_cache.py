"""Kernels built wherever units run. Each is kept from one unit to the next, until it is idle."""

import pickle
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from refimpl.float_mode import in_default_mode
from refimpl.harness import Job, Program, open_device
from refimpl.harness.devices.python.program import LibraryProgram, advice_on
from refimpl.layout import Layout
from refimpl.outcome import DeviceInfo
from refimpl.sweeping.sources import source_digest, source_files, unfiled
from refimpl.sweeping.travel import packed

_IDLE_SECONDS = 5.0  # nothing tells a worker of the user's own executor that the sweep is over


@dataclass(frozen=True)
class SweptKernel:
    """What to build, and where. Copies of it are equal in any process, and no other sweep's is."""

    device: str
    job: Job = field(compare=False)
    in_place: bool = False
    key: str = field(default_factory=lambda: secrets.token_hex(8))

    def layout(self, count: int) -> Layout:
        return Layout([count], in_place=self.in_place)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that any executor can carry a lambda, and a worker unpacks it only once."""
        return _unpacked, (self._packed,)

    @cached_property
    def _packed(self) -> bytes:
        return packed((self.device, self.job, self.in_place, self.key))


@lru_cache(maxsize=2)
def _unpacked(fields: bytes) -> SweptKernel:
    return SweptKernel(*pickle.loads(fields))


@dataclass(eq=False)
class _Held:
    kernel: SweptKernel
    program: Program
    resources: ExitStack
    timer: threading.Timer = field(init=False)


_idle: list[_Held] = []
_lock = threading.Lock()


@contextmanager
def borrowed(kernel: SweptKernel) -> Iterator[Program]:
    """A program for this thread alone."""
    with _lock:
        held = next((each for each in _idle if each.kernel == kernel), None)
        if held is not None:
            _idle.remove(held)
            held.timer.cancel()
    if held is None:
        with ExitStack() as stack:
            opened = stack.enter_context(closing(open_device(kernel.device)))
            program = stack.enter_context(closing(opened.build(kernel.job)))
            held = _Held(kernel, program, stack.pop_all())
    try:
        yield held.program
    except BaseException:
        held.resources.close()
        raise
    with _lock:
        held.timer = threading.Timer(_IDLE_SECONDS, _close, [held])
        held.timer.daemon = True
        held.timer.start()
        _idle.append(held)


@in_default_mode
def identify(kernel: SweptKernel) -> tuple[DeviceInfo, str | None, str]:
    """The device as it is here, the kernel's hash, and what to say if it fails."""
    with borrowed(kernel) as program:
        return program.info, source_hash(kernel, program), advice_on(program)


def source_hash(kernel: SweptKernel, program: Program) -> str | None:
    """Of the kernel's files as they are now. A function that was given as an object has none."""
    how = "in place\n" * (kernel.in_place and kernel.job.function is None)
    if isinstance(program, LibraryProgram):
        return source_digest(program.function.files, how)
    built = replace(kernel, job=program.job)  # with its interface's headers and preamble
    return source_digest(_sources(built, program.info.api), unfiled(kernel.job) + how)


def release(kernel: SweptKernel) -> None:
    """Close this process's idle programs for a sweep."""
    for held in list(_idle):
        if held.kernel == kernel:
            _close(held)


@lru_cache(maxsize=2)
def _sources(kernel: SweptKernel, api: str) -> tuple[Path, ...]:
    return source_files(kernel.job, api)


def _close(held: _Held) -> None:
    with _lock:
        if held not in _idle:
            return
        _idle.remove(held)
        held.timer.cancel()
    held.resources.close()
