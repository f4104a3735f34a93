"""An op is one entry: add one to a copy of the package, and every command has it."""

import json
import os
import re
import shutil
import subprocess
import sys

import gmpy2
import numpy as np
import pytest

from devices import LAVAPIPE, POCL, need_device
from support import ROOT, need_module

ENTRY = re.search(r"```py\n(real\(.*?)\n```", (ROOT / "docs/architecture.md").read_text(), re.S)[1]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    copy = tmp_path_factory.mktemp("package") / "refimpl"
    shutil.copytree(ROOT / "refimpl", copy)
    family = copy / "ops/catalogue/activations.py"
    text = family.read_text()
    family.write_text(text.replace("ENTRIES = (", f"ENTRIES = ({ENTRY},"))
    return copy.parent


@pytest.fixture
def python(package, tmp_path):
    def run(*arguments):
        path = os.pathsep.join(map(str, (package, ROOT / "cli")))
        command, env = [sys.executable, *arguments], os.environ | {"PYTHONPATH": path}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def refimpl(python):
    def run(line, code=0):
        done = python("-m", "refimpl_cli", *line.split(), "--json")
        assert done.returncode == code, done.stderr + done.stdout[:2000]
        return json.loads(done.stdout)

    return run


def test_eval_gives_the_ops_true_value(refimpl):
    with gmpy2.context(precision=200):
        true = float(gmpy2.log(1 / (1 + gmpy2.exp(2))))
    (result,) = refimpl("eval log_sigmoid -2 --dtype f64")["results"]
    assert float.fromhex(result["output"]["hex"]) == true


@pytest.mark.parametrize("device", [POCL, LAVAPIPE])
def test_the_op_has_a_kernel_in_both_apis_and_a_page(refimpl, device, tmp_path):
    need_module("matplotlib")
    line = f"run log_sigmoid --device {need_device(device)} --count 5000 --html page.html"
    assert refimpl(line)["checked"] == 5000
    assert "image/png" in (tmp_path / "page.html").read_text()


def test_the_op_is_swept_by_several_processes(refimpl):
    report = refimpl(
        f"sweep log_sigmoid --device {need_device(POCL)} --range -4:-1 --rule ulp:8 --jobs 2"
    )
    assert report["checked"] == (1 << 24) + 1


def test_the_ops_usual_formula_is_explained(refimpl, tmp_path):
    x = np.linspace(-100, 0, 2000, dtype=np.float32)
    with np.errstate(all="ignore"):
        np.savez(tmp_path / "dump.npz", input=x, output=-np.log(1 + np.exp(-x)))
    best, *_ = refimpl("explain --op log_sigmoid --input dump.npz dump.npz")["explanations"]
    assert best["kind"] == "overflow"
    assert "-log(1 + exp(-x))" in best["name"]


def test_a_set_is_exported(refimpl, tmp_path):
    refimpl("generate log_sigmoid --count 3000 -o set")
    # Where the true value is a hair under a power of two, the next value up is over 2 ULP away.
    refimpl("export set --format npz --rule ulp:3 --allow-flush -o set.npz")
    table = np.load(tmp_path / "set.npz")
    low, expected, high = (table[name].view(np.float32) for name in ("low", "expected", "high"))
    usual = (np.abs(expected) > 1e-30) & (np.abs(expected) < 1e30)
    assert ((low < expected) & (expected < high))[usual].all()


def test_a_user_can_still_take_a_newer_ops_name(python):
    name = "'log_sigmoid'"
    code = f"import refimpl as r; r.register_op({name}, abs); print(r.evaluate({name}, -3.0))"
    assert python("-c", code).stdout == "3.0\n"


def test_a_formula_can_call_it(refimpl):
    (result,) = refimpl("eval exp(log_sigmoid(x)) 0")["results"]
    assert result["output"]["decimal"] == "0.5"
