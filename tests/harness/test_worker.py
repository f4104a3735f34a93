"""Hangs, crashes and interruptions end as errors, and leave nothing behind."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from devices import LAVAPIPE, POCL, get_device, need_device, run_on
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import DeviceError, InputError
from refimpl.formats import F32
from refimpl.harness import Job, list_devices, open_device
from refimpl.layout import Layout
from refimpl.ops import Call, get_op

X = np.float32([1, 2, 3])
# An input of 0 makes it spin, and one of -1 makes it write to nowhere.
MOODY = """
    while (*(volatile GLOBAL float *)in == 0) {}
    if (in[0] == -1) out[1L << 44] = 0;
    out[0] = -in[0];
"""
MOODY_C = f"#define GLOBAL\nvoid k(float *in, float *out, int n) {{ {MOODY} }}"
MOODY_CL = f"""#define GLOBAL __global
    __kernel void k(__global float *in, __global float *out) {{ {MOODY} }}"""


@pytest.mark.parametrize(
    ("device", "name", "source"), [("c", "k.c", MOODY_C), (POCL, "k.cl", MOODY_CL)], ids=["c", "cl"]
)
def test_a_program_outlives_a_hang_and_a_crash(write, device, name, source):
    job = Job(call=Call(get_op("neg"), F32), kernel=write(name, source))
    with closing(get_device(device).build(job)) as program:

        def run(value):
            return program.run([np.float32([value])], Layout([1])).output.tolist()

        assert run(2) == [-2]
        object.__setattr__(program.job, "timeout", 0.3)  # not before, since it limits the build
        with pytest.raises(DeviceError, match=f"after 0.3 s of running {name}.*--timeout") as error:
            run(0)
        assert error.value.kind == "timeout"
        object.__setattr__(program.job, "timeout", 60)
        with pytest.raises(DeviceError, match=r"crashed \(Segmentation fault"):
            run(-1)
        assert run(3) == [-3]


def test_chatter_stays_off_our_output_unless_asked_for(write, capfd, monkeypatch):
    source = '#include <stdio.h>\nvoid k() { for (int i = 0; i < 20000; i++) puts("chatter"); }'
    run_on("c", "neg", X, kernel=write("k.c", source))
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("REFIMPL_DRIVER_LOG", "1")
    run_on("c", "neg", X, kernel=write("k.c", source))
    out, err = capfd.readouterr()
    assert (out, err[:8]) == ("", "chatter\n")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGINT])
def test_a_stuck_worker_ends_with_its_parent(write, tmp_path, sign):
    need_device("c")
    kernel = write(
        "k.c",
        """#include <stdio.h>
        #include <unistd.h>
        void k() { printf("%d\\n", getpid()); fflush(stdout); for (;;) pause(); }""",
    )
    # It has no __main__ guard, and a forked child that outlives it.
    script = f"""
import os, pathlib, signal, numpy
from refimpl import formats, harness, layout, ops
signal.signal(signal.SIGINT, signal.default_int_handler)
call = ops.Call(ops.get_op("neg"), formats.F32)
job = harness.Job(call=call, kernel=pathlib.Path({str(kernel)!r}))
program = harness.open_device("c").build(job)
if os.fork() == 0:
    os.read(0, 1)
    os._exit(0)
program.run([numpy.float32([1])], layout.Layout([1]))
"""
    with subprocess.Popen(
        [sys.executable, write("script.py", script)],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "REFIMPL_DRIVER_LOG": "1", "TMPDIR": str(tmp_path)},
    ) as parent:
        worker = int(parent.stderr.readline())
        assert is_running(worker)
        parent.send_signal(sign)
        deadline = time.monotonic() + 30
        while is_running(worker) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not is_running(worker)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_runs_leak_no_memory_on_either_side():
    device = get_device(LAVAPIPE)
    with closing(device.build(Job(call=Call(get_op("neg"), F32)))) as program:

        def mappings():
            program.run([X], Layout([3]))
            device.worker.ask("devices", doing="listing")
            pids = (os.getpid(), device.worker.process.pid)
            return sum(Path(f"/proc/{p}/maps").read_text().count("memfd:refimpl") for p in pids)

        before = mappings()
        assert max(mappings() for _ in range(5)) <= before


def test_pocl_without_a_linker_says_what_to_install(monkeypatch, tmp_path):
    need_device(POCL)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    with closing(open_device(POCL)) as device, pytest.raises(DeviceError, match="install gcc"):
        device.build(Job(call=Call(get_op("neg"), F32))).run([X], Layout([3]))


def test_missing_drivers_and_extras_say_what_to_install(monkeypatch, write, tmp_path):
    need_device(LAVAPIPE)
    write("pyopencl.py", "raise ImportError('absent')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    found, _, unavailable = list_devices()
    others = [info.api for info in found if not DEVICE_KINDS[info.api].is_library]
    assert others == ["c", "interp"]
    assert "numpy" in [info.api for info in found]
    assert "'opencl' extra" in unavailable["opencl"]
    assert "mesa-vulkan-drivers" in unavailable["vulkan"]


def test_choosing_a_device():
    need_device(LAVAPIPE)
    with closing(open_device("Vulkan:LLVMpipe")) as device:
        assert "llvmpipe" in device.info.name
    with pytest.raises(DeviceError, match=r"no vulkan device matches 'abacus'.*llvmpipe") as error:
        open_device("vulkan:abacus")
    assert error.value.kind == "missing"
    with pytest.raises(InputError, match="Did you mean 'vulkan'"):
        open_device("vulcan")
