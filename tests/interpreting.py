"""What the interpreter's tests share: running source text on it, and on real drivers."""

from pathlib import Path

import numpy as np

from devices import LAVAPIPE, POCL, run_on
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
