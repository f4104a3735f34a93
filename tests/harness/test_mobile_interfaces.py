"""The interfaces for ExecuTorch and MNN, on kernels that take what theirs take."""

import numpy as np
import pytest

from devices import RUSTICL, VULKAN, run_on
from refimpl.errors import InputError
from refimpl.formats import I32
from refimpl.layout import Layout

X = np.arange(-2100, 2103, dtype=np.float32) / 4  # no whole number of texels, nor of rows
Y = X[::-1] * 3

HEAD = """#version 450
layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
"""
BUFFERS = """
layout(binding = 0) writeonly buffer O { float y[]; };
layout(binding = 1) readonly buffer I { float x[]; };
#define EACH(value) int i = int(gl_GlobalInvocationID.x); if (i < count) y[i] = value
#define X x[i]
"""
TEXTURES = """
layout(binding = 0, rgba32f) writeonly uniform image3D y;
layout(binding = 1) uniform sampler3D x;
#define AT ivec3(gl_GlobalInvocationID)
#define EACH(value) if (all(lessThan(AT, limits.xyz))) imageStore(y, AT, value)
#define X texelFetch(x, AT, 0)
"""
BROADCASTING = """
struct Tensor { uvec4 sizes[2], order[2], strides[2]; uint rank, count; };
layout(binding = 0) writeonly buffer O { float y[]; };
layout(binding = 1) readonly buffer A { float a[]; };
layout(binding = 2) readonly buffer B { float b[]; };
layout(binding = 3) uniform MO { Tensor of_y; };
layout(binding = 4) uniform MA { Tensor of_a; };
layout(binding = 5) uniform MB { Tensor of_b; };
layout(push_constant) uniform P { float scale; };
uint place(Tensor t, uint i) {
    uint sum = 0;
    for (uint k = 0; k < of_y.rank; k++)
        sum += i / of_y.strides[0][k] % of_y.sizes[0][k] % t.sizes[0][k] * t.strides[0][k];
    return sum;
}
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < of_y.count) y[i] = a[place(of_a, i)] - scale * b[place(of_b, i)];
}"""


def output_of(device, op, *inputs, **options):
    outcome = run_on(device, op, *inputs, **options)
    assert not outcome.faults
    return outcome.output.tolist()


@pytest.mark.parametrize(
    ("tensors", "numbers", "value"),
    [
        (BUFFERS, "push_constant) uniform P { int count; float lo, hi; }", "clamp(X, lo, hi)"),
        (TEXTURES, "push_constant) uniform P { ivec4 limits; float lo, hi; }", "clamp(X, lo, hi)"),
        (BUFFERS, "binding = 2) uniform U { int count; }", "max(X, 0)"),
        (TEXTURES, "binding = 2) uniform U { ivec3 limits; }", "max(X, 0)"),
    ],
    ids=["buffer", "texture", "buffer-uniform", "texture-uniform"],
)
def test_executorch_calls_a_unary_shader(write, tensors, numbers, value):
    kernel = write("k.glsl", f"{HEAD}{tensors}layout({numbers};\nvoid main() {{ EACH({value}); }}")
    got = output_of(VULKAN, "relu", X, kernel=kernel, interface="executorch")
    assert got == np.maximum(X, 0).tolist()


def test_executorch_broadcasts_dense_buffers(check):
    options = {"interface": "executorch", "range": "-100:100"}
    layout = Layout([3, 5, 7], operands=[Layout([3, 1, 7]), Layout([5, 1])])
    assert check(HEAD + BROADCASTING, "sub", layout=layout, **options).passed
    with pytest.raises(InputError, match="in order and with no gaps"):
        check(HEAD + BROADCASTING, "sub", layout=Layout([3, 5], strides=[1, 3]), **options)


def test_executorch_describes_its_textures(write):
    source = f"""{HEAD}{TEXTURES}
        struct Tensor {{ ivec4 sizes; ivec3 extent; ivec4 axes; int packed_axis; }};
        layout(binding = 2) uniform sampler3D other;
        layout(binding = 3) uniform MO {{ Tensor of_y; }};
        layout(binding = 4) uniform MA {{ Tensor of_a; }};
        layout(binding = 5) uniform MB {{ Tensor of_b; }};
        layout(push_constant) uniform P {{ float scale; }};
        void main() {{
            ivec3 limits = of_a.sizes.xyz;
            limits[of_b.packed_axis] /= 4;
            if (limits == of_y.extent) {{ EACH(X - scale * texelFetch(other, AT, 0)); }}
        }}"""
    got = output_of(VULKAN, "sub", X, Y, kernel=write("k.glsl", source), interface="executorch")
    assert got == (X - Y).tolist()


MNN = """
#define ID(axis) (int)get_global_id(axis)
__kernel void on_buffers(int width, int height, __global INPUT_TYPE *a, __global INPUT_TYPE *b,
                         __global OUTPUT_TYPE *y, int n, int activation) {
    for (int i = 4 * ID(0); i < 4 * ID(0) + 4 && ID(0) < width && ID(1) < height; i++) {
#ifdef PACK_LEAVE
        if (i == n) break;
#endif
        float4 in0 = a[i], in1 = b[i];
        y[i] = CONVERT_OUTPUT4(OPERATOR).x + activation;
    }
}"""
MNN_IMAGES = """
#define ID(axis) (int)get_global_id(axis)
#if defined UNARY
__kernel void k(int blocks, int columns, int rows, read_only image2d_t x, write_only image2d_t y) {
    if (ID(0) >= blocks || ID(1) >= columns || ID(2) >= rows) return;
    int2 at = (int2)(ID(0) * UNARY + ID(1), ID(2));
    float4 in = RI_DATA(x, at);
    WI_DATA(y, at, CONVERT_OUTPUT_I4(OPERATOR));
}
#elif defined OPERATOR
__kernel void k(int width, int height, read_only image2d_t a, read_only image2d_t b,
                write_only image2d_t y, int4 shape, int2 is_whole, int activation) {
    if (ID(0) >= shape.z * shape.w || ID(1) >= shape.x * shape.y) return;
    int2 at = (int2)(ID(0), ID(1));
    float4 in0 = RI_DATA(a, at * is_whole.x), in1 = RI_DATA(b, at * is_whole.y);
    WI_DATA(y, at, CONVERT_OUTPUT_I4(OPERATOR));
}
#else
__kernel void k(int g0, int g1, int g2, read_only image2d_t x, write_only image2d_t y,
                int columns, int rows, int blocks) {
    if (ID(0) >= columns || ID(1) >= rows || ID(2) >= blocks) return;
    int2 at = (int2)(ID(2) * columns + ID(0), ID(1));
    INPUT_TYPE_I4 texel = RI_DATA(x, at);
    WI_DATA(y, at, CONVERT_OUTPUT_I4(texel));
}
#endif"""


def test_mnn_calls_a_kernel_on_buffers(write):
    options = {"kernel": write("k.cl", MNN), "interface": "mnn"}
    assert output_of(RUSTICL, "less", X, Y, **options) == (X < Y).tolist()
    with pytest.raises(InputError, match=r"no operator for hypot.*Give -D OPERATOR"):
        run_on(RUSTICL, "hypot", X, Y, **options)


def test_mnn_calls_kernels_on_images(write):
    options = {"kernel": write("k.cl", MNN_IMAGES), "interface": "mnn"}
    assert output_of(RUSTICL, "sub", X, Y, **options) == (X - Y).tolist()
    assert output_of(RUSTICL, "cast", X, output=I32, **options) == X.astype(int).tolist()


@pytest.mark.parametrize(("step", "is_right"), [("columns", True), ("rows", False)])
def test_mnn_has_several_blocks_of_channels_in_a_row(write, step, is_right):
    kernel = write("k.cl", f"#define UNARY {step}\n{MNN_IMAGES}")
    outcome = run_on(RUSTICL, "neg", X, kernel=kernel, interface="mnn")
    assert (outcome.output.tolist() == (-X).tolist()) == is_right
