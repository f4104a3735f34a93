"""Faults that real kernels have shipped with, one step to a line: the right line is named.

The line at fault is marked `// here`. A kernel with no mark computes another function.
"""

import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import refimpl
from interpreting import need_compiler
from support import need_module

TEMPLATES = {
    "cl": """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void k({buffers}) {{
    size_t i = get_global_id(0);
{body}
}}
""",
    "comp": """#version 450
#define fabs abs
#define rsqrt inversesqrt
#define rint roundEven
#define as_int floatBitsToInt
#define as_float intBitsToFloat
layout(local_size_x = 64) in;
{buffers}
void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i >= outputs.length()) return;
{body}
}}
""",
    "cu": """#define as_int __float_as_int
#define as_float __int_as_float
__global__ void k({buffers}, int size) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
{body}
}}
""",
}
TYPES = {"f16": "half", "f32": "float", "f64": "double", "i8": "char", "u8": "uchar"}
TYPES["bf16"] = "ushort"
QUANTIZE = {"out_dtype": "i8", "params": {"scale": 2, "zero_point": 3}, "range": "-400:400"}


class Fault(NamedTuple):
    op: str
    rule: str
    languages: str
    body: str
    options: dict = {}  # noqa: RUF012
    operands: str = "x"


FAULTS = {
    "tanh-overflows": Fault("tanh", "ulp:4,abs:1e-6", "cl comp cu", """
        float z = 2.0f * x;
        float E = exp(z);  // here
        float n = E - 1.0f;
        float d = E + 1.0f;
        outputs[i] = n / d;
    """, {"range": "-100:100"}),
    "gelu-overflows": Fault("gelu_tanh", "ulp:8,abs:1e-5", "cl comp cu", """
        float c = x + 0.044715f * x * x * x;
        float u = 0.7978845608f * c;
        float E = exp(2.0f * u);  // here
        float t = (E - 1.0f) / (E + 1.0f);
        outputs[i] = 0.5f * x * (1.0f + t);
    """, {"range": "-20:20"}),
    "f16-softplus-overflows": Fault("softplus", "ulp:4,abs:2e-3", "cl", """
        half e = exp(x);  // here
        half s = e + 1.0h;
        outputs[i] = log(s);
    """, {"dtype": "f16", "range": "-20:20"}),
    "exponent-wraps": Fault("tanh", "ulp:8,abs:1e-6", "cl", """
        float z = 2.0f * x;
        float m = rint(z * 1.44269504f);
        float r = z - m * 0.693359375f;
        r = r + m * 2.12194440e-4f;
        float p = exp(r);
        float E = as_float(as_int(p) + ((int)m << 23));  // here
        float d = E + 1.0f;
        outputs[i] = 1.0f - 2.0f / d;
    """, {"range": "0:100"}),
    "expm1-cancels": Fault("expm1", "ulp:16", "cl comp cu", """
        float e = exp(x);
        float d = e - 1.0f;  // here
        outputs[i] = d;
    """, {"range": "-1:1"}),
    "asinh-cancels": Fault("asinh", "ulp:16", "cl comp cu", """
        float q = x * x + 1.0f;
        float r = sqrt(q);
        float s = x + r;  // here
        outputs[i] = log(s);
    """, {"range": "-10000:-1"}),
    "short-range-reduction": Fault("sin", "ulp:4,abs:1e-6", "cl comp", """
        float k = rint(x * 0.15915494f);
        float r = x - k * 6.2831855f;  // here
        outputs[i] = sin(r);
    """, {"range": "-2e7:2e7"}),
    # The estimate's infinity is right. It is the product that makes a NaN of it.
    "estimate-times-operand": Fault("sqrt", "ulp:4", "cl cu", """
        float r = rsqrt(x);
        float s = x * r;  // here
        outputs[i] = s;
    """, {"range": "0:100"}),
    "ties-away": Fault("round_even", "ulp:0", "cl cu", """
        float m = fabs(x);
        float r = round(m);  // here
        outputs[i] = copysign(r, x);
    """, {"range": "-100:100"}),
    "tie-made-by-rounding": Fault("round_away", "ulp:0", "cl cu", """
        float m = fabs(x);
        float r = floor(m + 0.5f);  // here
        outputs[i] = copysign(r, x);
    """),
    "device-flushes": Fault("square", "ulp:1", "cl comp", """
        float m = fabs(x);
        float s = m * m;  // here
        outputs[i] = s;
    """, {"range": "1e-22:1e-18", "arithmetic": {"subnormals": "flush"}}),
    "through-f16": Fault("sigmoid", "ulp:8", "cl", """
        float e = exp(-x);
        half h = (half)e;  // here
        float d = 1.0f + (float)h;
        outputs[i] = 1.0f / d;
    """, {"range": "-8:8"}),
    "packed-as-f16": Fault("sigmoid", "ulp:8", "comp", """
        float e = exp(-x);
        float h = unpackHalf2x16(packHalf2x16(vec2(e, 0.0))).x;  // here
        float d = 1.0f + h;
        outputs[i] = 1.0f / d;
    """, {"range": "-8:8"}),
    "through-bf16": Fault("sigmoid", "ulp:8", "cl comp cu", """
        float e = exp(-x);
        float s = 1.0f / (1.0f + e);
        float t = as_float(as_int(s) & -65536);  // here
        outputs[i] = t;
    """, {"range": "-8:8"}),
    "not-less": Fault("greater_equal", "bits", "cl", """
        bool less = a < b;  // here
        outputs[i] = !less;
    """, {"out_dtype": "u8"}, "ab"),
    # The rest are rebuilt from public reports.
    "exponent-saturates": Fault("sigmoid", "ulp:4,abs:1e-6", "cl", """
        float z = -x;
        int m = convert_int_sat(z * 1.442695041f);
        float p = exp(z - (float)m * 0.6931471806f);
        float e = as_float(add_sat(as_int(p), convert_int_sat((long)m * 8388608L)));  // here
        if (m < -126) e = 0.0f;
        outputs[i] = 1.0f / (1.0f + e);
    """, {"range": "-120:120"}),
    "minimum-by-comparing": Fault("minimum", "bits", "cl comp", """
        bool less = b < a;  // here
        float m = less ? b : a;
        outputs[i] = m;
    """, {}, "ab"),
    "source-flushes": Fault("mul", "ulp:0", "cl cu", """
        float p = a * b;
        if (fabs(p) < 1.17549435e-38f) p = copysign(0.0f, p);  // here
        outputs[i] = p;
    """, {}, "ab"),
    "one-product-fused": Fault("exp(a * b - a * b)", "ulp:4", "cl", """
        float p = a * b;
        float d = fma(a, b, -p);  // here
        outputs[i] = exp(d);
    """, {"range": "-1e19:1e19"}, "ab"),
    "nan-kept": Fault("where(isnan(x), 0, x)", "ulp:0", "cl comp cu", """
        float y = x;
        outputs[i] = y;
    """),
    "power-overflows": Fault("x ** -33", "ulp:64", "cl comp cu", """
        float x2 = x * x;
        float x4 = x2 * x2;
        float x8 = x4 * x4;
        float x16 = x8 * x8;
        float x32 = x16 * x16;
        float x33 = x32 * x;  // here
        outputs[i] = 1.0f / x33;
    """, {"range": "-15.9:-1"}),
    "rational-sigmoid-cancels": Fault("sigmoid", "ulp:16", "cl comp cu", """
        float h = 0.5f * x;
        float q = h * h;
        float d = 37.0f;
        for (float k = 35.0f; k > 0.0f; k -= 2.0f)
            d = k + q / d;
        float t = h / d;
        outputs[i] = 0.5f * t + 0.5f;  // here
    """, {"range": "-18:18"}),
    "cast-to-nearest": Fault("cast", "bits", "cl", """
        int e = clamp(ilogb(x), -14, 15);
        float unit = ldexp(1.0f, e - 10);
        float steps = rint(x / unit);  // here
        outputs[i] = steps * unit;
    """, {"out_dtype": "f16", "params": {"rounding": "rtz"}, "range": "1e-6:60000"}),
    "pow-loses-its-sign": Fault("pow", "ulp:64", "cl comp", """
        float l = log2(fabs(a));  // here
        float p = b * l;
        outputs[i] = exp2(p);
    """, {"inputs": list(np.float32([[-1, -2, -3, -1.5, 2, 3], [1, 3, 3, 5, 3, 2]]))}, "ab"),
    "erf-cut-off": Fault("erf", "ulp:2", "cl", """
        float y = erf(x);
        if (fabs(x) >= 3.8325f) y = copysign(0.9999998212f, x);  // here
        outputs[i] = y;
    """),
    "quantize-ties-away": Fault("quantize", "bits", "cl", """
        float s = x / 2.0f;
        float r = round(s);  // here
        outputs[i] = convert_char_sat(r + 23.0f);
    """, {"out_dtype": "i8", "params": {"scale": 2, "zero_point": 23}, "range": "-400:400"}),
    "f64-exp-cut-off": Fault("exp", "ulp:4", "cl", """
        double y = exp(x);
        if (x > 709) y = exp(x - 1) * M_E;
        if (x > 709.78271114955743) y = INFINITY;  // here
        outputs[i] = y;
    """, {"dtype": "f64", "range": "709.78271:709.782713"}),
    "atan2-of-zeros": Fault("atan2", "ulp:6", "cl cu", """
        float y = atan2(a, b);
        if (a == 0.0f && b == 0.0f) y = copysign(2.356191f, a);  // here
        outputs[i] = y;
    """, {}, "ab"),
    "cancels-in-a-wider-type": Fault("expm1", "ulp:4", "cl cu", """
        float e = exp(x);
        double d = e;
        double h = 0.5 * d;
        outputs[i] = 2 * (h - 0.5);  // here
    """, {"range": "-1:1"}),
    "overflows-before-a-logarithm": Fault("softplus", "ulp:4", "cl comp cu", """
        float e = exp(x);  // here
        float s = 1.0f + e;
        outputs[i] = log(s);
    """, {"range": "0:200"}),
    "magnifies-a-rounded-constant": Fault("exp", "ulp:4", "cl comp cu", """
        float t = x * 1.442695041f;
        outputs[i] = exp2(t);  // here
    """, {"range": "-80:80"}),
    "cancels-in-one-of-two-like-branches": Fault("expm1", "ulp:16", "cl comp cu", """
        float y;
        if (fabs(x) < 0.25f) {
            y = (1.0f + x + x * x * 0.5f) - 1.0f;  // here
        } else {
            y = exp(x) - 1.0f;
        }
        outputs[i] = y;
    """, {"range": "-1e-4:1e-4"}),
    "narrows-beside-a-cancellation-that-is-made-up-for": Fault("log1p", "ulp:8", "cl comp cu", """
        float u = 1.0f + x;
        float d = u - 1.0f;
        float c = as_float(as_int(x / d) & -8192);  // here
        outputs[i] = log(u) * c;
    """, {"range": "1e-4:1e-2"}),
    "quantize-truncates": Fault("quantize", "bits", "cl cu", """
        float s = x / 2.0f + 3.0f;
        float c = fmin(fmax(s, -128.0f), 127.0f);
        outputs[i] = (int)c;  // here
    """, QUANTIZE),
    "quantize-wraps": Fault("quantize", "bits", "cl", """
        float r = rint(x / 2.0f);
        int q = (int)r + 3;
        outputs[i] = (char)q;  // here
    """, QUANTIZE),
    "quantize-adds-the-zero-point-first": Fault("quantize", "bits", "cl cu", """
        float s = x / 2.0f;
        float r = rint(s + 3.0f);  // here
        outputs[i] = (int)fmin(fmax(r, -128.0f), 127.0f);
    """, QUANTIZE),
    "fused-half-is-a-tie-rule": Fault("round_even(2 * x)", "ulp:0", "comp cu", """
        float s = x * 2.0f + 0.5f;
        outputs[i] = floor(s);  // here
    """, {"inputs": np.arange(1, 99, dtype=np.float32) / 4}),
    "beyond-an-integer": Fault("trunc", "ulp:0", "cl cu", """
        int k = (int)x;  // here
        outputs[i] = (float)k;
    """, {"range": "1:1e20"}),
    "dequantize-wraps": Fault("dequantize", "bits", "cl", """
        char d = x - 23;  // here
        outputs[i] = d * 0.5f;
    """, {"dtype": "i8", "out_dtype": "f32", "params": {"scale": 0.5, "zero_point": 23}}),
    "bf16-rounding-loses-nan": Fault("cast", "bits", "cl", """
        uint u = as_uint(x);
        u += 0x7fff + (u >> 16 & 1);  // here
        outputs[i] = u >> 16;
    """, {"out_dtype": "bf16"}),
    "zero-point-overflows": Fault("quantize", "bits", "cl", """
        int q = convert_int_sat_rte(x / 2.0f);
        q += 3;  // here
        outputs[i] = clamp(q, -128, 127);
    """, QUANTIZE | {"range": "finite"}),
    "a-series-cancels": Fault("exp", "ulp:64", "cl comp", """
        float term = 1.0f, sum = 1.0f;
        for (int k = 1; k < 50; k++) {
            term *= x / k;
            sum += term;  // here
        }
        outputs[i] = sum;
    """, {"range": "-9:-5"}),
    "cut-to-bf16": Fault("cast", "bits", "cl", """
        uint u = as_uint(x * 1.0f);
        outputs[i] = u >> 16;  // here
    """, {"out_dtype": "bf16", "range": "1:9"}),
    "a-wrong-constant-that-also-overflows": Fault("tanh", "ulp:4,abs:1e-6", "cl comp cu", """
        float E = exp(20.0f * x);
        outputs[i] = (E - 1.0f) / (E + 1.0f);
    """, {"range": "0.01:5"}),
}  # fmt: skip
CASES = [(name, each) for name, fault in FAULTS.items() for each in fault.languages.split()]


def source_of(fault, language):
    item = TYPES[fault.options.get("dtype", "f32")]
    arrays = [f"{item} *in_{each}" for each in fault.operands]
    arrays.append(f"{TYPES.get(fault.options.get('out_dtype'), item)} *outputs")
    if language == "comp":
        block = "layout(binding = {0}) buffer B{0} {{ {1}[]; }};"
        buffers = "\n".join(block.format(n, each.replace("*", "")) for n, each in enumerate(arrays))
    else:
        buffers = ", ".join("__global " * (language == "cl") + each for each in arrays)
    loads = "".join(f"{item} {each} = in_{each}[i];\n" for each in fault.operands)
    body = textwrap.indent(loads + textwrap.dedent(fault.body).strip(), "    ")
    return TEMPLATES[language].format(buffers=buffers, body=body)


@pytest.mark.parametrize(("name", "language"), CASES)
def test_the_line_at_fault_is_named(name, language, tmp_path):
    need_module("cuda.bindings") if language == "cu" else need_compiler(f".{language}")
    fault = FAULTS[name]
    (path := tmp_path / f"k.{language}").write_text(source := source_of(fault, language))
    options = fault.options if "inputs" in fault.options else {"count": 2048, **fault.options}
    report = refimpl.run(
        fault.op, device="interp", kernel=path, rule=fault.rule, explain=True, **options
    )
    assert report.failed
    marked = [n for n, text in enumerate(source.splitlines(), 1) if text.endswith("// here")]
    first = report.lines[0]
    if marked:
        assert [first.line] == marked
    else:
        assert (first.line, first.kind) == (None, "formula-differs")
