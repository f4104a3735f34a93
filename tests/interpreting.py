"""What the interpreter's tests share: running source text on it, and on real drivers."""

from pathlib import Path

import numpy as np

from devices import LAVAPIPE, POCL, run_on
from refimpl.toolchain import Flags, compile_glsl
from support import missing, need_programs

LIBCLC = Path("/usr/lib/clc/spirv64-mesa3d-.spv")

SHADER = """#version 450
{header}
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer In {{ {type} inputs[]; }};
layout(binding = 1) buffer Out {{ {type} outputs[]; }};
{functions}
void main()
{{
    uint i = gl_GlobalInvocationID.x;
    if (i >= inputs.length()) return;
    {type} x = inputs[i];
{body}
}}
"""

KERNEL = """{functions}
__kernel void k(__global const {type} *inputs, __global {type} *outputs, int n)
{{
    int i = get_global_id(0);
    if (i >= n) return;
    {type} x = inputs[i];
{body}
}}
"""


def need_compiler(suffix):
    need_programs(*(["clang-15", "llvm-spirv-15"] if suffix == ".cl" else ["glslangValidator"]))


def need_libclc():
    if not LIBCLC.exists():
        missing(f"{LIBCLC} is not there; it is in Debian's libclc-15")
    return LIBCLC


def write(folder, suffix, body, *, functions="", header="", type="float"):
    """A kernel of the default interface, with `i`, `x`, `inputs` and `outputs` at hand."""
    need_compiler(suffix)
    template = KERNEL if suffix == ".cl" else SHADER
    path = folder / f"kernel{suffix}"
    path.write_text(template.format(body=body, functions=functions, header=header, type=type))
    return path


def saved(folder, name, text):
    """A whole kernel, or a header."""
    need_compiler(Path(name).suffix)
    (folder / name).write_text(text)
    return folder / name


def with_words(source, edit):
    """A shader compiled to a file beside it, after `edit` has had its list of instructions."""
    words = np.frombuffer(compile_glsl(source, Flags(), lines=True), "<u4").tolist()
    instructions, position = [], 5
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        instructions.append([opcode, *words[position + 1 : position + length]])
        position += length
    edit(instructions)
    body = [
        word for opcode, *rest in instructions for word in (len(rest) + 1 << 16 | opcode, *rest)
    ]
    path = source.with_suffix(".spv")
    path.write_bytes(np.array(words[:5] + body, "<u4").tobytes())
    return path


def with_controls(source, *controls, fast_math=None, decorated=None):
    """A shader that declares float controls, which this glslang cannot: ("DenormPreserve", 32).

    `fast_math` is f32's FPFastMathDefault, and `decorated` gives an FPFastMathMode to opcodes. The
    numbers are those of the SPIR-V specification.
    """
    modes = ["DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve"]
    modes += ["RoundingModeRTE", "RoundingModeRTZ"]

    def edit(instructions):
        def first(*wanted):
            return next(n for n, each in enumerate(instructions) if each[0] in wanted)

        main = instructions[first(15)][2]
        for name, width in controls:
            instructions.insert(first(16), [16, main, 4459 + modes.index(name), width])
            instructions.insert(0, [17, 4464 + modes.index(name)])
        if controls:
            name = np.frombuffer(b"SPV_KHR_float_controls\0\0", "<u4").tolist()
            instructions.insert(first(11), [10, *name])
        if fast_math is not None:
            single = next(each[1] for each in instructions if each[0] == 22 and each[2] == 32)
            flags = next(each[2] for each in instructions if each[0] == 43 and each[3] == fast_math)
            instructions.insert(first(16), [331, main, 6028, single, flags])
        for opcode, _, result, *_ in [
            each for each in instructions if each[0] in (decorated or ())
        ]:
            instructions.insert(first(71), [71, result, 40, decorated[opcode]])

    return with_words(source, edit)


def line_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


def driver_for(suffix):
    return POCL if suffix == ".cl" else LAVAPIPE


def run(path, *inputs, on="interp", op="neg", layout=None, **options):
    inputs = [np.asarray(x, getattr(x, "dtype", np.float32)) for x in inputs]
    return run_on(on, op, *inputs, layout=layout, kernel=path, **options)


def outputs(path, *inputs, **options):
    outcome = run(path, *inputs, **options)
    assert outcome.faults == ()
    assert not outcome.unwritten.any()
    return outcome.output
