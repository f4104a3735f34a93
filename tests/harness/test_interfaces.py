"""Kernels that are called as ncnn and Arm Compute Library call theirs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from devices import OPENCL, VULKAN, get_device, run_on
from judging import judge_outcome
from refimpl.errors import InputError
from refimpl.formats import F32
from refimpl.harness.launch import GUARD
from refimpl.judge import Conditions
from refimpl.layout import Layout
from refimpl.models.ncnn import OP_TYPES, blob_layout
from refimpl.ops import Call, get_op
from refimpl.toolchain import Flags
from support import assert_same_bits, need_programs, shared

ACL = {"kernel": Path(__file__).with_name("tensor_unary.cl"), "interface": "acl"}
BLOB = blob_layout(5, 3, 3, F32)


def counting(layout):
    values = np.arange(1, layout.count + 1, dtype=np.float32)
    return layout.embed(values, F32), layout.embed(-values, F32)


def ncnn_report(name, kernel):
    x = BLOB.embed(np.linspace(-0.97, 0.97, 45, dtype=np.float32) + np.float32(0.01), F32)
    outcome = run_on(VULKAN, name, x, layout=BLOB, kernel=kernel, interface="ncnn")
    conditions = Conditions(call=Call(get_op(name), F32), composed=True)
    return judge_outcome(conditions, BLOB, [x], outcome, "vulkan")


@pytest.mark.parametrize("name", OP_TYPES[:16])
def test_ncnn_shader_passes(name):
    assert ncnn_report(name, shared("upstream/unaryop.comp")).passed


@pytest.mark.parametrize("name", ["abs", "exp"])
@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [("return;", ";", "wrote-outside"), ("p.cstep", "p.w * p.h", "padding-overwritten")],
)
def test_broken_copies_fail_as_layout_faults(write, name, old, new, kind):
    source = shared("upstream/unaryop.comp").read_text()
    report = ncnn_report(name, write("broken.comp", source.replace(old, new)))
    assert not report.passed
    assert kind in {fault.kind for fault in report.faults}


BLOB_SHADER = """#version 450
    layout(local_size_x_id = 233, local_size_y_id = 234, local_size_z_id = 235) in;
    layout(binding = 0) buffer B { ITEM data[]; };
    layout(push_constant) uniform P { int dims, w, h, c, cstep; };
    void main() {
        ivec3 at = ivec3(gl_GlobalInvocationID);
        if (all(lessThan(at, ivec3(w, h, c)))) data[at.z * cstep + at.y * w + at.x] *= -1.0;
    }"""


@pytest.mark.parametrize("room", [None, 256])
@pytest.mark.parametrize(
    ("item", "layout"),
    [
        ("float", blob_layout(7, 3, 12, F32)),
        ("float", Layout([3, 2, 5], strides=[12, 5, 1], offset=3, in_place=True)),
        ("float", Layout([150])),
        ("vec4", blob_layout(3, 2, 5, F32, elempack=4)),
    ],
)
def test_ncnn_blobs_whole_and_in_parts(write, monkeypatch, item, layout, room):
    device = get_device(VULKAN)
    if room:
        monkeypatch.setattr(device, "limits", replace(device.limits, buffer_bytes=2 * GUARD + room))
    x, expected = counting(layout)
    kernel = write("k.comp", BLOB_SHADER.replace("ITEM", item))
    outcome = run_on(VULKAN, "neg", x, layout=layout, kernel=kernel, interface="ncnn")
    assert_same_bits(outcome.output, expected)
    assert not outcome.faults


def test_ncnn_shader_with_one_count_covers_the_padding_too(write):
    source = """#version 450
        layout(local_size_x_id = 233) in;
        layout(binding = 0) buffer B { vec4 data[]; };
        layout(push_constant) uniform P { uint n; };
        void main() { uint i = gl_GlobalInvocationID.x; if (i < n) data[i] = -data[i]; }"""
    x, _ = counting(BLOB)
    outcome = run_on(
        VULKAN, "neg", x, layout=BLOB, kernel=write("k.comp", source), interface="ncnn"
    )
    assert_same_bits(outcome.output, -x)
    assert not outcome.faults


def test_ncnn_refusals(write):
    typed = "layout(constant_id = 0) const int op_type = 0; layout(binding = 0)"
    source = BLOB_SHADER.replace("ITEM", "float").replace("layout(binding = 0)", typed)
    kernel = write("k.comp", source.replace("-1.0", "op_type == 1 ? -1.0 : 1.0"))
    for op, layout, interface, message in [
        ("gelu", BLOB, "ncnn", "no op type for gelu; it has abs"),
        ("neg", Layout([3, 5], strides=[8, 1]), "ncnn", "gaps only between channels"),
        ("neg", BLOB, "default", "try --interface ncnn"),
    ]:
        with pytest.raises(InputError, match=message):
            x, _ = counting(layout)
            run_on(VULKAN, op, x, layout=layout, kernel=kernel, interface=interface)


@pytest.mark.parametrize("room", [None, 96])
@pytest.mark.parametrize("row", [3, 7])
def test_acl_rows_with_gaps(monkeypatch, row, room):
    device = get_device(OPENCL)
    if room:
        monkeypatch.setattr(device, "limits", replace(device.limits, buffer_bytes=2 * GUARD + room))
    layout = Layout([2, 3, row], strides=[40, 11, 1], offset=5)
    x, expected = counting(layout)
    outcome = run_on(OPENCL, "neg", x, layout=layout, **ACL)
    assert_same_bits(outcome.output, expected)
    assert np.array_equal(outcome.unwritten, layout.is_padding(np.arange(layout.size)))
    assert not outcome.faults


def test_acl_kernel_whose_last_vector_does_not_slide_back():
    x, _ = counting(Layout([7]))
    (fault,) = run_on(OPENCL, "neg", x, flags=Flags(defines=("NO_SLIDE",)), **ACL).faults
    assert (fault.kind, fault.count) == ("wrote-outside", 1)


def test_acl_refusals():
    x, _ = counting(Layout([16]))
    with pytest.raises(InputError, match="no operation for tanh; it has rsqrt"):
        run_on(OPENCL, "tanh", x, **ACL)
    with pytest.raises(InputError, match="stride must be 1"):
        run_on(OPENCL, "neg", x, layout=Layout([8], strides=[2]), **ACL)


SIZED_SHADER = """#version 450
    layout(constant_id = 0) const uint size = 0;
    layout(local_size_x = 32) in;
    layout(binding = 0) buffer B { vec4 data[]; };
    layout(push_constant) uniform P { uint n; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < (size == 0 ? n : size)) data[i] = RESULT;
    }"""


@pytest.mark.parametrize("device", [VULKAN, "interp"])
@pytest.mark.parametrize(
    ("op", "result"), [("neg", "-data[i]"), ("sigmoid", "1 / (1 + exp(-data[i]))")]
)
def test_a_constant_that_is_a_size_does_not_get_the_op_type(check, device, op, result):
    need_programs("glslangValidator")
    x = np.linspace(-1, 1, 400, dtype=np.float32)
    source = SIZED_SHADER.replace("RESULT", result)
    assert check(source, op, device=device, interface="ncnn", inputs=x, rule="ulp:16").passed


def test_a_shader_that_is_handed_the_padding_may_change_it(check):
    source = SIZED_SHADER.replace("RESULT", "-data[i]")
    options = {"interface": "ncnn", "layout": BLOB, "rule": "vulkan"}
    assert check(source, **options).passed
    (fault,) = check(source, padding="keep", **options).faults
    assert fault.kind == "padding-overwritten"
