"""The default interface: sound kernels are never blamed, and unsound ones are."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from devices import OPENCL, RUSTICL, VULKAN, get_device, run_on
from kernels import PUSH, c, glsl, home_of, opencl
from refimpl.errors import DeviceError, InputError
from refimpl.formats import F32
from refimpl.harness import Job
from refimpl.harness.launch import GUARD
from refimpl.layout import Layout
from refimpl.ops import Call, get_op
from refimpl.toolchain import Flags, compile_c, compile_glsl
from support import assert_same_bits, shared

X = np.arange(1, 102, dtype=np.float32)  # a prime count divides into no work-group or vector


@pytest.fixture
def run(write):
    def run(source, *inputs, op="neg", **options):
        device, name = home_of(source)
        return run_on(device, op, *(inputs or [X]), kernel=write(name, source), **options)

    return run


GROUPS_OF_32 = "__attribute__((reqd_work_group_size(32, 1, 1)))"
STRIDING = "for (; i < {0}; i += 64u * gl_NumWorkGroups.x) y[i] = -x[i];"
SOUND = {
    "no n": (opencl("out[i] = -in[i];"), {}),
    "n, checked": (opencl("if (i < n) out[i] = -in[i];", ", int n"), {}),
    "n, ignored": (opencl("out[i] = -in[i];", ", ulong n"), {}),
    "vload": (opencl("vstore4(-vload4(i, in), i, out);"), {"width": 4}),
    "vector pointers": (opencl("if (4 * i < n) out[i] = -in[i];", ", int n", "float4"), {}),
    "required size": (opencl("out[i] = -in[i];", ", int n", attribute=GROUPS_OF_32), {}),
    "unchecked": (glsl("y[i] = -x[i];"), {}),
    "pushed n": (glsl("if (i < n) y[i] = -x[i];", PUSH), {}),
    "pushed n, ignored": (glsl("y[i] = -x[i] + float(n & 0u);", PUSH, size="local_size_x = 7"), {}),
    "length": (glsl(STRIDING.format("x.length()")), {}),
    "vec4": (glsl("y[i] = -x[i];", item="vec4"), {}),
    "square group": (
        glsl(
            "i = gl_WorkGroupID.x * 16u + gl_LocalInvocationIndex; y[i] = -x[i];",
            size="local_size_x = 4, local_size_y = 4",
        ),
        {},
    ),
    "specialized": (
        glsl(
            "y[i] = on ? x[i] * k : 0.0;",
            "layout(constant_id = 1) const float k = 0;"
            "layout(constant_id = 2) const bool on = false;",
            size="local_size_x_id = 0",
        ),
        {"spec": ((0, "48"), (1, "-1"), (2, "true"))},
    ),
    "c": (c("out[i] = -in[i];"), {}),
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_kernel_is_not_blamed(run, case):
    source, options = SOUND[case]
    outcome = run(source, **options)
    assert_same_bits(outcome.output, -X)
    assert not outcome.faults
    assert not outcome.unwritten.any()


PAST = ("wrote-outside", "past the end of the output")
BEFORE = ("wrote-outside", "before the start of the output buffer, at index -1")
MODIFIED = ("input-modified", "of the input")
UNSOUND = {
    "one past n": (opencl("out[i] = -in[i]; out[n] = in[n];", ", int n"), {}, PAST),
    "no tail": (opencl("vstore4(-vload4(i, in), i, out);", ", int n"), {"width": 4}, PAST),
    "before": (opencl("out[i] = -in[i]; if (!i) out[-1] = 0;"), {}, BEFORE),
    "input": (opencl("out[i] = in[i] = -in[i];"), {}, MODIFIED),
    "shader, shifted": (glsl("y[i + 1] = -x[i];"), {}, PAST),
    "shader, one past n": (glsl("if (i < n) y[i] = -x[i]; y[n] = 0;", PUSH), {}, PAST),
    "shader, input": (glsl("y[i] = x[i] = -x[i];"), {}, MODIFIED),
    "c, far past": (c("out[i] = -in[i]; out[n + 900 * i] = 0;"), {}, PAST),
    "c, before": (c("out[i] = -in[i]; out[-1] = 0;"), {}, BEFORE),
}


@pytest.mark.parametrize("case", UNSOUND)
def test_a_stray_write_is_a_fault(run, case):
    source, options, (kind, words) = UNSOUND[case]
    (fault,) = run(source, **options).faults
    assert fault.kind == kind
    assert words in fault.message


@pytest.mark.parametrize(
    "source",
    [
        opencl("if (i < n - 1) out[i] = -in[i];", ", int n"),
        glsl("if (i < n - 1) y[i] = -x[i];", PUSH),
        glsl("if (i < x.length() - 1) y[i] = -x[i];"),
        c("if (i < n - 1) out[i] = -in[i];"),
    ],
    ids=["opencl", "pushed", "length", "c"],
)
def test_a_dropped_last_element_was_never_written(run, source):
    assert np.flatnonzero(run(source).unwritten).tolist() == [100]


def test_in_place_the_output_starts_as_the_input(run):
    outcome = run(c("if (i) out[i] = -in[i];"), layout=Layout([101], in_place=True))
    assert outcome.output[:2].tolist() == [1, -2]
    assert outcome.unwritten is None


def test_a_shader_can_write_comparisons_as_bytes(run):
    source = """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
        layout(binding = 0) buffer A { float a[]; };
        layout(binding = 1) buffer B { float b[]; };
        layout(binding = 2) buffer O { uint8_t y[]; };
        void main() { uint i = gl_GlobalInvocationID.x; y[i] = uint8_t(a[i] < b[i]); }"""
    other = X[::-1].copy()
    assert_same_bits(run(source, X, other, op="less").output, np.less(X, other).view(np.uint8))
    with pytest.raises(InputError, match="single bytes"):
        run(source.replace("uint8_t", "uint"), X, other, op="less")


@pytest.mark.parametrize("device", [OPENCL, RUSTICL])
def test_defines_headers_and_entry_reach_the_compiler(write, device):
    header = write("with space/scale.h", "#define SCALE 2")
    write("beside.h", "#define BESIDE 1")
    body = opencl("out[i] = APPLY(in[i]) * SCALE + BESIDE + EXTRA;")
    other = opencl("").replace(" k(", " other(")
    kernel = write("k.cl", f'#include "scale.h"\n#include "beside.h"\n{other}\n{body}')
    flags = Flags(
        defines=("APPLY(v)=(1 - v)",), includes=(str(header.parent),), options=("-DEXTRA=4",)
    )
    for scale in (2, 3):
        header.write_text(f"#define SCALE {scale}")
        outcome = run_on(device, "neg", X, kernel=kernel, flags=flags, entry="k")
        assert_same_bits(outcome.output, (1 - X) * scale + 5)


def test_a_program_says_how_it_was_built(write):
    flags = Flags(defines=("A=1",), options=("-cl-fast-relaxed-math",))
    kernel = write("mine.cl", opencl("out[i] = -in[i];", item="float2"))
    job = Job(call=Call(get_op("neg"), F32), kernel=kernel, flags=flags)
    with closing(get_device(OPENCL).build(job)) as program:
        info = program.info
    assert (info.kernel, info.width) == ("mine.cl", 2)
    assert info.build_options == ("-DA=1", "-cl-fast-relaxed-math")
    assert info.driver


def test_compiled_kernels_are_taken_as_they_are(write, tmp_path):
    get_device(VULKAN), get_device("c")
    module, library = tmp_path / "k.spv", tmp_path / "libk.so"
    code = compile_glsl(write("k.comp", glsl("y[i] = -x[i];")), Flags())
    module.write_bytes(code)
    library.write_bytes(compile_c(write("k.c", c("out[i] = -in[i];")), Flags()))
    assert_same_bits(run_on(VULKAN, "neg", X, kernel=module).output, -X)
    assert_same_bits(run_on("c", "neg", X, kernel=library, entry="k").output, -X)
    for size in range(0, len(code), 44):
        module.write_bytes(code[:size])
        with pytest.raises(InputError):
            run_on(VULKAN, "neg", X, kernel=module)


@pytest.mark.parametrize(
    ("device", "name", "source"),
    [
        (OPENCL, "k.cl", opencl("out[i] = -in[i];")),
        (VULKAN, "k.comp", glsl("if (i < n) y[i] = -x[i];", PUSH, size="local_size_x = 3")),
    ],
    ids=["opencl", "vulkan"],
)
def test_large_arrays_are_cut_to_the_limits(write, monkeypatch, device, name, source):
    opened = get_device(device)
    small = replace(opened.limits, buffer_bytes=2 * GUARD + 8192, groups=(300, 1, 1))
    monkeypatch.setattr(opened, "limits", small)
    x = np.arange(5000, dtype=np.float32)
    outcome = run_on(device, "neg", x, kernel=write(name, source))
    assert_same_bits(outcome.output, -x)
    assert not outcome.faults


def test_more_work_groups_than_one_dispatch_takes(run):
    x = np.arange(70000, dtype=np.float32)
    assert_same_bits(run(glsl("y[i] = -x[i];", size="local_size_x = 1"), x).output, -x)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (opencl("", ", float alpha"), {}, r"k\(__global float \*in, .*, float alpha\)"),
        (opencl("", item="int") + opencl("").replace(" k(", " j("), {}, "pick one with --entry"),
        (opencl(""), {"entry": "kk"}, "Did you mean 'k'"),
        (opencl("", item="double"), {}, "double where the data is f32"),
        (opencl("", item="float4"), {"width": 2}, "does not fit --width 2"),
        (glsl("y[i] = x[i];", item="double"), {}, r"\(x\) is a buffer of double.. where the data"),
        (glsl("y[i] = k;", "layout(push_constant) uniform P { float k; };"), {}, "push constants"),
        (glsl("y[i] = k;", "layout(binding = 2) uniform P { float k; };"), {}, r"'x, out, \[0\]'"),
        (glsl("y[i] = x[i];"), {"spec": ((3, "1"),)}, "no specialization constant 3"),
        (glsl("y[i] = x[i];", size="local_size_x_id = 0"), {"spec": ((0, "x"),)}, "'x' is not"),
        (glsl("y[i] = x[i];", size="local_size_x_id = 0"), {"spec": ((0, "0"),)}, "0×1×1"),
        (c("out[i] = __builtin_tanh(in[i]);"), {"entry": "tanh"}, "unknown function 'tanh'"),
        (c("") + "void j(void) {}", {}, "--entry: one of j, k"),
    ],
    ids=range(13),
)
def test_a_kernel_that_does_not_fit_the_interface_is_refused(run, source, options, message):
    with pytest.raises(InputError, match=message):
        run(source, **options)


@pytest.mark.parametrize("make", [opencl, glsl, c])
def test_a_failed_build_shows_the_log(run, make):
    with pytest.raises(DeviceError, match="oops") as error:
        run(make("oops;"))
    assert error.value.kind == "build"


def test_an_unusable_file_is_named(write, tmp_path):
    for kernel, message in [
        (tmp_path / "absent.cl", "cannot read"),
        (write("empty.cl", ""), "empty"),
        (write("k.comp", glsl("")), "for --device vulkan"),
    ]:
        with pytest.raises(InputError, match=message):
            run_on(OPENCL, "neg", X, kernel=kernel)


def test_nnacl_comparisons(write, tmp_path):
    get_device("c")
    write("fp32/arithmetic_compare_fp32.h", "#include <stdint.h>\n#define NNACL_OK 0\n")
    (tmp_path / "nnacl").symlink_to(tmp_path)
    library = tmp_path / "compare.so"
    source = shared("upstream/arithmetic_compare_fp32.c")
    library.write_bytes(compile_c(source, Flags(includes=(str(tmp_path),))))
    samples = {
        "Fp32": np.float32([np.nan, -np.inf, -0.0, 0, 1e-45, 1]),
        "Int32": np.int32([-(2**31), -1, 2**24, 2**24 + 1]),
    }
    for suffix, values in samples.items():
        a, b = np.repeat(values, values.size), np.tile(values, values.size)
        for op in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
            entry = f"Element{op.title().replace('_', '')}{suffix}"
            outcome = run_on("c", op, a, b, kernel=library, entry=entry)
            assert_same_bits(outcome.output, getattr(np, op)(a, b).view(np.uint8))


@pytest.mark.parametrize(
    ("source", "filled"),
    [
        (opencl("out[i] = -in[i];", item="float3"), 3),
        (glsl("y[i] = -x[i];", item="vec3"), 3),
        (glsl("y[i] = -x[i];").replace("layout(binding", "layout(std140, binding"), 1),
    ],
    ids=["float3", "vec3", "std140"],
)
def test_padding_lanes_need_a_layout_with_gaps(check, source, filled):
    advice = f"padding. .* --shape {600 // filled},{filled} --strides 4,1 --padding ignore"
    with pytest.raises(InputError, match=advice):
        check(source, count=600)
    layout = Layout([600 // filled, filled], strides=[4, 1], padding="ignore")
    assert check(source, layout=layout, allow_flush=True).passed
