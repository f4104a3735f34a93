"""The benchmarks reach into the package, so a change there must not leave them behind."""

import subprocess
import sys

import pytest

from devices import LAVAPIPE, need_device
from support import ROOT


def output_of(name, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "name",
    ["digests", "formulas", "planted_faults", "random_kernels", "run", "soundness", "worst_errors"],
)
def test_it_starts(name):
    assert output_of(f"{name}.py", "--help").startswith(f"usage: {name}.py")


def test_a_device_is_streamed():
    need_device(LAVAPIPE)
    assert "s in all" in output_of("stream.py", "--chunk=12", "--total=14", LAVAPIPE)


def test_a_benchmark_that_lacks_its_baseline_gives_no_row():
    assert output_of("run.py", "model-sweep").splitlines()[2:] == []


def test_random_shaders_tell_another_driver_from_nvidias():
    need_device(LAVAPIPE)
    options = ("--device", LAVAPIPE, "--first=0", "--count=2", "--jobs=1")
    assert "differ in value: 2 of 2" in output_of("random_kernels.py", "glsl", *options)
