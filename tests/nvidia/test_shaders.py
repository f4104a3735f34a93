"""`--builtins nvidia` and the model `nvidia`, against what NVIDIA's Vulkan driver returned.

data/nvidia-shaders.json has a digest of an H200's outputs (driver 580.178.04) for each shader, on
the inputs in data/nvidia-shader-inputs.npz. The first 24 are seeds 2000 to 2023 of
benchmarks/shader_generator.py, and the other f32 ones each show one rewrite.
"""

import hashlib
import json

import numpy as np
import pytest

import refimpl
from commandline import cli
from interpreting import line_of, need_compiler, outputs, saved, with_controls, write
from refimpl import Arithmetic, InputError
from refimpl.formats import F32, get_format
from refimpl.models import MODELS, Setting
from refimpl.models.ncnn import OP_TYPES
from refimpl.ops import Call, get_op
from support import ROOT, assert_same_bits, need_module, shared

DATA = ROOT / "tests/data"
RECORDED = json.loads((DATA / "nvidia-shaders.json").read_text())
NVIDIA = Setting(builtins="nvidia")
TWO_INPUTS = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : enable
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A {{ {type} a[]; }};
layout(binding = 1) readonly buffer B {{ {type} b[]; }};
layout(binding = 2) writeonly buffer Out {{ {type} outputs[]; }};
layout(push_constant) uniform Parameters {{ uint n; float alpha; float beta; }};
void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    {type} x = a[i], y = b[i], r;
    {body}
    outputs[i] = r;
}}
"""


def recorded(name):
    return {key: bits.view(np.float32) for key, bits in np.load(shared(f"data/{name}")).items()}


def digest(values):
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def recorded_inputs(dtype):
    return get_format(dtype).from_bits(np.load(DATA / "nvidia-shader-inputs.npz")[dtype])


@pytest.mark.parametrize("op", OP_TYPES[:16])
def test_unaryop_and_the_models_give_an_h200s_bits(op):
    need_compiler(".comp")
    gpu = recorded("devices/h200-vulkan.npz")
    shader = refimpl.load_kernel(shared("upstream/unaryop.comp"), interface="ncnn")
    for model in (shader, "ncnn", "nvidia"):
        assert_same_bits(refimpl.evaluate(op, gpu["x"], model=model, builtins="nvidia"), gpu[op])


def test_whole_activations_give_an_h200s_bits(tmp_path):
    gpu = recorded("nvidia/shaders.npz")
    for name, formula in json.loads(shared("data/nvidia/shaders.json").read_text()).items():
        path = write(tmp_path, ".comp", f"outputs[i] = {formula};")
        assert_same_bits(outputs(path, gpu["x"], setting=NVIDIA), gpu[name])


@pytest.mark.parametrize(("dtype", "type"), [("f32", "float"), ("f16", "float16_t")])
def test_recorded_shaders_give_an_h200s_bits(tmp_path, dtype, type):
    def run(body):
        path = saved(tmp_path, "k.comp", TWO_INPUTS.format(type=type, body=body))
        kernel = refimpl.load_kernel(path, op="add", push="n, 0.3, 1.7")
        return digest(kernel(*recorded_inputs(dtype), builtins="nvidia"))

    missed = [body for body, gpu in RECORDED[dtype].items() if run(body) != gpu]
    # Known misses. The driver gives -step(...) a +0 in seed 2007, and leaves a sum unfused in 2015.
    assert [[*RECORDED[dtype]].index(body) for body in missed] == [7, 15] * (dtype == "f32")


def test_a_scalar_is_normalised_as_a_vector_is(tmp_path):
    x = F32.from_bits([0, 0x80C00001, 0x7F7FFFFF, 0x40000000])
    found = outputs(write(tmp_path, ".comp", "outputs[i] = normalize(x);"), x, setting=NVIDIA)
    assert_same_bits(found, F32.from_bits([0x7FFFFFFF, 0xFF800000, 0, 0x3F800000]))


def test_an_f64_nan_is_the_least_integer(tmp_path):
    path = write(tmp_path, ".comp", "outputs[i] = double(int(x));", type="double")
    assert outputs(path, np.array([np.nan, 2.5]), setting=NVIDIA).tolist() == [-(2.0**31), 2]


def test_f64_division_is_correctly_rounded(tmp_path):
    x = np.linspace(1, 2, 200)
    path = write(tmp_path, ".comp", "outputs[i] = (x + 3.0) / x;", type="double")
    assert_same_bits(outputs(path, x, setting=NVIDIA), (x + 3) / x)


@pytest.mark.usefixtures("on_one_engine")
def test_the_model_gives_an_h200s_bits_for_every_f16():
    x, gpu = np.arange(1 << 16, dtype=np.uint16).view(np.float16), RECORDED["every f16"]
    assert {op: digest(refimpl.evaluate(op, x, model="nvidia")) for op in gpu} == gpu


@pytest.mark.parametrize(("op", "block"), [("asin", 0xBF), ("tanh", 0x3F)])
def test_the_model_gives_an_h200s_digest_of_a_block(monkeypatch, op, block):
    need_module("llvmlite")
    monkeypatch.setenv("REFIMPL_ENGINE", "compiled")
    x = np.arange(block << 24, block + 1 << 24, dtype=np.uint32).view(np.float32)
    y = refimpl.evaluate(op, x, model="nvidia")
    gpu = json.loads((DATA / "nvidia-vulkan-digests.json").read_text())
    assert digest(np.where(np.isnan(y), np.float32(np.nan), y)) == gpu[op][block]


@pytest.mark.parametrize("op", ["atan2", "acosh"])
def test_both_engines_give_the_same_bits(monkeypatch, op):
    need_module("llvmlite")
    inputs, results = recorded_inputs("f32")[: get_op(op).arity], []
    for engine in ("numpy", "compiled"):
        monkeypatch.setenv("REFIMPL_ENGINE", engine)
        results.append(refimpl.evaluate(op, *inputs, model="nvidia"))
    assert_same_bits(*results)


def test_loops_memory_and_faults_survive_the_compiler(tmp_path):
    """Small whole numbers are exact however they are grouped."""
    body = """
        float t[3] = float[](x, 2.0, 3.0), p = x, q = 1.0, unset;
        for (uint k = 0u; k < i % 5u; ++k) {
            float before = t[k % 3u], old = p;
            t[(k + i) % 3u] += 1.0;
            p = q + before - t[k % 3u];
            q = old;
            if (p > 20.0) break;
        }
        switch (i & 3u) { case 0u: p += 1.0; case 1u: q *= 2.0; break; default: p = p - q; }
        if (x < 100.0) unset = p * 64.0 + q;
        outputs[i] = unset + t[i % 3u];"""
    path, x = write(tmp_path, ".comp", body), np.arange(60, dtype=np.float32)
    assert_same_bits(outputs(path, x, setting=NVIDIA), outputs(path, x))
    with pytest.raises(refimpl.RefimplError, match="never initialised"):
        refimpl.load_kernel(path)(x + 100, builtins="nvidia")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("for (int k = 0; k < 3; k++) x *= 1.1;", "unrolls the loop"),
        ("if (x < 0.5) x = -x;", "only changes a value's sign"),
        ("x += tanh(x / x);", "operand is a constant"),
        ("x = x * sin(x) + cos(x) + x;", "may gather them"),
        ("x = x * sin(x) - tanh(x);", "may not fuse"),
        ("x = exp(x) >= 0.0 ? x : 1.0;", "hold for NaN"),
        ("x = 0.5 * x * (1.0 + tanh(0.79788456 * (x + 0.044715 * x * x * x)));", None),
        ("precise float p = x; for (int k = 0; k < 3; k++) p *= 1.1; x = p;", None),
    ],
)
def test_a_doubtful_pattern_is_noted_with_its_line(tmp_path, statement, words):
    path = write(tmp_path, ".comp", f"{statement}\noutputs[i] = x;")
    code = refimpl.load_kernel(path).program(Call(get_op("neg"), F32), NVIDIA).code
    found = [(site.line, words in sentence) for site, sentence in code.caveats if words]
    assert (found or code.caveats) == [(line_of(path, statement), True)] * bool(words)


@pytest.mark.parametrize(
    ("suffix", "body", "words"),
    [
        (".comp", "outputs[i] = ldexp(x, 3);", r"kernel.comp:\d+ uses ldexp in f32"),
        (".comp", "outputs[i] = reflect(x, 0.5);", "uses reflect in f32"),
        (".comp", "outputs[i] = float(inversesqrt(double(x)));", "uses rsqrt in f64"),
        (".comp", "mediump float m = x; outputs[i] = m * m;", "has mediump values"),
        (".cl", "outputs[i] = exp(x);", "CL_PROGRAM_BINARIES"),
    ],
)
def test_what_is_not_worked_out_is_refused_by_name(tmp_path, suffix, body, words):
    with pytest.raises(InputError, match=words):
        outputs(write(tmp_path, suffix, body), [1.0], setting=NVIDIA)


def test_float_controls_and_opencl_models_are_refused(tmp_path):
    path = with_controls(write(tmp_path, ".comp", "outputs[i] = x * x;"), ("RoundingModeRTE", 32))
    with pytest.raises(InputError, match="declares RoundingModeRTE for f32"):
        outputs(path, [1.0], setting=NVIDIA)
    with pytest.raises(InputError, match="CL_PROGRAM_BINARIES"):
        refimpl.evaluate("exp", [1.0], model="acl-cl", builtins="nvidia")


@pytest.mark.parametrize("chosen", [("--model", "nvidia"), ("--model=ncnn", "--builtins=nvidia")])
def test_a_set_records_the_drivers_arithmetic_and_takes_no_other(tmp_path, chosen):
    arguments = ["generate", "exp", "-o", tmp_path / "set", "--count", "64", *chosen]
    ending = cli(*arguments, "--subnormals", "keep")
    assert (ending.code, "--subnormals keep cannot go" in ending.err) == (2, True)
    assert cli(*arguments, "--subnormals", "flush").code == 0
    setting = refimpl.load_set(tmp_path / "set").setting
    assert setting.builtins == "nvidia"
    assert setting.arithmetic == Arithmetic(mad="fused", subnormals="flush", divide="reciprocal")


def test_with_no_kernel_the_interpreter_takes_glsl():
    need_compiler(".comp")
    report = refimpl.run("exp", device="interp", model=MODELS["nvidia"], count=256)
    device = report.conditions.device
    assert report.passed
    assert (device.version, device.flushes) == ("GLSL", ("f32",))


@pytest.mark.parametrize(("op", "dtype"), [("less", "f32"), ("square", "f16")])
def test_a_kernel_is_not_failed_for_keeping_subnormals(op, dtype):
    need_compiler(".comp")
    assert refimpl.run(op, device="interp", builtins="nvidia", dtype=dtype, count=512).passed


def test_an_undefined_result_is_this_drivers_and_gets_a_note(tmp_path):
    kernel = write(tmp_path, ".comp", "outputs[i] = pow(x, 3.0);")
    flags = {"kernel": kernel, "builtins": "nvidia", "count": 256}
    report = refimpl.run("x*x*x", device="interp", rule="inference", range="-9:9", **flags)
    assert report.passed
    assert any("pow(x, y) for x < 0 is undefined" in note for note in report.notes)
    report = refimpl.run("x*x*x", device="interp", rule="inference", range="1:9", **flags)
    assert not any("undefined" in note for note in report.notes)
    notes = refimpl.load_kernel(kernel).notes(Call(get_op("copy"), F32), [np.float32([-2])], NVIDIA)
    assert any("undefined" in note and "NVIDIA's" in note for note in notes)


@pytest.mark.parametrize("zero", ["y * 0.0", "(y - y)"])
def test_the_compilers_algebra_hides_no_uninitialised_value(tmp_path, zero):
    kernel = write(tmp_path, ".comp", f"float y; outputs[i] = x + {zero};")
    report = refimpl.run("copy", device="interp", kernel=kernel, builtins="nvidia", count=256)
    assert [fault.kind for fault in report.faults] == ["uninitialised"]
    notes = refimpl.load_kernel(kernel).notes(Call(get_op("copy"), F32), [np.float32([1])], NVIDIA)
    assert any("never initialised" in note for note in notes)


def test_a_table_says_which_op_a_note_is_about():
    need_compiler(".comp")
    text = cli("run", "floor", "fmod", "--device=interp", "--builtins=nvidia", "--count=64").out
    assert "- fmod f32: In kernel.comp" in text
    assert "- NVIDIA's bits" in text


@pytest.mark.parametrize(
    "command",
    ["eval exp 1", "trace exp 1", "generate exp -o set", "sweep exp --model libclc --range 1:1"],
)
def test_results_that_would_only_pass_for_nvidias_are_refused(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ending = cli(*command.split(), "--builtins", "nvidia")
    assert (ending.code, "Use --model nvidia" in ending.err) == (2, True)
