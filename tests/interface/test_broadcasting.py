"""Operands with shapes and layouts of their own, and kernels that index them wrongly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import refimpl
from commandline import cli
from devices import need_device
from kernels import home_of
from refimpl import InputError, Layout
from support import assert_same_bits

ROWS, COLUMNS = 12, 20
INDEX = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
ROW, COLUMN = np.divmod(INDEX, COLUMNS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def places(report):
    return [fault.message for fault in report.faults if fault.kind == "wrong-place"]


@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=4))
def test_operands_broadcast_as_in_numpy(shapes):
    a, b = (normal(*shape, seed=n) for n, shape in enumerate(shapes.input_shapes))
    assert_same_bits(refimpl.evaluate("sub", a, b), a - b)
    assert refimpl.compare("sub", (a, b), a - b, rule="bits").checked == (a - b).size
    assert refimpl.diff(refimpl.generate("sub", inputs=(a, b)), (a - b).ravel(), rule="bits").passed


def test_only_a_single_value_with_no_layout_fills_a_buffer():
    a = normal(3, 4)
    sizes = [
        refimpl.generate("add", inputs=(a, b), layout=layout).inputs[1].size
        for b, layout in ((2.0, None), (2.0, {"b": Layout([1])}), (normal(4), None))
    ]
    assert sizes == [12, 1, 4]


def test_each_buffer_takes_its_own_flags():
    flags = "--shape 3,4 --shape b=3,1 --strides a=1,3 --strides out=6,1 --offset b=2"
    assert cli("generate", "mul", "-o", "set", *flags.split(), "--range", "-9:9").code == 0
    vectors = refimpl.load_set("set")
    (a, b), out = vectors.inputs, vectors.expected
    assert (a.size, b.size, out.size) == (12, 5, 18)
    assert_same_bits(out.reshape(3, 6)[:, :4], a.reshape(4, 3).T * b[2:, None])


def test_flat_files_take_the_shapes_that_are_named():
    a, b = normal(3, 4), normal(3, 1)
    for name, values in {"a.bin": a, "b.bin": b, "y.bin": a / b}.items():
        values.tofile(name)
    line = [
        "diff",
        "--op",
        "div",
        "--input",
        "a.bin",
        "--input",
        "b.bin",
        "y.bin",
        "--dtype",
        "f32",
        "--json",
    ]
    assert cli(*line, "--shape", "3,4", "--shape", "b=3,1").json["checked"] == 12
    assert "12 and 3" in cli(*line).err or "3 and 12" in cli(*line).err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--shape a=3,4 --shape b=3", "3 and 4, on axis -1"),
        ("--shape 3,4 --shape x=4", "Choose from: a, b, out"),
        ("--shape out=4 --shape a=3,4", "does not fit an output"),
        ("--strides b=1", "need --shape"),
        ("--shape 3,4 --shape a=4 --in-place", "in place"),
        ("--shape 4 --offset b=one", "--offset"),
        ("--blob 2x2x2 --shape b=2", "--blob"),
    ],
)
def test_layouts_that_do_not_fit_are_refused(flags, said):
    ending = cli("generate", "add", "-o", "set", *flags.split())
    assert ending.code == 2
    assert said in ending.err


def test_a_column_beside_a_long_row_is_refused_before_it_fills_memory():
    x = np.zeros(1 << 16, np.float32)
    with pytest.raises(InputError, match="give them one shape"):
        refimpl.evaluate("add", x[:, None], x)


@pytest.mark.parametrize("op", ["add", "pow", "swiglu", "less", "maximum"])
@pytest.mark.parametrize(
    ("shape", "read", "said"),
    [
        ((ROWS, 1), INDEX % ROWS, "b is read at index i % 12"),
        ((COLUMNS,), ROW, "b is read along the output's axis 0"),
        ((COLUMNS,), INDEX // ROWS, "b is read at index i / 12"),
        ((COLUMNS,), COLUMN & ~3, "b is read once for each vector of 4"),
        ((ROWS, COLUMNS), COLUMN * ROWS + ROW, "b is read in transposed order"),
        ((ROWS, COLUMNS), 0 * INDEX, "b is read at its first element only"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_reading_the_wrong_element_is_a_fault_of_place(op, shape, read, said):
    a, b = np.abs(normal(ROWS, COLUMNS, seed=1)), np.abs(normal(*shape))
    report = refimpl.compare(op, (a, b), refimpl.evaluate(op, a, b.ravel()[read]), explain=True)
    (message,) = places(report)
    assert said in message
    assert [each.kind for each in report.explanations] == ["wrong-place"]


def test_an_index_that_follows_no_known_way_is_shown_by_an_example():
    a, b = normal(ROWS, COLUMNS), normal(COLUMNS)
    (message,) = places(refimpl.compare("mul", (a, b), a * b[COLUMN * 7 % COLUMNS]))
    assert "out[0, 1] is for b[7] instead of b[1]" in message


@pytest.mark.parametrize("spread", [normal, lambda n: np.linspace(-1, 1, n, dtype=np.float32)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "fault",
    [
        lambda a, b: a - b,
        lambda a, b: a + abs(b),
        lambda a, b: a + 0 * b,
        lambda a, b: a * b,
        lambda a, b: (a + b) * 1.01,
        lambda a, b: a + np.maximum(b, 0),
        lambda a, b: a + np.round(b),
        lambda a, b: np.round(a + b),
        lambda a, b: np.maximum(a + b, 0),
    ],
)
@pytest.mark.parametrize("length", [5, 21, 200])
def test_a_fault_of_value_is_not_taken_for_one(fault, dtype, spread, length):
    a, b = normal(ROWS, length, seed=1).astype(dtype), spread(length).astype(dtype)
    report = refimpl.compare("add", (a, b), fault(a, b))
    assert not report.passed
    assert places(report) == []


def adding(language, index):
    if language == "opencl":
        return f"""__kernel void k(__global float *a, __global float *b, __global float *out, int n)
            {{ int i = get_global_id(0); if (i < n) out[i] = a[i] + b[{index}]; }}"""
    if language == "c":
        return f"""void k(float *a, float *b, float *out, int n)
            {{ for (int i = 0; i < n; i++) out[i] = a[i] + b[{index}]; }}"""
    return f"""#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer A {{ float a[]; }};
        layout(binding = 1) buffer B {{ float b[]; }};
        layout(binding = 2) buffer O {{ float y[]; }};
        layout(push_constant) uniform P {{ uint n; }};
        void main() {{ uint i = gl_GlobalInvocationID.x; if (i < n) y[i] = a[i] + b[{index}]; }}"""


@pytest.mark.parametrize("language", ["opencl", "glsl", "c"])
def test_a_kernel_does_its_own_broadcasting(language, tmp_path):
    def run(index):
        source = adding(language, index)
        device, name = home_of(source)
        (tmp_path / name).write_text(source)
        layout = {"a": Layout([ROWS, COLUMNS]), "b": Layout([ROWS, 1])}
        options = {"kernel": name, "layout": layout, "allow_flush": True}
        return refimpl.run("add", device=need_device(device), **options)

    assert run("i / 20").passed
    assert "b is read at index i % 12" in places(run("i % 12"))[0]
    flat = run("i")
    assert not flat.passed
    assert any(" b" in fault.message for fault in flat.faults), flat
