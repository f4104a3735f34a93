"""What a user's code changes for the whole process must reach neither the judge nor the caller."""

import ctypes
import inspect
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import DeviceError, float_mode
from refimpl.harness.devices.python import surroundings
from refimpl.sweeping.pool import Pool

F = np.float32
TINY = F([1e-30]), F([1e-10])
PRODUCT = 71362  # the bits of 1e-40
HEAD = 'format = 1\n[defaults]\ndevice = "numpy"\ncount = 300\nexplain = false\n'
# As a library that was built with -ffast-math does: only the first time that it is loaded.
FLUSH = """
import ctypes
def flush():
    libm, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    environment[7] |= 0x8040
    libm.fesetenv(environment)
"""
on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it sets x86's MXCSR"
)


def flushes():
    return not (TINY[0] * TINY[1]).view(np.uint32)[0]


@contextmanager
def flushing():
    libm, before, names = ctypes.CDLL(None), ctypes.create_string_buffer(64), {}
    libm.fegetenv(before)
    exec(FLUSH + "flush()", names)
    try:
        yield
        assert flushes()
    finally:
        libm.fesetenv(before)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(surroundings, "_MODES_SET", {})
    return tmp_path


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_every_public_function_switches_the_mode():
    switched = float_mode.in_default_mode(len).__code__
    for name in refimpl.__all__:
        found = getattr(refimpl, name)
        assert inspect.isclass(found) or found.__code__ is switched, name


@on_x86_linux
def test_the_library_computes_rightly_for_a_caller_that_flushes():
    with flushing():
        assert refimpl.evaluate("mul", *TINY).view(np.uint32) == PRODUCT
        assert refimpl.Arithmetic().mul(*TINY).view(np.uint32) == PRODUCT
        assert not refimpl.compare("mul", TINY, F([0])).passed
        report = refimpl.run("mul", device="numpy", kernel=np.multiply, inputs=TINY)
    assert report.failed == 1 and "mode that flushes subnormals" in str(report)


@on_x86_linux
@pytest.mark.parametrize("direction", [0x400, 0x800, 0xC00])
def test_the_library_rounds_to_nearest_for_any_caller(direction):
    libm, a, b = ctypes.CDLL(None), F([1, 1]), F([2**-25, -(2**-26)])
    libm.fesetround(direction)
    try:
        result, left = refimpl.evaluate("add", a, b), libm.fegetround()
        report = refimpl.run("add", device="numpy", kernel=np.add, inputs=(a, b))
    finally:
        libm.fesetround(0)
    assert (result.tolist(), left, report.failed) == ([1, 1], direction, 1)


@on_x86_linux
def test_modules_that_load_while_the_caller_flushes_get_their_constants():
    show = "import refimpl.testing, struct; from refimpl.formats import F64\n"
    show += "print(struct.pack('>d', F64.smallest_subnormal).hex())"
    assert int(python("-c", f"{FLUSH}flush()\n{show}").stdout, 16) == 1


@on_x86_linux
def test_a_mode_that_cannot_be_switched_is_an_error(monkeypatch):
    monkeypatch.setattr(float_mode, "_libm", object)
    with flushing(), pytest.raises(DeviceError, match="cannot switch that mode"):
        refimpl.evaluate("mul", *TINY)


@on_x86_linux
def test_a_kernel_keeps_the_mode_that_loading_it_set_and_no_other_gets_it(folder, monkeypatch):
    monkeypatch.setattr(os, "is_loaded", False, raising=False)
    once = "import os\nif not os.is_loaded: flush()\nos.is_loaded = True\n"
    (folder / "fast.py").write_text(FLUSH + once + "def mul(a, b): return a * b")
    kernels = ("fast.py:mul", "numpy:multiply", "fast.py:mul")
    checks = "".join(f'[[check]]\nop = "mul"\nkernel = "{each}"\n' for each in kernels)
    (folder / "s.toml").write_text(HEAD + checks)
    result = refimpl.run("s.toml")
    assert [each.passed for each in result.reports] == [False, True, False] and not flushes()
    assert "fast.py changed the floating-point mode" in result.reports[1].notes[0]


@on_x86_linux
@pytest.mark.parametrize("where", ["here", "workers", "threads"])
def test_a_sweep_runs_the_function_in_the_callers_mode(where):
    chosen = {"device": "numpy", "kernel": lambda x: x * F(1), "range": "0x00000000:0x000000ff"}
    with flushing(), ThreadPoolExecutor(1) as threads, Pool(1) as workers:
        executor = {"here": None, "workers": workers, "threads": threads}[where]
        report = refimpl.sweep("copy", executor=executor, **chosen)
    assert (report.checked, report.failed) == (256, 255)


def test_native_output_stays_out_of_the_json(folder):
    (folder / "loud.py").write_text(
        "import ctypes, os\nos.write(1, b'loading')\n"
        "def f(x):\n    ctypes.CDLL(None).printf(b'called')\n    return -x"
    )
    flags = "--device=numpy", "--kernel=loud.py:f", "--count=9", "--json"
    ending = python("-m", "refimpl_cli", "run", "neg", *flags)
    assert json.loads(ending.stdout)["passed"] and "loadingcalled" in ending.stderr


def test_a_kernels_working_folder_is_its_own(folder):
    (folder / "data").mkdir()
    (folder / "data/sign").write_text("-1")
    reads = "def f(x): return x * int(pathlib.Path('sign').read_text())"
    (folder / "moves.py").write_text(f"import os, pathlib\nos.chdir('data')\n{reads}")
    (folder / "s.toml").write_text(HEAD + '[[check]]\nop = "neg"\nkernel = "moves.py:f"\n' * 2)
    assert cli("run", "s.toml", "--junit=out.xml").code == 0
    assert Path.cwd() == folder and (folder / "out.xml").exists()


def test_an_edited_neighbour_is_read_again(folder):
    (folder / "outer.py").write_text("from between import f")
    (folder / "between.py").write_text("from edited import f")
    for body, passes in (("-x", True), ("+x", False), ("-x", True)):
        (folder / "edited.py").write_text(f"def f(x): return {body}")
        assert refimpl.run("neg", device="numpy", kernel="outer.py:f", count=9).passed == passes


def test_a_relative_import_gets_a_hint(folder):
    (folder / "pkg").mkdir()
    (folder / "pkg/k.py").write_text("from . import other")
    with pytest.raises(DeviceError, match=r"MODULE:NAME, such as pkg\.k:NAME"):
        refimpl.run("neg", device="numpy", kernel="pkg/k.py:g")
