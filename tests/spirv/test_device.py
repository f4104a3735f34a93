"""The interp device honours a whole job, and a kernel stands wherever a model can."""

import hashlib
import pickle
from contextlib import closing

import numpy as np
import pytest

from interpreting import need_compiler, outputs, run, write
from refimpl.api.load_kernel import load_kernel
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, F64, I32
from refimpl.harness import Job
from refimpl.harness.devices.interp import InterpDevice
from refimpl.harness.kernel_model import kernel_model
from refimpl.layout import Layout
from refimpl.models import MODELS, Setting
from refimpl.ops import Call, get_op
from refimpl.vectors.inputs import default_inputs
from support import ROOT, assert_same_bits, run_op

ACL_LIKE = """
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define neg_op(x) (-(x))
#define TENSOR(t) __global uchar *t, uint t##_stride, uint t##_step, uint t##_offset
inline __global uchar *item(__global uchar *base, uint step, uint offset)
{ return base + offset + get_global_id(0) * step; }
__kernel void elementwise_unary(TENSOR(in), TENSOR(out))
{
    __global uchar *from = item(in, in_step, in_offset), *to = item(out, out_step, out_offset);
#ifdef VEC_SIZE
    int back = SLIDES * max((int)get_global_id(0) * VEC_SIZE - (int)LAST_ACCESSED_X, 0);
    JOIN(vstore, VEC_SIZE)(
        OPERATION(JOIN(vload, VEC_SIZE)(0, (__global DATA_TYPE *)(from - back * in_stride))),
        0, (__global DATA_TYPE *)(to - back * out_stride));
#else
    *(__global DATA_TYPE *)to = OPERATION(*(__global DATA_TYPE *)from);
#endif
}
"""


@pytest.mark.parametrize("language", ["opencl", "glsl"])
@pytest.mark.parametrize(
    ("name", "storage", "compute", "width"),
    [
        ("exp", F32, None, 1),
        ("tanh", F32, None, 3),
        ("sqrt", F64, None, 16),
        ("log", F16, None, 4),
        ("sin", F16, F32, 8),
        ("square", BF16, F32, 2),
        ("abs", I32, None, 4),
        ("less", F32, None, 4),
        ("not_equal", I32, None, 1),
    ],
)
def test_the_harnesss_own_kernels_are_correctly_rounded(language, name, storage, compute, width):
    need_compiler(".cl" if language == "opencl" else ".comp")
    op = get_op(name)
    inputs = default_inputs(op, storage, count=1001)
    job = Job(call=Call(op, storage, compute), width=width)
    with closing(InterpDevice(language).build(job)) as program:
        outcome = program.run(inputs, Layout([1001]))
    assert outcome.faults == ()
    expected = run_op(MODELS["exact"], op, inputs, Setting(), compute)
    assert_same_bits(outcome.output, expected, any_nan=True)


def test_an_expression_on_a_padded_layout():
    need_compiler(".cl")
    layout = Layout([3, 5], strides=[8, 1], offset=2)
    buffer = layout.embed(np.arange(15, dtype=np.float32), F32)
    outcome = run(None, buffer, layout=layout, expr="x * 2 + 1")
    assert layout.view(outcome.output).ravel().tolist() == list(range(1, 31, 2))
    assert np.array_equal(outcome.unwritten, layout.is_padding(np.arange(layout.size)))


def test_a_users_comparison(tmp_path):
    need_compiler(".cl")
    path = tmp_path / "less.cl"
    path.write_text("""__kernel void k(global int *a, global int *b, global uchar *y)
        { size_t i = get_global_id(0); y[i] = a[i] < b[i]; }""")
    a, b = np.int32([1, 5, -3]), np.int32([2, 5, -4])
    assert outputs(path, a, b, op="less").tolist() == [1, 0, 0]
    assert load_kernel(path)(a, b).tolist() == [1, 0, 0]


@pytest.mark.parametrize("row", [3, 7])
def test_the_acl_interface(tmp_path, row):
    need_compiler(".cl")
    path = tmp_path / "acl.cl"
    path.write_text(ACL_LIKE.replace("SLIDES", "1"))
    layout, x = Layout([2, row], strides=[9, 1]), np.arange(1, 2 * row + 1, dtype=np.float32)
    outcome = run(path, layout.embed(x, F32), layout=layout, interface="acl")
    assert outcome.faults == ()
    assert_same_bits(layout.view(outcome.output).ravel(), -x)
    assert np.array_equal(outcome.unwritten, layout.is_padding(np.arange(layout.size)))
    assert_same_bits(load_kernel(path, interface="acl", op="neg")(x), -x)


def test_a_last_vector_that_does_not_slide_back_is_out_of_bounds(tmp_path):
    need_compiler(".cl")
    path = tmp_path / "acl.cl"
    path.write_text(ACL_LIKE.replace("SLIDES", "0"))
    faults = run(path, np.ones(7, np.float32), interface="acl").faults
    assert [(fault.kind, fault.invocation) for fault in faults] == [("out-of-bounds", 1)] * 2


def test_a_kernel_of_the_wrong_type_or_shape_is_refused(tmp_path):
    with pytest.raises(InputError, match="check --dtype"):
        run(write(tmp_path, ".cl", "outputs[i] = x;"), np.zeros(4))
    with pytest.raises(InputError, match="less has 2 inputs and an output"):
        run(write(tmp_path, ".comp", "outputs[i] = x;"), [1.0], [2.0], op="less")


def test_half_storage_under_a_kernel_that_computes_in_f32(tmp_path):
    body = "vstore_half(exp(vload_half(i, inputs)), i, outputs);"
    path = write(tmp_path, ".cl", body, type="half")
    path.write_text(path.read_text().replace("half x = inputs[i];", ""))
    op, setting = get_op("exp"), Setting()
    kernel = kernel_model(Job(call=Call(op, F16, F32), kernel=path))
    x = F16.from_bits(np.arange(1 << 16))
    expected = run_op(MODELS["exact"], op, [x], setting, F32)
    assert_same_bits(run_op(kernel, op, [x], setting, F32), expected, any_nan=True)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_as_a_model_it_sees_each_elements_own_position(tmp_path, suffix):
    body = "for (int k = 0; k < 3; ++k) outputs[3 * i + k] = inputs[3 * i + k] + (i % 7);"
    path = write(tmp_path, suffix, body)
    path.write_text(path.read_text().replace("i >= ", "3 * i >= ").replace("inputs[i]", "0"))
    x = np.arange(70_001 * 3, dtype=np.float32)
    assert_same_bits(load_kernel(path, width=3)(x), x + x // 3 % 7)


def test_a_pickled_kernel_needs_neither_its_file_nor_a_compiler(tmp_path, monkeypatch):
    need_compiler(".comp")
    source, path = (ROOT / "examples/naive_tanh.comp").read_bytes(), tmp_path / "k.glsl"
    path.write_bytes(source)
    kernel, x = load_kernel(path), np.linspace(-3, 3, 70, dtype=np.float32).reshape(7, 10)
    assert kernel.source_sha256 == hashlib.sha256(source).hexdigest()
    expected, pickled = kernel(x), pickle.dumps(kernel)
    path.unlink()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_same_bits(pickle.loads(pickled)(x), expected)
    np.testing.assert_allclose(expected, np.tanh(x), atol=1e-6)
    assert kernel(x[:0]).shape == (0, 10)
