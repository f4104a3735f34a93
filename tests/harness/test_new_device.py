"""A device is one module and one line: add one to a copy of the package, and commands have it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

MODULE = """
import numpy as np

from refimpl.harness import Device, Program
from refimpl.outcome import DeviceInfo, Outcome


class ToyProgram(Program):
    def run(self, inputs, layout, *, probing=True):
        with np.errstate(all="ignore"):
            return Outcome(np.negative(*inputs))


class ToyDevice(Device):
    info = DeviceInfo(api="toy", name="negator", types=("f32",))

    def build(self, job):
        return ToyProgram(job, self.info)
"""
LINE = 'DeviceKind("toy", f"{_HERE}.toy:ToyDevice"),'


@pytest.fixture(scope="module")
def refimpl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    shutil.copytree(ROOT / "refimpl", folder / "refimpl")
    (folder / "refimpl/harness/devices/toy.py").write_text(MODULE)
    kinds = folder / "refimpl/device_kinds.py"
    kinds.write_text(kinds.read_text().replace("_KINDS = (", f"_KINDS = ({LINE}"))

    def run(line, code=0):
        command = [sys.executable, "-m", "refimpl_cli", *line.split(), "--json"]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (folder, ROOT / "cli")))}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr + done.stdout[:2000]
        return json.loads(done.stdout)

    return run


def test_it_is_listed(refimpl):
    listed = refimpl("list devices")["devices"]
    assert [each["name"] for each in listed if each["api"] == "toy"] == ["negator"]


def test_it_is_run_and_judged(refimpl):
    report = refimpl("run neg --device toy --count 3000")
    assert (report["checked"], report["device"]["name"]) == (3000, "negator")
    assert refimpl("run abs --device toy --count 3000", 1)["failed"] > 0


def test_it_is_swept_by_several_processes(refimpl):
    report = refimpl("sweep neg --device toy --range 1:8 --jobs 2")
    assert report["checked"] == 3 * (1 << 23) + 1
