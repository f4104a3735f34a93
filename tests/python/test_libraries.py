"""Each array library's own ops, as a device."""

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import DeviceError, InputError, Layout
from refimpl.ops.catalogue import CATALOGUE
from support import need_module

F = np.float32
# Ties, both signs and both sides of each bend, so that no op agrees with another on them all.
A = F([-3.5, -2.5, -0.75, 0.5, 0.3, 1.5, 2.75, np.nan])
B = F([2, -2.5, 0.4, -3, 1.25, 0.25, np.nan, 1])
PARAMS = {"clamp": {"lo": -1, "hi": 2}, "elu": {"alpha": 0.5}, "leaky_relu": {"alpha": 0.2}}
OPS_OF = {"numpy": 52, "torch": 67, "jax": 69, "onnxruntime": 52}


@pytest.fixture(params=OPS_OF)
def library(request):
    need_module(request.param)
    return request.param


def test_every_op_is_the_librarys_function_of_that_meaning(library):
    wrong, ran = [], 0
    for name, op in CATALOGUE.items():
        if op.is_conversion:
            continue
        # NumPy, JAX and ONNX have sign(NaN) = NaN.
        inputs = (A, B, A)[: op.arity] if name != "sign" else (A[:-1],)
        chosen = {"params": PARAMS.get(name), "rule": "ulp:8,abs:1e-6"}
        try:
            report = refimpl.run(name, device=library, inputs=inputs, **chosen)
        except InputError as error:
            assert f"{library} has no {name};" in str(error)
        else:
            ran, wrong = ran + 1, wrong + [name] * (not report.passed)
    assert (ran, wrong) == (OPS_OF[library], [])


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "params"),
    [("f32", "bf16", {}), ("f8e5m2", "f32", {}), ("f32", "i8", {"rounding": "rtz"})],
)
def test_casts(library, dtype, out_dtype, params):
    chosen = {"dtype": dtype, "out_dtype": out_dtype, "params": params}
    assert refimpl.run("cast", device=library, inputs=A.tolist(), **chosen).passed


def test_torchs_cast_to_f8e4m3_is_taken_as_saturating_or_not_as_it_is():
    torch = need_module("torch")
    saturates = torch.tensor(500.0).to(torch.float8_e4m3fn).item() == 448
    chosen = {"device": "torch", "out_dtype": "f8e4m3", "count": 200}
    assert refimpl.run("cast", params={"saturate": saturates}, **chosen).passed
    with pytest.raises(InputError, match="give --param saturate="):
        refimpl.run("cast", params={"saturate": not saturates}, **chosen)


def test_a_cast_that_the_library_rounds_otherwise_is_refused(library):
    with pytest.raises(InputError, match="give --param rounding=rtz"):
        refimpl.run("cast", device=library, out_dtype="i8")


@pytest.mark.parametrize("library", ["torch", "onnxruntime"], indirect=True)
def test_quantizing(library):
    chosen = {"device": library, "params": {"scale": 0.5, "zero_point": 4}}
    assert refimpl.run("quantize", out_dtype="i8", inputs=A * 30, **chosen).passed
    assert refimpl.run("dequantize", inputs=np.int8([-128, 0, 127]), **chosen).passed


def test_f64_stays_f64_and_strides_are_kept(library):
    report = refimpl.run("sqrt", device=library, dtype="f64", rule="ulp:1", inputs=[2.0, 1e300])
    assert report.passed
    if library != "jax":
        layout = Layout([3, 2], strides=[1, 5], offset=2)
        assert refimpl.run("neg", device=library, layout=layout).passed
    assert refimpl.run("sub", device=library, inputs=(A.reshape(-1, 1), B[:3])).passed


def test_a_survey_fails_no_legal_result_and_skips_what_the_library_lacks():
    ending = cli("run", "all", "--device", "numpy", "--dtype", "float16", "--count", "40")
    assert ending.code == 0
    assert "51 of 51 passed" in ending.out and "numpy has no gelu" in ending.out


SIGNALLING, QUIET = np.uint32([0x7F800001, 0x7FC00000]).view(F).reshape(2, 1)


@pytest.mark.parametrize(
    ("op", "inputs", "excused"),
    [
        ("fmin", (SIGNALLING, F([1])), True),
        ("fmin", (QUIET, F([1])), False),
        ("pow", (F([1]), SIGNALLING), True),
        ("sign", (QUIET,), True),
        ("softsign", (F([np.inf]),), True),
        ("softsign", (F([3]),), False),
        ("sigmoid", (F([np.inf]),), False),
    ],
)
def test_a_nan_is_unjudged_only_where_libraries_may_return_one(op, inputs, excused):
    chosen = {"device": "numpy", "inputs": inputs, "kernel": lambda x, *_: x * F(np.nan)}
    report = refimpl.run(op, **chosen)
    assert (report.unjudged, report.failed) == (excused, not excused)
    assert any("Libraries differ" in note for note in report.notes) == excused
    assert refimpl.run(op, rule="ulp:4", **chosen).failed


def test_only_jax_may_flush():
    need_module("jax")
    tiny = (F([1e-45, -1e-40]), F([1e-40, -1e-45]))
    for op in ("add", "fmin", "fmax", "less"):
        assert refimpl.run(op, device="jax", inputs=tiny).passed
    assert refimpl.run("add", device="numpy", inputs=tiny, kernel=lambda a, b: a * 0).failed
    assert refimpl.run("exp", device="jax", inputs=tiny[0], kernel=lambda x: x).failed


def test_torchs_sinh_overflows_early_in_its_vector_body():
    torch = need_module("torch")
    overflows = bool(torch.sinh(torch.full((64,), 89.0)).isinf().all())
    report = refimpl.run("sinh", device="torch")
    assert bool(report.failed) == overflows
    assert any("in the vector body, but" in note for note in report.notes) == overflows


def test_jaxs_exp2_in_bf16_is_an_exp():
    jax = need_module("jax")
    is_off = float(jax.numpy.exp2(jax.numpy.bfloat16(10))) == 1000
    ending = cli("run", "exp2", "--device", "jax", "--dtype", "bfloat16")
    assert ending.code == is_off and "computed as" not in ending.out
    assert ("exp2 as exp(x * log(2))" in ending.out) == is_off


def test_a_tanh_above_one_fails_by_default():
    report = refimpl.run("tanh", device="numpy", kernel=lambda x: np.tanh(x) * F(1.0000001))
    assert {name: each.passed for name, each in report.rules.items()} == {
        "inference": True,
        "in-range": False,
    }


def test_an_onnx_model_of_a_fixed_shape(tmp_path):
    need_module("onnxruntime")
    helper = need_module("onnx").helper
    ends = ([helper.make_tensor_value_info(name, 1, [2, 3])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", "x", "y")], "relu", *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    (path := tmp_path / "relu.onnx").write_bytes(model.SerializeToString())
    chosen = {"device": "onnxruntime", "kernel": path, "inputs": A[:-1].tolist()}
    assert refimpl.run("relu", **chosen).passed
    assert refimpl.run("abs", **chosen).failed == 3
    with pytest.raises(InputError, match=r"takes tensor\(float\) .* takes tensor\(float16\)"):
        refimpl.run("relu", dtype="f16", **chosen)
    path.write_text("no model")
    with pytest.raises(InputError, match="cannot load"):
        refimpl.run("relu", **chosen)


def test_an_onnx_attribute_is_not_blamed_for_being_an_f32():
    need_module("onnxruntime")
    with pytest.raises(InputError, match="its alpha is an f32"):
        refimpl.run("gelu_quick", device="onnxruntime", dtype="f64")


def test_a_device_that_the_library_lacks(library):
    with pytest.raises(DeviceError, match="abacus") as caught:
        refimpl.run("exp", device=f"{library}:abacus")
    assert caught.value.kind == "missing"
