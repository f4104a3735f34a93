"""What the commands do differently for CUDA and PTX."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import refimpl
from commandline import cli
from support import ROOT, need_programs

NAIVE, TRITON = ROOT / "examples/naive_tanh.cu", ROOT / "examples/triton_silu.ptx"
GELU = ROOT / "examples/gelu.cu"


@pytest.mark.parametrize(
    ("command", "flags", "advice"),
    [
        ("run tanh --device interp", "--mad unfused", "give --build-options=-fmad=false"),
        ("sweep tanh --device interp", "--subnormals flush", "give --build-options=-ftz=true"),
        ("generate tanh -o set", "--divide reciprocal", "give --build-options=-prec-div=false"),
        ("trace tanh 1", "--builtins libclc", "as an sm_90 GPU does"),
        ("run tanh --device interp", "--spec 0=1", "use -D"),
    ],
)
def test_flags_that_cannot_apply(command, flags, advice):
    ending = cli(*command.split(), "--kernel", NAIVE, *flags.split())
    assert (ending.code, advice in ending.err) == (2, True), ending.err


def test_nor_do_they_apply_to_a_loaded_kernel():
    kernel, x = refimpl.load_kernel(TRITON), np.float16([1])
    with pytest.raises(refimpl.InputError, match="compile its source with -ftz=true"):
        kernel(x, arithmetic=refimpl.Arithmetic(subnormals="flush"))
    with pytest.raises(refimpl.InputError, match="--mad fused cannot apply"):
        refimpl.evaluate("silu", x, model=kernel, arithmetic={"mad": "fused"})
    with pytest.raises(refimpl.InputError, match="already compiled"):
        refimpl.load_kernel(TRITON, defines="A")
    assert kernel(x, builtins="nvidia") == kernel(x)


def test_beside_a_model_they_are_the_models_alone():
    options = {"device": "interp:cuda", "expr": "x + x", "inputs": np.float32([1e-40])}
    flushing = refimpl.Arithmetic(subnormals="flush")
    report = refimpl.run("x + x", model="exact", arithmetic=flushing, rule="bits", **options)
    assert report.failed == 1
    assert refimpl.run("x + x", rule="bits", **options).passed


def test_a_report_claims_no_one_arithmetic_for_a_kernel():
    options = {"dtype": "f16", "count": 99}
    goldens = refimpl.generate("silu", kernel=TRITON, **options)
    report = refimpl.run(goldens, device="interp", kernel=TRITON)
    assert report.passed
    assert "kernel:triton_silu.ptx (as sm_90 computes it)" in str(report)
    assert report.model["subnormals"] == "ptx"


def test_a_trace_has_the_users_lines():
    trace = refimpl.trace(NAIVE, 50)
    assert (trace.first.event, trace.first.place) == ("overflow", "naive_tanh.cu:9")
    assert {step.source.split()[0] for step in trace.steps} == {"const", "out[i]"}


def test_a_trace_does_not_blame_the_side_of_a_select_that_was_not_taken():
    """tanhf's polynomial overflows here, but is only for small inputs."""
    assert refimpl.trace(GELU, 1e10, entry="gelu<float>").first is None


def test_a_trace_of_triton_has_its_lines_if_they_lie_beside_it():
    sources = {step.source for step in refimpl.trace(TRITON, 1.5).steps}
    assert "y = x * tl.sigmoid(x)" in sources
    Path("secret.txt").write_text("secret\n" * 99)
    Path("k.ptx").write_text(TRITON.read_text().replace("triton_silu.py", "secret.txt"))
    assert {step.source for step in refimpl.trace("k.ptx", 1.5).steps} == {""}


@pytest.mark.parametrize("args", ["x, out, n", "x, out, n, 0, 0"])
def test_tritons_scratch_pointers_may_be_left_out(args):
    options = {"device": "interp", "dtype": "f16", "rule": "inference", "count": 1001}
    assert refimpl.run("silu", kernel=TRITON, args=args, **options).passed


def test_triton_is_swept_and_keeps_its_block():
    options = {"device": "interp", "kernel": TRITON, "dtype": "f16", "rule": "inference"}
    report = refimpl.sweep("silu", jobs=1, **options)
    assert (report.passed, report.checked + report.unjudged) == (True, 1 << 16)
    with pytest.raises(refimpl.InputError, match="fixed them at 128"):
        refimpl.run("silu", local="256", **options)


def test_a_suite():
    shutil.copy(NAIVE, "k.cu")
    checks = "".join(f'[[check]]\nrange = "{each}"\n' for each in ("1:9", "40:50"))
    defaults = '[defaults]\ndevice = "interp"\nkernel = "k.cu"\ncount = 500\n'
    Path("s.toml").write_text(f"format = 1\n{defaults}{checks}".replace("]]", ']]\nop = "tanh"'))
    assert [each.passed for each in refimpl.run("s.toml").reports] == [True, False]


@pytest.mark.parametrize("include", ['#include "a.h"', '#define NAMED "a.h"\n#include NAMED'])
def test_a_sweep_is_not_resumed_after_a_header_has_changed(include):
    need_programs("cc")
    Path("a.h").write_text("\n")
    Path("k.cu").write_text(f"#include <cuda_fp16.h>\n{include}\n{NAIVE.read_text()}")
    options = {"device": "interp", "kernel": "k.cu", "range": "1:1", "jobs": 1}
    assert refimpl.sweep("tanh", checkpoint="state.json", **options).passed
    Path("a.h").write_text("#define expf __expf\n")
    with pytest.raises(refimpl.InputError, match="kernel is not the same"):
        refimpl.sweep("tanh", checkpoint="state.json", resume=True, **options)
