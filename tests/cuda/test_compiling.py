"""CUDA files as people write them, and what is said when one cannot be built."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl.toolchain.cuda import nvrtc
from support import ROOT, assert_same_bits, need_programs

X = np.float32([0.1, -2.5, 3e38, np.inf])
BODY = "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = %s; }\n"


def kernel(expression, head="__global__ void k(const float *x, float *y, int n)"):
    return head + BODY % expression


def load(text, **options):
    Path("k.cu").write_text(text)
    return refimpl.load_kernel("k.cu", **options)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


PROJECT = {
    "include/common.h": """
        #pragma once
        #include <cublas_v2.h>
        #include <string>
        #include <vector>
        #define INLINE static __device__ __forceinline__
        #define CHECK(call) do { if (call) throw std::string("}"); } while (0)
        #define WEIGHT(type, value) template <> struct Weight<type> { enum { of = value }; };
        #ifdef __cplusplus
        extern "C" {
        #endif
        struct context { std::vector<std::string> names; cublasHandle_t handle; };
        typedef enum { ONE = 1, TWO } count_t;
        #ifdef __cplusplus
        }
        #endif
        template <class T> struct Weight { enum { of = 0 }; };
        WEIGHT(float, 1)
        #if defined(_WIN32)
        void log_it(const wchar_t *text) {
        #else
        void log_it(const char *text) {
        #endif
            printf(R"x(})x" "%c", '{', 1'000);
        }
        struct Pair { std::string text() const { log_it(""); } public: float a, b; };
        INLINE Pair operator-(Pair p) { return {p.b, p.a}; }
        INLINE float twice(double x) { return 0; }
        INLINE float twice(float x) { return TWO * x; }
        inline float twice(const std::string &text) { return std::stof(text); }
        constexpr float ZERO = 0, UNIT = 1;
    """,
    "k.cu": """
        #include <torch/extension.h>
        #include "common.h"
        #include <common.h>
        using namespace std;
        using namespace at::indexing;
        namespace ops { __device__ float doubled(float x) { return twice(x); } }
        static std::vector<context> contexts = {{}, {}};
        namespace ops { namespace {
        template <typename T, float (*op)(float)>
        static __global__ void __launch_bounds__(128) unary(T *__restrict__ y, const T *x, size_t n)
        {
            const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = op((-Pair{ZERO, x[i]}).a) * UNIT * Weight<T>::of;
        }
        __global__ void other(cublasHandle_t handle) { __syncthreads(); }
        } }
        void launch(torch::Tensor t) { ops::unary<float, twice><<<1, 128>>>(0, 0, 0); CHECK(0); }
        PYBIND11_MODULE(ops, m) { m.def("launch", &launch); }
    """,
}


def test_host_code_and_its_headers_are_left_out():
    write(PROJECT)
    loaded = refimpl.load_kernel("k.cu", includes="include", entry="unary<float, doubled>")
    assert_same_bits(loaded(X), np.float32([0.2, -5, np.inf, np.inf]))
    places = {(step.place, step.source) for step in refimpl.trace(loaded, 1.5).steps}
    assert ("common.h:29", "INLINE float twice(float x) { return TWO * x; }") in places


def test_a_header_that_is_not_found_is_never_taken_for_empty():
    write(PROJECT)
    with pytest.raises(refimpl.DeviceError, match=r'(?s)k\.cu\(3\).*"common\.h".*with -I'):
        refimpl.load_kernel("k.cu", entry="unary<float, twice>")


def test_the_standard_headers():
    terms = [
        "std::max(x[i], 0.0f)",
        "std::sqrt(4.0f) * M_PI",
        "INFINITY",
        "FLT_MAX + std::numeric_limits<float>::lowest()",
        "float(INT32_MIN) + uint8_t(257)",
        "std::is_same_v<std::size_t, size_t>",
        "NAN",
    ]
    chosen = "".join(f"i == {n} ? {term} : " for n, term in enumerate(terms))
    names = "stdint.h", "math.h", "cfloat", "limits", "algorithm", "cuda.h", "cuda_fp8.h"
    loaded = load("".join(f"#include <{name}>\n" for name in names) + kernel(f"{chosen} 0"))
    expected = np.float32([np.nan, 2 * np.pi, np.inf, 0, -(2**31), 1, np.nan])
    assert_same_bits(loaded(np.full(7, np.nan, np.float32)), expected, any_nan=True)


def test_the_constants_are_those_of_the_hosts_headers():
    need_programs("c++")
    text = Path(nvrtc.__file__).with_name("standard.cuh").read_text()
    macros = [line.split(None, 2)[1:] for line in text.splitlines() if line.startswith("#define")]
    checks = [
        f"static_assert({name} == {value[0]} && sizeof({name}) == sizeof({value[0]}));"
        for name, *value in macros
        if name.endswith(("_MAX", "_MIN", "_DIG", "_EXP", "_EPSILON")) or name.startswith("M_")
    ]
    assert len(checks) > 50
    headers = "".join(f"#include <c{name}>\n" for name in ("math", "float", "limits", "stdint"))
    Path("same.cpp").write_text(headers + "\n".join(checks))
    assert os.system("c++ -std=c++17 -fsyntax-only same.cpp") == 0


SEVERAL = (
    kernel("1", "namespace a { __global__ void inner(const float *x, float *y, int n)")
    + kernel("2", "} static __global__ void twin(const float *x, float *y, int n)")
    + kernel("3", "__global__ void twin(const double *x, double *y, int n)")
    + kernel("N", "template <int N> __global__ void fill(const float *x, float *y, int n)")
    + "__device__ float helper(float x) { return x; }"
)


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ("inner", 1),
        ("a::inner", 1),
        ("twin(const float *, float *, int)", 2),
        ("_Z4twinPKfPfi", 2),
        ("fill<7>", 7),
    ],
)
def test_a_kernel_goes_by_its_name_in_the_source(entry, value):
    assert load(SEVERAL, entry=entry)(X).tolist() == [value] * X.size


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (None, "several functions.*a::inner, .*fill"),
        ("fill", "is a template.*--entry 'fill<float>'"),
        ("twin", r"several kernels named twin.*'twin\(const float \*"),
        ("iner", "no function 'iner'.*a::inner"),
        ("helper", "no function 'helper'"),
        ("fill<float>", "--entry"),
    ],
)
def test_a_name_that_settles_nothing(entry, message):
    with pytest.raises(refimpl.RefimplError, match=message):
        load(SEVERAL, entry=entry)


@pytest.mark.parametrize("start", ["", "#include <cuda_runtime.h>\n", "int main() {}\n"])
def test_the_version_is_defined_as_under_nvcc(start):
    text = f"{start}#if CUDART_VERSION >= 11000\n{kernel('1')}#else\n{kernel('0')}#endif\n"
    assert load(text)(X)[0] == 1


def test_a_bool_and_an_enum_are_numbers():
    head = "enum Mode { A, B, C }; __global__ void k(float *x, float *y, bool on, Mode m, int n)"
    assert load(kernel("x[i] * 0 + 10 * on + m", head), args="x, out, 1, 2, n")(X)[0] == 12


def test_macros_folders_a_preamble_and_nvccs_options():
    write({"inc/b.h": "#define B 20", "first.h": "#define C 300", "more/d.h": "#define D 4000"})
    text = "#include <b.h>\n#include <d.h>\n" + kernel("A + B + C + D")
    options = "-O3 -Xcompiler -fPIC -std=c++17 -arch=sm_80 --expt-relaxed-constexpr -Imore"
    loaded = load(text, defines="A=1", includes="inc", preamble="first.h", build_options=options)
    assert loaded(X)[0] == 4321


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("half", np.float16)])
def test_fmad_false_rounds_the_product(type, dtype):
    """nvcc hands the option to ptxas too, whose listing then has HMUL2 and HADD2."""
    head = f"#include <cuda_fp16.h>\n__global__ void k(const {type} *x, {type} *y, int n)"
    text, x = kernel(f"x[i] * x[i] - {type}(1)", head), np.linspace(0.9, 1.1, 99).astype(dtype)
    assert_same_bits(load(text, build_options="-fmad=false")(x), x * x - dtype(1))
    assert_same_bits(load(text)(x), (x.astype(float) ** 2 - 1).astype(dtype))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it(encoding):
    text = "// café\n#include <cmath>\n#define F(x) \\\n  (x + 1)\nint main() {}\n"
    path = Path("a b \\ é.cu")
    path.write_text(text + kernel("F(x[i])"), encoding=encoding, newline="\r\n")
    (step,) = refimpl.trace(path, 2).steps
    assert (step.result, step.place) == (3, f"{path}:6")


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("\n" + kernel("x[i] +"), 3, "k.cu(2): error"),
        (kernel("x[i]", "void k(const float *x, float *y, int n)"), 2, "has no kernel"),
        (kernel("(__syncthreads(), x[i])"), 2, "k.cu:1"),
        ("__constant__ float gain;" + kernel("gain * x[i]"), 2, "variable gain, which is left"),
        ("", 2, "is empty"),
    ],
)
def test_a_file_that_cannot_run(text, code, message):
    Path("k.cu").write_text(text)
    ending = cli("run", "copy", "--device", "interp", "--kernel", "k.cu")
    assert (ending.code, message in ending.err) == (code, True), ending.err


def test_a_compiler_that_hangs_or_dies_is_an_error(monkeypatch):
    load(kernel("1"))
    for number, message in (signal.SIGSTOP, "took more than 0.2 s"), (signal.SIGSEGV, "crashed"):
        compile = nvrtc.Nvrtc.compile

        def spoilt(self, *arguments, number=number, compile=compile):
            compile(self, *arguments)
            self._child.process.send_signal(number)
            self._timeout = 0.2 if number == signal.SIGSTOP else 60
            return compile(self, *arguments)

        with monkeypatch.context() as patch, pytest.raises(refimpl.DeviceError, match=message):
            patch.setattr(nvrtc.Nvrtc, "compile", spoilt)
            load(kernel("1"))
    assert load(kernel("1"))(X)[0] == 1


def test_with_no_compiler_ptx_still_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(refimpl.DeviceError, match=r"needs NVRTC or nvcc.*\[cuda\]"):
        load(kernel("1"))
    assert refimpl.load_kernel(ROOT / "examples/triton_silu.ptx")(np.float16([20]))[0] == 20
