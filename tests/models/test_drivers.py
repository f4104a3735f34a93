"""Models against real OpenCL drivers. Mesa's rusticl runs real libclc, unfused."""

from contextlib import closing

import numpy as np
import pytest

import refimpl
from devices import need_device
from refimpl.arithmetic import Arithmetic
from refimpl.errors import DeviceError
from refimpl.formats import F32
from refimpl.harness import Job, open_device
from refimpl.layout import Layout
from refimpl.models import MODELS, Setting
from refimpl.ops import Call, get_op
from refimpl.vectors.inputs import default_inputs
from support import ROOT, assert_same_bits, missing, run_op

UNFUSED = Setting(Arithmetic(mad="unfused"), builtins="libclc")


def opened(name):
    try:
        return closing(open_device(name))
    except DeviceError as error:
        missing(str(error))


@pytest.fixture(scope="module")
def rusticl():
    with opened("opencl:rusticl") as device:
        yield device


def check(device, model, op, expr=None):
    (x,) = default_inputs(op, F32, model=model)
    with closing(device.build(Job(call=Call(op, F32), expr=expr))) as program:
        actual = program.run([x], Layout(x.shape)).output
    assert_same_bits(actual, run_op(model, op, [x], UNFUSED), any_nan=True)
    return x, actual


@pytest.mark.parametrize(
    "name", ["tanh", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan"]
)
def test_rusticl_has_the_unfused_bits_and_not_the_fused_ones(rusticl, name):
    op, model = get_op(name), MODELS["libclc"]
    x, actual = check(rusticl, model, op)
    assert not np.array_equal(actual, run_op(model, op, [x], Setting()), equal_nan=True)


@pytest.mark.parametrize("name", ["rsqrt", "exp", "neg", "log", "abs", "sin"])
def test_acl_cl_over_libclc_has_the_bits_of_rusticls_built_ins(rusticl, name):
    check(rusticl, MODELS["acl-cl"], get_op(name))


def test_acl_cl_rounds_as_a_saturating_conversion_does():
    with opened("opencl:portable") as pocl:
        if pocl.info.driver.startswith("3.0"):
            pytest.skip("PoCL 3.0, like rusticl, converts NaN to -2^31 where OpenCL asks for 0")
        check(pocl, MODELS["acl-cl"], get_op("round_even"), "convert_float(convert_int_sat_rte(x))")


@pytest.mark.parametrize("options", ["", "-O3 -march=native"])
def test_the_example_in_c_gives_libclcs_tanh(options):
    kernel = ROOT / "examples/tanh.c"
    report = refimpl.run(
        "tanh", model="libclc", device=need_device("c"), kernel=kernel, build_options=options
    )
    assert report.rules["bits"].passed
