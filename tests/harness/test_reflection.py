"""What a host is told about a shader."""

import numpy as np
import pytest

import refimpl
from devices import POCL, RUSTICL, get_device
from interpreting import outputs, with_controls, write
from refimpl.errors import InputError
from refimpl.frontends.spirv.binary import read_module
from refimpl.harness.reflection import reflect
from refimpl.harness.signature import Kind, Place
from refimpl.harness.worker.backend import BuildRequest
from refimpl.toolchain import Flags, compile_glsl


def reflected(path):
    code = path.read_bytes() if path.suffix == ".spv" else compile_glsl(path, Flags())
    return reflect(read_module(code, "k"), "k")


def test_a_big_endian_shader_is_read(tmp_path):
    little = compile_glsl(write(tmp_path, ".comp", "outputs[i] = -x;"), Flags())
    path = tmp_path / "big.spv"
    path.write_bytes(np.frombuffer(little, "<u4").astype(">u4").tobytes())
    assert reflected(path) == reflect(read_module(little, "k"), "k")
    assert reflected(path).code == np.frombuffer(little, "<u4").astype(np.uint32).tobytes()
    assert outputs(path, [2.0]).tolist() == [-2]
    assert refimpl.trace(path, 1.0).result == -1


def test_float_controls_are_listed_for_each_width(tmp_path):
    source = write(tmp_path, ".comp", "outputs[i] = x * x;")
    assert reflected(source).float_controls == ()
    declared = [("DenormPreserve", 16), ("DenormPreserve", 32), ("RoundingModeRTZ", 64)]
    assert reflected(with_controls(source, *declared, fast_math=0)).float_controls == (
        ("DenormPreserve", "f16"),
        ("DenormPreserve", "f32"),
        ("FPFastMathDefault", "f32"),
        ("RoundingModeRTZ", "f64"),
    )
    with pytest.raises(InputError, match="both DenormPreserve and DenormFlushToZero for f32"):
        reflected(with_controls(source, ("DenormPreserve", 32), ("DenormFlushToZero", 32)))


@pytest.mark.parametrize(
    ("body", "is_relaxed"),
    [
        ("outputs[i] = x * x;", False),
        ("mediump int k = 2; if (k + k > 0) outputs[i] = x;", False),
        ("mediump float y = x; outputs[i] = y;", True),
        ("mediump vec2 y = vec2(x); outputs[i] = (y * y).x;", True),
    ],
)
def test_relaxed_precision_counts_floats_only(tmp_path, body, is_relaxed):
    assert reflected(write(tmp_path, ".comp", body)).relaxed_precision == is_relaxed


@pytest.mark.parametrize(
    ("body", "selects"),
    [
        ("if (K == 0) x = -x; if (K == 1) x = abs(x);", True),
        ("if (K != 0) x = -x;", True),
        ("switch (K) { case 3: x = -x; }", True),
        ("if (uint(K) == 2u || K > 7) x = -x;", True),
        ("x = chosen(K, x);", True),
        ("if (i >= K) return;", False),
        ("if (i == K) return;", False),
        ("if (i >= (K == 0 ? inputs.length() : K)) return;", False),
        ("if ((K == 0 ? inputs.length() : K) == 1) return;", False),
        ("x *= float(K);", False),
        ("", False),
    ],
)
def test_an_op_type_is_told_from_a_count(tmp_path, body, selects):
    declarations = """layout(constant_id = 4) const int K = 0;
        float chosen(int k, float x) { return k == 1 ? x : -x; }"""
    shader = reflected(write(tmp_path, ".comp", body + "outputs[i] = x;", functions=declarations))
    assert shader.selectors == ({4} if selects else set())
    assert shader.constant_names == {4: "K"}


EVERYTHING = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
struct Pair { int first; vec2 second; };
layout(binding = 5) uniform Sizes { ivec3 limits; float scales[2]; Pair pair; } sizes;
layout(binding = 1) readonly buffer In { float x[]; };
layout(binding = 1) readonly buffer Wide { f16vec4 wide[]; };
layout(binding = 0) writeonly buffer Out { vec3 y[]; };
layout(binding = 2) buffer Spare { uint spare[]; };
layout(binding = 3, rgba16f) writeonly uniform image3D picture;
layout(binding = 4) uniform isampler2D sampled;
layout(binding = 6, r32f) uniform image2D thin;
layout(set = 1, binding = 7) buffer Far { float far[]; };
layout(push_constant) uniform P { uint n; uint64_t big; layout(row_major) mat2 m; } p;
void main() {
    y[p.n] = vec3(x[sizes.limits.x] + float(wide[0].x));
    imageStore(picture, ivec3(0), vec4(texelFetch(sampled, ivec2(0), 0)));
}"""


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    path = tmp_path_factory.mktemp("reflection") / "everything.comp"
    path.write_text(EVERYTHING)
    return reflected(path)


def test_bindings_come_in_order_with_their_types_and_access(everything):
    assert [
        (x.number, x.name, x.kind, x.type, x.stride, x.is_read_only, x.is_write_only, x.is_used)
        for x in everything.at(Place.BINDING)
        if x.kind is not Kind.OTHER
    ] == [
        (0, "y", Kind.BUFFER, "vec3[]", 16, False, True, True),
        (1, "x", Kind.BUFFER, "float[]", 4, True, False, True),
        (1, "wide", Kind.BUFFER, "f16vec4[]", 8, True, False, True),
        (2, "spare", Kind.BUFFER, "uint[]", 4, False, False, False),
        (3, "picture", Kind.IMAGE, "image3D", 8, False, True, True),
        (4, "sampled", Kind.IMAGE, "isampler2D", None, True, False, True),
        (5, "sizes", Kind.UNIFORM, "Sizes", None, True, False, True),
    ]
    assert [x.type for x in everything.parameters if x.kind is Kind.OTHER] == [
        "image2D whose texels are not four floats or four integers",
        "a resource in set 1",
    ]
    assert everything.names_no_local_size


def test_blocks_are_listed_down_to_each_scalar(everything):
    """The offsets are those of std140 for the uniform buffer, and of std430 for push constants."""
    (sizes,) = (x for x in everything.parameters if x.kind is Kind.UNIFORM)
    assert {name: offset for name, offset, _ in sizes.members} == {
        "limits.x": 0,
        "limits.y": 4,
        "limits.z": 8,
        "scales[0]": 16,
        "scales[1]": 32,
        "pair.first": 48,
        "pair.second.x": 56,
        "pair.second.y": 60,
    }
    assert [
        (x.name, x.offset, str(x.scalar)) for p in everything.at(Place.PUSH) for x in p.members
    ] == [
        ("n", 0, "32-bit uint"),
        ("big", 8, "64-bit uint"),
        ("m[0].x", 16, "32-bit float"),
        ("m[0].y", 24, "32-bit float"),
        ("m[1].x", 20, "32-bit float"),
        ("m[1].y", 28, "32-bit float"),
    ]


@pytest.mark.parametrize("device", [POCL, RUSTICL])
def test_an_opencl_driver_says_what_each_argument_is(device):
    source = b"""__kernel void k(__global const float4 *x, __constant unsigned char *table,
        __read_only image2d_t from, __write_only image2d_t to, sampler_t how, ulong offset,
        int3 shape, __local float *scratch) {}"""
    worker = get_device(device).live_worker()
    ticket = worker.send("load", -1, BuildRequest(name="k", code=source))
    formals = worker.receive(ticket, 60, "building").parameters
    worker.send("release", -1)
    assert [(x.name, x.kind, x.type, x.stride, x.is_read_only) for x in formals] == [
        ("x", Kind.BUFFER, "float4", 16, True),
        ("table", Kind.BUFFER, "uchar", 1, True),
        ("from", Kind.IMAGE, "image2d_t", None, True),
        ("to", Kind.IMAGE, "image2d_t", None, False),
        ("how", Kind.SAMPLER, "sampler_t", None, False),
        ("offset", Kind.VALUE, "ulong", 8, False),
        ("shape", Kind.VALUE, "int3", 16, False),
        ("scratch", Kind.OTHER, "__local float *", None, False),
    ]
    assert formals[1].is_constant
    assert formals[3].is_write_only
