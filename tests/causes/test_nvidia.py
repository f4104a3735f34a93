"""NVIDIA's GPUs are named from their recorded outputs, and from nobody else's."""

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import LAVAPIPE, POCL, RUSTICL
from kernels import SHADER_OF_X
from refimpl.models.claims import NVIDIA_CLAIM
from support import need_module, need_programs, shared

TELLING = [
    "sqrt",
    "rsqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "reciprocal",
    "tanh",
]
WITH = ", with NVIDIA's built-ins"


def recorded(file, *keys):
    arrays = np.load(shared(f"data/{file}.npz"))
    return [arrays[key].view(f"f{arrays[key].itemsize}") for key in keys]


def best(report):
    return [each.name for each in report.explanations if each.rank == 1]


def names_nvidia(report):
    said = [text for each in report.explanations for text in (each.name, each.evidence, each.fix)]
    return "nvidia" in " ".join([*said, *report.notes]).lower()


@pytest.mark.parametrize("op", TELLING)
def test_vulkans_built_ins(op):
    report = refimpl.explain(op, *recorded("devices/h200-vulkan", "x", op))
    assert best(report) == ["nvidia"]
    assert report.explanations[0].exact
    assert NVIDIA_CLAIM in report.notes
    assert not names_nvidia(refimpl.explain(op, *recorded("devices/lavapipe-vulkan", "x", op)))


@pytest.mark.parametrize("op", ["abs", "neg", "floor", "ceil", "square"])
def test_bits_that_any_gpu_gives_do_not_name_it(op):
    assert not names_nvidia(refimpl.explain(op, *recorded("devices/h200-vulkan", "x", op)))


@pytest.mark.parametrize(
    ("shader", "op", "kind", "formula"),
    [
        ("sigmoid", "sigmoid", "model", "1 / (1 + exp(-x))"),
        ("softplus", "softplus", "model", "log(exp(x) + 1)"),
        ("naive_tanh", "tanh", "overflow", "(E - 1) / (E + 1), E = exp(2x)"),
        ("gelu_tanh", "gelu_tanh", "cancellation", "x (1 + tanh(u)) / 2"),
        ("gelu_quick", "gelu_quick", "model", "exp(-1.702"),
        ("power", "pow(abs(x), 1.7)", "model", "the formula as written"),
    ],
)
def test_usual_formulas_in_shaders(shader, op, kind, formula):
    first = refimpl.explain(op, *recorded("nvidia/shaders", "x", shader)).explanations[0]
    assert (first.kind, first.exact) == (kind, True)
    assert formula in first.name
    assert WITH in first.name


def test_a_failing_report_still_shows_the_fault_to_mend():
    report = refimpl.compare("softplus", *recorded("nvidia/shaders", "x", "softplus"), explain=True)
    assert [each.kind for each in report.explanations[:2]] == ["overflow", "model"]


@pytest.mark.parametrize(
    ("op", "file", "keys", "source"),
    [
        ("exp2", "nvidia/samples", "x ex2.approx.f32", "no .ftz"),
        ("log2", "nvidia/samples", "x lg2.approx.f32", "no .ftz"),
        ("tanh", "nvidia/samples", "x tanh.approx.f32", "--use_fast_math"),
        ("div", "nvidia/samples", "div_a div_b div.full.f32", "div.full"),
        ("rsqrt", "nvidia/samples", "x64 rsqrt.approx.ftz.f64", "--use_fast_math"),
        ("exp", "nvidia/kernels/expf_f32", "a y_fast", "--use_fast_math"),
        ("pow", "nvidia/kernels/powf_f32", "a b y_fast", "--use_fast_math"),
        ("silu", "nvidia/kernels/silu_f32", "a y_fast", "--use_fast_math"),
        ("gelu_tanh", "nvidia/kernels/gelu_tanh_f32", "a y_fast", "--use_fast_math"),
        ("tan", "devices/h200-opencl", "x tan.relaxed", "-cl-fast-relaxed-math"),
    ],
)
def test_approximate_instructions(op, file, keys, source):
    *inputs, output = recorded(file, *keys.split())
    first = refimpl.explain(op, tuple(inputs), output).explanations[0]
    assert first.exact
    assert "nvidia" in first.name.lower()
    assert source in first.evidence


def test_16_bit_instructions_are_named_only_where_they_tell():
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    tanh, exp2 = recorded("nvidia/samples", "tanh.approx.f16", "ex2.approx.f16")
    assert best(refimpl.explain("tanh", x, tanh)) == ["nvidia"]
    assert not names_nvidia(refimpl.explain("exp2", x, exp2))  # any truncated exp2 is all but this


@pytest.mark.parametrize("device", [LAVAPIPE, POCL, RUSTICL])
@pytest.mark.parametrize(("op", "expr"), [("exp2", None), ("sigmoid", "1.0f / (1.0f + exp(-x))")])
def test_other_drivers_dumps_are_not_named(tmp_path, device, op, expr):
    vectors = refimpl.generate(op, count=2048)
    refimpl.run(vectors, device=device, expr=expr, output=tmp_path / "y.npy")
    assert not names_nvidia(refimpl.explain(vectors, np.load(tmp_path / "y.npy")))


@pytest.mark.parametrize("op", ["exp", "sqrt", "sin"])
def test_nor_are_outputs_on_which_the_gpu_is_like_others(op):
    """Those that are correctly rounded, and a few others, which could be anyone's errors."""
    x, y = recorded("devices/h200-vulkan", "x", op)
    is_right = y == refimpl.evaluate(op, x)
    kept = np.concatenate([np.flatnonzero(is_right), np.flatnonzero(~is_right & (x > 1))[:6]])
    assert not names_nvidia(refimpl.explain(op, x[kept], y[kept]))


def test_nor_are_the_same_steps_on_a_perfect_unit():
    x = np.linspace(-20, 20, 4096, dtype=np.float32)
    y = refimpl.evaluate("exp2", x * np.float32(np.log2(np.e)))
    assert not names_nvidia(refimpl.explain("exp", x, y))


def test_one_wrong_output_refutes_it():
    x, y = recorded("devices/h200-vulkan", "x", "exp")
    y.view(np.uint32)[np.flatnonzero((x > 1) & (x < 2))[-1]] += 1
    assert not names_nvidia(refimpl.explain("exp", x, y))


@pytest.mark.parametrize(
    ("op", "expression"), [("sigmoid", "1.0 / (1.0 + exp(-x))"), ("softsign", "x / (1.0 + abs(x))")]
)
def test_a_shaders_own_goldens_against_the_gpu(tmp_path, op, expression):
    need_programs("glslangValidator")
    (kernel := tmp_path / "k.comp").write_text(SHADER_OF_X % expression)
    x, y = recorded("nvidia/shaders", "x", op)
    goldens = refimpl.generate(op, kernel=kernel, inputs=x)
    report = refimpl.diff(goldens, y, kernel=kernel, rule="bits", explain=True)
    assert best(report) == ["kernel:k.comp, NVIDIA's built-ins"]
    assert report.explanations[0].fix.endswith("make the goldens with --builtins nvidia")
    assert NVIDIA_CLAIM in report.notes


def test_a_flushing_device_is_not_taken_for_it(tmp_path):
    need_programs("glslangValidator")
    (kernel := tmp_path / "k.comp").write_text(SHADER_OF_X % "x * x")
    x, y = recorded("devices/h200-vulkan", "x", "square")
    goldens = refimpl.generate("square", kernel=kernel, inputs=x)
    report = refimpl.diff(goldens, y, kernel=kernel, explain=True)
    assert best(report) == ["kernel:k.comp, subnormals flushed"]
    assert not names_nvidia(report)


def test_a_setting_that_fits_without_the_unit_names_no_maker(tmp_path):
    need_programs("glslangValidator")
    (kernel := tmp_path / "k.comp").write_text(SHADER_OF_X % "-x")
    x, y = recorded("devices/h200-vulkan", "x", "neg")
    goldens = refimpl.generate("neg", kernel=kernel, inputs=x)
    (found,) = refimpl.diff(goldens, y, kernel=kernel, explain=True).explanations
    assert found.name == "kernel:k.comp, with --builtins nvidia"
    assert "another maker's GPU could give these bits too" in found.evidence


def test_a_cuda_kernels_build_options():
    need_module("cuda.bindings")
    x, plain, fast = recorded("nvidia/kernels/silu_f32", "a", "y", "y_fast")
    call = {"kernel": shared("data/nvidia/kernels/silu_f32.cu"), "args": "x, x, out, n"}
    goldens = refimpl.generate("silu", inputs=x, **call)
    assert refimpl.diff(goldens, plain, rule="bits").passed
    (found,) = refimpl.diff(goldens, fast, rule="bits", explain=True, **call).explanations
    assert found.name == "kernel:silu_f32.cu, built with --use_fast_math"
    assert found.fix.endswith("--build-options='--use_fast_math'")


def test_a_run_with_other_build_options_than_the_goldens():
    need_module("cuda.bindings")
    call = {"kernel": shared("data/nvidia/kernels/muladd_f32.cu"), "args": "a, b, out, n"}
    goldens = refimpl.generate(
        "add", inputs=tuple(recorded("nvidia/kernels/muladd_f32", "a", "b")), **call
    )
    report = refimpl.run(
        goldens, device="interp", rule="bits", build_options="--fmad false", explain=True, **call
    )
    assert best(report) == ["kernel:muladd_f32.cu, built with -fmad=false"]


@pytest.mark.parametrize(
    ("arguments", "is_claimed"),
    [
        ("generate exp --model nvidia --count 99 -o set", True),
        ("generate exp --model ncnn --builtins nvidia --count 99 -o set", True),
        ("generate exp --model ncnn --count 99 -o set", False),
        ("generate exp --model libclc --count 99 -o set", False),
        ("trace exp 1 --model nvidia", True),
        ("trace examples/naive_tanh.comp 1 --builtins nvidia", True),
        ("trace examples/naive_tanh.comp 1", False),
        ("run exp --device interp:glsl --builtins nvidia --count 99", True),
        ("run exp --device interp:glsl --count 99", False),
        ("sweep exp --model nvidia --range 1:1.0001", True),
    ],
)
def test_what_is_claimed_is_said_once(tmp_path, arguments, is_claimed):
    need_programs("glslangValidator")
    words = [tmp_path / x if x == "set" else x for x in arguments.split()]
    assert cli(*words, "--json").json["notes"].count(NVIDIA_CLAIM) == is_claimed


LOOP = """\
.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 x, .param .u64 out, .param .u32 n) {
    .reg .pred %p; .reg .b32 %r<5>; .reg .b64 %a<4>; .reg .f32 %f<4>;
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x; ld.param.u32 %r3, [n];
    mad.lo.u32 %r0, %r0, %r1, %r2; setp.ge.u32 %p, %r0, %r3; @%p ret;
    mul.wide.u32 %a0, %r0, 4; ld.param.u64 %a1, [x]; ld.param.u64 %a2, [out];
    add.u64 %a1, %a1, %a0; add.u64 %a2, %a2, %a0; ld.global.f32 %f0, [%a1];
    mov.f32 %f1, %f0; mov.f32 %f2, %f0; mov.u32 %r4, 0;
again:
    add.f32 %f2, %f2, %f1;
    mul.f32 %f1, %f2, %f0;
    add.u32 %r4, %r4, 1; setp.lt.u32 %p, %r4, 3; @%p bra again;
    st.global.f32 [%a2], %f2;
    ret;
}
"""


def test_a_pattern_that_is_not_modelled_is_noted_with_its_line(tmp_path):
    (kernel := tmp_path / "loop.ptx").write_text(LOOP)
    own, vectors, dump = ("--kernel", kernel), tmp_path / "set", tmp_path / "y.npy"
    shard = ("--range", "1:1.0001", "--shard", "1/1", "--checkpoint", tmp_path / "shard")
    notes = [
        cli(*arguments, "--json").json["notes"]
        for arguments in (
            ("generate", "exp", *own, "--count", "99", "-o", vectors),
            ("trace", kernel, "1.5"),
            ("run", "exp", "--device", "interp", *own, "--count", "99"),
            ("run", vectors, "--device", "interp", *own, "-o", dump),
            ("diff", vectors, dump),
            ("sweep", "exp", "--device", "interp", *own, *shard),
            ("merge", tmp_path / "shard"),
        )
    ]
    model = refimpl.load_kernel(kernel)
    notes.append(refimpl.compare("exp", [1.0], [2.0], model=model, dtype="f32").notes)
    notes.append(refimpl.sweep("exp", model=model, range="1:1.0001", jobs=1).notes)
    for each in notes:
        assert each.count(NVIDIA_CLAIM) == 1
        assert sum(x.startswith("In loop.ptx:12, a product from another round") for x in each) == 1


@pytest.mark.parametrize("device", [LAVAPIPE])
def test_another_makers_driver_is_told_whose_bits_it_missed(device):
    report = refimpl.run("exp", device=device, model="nvidia", count=256)
    assert report.failed
    assert any("this device is another maker's" in note for note in report.notes)
    report = refimpl.run("exp", device=device, model="libclc", count=256)
    assert not any("another maker's" in note for note in report.notes)
