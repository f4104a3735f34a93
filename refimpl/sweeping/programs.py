"""Kernels built wherever units run. Each is kept from one unit to the next, until it is idle."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from refimpl.harness import Job, Program, open_device

_IDLE_SECONDS = 5.0  # nothing tells a worker of the user's own executor that the sweep is over


@dataclass(eq=False)
class _Held:
    sweep: str
    program: Program
    resources: ExitStack
    timer: threading.Timer = field(init=False)


_idle: list[_Held] = []
_lock = threading.Lock()


@contextmanager
def borrowed(sweep: str, device: str, job: Job) -> Iterator[Program]:
    """A program for this thread alone. `sweep` is a key that no other sweep has."""
    with _lock:
        held = next((each for each in _idle if each.sweep == sweep), None)
        if held is not None:
            _idle.remove(held)
            held.timer.cancel()
    if held is None:
        with ExitStack() as stack:
            opened = stack.enter_context(closing(open_device(device)))
            program = stack.enter_context(closing(opened.build(job)))
            held = _Held(sweep, program, stack.pop_all())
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


def release(sweep: str) -> None:
    """Close this process's idle programs for a sweep."""
    for held in list(_idle):
        if held.sweep == sweep:
            _close(held)


def _close(held: _Held) -> None:
    with _lock:
        if held not in _idle:
            return
        _idle.remove(held)
        held.timer.cancel()
    held.resources.close()
