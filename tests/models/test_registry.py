"""What holds for every model, and the small ones: exact, nnacl and a user's function."""

import ctypes
import pickle
import subprocess
from functools import partial

import gmpy2
import numpy as np
import pytest

import refimpl
from refimpl.arithmetic import BLOCK, Arithmetic, Observed
from refimpl.bits import as_float
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, F64, FLOATS, I32
from refimpl.models import MODELS, Setting, get_model, resolve_op
from refimpl.models.builtins import BUILTINS
from refimpl.models.nnacl import UPSTREAM_NAMES
from refimpl.ops import Call, get_op
from support import assert_same_bits, need_programs, run_op, shared

FLUSH = Setting(Arithmetic(subnormals="flush"))


def run(model, name, *inputs, setting=None):
    return run_op(get_model(model), get_op(name), inputs, setting or Setting())


@pytest.mark.parametrize(
    "fp",
    [Arithmetic(), Arithmetic(mad="unfused", subnormals="flush", divide="reciprocal")],
    ids=["default", "opposite"],
)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_op_and_type_on_any_bits_observed_and_pickled(model, fp):
    rng, copy = np.random.default_rng(0), pickle.loads(pickle.dumps(model))
    for name, types in model.supported().items():
        op = get_op(name)
        if op.is_conversion or any(each.default is None for each in op.params):
            continue  # test_calls.py has those that need more than a type
        for fmt in types:
            bits = rng.integers(0, 1 << fmt.width, (op.arity, 9, 35), fmt.uint)
            if fmt.is_float:
                bits[:, 0, :5] = 0, 1, fmt.fraction_mask + 1, fmt.overflow_bits, fmt.nan_bits
            bits.flags.writeable = False
            inputs = list(fmt.from_bits(bits))
            y = run_op(model, op, inputs, Setting(fp))
            assert (y.shape, y.dtype) == ((9, 35), Call(op, fmt).output.dtype)
            assert_same_bits(run_op(copy, op, inputs, Setting(Observed(fp, lambda _: None))), y)
            assert np.isfinite(model.thresholds(Call(op, fmt))).all()


@pytest.mark.parametrize(
    ("model", "name", "x", "cause"),
    [
        ("libcl", "tanh", np.ones(1, "f4"), "Did you mean 'libclc'"),
        (None, "tanh", np.ones(1, "f4"), "unknown model None"),
        ("libclc", "erf", np.ones(1, "f4"), "it has tanh, exp"),
        ("libclc", "sin", np.ones(1, "f8"), "in f32, not in f64"),
        ("ncnn", "exp", np.ones(1, "f8"), "in f16, f32, not in f64"),
        ("acl-neon", "tanh", np.ones(1, "f4"), "it has rsqrt, exp"),
        ("nnacl", "exp", np.ones(1, "f4"), "it has equal, not_equal"),
        ("exact", "exp", np.ones(1, "i4"), "not defined on i32"),
        ("exact", "less", np.ones(1, "f4"), "takes two inputs"),
    ],
)
def test_what_a_model_lacks_is_refused_with_what_it_has(model, name, x, cause):
    with pytest.raises(InputError, match=cause):
        refimpl.evaluate(name, x, model=get_model(model))


@pytest.mark.parametrize(
    ("text", "model", "name", "fmt"),
    [
        ("tanh", "exact", "tanh", None),
        ("6", "ncnn", "rsqrt", None),
        (27, "exact", "log1p", None),
        ("6", "acl-neon", "round_even", None),
        ("RECIPROCAL", "ncnn", "reciprocal", None),
        ("LEAKY_RELU", "exact", "leaky_relu", None),
        ("ATAN2", "exact", "atan2", None),
        ("ROUND", "ncnn", "round_even", None),
        ("round", "acl-cl", "round_even", None),
        ("ElementGreaterEqualInt32", "nnacl", "greater_equal", I32),
        ("ElementOptNotEqualFp32", "exact", "not_equal", F32),
    ],
)
def test_upstream_names(text, model, name, fmt):
    assert resolve_op(text, MODELS[model]) == (get_op(name), fmt)


@pytest.mark.parametrize(
    ("text", "model", "cause"),
    [
        ("28", "ncnn", "it has 0 abs, 1 neg"),
        ("-1", "ncnn", "no op number -1"),
        ("7", "acl-cl", "it has 0 rsqrt"),
        ("round", "libclc", "round_even or round_away"),
        ("ElementLessFp16", "nnacl", "ElementLessFp32"),
        ("tahn", "exact", "Did you mean 'tanh'"),
    ],
)
def test_unknown_names(text, model, cause):
    with pytest.raises(InputError, match=cause):
        resolve_op(text, MODELS[model])


@pytest.mark.parametrize("fmt", FLOATS)
@pytest.mark.parametrize("name", ["tanh", "exp", "exp2", "log2"])
def test_exact_is_what_mpfr_gives(name, fmt):
    x = np.random.default_rng(4).uniform(-20, 20, 300).astype(fmt.dtype)
    context = gmpy2.context(
        precision=fmt.precision,
        emin=fmt.emin - fmt.fraction_bits + 1,
        emax=fmt.emax + 1,
        subnormalize=True,
    )
    expected = np.array([float(getattr(context, name)(float(v))) for v in x]).astype(fmt.dtype)
    assert_same_bits(run("exact", name, x), expected, any_nan=True)


@pytest.mark.parametrize("fmt", FLOATS)
def test_exact_flushes_what_is_subnormal_before_rounding(fmt):
    least, tiny = fmt.smallest_normal, fmt.smallest_subnormal
    x = np.array([least, -least, -tiny], fmt.dtype)

    def flushing(name):
        return run("exact", name, x, setting=FLUSH).astype(np.float64)

    assert_same_bits(flushing("tanh"), np.array([0.0, -0.0, -0.0]))  # a hair inside x
    assert_same_bits(flushing("tan"), np.array([least, -least, -0.0]))  # a hair beyond x
    assert_same_bits(flushing("floor"), np.array([0.0, -1.0, -0.0]))
    assert flushing("abs").tolist() == [least, least, tiny]
    assert run("exact", "equal", x, np.zeros_like(x), setting=FLUSH).tolist() == [0, 0, 1]


def test_built_ins_come_from_the_chosen_source():
    x = as_float([[0x41051593]])
    exact, libclc, fp = BUILTINS["exact"], BUILTINS["libclc"], Arithmetic()
    assert libclc("tanh", fp, x) == 1 > exact("tanh", fp, x)
    for fmt in (F16, BF16):
        short = np.linspace(-4, 4, 99).astype(fmt.dtype)
        by_f32 = run("libclc", "exp", short.astype(np.float32)).astype(fmt.dtype)
        assert_same_bits(libclc("exp", fp, short), by_f32)
    with pytest.raises(InputError, match="no f64 sin; they have tanh, exp"):
        libclc("sin", fp, np.ones(1))


def test_nnacl_matches_its_compiled_source(tmp_path):
    need_programs("gcc")
    source = shared("upstream/arithmetic_compare_fp32.c")
    header = tmp_path / source.read_text().split('#include "')[1].split('"')[0]
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text("#include <stdint.h>\n#define NNACL_OK 0\n")
    built = tmp_path / "nnacl.so"
    subprocess.run(
        ["gcc", "-O3", "-shared", "-fPIC", "-I", tmp_path, source, "-o", built], check=True
    )
    values = {
        F32: np.float32([0, -0.0, 1e-45, -1e-45, 1, 1 + 2**-23, np.inf, -np.inf, np.nan]),
        I32: np.int32([0, 1, -1, 2**24, 2**24 + 1, 2**31 - 1, -(2**31)]),
    }
    functions = [name for name in UPSTREAM_NAMES if "Opt" not in name]
    assert len(functions) == 12
    for function in functions:
        op, fmt = resolve_op(function)
        a, b = (grid.ravel() for grid in np.meshgrid(values[fmt], values[fmt]))
        expected = np.full(a.size, 9, np.uint8)
        getattr(ctypes.CDLL(str(built)), function)(a.ctypes, b.ctypes, expected.ctypes, a.size)
        assert_same_bits(run("nnacl", op.name, a, b), expected)


def test_nnacl_takes_a_scalar_on_either_side():
    x, two = np.arange(BLOCK + 6, dtype=np.int32).reshape(2, -1), np.int32([2])
    less = partial(refimpl.evaluate, "less", model="nnacl")
    assert_same_bits(less(x, two), x < 2)
    assert_same_bits(less(two, x), x > 2)
    with pytest.raises(InputError, match=r"shapes \(3,\) and \(2,\)"):
        less(x[0, :3], x[0, :2])
    with pytest.raises(InputError, match="is f32, but i32 is needed"):
        less(two, np.float32([2]))


def clipped(fp, x):
    return fp.select(fp.gt(fp.abs(x), 3.5), fp.copysign(1.0, x), fp.mad(x, 0.1, fp.mul(x, x)))


def test_a_function_stands_as_a_model():
    x = np.linspace(-5, 5, 2 * BLOCK + 2, dtype=np.float32).reshape(2, -1)
    for fp in (Arithmetic(), Arithmetic(mad="unfused")):
        assert_same_bits(run(clipped, "tanh", x, setting=Setting(fp)), clipped(fp, x))
    assert get_model(clipped).name == "python:clipped"
    assert get_model(clipped).thresholds(Call(get_op("tanh"), F64)) == [-3.5, 3.5]
    assert_same_bits(run(lambda fp, a, b: fp.lt(a, b), "less", x, -x), x < 0)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x, r"must take \(fp, x\)"),
        (lambda fp, a, b: a, r"must take \(fp, x\) to compute tanh"),
        (lambda fp, x: None, "not None"),
        (lambda fp, x: x[1:], r"shape \(3,\), not shape \(2,\)"),
        (lambda fp, x: x.astype(float), "returned float64, but f32"),
        (lambda fp, x: x.fill(0), "read-only"),
        (lambda fp, x: fp.tanh(x), "raised AttributeError"),
    ],
)
def test_a_faulty_function_is_named(function, cause):
    x = np.ones(3, np.float32)
    with pytest.raises(InputError, match=cause):
        run(function, "tanh", x)
    assert x.all()
