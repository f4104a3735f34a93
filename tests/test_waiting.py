"""A signal takes effect even if it does not wake the main thread.

That happens by chance, to one that comes just before a wait begins. Here it is made certain, by
having another thread receive it.
"""

import os
import signal
import tempfile
import threading
import time
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest

import refimpl
from devices import need_device
from refimpl.process import Child, head_start
from support import need_module

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals to threads")

STUCK = 30  # seconds, after which a wait that has missed its signal is let go


@pytest.fixture
def ctrl_c():
    """Start it, and a thread other than the main one will soon receive Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_stuck_child(ctrl_c):
    child = Child("test")
    ticket = child.submit(time.sleep, STUCK)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        child.result(ticket)
    assert not ticket.done() and child.process.poll() is not None


@pytest.mark.parametrize(
    ("finishing", "on_device"),
    [(0, False), (0, True), (1, True)],
    ids=["in a unit", "in the build", "after the build"],
)
def test_ctrl_c_stops_a_stuck_sweep(ctrl_c, tmp_path, finishing, on_device):
    futures = []

    class Stuck(Executor):
        def submit(self, function, *arguments):
            futures.append(Future())
            if len(futures) <= finishing:
                futures[-1].set_result(function(*arguments))
            elif len(futures) == finishing + 1:
                ctrl_c.start()
            return futures[-1]

    options = {"model": "exact"}
    if on_device:
        kernel = tmp_path / "k.c"
        kernel.write_text("void k(float *x, float *y, int n) { while (n--) y[n] = -x[n]; }")
        options = {"device": need_device("c"), "kernel": kernel}
    rescued = threading.Event()
    rescue = threading.Timer(STUCK, lambda: (rescued.set(), futures[finishing].cancel()))
    rescue.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            refimpl.sweep("neg", range="1:2", executor=Stuck(), **options)
    finally:
        rescue.cancel()
    assert not rescued.is_set()


def test_a_cancelled_unit_ends_a_sweep():
    class Cancelling(Executor):
        def submit(self, function, *arguments):
            future = Future()
            threading.Timer(0.3, future.cancel).start()
            return future

    with pytest.raises(refimpl.DeviceError, match="a worker was lost"):
        refimpl.sweep("neg", model="exact", range="1:2", executor=Cancelling())


def test_a_process_with_a_head_start_is_taken_over_or_else_ended():
    this = need_module("psutil").Process()
    others = set(this.children())
    with head_start("colorsys"):
        (early,) = set(this.children()) - others
        child = Child("colorsys", native=True)
    assert child.result(child.submit(os.getpid)) == early.pid
    child.stop()
    with head_start("colorsys"):
        assert set(this.children()) - others
    assert set(this.children()) <= others


def test_an_idle_child_removes_its_files_when_stopped():
    child = Child("test")
    scratch = Path(child.result(child.submit(tempfile.gettempdir)))
    child.result(child.submit(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM]))
    time.sleep(0.1)  # so that it is waiting for a request
    assert scratch.name.startswith("refimpl-worker-") and scratch.is_dir()
    child.stop()
    assert not scratch.exists()
