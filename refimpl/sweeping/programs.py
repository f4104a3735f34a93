"""Kernels built wherever units run. Each is kept from one unit to the next, until it is idle."""

import hashlib
import itertools
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from refimpl.files import explained
from refimpl.harness import Job, Program, open_device

_IDLE_SECONDS = 5.0  # nothing tells a worker of the user's own executor that the sweep is over
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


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


def source_digest(job: Job) -> str | None:
    """The SHA-256 of a user's kernel and of the headers that it names, as far as they are found."""
    if job.kernel is None:
        return None
    digest, files = hashlib.sha256(), [job.kernel.resolve()]
    words = [word for option in job.flags.options for word in re.split(r"^(-I)", option) if word]
    folders = [*job.flags.includes, *(b for a, b in itertools.pairwise(words) if a == "-I")]
    for path in files:
        with explained("read", path):
            text = path.read_bytes()
        digest.update(hashlib.sha256(text).digest())
        for name in _INCLUDE.findall(text):
            for folder in (path.parent, *folders):
                header = Path(folder, name.decode(errors="replace").replace("\0", ""))
                if header.is_file() and header.resolve() not in files:
                    files.append(header.resolve())
    return digest.hexdigest()
