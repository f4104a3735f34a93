"""A GLSL compute shader for an op or an expression.

Types narrower than 32 bits travel packed in words, so a device needs no 8- or 16-bit storage.
"""

import math

from refimpl.formats import BF16, F16, F32, F64, I32, Format
from refimpl.harness.job import Job
from refimpl.harness.kernels import common
from refimpl.harness.kernels.common import OwnKernel, compute_type, library

LOCAL_SIZE = 128  # the most that every Vulkan device must allow

_SCALARS = {F16: "float16_t", F32: "float", F64: "double", I32: "int"}
_VECTORS = {F16: "f16vec", F32: "vec", F64: "dvec", I32: "ivec"}

# Any driver may flush a comparison's operands, which matters only if neither is normal. Those are
# compared as their counts of 2^-149, so that a legal driver gives the op's bits.
_LIFT_SUBNORMALS = """    ivec2 bits = floatBitsToInt(vec2(x, y));
    if (((bits.x | bits.y) & 0x7F800000) == 0) {
        vec2 counts = vec2((bits & 0x7FFFFF) * (bits >> 31 | 1));
        a = counts.x;
        b = counts.y;
    }"""


def glsl_source(job: Job) -> OwnKernel:
    """The shader for `job.expr`, or else for `job.op`."""
    compute = compute_type(job)
    formula = common.expression(
        job,
        "GLSL",
        lambda text: text.glsl if compute is not F64 or text.glsl_has_f64 else "",
        "--compute f32, " if compute is F64 else "",
    )
    written_out = common.calls_helpers(job, formula)
    # GLSL's vectors end at four, and its comparison operators take only scalars.
    lanes = 1 if written_out or job.op.is_boolean else min(job.width, 4)
    step = math.lcm(job.width, max(4 // job.output.size, 1))
    names = common.LOADED[: job.op.arity]

    lines = ["#version 450"]
    if compute is F16:
        lines.append("#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require")
    lines.append(f"layout(local_size_x = {LOCAL_SIZE}) in;")
    for binding, name in enumerate(names):
        block = f"In{binding} {{ {_word(job.storage)} in_{name}[]; }}"
        lines.append(f"layout(binding = {binding}) readonly buffer {block};")
    block = f"Out {{ {_word(job.output)} results[]; }}"
    lines += [
        f"layout(binding = {len(names)}) writeonly buffer {block};",
        f"#define V {_SCALARS[compute] if lanes == 1 else f'{_VECTORS[compute]}{lanes}'}",
        f"#define AT_LEAST(a, b) {'((a) >= (b))' if lanes == 1 else 'greaterThanEqual(a, b)'}",
    ]
    if job.storage.size == 2:
        lines.append(library("packing.glsl"))
    if written_out:
        lines += [library("formulas.glsl"), f"float widened(float x) {{ return {formula}; }}"]
        formula = "widened(float(x))"
    result = "uint" if job.op.is_boolean else "V"
    start = f"{result} f({', '.join(f'V {name}' for name in names)}) {{"
    start += f" V {common.own_names(job.op)};" if job.op.arity > 1 else ""
    if job.op.is_boolean:
        lines.append(start)
        lines += [_LIFT_SUBNORMALS] if job.expr is None and compute is F32 else []
        lines.append(f"    return uint(bool({formula}\n)); }}")
    else:
        lines.append(f"{start} return V({formula}\n); }}")

    lines += ["void main()", "{", "    uint i = gl_GlobalInvocationID.x;"]
    results = []
    for first in range(0, step, lanes):
        places = range(first, first + lanes)
        loads = [", ".join(_load(x, k, step, job.storage, compute) for k in places) for x in names]
        call = f"f({', '.join(f'V({each})' for each in loads)})"
        lines.append(f"    {result} r{first} = {call};")
        results += [f"r{first}" if lanes == 1 else f"r{first}[{k}]" for k in range(lanes)]
    words = _packed(results, job.output, compute)
    lines += [f"    results[i * {len(words)}u + {k}u] = {word};" for k, word in enumerate(words)]
    return OwnKernel("\n".join([*lines, "}", ""]), step)


def _word(fmt: Format) -> str:
    return "uint" if fmt.size < 4 else _SCALARS[fmt]


def _load(name: str, place: int, step: int, storage: Format, compute: Format) -> str:
    if storage.size >= 4:
        return f"in_{name}[i * {step}u + {place}u]"
    word = f"in_{name}[i * {step // 2}u + {place // 2}u]"
    if compute is F16:
        return f"unpackFloat2x16({word})[{place % 2}]"
    return f"widen_{storage}({word} {'>> 16' if place % 2 else '& 0xFFFFu'})"


def _packed(results: list[str], output: Format, compute: Format) -> list[str]:
    if output.size >= 4:
        return [f"{_SCALARS[output]}({result})" for result in results]
    per_word = 4 // output.size
    groups = [results[first : first + per_word] for first in range(0, len(results), per_word)]
    if output is F16 and compute is F16:
        return [f"packFloat2x16(f16vec2({low}, {high}))" for low, high in groups]
    narrow = f"narrow_{output}" if output in (F16, BF16) else ""
    return [
        " | ".join(f"{narrow}({result}) << {k * output.width}" for k, result in enumerate(group))
        for group in groups
    ]
