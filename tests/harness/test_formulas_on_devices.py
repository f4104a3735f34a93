"""Kernels that are written from a formula, and parameters in generated kernels."""

import numpy as np
import pytest

from devices import LAVAPIPE, RUSTICL, run_on
from refimpl.errors import InputError
from refimpl.formats import BF16, F32, F64, I8
from refimpl.harness import Job
from refimpl.harness.kernels.glsl import glsl_source
from refimpl.harness.kernels.opencl import opencl_source
from refimpl.ops import Call, get_op
from support import assert_same_bits

BOTH = pytest.mark.parametrize("device", [RUSTICL, LAVAPIPE])
A, B = np.random.default_rng(3).normal(0, 3, (2, 101)).astype("f4")


@BOTH
def test_ops_of_both_libraries_meet_in_one_kernel(device):
    a, b = A.astype("f8"), B.astype("f8")
    expected = a / (1 + np.exp(-a)) * np.hypot(a, b) * np.where(b > 0, b, 0.25 * b)
    formula = "silu(a) * hypot(a, b) * leaky_relu(b, k)"
    outcome = run_on(device, formula, A, B, params={"k": 0.25}, width=2)
    np.testing.assert_allclose(outcome.output, expected, rtol=1e-6)


@BOTH
def test_tests_and_roundings(device):
    a, b = np.append(A, np.float32([np.nan, np.inf])), np.append(B, np.float32([1, 1]))
    formula = "isnan(a) or isinf(a) or (not bf16(a / 4) == f16(a / 4) and min(a, b) < i8(b))"
    quarter = a / 4
    differ = quarter.astype(BF16.dtype).astype("f4") != quarter.astype("f2")
    expected = ~np.isfinite(a) | (differ & (np.minimum(a, b) < np.rint(b)))
    assert_same_bits(run_on(device, formula, a, b, width=4).output, expected.astype("u1"))


@BOTH
def test_a_whole_power_may_have_a_negative_base(device):
    x = A.astype("f8")
    outcome = run_on(device, "where(x > -2, x ** 3, x ** -7 * pi)", A)
    np.testing.assert_allclose(outcome.output, np.where(x > -2, x**3, x**-7 * np.pi), rtol=1e-4)


@BOTH
def test_integer_operands_are_real_numbers(device):
    a = np.int8([127, -128, 5, 7])
    outcome = run_on(device, "cast((a + b) / 4 * 3, rtz, true)", a, a, output=I8)
    assert outcome.output.tolist() == [127, -128, 7, 10]


@BOTH
@pytest.mark.parametrize("expr", [None, "clamp(x, lo, hi)"])
def test_parameters_are_exact(device, expr):
    x = np.float32([-3e38, 5])
    outcome = run_on(device, "clamp", x, params={"lo": "-inf", "hi": 0.1}, expr=expr, width=2)
    assert_same_bits(outcome.output, np.float32([-3e38, 0.1]))


@BOTH
def test_a_parameter_may_be_named_like_anything_in_the_kernel(device):
    params = {"i": 2, "y": 3, "t0": 5}
    outcome = run_on(device, "x * i + y * t0", A[:1] * 0 + 1, params=params, expr="x * i + y * t0")
    assert outcome.output.tolist() == [17]


@pytest.mark.parametrize("write", [opencl_source, glsl_source])
def test_nothing_that_the_user_typed_is_in_the_source(write):
    call = Call(get_op("x * struct + union / 1_0"), F32, params={"struct": 1, "union": 2})
    text = write(Job(call=call)).text
    assert "struct" not in text
    assert "union" not in text
    assert "1_0" not in text


def test_a_step_that_the_language_lacks_is_named():
    with pytest.raises(InputError, match="GLSL kernel for exp in f64; use --compute f32"):
        glsl_source(Job(call=Call(get_op("exp(x) + 1"), F64)))
