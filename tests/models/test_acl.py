from fractions import Fraction

import numpy as np
import pytest

from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_float, as_uint
from refimpl.errors import InputError
from refimpl.formats import F16, F32, F64, get_format
from refimpl.frontends.python.tracer import traced
from refimpl.literals import round_fraction
from refimpl.models import MODELS, Setting, Span, resolve_op
from refimpl.models.acl import ElementWiseUnary, NEElementwiseUnaryKernel, Window
from refimpl.models.acl.a64 import frsqrte, frsqrts
from refimpl.models.acl.cl import build_defines, vector_starts, work_items
from refimpl.ops import Call
from support import assert_same_bits, run_op, shared

EXP = ElementWiseUnary.EXP


def acl(name, x, model="acl-neon", builtins="exact", **settings):
    op, _ = resolve_op(name, MODELS[model])
    return run_op(MODELS[model], op, [x], Setting(Arithmetic(**settings), builtins))


def test_every_recorded_output_of_the_real_kernels():
    paths = sorted(shared("data/acl").glob("*.npz"))
    assert len(paths) == 29
    not_claimed = []
    for path in paths:
        version, name, type_name, mode = path.stem.split(".")
        fmt, data = get_format(type_name), np.load(path)
        x = fmt.from_bits(data["x"])[:, None] if mode == "tail" else fmt.from_bits(data["x"])
        models = ["acl-neon"] * (version == "acl-2019")
        models += ["acl-neon-2024"] * (version == "acl-2024" or name != "exp" or mode == "tail")
        for model in models:
            op, _ = resolve_op(name, MODELS[model])
            unclaimed = MODELS[model].unclaimed(Call(op, fmt), Span(0, x.size, x.shape[-1]))
            for mad in [mode] if mode.endswith("fused") else ["fused", "unfused"]:
                y = acl(name, x, model, mad=mad).ravel()
                if unclaimed is None or not unclaimed.any():
                    assert_same_bits(y, data["y"])
                else:
                    not_claimed.append(path.stem)
                    assert np.abs(as_uint(y).astype(int) - data["y"]).max() == 1
    assert set(not_claimed) == {f"acl-2019.{name}.f32.tail" for name in ("exp", "log", "sin")}


@pytest.mark.parametrize(
    ("name", "x", "bits"),
    [
        ("exp", 1, 0x402DF854),
        ("exp", 89, 0x7FA8E163),
        ("exp", np.inf, 0x7FFFFFFF),
        ("exp", -87.5, 0x0059657B),
        ("log", 0, 0xC2B00F34),
        ("log", -1, 0x43317218),
        ("sin", 0, 0x80000000),
        ("sin", 1, 0x3F576AA4),
        ("sin", 1e10, 0xFFC00000),
        ("rsqrt", 0, 0xFFC00000),
    ],
)
def test_known_vector_results(name, x, bits):
    assert as_uint(acl(name, np.full(4, x, np.float32))).tolist() == [bits] * 4


def run(instruction, *operands):
    return Setting().run(traced(instruction, *(x.dtype for x in operands)), *operands)


def test_frsqrte_check_values():
    assert as_uint(run(frsqrte, np.float32([1, 2]))).tolist() == [0x3F7F8000, 0x3F348000]


@pytest.mark.parametrize("fmt", [F16, F32])
def test_frsqrts_rounds_once(fmt):
    rng = np.random.default_rng(0)
    a, b = fmt.from_bits(rng.integers(0, fmt.infinity_bits, (2, 1500), fmt.uint))
    a[:500], b[:500] = rng.uniform(1.6, 1.8, (2, 500))
    exact = [(3 - Fraction(float(p)) * Fraction(float(q))) / 2 for p, q in zip(a, b, strict=True)]
    expected = [round_fraction(abs(v), fmt) | fmt.sign_mask * (v < 0) for v in exact]
    assert as_uint(run(frsqrts, a, b)).tolist() == expected
    assert run(frsqrts, *np.array([[0, -np.inf], [np.inf, 0]], fmt.dtype)).tolist() == [
        1.5,
        1.5,
    ]


@pytest.mark.parametrize(("fmt", "lanes"), [(F32, 4), (F16, 8)])
@pytest.mark.parametrize("row", [1, 3, 4, 7, 8, 9, 23, 40003])
def test_each_row_has_its_own_tail_across_blocks(fmt, lanes, row):
    y = acl("rsqrt", np.zeros((1 + 40000 // row, row), fmt.dtype))
    body = row - row % lanes
    assert np.isnan(y[:, :body]).all()
    assert np.isposinf(y[:, body:]).all()


def test_integers_wrap():
    x = np.int32([-(2**31), -5, 0, 7, 2**31 - 1])
    assert acl("neg", x).tolist() == [-(2**31), 5, 0, -7, 1 - 2**31]
    assert acl("abs", x).tolist() == [-(2**31), 5, 0, 7, 2**31 - 1]
    with pytest.raises(InputError, match="i32"):
        acl("exp", x)


def test_validate_accepts():
    validate, x = NEElementwiseUnaryKernel.validate, np.ones((2, 5), np.float32)
    assert all(validate(op, x, np.empty_like(x)) for op in ElementWiseUnary)
    assert validate("round", x.astype(np.float16))
    assert validate(2, x.astype(np.int32), np.empty(0))
    assert validate(EXP, x, x)


@pytest.mark.parametrize(
    ("op", "x", "y", "cause"),
    [
        (7, np.ones(4, "f4"), None, "it has 0 RSQRT, 1 EXP"),
        (EXP, None, None, "must be a NumPy array"),
        (EXP, np.ones(4, "f8"), None, "f16, f32, not in float64"),
        (EXP, np.ones(4, "i4"), None, "f16, f32, not in int32"),
        ("neg", np.ones(4, "u1"), None, "f16, f32, i32, not in uint8"),
        (EXP, np.ones((1,) * 7, "f4"), None, "1 to 6 dimensions"),
        (EXP, np.ones(4, "f4"), np.ones(4, "f2"), "the output is float16"),
        (EXP, np.ones(4, "f4"), np.ones((2, 2), "f4"), "shape (2, 2)"),
        (EXP, np.ones(4, "f4"), np.frombuffer(bytes(16), "f4"), "read-only"),
        (EXP, np.ones((2, 3), "f4"), np.ndarray((2, 3), "f4", bytearray(64), 0, (8, 4)), "overlap"),
        (EXP, (both := np.ones(9, "f4"))[1:], both[:-1], "overlaps the input"),
    ],
)
def test_validate_returns_what_configure_raises(op, x, y, cause):
    status = NEElementwiseUnaryKernel.validate(op, x, y)
    assert not status
    assert cause in status.error
    with pytest.raises(InputError) as caught:
        NEElementwiseUnaryKernel().configure(op, x, y)
    assert str(caught.value) == status.error


@pytest.mark.parametrize("model", ["acl-neon", "acl-neon-2024"])
@pytest.mark.parametrize("threads", [1, 4, 99])
def test_splitting_along_y_changes_nothing(model, threads):
    x = np.random.default_rng(3).uniform(-9, 9, (2, 10, 7)).astype(np.float32)
    kernel = NEElementwiseUnaryKernel(model=model, arithmetic=Arithmetic(mad="unfused"))
    y = kernel.configure(EXP, x)
    assert kernel.window == Window((0, 7), (0, 10), (0, 2))
    windows = kernel.schedule(threads)
    assert len(windows) == min(threads, 10)
    for window in windows:
        kernel.run(window)
    assert_same_bits(y, acl("exp", x, model, mad="unfused"))


def test_splitting_along_x_moves_the_tails():
    kernel = NEElementwiseUnaryKernel()
    y = kernel.configure("rsqrt", np.zeros(10, np.float32))
    for window in kernel.window.split(0, 2):
        kernel.run(window)
    assert np.flatnonzero(np.isinf(y)).tolist() == [4, 9]
    kernel.run()
    assert np.flatnonzero(np.isinf(y)).tolist() == [8, 9]


def test_each_version_splits_its_own_way():
    def cuts(**options):
        return [part[1][:2] for part in Window((0, 3), (0, 10)).split(1, 4, **options)]

    assert cuts() == [(0, 2), (2, 4), (4, 6), (6, 10)]
    assert cuts(spread=True) == [(0, 3), (3, 6), (6, 8), (8, 10)]


def test_nothing_outside_the_window_is_written():
    buffer = np.full((4, 8), 5, ">f4")
    kernel = NEElementwiseUnaryKernel()
    kernel.configure("neg", buffer[:, :6], buffer[:, :6])
    kernel.run(Window((2, 6), (1, 3)))
    kernel.run(Window((0, 6), (0, 4), (1, 1)))
    expected = np.full((4, 8), 5)
    expected[1:3, 2:6] = -5
    assert (buffer == expected).all()


@pytest.mark.parametrize(
    ("dimensions", "cause"),
    [
        ([(0, 7)], "outside the tensor: dimension 0"),
        ([(-1, 3)], "outside the tensor"),
        ([(0, 6), (0, 2), (0, 2)], "outside the tensor: dimension 2"),
        ([(0, 6, 2)], "step 2"),
        ([(4, 2)], "positive steps"),
        ([(0, 2.0)], "whole numbers"),
        ([(0, 1)] * 7, "6 dimensions"),
    ],
)
def test_a_bad_window_is_refused_before_anything_is_written(dimensions, cause):
    kernel = NEElementwiseUnaryKernel()
    y = kernel.configure(EXP, np.ones((2, 6), np.float32))
    with pytest.raises(InputError, match=cause):
        kernel.run(Window(*dimensions))
    assert not y.any()


def test_an_unconfigured_kernel_is_refused():
    with pytest.raises(InputError, match="not configured"):
        NEElementwiseUnaryKernel().run()


def test_the_opencl_round_goes_through_int32():
    x = np.float32([-0.3, 2.5, 3.5, np.nan, 1e20, -np.inf])
    assert_same_bits(acl("round", x, "acl-cl"), np.float32([0, 2, 4, 0, 2**31, -(2**31)]))


def test_the_opencl_kernel_borrows_built_ins():
    x = as_float(np.arange(0x3F000000, 0x41000000, 9973, np.uint32))
    for name in ("exp", "log", "sin", "rsqrt"):
        assert_same_bits(acl(name, x, "acl-cl", "libclc"), acl(name, x, "libclc"))
        assert_same_bits(acl(name, x, "acl-cl"), acl(name, x, "exact"))
        assert MODELS["acl-cl"].borrows_builtins(resolve_op(name)[0])
    assert not MODELS["acl-cl"].borrows_builtins(resolve_op("abs")[0])


def test_the_opencl_launch():
    assert build_defines("abs", F32, 10) == (
        "DATA_TYPE=float",
        "OPERATION=fabs_op",
        "VEC_SIZE=4",
        "LAST_ACCESSED_X=6",
    )
    assert build_defines("log", F16, 7) == ("DATA_TYPE=half", "OPERATION=natural_log_op")
    assert [work_items(F32, row) for row in (3, 4, 5)] == [(3, 1), (1, 4), (2, 4)]
    assert vector_starts(F32, 10).tolist() == [0, 4, 6]
    assert vector_starts(F16, 3).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="it has rsqrt, exp"):
        build_defines("tanh", F32, 4)
    with pytest.raises(InputError, match="f16, f32, not f64"):
        work_items(F64, 4)
