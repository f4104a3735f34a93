"""The generated kernels, against true values."""

import re

import numpy as np
import pytest

import refimpl
from devices import LAVAPIPE, OPENCL, POCL, RUSTICL, VULKAN, get_device, run_on
from judging import judge_outcome
from refimpl.arithmetic import Arithmetic
from refimpl.errors import DeviceError, InputError
from refimpl.formats import BF16, F16, F32, F64, I8, I32
from refimpl.harness import Job
from refimpl.harness.interfaces import get_interface
from refimpl.harness.kernels.opencl import opencl_source
from refimpl.judge import Conditions
from refimpl.layout import Layout, poison
from refimpl.models.base import Setting
from refimpl.ops import OPS, Call, get_op, rounded
from refimpl.vectors.inputs import default_inputs
from support import assert_same_bits, need_programs

BOTH = pytest.mark.parametrize("device", [OPENCL, VULKAN])
NEEDS = {
    "clamp": {"params": {"lo": 0, "hi": 2.5}},
    "cast": {"output": F16},
    "quantize": {"output": I8, "params": {"scale": 0.02, "zero_point": -9}},
}


def report_on(device, name, fmt=F32, *, rule=None, inputs=None, **options):
    op, info = get_op(name), get_device(device).info
    inputs = inputs or default_inputs(op, fmt, count=4001)
    call = Call(op, fmt, options.get("compute"), options.get("output"), options.get("params", {}))
    conditions = Conditions(call=call, device=info)
    outcome = run_on(device, name, *inputs, **options)
    return judge_outcome(conditions, Layout([inputs[0].size]), inputs, outcome, rule)


def failing_inputs(report):
    (verdict,) = report.rules.values()
    return {case.inputs[0] for case in verdict.worst}


# rusticl stands for OpenCL here because it builds several times faster than PoCL.
@pytest.mark.parametrize("device", [RUSTICL, LAVAPIPE])
@pytest.mark.parametrize("name", [name for name in OPS if F32 in OPS[name].types])
def test_every_op_has_a_kernel_that_computes_it(device, name):
    x = np.linspace(-0.95, 3.9, 98, dtype=np.float32)
    inputs = (x, np.where(x > 1, x, x[::-1]), np.roll(x, 7))[: OPS[name].arity]
    assert report_on(device, name, inputs=inputs, **NEEDS.get(name, {})).passed


# rusticl flushes subnormals, and the tails must reach them all the same.
@pytest.mark.parametrize("device", [OPENCL, RUSTICL, VULKAN])
@pytest.mark.parametrize("name", ["sigmoid", "silu", "softplus", "gelu", "gelu_tanh"])
def test_activations_are_sound_into_their_far_tails(device, name):
    assert report_on(device, name, rule="ulp:4").passed


@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
@pytest.mark.parametrize("name", ["sigmoid", "silu", "softplus", "gelu", "gelu_tanh"])
def test_activations_do_not_rest_on_a_drivers_accuracy(name, fmt):
    """They call no built-in that may be inexact, and survive a division that is."""
    text = opencl_source(Job(call=Call(get_op(name), fmt))).text
    code = re.sub(r"//.*", "", text)
    assert not re.search(r"\b(exp|expm1|log|log1p|erf|erfc|tanh|pow|sqrt|mad)\(", code)
    need_programs("clang-15", "llvm-spirv-15")
    rough = Setting(Arithmetic(divide="reciprocal", mad="unfused"))
    assert report_on("interp:opencl", name, fmt, rule="ulp:3.5", setting=rough).passed


@pytest.mark.parametrize("name", ["expm1", "log1p", "log10", "erf", "round_away"])
def test_what_glsl_lacks_does_not_cancel(name):
    assert report_on(VULKAN, name, rule="ulp:0" if name == "round_away" else "ulp:2").passed


@pytest.mark.parametrize("name", ["silu", "gelu_tanh", "gelu"])
def test_activations_in_f64(name):
    assert report_on(POCL, name, F64, rule="ulp:4", width=2).passed


@BOTH
@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 16])
def test_comparisons_give_0_or_1_at_any_width_and_count(device, width):
    values = np.float32([np.nan, -np.inf, -1, -0.0, 0, 2.5, np.inf])
    a, b = np.repeat(values, 7), np.tile(values, 7)
    outcome = run_on(device, "less_equal", a, b, width=width)
    assert_same_bits(outcome.output, (a <= b).astype(np.uint8))
    assert not outcome.faults


@pytest.mark.parametrize("name", ["less", "equal", "gelu", "erf"])
def test_shaders_need_no_subnormals_from_the_device(name):
    need_programs("glslangValidator")
    flushing = Setting(Arithmetic(subnormals="flush"))
    assert report_on("interp:glsl", name, setting=flushing).passed


@BOTH
def test_integers_are_not_compared_as_floats_and_wrap(device):
    a = np.int32([2**24, 2**24 + 1, -(2**31), 2**31 - 1, -1])
    assert run_on(device, "greater", a, a[::-1].copy()).output.tolist() == [1, 0, 0, 1, 0]
    assert run_on(device, "equal", a[:1], a[1:2]).output.tolist() == [0]
    assert_same_bits(run_on(device, "abs", a, width=4).output, np.abs(a))


@BOTH
@pytest.mark.parametrize(("fmt", "width"), [(F16, 1), (F16, 8), (BF16, 1), (BF16, 3)])
def test_narrow_storage_is_widened_exactly_and_rounded_once(device, fmt, width):
    x = fmt.from_bits(np.arange(1 << 16))
    if fmt is BF16:
        x = x[~(np.abs(x.astype(np.float32)) < 2.0**-63)]  # a square may be flushed
    outcome = run_on(device, "square", x, compute=F32, width=width)
    assert_same_bits(outcome.output, rounded(get_op("square"), [x]), any_nan=True)


@pytest.mark.parametrize(("fmt", "name"), [(F16, "floor"), (F16, "gelu"), (F64, "ceil")])
def test_vulkan_computes_in_f16_and_f64(fmt, name):
    assert report_on(VULKAN, name, fmt, width=2).passed


@BOTH
@pytest.mark.parametrize("in_place", [False, True])
def test_any_layout_is_honoured(device, in_place):
    layout = Layout((3, 5), strides=(2, 7), offset=3, size=41, in_place=in_place)
    values = np.arange(15, dtype=np.float32)
    x = layout.embed(values, F32)
    outcome = run_on(device, "neg", x, layout=layout, width=4)
    assert_same_bits(outcome.output, layout.embed(-values, F32))
    assert np.array_equal(outcome.unwritten, layout.is_padding(np.arange(41)))
    assert_same_bits(x, layout.embed(values, F32))


@BOTH
def test_a_result_that_equals_the_poison_is_not_called_unwritten(device):
    wanted = poison(F32, np.arange(10))
    outcome = run_on(device, "neg", -wanted)
    assert_same_bits(outcome.output, wanted)
    assert not outcome.unwritten.any()


@BOTH
def test_expressions(device):
    x = np.float32([1, 2, 3, 4, 5])
    assert run_on(device, "square", x, expr="2 * x + 1", width=4).output.tolist() == [
        3,
        5,
        7,
        9,
        11,
    ]
    outcome = run_on(device, "less", x, x[::-1].copy(), expr="!(a >= y)", width=4)
    assert outcome.output.tolist() == [1, 1, 0, 0, 0]
    with pytest.raises(DeviceError, match="no_such_function") as error:
        run_on(device, "exp", x, expr="no_such_function(x)")
    assert error.value.kind == "build"


def test_pocl_tanh_is_wrong_at_the_infinities_alone():
    assert failing_inputs(report_on(POCL, "tanh")) == {0x7F800000, 0xFF800000}


def test_pocl_sin_is_wrong_only_in_vectors():
    inputs = default_inputs(get_op("sin"), F32)
    assert report_on(POCL, "sin", inputs=inputs).passed
    assert not report_on(POCL, "sin", inputs=inputs, width=4).passed


def test_rusticl_sign_loses_the_sign_of_zero():
    assert failing_inputs(report_on(RUSTICL, "sign")) == {0x80000000}


def test_rusticl_does_not_saturate_nan_to_0():
    x, options = np.float32([np.nan, 3e9, 2.5]), {"output": I32, "params": {"saturate": True}}
    assert failing_inputs(report_on(RUSTICL, "cast", inputs=(x,), **options)) == {0x7FC00000}


def test_lavapipe_exp_is_over_the_bound_at_a_known_input():
    report = report_on(LAVAPIPE, "exp", inputs=(F32.from_bits([0xBD442904, 0x3F800000]),))
    assert failing_inputs(report) == {0xBD442904}


@pytest.mark.parametrize(
    ("device", "op", "fmt", "options", "message"),
    [
        (POCL, "exp", F16, {}, "has no f16; it has f32, f64, i32.*--compute f32"),
        (RUSTICL, "exp", F64, {}, "has no f64; it has f32, i32"),
        (LAVAPIPE, "exp", F64, {}, "no built-in GLSL kernel for exp in f64.*sqrt"),
        (POCL, "exp", I32, {}, "not defined on i32"),
        (POCL, "exp", F32, {"width": 5}, "one of 1, 2, 3, 4, 8, 16"),
        (POCL, "exp", F32, {"timeout": 0}, "positive"),
        (POCL, "exp", F32, {"expr": " "}, "empty"),
        (POCL, "exp", F32, {"spec": ((0, "1"),)}, "use -D"),
        (POCL, "exp", F32, {"interface": get_interface("ncnn")}, "given with --kernel"),
        ("c", "exp", F32, {}, "give --kernel"),
    ],
)
def test_what_cannot_run_is_refused_with_what_can(device, op, fmt, options, message):
    with pytest.raises(InputError, match=message):
        get_device(device).build(Job(call=Call(get_op(op), fmt), **options))


def test_a_misspelt_interface_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'acl'"):
        refimpl.run("exp", device=POCL, interface="alc")
