"""Kernels with calls of their own: what they are passed, and how they are traced and searched."""

from contextlib import closing

import numpy as np
import pytest

import refimpl
from devices import POCL, get_device
from interpreting import driver_for, line_of, outputs, run, saved
from refimpl.errors import DeviceError, InputError
from refimpl.formats import F32
from refimpl.harness import Job
from refimpl.harness.interfaces import DEFAULT
from refimpl.models import Setting
from refimpl.ops import Call, get_op
from support import assert_same_bits

X = np.arange(1, 121, dtype=np.float32)

EVERYTHING = """
typedef struct { char tag; long big; float scale; } Terms;
typedef float real;
__kernel void k(uchar small, __global char *to, ulong skip, short negative, const Terms terms,
                int3 sizes, __constant float *table, __global const float *from,
                __global const float *bias, double tiny, real last, float2 pair)
{
    int i = (get_global_id(2) * sizes.y + get_global_id(1)) * sizes.x + get_global_id(0);
    float all[] = {small, negative, terms.tag, terms.big >> 32, terms.scale, sizes.z, table[2],
                   bias ? bias[i] : -1, tiny * 0x1p600, last, pair.y, get_work_dim(),
                   get_local_size(1), get_num_groups(2), get_group_id(1), get_local_id(0)};
    ((__global float *)(to + skip))[i - 2] = from[i] * all[i % 16];
}
"""
ITS_CALL = {
    "args": "200, out, 8, -3, [i8(-7), i64(5 << 32), f32(0.5)], [4, 6, 5], [1, 2, 3], x, 0, "
    "2.0**-599, 11, [12, 13]",
    "grid": "4, 6, 5",
    "local": "2, 3, 1",
}


def test_an_opencl_kernel_gets_every_kind_of_argument(tmp_path):
    path = saved(tmp_path, "all.cl", EVERYTHING)
    i = np.arange(X.size)
    told = [200, -3, -7, 5, 0.5, 5, 3, -1, 2, 11, 13, 3, 3, 5, i // 4 % 6 // 3, i % 2]
    want = X * np.stack(np.broadcast_arrays(*told), 1)[i, i % 16].astype(np.float32)
    assert_same_bits(outputs(path, X, **ITS_CALL), want)
    assert_same_bits(outputs(path, X, on=POCL, **ITS_CALL), want)


@pytest.mark.parametrize(
    ("source", "call"),
    [
        (EVERYTHING, ITS_CALL),
        (
            """__kernel __attribute__((reqd_work_group_size(4, 2, 1)))
            void k(read_only image2d_t a, sampler_t s, write_only image2d_t b,
                   unsigned int count, __global void *raw, const __global ushort8 *wide) {}""",
            {"args": "x, 0, out, n, 0, 0"},
        ),
    ],
    ids=["numbers", "images"],
)
def test_the_signature_is_the_one_that_a_driver_reports(tmp_path, source, call):
    path, interface = saved(tmp_path, "k.cl", source), DEFAULT.overridden(call)
    job, found = Job(call=Call(get_op("neg"), F32), kernel=path, interface=interface), []
    for device in ("interp", POCL):
        with closing(get_device(device).build(job)) as program:
            found.append(program.launcher.signature)
    assert found[0].parameters == found[1].parameters
    assert found[0].local_size == found[1].local_size


def test_a_struct_of_the_wrong_size_is_refused(tmp_path):
    call = ITS_CALL | {"args": ITS_CALL["args"].replace("i64(5 << 32)", "5")}
    with pytest.raises(InputError, match=r"\(terms\): it is a Terms of 24 bytes, and is given 12"):
        run(saved(tmp_path, "all.cl", EVERYTHING), X, **call)


@pytest.mark.parametrize(
    ("old", "new", "wording"),
    [
        ("bias ? bias[i] : -1", "bias[i]", "0, at (0, 0, 0) in the grid, reads through a null"),
        ("table[2]", "table[i / 36]", "108, at (0, 3, 4) in the grid, reads outside"),
        ("[i - 2]", "[i - 3]", "writes outside the buffer of argument 'to'"),
    ],
)
def test_a_fault_names_its_argument_and_its_place_in_the_grid(tmp_path, old, new, wording):
    path = saved(tmp_path, "all.cl", EVERYTHING.replace(old, new))
    (fault,) = run(path, X, **ITS_CALL).faults
    assert (fault.kind, fault.line) == ("out-of-bounds", line_of(path, new))
    assert wording in fault.message


BLOCKS = """#version 450
struct Axis { uint size; float weight; };
layout(binding = 0) writeonly buffer Out { float to[]; };
layout(binding = 1) buffer Spare { float spare[]; };
layout(binding = 2) uniform Sizes { bool negates; vec3 three; float padded[3]; Axis axis; } u;
layout(binding = 3) readonly buffer In { float from[]; };
layout(push_constant) uniform P { layout(offset = 8) uvec2 sizes; Axis axes[2]; int last; } p;
void main()
{
    uvec3 at = gl_GlobalInvocationID;
    uint i = (at.z * p.sizes.y + at.y) * p.sizes.x + at.x;
    float all[] = {u.three.z, u.padded[i % 3], u.axis.weight, p.axes[i / 8 % 2].weight, p.last,
                   gl_NumWorkGroups.y, gl_LocalInvocationIndex, u.negates ? -1.0 : 1.0};
    to[i] = from[i] * all[i % 8];
}
"""


def test_a_shader_gets_blocks_of_any_layout_and_a_local_size(tmp_path):
    path = saved(tmp_path, "blocks.comp", BLOCKS)
    call = {
        "bind": "out, 0, [1, 2, 3, 4, 5, 6, 7, 8, 9], x",
        "push": "4, 6, 0, 10, 0, 11, -12",
        "grid": "4, 6, 5",
        "local": "4, 2, 1",
    }
    i = np.arange(X.size)
    told = [4, 5 + i % 3, 9, 10 + i // 8 % 2, -12, 3, i % 8, -1]
    want = X * np.stack(np.broadcast_arrays(*told), 1)[i, i % 8].astype(np.float32)
    assert_same_bits(outputs(path, X, **call), want)
    assert_same_bits(outputs(path, X, on=driver_for(".comp"), **call), want)


HEADER = """float bent(float x)
{
    if (x > 2.5f) return x * 3.0f;
    return x;
}
uint quotient(uint a, uint b) { return a < b ? 0u : a / b; }
"""
# In each, an invocation takes elements that are far apart.
SCATTERED = {
    "rows.cl": (
        """#include "bent.h"
        __kernel void k(int row, __global const float *from, __global float *to)
        {
            for (int i = get_local_id(0); i < row; i += get_local_size(0)) {
                int at = (get_group_id(0) + quotient(i, row)) * row + i;
                to[at] = bent(from[at]) + 1.0f;
            }
        }""",
        {"args": "shape[-1], x, out", "grid": "shape[-2] * 64", "local": "64"},
    ),
    "strides.comp": (
        """#version 450
        #include "bent.h"
        layout(local_size_x = 32) in;
        layout(binding = 0) readonly buffer In { float from[]; };
        layout(binding = 1) writeonly buffer Out { float to[]; };
        layout(binding = 2) uniform Sizes { uint sizes[2]; };
        void main()
        {
            for (uint i = gl_GlobalInvocationID.x; i < sizes[0]; i += 1024u)
                if (quotient(i, sizes[i % 2]) == 0) to[i] = bent(from[i]) + 1.0f;
        }""",
        {"bind": "x, out, [n, n]", "grid": "1024"},
    ),
}


@pytest.fixture(params=SCATTERED)
def scattered(request, tmp_path):
    source, call = SCATTERED[request.param]
    (tmp_path / "bent.h").write_text(HEADER)
    path = saved(tmp_path, request.param, source)
    return path, refimpl.load_kernel(path, **call)


def test_a_loop_over_elements_is_traced_once_through_its_header(scattered):
    path, kernel = scattered
    steps = refimpl.trace(kernel, 4.0).steps
    assert [(step.name, step.place) for step in steps] == [
        ("gt", "bent.h:3"),
        ("mul", "bent.h:3"),
        ("add", f"{path.name}:{line_of(path, '+ 1.0f')}"),
    ]
    assert steps[0].source == "if (x > 2.5f) return x * 3.0f;"
    x = np.linspace(0, 5, 3001, dtype=np.float32)
    assert_same_bits(kernel(x), np.where(x > 2.5, x * 3, x) + 1)


def test_thresholds_and_missed_branches_are_those_of_the_data(scattered):
    _, kernel = scattered
    call, above = Call(get_op("neg"), F32), np.nextafter(np.float32(2.5), np.float32(3))
    *near, last, first, largest, infinity = kernel.thresholds(call)
    assert (near, largest, infinity) == ([2.5, above], np.finfo(np.float32).max, np.inf)
    assert np.isinf(kernel(np.float32([last, first]))).tolist() == [False, True]
    notes = kernel.notes(call, [np.float32([0, 1, 2])], Setting())
    assert notes == ["bent.h:3: the condition was never true"]


def test_the_step_limit_allows_for_a_loop_over_elements(tmp_path, monkeypatch):
    monkeypatch.setattr("refimpl.harness.interpreting.DEFAULT_STEP_LIMIT", 100)
    (tmp_path / "bent.h").write_text(HEADER)
    path = saved(tmp_path, "rows.cl", SCATTERED["rows.cl"][0])
    assert outputs(path, X, args="n, x, out", grid="2", local="2")[-1] == 361
    with pytest.raises(DeviceError, match="the limit of 100 steps"):
        run(path, X, args="n, x, out", grid="2", local="2", step_limit=100)


def test_a_kernel_with_no_float_step_is_traced_in_bits(tmp_path):
    source = """__kernel void k(__global ushort *to, __global const float *from, int skip)
    {
        int i = get_global_id(0) + skip;
        to[i] = (as_uint(from[i]) + 0x8000u) >> 16;
    }"""
    path = saved(tmp_path, "narrow.cl", source)
    trace = refimpl.trace("cast", "0x7fffffff", kernel=path, out_dtype="bf16", args="out, x, 0")
    assert [(step.name, int(step.result)) for step in trace.steps] == [
        ("as_uint", 0x7FFFFFFF),
        ("iadd", 0x80007FFF),
        ("shr", 0x8000),
        ("resize", 0x8000),
    ]
