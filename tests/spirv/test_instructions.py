"""Instructions one by one, against PoCL and lavapipe."""

import re

import numpy as np
import pytest

from interpreting import driver_for, outputs, write
from support import assert_same_bits

EDGE_WORDS = [0, 1, 2, 7, 31, 32, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFFFF]
EDGE_WORDS += [~word & 0xFFFFFFFF for word in EDGE_WORDS]
EDGE_FLOATS = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 1e-40, 1e-8, 65520.0, 3e9, 3e38, np.inf, np.nan]
EDGE_FLOATS += [-x for x in EDGE_FLOATS]

OPENCL_HELPERS = """
#pragma OPENCL FP_CONTRACT OFF
#define FOLD __attribute__((overloadable)) uint fold
FOLD(uint n) { return n; }
FOLD(int n) { return n; }
FOLD(ulong n) { return (uint)n + 3 * (uint)(n >> 32); }
FOLD(long n) { return fold((ulong)n); }
FOLD(float x) { return isnan(x) ? 1u : as_uint(x); }
FOLD(double x) { return isnan(x) ? 1u : fold(as_ulong(x)); }
FOLD(float4 v) { return fold(v.x) + 3 * fold(v.y) + 5 * fold(v.z) + 7 * fold(v.w); }
FOLD(int4 v) { return v.x + 3 * v.y + 5 * v.z + 7 * v.w; }
typedef struct { char tag; float value; short rest[3]; } Record;
typedef struct __attribute__((packed)) { char tag; uint word; } Packed;
__constant Record RECORDS[3] = {{1, 2.5f, {3, 4, 5}}, {6, 7.5f, {8, 9, 10}}, {0}};
__constant uchar BYTES[8] = {1, 2, 3, 250, 5, 6, 7, 8};
inline float changed(Record r, float x) { r.value += x; return r.value * r.rest[1]; }
Record made(float x) { Record r = {7, x, {1, 2, 3}}; return r; }
void swap(uint *a, uint *b) { uint t = *a; *a = *b; *b = t; }
"""


def operands(kind, count=1536):
    """Three columns: every pair of edge cases, then random ones."""
    rng = np.random.default_rng(1)
    if kind == "words":
        edges, table = np.uint32(EDGE_WORDS), rng.integers(0, 1 << 32, (count, 3), np.uint32)
    else:
        table = np.float32(rng.normal(size=(count, 3)) * 4.0 ** rng.integers(-2, 4, (count, 3)))
        edges = np.float32(EDGE_FLOATS if kind == "floats" else [0.5, -1, 1.5, 2.5, -2.5, 3])
    pairs = np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2)
    table[: len(pairs), :2] = pairs
    return table.view(np.int32)


def check(folder, suffix, kind, cases, *, reference=None, header=""):
    """Run each case on each row of operands: words a, b, c, which are also floats f, g, h.

    A case is an expression, or statements that end in one. The driver runs `reference(case)`.
    """
    table = operands(kind)
    x = np.tile(table.reshape(-1), len(cases))
    is_opencl = suffix == ".cl"
    as_float = "as_float" if is_opencl else "uintBitsToFloat"
    results = []
    for on, spell in ((driver_for(suffix), reference or str), ("interp", str)):
        lines = [
            "if (i % 3 != 0) { outputs[i] = 0; return; }",
            "uint a = x, b = inputs[i + 1], c = inputs[i + 2];",
            f"float f = {as_float}(a), g = {as_float}(b), h = {as_float}(c);",
            f"switch (i / {table.size}) {{",
        ]
        for number, case in enumerate(cases):
            before, _, value = spell(case).rpartition(";")
            result = f"fold({value})" if is_opencl else f"int(fold({value}))"
            lines.append(f"case {number}: {{ {before}; outputs[i] = {result}; }} break;")
        helpers = OPENCL_HELPERS if is_opencl else GLSL_HELPERS
        body = "\n".join([*lines, "}"])
        path = write(folder, suffix, body, functions=helpers, header=header, type="int")
        results.append(outputs(path, x, on=on)[::3].reshape(len(cases), -1).view(np.uint32))
    problems = []
    for case, expected, actual in zip(cases, *results, strict=True):
        if (wrong := np.flatnonzero(expected != actual)).size:
            row = table[wrong[0]].view(np.uint32 if kind == "words" else np.float32)
            got = f"{actual[wrong[0]]:#x}, not {expected[wrong[0]]:#x}"
            problems.append(f"{case}: {wrong.size} differ; {row} gives {got}")
    assert not problems, "\n".join(problems)


def test_opencl_integers(tmp_path):
    cases = ["mul24((int)a >> 8, (int)b >> 8)", "mad24(a >> 8, b >> 8, c)"]
    cases += ["upsample((short)a, (ushort)b)", "upsample(a, b)", "bitselect(a, b, c)"]
    for type in ("char", "int", "uint", "long", "ulong"):
        setup = f"{type} p = upsample(b, a), q = upsample(c, b), r = upsample(a, c);"
        values = [f"{name}(p, q)" for name in ("add_sat", "sub_sat", "hadd", "rhadd", "mul_hi")]
        values += ["mad_sat(p, q, r)", "mad_hi(p, q, r)", "rotate(p, q)", "abs_diff(p, q)"]
        values += ["clz(p) + 99 * popcount(q)", "clamp(p, min(q, r), max(q, r))"]
        values += ["abs((" + type + ")(p | 1))", "(p >> (b & 7)) ^ (q << (c & 7))"]
        values += [
            "q && q != -1 ? p / q + 3 * (p % q) : 0",
            "(p < q) + 2 * (p >= r) + 4 * (p == q)",
        ]
        values += [f"convert_{target}_sat(p)" for target in ("char", "ushort", "int", "ulong")]
        values += ["convert_float(p)"]
        cases += [setup + value for value in values]
    check(tmp_path, ".cl", "words", cases)


def test_opencl_floats(tmp_path):
    unary = ("floor", "ceil", "trunc", "rint", "round", "fabs", "sqrt", "sign", "logb")
    unary += ("isnan", "isinf", "isfinite", "isnormal", "signbit", "radians", "degrees")
    binary = ("copysign", "fdim", "fmod", "remainder", "nextafter", "step", "islessgreater")
    binary += ("isordered", "isunordered", "isnotequal", "isgreaterequal")
    cases = [f"{name}(f)" for name in unary] + [f"{name}(f, g)" for name in binary]
    cases += [f"fabs({name}(f, g))" for name in ("fmin", "fmax", "maxmag", "minmag")]
    cases += ["fma(f, g, h)", "ldexp(f, (int)(c % 600) - 300)", "f != 0 && f == f ? ilogb(f) : 0"]
    cases += [
        "int e; float m = frexp(f, &e); fold(m) + (isfinite(f) ? e : 0)",
        "float w; float m = modf(f, &w); fold(m) + 3 * fold(w)",
        "float w; float m = fract(f, &w); fold(fabs(m)) + 3 * fold(w)",
        "int q; float m = remquo(f, g, &q); fold(m) + (m == m ? q % 8 : 0)",
        "(double)f * g + h",
        "sqrt((double)f) / g",
        "fma((double)f / 3, g / 7.0, (double)h)",
        "!(f < g) + 2 * !(f >= g) + 4 * (f != g)",
    ]
    for mode in ("rte", "rtz", "rtp", "rtn"):
        cases += [f"f == f ? convert_{t}_sat_{mode}(f) : 0" for t in ("uchar", "short")]
        cases.append(
            f"ushort s; vstore_half_{mode}(f == f ? f : 1, 0, (half *)&s);vload_half(0, (half *)&s)"
        )
    check(tmp_path, ".cl", "floats", cases)


def test_opencl_vectors_structs_and_pointers(tmp_path):
    v = "float4 v = (float4)(f, g, h, 2.0f), w = v.wzyx;"
    cases = [
        v + "v < w ? v : -w",
        v + "select(v, w, isgreater(v, w))",
        v + "any(v > 9.0f) + 2 * all(v > 0.0f)",
        v + "shuffle(v, (uint4)(a, b, c, 1))",
        v + "shuffle2(v, w, (uint4)(a, b, c, 5))",
        v + "v[a & 3] = 7; v * v[b & 3]",
        v + "float3 t = v.xyz; t.y += 1; (float4)(t.zyx, 0)",
        v + "float8 u = (float8)(v, w); u.odd + u.lo",
        v + "float t[12] = {0}; vstore4(v, 1, t); vstore3(w.xyz, 3, t); vload4(0, t + 3 + a % 5)",
        v + "ushort t[8] = {0}; vstorea_half3(v.xyz, 1, (half *)t); vload_half4(1, (half *)t)",
        v + "as_long2(v).y + as_uchar16(v).s5",
        v + "convert_int4_rte(v)",
        v + "bitselect(v, w, as_float4((uint4)(0x80000FFF)))",
        "float4 v; v.x = f; v.y = g; v.x - v.y",
        "clamp(f, -1.0f, 2.0f)",
        "float t[5] = {1, 2, 3, 4, 5}; t[a % 5] = f; t[b % 5]",
        "union { float x; uchar b[4]; } u; u.x = f; u.b[a & 1] ^= 1; u.x",
        "Record r = RECORDS[a % 3]; changed(r, f) + r.value + r.tag",
        "Record r = made(f), s = r; s.rest[b % 3] = 9; s.value * s.rest[c % 3]",
        "Packed p[2] = {{1, a}, {2, b}}; p[c & 1].word",
        "swap(&a, c & 1 ? &b : &c); a + 3 * b + 5 * c",
        "uint t[4] = {a, b, c, 1}, s = 0; for (uint *p = t + a % 4; p < t + 4; ++p) s += *p; s",
        "uint t[4] = {a, b, c, 1}, *p = t + b % 4; (uint)(p - t) + *(uchar *)((ulong)p + 1)",
        "(uint)BYTES[a & 7] + ((__global const uchar *)inputs)[4 * i + (b & 7)]",
        "uint k = 0; again: k += a & 3; a >>= 2; if (a > b % 64) goto again; k",
        "long k = upsample(a & 1, b & 1); switch (k) { case 1L << 32: k = 7; case 1: k += 2; }; k",
    ]
    check(tmp_path, ".cl", "tame", cases)


def test_library_functions_are_correctly_rounded(tmp_path):
    """PoCL computes them in double precision, and rounds once more."""
    unary = ("cbrt", "exp10", "erfc", "asinpi", "acospi", "tgamma", "lgamma", "native_exp")
    cases = [f"{name}(f)" for name in unary]
    # PoCL gives these zeros of another sign than OpenCL prescribes; the next test has those.
    cases += [f"{name}(f) + 0.0f" for name in ("sinpi", "cospi", "tanpi", "atanpi")]
    cases += [f"{name}(f, g)" for name in ("pow", "powr", "hypot", "atan2", "atan2pi")]
    cases += [f"{name}(f, (int)(c % 11) - 5)" for name in ("pown", "rootn")]
    cases += ["half_log2(f)", "native_divide(f, g)", "half_recip(f)"]

    def in_double(case):
        case = re.sub(r"\b([fg])\b", r"(double)\1", re.sub("native_|half_", "", case))
        case = re.sub(r"divide\((.*), (.*)\)", r"(\1 / \2)", case.replace("recip(", "(1 / "))
        return f"(float){case}"

    check(tmp_path, ".cl", "floats", cases, reference=in_double)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("sinpi", [1, -1, 2, -0.0, 0.5], [0.0, -0.0, 0.0, -0.0, 1]),
        ("cospi", [0.5, -0.5, 1.5, 1], [0.0, 0.0, 0.0, -1]),
        ("tanpi", [1, -1, 2, -2, 0.5, 1.5], [-0.0, 0.0, 0.0, -0.0, np.inf, -np.inf]),
        ("cbrt", [27, -8e-300, 1e300], [3, -2e-100, 1e100]),
    ],
)
def test_exact_cases_in_double_precision(tmp_path, name, x, expected):
    path = write(tmp_path, ".cl", f"outputs[i] = {name}(x);", type="double")
    assert_same_bits(outputs(path, np.float64(x)), np.float64(expected))


GLSL_HELPERS = """
uint fold(uint n) { return n; }
uint fold(int n) { return uint(n); }
uint fold(bool b) { return uint(b); }
uint fold(float x) { return floatBitsToUint(x) == 0x80000000u ? 0u : floatBitsToUint(x); }
uint fold(vec2 v) { return fold(v.x) + 3u * fold(v.y); }
uint fold(vec4 v) { return fold(v.xy) + 5u * fold(v.zw); }
struct Record { int tag; vec3 value; float rest[2]; };
const float TABLE[5] = float[](1.5, 2.5, -3.0, 4.0, 0.25);
const Record RECORDS[2] = Record[](
    Record(1, vec3(2, 3, 4), float[](5, 6)), Record(7, vec3(8, 9, 10), float[](11, 12)));
layout(constant_id = 3) const int LENGTH = 3;
const int TWICE = LENGTH * 2;
uint counter = 5u;
void split(float x, out float whole, inout uint calls) { whole = floor(x); calls += counter++; }
"""
WIDE_AND_NARROW = "#extension GL_EXT_shader_explicit_arithmetic_types : require"


def test_glsl_integers(tmp_path):
    cases = [f"{name}(a)" for name in ("findLSB", "findMSB", "bitCount", "bitfieldReverse")]
    cases += [f"{name}(int(a))" for name in ("findMSB", "abs", "sign", "-", "~")]
    cases += [
        "bitfieldExtract(a, int(b & 15u), int(c % 17u))",
        "bitfieldExtract(int(a), int(b & 15u), int(c % 17u))",
        "bitfieldInsert(a, c, int(b & 15u), int(c % 17u))",
        "clamp(int(a), min(int(b), int(c)), max(int(b), int(c)))",
        "clamp(a, min(b, c), max(b, c))",
        "uint k; uint s = uaddCarry(a, b, k); s + 3u * k",
        "uint k; uint s = usubBorrow(a, b, k); s + 3u * k",
        "uint m, l; umulExtended(a, b, m, l); m + 3u * l",
        "int m, l; imulExtended(int(a), int(b), m, l); m + 3 * l",
        "int(a) / int(b % 1000u + 1u) + int(a >> 1) % int(b % 77u + 1u)",
        "int(a) >> (b & 31u)",
        "uint(pack64(uvec2(a, b)) * uint64_t(c) >> 29)",
        "int(int8_t(a) * int8_t(b)) + int(int16_t(c) >> 3)",
        "any(lessThan(uvec2(a, b), uvec2(c))) != all(bvec2(a > b, b > c))",
        "float(a) + float(int(b))",
        "unpackHalf2x16(a & 0xBFFFBFFFu)",
        "packUnorm4x8(unpackUnorm4x8(a)) + packSnorm2x16(unpackSnorm2x16(b))",
        "packSnorm4x8(unpackSnorm4x8(a)) + packUnorm2x16(unpackUnorm2x16(b))",
        "unpackDouble2x32(packDouble2x32(uvec2(a, b & 0x3FFFFFFFu)) * 2.0).y",
    ]
    check(tmp_path, ".comp", "words", cases, header=WIDE_AND_NARROW)


def test_glsl_floats_and_composites(tmp_path):
    cases = [f"{name}(f)" for name in ("floor", "ceil", "trunc", "roundEven", "fract", "sign")]
    cases += [
        "step(f, g) + clamp(h, -1.0, 1.0)",
        "radians(f)",
        "ldexp(f, int(c % 40u) - 20)",
        "int e; float m = frexp(f, e); fold(m) + uint(e)",
        "float w; float m = modf(f, w); vec2(m, w)",
        "mod(floor(f), 4.0)",
        "mix(vec2(f), vec2(g), bvec2(f < g, h < g))",
        "precise float16_t p = float16_t(f) * float16_t(0.125) + float16_t(g); float(p)",
        "precise double d = double(f) / double(g) + double(h); float(d)",
        "int(f) + int(uint(abs(g)))",
        "packUnorm4x8(vec4(f, g, h, 0.3)) ^ packSnorm2x16(vec2(f, g))",
        "dot(floor(vec3(f, g, h)), vec3(1, 2, 4))",
        "vec4(cross(floor(vec3(f, g, h)), vec3(1, 2, 4)), 0)",
        "reflect(floor(vec2(f, g)), vec2(1, 2)) + faceforward(vec2(3), vec2(f), vec2(1))",
        "vec4 v = vec4(f, g, h, 1); v[a & 3u] = 9.0; v.zx = v.xy; v * v[b & 3u]",
        "TABLE[a % 5u]",
        "Record r = RECORDS[a & 1u]; r.rest[b & 1u] = f; r.value[c % 3u] + r.rest[c & 1u]",
        "float t[TWICE]; for (int k = 0; k < TWICE; ++k) t[k] = f + k; t[b % TWICE]",
        "float w; split(f, w, b); split(g, f, b); fold(vec2(w, f)) + b + counter",
        "gl_LocalInvocationIndex + 9 * gl_WorkGroupID.x + gl_NumWorkGroups.x + gl_WorkGroupSize.x",
    ]
    check(tmp_path, ".comp", "tame", cases, header=WIDE_AND_NARROW)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_formulas_are_close_to_a_drivers(tmp_path, suffix):
    """No specification fixes their bits."""
    v = "(float2)" if suffix == ".cl" else "vec2"
    cases = ["mix(x, 3.0f, 0.3f)", "smoothstep(-1.0f, 2.0f, x)", f"length({v}(x, 2.0f))"]
    cases += [f"distance({v}(x, 2.0f), {v}(1.0f, x))", f"normalize({v}(x, 2.0f)).x"]
    cases += [f"dot({v}(x, 2.0f), {v}(x, x))", "pow(x * x + 1.0f, x)", "degrees(x)"]
    if suffix == ".comp":
        cases += [
            "atan(x, 2.0)",
            "inversesqrt(x * x + 1)",
            "refract(vec2(x, 1), vec2(0, 1), 0.5).x",
        ]
    else:
        cases += ["sincos(x, &t) + t", "lgamma_r(x + 0.003f, &s) + s"]
    lines = [f"if (i % {len(cases)} == {n}) outputs[i] = {case};" for n, case in enumerate(cases)]
    path = write(tmp_path, suffix, "\n".join(["float t; int s;", *lines]))
    x = np.linspace(-3, 3, 1001, dtype=np.float32)
    expected = outputs(path, x, on=driver_for(suffix))
    np.testing.assert_allclose(outputs(path, x), expected, rtol=2e-5, atol=2e-5)
