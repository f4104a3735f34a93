"""Faults that show only by what a kernel does with its buffers: aliasing, reading, swapping."""

import numpy as np
import pytest

from kernels import PUSH, c, glsl, opencl
from refimpl import Layout

X = np.linspace(-5, 5, 101, dtype=np.float32)


def kinds(report):
    return [fault.kind for fault in report.faults]


TWO_PASSES = {
    "c": c("out[i] = 1; out[i] *= -in[i];"),
    "opencl": opencl("out[i] = 1; out[i] *= -in[i];"),
    "glsl": glsl("y[i] = 1; y[i] *= -x[i];").replace("buffer", "volatile coherent buffer"),
}


@pytest.mark.parametrize("language", TWO_PASSES)
def test_in_place_the_input_is_the_output(check, language):
    assert check(TWO_PASSES[language], inputs=X).passed
    report = check(TWO_PASSES[language], inputs=X, layout=Layout([101], in_place=True))
    assert report.failed == 100  # all but x = 1


def test_a_last_vector_that_is_done_again_fails_only_in_place(check):
    source = """void k(const float *in, float *out, int n) {
        for (int i = 0; i < n / 8 * 8; i++) out[i] = -in[i];
        for (int i = n - 8; i < n; i++) out[i] = -in[i];
    }"""
    assert check(source, layout=Layout([19])).passed
    assert check(source, layout=Layout([19], in_place=True)).failed == 5


@pytest.mark.parametrize(
    "source",
    [c("out[i] = -in[i];"), opencl("out[i] = -in[i];"), glsl("if (i < n) y[i] = -x[i];", PUSH)],
    ids=["c", "opencl", "glsl"],
)
def test_a_sound_kernel_passes_in_place(check, source):
    assert check(source, inputs=X, layout=Layout([101], in_place=True)).passed


READERS = {
    "beta is zero": c("out[i] = -in[i] + 0.0f * out[i];"),
    "only the last": c("out[i] = -in[i] + (i == n - 1 ? 0.0f * out[i] : 0);"),
    "accumulates": c("out[i] -= in[i];"),
    "adds too little to see": c("out[i] += 1e-30f * in[i];"),
    "keeps a maximum": c("out[i] = -in[i] > out[i] ? -in[i] : out[i];"),
    "opencl": opencl("out[i] = mad(0.0f, out[i], -in[i]);"),
    "glsl": glsl(
        "precise float old = k * y[i]; y[i] = old - x[i];",
        "layout(constant_id = 0) const float k = 1e-30;",
    ),
}


@pytest.mark.parametrize("case", READERS)
def test_a_result_that_depends_on_the_old_output_fails(check, case):
    assert kinds(check(READERS[case], inputs=X / 5)) == ["reads-output"]


@pytest.mark.parametrize(
    ("dtype", "item"), [("f16", "_Float16"), ("f64", "double"), ("i32", "int")]
)
def test_the_old_output_matters_in_every_type(check, dtype, item):
    body = (
        "out[i] = -in[i] + (out[i] & 0x10000000);"
        if item == "int"
        else "out[i] = 0 * out[i] - in[i];"
    )
    report = check(c(body).replace("float", item), dtype=dtype, count=500)
    assert kinds(report) == ["reads-output"]


def test_reading_the_output_only_to_keep_it_is_sound(check):
    blend = c("volatile float old = out[i]; out[i] = i % 8 < 5 ? -in[i] : old;")
    assert check(blend, layout=Layout([7, 5], strides=[8, 1])).passed


def test_a_skipped_element_is_never_written_and_no_more(check):
    assert kinds(check(c("if (i != 7) out[i] = -in[i];"), inputs=X)) == ["never-written"]


@pytest.mark.parametrize(
    "source",
    [c("in[i] = -out[i];"), opencl("in[i] = -out[i];"), glsl("x[i] = -y[i];")],
    ids=["c", "opencl", "glsl"],
)
def test_swapped_buffers_are_named(check, source):
    assert "buffers-swapped" in kinds(check(source, inputs=X))


def test_a_kernel_that_works_on_its_input_alone_has_not_swapped(check):
    assert kinds(check(c("in[i] = -in[i];"), inputs=X)) == ["input-modified", "never-written"]
