"""Every special input meets a kernel's tail, whatever its vector length."""

import json

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import need_device
from kernels import PUSH, c, glsl, opencl
from refimpl import Layout
from support import need_programs


def vectors_then_tail(length, body, tail, item="float"):
    return f"""#include <math.h>
        void k(const {item} *in, {item} *out, int n) {{
            int i = 0;
            for (; i < n / {length} * {length}; i++) {{ {item} x = in[i]; out[i] = {body}; }}
            for (; i < n; i++) {{ {item} x = in[i]; out[i] = {tail}; }}
        }}"""


def nan_at_zero(length):
    return vectors_then_tail(length, "sqrtf(x)", "x == 0 && !signbit(x) ? NAN : sqrtf(x)")


def kinds(report):
    return [fault.kind for fault in report.faults]


@pytest.mark.parametrize("length", [2, 3, 4, 5, 8])
def test_zero_meets_the_tail(check, length):
    report = check(nan_at_zero(length), "sqrt", explain=True)
    assert kinds(report) == ["wrong-in-tail"]
    assert "sqrt(0) is nan there, but 0 in the body;" in str(report).splitlines()[0]
    assert "at index 1,086, in a row of 1,087" in str(report)
    assert report.explanations[0].kind == "body-and-tail"


@pytest.mark.parametrize("length", [12, 16, 24, 64, 128])
def test_a_long_tail_is_no_safer(check, length):
    assert not check(nan_at_zero(length), "sqrt").passed


@pytest.mark.parametrize("x", ["1", "-1", "INFINITY", "0x1p-149f", "0x1.fffffep127f", "-0.5f"])
def test_each_special_meets_the_shortest_tail(check, x):
    assert kinds(check(vectors_then_tail(2, "-x", f"x == {x} ? 7 : -x"))) == ["wrong-in-tail"]


@pytest.mark.parametrize(
    ("dtype", "item"), [("f16", "_Float16"), ("f64", "double"), ("i32", "int")]
)
def test_every_type_has_a_tail(check, dtype, item):
    assert check(vectors_then_tail(2, "-x", "-x", item), dtype=dtype).passed
    report = check(vectors_then_tail(2, "-x", "x == 1 ? x : -x", item), dtype=dtype)
    assert kinds(report) == ["wrong-in-tail"]


def test_a_16_bit_kernel_needs_a_tail_unless_the_count_is_given(check):
    source = vectors_then_tail(8, "-x", "-x", "_Float16").replace("i < n;", "0;")
    (fault,) = check(source, dtype="f16").faults
    assert (fault.kind, fault.message[-19:]) == ("never-written", "give --count 65536.")
    assert check(source, dtype="f16", count=65536).passed


OPENCL_TAIL = opencl("if (i < n) out[i] = i >= n / 2 * 2 && in[i] == 1 ? 0 : -in[i];", ", int n")
GLSL_TAIL = "if (i < {0}) y[i] = i >= {0} / 2 * 2 && x[i] == 1 ? 0 : -x[i];"


@pytest.mark.parametrize("device", [{}, {"device": "interp"}], ids=["driver", "interp"])
@pytest.mark.parametrize(
    "source",
    [OPENCL_TAIL, glsl(GLSL_TAIL.format("n"), PUSH), glsl(GLSL_TAIL.format("x.length()"))],
    ids=["opencl", "pushed", "length"],
)
def test_every_device_tries_the_tail(check, source, device):
    need_programs("clang-15", "llvm-spirv-15", "glslangValidator")
    assert kinds(check(source, count=1001, rule="ulp:0", **device)) == ["wrong-in-tail"]


def test_comparisons_cross_the_specials_in_the_tail(check):
    source = """void k(const float *a, const float *b, unsigned char *out, int n) {
        for (int i = 0; i < n; i++) out[i] = a[i] == b[i];
        if (n % 2 && a[n - 1] == 0) out[n - 1] = !__builtin_memcmp(a + n - 1, b + n - 1, 4);
    }"""
    assert kinds(check(source, "equal")) == ["wrong-in-tail"]


def test_a_buffer_of_vectors_is_not_cut_inside_one(check):
    source = glsl("if (i < n / 4) y[i] = f16vec4(-vec4(x[i]));", PUSH, "f16vec4")
    source = source.replace("\n", "\n#extension GL_EXT_shader_16bit_storage : require\n", 1)
    assert check(source, dtype="f16", rule="vulkan", compute="f32").passed


def test_a_length_that_was_chosen_is_never_changed(check):
    source = c("if (n != 262144) __builtin_trap(); out[i] = -in[i];")
    assert check(source, count=262144).passed
    assert kinds(check(nan_at_zero(4), "sqrt", layout=Layout([3, 225, 225]))) == ["wrong-in-tail"]
    with pytest.raises(refimpl.DeviceError, match=r"extra launch on 1,087 .* --count 65536"):
        check(source.replace("262144", "65536").replace("float", "_Float16"), dtype="f16")


def test_a_tail_that_was_not_tried_gets_a_note(check):
    assert "no extra launches" in check(c("out[i] = -in[i];"), count=2**20 + 1).notes[0]
    source = c("out[i] = -in[i];").replace("float", "_Float16")
    assert "no tail" in check(source, refimpl.generate("neg", dtype="f16")).notes[0]


@pytest.mark.parametrize("length", [2, 8])
@pytest.mark.parametrize(
    ("op", "body", "tail"),
    [
        ("softplus", "x > 40 ? x : log1p(exp(x))", "x > 20 ? x : logf(1 + expf(x))"),
        ("exp", "expf(x)", "exp2f(x * 1.44269504f)"),
        ("round_away", "roundf(x)", "copysignf(floorf(fabsf(x) + 0.5f), x)"),
        ("trunc", "truncf(x)", "fabsf(x) < 1e18f ? (float)(int)x : x"),
    ],
)
def test_thresholds_and_ordinary_values_meet_the_tail(check, op, body, tail, length):
    assert not check(vectors_then_tail(length, body, tail), op).passed
    assert check(vectors_then_tail(length, body, body), op).passed


def test_a_tail_that_reads_another_element_fails(check, write):
    source = vectors_then_tail(8, "-x", "-in[i % 8]", "_Float16")
    assert kinds(check(source, dtype="f16")) == ["wrong-in-tail"]
    options = {"device": "c", "kernel": write("k.c", source), "dtype": "f16", "jobs": 1}
    assert kinds(refimpl.sweep("neg", **options)) == ["wrong-in-tail"]


def test_a_tail_with_other_bits_that_are_good_enough_passes(check):
    assert check(
        vectors_then_tail(4, "expf(x)", "exp(x) * (1 + 0x1p-23)"),
        "exp",
        rule="ulp:4",
        inputs=np.linspace(-5, 5, 203, dtype=np.float32),
    ).passed


def test_only_the_runs_own_inputs_and_length_are_tried(check):
    assert check(nan_at_zero(4), "sqrt", inputs=np.float32([1, 2, 3, 4, 5])).passed
    assert not check(nan_at_zero(4), "sqrt", inputs=np.float32([0, 2, 3, 4, 5])).passed
    assert check(nan_at_zero(4), "sqrt", layout=Layout([4096])).passed


def test_a_failure_of_the_body_too_is_not_blamed_on_the_tail(check):
    report = check(vectors_then_tail(2, "x == 1 ? 5 : -x", "x == 1 ? 7 : -x"))
    assert report.failed
    assert "wrong-in-tail" not in kinds(report)


def test_a_waiver_covers_the_tail(check, write):
    waiver = 'format = 1\n[[waiver]]\nop = "sqrt"\ndevice = "*"\nrange = "0"\nreason = "known"\n'
    assert check(nan_at_zero(4), "sqrt", waivers=write("w.toml", waiver)).passed


def test_diff_judges_a_saved_tail_by_its_own_rule(check, tmp_path):
    source = vectors_then_tail(2, "-x", "x == 1 ? -1.0000001f : -x")
    vectors, dump = tmp_path / "set", tmp_path / "y.bin"
    refimpl.generate("neg", vectors, count=1001)
    assert check(source, vectors, output=dump, rule="ulp:4").passed
    assert json.loads((tmp_path / "y.bin.device.json").read_text())["format"] == 2
    assert refimpl.diff(vectors, dump, rule="ulp:4").passed
    assert kinds(refimpl.diff(vectors, dump, rule="ulp:0")) == ["wrong-in-tail"]


@pytest.mark.parametrize(("inputs", "code"), [("0:1e-44", 1), ("1:1.001", 0)])
def test_a_sweep_tries_the_specials_in_its_range(write, inputs, code):
    kernel = write("k.c", nan_at_zero(4))
    flags = ["--device", need_device("c"), "--kernel", kernel, "--range", inputs, "-j1", "--json"]
    ending = cli("sweep", "sqrt", *flags, "--checkpoint", kernel.with_name("c.json"))
    assert ending.code == code
    assert [fault["kind"] for fault in ending.json["faults"]] == ["wrong-in-tail"] * code
