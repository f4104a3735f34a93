"""Other people's kernels, interpreted, against their real outputs and the hand-written models."""

import pickle

import numpy as np
import pytest

from interpreting import need_compiler, need_libclc, run
from refimpl.api.load_kernel import load_kernel
from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_float, as_uint
from refimpl.formats import F32
from refimpl.models import MODELS, Setting
from refimpl.models.ncnn import OP_TYPES, blob_layout
from refimpl.ops import get_op
from refimpl.vectors.inputs import default_inputs
from support import assert_same_bits, run_op, shared

HEADERS = {
    "clc/clc.h": "#define _CLC_OVERLOAD __attribute__((overloadable))\n#define _CLC_DEF\n",
    "lib/math/math.h": """
        #define EXSIGNBIT_SP32 0x7fffffff
        #define SIGNBIT_DP64 0x8000000000000000L
        #define PINFBITPATT_DP64 0x7ff0000000000000L
        #define MATH_DIVIDE(a, b) ((a) / (b))
    """,
    "lib/clcmacro.h": "#define _CLC_UNARY_VECTORIZE(...)\n",
}
COEFFICIENTS = {"f32": "0.28192806108402678e0F", "f64": "0.274030424656179760118928e0"}


@pytest.fixture
def headers(tmp_path):
    need_compiler(".cl")
    for name, text in HEADERS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return [tmp_path, tmp_path / "lib/math"]


def samples(dtype):
    return as_float(np.load(shared(f"data/libclc/{dtype}.npz"))["x"])


@pytest.mark.parametrize(
    "name", ["tanh", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan"]
)
def test_libclc_as_spirv_gives_the_bits_of_real_libclc(name):
    data = np.load(shared("data/libclc/f32.npz"))
    function = load_kernel(need_libclc(), entry=f"_Z{len(name)}{name}f")
    for mad in ("unfused", "fused"):
        actual = function(samples("f32"), arithmetic=Arithmetic(mad=mad))
        assert_same_bits(actual, as_float(data[f"{name}.{mad}"]), any_nan=True)


def test_a_library_stands_as_a_model_for_each_op_that_it_exports():
    library, x = load_kernel(need_libclc()), np.linspace(-3, 3, 1001, dtype=np.float32)
    for op in map(get_op, ("tanh", "sin")):
        expected = run_op(MODELS["libclc"], op, [x], Setting())
        assert_same_bits(run_op(library, op, [x], Setting()), expected)


def test_exports_may_take_vectors_and_several_operands():
    x = np.linspace(0.5, 4, 21, dtype=np.float32).reshape(3, 7)
    scalar, vector = (load_kernel(need_libclc(), entry=e) for e in ("_Z4tanhf", "_Z4tanhDv4_f"))
    assert_same_bits(vector(x), scalar(x))
    power = pickle.loads(pickle.dumps(load_kernel(need_libclc(), entry="_Z3powff")))
    np.testing.assert_allclose(power(x, x), x.astype(float) ** x, rtol=2e-7)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_tanh_source_gives_the_models_bits(headers, dtype):
    kernel = load_kernel(shared("upstream/tanh.cl"), entry="tanh", includes=headers)
    x = np.concatenate([samples(dtype), np.linspace(-2, 2, 20_001).astype(samples(dtype).dtype)])
    results = []
    for mad in ("fused", "unfused"):
        setting = Setting(Arithmetic(mad=mad), "libclc")
        results.append(run_op(kernel, get_op("tanh"), [x], setting))
        assert_same_bits(results[-1], run_op(MODELS["libclc"], get_op("tanh"), [x], setting))
    assert (as_uint(results[0]) != as_uint(results[1])).any()


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_the_files_own_tanh_runs_and_not_the_built_in(headers, tmp_path, dtype):
    """Even through a kernel that calls it, which llvm-spirv turns into a call to the built-in."""
    type = {"f32": "float", "f64": "double"}[dtype]
    source = shared("upstream/tanh.cl").read_text()
    source += f"""__kernel void k(__global const {type} *x, __global {type} *y)
        {{ y[get_global_id(0)] = tanh(x[get_global_id(0)]); }}"""
    x = np.linspace(0.1, 2, 96).astype(samples(dtype).dtype)
    expected = run_op(MODELS["libclc"], get_op("tanh"), [x], Setting())
    path = tmp_path / "tanh.cl"
    path.write_text(source)
    assert_same_bits(load_kernel(path, includes=headers)(x, builtins="libclc"), expected)
    path.write_text(source.replace(COEFFICIENTS[dtype], "0.25" + "f" * (dtype == "f32")))
    changed = load_kernel(path, includes=headers)(x, builtins="libclc") != expected
    assert np.array_equal(changed, x < 0.899)


@pytest.mark.parametrize("op", [get_op(name) for name in OP_TYPES[:16]], ids=repr)
def test_unaryop_gives_the_ncnn_models_bits_and_padding(op):
    need_compiler(".comp")
    layout = blob_layout(7, 5, 29, F32)
    (values,) = default_inputs(op, F32, count=layout.count)
    buffer = layout.embed(values, F32)
    assert layout.size > layout.count
    for setting in (Setting(), Setting(Arithmetic(mad="unfused", subnormals="flush"), "libclc")):
        expected = buffer.copy()
        layout.view(expected)[...] = run_op(MODELS["ncnn"], op, [layout.view(buffer)], setting)
        outcome = run(
            shared("upstream/unaryop.comp"),
            buffer,
            op=op.name,
            layout=layout,
            interface="ncnn",
            setting=setting,
        )
        assert outcome.faults == ()
        assert_same_bits(outcome.output, expected)


def test_unaryop_stands_as_a_model():
    need_compiler(".comp")
    shader = load_kernel(shared("upstream/unaryop.comp"), interface="ncnn")
    x = np.linspace(0.1, 9, 77, dtype=np.float32)
    for op in map(get_op, ("rsqrt", "exp")):
        expected = run_op(MODELS["ncnn"], op, [x], Setting())
        assert_same_bits(run_op(shader, op, [x], Setting()), expected)
    assert shader.borrows_builtins(get_op("exp"))
    assert not shader.borrows_builtins(get_op("square"))


def test_unaryop_with_an_unknown_op_type_stores_an_undefined_value():
    need_compiler(".comp")
    layout, path = blob_layout(5, 3, 3, F32), shared("upstream/unaryop.comp")
    buffer = np.ones(layout.size, np.float32)
    (fault,) = run(path, buffer, layout=layout, interface="ncnn", spec=((0, "16"),)).faults
    assert (fault.kind, fault.count, fault.invocation) == ("uninitialised", 45, 0)
    assert "= res;" in path.read_text().splitlines()[fault.line - 1]
