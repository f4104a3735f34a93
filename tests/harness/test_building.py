"""Preambles, headers, macros and targets, in every language and with every compiler."""

import re

import numpy as np
import pytest

import refimpl
from devices import OPENCL, RUSTICL, VULKAN, run_on
from kernels import c, glsl, opencl
from refimpl.errors import DeviceError, InputError
from refimpl.frontends.spirv.binary import read_module
from refimpl.toolchain import Flags, compile_glsl, compile_opencl
from support import assert_same_bits, need_programs

X = np.arange(1, 102, dtype=np.float32)
GLSL_COMPILERS = ["glslangValidator", "glslc"]
KERNELS = {
    "k.comp": glsl("y[i] = first(x[i]);"),
    "k.cl": opencl("out[i] = first(in[i]);"),
    "k.c": c("out[i] = first(in[i]);").replace("void k", "void entry"),
}
ROUTES = [
    (VULKAN, "k.comp", "glslangValidator"),
    (VULKAN, "k.comp", "glslc"),
    ("interp", "k.cl", "clang-15"),
    (OPENCL, "k.cl", None),
    (RUSTICL, "k.cl", None),
    ("c", "k.c", "gcc"),
]


@pytest.fixture(params=GLSL_COMPILERS)
def compiler(request):
    need_programs(request.param)
    return request.param


@pytest.mark.parametrize(("device", "name", "compiler"), ROUTES)
def test_preambles_come_in_order_between_the_macros_and_the_kernel(write, device, name, compiler):
    need_programs(*filter(None, [compiler]))
    write("shift.h", "#error the preamble has a header of this name beside it")
    write("a b/shift.h", "#define SHIFT 5.0f")
    preamble = (
        write("a b/one.h", '#include "shift.h"\n#if LEVEL == 2\n#define TWO 2.0f\n#endif // open'),
        write("two.h", "float first(float v) { return PICK(v * TWO, 7.0f) + SHIFT + MORE; }"),
    )
    flags = Flags(
        defines=("LEVEL=2", "PICK(p, q)=((p) > q ? (p) : q)"),
        options=("-DMORE=(3.0f - 2.0f)",),
        preamble=preamble,
        compiler=compiler,
    )
    entry = "entry" if device == "c" else None
    outcome = run_on(device, "neg", X, kernel=write(name, KERNELS[name]), flags=flags, entry=entry)
    assert_same_bits(outcome.output, np.maximum(2 * X, 7) + 6)


@pytest.mark.parametrize(("device", "name", "compiler"), ROUTES[:-1])
def test_errors_name_the_users_files_and_lines(write, device, name, compiler):
    need_programs(*filter(None, [compiler]))
    preamble = write("pre.h", "\n\nfloat first(float v) { return oops; }")
    flags = Flags(defines=("A=1",), preamble=(preamble,), compiler=compiler)
    text = "/* a\n b */\n" + KERNELS[name]
    with pytest.raises(DeviceError, match=r"pre\.h:3:"):
        run_on(device, "neg", X, kernel=write(name, text), flags=flags)
    write("pre.h", "\n\nfloat first(float v) { return v; }")
    with pytest.raises(DeviceError, match=rf"{name}:{text.count(chr(10)) + 1}:") as error:
        run_on(device, "neg", X, kernel=write(name, text.replace("[i])", "[oops])")), flags=flags)
    assert "joined" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "compiler"), [("k.comp", "glslangValidator"), ("k.comp", "glslc"), ("k.cl", None)]
)
def test_a_trace_shows_the_users_files_and_lines(write, name, compiler):
    need_programs(compiler or "clang-15")
    write("inc/half.h", "\nfloat halved(float v) { return v * 0.5f; }")
    preamble = write(
        "pre.h", '#include "inc/half.h"\n\nfloat first(float v) { return halved(v) / 3.0f; }'
    )
    text = "// a comment\n" + KERNELS[name].replace("first(", "-first(")
    trace = refimpl.trace(
        "neg", 4.0, kernel=write(name, text), preamble=preamble, compiler=compiler
    )
    places = {step.place: step.source for step in trace.steps}
    assert "v * 0.5f" in places["half.h:2"]
    assert "/ 3.0f" in places["pre.h:3"]
    assert "-first(" in places[f"{name}:{text.count(chr(10)) + 1}"]


HEADS = {
    "comments": "// #version 100\n/* #version 110\n */\n\n  # version 450 core // why\n",
    "comment that runs on": "#version 450 /* one\n two */\n",
    "crlf": "// a\r\n#version 450\r\n",
    "the preamble's": "",
}


@pytest.mark.parametrize(("head", "compiler"), list(zip(HEADS, GLSL_COMPILERS * 2, strict=True)))
def test_a_shaders_preamble_follows_its_version(write, compiler, head):
    need_programs(compiler)
    preamble = write(
        "pre.glsl",
        ("" if HEADS[head] else "#version 450\n")
        + "#extension GL_EXT_control_flow_attributes : require\nlayout(local_size_x = 8) in;",
    )
    text = f"""{HEADS[head]}#extension GL_EXT_shader_16bit_storage : require
        layout(binding = 0) buffer B {{ int y[]; }};
        void main() {{ [[unroll]] for (int i = 0; i < 2; i++) y[i] = oops; }}"""
    flags = Flags(preamble=(preamble,), compiler=compiler)
    with pytest.raises(DeviceError, match=rf"k\.comp:{text.count(chr(10)) + 1}:.*oops"):
        compile_glsl(write("k.comp", text), flags)
    module = read_module(compile_glsl(write("k.comp", text.replace("oops", "1")), flags), "k")
    assert list(module.modes.values()) == [[[8, 1, 1]]]


def test_a_shader_includes_with_no_extension_line(write, compiler):
    write("up.glsl", "#define UP 1.0")
    write("lib/near.glsl", "#define NEAR 2.0")
    far = write("lib/far.glsl", '#include "near.glsl"\n#define FAR 4.0')
    write("lib/angle.glsl", "#define ANGLE 8.0")
    includes = '#include "../up.glsl"\n#include "far.glsl"\n#include <angle.glsl>'
    kernel = write("src/k.comp", glsl("y[i] = x[i] + UP + NEAR + FAR + ANGLE;", includes))
    flags = Flags(includes=(str(far.parent),), compiler=compiler)
    assert_same_bits(run_on(VULKAN, "neg", X, kernel=kernel, flags=flags).output, X + 15)


SUBGROUPS = "#extension GL_KHR_shader_subgroup_arithmetic : require"


@pytest.mark.parametrize(
    ("more", "options", "minor"),
    [
        ("", "", 0),
        (SUBGROUPS, "", 3),
        ("", "--target-env vulkan1.1 --target-spv=spv1.4", 4),
    ],
)
def test_the_target_is_the_oldest_that_works_unless_it_is_named(
    write, compiler, more, options, minor
):
    kernel = write("k.comp", glsl(f"y[i] = {'subgroupAdd' if more else ''}(x[i]);", more))
    code = compile_glsl(kernel, Flags(options=tuple(options.split()), compiler=compiler))
    assert code[4:8] == bytes([0, minor, 1, 0])


@pytest.mark.parametrize(("compiler", "options"), [("glslangValidator", ()), ("glslc", ("-O",))])
def test_constants_keep_their_names(write, compiler, options):
    need_programs(compiler)
    more = "layout(push_constant) uniform P { float gain; };"
    more += "layout(constant_id = 0) const float bias = 0;"
    kernel = write("k.comp", glsl("y[i] = x[i] * gain + bias;", more))
    code = compile_glsl(kernel, Flags(options=options, compiler=compiler))
    assert "bias" in read_module(code, "k").names.values()
    assert re.search(rb"\x06\0.\0.{8}gain\0", code, re.DOTALL)  # OpMemberName


def test_opencl_arguments_keep_their_names_and_types(write):
    need_programs("clang-15", "llvm-spirv-15")
    kernel = write("k.cl", opencl("", ", __global const uchar *mask, uint count"))
    module = read_module(compile_opencl(kernel, Flags()), "k")
    assert {"in", "out", "mask", "count"} <= set(module.names.values())
    assert "kernel_arg_type.k.float*,float*,uchar*,uint," in module.strings.values()
    assert "kernel_arg_type_qual.k.,,const,," in module.strings.values()


@pytest.mark.parametrize(
    ("device", "name", "flags", "message"),
    [
        (VULKAN, "k.spv", {"preamble": "other"}, "already compiled, so --preamble"),
        ("interp", "k.spv", {"compiler": "glslc"}, "already compiled, so --preamble and --comp"),
        ("c", "k.so", {"sources": "other"}, "other cannot be linked"),
        (VULKAN, "k.comp", {"sources": "other"}, "only the c device links"),
        ("interp", "k.cl", {"sources": "other"}, "only the c device links"),
        (OPENCL, "k.cl", {"compiler": "gcc"}, "has its own compiler"),
        (OPENCL, "k.cl", {"preamble": "absent"}, "cannot read .*absent"),
        ("c", "k.c", {"sources": "absent"}, "cannot read .*absent"),
    ],
)
def test_flags_that_cannot_apply_are_refused(write, device, name, flags, message):
    folder = write("other", "").parent
    flags = {key: x if key == "compiler" else (folder / x,) for key, x in flags.items()}
    with pytest.raises(InputError, match=message):
        run_on(device, "neg", X, kernel=write(name, KERNELS.get(name, "x")), flags=Flags(**flags))


def test_a_chosen_compiler_is_never_replaced(write):
    with pytest.raises(DeviceError, match="'glslcc' is not a program") as error:
        compile_glsl(write("k.comp", glsl("")), Flags(compiler="glslcc"))
    assert error.value.kind == "missing"
