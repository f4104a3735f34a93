"""The ncnn model, on its own and against the real ncnn wheel."""

import itertools
import platform
import runpy
import subprocess
import sys

import numpy as np
import pytest

import refimpl
from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_float
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32
from refimpl.models import MODELS, Setting
from refimpl.models.builtins import BUILTINS
from refimpl.models.ncnn import OP_TYPES, blob_layout
from refimpl.ops import get_op, rounded
from support import ROOT, assert_same_bits, missing, need_module, run_op, shared

EXAMPLE = ROOT / "examples/ncnn_unaryop.py"
EVERY_F16 = as_float(np.arange(1 << 16, dtype=np.uint16))
SPREAD = np.random.default_rng(0).uniform([-10, -1], [10, 1], (2000, 2)).astype(np.float32).ravel()
NO_BUILT_IN = (*OP_TYPES[:7], "reciprocal", "round_even", "trunc")
COMPOSED = ("expm1", "sinh", "asinh", "cosh", "acosh", "atanh", "log1p")


def model(name, x, compute=None, **setting):
    return run_op(MODELS["ncnn"], get_op(name), [x], Setting(**setting), compute)


@pytest.fixture(scope="module")
def ncnn():
    return need_module("ncnn")


@pytest.fixture(scope="module")
def unary_op(ncnn):
    return runpy.run_path(str(EXAMPLE))["unary_op"]


@pytest.fixture(scope="module")
def shader(ncnn, unary_op):
    """Today's shader on lavapipe, stored in x's type."""
    if ncnn.get_gpu_count() == 0 or "llvmpipe" not in ncnn.get_gpu_info().device_name():
        missing("ncnn's Vulkan device is not lavapipe")

    def run(name, x, compute=None):
        half = x.dtype == F16.dtype
        options = {"fp16_storage": half, "fp16_arithmetic": half and compute is None}
        with np.errstate(all="ignore"):
            return unary_op(name, x.astype(np.float32), vulkan=True, **options).astype(x.dtype)

    return run


def test_rsqrt_rounds_twice():
    once = rounded(get_op("rsqrt"), [EVERY_F16])
    differs = (model("rsqrt", EVERY_F16) != once) & ~np.isnan(once)
    assert differs.sum() == 8402  # as on lavapipe
    assert_same_bits(model("rsqrt", EVERY_F16, compute=F32), once)


def test_the_2019_shader_as_recorded_on_lavapipe():
    data = np.load(shared("data/devices/lavapipe-vulkan.npz"))
    for name in (*OP_TYPES[:7], "reciprocal"):
        assert_same_bits(model(name, as_float(data["x"])), as_float(data[name]), any_nan=True)


def test_built_ins_are_chosen_and_reach_the_composed_ops():
    libclc_exp = run_op(MODELS["libclc"], get_op("exp"), [SPREAD], Setting())
    assert_same_bits(model("exp", SPREAD, builtins="libclc"), libclc_exp)
    assert_same_bits(model("expm1", SPREAD, builtins="libclc"), libclc_exp - 1)
    assert_same_bits(model("expm1", SPREAD), rounded(get_op("exp"), [SPREAD]) - 1)
    for name in OP_TYPES:
        values = [model(name, SPREAD, builtins=source) for source in ("exact", "libclc")]
        np.testing.assert_allclose(*values, rtol=1e-5, atol=1e-6)
        assert MODELS["ncnn"].borrows_builtins(get_op(name)) or name in NO_BUILT_IN


@pytest.mark.parametrize(("fmt", "compute"), [(BF16, F32), (F32, F16)])
def test_types_that_the_shader_lacks_are_refused(fmt, compute):
    with pytest.raises(InputError, match="f16 as f16 or f32"):
        model("abs", np.ones(1, fmt.dtype), compute=compute)


def test_a_blob_is_in_place_with_aligned_channels():
    layout = blob_layout(5, 3, 3, "f32")
    assert (layout.shape, layout.strides, layout.size) == ((3, 3, 5), (16, 5, 1), 48)
    assert (layout.in_place, layout.padding) == (True, "keep")
    assert np.flatnonzero(layout.is_padding(np.arange(48))).tolist() == [15, 31, 47]
    with pytest.raises(InputError, match="1 or 4, not 8"):
        blob_layout(5, 3, 3, F32, elempack=8)
    with pytest.raises(InputError, match="from 1 up, not 0"):
        blob_layout(5, 0, 3, F32)


@pytest.mark.parametrize("elempack", [1, 4])
@pytest.mark.parametrize("fmt", [F16, F32])
def test_sizes_agree_with_mat(ncnn, fmt, elempack):
    for w, h, c in itertools.product(range(1, 10), (1, 2, 3), (1, 3)):
        mat = ncnn.Mat(w, h, c, elemsize=fmt.size * elempack, elempack=elempack)
        layout = blob_layout(w, h, c, fmt, elempack=elempack)
        assert (layout.strides[0], layout.size) == (mat.cstep * elempack, mat.total() * elempack)


@pytest.mark.parametrize("elempack", [1, 4])
def test_elements_lie_where_mat_puts_them(ncnn, elempack):
    tensor = np.arange(8 * 3 * 5, dtype=np.float32).reshape(8, 3, 5)
    mat = ncnn.convert_packing(ncnn.Mat(tensor).clone(), elempack)
    # Repacking there and back leaves a Mat that ncnn has laid out itself.
    mat = ncnn.convert_packing(ncnn.convert_packing(mat, 5 - elempack), elempack)
    layout = blob_layout(5, 3, 8 // elempack, F32, elempack=elempack)
    elements = layout.view(np.float32([mat[i] for i in range(layout.size)]))
    if elempack == 4:
        elements = np.moveaxis(elements, -1, 1).reshape(tensor.shape)
    assert_same_bits(elements, tensor)


@pytest.mark.parametrize("name", NO_BUILT_IN + COMPOSED)
def test_given_the_drivers_built_ins_the_bits_are_the_real_shaders(shader, monkeypatch, name):
    monkeypatch.setitem(BUILTINS, "exact", lambda op, _, x: shader(op, x))
    unfused = Arithmetic(mad="unfused")
    for x in (SPREAD, EVERY_F16):
        assert_same_bits(model(name, x, arithmetic=unfused), shader(name, x), any_nan=True)
    stored_only = model(name, EVERY_F16, arithmetic=unfused, compute=F32)
    assert_same_bits(stored_only, shader(name, EVERY_F16, F32), any_nan=True)


def test_log10_is_within_rounding_of_the_real_shaders(shader, monkeypatch):
    monkeypatch.setitem(BUILTINS, "exact", lambda op, _, x: shader(op, x))
    x = np.abs(SPREAD)
    np.testing.assert_array_max_ulp(model("log10", x), shader("log10", x), 2)


def test_op_numbers_are_the_wheels(unary_op):
    x = np.float32([0.3, 0.6, -0.7, 1.5, 2.5, -1.6, 3.7, 0.9])
    for name in OP_TYPES:
        true = rounded(get_op(name), [x])
        defined = ~np.isnan(true)
        np.testing.assert_allclose(unary_op(name, x)[defined], true[defined], rtol=1e-3)


@pytest.fixture(scope="module")
def x86_layer(unary_op):
    if platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("these are faults of ncnn's x86 layer")
    return unary_op


@pytest.mark.parametrize(
    ("name", "faulty"),
    [
        ("rsqrt", [0.0, np.inf, 1e-40]),
        ("reciprocal", [0.0, np.inf, 1e-40]),
        ("exp", [np.nan, 100, np.inf, -100]),
        ("log", [np.nan, 1e-40, np.inf, 0.0]),
        ("log10", [np.nan, 1e-40, np.inf, 0.0]),
        ("sin", [1e10, 3e38]),
        ("cos", [1e10, 3e38]),
        ("tan", [1e10, 3e38]),
        ("atan", [np.inf, -np.inf]),
        ("tanh", [np.nan, 0.0, 1e-10]),
        ("expm1", [np.nan, 100, np.inf]),
        ("sinh", [np.nan, 100, -np.inf]),
        ("cosh", [np.nan, 100, np.inf]),
        ("asinh", [np.nan, np.inf, 1e-10]),
        ("acosh", [np.nan, 0.5, np.inf]),
        ("atanh", [np.nan, 1]),
        ("log1p", [np.nan, np.inf, -1]),
    ],
)
def test_the_report_finds_the_faults_of_the_cpu_layer(x86_layer, name, faulty):
    """Which inputs go wrong depends on the processor's vector code, so float64 says which did."""
    truth = {"rsqrt": lambda x: 1 / np.sqrt(x)}.get(name) or getattr(np, name)
    verdicts = []
    for value in faulty:
        x = np.full(16, value, np.float32)
        y = x86_layer(name, x)
        with np.errstate(all="ignore"):
            wanted = truth(x.astype(np.float64)).astype(np.float32)
            wrong = ~np.isclose(y, wanted, rtol=1e-6, atol=0, equal_nan=True)
        assert refimpl.compare(name, x, y, rule="ulp:4").failed == wrong.sum(), value
        verdicts.append(wrong.all())
    # Not every processor's code refines an estimate, which is what spoils these two.
    assert any(verdicts) or name in ("rsqrt", "reciprocal")


def test_the_report_passes_the_cpu_layer_where_it_is_right(x86_layer):
    for name in ("abs", "floor", "square", "exp", "sin"):
        assert refimpl.compare(name, SPREAD, x86_layer(name, SPREAD), rule="ulp:4").passed


def test_exp_of_nan_is_zero_in_vector_lanes(x86_layer):
    x = np.full(19, np.nan, np.float32)
    y = x86_layer("exp", x)
    report = refimpl.compare("exp", x, y, rule="ulp:4")
    assert not y[:16].any()
    # The tail is the C library's, except with AVX-512, where it is a masked vector.
    assert (report.checked, report.failed) == (19, 16 + np.count_nonzero(~np.isnan(y[16:])))


def test_the_example_runs(x86_layer):
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True)
    assert "PASS floor" in done.stdout
    assert "FAIL exp" in done.stdout
    assert "0x7fc00000" in done.stdout
