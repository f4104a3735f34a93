"""Every special input meets a kernel's tail, whatever its vector length."""

import json

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import need_device
from kernels import PUSH, glsl, opencl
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
    report = check(nan_at_zero(length), "sqrt")
    assert kinds(report) == ["wrong-in-tail"]
    assert "sqrt(0) is nan there, but 0 in the body;" in str(report).splitlines()[0]
    assert "row of 65,599 copies of that input showed it at index 65,598" in str(report)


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
    assert kinds(check(source, dtype="f16")) == ["never-written"]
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


def test_a_long_row_keeps_its_tail(check):
    assert kinds(check(nan_at_zero(4), "sqrt", count=300_001)) == ["wrong-in-tail"]
    assert check(nan_at_zero(4), "sqrt", count=300_000).passed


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
