"""Models and traces of calls with several operands, parameters and an output type."""

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import Arithmetic, InputError
from refimpl.formats import F8E4M3, F32
from refimpl.models import MODELS, Setting, get_model
from refimpl.models.builtins import BUILTINS
from refimpl.ops import Call, Op, get_op
from support import assert_same_bits, need_programs

X = np.linspace(-4, 4, 101, dtype=np.float32)


def leaky(fp, x, alpha):
    return fp.select(fp.gt(x, 0.0), x, fp.mul(x, alpha))


def quantize(fp, x, *, scale, zero_point):
    return fp.to_int(fp.add(fp.round_even(fp.div(x, scale)), zero_point), np.uint8)


@pytest.mark.parametrize(
    ("op", "function", "options"),
    [
        ("fma", lambda fp, a, b, c: fp.fma(a, b, c), {}),
        ("fma", lambda fp, a, b, c: fp.fma(a, b, c), {"dtype": "f8e4m3"}),
        ("add", lambda fp, a, b: fp.add(a, b), {"dtype": "f8e5m2", "compute": "f32"}),
        ("add", lambda fp, a, b: a + b, {"dtype": "i8"}),
        ("leaky_relu", leaky, {}),
        ("leaky_relu", leaky, {"params": {"alpha": 0.3}}),
        ("leaky_relu", lambda fp, x: leaky(fp, x, 0.01), {}),
        ("leaky_relu", lambda fp, x, **params: leaky(fp, x, **params), {"dtype": "f16"}),
        (
            "x * k",
            lambda fp, x, k=1: fp.mul(x, k),
            {"params": {"k": 3}, "dtype": "f16", "compute": "f32"},
        ),
        ("quantize", quantize, {"out_dtype": "u8", "params": {"scale": 0.1, "zero_point": 7}}),
        (
            "cast",
            lambda fp, x, rounding: fp.convert(x, "f8e4m3", rounding),
            {"out_dtype": "f8e4m3", "params": {"rounding": "rtz"}},
        ),
        (
            "dequantize",
            lambda fp, x, scale: fp.mul(fp.from_int(x, "f32"), scale),
            {"dtype": "i8", "params": {"scale": 0.1, "zero_point": 0}},
        ),
        ("floor", lambda fp, x: fp.floor(x), {"out_dtype": "i16"}),
        ("floor", lambda fp, x: fp.to_int(x, np.int16, "rtn"), {"out_dtype": "i16"}),
        ("less", lambda fp, a, b: fp.lt(a, b), {"out_dtype": "f32"}),
    ],
)
def test_a_right_function_gives_the_exact_bits(op, function, options):
    vectors = refimpl.generate(op, model=function, count=500, **options)
    report = refimpl.compare(op, vectors.inputs, vectors.expected, rule="bits", **options)
    assert report.passed
    assert report.checked > 100


def test_a_traced_function_gets_each_calls_own_parameters():
    for alpha in (0.5, 0.25):
        call = Call(get_op("leaky_relu"), F32, params={"alpha": alpha})
        assert get_model(leaky).code(call, Setting()) is not None
        y = refimpl.evaluate("leaky_relu", X, model=leaky, params={"alpha": alpha})
        assert_same_bits(y, np.where(X > 0, X, X * np.float32(alpha)))


@pytest.mark.parametrize(
    ("op", "function", "options", "cause"),
    [
        ("elu", lambda fp, x, beta: x, {}, r"take \(fp, x\) to compute elu, and may take alpha"),
        ("cast", lambda fp, x: x, {"out_dtype": "f16"}, "returned float32, but f16 is needed"),
        ("exp", lambda fp, x: x > 0, {"out_dtype": "i8"}, "but f32 or i8 is needed"),
    ],
)
def test_a_function_that_does_not_fit_the_call(op, function, options, cause):
    with pytest.raises(InputError, match=cause):
        refimpl.evaluate(op, X, model=function, **options)


def test_a_model_has_only_the_catalogues_op_of_a_name():
    with pytest.raises(InputError, match="no tanh of the user's own"):
        MODELS["libclc"].require(Call(Op(name="tanh", is_users=True), F32))
    with pytest.raises(InputError, match=r"no tanh\(x\)"):
        refimpl.evaluate("tanh(x)", X, model="libclc")


def test_a_models_result_is_stored_in_the_output_type():
    wide = refimpl.evaluate("tanh", X, model="libclc")
    y = refimpl.evaluate("tanh", X, model="libclc", out_dtype="f8e4m3")
    assert_same_bits(y, wide.astype(F8E4M3.dtype))
    y = refimpl.evaluate("less", X, 0, model="nnacl", out_dtype="f16")
    assert_same_bits(y, (X < 0).astype(np.float16))


def test_fp8_may_be_dequantized_in_f32():
    options = {"dtype": "f8e4m3", "params": {"scale": 0.1, "zero_point": 0}}
    y = refimpl.evaluate("dequantize", [1, 448], compute="f32", **options)
    assert_same_bits(y, np.float32([1, 448]) * np.float32(0.1))


@pytest.mark.parametrize(("name", "operands", "result"), [("pow", (2, 3), 8), ("cbrt", (27,), 3)])
def test_libclcs_built_ins_leave_later_ops_exact(name, operands, result):
    assert BUILTINS["libclc"](name, Arithmetic(), *np.float32(operands)[:, None]) == result


@pytest.mark.parametrize(
    ("op", "values", "options", "result", "event"),
    [
        ("fma", (1e30, 1e30, 1), {}, np.inf, "overflow"),
        ("fma", (3, 5, -15), {}, 0, "cancellation"),
        ("x / 2.5", (5,), {}, 2, None),
        ("1.e1 * x / 2.e1", (5,), {}, 2.5, None),
        ("1 / x", (0,), {}, np.inf, "division-by-zero"),
        ("exp(k * x)", (50,), {"params": {"k": 3}}, np.inf, "overflow"),
        ("cast", (500,), {"out_dtype": "f8e4m3"}, np.nan, "overflow"),
        ("cast", ("inf",), {"out_dtype": "f8e4m3"}, np.nan, "overflow"),
        ("log", (-1,), {"dtype": "f8e4m3"}, np.nan, "invalid"),
        ("add", ("100", "100"), {"dtype": "i8"}, -56, None),
        (
            "square",
            (32,),
            {"dtype": "f8e4m3", "model": lambda fp, x: fp.mul(x, x)},
            np.nan,
            "overflow",
        ),
        ("leaky_relu", (-2,), {"model": leaky, "params": {"alpha": 0.25}}, -0.5, None),
        ("exp", (12,), {"model": "libclc", "out_dtype": "f16"}, np.inf, "overflow"),
    ],
)
def test_a_trace_of_a_model(op, values, options, result, event):
    trace = refimpl.trace(op, *values, **options)
    np.testing.assert_equal(float(trace.result), result)
    assert trace.steps[-1].result.tobytes() == trace.result.tobytes()
    assert (trace.first and trace.first.event) == event


def test_a_trace_names_the_parameters_and_a_result_that_is_left_open():
    ending = cli("trace", "cast", "nan", "--out-dtype", "i8", "--param", "rounding=rtz", "--json")
    assert ending.json["subject"].startswith("cast(rounding=rtz")
    assert "unjudged" in ending.json["notes"][0]
    assert "three values" in cli("trace", "fma", "1,2").err


def test_a_trace_of_a_kernel(tmp_path):
    need_programs("clang-15")
    trace = refimpl.trace("fma", 2, 3, 4, expr="a * b + c", arithmetic=Arithmetic(mad="unfused"))
    assert [(step.name, step.result) for step in trace.steps] == [("mul", 6), ("add", 10)]
    assert refimpl.trace("x * k", 3, params={"k": 0.5}, expr="x * k").result == 1.5
    (tmp_path / "q.cl").write_text("""kernel void q(global const float *x, global char *y)
        { y[get_global_id(0)] = convert_char_sat_rte(x[get_global_id(0)] * 2); }""")
    assert refimpl.trace(tmp_path / "q.cl", 2.3, out_dtype="i8").result == 5
