"""The generated CUDA kernels, on the interpreter, and on a GPU wherever there is one."""

import numpy as np
import pytest

import refimpl
from devices import get_gpu, run_on
from judging import judge_outcome
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I32, U8
from refimpl.judge import Conditions
from refimpl.layout import Layout
from refimpl.ops import OPS, Call, get_op
from refimpl.outcome import DeviceInfo
from refimpl.process import Child
from refimpl.toolchain import Flags
from refimpl.vectors.inputs import default_inputs
from support import assert_same_bits, need_module

NEEDS = {
    "clamp": {"params": {"lo": 0, "hi": 2}},
    "cast": {"output": F16},
    "quantize": {"output": I8, "params": {"scale": 0.02, "zero_point": -9}},
    "dequantize": {"params": {"scale": 0.02, "zero_point": 9}},
}


@pytest.fixture(scope="module", params=["interp:cuda", "cuda"])
def device(request):
    """NVRTC keeps one process here, since starting that costs more than a kernel does."""
    need_module("cuda.bindings")
    if request.param == "cuda":
        get_gpu()
    child = Child("refimpl.toolchain.cuda.nvrtc", native=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("refimpl.toolchain.cuda.nvrtc.Child", lambda *_, **__: child)
        patch.setattr(child, "stop", lambda: None)
        yield request.param
    child.stop()


def check(device, name, fmt, rule=None, **options):
    """By the default rule of a GPU."""
    op, flags = get_op(name), options.get("flags", Flags())
    call = Call(op, fmt, None, options.get("output"), options.get("params", {})).on_a_device()
    inputs = default_inputs(call.op, fmt, count=600)
    gpu = DeviceInfo(api="cuda", name="", build_options=flags.options)
    outcome = run_on(device, name, *inputs, **options)
    conditions = Conditions(call=call, device=gpu)
    assert judge_outcome(conditions, Layout([inputs[0].size]), inputs, outcome, rule).passed


@pytest.mark.parametrize("name", OPS)
def test_every_op_has_a_kernel_that_keeps_its_default_rule(device, name):
    check(device, name, F32 if F32 in OPS[name].types else U8, **NEEDS.get(name, {}))


@pytest.mark.parametrize(
    ("name", "fmt", "width"),
    [
        *[(name, F16, 2) for name in ("exp", "atan2", "copysign", "fma", "silu")],
        *[(name, F64, 1) for name in ("gelu_tanh", "selu")],
        ("log", BF16, 8),
        ("div", F8E5M2, 3),
        ("mul", I8, 16),
        ("abs", I32, 4),
    ],
    ids=str,
)
def test_other_types_and_widths(device, name, fmt, width):
    check(device, name, fmt, width=width)


@pytest.mark.parametrize(
    ("source", "target", "rounding", "saturate"),
    [
        (F32, F16, "rtp", True),
        (F64, F16, "rte", False),
        (F64, F32, "rtn", False),
        (I32, F32, "rtz", False),
        (I32, F8E4M3, "rte", True),
        (F64, I32, "rtp", True),
        (F16, U8, "rtn", False),
    ],
    ids=str,
)
def test_a_cast_rounds_once(device, source, target, rounding, saturate):
    params = {"rounding": rounding, "saturate": saturate}
    check(device, "cast", source, "cuda", output=target, params=params)


@pytest.mark.parametrize("name", ["exp", "log10", "tan", "tanh", "pow", "sign"])
def test_fast_maths_keeps_its_own_bounds(device, name):
    check(device, name, F32, flags=Flags(options=("--use_fast_math",)))


@pytest.mark.parametrize("fmt", [F16, F32], ids=str)
def test_a_formulas_steps_are_not_fused_but_an_expressions_may_be(device, fmt):
    a, b = np.random.default_rng(4).uniform(1, 2, (2, 99)).astype(fmt.dtype)
    inputs = a, b, -(a * b)
    assert not run_on(device, "a * b + c", *inputs).output.any()
    fused = run_on(device, "fma", *inputs, expr="a * b + c", width=4).output
    assert_same_bits(fused, (a.astype("f8") * b + inputs[2]).astype(fmt.dtype))


def test_an_expression_may_have_any_type_and_a_parameter_any_name(device):
    x, params = np.float32([1, 2.5, -3e9]), {"i": 2, "k": 0.5}
    expr = "__bfloat162float(x) * i + k * __half2float(hexp(__half(0)))"
    outcome = run_on(device, "x * i + k", x, params=params, expr=expr, output=I32)
    assert outcome.output.tolist() == [2, 6, -(2**31)]


def test_a_sweeps_shortcuts_see_the_pole_between_their_probes(device):
    """The derived bound of __tanf is lost on just seven inputs at pi/2, and soars beside them."""
    options = {"build_options": "--use_fast_math", "rule": "cuda", "range": "1.56:1.58", "jobs": 1}
    report = refimpl.sweep("tan", device=device, **options)
    assert (report.passed, report.unjudged) == (True, 7)
