"""Kernels as people index them: each sound one passes with no flags, and each faulty one fails."""

from pathlib import Path

import pytest

import refimpl
from refimpl.formats import F32
from refimpl.harness.job import Job
from refimpl.harness.source import KernelSource
from refimpl.ops import Call, get_op

KERNELS = """
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define STRIDE (gridDim.x * blockDim.x)
__device__ float4 neg(float4 v) { return {-v.x, -v.y, -v.z, -v.w}; }

KERNEL plain(const float *x, float *y, int n) { if (ID < n) y[ID] = -x[ID]; }
KERNEL backwards(long n, float *p, float *q) { if (ID < n) p[ID] = -q[ID]; }
KERNEL in_place(float *x, size_t n) { if (ID < n) x[ID] = -x[ID]; }
KERNEL unbounded(const float *x, float *y) { y[ID] = -x[ID]; }
KERNEL strides(const float *x, float *y, int n) {
    for (int i = ID; i < n; i += STRIDE) y[i] = -x[i];
}
KERNEL one_block(const float *x, float *y, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = -x[i];
}
KERNEL rows(float *y, const float *x, int d) {
    const long row = blockIdx.x;
    for (long i = threadIdx.x; i < d; i += blockDim.x) y[row * d + i] = -x[row * d + i];
}
KERNEL vectors(const float4 *x, float4 *y, int n4) { if (ID < n4) y[ID] = neg(x[ID]); }
KERNEL pairs(const half2 *x, half2 *y, int n) { if (ID < n / 2) y[ID] = __hneg2(x[ID]); }
KERNEL with_tail(const float *x, float *y, int n) {
    const int i = 4 * ID;
    if (i + 3 < n) *(float4 *)(y + i) = neg(*(const float4 *)(x + i));
    else for (int k = i; k < n; k++) y[k] = -x[k];
}
KERNEL tail_apart(const float *x, float *y, int n) {
    if (ID < n / 4) ((float4 *)y)[ID] = neg(((const float4 *)x)[ID]);
    if (n / 4 * 4 + ID < n) y[n / 4 * 4 + ID] = -x[n / 4 * 4 + ID];
}
KERNEL two_loops(const float *x, float *y, size_t n) {
    for (size_t i = ID; i < n / 4; i += STRIDE) ((float4 *)y)[i] = neg(((const float4 *)x)[i]);
    for (size_t i = (n & ~3) + ID; i < n; i += STRIDE) y[i] = -x[i];
}
struct Negate { __device__ float operator()(float x) const { return -x; } };
KERNEL functor(const float *x, float *y, int n, Negate f) { if (ID < n) y[ID] = f(x[ID]); }
KERNEL untyped(const void *x, void *y, int n) {
    if (ID < n) ((half *)y)[ID] = __hneg(((const half *)x)[ID]);
}
KERNEL spread(const float *x, float *y, int n) {
    for (int k = 0, i = blockIdx.x * blockDim.x * 4 + threadIdx.x; k < 4; k++, i += blockDim.x)
        if (i < n) y[i] = -x[i];
}
KERNEL fixed_block(const float *x, float *y, int n) {
    for (int k = 0, i = blockIdx.x * 512 + threadIdx.x; k < 4; k++, i += 128)
        if (i < n) y[i] = -x[i];
}
KERNEL __launch_bounds__(512) roomy(float *x, int n) {
    for (int k = 0, i = blockIdx.x * 512 + threadIdx.x; k < 4; k++, i += 128)
        if (i < n) x[i] = -x[i];
}
KERNEL tiles(float *x, int n) {
    const int end = min(n, int(blockIdx.x + 1) * 1024);
    #pragma unroll 1
    for (int i = blockIdx.x * 1024 + threadIdx.x; i < end; i += 128) x[i] = -x[i];
}
KERNEL in_bytes(const float *x, float *y, size_t nbytes) { if (ID < nbytes / 4) y[ID] = -x[ID]; }
KERNEL __launch_bounds__(64) bounded(const float *x, float *y, int n) {
    if (ID < n) y[ID] = -x[ID];
}
struct Affine { float scale; int n; double shift; };
KERNEL with_struct(const float *x, float *y, Affine p) {
    if (ID < p.n) y[ID] = x[ID] * p.scale + p.shift;
}
KERNEL leaky(const float *x, float *y, const float *bias, half slope, int n) {
    if (ID < n) y[ID] = x[ID] > 0 ? x[ID] : x[ID] * (bias ? *bias : float(slope));
}
struct Tensors { const float *x; float *y; int n; };
KERNEL with_pointers(Tensors t) { if (ID < t.n) t.y[ID] = -t.x[ID]; }

KERNEL first_row(float *y, const float *x, int d) {
    for (int i = threadIdx.x; i < d; i += blockDim.x) y[blockIdx.x * d + i] = -x[i];
}
KERNEL short_rows(const float *x, float *y, int d) {
    for (int k = 0; k < 2; k++)
        y[blockIdx.x * d + 2 * threadIdx.x + k] = -x[blockIdx.x * d + 2 * threadIdx.x + k];
}
KERNEL unchecked(const float *x, float *y, int n) { y[ID] = -x[ID]; }
KERNEL whole_tail(const float *x, float *y, int n) {
    if (4 * ID < n) ((float4 *)y)[ID] = neg(((const float4 *)x)[ID]);
}
KERNEL whole_pair(const half2 *x, half2 *y, int n) { if (2 * ID < n) y[ID] = __hneg2(x[ID]); }
KERNEL late(const float *x, float *y, int n) { if (ID <= n) y[ID] = -x[ID]; }
KERNEL no_block_size(const float *x, float *y, int n) {
    const int i = blockIdx.x + threadIdx.x;
    if (i < n) y[i] = -x[i];
}
KERNEL no_block(const float *x, float *y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = -x[threadIdx.x];
}
KERNEL long_strides(const float *x, float *y, int n) {
    for (int i = ID; i < n; i += 2 * STRIDE) y[i] = -x[i];
}
KERNEL no_tail(const float *x, float *y, int n) {
    if (ID < n / 4) ((float4 *)y)[ID] = neg(((const float4 *)x)[ID]);
}
KERNEL fixed_gaps(const float *x, float *y, int n) {
    for (int k = 0, i = blockIdx.x * 512 + threadIdx.x; k < 3; k++, i += 128)
        if (i < n) y[i] = -x[i];
}
KERNEL clamped(float *x, int n) { float *p = x + min(ID, n - 1); *p = -*p; }
KERNEL clamped_abs(float *x, int n) { float *p = x + min(ID, n - 1); *p = fabsf(*p); }
KERNEL shared_tail(float *x, int n) {
    if (ID < n / 4) ((float4 *)x)[ID] = neg(((float4 *)x)[ID]);
    for (int i = n & ~3; i < n; i++) x[i] = -x[i];
}
KERNEL short_strides(float *x, int n) { for (int i = ID; i < n; i += blockDim.x) x[i] = -x[i]; }
KERNEL gaps(const float *x, float *y, int n) {
    for (int k = 0, i = blockIdx.x * blockDim.x * 4 + threadIdx.x; k < 3; k++, i += blockDim.x)
        if (i < n) y[i] = -x[i];
}
KERNEL tail_differs(const float *x, float *y, int n) {
    const int i = 4 * ID;
    if (i + 3 < n) *(float4 *)(y + i) = neg(*(const float4 *)(x + i));
    else for (int k = i; k < n; k++) y[k] = 0 - x[k];
}
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The source, and its PTX, which has no names or types and needs no more compiling."""
    source = tmp_path_factory.mktemp("kernels") / "kernels.cu"
    source.write_text(KERNELS)
    job = Job(call=Call(get_op("neg"), F32), kernel=source, entry="plain")
    source.with_suffix(".ptx").write_bytes(KernelSource(job, "cuda").binary(()))
    return {"cu": source, "ptx": source.with_suffix(".ptx")}


def run(path, entry, op="neg", **options):
    options = {"count": 1501, "rule": "bits"} | options
    return refimpl.run(op, device="interp", kernel=path, entry=entry, **options)


@pytest.mark.parametrize(
    ("entry", "call", "width"),
    [
        ("plain", "", 1),
        ("backwards", "--args 'n, out, x'", 1),
        ("in_place", "--args 'out, n' --in-place", 1),
        ("unbounded", "", 1),
        ("strides", "", 1),
        ("one_block", "--args 'x, out, n' --grid 'local[0]'", 1),
        ("rows", "--args 'out, x, shape[-1]' --grid 'cdiv(n, shape[-1]) * local[0]'", 1),
        ("vectors", "--args 'x, out, cdiv(n, 4)'", 4),
        ("with_tail", "", 4),
        ("tail_apart", "", 4),
        ("two_loops", "", 4),
        ("functor", "--args 'x, out, n, 0'", 1),
        ("spread", "--args 'x, out, n' --grid 'cdiv(n, 4)'", 1),
        ("fixed_block", "--args 'x, out, n' --grid 'cdiv(n, 512) * 128'", 1),
        ("roomy", "--args 'out, n' --grid 'cdiv(n, 512) * 128' --in-place", 1),
        ("tiles", "--args 'out, n' --grid 'cdiv(n, 1024) * 128' --in-place", 1),
        ("bounded", "", 1),
    ],
)
def test_the_call_is_read_from_the_ptx(files, entry, call, width):
    report = run(files["ptx"], entry)
    assert report.passed, report
    assert (report.conditions.device.call, report.conditions.device.width) == (call, width)


def test_the_source_adds_types(files):
    assert run(files["cu"], "pairs", dtype="f16").conditions.device.width == 2
    with pytest.raises(refimpl.InputError, match=r"\(x\) is a buffer of __half2 .* check --dtype"):
        run(files["cu"], "pairs", dtype="bf16")
    with pytest.raises(refimpl.InputError, match="buffer of f16 where the data is f32"):
        run(files["ptx"], "pairs")
    with pytest.raises(refimpl.InputError, match="buffer of f16 where the data is f32"):
        run(files["cu"], "untyped")


def test_the_source_tells_a_count_of_bytes(files):
    report = run(files["cu"], "in_bytes")
    assert report.passed and report.conditions.device.call == "--args 'x, out, bytes'"


def test_each_block_takes_a_row(files):
    assert run(files["ptx"], "rows", count=None, layout=refimpl.Layout([7, 300])).passed
    assert run(files["ptx"], "rows", count=1500, args="out, x, 100").passed


def test_a_row_that_no_loop_goes_over_has_a_length_that_only_the_user_knows(files):
    with pytest.raises(refimpl.InputError, match=r"(?s)cannot tell.*--args 'x, out, 0'"):
        run(files["ptx"], "short_rows")
    assert run(files["ptx"], "short_rows", args="x, out, 512").passed


def test_a_kernel_with_no_tail_passes_on_whole_vectors(files):
    assert run(files["ptx"], "whole_tail", count=1500).passed


@pytest.mark.parametrize(
    ("entry", "symptom"),
    [
        ("late", "writes outside"),
        ("unchecked", "writes outside"),
        ("whole_tail", "writes outside"),
        ("first_row", "FAIL  rule bits"),
        ("no_block_size", "never written"),
        ("no_block", "never written"),
        ("long_strides", "skips elements"),
        ("no_tail", "never written"),
        ("gaps", "never written"),
        ("fixed_gaps", "never written"),
        ("tail_differs", "tail"),
    ],
)
def test_a_fault_of_indexing_is_not_taken_for_a_way_of_calling(files, entry, symptom):
    report = run(files["ptx"], entry)
    assert not report.passed
    assert symptom in str(report), report


@pytest.mark.parametrize("entry", ["clamped", "shared_tail", "short_strides"])
def test_threads_that_share_an_element_in_place_race(files, entry):
    report = run(files["ptx"], entry, explain=True)
    assert not report.passed
    assert "both write element" in str(report)
    assert [each.kind for each in report.explanations] == ["applied-twice"]
    assert "never written" not in str(report)


def test_a_pair_that_is_half_in_bounds_is_blamed_for_that_alone(files):
    report = run(files["ptx"], "whole_pair", dtype="f16", range=(1, 2))
    assert not report.passed and report.failed == 0
    assert {fault.kind for fault in report.faults} == {"out-of-bounds"}


def test_a_race_does_no_harm_to_an_op_that_may_be_done_twice(files):
    assert run(files["ptx"], "clamped_abs", "abs").passed


def test_blocks_that_are_too_large_do_not_cover_for_each_other(files):
    assert not run(files["ptx"], "fixed_block", local="64").passed
    with pytest.raises(refimpl.InputError, match="at most 64 threads, not 128"):
        run(files["ptx"], "bounded", local="128")


def test_flags_replace_what_was_read(files):
    assert run(files["ptx"], "strides", grid="96", local="32").passed
    assert not run(files["ptx"], "spread", grid="cdiv(n, 8)").passed
    assert run(files["ptx"], "plain", in_place=True).passed


@pytest.mark.parametrize("file", ["cu", "ptx"])
def test_a_struct_is_a_list(files, file):
    args = "x, out, [f32(-1), n, f64(-0.0)]"
    assert run(files[file], "with_struct", args=args).passed
    with pytest.raises(refimpl.InputError, match="of 16 bytes, and is given 8"):
        run(files[file], "with_struct", args="x, out, [f32(-1), n]")


def test_a_half_and_a_null_pointer(files):
    options = {"params": {"alpha": 0.25}, "args": "x, out, 0, alpha, n"}
    assert run(files["cu"], "leaky", "leaky_relu", **options).passed


def test_a_struct_of_pointers_is_refused(files):
    with pytest.raises(refimpl.InputError, match="struct that holds a pointer"):
        run(files["ptx"], "with_pointers")


def listing(*modules):
    heading = "\nFatbin {} code:\n================\narch = sm_{}\ncompressed\n\n".format
    parts = (heading("elf", sm) + heading("ptx", sm) + x for sm, x in modules)
    Path("listing.ptx").write_text("".join(parts) or heading("elf", 90))
    return "listing.ptx"


def test_a_listing_of_cuobjdump_gives_the_module_that_the_driver_would_take(files):
    text = files["ptx"].read_text()
    others = [(sm, text.replace("sm_90", f"sm_{sm}").replace("neg.", "abs.")) for sm in (80, 100)]
    assert run(listing(others[0], (90, text), others[1]), "plain").passed
    sources = listing((90, text), (90, text.replace("plain", "other").replace("neg.", "abs.")))
    assert run(sources, "other", "abs").passed
    with pytest.raises(refimpl.InputError, match="several sources"):
        run(sources, "strides")
    with pytest.raises(refimpl.InputError, match="no kernel's PTX"):
        run(listing(), None)


def test_headers_of_tests_and_of_tensor_operations_do_not_stop_other_kernels():
    Path("k.cu").write_text("""
        #include <gtest/gtest.h>
        #include <mma.h>
        using namespace nvcuda;
        __global__ void k(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= -1; }
        __global__ void gemm(float *x) {
            wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
            wmma::fill_fragment(c, 0);
            wmma::store_matrix_sync(x, c, 16, wmma::mem_row_major);
        }
        TEST(Ops, Neg) { EXPECT_EQ(1, 1); }
    """)
    assert run("k.cu", "k").passed
    with pytest.raises(refimpl.InputError, match=r"wmma.*tensor operations"):
        run("k.cu", "gemm")


def test_a_parameter_is_a_macro():
    Path("k.cu").write_text(
        "__global__ void k(const float *x, float *y) {"
        " int i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = x[i] * PARAM_gain; }"
    )
    assert run("k.cu", None, "gain * x", params={"gain": 0.1}).passed
