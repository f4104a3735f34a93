"""What a shader declares about its arithmetic, on a driver."""

import subprocess

import numpy as np
import pytest

import refimpl
from devices import LAVAPIPE, need_device
from kernels import glsl
from refimpl.errors import InputError
from support import need_programs


def with_mode(write, tmp_path, mode):
    """x * x as a SPIR-V file that declares a float control for f32."""
    need_programs("glslangValidator", "spirv-dis", "spirv-as")
    module = tmp_path / "k.spv"
    source = write("k.comp", glsl("y[i] = x[i] * x[i];"))
    subprocess.run(["glslangValidator", "-V", source, "-o", module], check=True)
    text = subprocess.run(["spirv-dis", module], check=True, capture_output=True, text=True).stdout
    added = f'OpCapability Shader\nOpCapability {mode}\nOpExtension "SPV_KHR_float_controls"'
    text = text.replace("OpCapability Shader", added)
    text = text.replace("LocalSize 64 1 1", f"LocalSize 64 1 1\nOpExecutionMode %main {mode} 32")
    command = ["spirv-as", "--target-env", "spv1.0", write("k.spvasm", text), "-o", module]
    subprocess.run(command, check=True)
    return module


def test_a_float_control_that_the_device_lacks_is_refused_by_name(write, tmp_path):
    kernel = with_mode(write, tmp_path, "RoundingModeRTZ")
    with pytest.raises(InputError, match="declares RoundingModeRTZ for f32, which llvmpipe"):
        refimpl.run("square", device=need_device(LAVAPIPE), kernel=kernel)


def test_a_float_control_reaches_the_judge_and_a_later_diff(write, tmp_path):
    kernel, dump = with_mode(write, tmp_path, "RoundingModeRTE"), tmp_path / "y.npy"
    x = np.float32([1.1, 2.3, 3.7])
    options = {"kernel": kernel, "inputs": x, "output": dump, "rule": "vulkan"}
    for report in (
        refimpl.run("square", device=need_device(LAVAPIPE), **options),
        refimpl.compare("square", x, dump, rule="vulkan"),
    ):
        assert report.passed
        assert report.conditions.device.float_controls == (("RoundingModeRTE", "f32"),)


def test_only_a_shader_with_halves_can_be_computed_as_f16(check):
    with pytest.raises(InputError, match="no mediump or float16_t"):
        check(glsl("y[i] = -x[i];"), compute="f16")
    source = glsl("mediump float v = x[i]; y[i] = -v;")
    report = check(source, compute="f16", inputs=np.float32([1, 2]))
    assert report.passed
    assert "may have computed the mediump steps in f32" in report.notes[0]


def test_a_big_endian_shader_runs(write, tmp_path):
    kernel = with_mode(write, tmp_path, "RoundingModeRTE")
    np.fromfile(kernel, np.uint32).byteswap().tofile(kernel)
    assert refimpl.run("square", device=need_device(LAVAPIPE), kernel=kernel, inputs=[3.0]).passed
