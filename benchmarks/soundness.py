"""Run seeded random kernels on every driver, and count the outputs that leave their intervals.

    python benchmarks/soundness.py [--count N] [--seed FIRST] [--devices NAME ...] [--show SEED]
        [--reordering]

A failure of the rule `conformant` is a fault of the driver or of the intervals. The kernels allow
no reordering, unless --reordering takes out `precise` and builds OpenCL C with fast maths.
REFIMPL_TEST_INTEL_OPENCL names a conda environment that holds intel-opencl-rt.
"""

import argparse
import os
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np

import refimpl
from refimpl.errors import DeviceError, RefimplError
from refimpl.harness import open_device

INPUTS, HARD = 2048, 256
DEVICES = ("vulkan:llvmpipe", "opencl:portable", "opencl:rusticl", "opencl:intel", "interp")

_GLSL = """#version 450
layout(local_size_x = 64) in;
{buffers}
void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i >= outputs.length()) return;
    {body}
}}
"""
_OPENCL = """{pragmas}__kernel void k({buffers}) {{
    size_t i = get_global_id(0);
    {body}
}}
"""

# In a step, A is the last value, B and C are any values, K is a constant, and R is the result.
# Each entry is a weight, what A is usually brought to first, and the steps, which `|` separates.
# `precise` does not reach into a condition or an index, so those must hold no arithmetic.
_STEPS = [
    (26, None, "A + B|A - B|B - A|A * B|A + K|K - A|A * K|A / K|-A|A * A"),
    (10, None, "A * B + C|C - A * K|A * K + B * C|(A + K) * B|fma(A, B, C)|fma(A, K, B)"),
    (7, "positive", "B / A|K / A|1.0 / A"),
    (7, "positive", "sqrt(A)|rsqrt(A)|log(A)|log2(A)|pow(A, K)|pow(A, B)"),
    (9, "small", "exp(A)|exp(-A)|exp2(A)|sin(A)|cos(A)|tan(A)|sinh(A)|cosh(A)|tanh(A)"),
    (2, "unit", "asin(A)|acos(A)|atanh(A)"),
    (3, None, "atan(A)|atan2(A, B)|asinh(A)|acosh(fabs(A) + 1.0)|radians(A)|degrees(A)"),
    (7, None, "fabs(A)|sign(A)|fmin(A, B)|fmax(A, B)|fmax(A, 0.0)|min(A, K)|clamp(A, -1.0, 2.5)"),
    (5, None, "floor(A)|ceil(A)|trunc(A)|round(A)|rint(A)|fract(A)|A - floor(A)"),
    (3, None, "mix(A, B, 0.25)|step(B, A)|smoothstep(-1.0, 2.0, A)|fmod(A, 1.5)|ldexp(A, -3)"),
    (6, None, "A < B ? C : A|A > K ? B : K|A >= 0.0 ? A : B * K|A == B ? K : A|!(A <= K) ? B : A"),
    (4, None, "if (A > K) R = A * B; else R = C - A;|R = B; if (A < B && C > K) R = A + K;"),
    (1, None, "if (A > 0.0) R = sqrt(A); else if (A < -1.0) R = 1.0 / A; else R = K;"),
    (3, "small", "R = K; for (int j = 0; j < 3; j++) R = R * A + K;"
        "|R = A; for (int j = 1; j < 4; j++) R += B / real(j);"
        "|R = A; for (int j = 0; j < 5 && R < 2.0; j++) R = R * 0.5 + 1.25;"
        "|R = B; for (int j = 0; j < int(clamp(A, 0.0, 4.0)); j++) R *= 0.75;"),
    (3, "small", "real(int(A))|real(int(A * 8.0) & 5)|A - real(int(rint(A)) / 2)"
        "|real(uint(fabs(A) * 3.0) + 1u)"),
    (2, "small", "real R_[4] = {K, B, C, K}; R = R_[int(A) & 3];"),
]  # fmt: skip
_F32_STEPS = [
    (2, None, "as_float(as_int(A) & 0x7fffffff)|as_float(as_int(A) & -65536)"
        "|as_float(as_int(A) ^ (as_int(B) & (1 << 31)))|real((as_int(A) >> 23) & 255) - 127.0"),
    (1, "small", "as_float((int(A) + 127) << 23)"),
    (1, "positive", "as_float(0x5f3759df - (as_int(A) >> 1))"),
]  # fmt: skip
_GLSL_STEPS = [(2, None, "unpackHalf2x16(packHalf2x16(vec2(A, B))).x")]
_OPENCL_STEPS = [
    (5, None, "mad(A, B, C)|mad(A, K, K)|copysign(B, A)|hypot(A, B)|fdim(A, B)|cbrt(A)"),
    (3, "small", "expm1(A)|exp10(A)|erf(A)|erfc(A)|sinpi(A)|cospi(A)|pown(A, 3)"),
    (2, "positive", "log1p(A)|log10(A)|powr(A, B)"),
    (1, None, "real(convert_char_sat_rte(A * 40.0))|real(convert_int_sat(A))"),
]
_OPENCL_F32_STEPS = [
    (2, None, "ushort R_; vstore_half(A, 0, (half *)&R_); R = vload_half(0, (half *)&R_);"),
]
_TAMERS = {
    "positive": "fabs(A) + 0.5|A * A + 0.25|fmax(A, 0.125)",
    "small": "clamp(A, -3.0, 3.0)|A * 0.25|A / (1.0 + fabs(A))",
    "unit": "clamp(A, -0.96875, 0.96875)|A / (1.5 + fabs(A))",
}
_GLSL_NAMES = {
    "fabs": "abs", "fmin": "min", "fmax": "max", "fmod": "mod", "rint": "roundEven",
    "rsqrt": "inversesqrt", "atan2": "atan", "real": "float",
    "as_int": "floatBitsToInt", "as_float": "intBitsToFloat",
}  # fmt: skip
_CONSTANTS = (1.0, 1.0, 0.5, 2.0, 3.0, 0.25, 1.5, -1.0, -0.5, 0.1, 0.044715, 0.79788456, 1.702)


class Kernel(NamedTuple):
    seed: int
    name: str  # of its file
    source: str
    operands: int
    dtype: str
    mediump: bool
    build_options: str | None = None

    def reordering(self) -> "Kernel":
        flags = "-cl-fast-relaxed-math -cl-std=CL3.0" if self.name.endswith(".cl") else None
        return self._replace(source=self.source.replace("precise ", ""), build_options=flags)


def statements(draw, steps, names):
    """A chain of 3 to 15 steps, each of which adds its result to `names`."""
    size, chain = draw.randint(3, 15), []
    while len(chain) < size:
        ((_, needs, choices),) = draw.choices(steps, [each[0] for each in steps])
        if needs and len(chain) + 1 < size and draw.random() < 0.85:
            chain.append(draw.choice(_TAMERS[needs].split("|")))
        chain.append(draw.choice(choices.split("|")))
    if len(names) == 2:
        chain[0] = draw.choice(["x + y", "x - y", "x * y", "x * K + y", "fmax(x, y)"])

    def operand(match):
        if match[0] == "K":
            odd = round(draw.uniform(-3, 3), 3) or 0.3
            value = draw.choice(_CONSTANTS) if draw.random() < 0.7 else odd
            return f"({value})" if value < 0 else str(value)
        return {"A": names[-1], "R": f"t{len(names)}"}.get(match[0]) or draw.choice(names)

    for step in chain:
        text = f"real R; {step}" if ";" in step else f"real R = {step};"
        yield re.sub(r"\b[ABCKR]", operand, text)
        names.append(f"t{len(names)}")


def random_kernel(seed: int) -> Kernel:
    """GLSL for an even seed, and OpenCL C for an odd one."""
    draw, is_glsl = random.Random(seed), seed % 2 == 0
    mediump = seed % 10 == 4
    dtype = "f32" if is_glsl else draw.choices(["f32", "f64", "f16"], [8, 1, 1])[0]
    operands = ["x", "y"][: draw.randint(1, 2)]
    steps = _STEPS + (_GLSL_STEPS if is_glsl else _OPENCL_STEPS)
    if dtype == "f32":
        steps += _F32_STEPS + ([] if is_glsl else _OPENCL_F32_STEPS)
    names = list(operands)
    lines = [f"real {each} = in_{each}[i];" for each in operands]
    lines += [*statements(draw, steps, names), f"outputs[i] = {names[-1]};"]
    body, arrays = "\n    ".join(lines), [*(f"in_{each}" for each in operands), "outputs"]
    if is_glsl:
        body = body.replace("real ", f"precise {'mediump ' * mediump}float ")
        body = re.sub(r"\w+(?=\()", lambda word: _GLSL_NAMES.get(word[0], word[0]), body)
        block = "layout(binding = {0}) buffer B{0} {{ float {1}[]; }};"
        buffers = "\n".join(block.format(*each) for each in enumerate(arrays))
        source = _GLSL.format(buffers=buffers, body=body)
        return Kernel(seed, "k.comp", source, len(operands), dtype, mediump)
    real, suffix = {"f16": ("half", "h"), "f32": ("float", "f"), "f64": ("double", "")}[dtype]
    body = re.sub(r"real (\w+) = fract\((\w+)\)", r"real \1_, \1 = fract(\2, &\1_)", body)
    body = re.sub(r"\b(real|int|uint)\(", r"(\1)(", body)
    body = re.sub(r"\d+\.\d+", rf"\g<0>{suffix}", body.replace("real", real))
    pragmas = ["FP_CONTRACT OFF"] * (seed % 4 == 1)
    pragmas += [f"EXTENSION cl_khr_fp{dtype[1:]} : enable"] * (dtype != "f32")
    source = _OPENCL.format(
        pragmas="".join(f"#pragma OPENCL {each}\n" for each in pragmas),
        buffers=", ".join(f"__global {real} *{each}" for each in arrays),
        body=body,
    )
    return Kernel(seed, "k.cl", source, len(operands), dtype, False)


@cache
def hard_inputs(op, dtype):
    return refimpl.generate(op, dtype=dtype, count=4096).inputs


def inputs_of(kernel: Kernel, op: str) -> list[np.ndarray]:
    """Some of the op's default inputs, eighths (where branches and roundings tie), and any."""
    rng, hard = np.random.default_rng(kernel.seed), hard_inputs(op, kernel.dtype)
    first = 64  # the special values lead
    picked = np.r_[:first, rng.integers(first, hard[0].size, HARD - first)]

    def moderate(like):
        eighths = rng.integers(-32, 33, HARD) / 8
        return np.r_[eighths, rng.uniform(-4, 4, INPUTS - 2 * HARD)].astype(like.dtype)

    return [np.concatenate([each[picked], moderate(each)]) for each in hard]


@cache
def opened(name):
    """Only Intel's own worker is shown its runtime."""
    environment, prefix = {"RUSTICL_ENABLE": "llvmpipe"}, os.getenv("REFIMPL_TEST_INTEL_OPENCL")
    if name == "opencl:intel" and prefix:
        environment["OCL_ICD_VENDORS"] = f"{prefix}/etc/OpenCL/vendors"
        environment["LD_LIBRARY_PATH"] = f"{prefix}/lib:{prefix}/lib/intel-ocl-cpu"
    with mock.patch.dict(os.environ, environment):
        return open_device(name)


def settings(kernel: Kernel, device: str) -> Iterator[tuple[str, dict]]:
    """A label and the options for each way in which the device can legally run the kernel."""
    if device != "interp":
        speaks = device.startswith("vulkan") == kernel.name.endswith(".comp")
        if speaks and kernel.dtype in opened(device).info.types:
            yield device, {}
        return
    # OpenCL requires subnormals in f64, and a division that is correctly rounded in f64 and f16.
    subnormals = ["keep"] + ["flush"] * (kernel.dtype != "f64")
    divide = ["exact"] + ["reciprocal"] * (kernel.dtype == "f32")
    for words in product(["fused", "unfused"], subnormals, divide):
        arithmetic = dict(zip(("mad", "subnormals", "divide"), words, strict=True))
        yield f"interp {' '.join(words)}", {"arithmetic": arithmetic}
        if kernel.mediump:
            yield "interp, mediump in f16", {"arithmetic": arithmetic, "compute": "f16"}


def run(kernel: Kernel, device: str, rule: str = "conformant", **options: object) -> refimpl.Report:
    """The op only gives the kernel its operands; the rule does not ask what it computes."""
    op = "tanh" if kernel.operands == 1 else "add"
    options |= {"dtype": kernel.dtype, "inputs": inputs_of(kernel, op), "rule": rule}
    options |= {"build_options": kernel.build_options}
    shared = SimpleNamespace(build=opened(device).build, close=lambda: None)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(sys.modules[refimpl.run.__module__], "open_device", lambda _: shared),
        mock.patch("refimpl.api.tail_launches.can_have_tail", return_value=False),  # for speed
    ):
        (path := Path(folder, kernel.name)).write_text(kernel.source)
        return refimpl.run(op, device=device, kernel=path, **options)


def worst_of(kernel, report):
    def shown(bits):
        size = int(kernel.dtype[1:]) // 8
        return f"{np.array(bits, f'u{size}').view(f'f{size}')[()]!s} [{bits:#x}]"

    case = report.worst_case
    inputs = ", ".join(map(shown, case.inputs))
    return f"{report.failed} fail; {inputs} gives {shown(case.output)} ({case.kind})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="the first kernel's")
    parser.add_argument("--devices", nargs="+", default=DEVICES, metavar="NAME")
    parser.add_argument("--rule", default="conformant")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print that kernel")
    parser.add_argument("--reordering", action="store_true", help="let the compiler reorder")
    options = parser.parse_args()
    if options.show is not None:
        print(random_kernel(options.show).source)
        return 0
    try:
        found = {device: opened(device).info for device in options.devices}
    except DeviceError as error:
        sys.exit(f"{error}\nChoose others with --devices.")
    # On an Intel CPU, "intel" is in the name of PoCL's device too.
    if "opencl:intel" in found and "Intel" not in found["opencl:intel"].platform:
        sys.exit("opencl:intel found another driver; set REFIMPL_TEST_INTEL_OPENCL.")
    tally = defaultdict(Counter)
    for kernel in map(random_kernel, range(options.seed, options.seed + options.count)):
        kernel, problems = kernel.reordering() if options.reordering else kernel, []
        for device in options.devices:
            for label, setting in settings(kernel, device):
                try:
                    report = run(kernel, device, options.rule, **setting)
                except RefimplError as error:
                    tally[label]["errors"] += 1
                    problems.append(f"{label}: {error}")
                    continue
                counts = {key: getattr(report, key) for key in ("checked", "unjudged", "failed")}
                tally[label].update(counts, kernels=1)
                if report.failed:
                    problems.append(f"{label}: {worst_of(kernel, report)}")
        if problems:
            print(f"seed {kernel.seed}", *problems, kernel.source, sep="\n", flush=True)
    columns = ("kernels", "checked", "unjudged", "failed", "errors")
    print(f"{'device':32}", *(f"{each:>9}" for each in columns))
    for label, counts in sorted(tally.items()):
        print(f"{label:32}", *(f"{counts[each]:9}" for each in columns))
    return int(any(counts["failed"] or counts["errors"] for counts in tally.values()))


if __name__ == "__main__":
    sys.exit(main())
