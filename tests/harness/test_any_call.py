"""Users' kernels with several inputs, an output type of their own, parameters, or broadcasting."""

from contextlib import closing

import numpy as np
import pytest

import refimpl
from devices import LAVAPIPE, RUSTICL, get_device, run_on
from refimpl.errors import InputError
from refimpl.formats import F8E4M3, F16, I8, I32
from refimpl.harness import Job
from refimpl.layout import Layout, poison
from refimpl.ops import Call, get_op
from support import assert_same_bits, need_programs

A, B, C = np.random.default_rng(4).integers(-99, 99, (3, 60)).astype("f4")
ROWS = Layout([5, 12], operands=[Layout([5, 12]), Layout([12])])
DEVICES = {"c": "c", RUSTICL: "cl", "interp:opencl": "cl", LAVAPIPE: "comp", "interp:glsl": "comp"}
EVERYWHERE = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture
def kernel(write):
    """A file whose buffers, named as in "float a, float y", have `body` run for each index i."""

    def kernel(device, buffers, body):
        declared = [each.rpartition(" ")[::2] for each in buffers.split(", ")]
        if DEVICES[device] == "comp":
            need_programs("glslangValidator")
            blocks = (
                f"layout(binding = {n}) buffer B{n} {{ {type} {name}[]; }};"
                for n, (type, name) in enumerate(declared)
            )
            source = f"""#version 450
                layout(local_size_x = 64) in; {" ".join(blocks)}
                layout(push_constant) uniform P {{ int n; }};
                void main() {{ int i = int(gl_GlobalInvocationID.x); if (i < n) {{ {body} }} }}"""
        elif device == "c":
            pointers = ", ".join(f"{type} *{name}" for type, name in declared)
            source = f"void k({pointers}, int n) {{ for (int i = 0; i < n; i++) {{ {body} }} }}"
        else:
            need_programs("clang-15", "llvm-spirv-15")
            pointers = ", ".join(f"__global {type} *{name}" for type, name in declared)
            source = f"__kernel void k({pointers}, int n) {{ int i = get_global_id(0); {body} }}"
        return write(f"k.{DEVICES[device]}", source)

    return kernel


def kinds(outcome):
    return [fault.kind for fault in outcome.faults]


@EVERYWHERE
@pytest.mark.parametrize("in_place", [False, True])
def test_three_inputs_a_parameter_and_an_output_type(device, kernel, in_place):
    cast = "int" if DEVICES[device] == "comp" else "(int)"
    body = f"y[i] = {cast}(a[i] * b[i] + c[i] * PARAM_k);"
    path = kernel(device, "float a, float b, float c, int y", body)
    options = {"output": I32, "params": {"k": -2}, "layout": Layout([60], in_place=in_place)}
    outcome = run_on(device, "a * b + c * k", A, B, C, kernel=path, **options)
    assert_same_bits(outcome.output, (A * B - 2 * C).astype("i4"))
    assert not outcome.faults


def test_a_macro_is_exact_and_the_user_may_replace_it(kernel):
    path = kernel("c", "float x, float y", "y[i] = x[i] > 0 ? x[i] : PARAM_alpha * x[i];")
    options = {"device": "c", "kernel": path, "rule": "ulp:0", "count": 200}
    assert refimpl.run("leaky_relu", **options).passed
    assert not refimpl.run("leaky_relu", defines=["PARAM_alpha=0.02f"], **options).passed


@pytest.mark.parametrize("fmt", [I8, F8E4M3], ids=str)
def test_bytes_that_equal_the_poison_were_written_and_a_skipped_one_was_not(kernel, fmt):
    x = poison(fmt, np.arange(40))
    path = kernel(RUSTICL, "char x, char y", "if (i != 7) y[i] = x[i];")
    outcome = run_on(RUSTICL, "copy", x, kernel=path)
    assert np.flatnonzero(outcome.unwritten).tolist() == [7]
    assert not outcome.faults


@pytest.mark.parametrize(
    ("device", "buffers", "options", "message"),
    [
        (RUSTICL, "float a, float b, float y", {"output": I8}, "fma has 3 inputs and an output"),
        (
            LAVAPIPE,
            "float a, float b, float y",
            {},
            "fma has 3 inputs and an output, and k.comp takes 3",
        ),
        (RUSTICL, "float a, float b, float c, float y", {"output": F16}, "check --out-dtype"),
        (LAVAPIPE, "float a, float b, float c, uint y", {"output": I8}, "the output i8"),
        (
            RUSTICL,
            "float a, float b, float c, float y",
            {"interface": "acl"},
            "acl has no call for fma",
        ),
        (
            "c",
            "float a, float b, float c, char y",
            {"output": I8, "layout": Layout([60], in_place=True)},
            "cannot run in place",
        ),
    ],
)
def test_what_does_not_fit_is_refused(device, kernel, buffers, options, message):
    with pytest.raises(InputError, match=message):
        run_on(device, "fma", A, B, C, kernel=kernel(device, buffers, "y[i] = 0;"), **options)


def test_a_parameter_in_a_buffer_is_not_guessed(kernel):
    with pytest.raises(InputError, match="cannot tell from its signature"):
        run_on(RUSTICL, "elu", A, kernel=kernel(RUSTICL, "float x, float y, float alpha", ""))


@EVERYWHERE
def test_a_short_operand_is_passed_as_it_is(device, kernel):
    def run(index):
        path = kernel(device, "float a, float b, float y", f"y[i] = a[i] + b[{index}];")
        return run_on(device, "add", A, B[:12], kernel=path, layout=ROWS)

    outcome = run("i % 12")
    assert_same_bits(outcome.output, (A.reshape(5, 12) + B[:12]).ravel())
    assert not outcome.faults
    (fault,) = run("i").faults
    assert fault.kind == ("out-of-bounds" if device == "interp:opencl" else "read-outside")
    assert fault.count == 48


def test_a_flat_kernel_survives_a_huge_output_and_is_told_which_operand(kernel):
    layout = Layout([1 << 19, 2], operands=[Layout([1]), Layout([1 << 19, 2])])
    path = kernel("c", "float a, float b, float y", "y[i] = a[i] + b[i];")
    outcome = run_on("c", "add", A[:1], np.ones(1 << 20, "f4"), kernel=path, layout=layout)
    (fault,) = outcome.faults
    assert "buffer of a, which holds 1 element in" in fault.message
    assert "at [0, 1]" in fault.message


def test_writing_past_a_short_operand_shows(kernel):
    path = kernel("c", "float a, float b, float y", "y[i] = a[i] + b[i % 12]; b[12] = 0;")
    assert kinds(run_on("c", "add", A, B[:12], kernel=path, layout=ROWS)) == ["wrote-outside"]


@pytest.mark.parametrize("device", [LAVAPIPE, "interp:glsl"])
def test_a_shader_may_measure_each_operand(device, kernel):
    """The first is longer than the output, and the second shorter."""
    layout = Layout([5, 12], operands=[Layout([5, 12], strides=[24, 2]), Layout([12])])
    body = "y[i] = a[a.length() / y.length() * i] + b[i % b.length()];"
    path = kernel(device, "float a, float b, float y", body)
    outcome = run_on(device, "add", np.repeat(A, 2), B[:12], kernel=path, layout=layout)
    assert_same_bits(outcome.output, (A.reshape(5, 12) + B[:12]).ravel())
    assert not outcome.faults


def test_a_generated_kernel_is_given_the_operands_spread_out():
    outcome = run_on(RUSTICL, "sub", A, B[:12], layout=ROWS, width=8)
    assert_same_bits(outcome.output, (A.reshape(5, 12) - B[:12]).ravel())


def test_ncnn_has_one_layout(write):
    source = """#version 450
        layout(binding = 0) buffer B { float v[]; };
        void main() { }"""
    layout = Layout([5, 12], operands=[Layout([12])])
    with pytest.raises(InputError, match="in place, the first operand must have the output's"):
        run_on(
            LAVAPIPE, "neg", A[:12], kernel=write("k.comp", source), layout=layout, interface="ncnn"
        )


@pytest.mark.parametrize("skipped", [None, 5])
def test_a_cast_streams_in_its_own_type(kernel, skipped):
    body = f"if (x[i] != {skipped or -1}) y[i] = x[i];"
    job = Job(
        call=Call(get_op("cast"), I32, None, I8), kernel=kernel(RUSTICL, "int x, char y", body)
    )
    with closing(get_device(RUSTICL).build(job)) as program:
        (chunk,) = program.stream([0], 1000)
        unwritten, wrong = (
            chunk.outcome.unwritten,
            chunk.outcome.output != np.arange(1000).astype("i1"),
        )
    assert np.flatnonzero(wrong).tolist() == [skipped] * bool(skipped)
    assert unwritten is None if skipped is None else unwritten[skipped]


def test_a_loaded_kernel_has_the_output_type_that_it_declares(kernel):
    def load(buffers, body, **options):
        return refimpl.load_kernel(kernel("interp:opencl", buffers, f"y[i] = {body};"), **options)

    assert_same_bits(load("float a, float b, float y", "a[i] - b[i]")(A, B), A - B)
    assert_same_bits(load("float a, float b, uchar y", "a[i] < b[i]")(A, B), (A < B).astype("u1"))
    a, b, c = (x.astype("i1") for x in (A, B, C))
    assert_same_bits(
        load("char a, char b, char c, float y", "a[i] * b[i] + c[i]")(a, b, c), A * B + C
    )
    params = {"scale": 2, "zero_point": 1}
    body = "convert_char_sat(rint(x[i] / PARAM_scale) + PARAM_zero_point)"
    quantize = load("float x, char y", body, op="quantize", params=params, out_dtype="i8")
    assert_same_bits(quantize(A), (np.rint(A / 2) + 1).astype("i1"))


def test_a_set_from_a_kernel_reaches_a_branch_on_its_third_operand(kernel):
    body = "y[i] = c[i] > 37.3f ? 0 : fma(a[i], b[i], c[i]);"
    vectors = refimpl.generate(
        "fma", kernel=kernel("interp:opencl", "float a, float b, float c, float y", body)
    )
    edge = np.float32(37.3)
    assert np.isin([edge, np.nextafter(edge, np.float32(99))], vectors.inputs[2]).all()


def test_an_undefined_conversion_counts_only_where_there_is_a_true_value(kernel):
    path = kernel("interp:opencl", "float x, char y", "y[i] = convert_char_rte(x[i]);")
    x = np.float32([1.5, 300, np.nan])
    assert not run_on("interp", "cast", x, kernel=path, output=I8).faults
    outcome = run_on("interp", "cast", x, kernel=path, output=I8, params={"saturate": True})
    assert [(fault.kind, fault.count) for fault in outcome.faults] == [("undefined", 1)]


def test_consistent_allows_no_other_bits_in_the_tail(kernel):
    body = "y[i] = a[i] * b[i]; if (i == n - 1 && a[i] == 7) y[i] *= 1.0000002f;"
    path, a = kernel("c", "float a, float b, float y", body), np.arange(1, 20, dtype="f4")
    options = {"device": "c", "kernel": path, "inputs": [a, a + 100]}
    assert refimpl.run("a * b", rule="ulp:8", **options).passed
    (fault,) = refimpl.run("a * b", rule="consistent", **options).faults
    assert "wrong in the tail: a * b at (7" in fault.message
