"""Kernels of our own in the conventions of ncnn, ggml, ACL and OpenCV, and a user's own file."""

from pathlib import Path

import pytest

import refimpl
from devices import OPENCL, VULKAN
from refimpl import Layout
from refimpl.errors import InputError
from refimpl.harness.interfaces import STORED, get_interface
from support import ROOT, need_programs

GAPS = Layout([2, 3, 5, 7], strides=[200, 64, 9, 1], offset=6)
ROWS = Layout([3, 5, 7], strides=[64, 9, 1], offset=6)
BLOB = Layout([3, 5, 7], strides=[36, 7, 1])

NCNN_UNARY = """#version 450
    layout(constant_id = 0) const float slope = 0;
    layout(constant_id = 1) const uint n = 0;
    layout(binding = 0) buffer B { sfpvec4 data[]; };
    layout(push_constant) uniform P { uint n; } p;
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i >= psc(n)) return;
        afpvec4 v = buffer_ld4(data, i);
        buffer_st4(data, i, mix(v * afp(slope), v, greaterThan(v, afpvec4(0))));
    }"""

NCNN_BINARY = """#version 450
    layout(constant_id = 0) const int op_type = 0;
    layout(binding = 0) buffer A { sfp a[]; };
    layout(binding = 1) buffer B { sfp b[]; };
    layout(binding = 2) buffer O { sfp y[]; };
    struct Blob { int dims, w, h, c, cstep; };
    layout(push_constant) uniform P { Blob first, second, top; };
    int at(Blob t, ivec3 g) { return g.z * t.cstep + g.y * t.w + g.x; }
    void main() {
        ivec3 g = ivec3(gl_GlobalInvocationID);
        if (g.x >= top.w || g.y >= top.h || g.z >= top.c) return;
        afp u = buffer_ld1(a, at(first, g)), v = buffer_ld1(b, at(second, g));
        buffer_st1(y, at(top, g), op_type == 1 ? u - v : u + v);
    }"""

GGML_UNARY = """#version 450
    layout(local_size_x = 512) in;
    layout(binding = 0) readonly buffer A { A_TYPE x[]; };
    layout(binding = 1) writeonly buffer D { D_TYPE y[]; };
    struct Axes { uint size[4], step[4]; };
    layout(push_constant) uniform P {
        uint n; Axes from, to; uint offsets; float lo, hi, spare[2];
        uint times[3], shifts, again[4];
    };
    uint divided(uint i, int axis) {
        uint high, low;
        umulExtended(i, times[axis], high, low);
        return (high + i) >> (shifts >> 8 * axis & 255);
    }
    uint place(Axes t, uint i) {
        uint w = divided(i, 0), z = divided(i, 1), row = divided(i, 2);
        return w * t.step[3] + (z - w * t.size[2]) * t.step[2] + (row - z * t.size[1]) * t.step[1]
            + (i - row * t.size[0]) * t.step[0];
    }
    float op_clamp(float v) { return min(max(v, lo), hi); }
    void main() {
        uint i = gl_GlobalInvocationID.x + 512 * gl_GlobalInvocationID.y;
        if (i < n) y[(offsets & 65535) + place(to, i)] = OP(x[(offsets >> 16) + place(from, i)]);
    }"""

GGML_FLAT = """__kernel void k(__global float4 *p, ulong p_at, __global float4 *q, ulong q_at) {
        q[q_at / 16 + get_global_id(0)] = -p[p_at / 16 + get_global_id(0)];
    }"""

GGML_ROWS = """
    #define AXES(t) int t##0, int t##1, int t##2, int t##3, \\
        ulong t##s0, ulong t##s1, ulong t##s2, ulong t##s3
    #define AT(p, t) *(__global float *)(p + p##_at + i % t##0 * t##s0 \\
        + get_group_id(0) % t##1 * t##s1 + get_group_id(1) % t##2 * t##s2 \\
        + get_group_id(2) % t##3 * t##s3)
    __kernel void k(__global char *a, ulong a_at, __global char *b, ulong b_at, __global char *y,
                    ulong y_at, AXES(u), AXES(v), AXES(w)) {
        for (int i = get_local_id(0); i < w0; i += get_local_size(0))
            AT(y, w) = AT(a, u) - AT(b, v);
    }"""

ACL_ACTIVATION = """
    #define TENSOR(t) __global uchar *t, uint t##sx, uint t##x, \\
        uint t##sy, uint t##y, uint t##sz, uint t##z, uint t##at
    #define ROW(t) \\
        ((__global DATA_TYPE *)(t + t##at + get_global_id(1) * t##y + get_global_id(2) * t##z))
    #define lrelu(v) (v > 0 ? v : v * (DATA_TYPE)A_VAL)
    __kernel void k(TENSOR(p), TENSOR(q)) {
        int end = (int)get_global_id(0) * VEC_SIZE
            + (VEC_SIZE_LEFTOVER ? VEC_SIZE_LEFTOVER : VEC_SIZE);
        for (int i = max(end - VEC_SIZE, 0); i < end; i++) ROW(q)[i] = ACT(ROW(p)[i]);
    }"""

OPENCV_LAYER = """__kernel void k(int n, __global T *p, __global T *q, float lo, float hi) {
        int i = get_global_id(0);
        if (i < n) q[i] = min(max(p[i], convert_T(lo)), convert_T(hi));
    }"""

OPENCV_MATRIX = """
    #define MATRIX(m) __global uchar *m, int m##_step, int m##_at
    #define AT(m) ((__global dstT *)(m + m##_at + row * m##_step))[get_global_id(0)]
    __kernel void k(MATRIX(a), MATRIX(b), MATRIX(y), int rows, int cols) {
        int row = get_global_id(1) * rowsPerWI;
    #if defined OP_SUB && defined BINARY_OP
        for (int end = min(rows, row + rowsPerWI); row < end; row++) AT(y) = AT(a) - AT(b);
    #endif
    }"""

SLOPE = {"op": "leaky_relu", "params": {"alpha": 0.25}}
CLAMP = {"op": "clamp", "params": {"lo": -2, "hi": 6}}
BROADCAST = {"a": Layout([2, 3, 5, 7]), "b": Layout([3, 1, 7])}
CASES = {
    "ncnn in f32": (NCNN_UNARY, "ncnn", {**SLOPE, "layout": BLOB}),
    "ncnn in f16": (NCNN_UNARY, "ncnn", {**SLOPE, "dtype": "f16", "count": 1000}),
    "ncnn stores f16": (
        NCNN_UNARY,
        "ncnn",
        {**SLOPE, "dtype": "f16", "compute": "f32", "count": 99},
    ),
    "ncnn in bf16": (NCNN_UNARY, "ncnn", {**SLOPE, "dtype": "bf16", "count": 99}),
    "ncnn packs f16": (
        NCNN_UNARY,
        "ncnn",
        {**SLOPE, "dtype": "f16", "defines": ["NCNN_fp16_packed"], "count": 99},
    ),
    "ncnn with two inputs": (NCNN_BINARY, "ncnn", {"op": "sub", "layout": BLOB}),
    "ggml's shader": (GGML_UNARY, "ggml", {**CLAMP, "layout": GAPS}),
    "ggml's flat kernel": (GGML_FLAT, "ggml", {"layout": Layout([64], offset=8)}),
    "ggml's rows": (GGML_ROWS, "ggml", {"op": "sub", "layout": BROADCAST}),
    "ACL's activation": (ACL_ACTIVATION, "acl", {**SLOPE, "layout": ROWS}),
    "OpenCV's layer": (OPENCV_LAYER, "opencv", {**CLAMP, "count": 100}),
    "OpenCV's matrices": (
        OPENCV_MATRIX,
        "opencv",
        {"op": "sub", "layout": Layout([7, 5], strides=[8, 1], offset=3)},
    ),
}
EXACT = {"range": (-100, 100), "rule": "ulp:0,abs:1e-4"}


@pytest.mark.parametrize("on_interp", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_kernel_in_a_runtime_s_convention(check, case, on_interp):
    need_programs("glslangValidator", "clang-15", "llvm-spirv-15")
    source, interface, options = CASES[case]
    device = "interp" if on_interp else VULKAN if "#version" in source else OPENCL
    assert check(source, device=device, interface=interface, **EXACT, **options).passed


@pytest.mark.parametrize(
    ("case", "old", "new", "kind"),
    [
        ("ncnn in f32", "if (i >= psc(n)) return;", "", "wrote-outside"),
        ("ncnn with two inputs", "t.cstep", "t.w * t.h", "padding-overwritten"),
        ("ACL's activation", "+ t##at ", "", "padding-overwritten"),
        ("OpenCV's matrices", "min(rows, row + rowsPerWI)", "row + rowsPerWI", "wrote-outside"),
    ],
)
def test_a_broken_kernel_in_a_runtime_s_convention(check, case, old, new, kind):
    source, interface, options = CASES[case]
    report = check(source.replace(old, new), interface=interface, **EXACT, **options)
    assert kind in {fault.kind for fault in report.faults}


def test_a_flag_overrides_a_stored_interface(check):
    report = check(OPENCV_LAYER, interface="opencv", args="n, x, out, lo, 5", **EXACT, **CLAMP)
    assert report.failed
    assert "--interface opencv --args 'n, x, out, lo, 5'" in str(report)


def test_a_signature_suggests_the_interface_that_fits_it(check):
    with pytest.raises(InputError, match="try --interface ggml"):
        check(GGML_FLAT, count=64)


def test_an_interface_that_does_not_fit_shows_the_signature(check):
    with pytest.raises(InputError, match=r"(?s)acl has no call that fits k.*ulong p_at"):
        check(GGML_FLAT, interface="acl", count=64)
    with pytest.raises(InputError, match="xnnpack calls a C function, not an OpenCL kernel"):
        check(GGML_FLAT, interface="xnnpack", count=64)


def test_every_stored_interface_has_a_summary_and_a_row_in_the_manual():
    manual = (ROOT / "docs/runtimes.md").read_text()
    assert [
        x for x in STORED[1:] if f"| `{x}` |" not in manual or not get_interface(x).summary
    ] == []


def test_an_interface_file_of_format_1(check):
    path = Path(__file__).parents[1] / "fixtures/interface-1.toml"
    source = """__kernel void k(__global T *q, __global const T *p, uint bytes, float slope) {
        for (uint i = 2 * get_global_id(0), end = min(i + 2, bytes / 4); i < end; i++)
            q[i] = p[i] > 0 ? p[i] : p[i] * slope;
    }"""
    report = check(source, interface=path, count=101, **EXACT, **SLOPE)
    assert report.passed
    assert "--interface interface-1.toml" in str(report)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("args = 'x, out'", "format = 1"),
        ("format = 1\nsummary = 2020-01-02", 'summary must be text, not "2020-01-02"'),
        ("format = 1\n" + "#" * (1 << 18), "over the limit of 256 KiB"),
        ("format = 2", "this release reads 1"),
        ("format = 1\nargz = 'x'", "unknown key 'argz'.*args"),
        ("format = 1\n[[call]]\n[[call]]\ngrid = [1]", "call 2: .*grid"),
        ("format = 1\nargs = 'x, out, n +'", "args: 'n \\+' is not an expression"),
        ("format = 1\nargs = 'x, out", "line 2|end of document"),
        ("format = 1\nargs = 'x, out, m'\nlet.m = 'm + 1'", "in terms of itself"),
    ],
    ids=lambda text: text[:40],
)
def test_a_faulty_interface_file(write, text, message):
    kernel = write("k.c", "void k(void) {}")
    with pytest.raises(InputError, match=message):
        refimpl.run("neg", device="c", kernel=kernel, interface=write("own.toml", text), count=9)
