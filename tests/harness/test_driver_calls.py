"""Every kind of argument, and images, on real drivers."""

import itertools
import re
from contextlib import closing

import numpy as np
import pytest

from devices import LAVAPIPE, OPENCL, RUSTICL, VULKAN, get_device, need_device, run_on, validated
from kernels import glsl, home_of, opencl
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, I32, TYPES, U8
from refimpl.harness import Job, open_device
from refimpl.harness.interfaces import get_interface
from refimpl.layout import Layout
from refimpl.ops import Call, get_op
from refimpl.toolchain import Flags

NEG = Call(get_op("neg"), F32)
# Each value takes part in the result, which is -x only if all of them arrive.
ARGUMENTS = """
typedef struct { char tag; float scale; long big; } Settings;
typedef ulong Wide;
typedef float Real;
__kernel void k(short minus, __global Real *out, __constant float *table, Wide far, int3 three,
                __global const float *x, __global const int *null, uchar byte, Settings s, uint n) {
    size_t i = get_global_id(0) + 8 * get_global_id(1) + 32 * get_global_id(2);
    bool right = minus == -3 && far == 1ul << 40 && all(three == (int3)(1, 2, 3)) && !null
        && byte == 200 && s.tag == 7 && s.big == -(1l << 35) && table[1] == 0.25f
        && get_local_size(1) == 2;
    if (i < n) out[i] = right ? s.scale * x[i] : 0;
}"""
ARGUMENTS_CALL = {
    "args": "-3, out, [0.5, 0.25], 1 << 40, [1, 2, 3], x, 0, 200, "
    "[i8(7), -1.0, i64(-(1 << 35))], n",
    "grid": "8, 4, cdiv(n, 32)",
    "local": "4, 2",
}
BINDINGS = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_KHR_shader_subgroup_vote : require
layout(binding = 0, std430) uniform U { float scales[2]; int16_t minus; } u;
layout(binding = 1) writeonly buffer Out { float y[]; };
layout(binding = 2) buffer Spare { float spare[]; };
layout(binding = 4) readonly buffer In { float x[]; };
layout(binding = 4) readonly buffer Bits { uint bits[]; };
layout(binding = 5, scalar) readonly buffer Table { uint8_t byte; vec3 three; } t;
layout(binding = 6, rgba8i) uniform iimage2D unseen;
layout(binding = 7) uniform sampler3D unsampled;
layout(push_constant) uniform P { uint n; uint64_t far; ivec4 many[4]; } p;
void main() {
    uvec3 at = gl_GlobalInvocationID;
    uint i = at.x + 8 * at.y + 32 * at.z;
    bool right = int(u.minus) == -3 && uint(t.byte) == 200 && t.three.z == 3 && p.many[3].w == 15
        && p.far == uint64_t(1) << 40 && gl_LocalInvocationID.y == at.y % 2;
    right = subgroupAll(right);
    if (i < p.n) y[i] = right && floatBitsToUint(x[i]) == bits[i] ? u.scales[1] * x[i] : 0;
}"""
BINDINGS_CALL = {
    "bind": "[5, -1, -3], out, 0, 0, x, [200, 1, 2, 3]",
    "push": f"n, 1 << 40, {list(range(16))}",
    "grid": "8, 4, cdiv(n, 32)",
    "local": "4, 2",
}
IMAGE_2D = """
__kernel void k(__read_only image2d_t x, sampler_t how, __write_only image2d_t y) {
    int2 at = (int2)(get_global_id(0), get_global_id(1)), from = at, to = at;
    FAULT;
    write_imageT(y, to, read_imageT(x, how, from).LANES);
}"""
IMAGE_3D = """#version 450
layout(local_size_x = 4, local_size_y = 2, local_size_z = 2) in;
layout(binding = 0, FORMAT) writeonly uniform Timage3D y;
layout(binding = 1) uniform Tsampler3D x;
void main() {
    ivec3 at = ivec3(gl_GlobalInvocationID), from = at, to = at;
    if (any(greaterThanEqual(at, imageSize(y)))) return;
    FAULT;
    imageStore(y, to, texelFetch(x, from, 0).LANES);
}"""
TEXELS = {"f32": "32f", "f16": "16f", "i32": "32i", "i16": "16i", "i8": "8i", "u8": "8ui"}
SMALL = {"count": 300, "range": "1:100", "rule": "bits"}


def image_kernel(device, dtype="f32", fault="", lanes="xyzw"):
    """It copies an image."""
    suffix, is_shader = TEXELS[dtype].lstrip("0123456789"), device == VULKAN
    text = IMAGE_3D if is_shader else IMAGE_2D.replace("imageT", f"image{suffix}")
    text = re.sub(r"\bT", {"f": "", "i": "i", "ui": "u"}[suffix], text)
    text = text.replace("FORMAT", f"rgba{TEXELS[dtype]}")
    return text.replace("FAULT", fault).replace("LANES", lanes)


def test_opencl_is_passed_every_kind_of_argument(check):
    assert check(ARGUMENTS, device=RUSTICL, **ARGUMENTS_CALL, **SMALL).passed


@pytest.mark.parametrize("feed", ["host", "device"])
def test_vulkan_is_passed_every_kind_of_argument_validly(monkeypatch, capsys, write, feed):
    """With SPIR-V 1.6, in which the bindings that a shader merely declares count too."""
    monkeypatch.setenv("REFIMPL_FEED", feed)
    interface = get_interface("default").overridden(BINDINGS_CALL)
    flags = Flags(options=("--target-env", "vulkan1.3" if feed == "host" else "vulkan1.1"))
    job = Job(call=NEG, kernel=write("k.comp", BINDINGS), interface=interface, flags=flags)
    x = np.arange(1, 1001, dtype=np.float32)
    with validated(monkeypatch, capsys) as device:
        program = device.build(job)
        outcome = program.run([x], Layout([x.size]))
        assert (outcome.output.tolist(), outcome.faults) == ((-x).tolist(), ())
        assert_streams(program)
        for fmt in (F16, U8):
            kernel = write("image.comp", image_kernel(VULKAN, fmt.name))
            program = device.build(Job(call=Call(get_op("copy"), fmt), kernel=kernel))
            values = np.arange(5000).astype(fmt.dtype)
            assert program.run([values], Layout([5000])).output.tolist() == values.tolist()


def test_opencl_keeps_its_arguments_in_memory_of_its_own(monkeypatch, write):
    monkeypatch.setenv("REFIMPL_FEED", "device")
    source = ARGUMENTS.replace("__constant", "__global")  # that kind is never streamed
    interface = get_interface("default").overridden(ARGUMENTS_CALL)
    with closing(open_device(need_device(OPENCL))) as device:
        job = Job(call=NEG, kernel=write("k.cl", source), interface=interface)
        assert_streams(device.build(job))
        job = Job(call=Call(get_op("copy"), F32), kernel=write("k.cl", image_kernel(OPENCL)))
        x = np.arange(5000, dtype=np.float32)
        assert device.build(job).run([x], Layout([x.size])).output.tolist() == x.tolist()


@pytest.mark.parametrize("feed", ["host", "device"])
@pytest.mark.parametrize("name", [RUSTICL, VULKAN])
def test_images_stream_as_they_run(monkeypatch, write, name, feed):
    monkeypatch.setenv("REFIMPL_FEED", feed)
    file = "k.comp" if name == VULKAN else "k.cl"
    with closing(open_device(need_device(name))) as device:
        for fault in ("", "if (at.x == 2 && at.y == 1) return"):
            kernel = write(file, image_kernel(name, fault=fault, lanes="yxwz"))
            program = device.build(Job(call=Call(get_op("copy"), F32), kernel=kernel))
            wanted = program.run_patterns(0x3F800000, 5000, False)
            program.run = program.run if fault else None
            *_, chunk = program.stream([0, 9, 0x3F800000], 5000)
            assert chunk.outcome.output.tobytes() == wanted.output.tobytes()
            assert (chunk.outcome.unwritten is None) == (not fault)


def assert_streams(program):
    assert program.launcher.streamed(1000)
    for chunk in program.stream([0x3F800000, 0x40000000], 1000):
        assert not chunk.outcome.faults
        want = np.arange(1000, dtype=np.uint32) + np.uint32(chunk.start | 1 << 31)
        assert chunk.outcome.output.view(np.uint32).tolist() == want.tolist()


@pytest.mark.parametrize(
    ("device", "dtype"), [*itertools.product([RUSTICL, VULKAN], TEXELS), (OPENCL, "i16")]
)
def test_images_hold_each_type(write, device, dtype):
    x = np.arange(-1500, 1500).astype(TYPES[dtype].dtype)
    kernel = write(
        "k.comp" if device == VULKAN else "k.cl", image_kernel(device, dtype, lanes="yxwz")
    )
    outcome = run_on(device, "copy", x, kernel=kernel)
    assert outcome.output.tolist() == x.reshape(-1, 2)[:, ::-1].ravel().tolist()
    assert not outcome.faults
    assert not outcome.unwritten.any()


@pytest.mark.parametrize("device", [RUSTICL, VULKAN])
def test_a_texel_that_is_never_written_is_found(check, device):
    source = image_kernel(device, "f16", "if (at.x == 2 && at.y == 1) return")
    report = check(source, "copy", device=device, dtype="f16", layout=Layout([5, 7, 4]))
    assert not report.passed
    assert "4 elements still hold what the buffer started with (first at [1, 2, 0])" in str(report)


def test_a_driver_may_truncate_as_it_writes_an_image_of_f16(check):
    """Mesa's does, and OpenCL's conversion rules for images allow it."""
    options = {
        "device": RUSTICL,
        "dtype": "f16",
        "compute": "f32",
        "rule": "opencl",
        "explain": False,
    }
    source = image_kernel(RUSTICL, "f16", "float4 v = read_imagef(x, how, at)", "xyzw * v")
    assert check(source, "square", count=2000, **options).passed
    assert not check(source.replace("* v", "* v * 1.002f"), "square", count=2000, **options).passed


@pytest.mark.parametrize("device", [RUSTICL, VULKAN])
def test_swapped_axes_and_lanes_fail(check, device):
    options = {"device": device, "count": 5000, "rule": "bits", "explain": False}
    assert not check(image_kernel(device, fault="from.xy = at.yx"), "copy", **options).passed
    report = check(image_kernel(device, lanes="xywz"), "copy", **options)
    assert not report.passed
    assert "lie in lanes 2, 3 of each 4" in str(report)


@pytest.mark.parametrize(
    ("source", "fmt", "flags", "cause"),
    [
        (image_kernel(VULKAN, "f16"), F32, {}, "image of 16-bit floats where the data is f32"),
        (image_kernel(VULKAN), I32, {}, "image of floats where the data is i32"),
        (image_kernel(VULKAN), BF16, {}, "cannot hold bf16"),
        (
            glsl("y[i] = p.v[i].x;", "layout(push_constant) uniform P { vec4 v[300]; } p;"),
            F32,
            {"push": str([0] * 1200)},
            "4800 bytes of push constants; the device takes",
        ),
        (opencl("out[i] = in[i];"), F32, {"local": "1 << 20"}, "work-groups of 1048576×1×1"),
        (
            "typedef struct { int a; long b; } S;" + opencl("out[i] = s.b;", ", S s"),
            F32,
            {"args": "x, out, [1, 2]"},
            "is a S of 16 bytes, and is given 8",
        ),
    ],
    ids=["format", "kind", "bf16", "push", "group", "struct"],
)
def test_what_a_driver_must_not_be_given_is_refused(write, source, fmt, flags, cause):
    device, name = home_of(source)
    job = Job(
        call=Call(get_op("cast"), fmt, None, F32),
        kernel=write(name, source),
        interface=get_interface("default").overridden(flags),
    )
    with pytest.raises(InputError, match=cause), closing(get_device(device).build(job)) as program:
        program.run([np.ones(100, fmt.dtype)], Layout([100]))


def test_a_feature_that_the_device_lacks_is_named(check):
    need_device(LAVAPIPE)
    source = glsl("y[i] = subgroupClusteredAdd(x[i], 1);").replace(
        "450", "450\n#extension GL_KHR_shader_subgroup_clustered : require", 1
    )
    try:
        assert check(source, "copy", device=LAVAPIPE, **SMALL).passed  # Mesa gained it later
    except InputError as error:
        assert "needs GL_KHR_shader_subgroup_clustered, which llvmpipe" in str(error)
