"""Finding a function in C and C++, and calling it as XNNPACK and ggml do."""

import pytest

import refimpl
from devices import need_device
from refimpl.errors import DeviceError, InputError
from refimpl.toolchain import Flags, compile_c
from support import need_programs

LOOP = "{ for (int i = 0; i < n; i++) y[i] = -x[i]; }"
NEG = f"(const float *x, float *y, int n) {LOOP}\n"
OVERLOADS = f"void f{NEG} void f(const double *x, double *y, int n) {LOOP}"


@pytest.fixture
def run(write):
    """`refimpl.run` on files, given as their texts by their names."""

    def run(files, op="neg", **options):
        need_programs("nm", *(["c++"] if any(name.endswith("pp") for name in files) else []))
        kernel = [write(name, text) for name, text in files.items()]
        return refimpl.run(op, device=need_device("c"), kernel=kernel, count=67, **options)

    return run


@pytest.mark.parametrize(
    ("name", "text", "entry"),
    [
        ("k.c", f"inline void f{NEG} void other(void) {{}}", "f"),
        ("k.cpp", f"namespace a {{ void f{NEG} }}", None),
        ("k.cpp", OVERLOADS, "f(float const*,float*, int)"),
        ("k.hpp", f"template <class T> void f(const T *x, T *y, int n) {LOOP}", "f<float>"),
    ],
    ids=range(4),
)
def test_a_function_needs_no_wrapper(run, name, text, entry):
    assert run({name: text}, entry=entry).passed


def test_a_cpp_library_is_called_by_its_functions_own_name(write, tmp_path):
    need_programs("c++", "nm")
    library = tmp_path / "libk.so"
    library.write_bytes(compile_c(write("k.cpp", f"namespace a {{ void f{NEG} }}"), Flags()))
    assert refimpl.run("neg", device="c", kernel=library, entry="a::f", count=67).passed


@pytest.mark.parametrize(
    ("name", "text", "entry", "message"),
    [
        ("k.cpp", OVERLOADS, "f", r"overloaded(.|\n)*--entry 'f\(float const\*, float\*, int\)'"),
        ("k.h", f"static void f{NEG}", None, "name the function in k.h with --entry$"),
        ("k.h", f"static void negate{NEG}", "negat", "no function 'negat' to call: .*negate"),
        ("k.h", "void f(const float *, float *, int);", "f", "only declared"),
        ("k.c", f"#include <math.h>\nvoid my_tanhf{NEG}", "tanhf", "Did you mean 'my_tanhf'"),
        ("k.c", f"float table[4]; void f{NEG}", "table", "no function 'table'"),
    ],
    ids=range(6),
)
def test_an_entry_that_is_not_one_function_of_the_file_is_refused(run, name, text, entry, message):
    with pytest.raises(InputError, match=message):
        run({name: text}, entry=entry)


USES_TABLE = """
    extern float signs[]; void elsewhere(void);
    void other(void) { elsewhere(); }
    void f(const float *x, float *y, int n) { for (int i = 0; i < n; i++) y[i] = x[i] * signs[0]; }
"""


def test_only_what_the_entry_reaches_must_be_defined(run):
    with pytest.raises(DeviceError, match=r"undefined symbol: signs\. Give the file"):
        run({"k.c": USES_TABLE}, entry="f")
    table = 'float signs[1]; extern "C" void fill() { int *p = new int(-1); signs[0] = *p; }'
    files = {"k.c": USES_TABLE, "table.cpp": table}
    assert run(files, entry="f", build_options="-Wl,-init,fill").passed


def test_a_second_file_cannot_be_a_header(run):
    with pytest.raises(InputError, match=r"b\.h as the first --kernel, or as --preamble"):
        run({"a.c": "", "b.h": ""})


def test_every_kind_of_argument_arrives(run):
    text = """
    #include <stddef.h>
    #include <stdint.h>
    struct P { int8_t a; double b; int16_t c; };
    void f(double d, float *y, int8_t i, _Float16 h, const struct P *p, size_t n, void *null,
           uint64_t u, const float *x, float r, int64_t l, uint16_t b, int wide) {
        int right = d == 0.1 && i == -3 && h == 1.5 && !null && u == ~0ull && r == 0.1f
            && l == -(1ll << 40) && b == 0x4000 && wide == -7 && (uintptr_t)p % 64 == 0
            && p->a == -1 && p->b == 2.5 && p->c == 300;
        for (size_t k = 0; k < n; k++) y[k] = right ? -x[k] : 1;
    }"""
    args = "f64(0.1), out, i8(-3), f16(1.5), [i8(-1), f64(2.5), i16(300)], n, 0, u64(2**64 - 1), x"
    args += ", 0.1, i64(-2**40), bf16(2), -7"
    assert run({"k.c": text}, args=args).passed


def test_a_function_of_one_buffer_runs_in_place(run):
    text = "void f(int n, float *y) { for (int i = 0; i < n; i++) y[i] = -y[i]; }"
    assert run({"k.c": text}, args="n, out", in_place=True).passed


def test_a_crash_names_the_signature_that_was_assumed(run):
    with pytest.raises(DeviceError, match=r"called as f\(const float \*, float \*, int\w*\)"):
        run({"k.h": f"static void f(long n, float *y, const float *x) {LOOP}"}, entry="f")


# As XNNPACK's are: hidden, with a count in bytes, and loading whole vectors even at the end.
MICRO_KERNEL = """
#include "src/runtime/common.h"
#include "public.h"
__attribute__((visibility("internal")))
void ukernel(size_t bytes, INPUTS, OUT *y, const struct { PARAMS; } *p) {
    for (size_t at = 0, n = bytes / sizeof *x; at < n; at += 4) {
        volatile __typeof__(*x + 0) v[4] = {x[at], x[at + 1], x[at + 2], x[at + 3]};
        for (size_t k = 0; k < 4 && at + k < n; k++) y[at + k] = RESULT;
    }
}
"""
QUANTIZE = "fminf(fmaxf(rintf(v[k] * p->scale) + p->zero, -128), 127)"


@pytest.mark.parametrize(
    ("op", "options", "macros"),
    [
        ("sub", {"in_place": True}, {"INPUTS": "const float *x, const float *b"}),
        (
            "elu",
            {"params": {"alpha": 0.5}},
            {
                "PARAMS": "float prescale, alpha, beta",
                "RESULT": "v[k] < 0 ? p->alpha * expm1(v[k] * p->prescale) : v[k] * p->beta",
            },
        ),
        (
            "clamp",
            {"params": {"lo": -1, "hi": 6}, "dtype": "f16", "compute": "f32"},
            {
                "INPUTS": "const _Float16 *x",
                "OUT": "_Float16",
                "PARAMS": "_Float16 min, max",
                "RESULT": "v[k] < p->min ? p->min : v[k] > p->max ? p->max : v[k]",
            },
        ),
        (
            "quantize",
            {"params": {"scale": 0.25, "zero_point": -3}, "out_dtype": "i8"},
            {"OUT": "int8_t", "PARAMS": "float scale; int16_t zero", "RESULT": QUANTIZE},
        ),
        (
            "dequantize",
            {"params": {"scale": 0.25, "zero_point": -3}, "dtype": "i8", "out_dtype": "f32"},
            {
                "INPUTS": "const int8_t *x",
                "PARAMS": "int32_t zero; float scale",
                "RESULT": "(v[k] - p->zero) * p->scale",
            },
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_xnnpacks_convention(run, write, op, options, macros):
    write("src/runtime/common.h", "#include <math.h>\n#include <stddef.h>\n#include <stdint.h>")
    write("include/public.h", "")
    usual = {"INPUTS": "const float *x", "OUT": "float", "PARAMS": "char unused"}
    macros = usual | {"RESULT": "v[k] - b[at + k]"} | macros
    files = {"src/f32-vop/gen/k.c": MICRO_KERNEL}
    defines = [f"{name}={text}" for name, text in macros.items()]
    assert run(files, op, interface="xnnpack", defines=defines, **options).passed


def test_a_micro_kernel_that_stores_a_whole_vector_at_the_end_fails(run):
    text = """void f(unsigned long bytes, const float *x, float *y, void *unused) {
        for (unsigned long i = 0; i < (bytes + 15) / 16 * 4; i++) y[i] = -x[i];
    }"""
    report = run({"k.c": text}, interface="xnnpack")
    assert not report.passed
    assert "past the end" in str(report)


@pytest.mark.parametrize(("op", "more"), [("sub", "const float *b"), ("leaky_relu", "float slope")])
def test_ggmls_convention(run, write, op, more):
    write("src/private.h", "")
    write("include/public.h", "")
    result = "x[i] - b[i]" if op == "sub" else "x[i] < 0 ? x[i] * slope : x[i]"
    text = f"""#include "private.h"\n#include "public.h"
    inline static void vec_f32(const int n, float *y, const float *x, {more}) {{
        for (int i = 0; i < n; ++i) y[i] = {result};
    }}"""
    assert run({"src/cpu/vec.h": text}, op, interface="ggml", entry="vec_f32").passed
