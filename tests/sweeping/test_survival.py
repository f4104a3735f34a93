"""Checkpoints, dead workers, executors and shards all lead to one report, or to an error."""

import json
import math
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import refimpl
from commandline import cli
from devices import OPENCL, need_device
from kernels import glsl, home_of, opencl
from refimpl.sweeping.pool import Pool
from refimpl.sweeping.travel import can_travel
from support import ROOT, need_module

# Eight quick units: subnormal results that libclc flushes, and then zeros that are right.
SWEEP = {"model": "libclc", "range": "-1000:-103", "rule": ["ulp:0", "vulkan"]}
FLAGS = ["exp", "--model", "libclc", "--range", "-1000:-103", "--rule", "ulp:0", "--rule", "vulkan"]


def as_data(report):
    return json.loads(refimpl.render_report(report, "json"))


@pytest.fixture(scope="module")
def whole():
    report = refimpl.sweep("exp", jobs=1, **SWEEP)
    assert report.failed and report.rules["vulkan"].permitted_flushes
    return as_data(report)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("shards") / f"{index}.json" for index in (1, 2, 3)]
    for index, path in enumerate(paths, 1):
        refimpl.sweep("exp", shard=(index, 3), checkpoint=path, jobs=1, **SWEEP)
    return paths


def interrupt(done, total):
    if done > total / 4:
        raise KeyboardInterrupt


def interrupted(path, op="exp", **options):
    with pytest.raises(KeyboardInterrupt, match="no verdict; --resume continues"):
        refimpl.sweep(op, checkpoint=path, progress=interrupt, jobs=1, **options)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_resuming_skips_what_is_done(tmp_path, whole):
    path, seen = interrupted(tmp_path / "state.json", **SWEEP), []
    report = refimpl.sweep(
        "exp", checkpoint=path, resume=True, progress=lambda *at: seen.append(at), jobs=1, **SWEEP
    )
    assert as_data(report) == whole
    assert seen[0][0] > seen[0][1] / 4 and seen[-1][0] == seen[-1][1] == whole["sweep"]["inputs"]


def test_the_command_line_keeps_a_checkpoint_until_the_end(cache_folder, whole):
    cache_folder.mkdir(parents=True)
    interrupted(cache_folder, **SWEEP)
    assert cli("sweep", *FLAGS, "--mad", "unfused", "--resume", "-j1").code == 2
    assert cli("sweep", *FLAGS, "--resume", "-j1", "--json").json == whole
    assert not list(cache_folder.iterdir())


SCRIPT = """
import signal, sys, time, refimpl
from refimpl.sweeping import dispatch

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

def pause(done, total):
    if done > total / 4:
        print(flush=True)
        time.sleep(60)

dispatch.SAVE_SECONDS = 0
refimpl.sweep("exp", checkpoint=sys.argv[1], progress=pause, jobs=2, **{sweep})
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_script_leaves_no_worker_and_can_be_resumed(ending, tmp_path, whole):
    psutil = need_module("psutil")
    script, path, scratch = tmp_path / "unguarded.py", tmp_path / "state.json", tmp_path / "scratch"
    script.write_text(SCRIPT.format(sweep=SWEEP))
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, script, path],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(scratch)},
    ) as process:
        process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        process.send_signal(ending)

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, workers)))
    assert len(workers) == 2 and not list(scratch.iterdir())
    assert json.loads(path.read_text())["done"]
    assert cli("sweep", *FLAGS, "--checkpoint", path, "--resume", "-j1", "--json").json == whole


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"arithmetic": {"mad": "unfused"}}, 'arithmetic mad is "fused", not "unfused"'),
        ({"range": "-1000:-102"}, "range is"),
        ({"rule": "ulp:1"}, "rules is"),
        ({"allow_flush": True}, "allow_flush is false, not true"),
        ({"model": "exact"}, "model is"),
        ({"shard": "2/3"}, "shard is"),
    ],
)
def test_other_settings_are_refused(change, words, shards):
    before, options = shards[0].read_bytes(), {**SWEEP, "shard": "1/3", "jobs": 1, **change}
    with pytest.raises(refimpl.InputError, match=f"other settings: .*{words}"):
        refimpl.sweep("exp", checkpoint=shards[0], resume=True, **options)
    assert shards[0].read_bytes() == before


C_LOOP = "void k(const float *in, float *out, int n) { while (n--) out[n] = F(in[n]); }"
BY_MACRO = '#define HEADER "f.h"\n#include HEADER\n'
GOOGLE = "#extension GL_GOOGLE_include_directive : require"
INCLUDING = {
    "by name": (f'#include "f.h"\n{C_LOOP}', ""),
    "by a macro": (BY_MACRO + C_LOOP, ""),
    "after a comment": (f'# /* why */ include "f.h"\n{C_LOOP}', ""),
    "by an option": (C_LOOP, "-include f.h"),
    "as a system header": (f"#include <g.h>\n{C_LOOP}", "-isystem inner"),
    "in OpenCL": (BY_MACRO + opencl("out[i] = F(in[i]);"), ""),
    "from a shader's header": (
        glsl("y[i] = F(x[i]);").replace("\n", f'\n{GOOGLE}\n#include "inner/h.h"\n', 1),
        "",
    ),
}


@pytest.mark.parametrize("case", INCLUDING)
def test_a_changed_header_is_refused(tmp_path, monkeypatch, case):
    source, flags = INCLUDING[case]
    device, name = home_of(source)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inner").mkdir()
    files = {name: source, "inner/g.h": '#include "../f.h"\n', "inner/h.h": '#include "f.h"\n'}
    for name_, text in (files | {"f.h": "#define F(x) -x\n"}).items():
        (tmp_path / name_).write_text(text)
    options = {"device": need_device(device), "kernel": name, "build_options": flags}
    options["range"] = "1.999:2.001"
    path = interrupted(tmp_path / "state.json", "neg", **options)
    (tmp_path / "f.h").write_text("#define F(x) x\n")
    with pytest.raises(refimpl.InputError, match="kernel is not the same"):
        refimpl.sweep("neg", checkpoint=path, resume=True, jobs=1, **options)
    (tmp_path / "f.h").write_text("#define F(x) -x\n")
    assert refimpl.sweep("neg", checkpoint=path, resume=True, jobs=1, **options).passed


def test_a_changed_function_is_refused(tmp_path):
    options = {"range": "1.999:2.001", "model": lambda fp, x: fp.neg(x)}
    path = interrupted(tmp_path / "state.json", "neg", **options)
    with pytest.raises(refimpl.InputError, match="function is not the same"):
        refimpl.sweep("neg", checkpoint=path, resume=True, **options | {"model": lambda fp, x: x})


def test_a_file_is_not_overwritten(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    assert "exists" in cli("sweep", *FLAGS, "--checkpoint", path).err
    assert "not a sweep's" in cli("sweep", *FLAGS, "--checkpoint", path, "--resume", "-j1").err
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "this release reads 1"),
        (lambda text: text.replace('"done": [0, ', '"done": ['), "checksum"),
    ],
)
def test_a_damaged_checkpoint_is_refused(damage, words, shards, tmp_path):
    path = tmp_path / "damaged.json"
    path.write_text(damage(shards[0].read_text()))
    ending = cli("merge", path, *shards[1:])
    assert ending.code == 2 and words in ending.err


def test_format_1_still_merges_and_resumes(tmp_path):
    paths = sorted((ROOT / "tests/fixtures/checkpoint-format-1").iterdir())
    report = refimpl.merge_sweeps(paths)
    fresh = refimpl.sweep(
        "exp", model="libclc", range="0xc2bfff00:0xc2c000ff", rule="ulp:0", jobs=1
    )
    assert report.failed == fresh.failed > 0
    assert report.rules["ulp:0"].ranges == fresh.rules["ulp:0"].ranges
    copy = tmp_path / "shard.json"
    copy.write_bytes(paths[0].read_bytes())
    options = {"model": "libclc", "range": "0xc2bfff00:0xc2c000ff", "rule": "ulp:0", "jobs": 1}
    assert refimpl.sweep("exp", shard="1/2", checkpoint=copy, resume=True, **options).failed > 0


def test_shards_merge_in_any_order(shards, whole):
    ending = cli("merge", *shards[::-1], "--json")
    assert (ending.code, ending.json) == (1, whole)


def test_a_clean_shard_exits_0_but_never_passes(tmp_path):
    flags = ["sweep", "tanh", "--model", "libclc", "--range", "1.999:2.001", "-j1"]
    paths = [tmp_path / f"{index}.json" for index in (1, 2, 3)]
    text = cli(*flags, "--shard", "1/3", "--checkpoint", paths[0])
    assert text.code == 0 and text.out.startswith("PART") and "PASS" not in text.out
    for index in (2, 3):  # the last has no unit at all
        ending = cli(*flags, "--shard", f"{index}/3", "--checkpoint", paths[index - 1], "--json")
        data = ending.json
        assert (ending.code, data["passed"], data["sweep"]["complete"]) == (0, False, False)
    assert cli("merge", *paths).code == 0


def test_a_failing_shard_exits_1(shards):
    flags = [*FLAGS, "--shard", "1/3", "--checkpoint", shards[0], "--resume", "-j1"]
    assert cli("sweep", *flags).code == 1


def test_a_merge_refuses_anything_but_each_shard_once(shards, tmp_path):
    def refusal(*paths):
        ending = cli("merge", *paths)
        assert ending.code == 2
        return ending.err

    assert "missing shards: 2/3" in refusal(shards[0], shards[2])
    assert "shard 1/3 is repeated" in refusal(*shards, shutil.copy(shards[0], tmp_path / "copy"))
    unfinished = interrupted(tmp_path / "unfinished", shard="2/3", **SWEEP)
    assert "unfinished; run" in refusal(shards[0], unfinished, shards[2])
    other = tmp_path / "other"
    refimpl.sweep("exp", model="exact", range="1:1", shard="2/3", checkpoint=other)
    assert "another sweep" in refusal(shards[0], other, shards[2])


def test_a_dead_worker_is_replaced(whole):
    psutil = need_module("psutil")
    killed = []

    def kill_one(done, total):
        if not killed:
            workers = psutil.Process().children()
            killed.append(next(each for each in workers if "sweeping.unit" in str(each.cmdline())))
            killed[0].kill()

    assert as_data(refimpl.sweep("exp", jobs=2, progress=kill_one, **SWEEP)) == whole
    assert killed


def test_slow_judges_are_joined_by_more_and_the_report_is_the_same(monkeypatch):
    psutil, counts = need_module("psutil"), []

    def count_workers(done, total):
        counts.append(sum("sweeping.unit" in str(x.cmdline()) for x in psutil.Process().children()))

    monkeypatch.setattr("refimpl.api.sweep.core_count", lambda: 2)
    options = {"device": need_device(OPENCL), "range": "1.9:8.1", "progress": count_workers}
    monkeypatch.setattr("refimpl.sweeping.dispatch._PATIENCE", math.inf)
    alone = refimpl.sweep("neg", **options)
    assert set(counts) == {0}
    monkeypatch.setattr("refimpl.sweeping.dispatch._PATIENCE", 0)
    monkeypatch.setattr("refimpl.sweeping.dispatch._QUICK_SECONDS", -math.inf)
    counts.clear()
    assert as_data(refimpl.sweep("neg", **options)) == as_data(alone)
    assert (counts[1], counts[-1]) == (0, 2)


@pytest.mark.parametrize(
    ("options", "wanted"), [({}, 12), ({"jobs": 20}, 20), ({"no_shortcuts": True}, 64)]
)
def test_many_cores_are_left_idle_only_by_a_quick_sweep(monkeypatch, options, wanted):
    def refuse(size, preload):
        raise OverflowError(size)

    monkeypatch.setattr("refimpl.api.sweep.core_count", lambda: 64)
    monkeypatch.setattr("refimpl.sweeping.session.Pool", refuse)
    with pytest.raises(OverflowError, match=f"^{wanted}$"):
        refimpl.sweep("tanh", model="libclc", **options)


def test_a_task_that_kills_every_worker_is_an_error():
    with Pool(1) as pool, pytest.raises(refimpl.DeviceError, match=r"died 3 times.*status 7"):
        pool.submit(os._exit, 7).result()


def test_a_function_that_no_worker_could_import_is_sent_whole_or_runs_in_threads(monkeypatch):
    module = types.ModuleType("made_in_memory")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec("def negate(fp, x): return fp.neg(x)", module.__dict__)
    assert can_travel(refimpl.Arithmetic()) and can_travel(cli)
    lock = threading.Lock()
    models = (module.negate, lambda fp, x: fp.neg(x), lambda fp, x: lock and fp.neg(x))
    assert list(map(can_travel, models)) == [True, True, False]
    for model in models:
        assert refimpl.sweep("neg", model=model, range="1.999:2.001", jobs=2).passed


def test_any_executor_gives_the_same_report(whole, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        assert as_data(refimpl.sweep("exp", executor=threads, **SWEEP)) == whole
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert as_data(refimpl.sweep("exp", executor=processes, **SWEEP)) == whole
        processes.submit(os._exit, 1)
        with pytest.raises(refimpl.DeviceError, match="a worker was lost"):
            refimpl.sweep("exp", executor=processes, **SWEEP)


def test_a_dask_cluster_gives_the_same_report(whole, tmp_path):
    distributed, kernel = need_module("distributed"), tmp_path / "k.c"
    kernel.write_text("void k(const float *x, float *y, int n) { while (n--) y[n] = -x[n]; }")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as cluster:
        address = cluster.scheduler_address
        assert cli("sweep", *FLAGS, "--scheduler", address, "--json").json == whole
        with distributed.Client(address) as client:
            assert as_data(refimpl.sweep("exp", executor=client, **SWEEP)) == whole
            pairs = {"model": "exact", "dtype": "f8e4m3", "params": {"k": 2}}
            assert refimpl.sweep("a / b + k", executor=client, **pairs).sweep["exhaustive"]
        options = {
            "device": need_device("c"),
            "kernel": kernel,
            "entry": "k",
            "range": "1.999:2.001",
        }
        report = refimpl.sweep("neg", scheduler=address, **options)
    assert report.passed and report == refimpl.sweep("neg", jobs=1, **options)


def test_an_absent_scheduler_is_a_clear_error(monkeypatch):
    need_module("distributed")
    monkeypatch.setattr("refimpl.sweeping.pool._CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        ending = cli("sweep", *FLAGS, "--scheduler", f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert ending.code == 3 and "cannot reach a Dask scheduler" in ending.err
