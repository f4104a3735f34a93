"""Images in the interpreter, against real drivers wherever a specification fixes the result."""

import numpy as np
import pytest

import refimpl
from interpreting import driver_for, line_of, outputs, run, saved
from refimpl.errors import InputError
from refimpl.formats import F16, I8
from refimpl.layout import Layout
from support import assert_same_bits

KERNEL = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__constant sampler_t ZEROS = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
__constant sampler_t BARE = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
__constant sampler_t SMOOTH = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR;
__constant sampler_t SCALED = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
__kernel void k(read_only image2d_t from, write_only image2d_t to, sampler_t edge)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    BODY;
}
"""
FETCH = """
float4 fetch(read_only image2d_t of, sampler_t by, int2 at) { return read_imagef(of, by, at); }
"""
SHADER = """#version 450
layout(binding = 0) uniform {takes} from;
layout(binding = 1, {format}) uniform writeonly {gives} to;
void main()
{{
    ivec3 at = ivec3(gl_GlobalInvocationID);
    {body};
}}
"""
PLANE = np.arange(5 * 7 * 4, dtype=np.float32).reshape(5, 7, 4) - 70
VOLUME = np.arange(3 * 5 * 7 * 4, dtype=np.float32).reshape(3, 5, 7, 4) - 200


def kernel(folder, body, functions=""):
    return saved(folder, "image.cl", functions + KERNEL.replace("BODY", body))


def shader(folder, body, takes="sampler3D", gives="image3D", format="rgba32f"):
    text = SHADER.format(body=body, takes=takes, gives=gives, format=format)
    return saved(folder, "image.comp", text)


def called(way, path, texels, **options):
    call = {"args": "x, out, 0"} if path.suffix == ".cl" else {"bind": "x, out"}
    return way(path, texels.reshape(-1), layout=Layout(texels.shape), **call, **options)


def assert_gives(path, texels, want, **options):
    for on in ("interp", driver_for(path.suffix)):
        assert_same_bits(called(outputs, path, texels, on=on, **options), want.reshape(-1))


def test_opencl_samplers_and_sizes(tmp_path):
    path = kernel(
        tmp_path,
        """int2 size = get_image_dim(from);
        float4 texel = read_imagef(from, at);
        texel.x = fetch(from, ZEROS, at + (int2)(2, -1)).y;
        texel.y = fetch(from, edge, at + (int2)(-2, 1)).z;
        texel.z = read_imagef(from, BARE, convert_float2(at) + 0.75f).x;
        texel.w += size.x + 10 * size.y + 100 * get_image_width(to) + 1000 * get_image_height(to);
        texel.w += get_image_channel_data_type(from) == CLK_FLOAT;
        texel.w += get_image_channel_order(from) == CLK_RGBA;
        write_imagef(to, at, texel)""",
        FETCH,
    )
    zeros = np.pad(PLANE[..., 1], ((1, 0), (0, 2)))[:-1, 2:]
    edges = np.pad(PLANE[..., 2], ((0, 1), (2, 0)), "edge")[1:, :-2]
    assert_gives(path, PLANE, np.stack([zeros, edges, PLANE[..., 0], PLANE[..., 3] + 5759], -1))


def test_opencl_widens_integers_and_saturates_them(tmp_path):
    signed = kernel(tmp_path, "write_imagei(to, at, read_imagei(from, ZEROS, at) * 3)")
    want = np.clip(PLANE * 3, -128, 127).astype(np.int8)
    assert_gives(signed, PLANE.astype(np.int8), want, op="copy")
    unsigned = kernel(tmp_path, "write_imageui(to, at, read_imageui(from, ZEROS, at) + 100)")
    want = np.minimum(PLANE + 200, 255).astype(np.uint8)
    assert_gives(unsigned, (PLANE + 100).astype(np.uint8), want, op="copy")


@pytest.mark.parametrize("suffix", ["h", "f"])
def test_halves_are_read_as_either_type(tmp_path, suffix):
    path = kernel(tmp_path, f"write_image{suffix}(to, at, -read_image{suffix}(from, ZEROS, at))")
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).reshape(-1, 8, 4)
    assert_same_bits(called(outputs, path, halves), -halves.reshape(-1))


def test_a_shader_fetches_loads_and_measures(tmp_path):
    body = """ivec3 size = SIZE + imageSize(to);
        imageStore(to, at, READ.wzyx + size.x + 10 * size.y + 100 * size.z);
        imageStore(to, at + ivec3(7, 0, 0), vec4(0));
        imageStore(to, at - ivec3(0, 5, 0), vec4(0))"""
    for takes, size, read in (
        ("sampler3D", "textureSize(from, 0)", "texelFetchOffset(from, at + 1, 0, ivec3(-1))"),
        ("layout(rgba32f) readonly image3D", "imageSize(from)", "imageLoad(from, at)"),
    ):
        path = shader(tmp_path, body.replace("SIZE", size).replace("READ", read), takes)
        assert_gives(path, VOLUME, VOLUME[..., ::-1] + 714)  # stores outside have no effect


def test_a_shader_converts_to_its_images_format(tmp_path):
    path = shader(tmp_path, "imageStore(to, at, texelFetch(from, at, 0))", format="rgba16f")
    assert_gives(path, VOLUME / 4, (VOLUME / 4).astype(np.float16), op="cast", output=F16)
    steps = refimpl.trace("cast", 1e5, kernel=path, out_dtype="f16").steps
    assert [(x.name, x.event, x.line) for x in steps] == [
        ("convert", "overflow", line_of(path, "imageStore"))
    ]


def test_an_integer_that_does_not_fit_a_shaders_image_is_undefined(tmp_path):
    body = "imageStore(to, at, texelFetch(from, at, 0))"
    path, cast = shader(tmp_path, body, "isampler3D", "iimage3D", "rgba8i"), {"op": "cast"}
    small = (VOLUME // 2).astype(np.int16)
    assert_gives(path, small, small.astype(np.int8), output=I8, **cast)
    wide = VOLUME.astype(np.int16)
    (fault,) = called(run, path, wide, output=I8, params={"saturate": True}, **cast).faults
    assert (fault.kind, fault.count) == ("undefined", (wide != wide.astype(np.int8)).sum())


def test_a_shaders_read_outside_matters_only_if_it_is_used(tmp_path):
    beside = "vec4 next = texelFetch(from, at + ivec3(1, 0, 0), 0);"
    path = shader(tmp_path, f"{beside} imageStore(to, at, at.x < 6 ? next : vec4(0))")
    assert_gives(path, VOLUME, np.pad(VOLUME[:, :, 1:], ((0, 0), (0, 0), (0, 1), (0, 0))))
    path = shader(tmp_path, f"{beside} imageStore(to, at, next)")
    (fault,) = called(run, path, VOLUME).faults
    assert (fault.kind, fault.line, fault.count) == ("undefined", line_of(path, beside), 3 * 5 * 4)
    assert "reading outside an image" in fault.message


@pytest.mark.parametrize(
    ("body", "dtype", "kind", "wording"),
    [
        ("read_imagef(from, BARE, at + 1)", "f4", "out-of-bounds", "(6, 0, 0) in the grid, reads"),
        ("read_imagef(from, at - 1)", "f4", "out-of-bounds", "reads outside an image"),
        ("write_imagef(to, at + 1, 0)", "f4", "out-of-bounds", "writes outside an image"),
        ("read_imagei(from, at)", "f4", "image-format", "an image of f32 as integers"),
        ("read_imageh(from, ZEROS, at)", "f4", "image-format", "an image of f32 as half"),
        ("read_imageui(from, at)", "i1", "image-format", "an image of i8 as unsigned integers"),
        ("write_imagef(to, at, 0)", "u1", "image-format", "writes an image of u8 as floats"),
    ],
)
def test_what_opencl_leaves_undefined_is_a_fault(tmp_path, body, dtype, kind, wording):
    path = kernel(tmp_path, body)
    (fault,) = called(run, path, abs(PLANE).astype(dtype), op="copy").faults
    assert (fault.kind, fault.line) == (kind, line_of(path, body))
    assert wording in fault.message


@pytest.mark.parametrize(
    ("make", "body", "what"),
    [
        (kernel, "write_imagef(to, at, read_imagef(from, SMOOTH, (float2)0))", "linear filtering"),
        (kernel, "write_imagef(to, at, read_imagef(from, SCALED, (float2)0))", "normalised"),
        (shader, "imageStore(to, at, textureLod(from, vec3(0.5), 0))", "filtering"),
    ],
)
def test_filtering_is_refused_with_its_line(tmp_path, make, body, what):
    path = make(tmp_path, body)
    with pytest.raises(InputError, match=f"{path.name}:{line_of(path, body)} uses .*{what}"):
        called(run, path, PLANE)
