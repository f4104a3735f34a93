"""OpenCL kernels that compute in f16, on Intel's CPU runtime.

REFIMPL_TEST_INTEL_OPENCL names a conda environment that holds the package intel-opencl-rt.
"""

import os
from pathlib import Path

import numpy as np
import pytest

import refimpl
from kernels import opencl
from refimpl import Layout
from refimpl.formats import F16
from refimpl.ops import OPS
from support import assert_same_bits, missing, need_module, need_programs

INTEL = "opencl:intel"
HALF = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"


@pytest.fixture(autouse=True)
def runtime(monkeypatch):
    """Only this module's workers see the runtime, so other tests keep their first device."""
    need_module("pyopencl")
    if not (prefix := os.environ.get("REFIMPL_TEST_INTEL_OPENCL")):
        missing("REFIMPL_TEST_INTEL_OPENCL does not name an installation of intel-opencl-rt")
    libraries = Path(prefix, "lib")
    monkeypatch.setenv("OCL_ICD_VENDORS", f"{prefix}/etc/OpenCL/vendors")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{libraries}:{libraries / 'intel-ocl-cpu'}")


def test_every_op_but_fma_passes_on_every_pattern():
    summary = refimpl.run_many(device=INTEL, dtype="f16")
    (fma,) = (report for report in summary.reports if not report.passed)
    assert fma.conditions.op.name == "fma"  # this driver rounds it twice
    assert not summary.errors
    need_more = {"clamp", "cast", "quantize"}
    assert len(summary.reports) == sum(F16 in op.types for op in OPS.values()) - len(need_more)
    assert {report.conditions.compute for report in summary.reports} == {F16}


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("clamp", {"params": {"lo": -1, "hi": 6}}),
        ("cast", {"out_dtype": "f8e5m2", "params": {"saturate": True}, "width": 3}),
        ("cast", {"out_dtype": "i8", "compute": "f16", "params": {"rounding": "rtn"}}),
        ("quantize", {"out_dtype": "u8", "params": {"scale": 0.1, "zero_point": 7}}),
        ("add", {"dtype": "f8e4m3", "compute": "f16", "width": 16}),
        ("where(a < b, bf16(a), b * 0.5)", {"width": 4}),
    ],
)
def test_parameters_conversions_and_formulas_pass(op, options):
    report = refimpl.run(op, device=INTEL, **{"dtype": "f16"} | options)
    assert report.passed, report


@pytest.mark.parametrize("width", [3, 16])
def test_vectors_pass(width):
    summary = refimpl.run_many(["exp", "gelu", "less"], device=INTEL, dtype="f16", width=width)
    assert summary.passed, summary


def test_a_sweep_finds_where_half_overflows():
    report = refimpl.sweep(
        "abs", device=INTEL, dtype="f16", expr="sqrt(x * x)", range="1:inf", rule="ulp:2", jobs=1
    )
    (failing,) = report.rules["ulp:2"].ranges
    assert (failing.kind, failing.first) == ("unexpected-infinity", 0x5C00)  # 256, the root of 2^16


def test_a_users_kernel_is_guarded(write):
    def run(body, **options):
        kernel = write("k.cl", HALF + opencl(f"if (i < n) {{ {body} }}", ", int n", "half"))
        return refimpl.run("neg", device=INTEL, dtype="f16", kernel=kernel, **options)

    assert run("out[i] = -in[i];").passed
    assert not run("out[i] = 1; out[i] *= -in[i];", layout=Layout([99], in_place=True)).passed
    assert [fault.kind for fault in run("out[i] = 0 * out[i] - in[i];").faults] == ["reads-output"]


def test_the_interpreter_gives_its_bits(write, tmp_path):
    need_programs("clang-15", "llvm-spirv-15")
    body = "half x = in[i], s = x * x; s = s + (half)0.1f; out[i] = fma(s, x, rint(x)) - s;"
    kernel = write("k.cl", HALF + opencl(body, item="half"))
    for name, device in (("intel", INTEL), ("interp", "interp")):
        refimpl.run(
            "neg", device=device, dtype="f16", kernel=kernel, output=tmp_path / f"{name}.npy"
        )
    ours, theirs = (np.load(tmp_path / f"{name}.npy") for name in ("interp", "intel"))
    assert_same_bits(ours, theirs, any_nan=True)
