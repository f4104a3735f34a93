"""Inputs found in the kernel itself, and the branches that no input reached."""

import numpy as np
import pytest

from interpreting import line_of, need_compiler, need_libclc, write
from refimpl.api.load_kernel import load_kernel
from refimpl.formats import F32, F64, I32
from refimpl.harness import Job
from refimpl.harness.kernel_model import kernel_model
from refimpl.models import Setting
from refimpl.ops import Call, get_op
from refimpl.vectors.inputs import default_inputs
from support import ROOT

TANH = get_op("tanh")


def below(x):
    return np.nextafter(x, type(x)(-np.inf))


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_the_inputs_include_the_first_that_overflows(suffix):
    need_compiler(suffix)
    kernel = kernel_model(Job(call=Call(TANH, F32), kernel=ROOT / f"examples/naive_tanh{suffix}"))
    # e^2x rounds to infinity from 2^128 (1 - 2^-25).
    edge = np.log(2.0**128 * (1 - 2.0**-25)) / 2
    first = next(x for x in np.float32(edge) + np.float32([0, 2**-18]) if float(x) > edge)
    assert np.isnan(kernel(np.array([below(first), first]))).tolist() == [False, True]
    assert {float(below(first)), float(first)} <= set(kernel.thresholds(Call(TANH, F32)))
    (inputs,) = default_inputs(TANH, F32, model=kernel)
    assert np.isin([below(first), first], inputs).all()
    assert kernel.notes(Call(TANH, F32), [inputs], Setting()) == []


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.parametrize(
    "condition",
    [
        "x * x * x > 37.25f",
        "x * 7.0f == 30.625f",
        "x * 3.0f > 100.1f && x * 3.0f < 100.1001f",
        "(x * 3.0f - 17.0f) * (x * 3.0f - 17.0f) < 1e-9f",
    ],
)
def test_flips_are_found_where_no_constant_points(tmp_path, suffix, condition):
    kernel = load_kernel(write(tmp_path, suffix, f"outputs[i] = {condition} ? 1.0f : 0.0f;"))
    found = np.float32(kernel.thresholds(Call(TANH, F32)))
    near = np.float32([37.25 ** (1 / 3), 30.625 / 7, 100.1 / 3, 17 / 3]).view(np.int32)
    scan = (near[:, None] + np.arange(-300, 300, dtype=np.int32)).view(np.float32)
    rows, columns = np.nonzero(np.diff(kernel(scan)) != 0)
    assert rows.size
    assert np.isin([scan[rows, columns], scan[rows, columns + 1]], found).all()


def test_doubles_integers_and_vectors(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = sqrt(x) < 1.25 ? x : -x;", type="double")
    assert 1.5625 in load_kernel(path).thresholds(Call(TANH, F64))
    path = write(tmp_path, ".cl", "outputs[i] = x / 1000 > 76 ? x : 0;", type="int")
    assert {76_999, 77_000} <= set(load_kernel(path).thresholds(Call(get_op("abs"), I32)))
    path = write(tmp_path, ".cl", "outputs[i] = fmin(x * 4.0f, 9.0f);", type="float4")
    assert 2.25 in load_kernel(path).thresholds(Call(TANH, F32))


def test_libclcs_thresholds_come_out_of_its_binary():
    found = load_kernel(need_libclc()).thresholds(Call(TANH, F32))
    edges = [np.float32(0.9), 1.0, float.fromhex("0x1.0a2b24p+3"), 2.0**-13]
    assert {sign * float(x) for x in edges for sign in (1, -1)} <= set(found)
    assert len(found) < 1000


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_a_branch_that_no_input_reaches_is_named(tmp_path, suffix):
    body = """
        if (x > 10.0f)
            if (x < 5.0f) // impossible
                x = 0.0f;
        if (x == 0.125f) // rare
            x = 1.0f;
        for (int k = 0; k < 2; ++k) x += 1.0f;
        outputs[i] = x;
    """
    path = write(tmp_path, suffix, body)
    kernel = load_kernel(path)
    impossible, rare = (
        f"{path.name}:{line_of(path, word)}: the condition was never true"
        for word in ("impossible", "rare")
    )
    assert set(kernel.notes(Call(TANH, F32), [np.float32([1, 20])], Setting())) == {
        impossible,
        rare,
    }
    found = np.float32(kernel.thresholds(Call(TANH, F32)))
    assert kernel.notes(Call(TANH, F32), [found], Setting()) == [impossible]


def test_an_integer_kernels_own_inputs_reach_its_set(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = x == 123457 ? 0 : -x;", type="int")
    (inputs,) = default_inputs(get_op("neg"), I32, model=load_kernel(path))
    assert np.isin([123456, 123457, 123458], inputs).all()
