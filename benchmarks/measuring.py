"""Timing a function or a command, and watching the memory of a command's whole process tree."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass

import psutil

REFIMPL = (sys.executable, "-m", "refimpl_cli")
_WATCH_SECONDS = 0.2


@dataclass
class Ran:
    seconds: float = 0.0
    total_mib: float = 0.0  # proportional set size, so that shared pages count once
    private_mib: float = 0.0  # without files that are mapped, which the system can page out
    output: str = ""


def best_of(times, *functions):
    """Each function's shortest time. They take turns, so that a busy spell hits all of them."""
    best = [float("inf")] * len(functions)
    for _ in range(times):
        for number, function in enumerate(functions):
            began = time.perf_counter()
            function()
            best[number] = min(best[number], time.perf_counter() - began)
    return best


@contextlib.contextmanager
def cores(count):
    """Keep this process, and those that it starts, to `count` cores."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def run(*command, watch=True, codes=(0,)):
    """Run a command that must end with one of `codes`."""
    ran, ended = Ran(), threading.Event()
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        if watch:
            threading.Thread(target=_watch, args=(process.pid, ran, ended), daemon=True).start()
        code = process.wait()
        ran.seconds = time.perf_counter() - began
        ended.set()
        log.seek(0)
        ran.output = log.read().decode(errors="replace")
    if code not in codes:
        raise RuntimeError(f"{' '.join(map(str, command))} exited {code}:\n{ran.output[-2000:]}")
    return ran


def _watch(pid, ran, ended):
    while not ended.wait(_WATCH_SECONDS):
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(pid)
            found = [each.memory_full_info() for each in (parent, *parent.children(recursive=True))]
            total = sum(getattr(each, "pss", each.rss) for each in found)
            private = sum(each.rss - getattr(each, "shared", 0) for each in found)
            ran.total_mib = max(ran.total_mib, total / 2**20)
            ran.private_mib = max(ran.private_mib, private / 2**20)
