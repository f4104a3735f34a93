"""Kernels that are called as --args, --bind, --push, --grid and --local say."""

import numpy as np
import pytest

import refimpl
from devices import OPENCL, VULKAN
from refimpl import Layout
from refimpl.errors import DeviceError, InputError
from support import need_programs

OPENCLS = [OPENCL, "interp"]
VULKANS = [VULKAN, "interp"]
GAPS = Layout([3, 5, 7], strides=[64, 9, 1], offset=6)


@pytest.fixture(autouse=True)
def _compilers():
    need_programs("glslangValidator", "clang-15", "llvm-spirv-15")


def kinds(report):
    return {fault.kind for fault in report.faults}


def shader(declarations, body, size="local_size_x = 64"):
    return f"""#version 450
        layout({size}) in;
        {declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"""


def kernel(parameters, body=""):
    return f"__kernel void k({parameters}) {{ int i = get_global_id(0); {body} }}"


IN_OUT = "__global const float *p, __global float *q"
BINDINGS = """layout(binding = 0) writeonly buffer O { float y[]; };
    layout(binding = 1) readonly buffer I { float x[]; };"""

EVERY_SCALAR = kernel(
    "char a, __global float *q, ushort b, long c, __global const float *p, float d, ulong bytes, "
    "int3 v, __constant int *table, __global float *none",
    """bool is_right = a == -3 && b == 65535 && c == -(1L << 40) && d == 0.1f && v.x == 1
        && v.z == 3 && table[1] == 8 && !none;
    if (4 * i < bytes) q[i] = is_right ? -p[i] : 0;""",
)


@pytest.mark.parametrize("device", OPENCLS)
def test_scalars_of_every_type_in_any_order(check, device):
    args = "-3, out, 0xffff, -(1 << 40), x, 0.1, bytes, [1, 2, 3], [7, 8], 0"
    report = check(EVERY_SCALAR, device=device, args=args, count=300, local=64)
    assert report.passed
    assert args in str(report)


PITCHED = kernel(
    "__global const uchar *p, __global uchar *q, uint offset, uint row, uint plane, int w",
    """size_t at = offset + 4 * i + get_global_id(1) * ROW + get_global_id(2) * plane;
    if (i < w) *(__global float *)(q + at) = -*(__global const float *)(p + at);""",
)
PITCHED_CALL = {
    "args": "x, out, x.offset * 4, x.strides[1] * x.itemsize, x.strides[0] * 4, shape[2]",
    "grid": "shape[2], shape[1], shape[0]",
    "local": "4, 1, 1",
    "layout": GAPS,
}


@pytest.mark.parametrize("device", OPENCLS)
def test_offsets_and_strides_in_bytes_on_a_grid_of_three_axes(check, device):
    assert check(PITCHED, device=device, defines=["ROW=row"], **PITCHED_CALL).passed
    dense_rows = check(PITCHED, device=device, defines=["ROW=4*w"], **PITCHED_CALL)
    assert "offset=24, row=36, plane=256, w=7), on a grid of 8×5×3" in dense_rows.notes[-1]
    dense = PITCHED_CALL | {"layout": Layout([2, 3, 7])}
    unseen = check(PITCHED, device=device, defines=["ROW=4*w"], **dense)
    assert unseen.passed
    assert "give --offset and --strides" in unseen.notes[-1]
    assert "padding-overwritten" in kinds(dense_rows)


@pytest.mark.parametrize("device", OPENCLS)
def test_a_shaped_kernel_without_its_bounds_check_writes_outside(check, device):
    source = PITCHED.replace("if (i < w)", "").replace("ROW", "row")
    report = check(source, device=device, **PITCHED_CALL | {"layout": Layout([2, 3, 7])})
    assert not report.passed
    assert kinds(report) & {"wrote-outside", "out-of-bounds"}


CLAMP = shader(
    BINDINGS
    + """layout(binding = 3) uniform U { vec3 unused; int count; ivec2 more[2]; };
    layout(push_constant) uniform P { uvec2 pair; float least; float most; };""",
    "if (i < count && pair.y == 2 && more[1].y == 9) y[i] = min(max(x[i], least), most);",
)


@pytest.mark.parametrize("device", VULKANS)
@pytest.mark.parametrize(
    "push",
    ["1, 2, lo, hi", "most=hi, pair=[1, 2], least=lo", {"pair": [1, 2], "least": "lo", "most": 6}],
)
def test_push_constants_and_a_uniform_buffer(check, device, push):
    bind = "out, x, 0, [[0, 0, 0], n, 0, 0, 0, 9]"
    options = {"params": {"lo": 0.5, "hi": 6}, "range": (-9, 9), "count": 300}
    assert check(CLAMP, "clamp", device=device, bind=bind, push=push, **options).passed


@pytest.mark.parametrize("device", VULKANS)
@pytest.mark.parametrize(("test", "is_sound"), [("<", True), ("<=", False)])
def test_four_elements_for_each_invocation(check, device, test, is_sound):
    source = shader(
        BINDINGS + "layout(push_constant) uniform P { uint size; };",
        f"for (uint j = 4 * i; j < 4 * i + 4 && 4 * j {test} size; j++) y[j] = -x[j];",
        "local_size_x_id = 0",
    )
    call = {"bind": "out, x", "push": "bytes", "grid": "cdiv(n, 4)", "local": 32}
    assert check(source, device=device, count=1001, **call).passed == is_sound


def test_a_described_kernel_has_its_tail_tried(check):
    source = """#include <stddef.h>
        void k(size_t bytes, const float *p, float *q) {
            size_t n = bytes / 4, i = 0;
            for (; i < n / 8 * 8; i++) q[i] = -p[i];
            for (; i < n; i++) q[i] = 0 - p[i];
        }"""
    report = check(source, args="size_t(bytes), x, out", rule="bits")
    assert "wrong-in-tail" in kinds(report)


def test_a_crash_names_the_signature_that_was_assumed(check):
    source = "void k(long n, const float *p, float *q) { for (; n > 0; n--) *q++ = -*p++; }"
    with pytest.raises(DeviceError, match=r"called as k\(const float \*, float \*, int\).*--args"):
        check(source, count=100)
    idle = check(source.replace("n > 0", "n > 0 && n < 999"), count=100)
    assert "called as k(const float *, float *, int)" in idle.notes[-1]


def test_a_narrow_count_takes_the_lengths_that_fit_it(check):
    source = kernel(f"{IN_OUT}, uchar n", "if (i < n) q[i] = -p[i];")
    assert check(source, args="x, out, n", count=200, local=16).passed


@pytest.mark.parametrize("device", OPENCLS)
def test_one_buffer_in_place(check, device):
    source = kernel("int n, __global float *q", "if (i < n) q[i] = -q[i];")
    assert check(source, device=device, args="n, out", in_place=True, count=100).passed
    with pytest.raises(InputError, match="add --in-place"):
        check(source, device=device, args="n, out", count=100)


@pytest.mark.parametrize("device", OPENCLS)
def test_a_broadcast_operand_has_a_stride_of_zero(check, device):
    source = kernel(
        "__global float *q, __global const float *a, __global const float *b, int down, int across",
        """int j = get_global_id(1), at = j * get_global_size(0) + i;
        q[at] = a[at] - b[j * down + i * across];""",
    )
    call = {"args": "out, a, b, b.strides[0], b.strides[1]", "grid": "shape[1], shape[0]"}
    for shape in ([5, 1], [7]):
        layout = {"a": Layout([5, 7]), "b": Layout(shape)}
        assert check(source, "sub", device=device, layout=layout, **call).passed


SCALED = kernel(
    f"int n, float slope, {IN_OUT}", "if (i < n) q[i] = p[i] > 0 ? p[i] : slope * p[i];"
)


def test_generate_trace_and_sweep_take_the_same_call(write, tmp_path):
    call = {"kernel": write("k.cl", SCALED), "args": "n, alpha, x, out", "params": {"alpha": 0.25}}
    x = np.array([-8, 3, -1], np.float32)
    golden = refimpl.generate("leaky_relu", inputs=x, **call)
    assert golden.expected.tolist() == [-2, 3, -0.25]
    assert "-2" in str(refimpl.trace("leaky_relu", -8.0, **call))
    report = refimpl.sweep("leaky_relu", device=OPENCL, range=(-1.01, -1), jobs=1, **call)
    assert (report.passed, report.checked) == (True, 83887)


def test_a_sweep_folds_its_inputs_into_the_axes_of_the_call(write):
    source = write("k.cl", PITCHED.replace("ROW", "row"))
    call = {name: PITCHED_CALL[name] for name in ("args", "grid", "local")}
    report = refimpl.sweep("neg", device=OPENCL, kernel=source, range=(1, 1.01), jobs=1, **call)
    assert (report.passed, report.checked) == (True, 83887)


NEGATE = "if (i < n) q[i] = -p[i];"
PLAIN = {
    "count first": (kernel(f"int n, {IN_OUT}", NEGATE), "neg", "--args 'n, x, out'"),
    "output first": (
        kernel("__global float *q, __global const float *p, uint n", NEGATE),
        "neg",
        "--args 'out, x, n'",
    ),
    "a parameter": (SCALED, "leaky_relu", "--args 'n, alpha, x, out'"),
    "one buffer": (kernel("__global float *q", "q[i] = -q[i];"), "neg", "--args out --in-place"),
    "a uniform count": (
        shader(BINDINGS + "layout(binding = 2) uniform U { int n; };", "if (i < n) y[i] = -x[i];"),
        "neg",
        "--bind 'out, x, [n]'",
    ),
}


@pytest.mark.parametrize("on_interp", [False, True])
@pytest.mark.parametrize("case", PLAIN)
def test_a_plain_signature_needs_no_flags(check, case, on_interp):
    source, op, shown = PLAIN[case]
    report = check(source, op, count=200, **({"device": "interp"} if on_interp else {}))
    assert report.passed
    assert shown in str(report)


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        (
            kernel(f"{IN_OUT}, int rows, int cols", "q[rows] = p[cols];"),
            ["k(__global const float *p, __global float *q, int rows, int cols)", "'x, out, 0, 0'"],
        ),
        (kernel(f"{IN_OUT}, ulong offset, int n", "q[offset] = p[n];"), ["--args 'x, out, 0, n'"]),
        (CLAMP, ["binding 1: readonly", "float least", "--push 'pair=[0, 0], least=0, most=0'"]),
    ],
)
def test_any_other_signature_is_shown_with_flags_to_start_from(check, source, lines):
    with pytest.raises(InputError) as refusal:
        check(source, count=10)
    assert [line for line in lines if line not in str(refusal.value)] == []


@pytest.mark.parametrize("device", OPENCLS)
@pytest.mark.parametrize(
    ("loop", "is_sound"),
    [
        ("; i < n; i += get_global_size(0)", True),
        (
            "int end = min(n, i + 8 * (int)get_global_size(0)); i < end; i += get_global_size(0)",
            True,
        ),
        ("; i < n; i += get_global_size(0) + 1", False),
        ("; i < n; i += 2 * get_global_size(0)", False),
    ],
)
def test_a_loop_in_strides_of_the_grid(check, device, loop, is_sound):
    source = kernel(f"{IN_OUT}, int n", f"for ({loop}) q[i] = -p[i];")
    assert kinds(check(source, device=device, count=100)) == (
        set() if is_sound else {"never-written"}
    )


@pytest.mark.parametrize(
    ("body", "tail", "kind"),
    [
        ("i + 4 < n", "for (; i < n && n % 4; i++) q[i] = -p[i];", "never-written"),
        ("i + 4 <= n", "for (int j = i; j < i + 3 && n % 4; j++) q[j] = -p[j];", "wrote-outside"),
        ("i + 4 <= n", "for (; i < n; i++) q[i] = n % 4 == 2 ? p[i] : -p[i];", "wrong-in-tail"),
    ],
)
def test_a_default_run_tries_tails_of_other_lengths(check, body, tail, kind):
    source = f"""void k(const float *p, float *q, int n) {{
        int i = 0;
        for (; {body}; i += 4) for (int j = i; j < i + 4; j++) q[j] = -p[j];
        {tail}
    }}"""
    assert kinds(check(source)) == {kind}


@pytest.mark.parametrize("device", VULKANS)
def test_constants_from_a_parameter_and_from_an_expression(check, device):
    declared = """layout(constant_id = 3) const float gain = 1;
        layout(constant_id = 4) const uint count = 0;"""
    source = shader(BINDINGS + declared, "if (i < count) y[i] = gain * x[i];")
    options = {"device": device, "params": {"gain": 4}, "range": (1, 9), "count": 100}
    assert check(source, "gain * x", spec={"count": "n"}, **options).passed
    failed = check(source, "gain * x", spec={"count": "n", "gain": 2}, **options)
    assert "bindings out, x; the specialization constants gain=2, count=100;" in failed.notes[-1]
    with pytest.raises(InputError, match="-1e60 does not fit f32"):
        check(source, "gain * x", spec={"gain": "-1e60"}, **options)


@pytest.mark.parametrize("on_interp", [False, True])
@pytest.mark.parametrize(
    ("source", "call", "message"),
    [
        (
            "typedef struct { int n; float f; } S;" + kernel(f"{IN_OUT}, __constant S *s"),
            {"args": "x, out, [n]"},
            "is a S of 8 bytes, and is given 4",
        ),
        (kernel(f"{IN_OUT}, __local float *t", "q[i] = *t;"), {}, "which refimpl cannot pass"),
        (
            shader(BINDINGS.replace("float x[]", "uint n; float x[]"), "y[i] = x[i] + n;"),
            {},
            "must start with the array that holds x",
        ),
    ],
)
def test_what_no_driver_would_notice(check, on_interp, source, call, message):
    with pytest.raises(InputError, match=message):
        check(source, count=10, **call, **({"device": "interp"} if on_interp else {}))


def test_an_integer_is_not_taken_for_the_count_while_a_parameter_is_left_over(check):
    source = kernel("__global const float *p, __global char *q, float s, int zp", "q[i] = zp;")
    with pytest.raises(InputError, match="--args 'x, out, scale, 0'"):
        check(source, "quantize", out_dtype="i8", params={"scale": 2, "zero_point": 3})


def test_a_kernel_with_too_few_buffers_for_the_op(check):
    with pytest.raises(InputError, match=r"add has 2 inputs and an output, and k takes 2 buffer"):
        check(kernel(IN_OUT), "add", count=10)


NARROW = kernel(f"{IN_OUT}, uchar small, float real", "q[i] = p[i] * real + small;")
FULL_BIND = "out, x, 0, [0, 0, 0, n, 0, 0, 0, 9]"


@pytest.mark.parametrize(
    ("source", "call", "message"),
    [
        (NARROW, {"args": "x, out, 1"}, "takes 4 argument.s., and 3 are given"),
        (NARROW, {"args": "x, out, x, 1"}, r"argument 3 \(small\).*is given the buffer x"),
        (NARROW, {"args": "x, 5, out, 1"}, r"argument 2 \(q\).*is given 5"),
        (NARROW, {"args": "out, x, 1, 1"}, r"\(p\) can only be read"),
        (NARROW, {"args": "x, out, 256, 1"}, "256 does not fit"),
        (NARROW, {"args": "x, out, -1, 1"}, "-1 does not fit"),
        (NARROW, {"args": "x, out, n, 1"}, "300 does not fit"),
        (NARROW, {"args": "x, out, 1.5, 1"}, "is a fraction; use // or cdiv"),
        (NARROW, {"args": "x, out, 1, 1e39"}, "does not fit f32"),
        (NARROW, {"args": "x, out, 1, alpha"}, "unknown name 'alpha'"),
        (NARROW, {"args": "x, out, 1, 1 // 0"}, "divides by zero"),
        (NARROW, {"args": "x, out, 1, 9 ** 9 ** 9"}, "too large"),
        (NARROW, {"args": "x, out, 1, shape[1]"}, "give --shape"),
        (NARROW, {"args": "x, out, 1, 1", "grid": "0"}, "numbers from 1"),
        (NARROW, {"args": "x, out, 1, 1", "grid": "grid[0]"}, "^--grid: it cannot be given in"),
        (NARROW, {"args": "[x], [out], 1, 1"}, "never passes out. A buffer is an argument"),
        (CLAMP, {"bind": FULL_BIND, "push": "least=0, most=1"}, "nothing is given for pair.x"),
        (CLAMP, {"bind": FULL_BIND, "push": "1, 2, 3, 4, 5"}, "4 push constant.s., not 5"),
        (CLAMP, {"bind": FULL_BIND, "push": "1, 2, 3, mots=4"}, "'mots'.*most"),
        (CLAMP, {"bind": "out, x, 0, [n]", "push": "1, 2, 3, 4"}, "nothing is given for"),
        (CLAMP, {"bind": "out, x", "push": "1, 2, 3, 4"}, "nothing is given for binding 3"),
        (CLAMP, {"bind": FULL_BIND, "push": "1, 2, 3, 4", "local": 32}, "fixed them at 64"),
    ],
)
def test_a_call_that_does_not_fit_is_refused_with_the_signature(check, source, call, message):
    with pytest.raises(InputError, match=message) as refusal:
        check(source, count=300, **call)
    assert ("uchar small" if source is NARROW else "float least") in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('ran').touch()",
        "open('ran', 'w')",
        "x.__class__",
        "(lambda: 1)()",
        "[i for i in shape]",
        "'a' * 9",
        "f'{n}'",
        "(" * 300 + "1" + ")" * 300,
        "1.0f",
        "",
    ],
)
def test_no_expression_is_run_as_python(check, monkeypatch, tmp_path, text):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        check(NARROW, count=10, args=f"x, out, {text}, 1")
    assert not (tmp_path / "ran").exists()


def test_flags_of_another_language_are_refused(check):
    with pytest.raises(InputError, match="--args is not for a GLSL shader"):
        check(CLAMP, args="x, out")
    with pytest.raises(InputError, match="--grid is not for a C function"):
        check("void k(void) {}", grid="n")
    with pytest.raises(InputError, match="given with --kernel"):
        refimpl.run("neg", device="interp", args="x, out")
