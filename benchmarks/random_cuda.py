"""Seeded random CUDA kernels of two inputs, of the kinds that people write."""

import random
from typing import NamedTuple

OPTIONS = [""] * 9 + ["--use_fast_math"] * 7
OPTIONS += [
    "-fmad=false",
    "-ftz=true",
    "-prec-div=false -prec-sqrt=false",
    "-ftz=true -prec-div=false",
]
CONSTANTS = (
    *(0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 0.25, 0.125, 0.1, 0.01, 1e-5, 20.0, 127.0, -1.0, -0.5, -2.0),
    *(0.044715, 0.79788456, 0.70710678, 1.702, 1.44269504, 0.69314718, 0.16666667),
)
ARITHMETIC = ["{} + {}"] * 5 + ["{} * {}"] * 8 + ["{} - {}"] * 3 + ["{} / {}"] * 3 + ["-{}"]


def calls(names, arity=1, suffix=""):
    return [f"{name}{suffix}({', '.join(['{}'] * arity)})" for name in names.split()]


def library(suffix):
    often = calls("exp log tanh sqrt rsqrt fabs erf", 1, suffix) + calls("fmin fmax", 2, suffix)
    seldom = "exp2 expm1 log2 log1p sin cos tan atan asin sinh cosh erfc cbrt floor ceil rint round"
    others = calls("pow copysign atan2 hypot fmod", 2, suffix) + calls("fma", 3, suffix)
    return 3 * often + calls(seldom, 1, suffix) + others


def halves(prefix):
    functions = calls(" ".join(prefix + f for f in ("exp", "exp2", "log", "sqrt", "rsqrt", "rcp")))
    two = "2" * (prefix == "h2")
    return (
        functions
        + calls("__habs", 1, two)
        + calls("__hmax __hmin", 2, two)
        + calls("__hfma", 3, two)
    )


INTRINSICS = calls("__expf __expf __logf __log2f __sinf __cosf __saturatef __frcp_rn __fsqrt_rn")
INTRINSICS += calls("__fdividef __fdividef __powf __fmul_rn __fadd_rn __fadd_rz __fmul_ru", 2)


class Family(NamedTuple):
    dtype: str
    stored: str
    computed: str
    constant: str
    functions: list
    header: str = ""
    lanes: int = 1  # elements in a `stored`


SINGLE = Family("f32", "float", "float", "{!r}f", library("f") + INTRINSICS)
HALF = Family("f16", "__half", "__half", "__float2half({!r}f)", halves("h"), "cuda_fp16.h")
BRAIN = Family(
    "bf16", *["__nv_bfloat16"] * 2, "__float2bfloat16({!r}f)", halves("h"), "cuda_bf16.h"
)
FAMILIES = [SINGLE] * 13 + [
    SINGLE._replace(dtype="f16", stored=HALF.stored, header=HALF.header),
    SINGLE._replace(dtype="bf16", stored=BRAIN.stored, header=BRAIN.header),
    HALF,
    BRAIN,
    Family("f16", *["__half2"] * 2, "__float2half2_rn({!r}f)", halves("h2"), HALF.header, 2),
    *[Family("f64", "double", "double", "{!r}", library(""))] * 2,
]


class Writer:
    """Each statement takes the newest value, so that none is dead."""

    def __init__(self, rng, family):
        self.rng, self.family, self.names, self.lines = rng, family, ["b", "a"], []

    def constant(self):
        return f"({self.family.constant.format(self.rng.choice(CONSTANTS))})"

    def term(self, depth):
        if depth and self.rng.random() < 0.4:
            return self.expression(self.rng.choice(self.names), depth - 1)
        return self.constant() if self.rng.random() < 0.5 else self.rng.choice(self.names)

    def expression(self, first, depth=2):
        rng = self.rng
        if depth and rng.random() < 0.4:
            first = self.expression(first, depth - 1)
        form = rng.choice(ARITHMETIC if rng.random() < 0.65 else self.family.functions)
        operands = [first, *(self.term(depth) for _ in range(form.count("{}") - 1))]
        rng.shuffle(operands)
        return f"({form.format(*operands)})"

    def test(self):
        relation = self.rng.choice(["<", ">", "<=", ">="])
        return f"{self.rng.choice(self.names)} {relation} {self.term(0)}"

    def statement(self):
        last, name, kind = self.names[-1], f"t{len(self.lines)}", self.rng.random()
        value, other = self.expression(last), self.expression(self.rng.choice(self.names), 1)
        declared = f"{self.family.computed} {name}"
        if kind < 0.72 or self.family.lanes > 1:
            line = f"{declared} = {value};"
        elif kind < 0.84:
            line = f"{declared} = {self.test()} ? {value} : {other};"
        elif kind < 0.94:
            line = f"{declared} = {last}; if ({self.test()}) {name} = {value};"
        else:
            rounds = self.rng.choice(["3", "2 + (n > 0)"])
            line = f"{declared} = {other}; for (int k = 0; k < {rounds}; k++) "
            line += f"{name} = {name} * {last} + {self.term(0)};"
        self.lines.append(line)
        self.names.append(name)


PLAIN = "if (i < n) out[i] = f(a[i], b[i], n);"
STRIDING = "for (; i < n; i += gridDim.x * blockDim.x) out[i] = f(a[i], b[i], n);"


class Kernel(NamedTuple):
    """Its arguments are a, b, out and n, where n counts vectors of `width` elements."""

    source: str
    dtype: str
    width: int
    options: str


def random_kernel(seed):
    rng = random.Random(seed)
    family = rng.choice(FAMILIES)
    writer, stored, computed = Writer(rng, family), family.stored, family.computed
    for _ in range(rng.randint(2, 5)):
        writer.statement()
    lines = [
        f"#include <{family.header}>" if family.header else "",
        f"__device__ {computed} f({computed} a, {computed} b, int n) {{",
        *writer.lines,
        f"return {writer.names[-1]};\n}}",
        'extern "C" __global__',
        f"void k(const {stored}* a, const {stored}* b, {stored}* out, int n) {{",
        "int i = blockIdx.x * blockDim.x + threadIdx.x;",
        rng.choice([PLAIN, PLAIN, PLAIN, STRIDING]),
        "}\n",
    ]
    return Kernel("\n".join(lines), family.dtype, family.lanes, rng.choice(OPTIONS))
