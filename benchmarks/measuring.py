"""What benchmarks share: a row of the table, timing, memory, other commits and compiled libclc."""

import atexit
import compileall
import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
REFIMPL = (sys.executable, "-m", "refimpl_cli")
_TIME_STATEMENT = """
import sys, timeit
print(min(timeit.repeat(sys.argv[2], sys.argv[1], number=1, repeat=int(sys.argv[3]))))
"""


class SkippedError(Exception):
    """The benchmark needs something that was not given."""


@dataclass
class Row:
    work: str
    measured: str
    baseline: str
    figure: float
    unit: str

    def __str__(self):
        figure = f"{self.figure:.0f}" if self.figure >= 100 else f"{self.figure:.2f}"
        return f"| {self.work} | {self.measured} | {self.baseline} | {figure}{self.unit} |"


@dataclass
class Ran:
    seconds: float = 0.0
    total_mib: float = 0.0  # proportional set size, so that shared pages count once
    private_mib: float = 0.0  # without files that are mapped, which the system can page out
    output: str = ""


def rate(count, seconds):
    return f"{count / seconds / 1e6:.4g} M/s"


def time_row(work, seconds, baseline, its_seconds):
    sides = f"{seconds:.3g} s", f"{baseline} {its_seconds:.3g} s"
    return Row(work, *sides, seconds / its_seconds, "× time")


def rate_row(work, count, seconds, baseline, its_seconds):
    sides = rate(count, seconds), f"{baseline} {rate(count, its_seconds)}"
    return Row(work, *sides, its_seconds / seconds, "× rate")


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


def run(*command, watch=0.2, codes=(0,), commit=None):
    """Run a command that must end with one of `codes`, on this checkout's code or a commit's.

    Its memory is sampled every `watch` seconds, which takes some of its time, or else never.
    """
    ran, ended, tree = Ran(), threading.Event(), _tree(commit)
    paths = [str(tree), str(tree / "cli"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONSAFEPATH": "1"}
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env)
        if watch:
            arguments = process.pid, watch, ran, ended
            threading.Thread(target=_watch, args=arguments, daemon=True).start()
        code = process.wait()
        ran.seconds = time.perf_counter() - began
        ended.set()
        log.seek(0)
        ran.output = log.read().decode(errors="replace")
    if code not in codes:
        raise RuntimeError(f"{' '.join(map(str, command))} exited {code}:\n{ran.output[-2000:]}")
    return ran


def command_beside(commit, *arguments, turns):
    """The best seconds of `refimpl ARGUMENTS` here and at a commit, in turns, on two cores."""
    # A verdict of failure is as good a measurement.
    once = partial(run, *REFIMPL, *arguments, watch=False, codes=(0, 1))
    with cores(2):
        return _in_turns(commit, turns, lambda side: once(commit=side).seconds)


def statement_beside(commit, setup, statement, *, turns=3, repeat=3):
    """The best seconds of a Python statement here and at a commit, in turns, on one core.

    Each turn is a new process, which runs `setup` and then the statement, `repeat` times.
    """
    once = partial(run, sys.executable, "-c", _TIME_STATEMENT, setup, statement, repeat)
    with cores(1):
        return _in_turns(
            commit, turns, lambda side: float(once(watch=False, commit=side).output.split()[-1])
        )


def compiled_libclc(options, op, mad="fused"):
    """libclc's own f32 function, from the folder of --oracle. It takes `x` and `out`."""
    if options.oracle is None:
        raise SkippedError("it needs --oracle")
    function = getattr(ctypes.CDLL(str(options.oracle.resolve() / f"{mad}.so")), f"v_{op}_f32")
    function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long), None
    return lambda x, out: function(x.ctypes.data, out.ctypes.data, x.size)


def _in_turns(commit, turns, seconds_at):
    times = [seconds_at(side) for side in (None, commit) * turns]
    return min(times[::2]), min(times[1::2])


@cache
def _tree(commit):
    """A folder with the code of a commit, or of this checkout, and its byte-code."""
    folder = ROOT
    if commit is not None:
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
        if archive.returncode:
            raise RuntimeError(f"git has no commit {commit}")
        folder = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, folder)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for package in ("refimpl", "cli"):
        compileall.compile_dir(folder / package, quiet=1)
    return folder


def _watch(pid, seconds, ran, ended):
    while not ended.wait(seconds):
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(pid)
            found = [each.memory_full_info() for each in (parent, *parent.children(recursive=True))]
            total = sum(getattr(each, "pss", each.rss) for each in found)
            private = sum(each.rss - getattr(each, "shared", 0) for each in found)
            ran.total_mib = max(ran.total_mib, total / 2**20)
            ran.private_mib = max(ran.private_mib, private / 2**20)
