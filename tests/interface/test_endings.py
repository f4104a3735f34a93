"""However a command ends, nothing is lost, no stale pass stays, and the message names the cause."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import need_device
from kernels import c
from refimpl import InputError, Layout

X = np.float32([1, 2, 3])
COMMAND = [sys.executable, "-m", "refimpl_cli"]
DIFF = ["diff", "--op", "abs", "--input", "x.npy", "x.npy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


def killed_at(step, action):
    """Run `action` in a child that dies before its `step`th change of a name. Did it die?"""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] != 0
    steps = itertools.count()

    def audit(event, _):
        if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)
    try:
        action()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("before", ["nothing", "an empty folder", "a set"])
def test_a_killed_generate_leaves_the_old_set_or_the_new(tmp_path, before):
    def generate():
        refimpl.generate("exp", path, count=8, force=True)

    for step in itertools.count():
        path = tmp_path / str(step) / "set"
        (path.parent if before == "nothing" else path).mkdir(parents=True)
        if before == "a set":
            refimpl.generate("less", path, count=9)
            (path / "mine.txt").write_text("mine")
        died = killed_at(step, generate)
        killed_at(2, generate)  # while it puts things back, perhaps
        if before == "a set" or (path / "manifest.json").exists():
            found = refimpl.load_set(path)
            assert (found.op.name, found.layout.count) in (("less", 9), ("exp", 8))
        generate()
        names = {"manifest.json", "input0.bin", "expected.bin"}
        assert {each.name for each in path.iterdir()} - {"mine.txt"} == names
        assert (path / "mine.txt").exists() == (before == "a set")
        assert [each.name for each in path.parent.iterdir()] == ["set"]
        if not died:
            break
    assert step >= 3


def test_sigterm_leaves_an_empty_folder_empty():
    Path("set").mkdir()
    command = [*COMMAND, "generate", "exp", "--dtype", "f64", "--count", "20000000", "-o", "set"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not any(Path("set").glob(".*/*")) and process.poll() is None:
            pass
        process.terminate()
        assert b"terminated" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM
    assert list(Path("set").iterdir()) == []


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_killed_run_leaves_no_dump_without_its_faults():
    from refimpl.api.sidecar import RunRecord, save_run
    from refimpl.outcome import DeviceInfo, KernelFault

    record = RunRecord(DeviceInfo(api="c", name="host"), (KernelFault("wrote-outside", ""),))
    for step in itertools.count():
        save_run("y.bin", -X, record)
        # Another dump that would pass by itself.
        died = killed_at(step, lambda: save_run("y.bin", np.nextafter(-X, 0), record))
        if Path("y.bin").exists():
            assert not refimpl.compare("neg", X, "y.bin", rule="ulp:4").passed
        if not died:
            break
    assert step >= 3
    assert Path("y.bin").exists()


def test_a_full_disk_leaves_no_earlier_pass():
    files = ["--junit", "r.xml", "--html", "r.html"]
    for name in ("r.xml", "r.html"):
        Path(name).write_text("passed")
    script = f"trap '' XFSZ; ulimit -f 0; exec {' '.join([*COMMAND, *DIFF, *files])}"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (done.returncode, "cannot write r.xml" in done.stderr) == (2, True)
    assert Path("r.xml").read_text() == Path("r.html").read_text() == ""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize(
    "arguments", [DIFF, [*DIFF, "--json"], ["eval", "exp", "1"], ["--help"], ["evl", "--json"]]
)
def test_a_full_output_is_exit_2(arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 2
    assert done.stderr.startswith("refimpl: ")
    assert done.stderr.count("\n") == 1


def test_a_timeout_longer_than_the_system_can_wait_is_exit_2():
    Path("k.c").write_text(c("out[i] = -in[i];"))
    ending = cli(
        "run", "neg", "--device", need_device("c"), "--kernel", "k.c", "--timeout", 9999999
    )
    assert (ending.code, "at most 2,000,000 s" in ending.err) == (2, True)


@pytest.mark.parametrize("path", ["loop", "loop/inner", "a\0b"], ids=repr)
@pytest.mark.parametrize(
    "arguments",
    [
        "generate exp -o {}",
        "run neg --device c --kernel k.c -o {}",
        "run neg --device c --kernel {}",
        "run neg --device interp --kernel {}",
        "run neg --device c --kernel k.c -I {}",
        "run {} --device c --kernel k.c",
        "diff set {}",
        "diff {} x.npy",
        "diff --op abs --input {} x.npy",
        "diff set set/expected.bin --junit {}",
        "diff set set/expected.bin --waivers {}",
        "explain set set/input0.bin --follow-up {}",
        "export set --format c -o {}",
        "export set --format csv -o {}",
        "sweep exp --model libclc --range 1:1.001 -j1 --checkpoint {}",
        "sweep neg --device c --range 1:1.001 -j1 --kernel {}",
        "merge {}",
        "trace {}.cl 1",
    ],
)
def test_an_impossible_path_is_exit_2(arguments, path):
    need_device("c")
    Path("k.c").write_text(c("out[i] = -in[i];"))
    Path("loop").symlink_to("loop")
    refimpl.generate("tanh", "set", count=8)
    ending = cli(*(word.format(path) for word in arguments.split()))
    assert ending.code == 2 or (ending.code == 0 and "follow-up" in arguments), ending.err
    assert Path("loop").is_symlink()


@pytest.mark.parametrize(
    "call",
    [
        lambda no: refimpl.compare("abs", X, X, allow_flush=no),
        lambda no: refimpl.compare("abs", X, X, strict_nan=no),
        lambda no: refimpl.run("abs", device="interp", allow_flush=no),
        lambda no: refimpl.generate("abs", "set", count=8, force=no),
        lambda no: refimpl.save_set(refimpl.generate("abs", count=8), "set", force=no),
        lambda no: refimpl.export(
            refimpl.generate("abs", count=8), "a", format="csv", allow_flush=no
        ),
        lambda no: refimpl.sweep("abs", model="exact", range="1", digests=no),
        lambda no: refimpl.sweep("abs", model="exact", range="1", resume=no),
        lambda no: Layout([3], in_place=no),
    ],
)
def test_text_is_not_a_truth_value(call):
    with pytest.raises(InputError, match="must be True or False, not 'false'"):
        call("false")


def test_truth_values_may_be_numpys_or_numbers():
    for value in (np.True_, 1, 0, None):
        assert refimpl.compare("abs", X, X, allow_flush=value).passed
