"""From a kernel's source to the bits that an H100 returned for it, through the public functions."""

import re

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl.formats import TYPES
from support import SHARED, assert_same_bits, need_programs, shared

KERNELS = "data/nvidia/kernels"
SOURCES = sorted(path.stem for path in (SHARED / KERNELS).glob("*.cu")) or ["none"]
TRITON = ["triton_gelu_f32", "triton_norm_f16", "triton_swiglu_bf16"]


def recorded(name, suffix, key="y"):
    """The file, the operands that it reads, and what came back."""
    path, fmt = shared(f"{KERNELS}/{name}{suffix}"), TYPES[name.rpartition("_")[2]]
    arrays = np.load(path.with_suffix(".npz"))
    text = path.with_suffix(".py" if name in TRITON else ".cu").read_text()
    operands = "ab" if re.search(r"\bb(\[| \+)", text) else "a"
    return path, [fmt.from_bits(arrays[x]) for x in operands], fmt.from_bits(arrays[key])


@pytest.mark.parametrize("options", [None, "--use_fast_math"])
@pytest.mark.parametrize("name", SOURCES)
def test_nvrtc_and_the_interpreter_give_the_gpus_bits(name, options):
    path, inputs, expected = recorded(name, ".cu", "y_fast" if options else "y")
    assert_same_bits(refimpl.load_kernel(path, build_options=options)(*inputs), expected)


def test_so_does_nvcc():
    path, inputs, expected = recorded("gelu_erf_bf16", ".cu", "y_fast")
    need_programs("nvcc", "c++")
    kernel = refimpl.load_kernel(path, compiler="nvcc", build_options="--use_fast_math")
    assert_same_bits(kernel(*inputs), expected)


@pytest.mark.parametrize("name", TRITON)
def test_tritons_ptx_needs_no_flags(name):
    path, inputs, expected = recorded(name, ".ptx")
    assert_same_bits(refimpl.load_kernel(path)(*inputs), expected)


def test_every_command_agrees_with_the_gpu():
    path, (x,), y = recorded("silu_f32", ".cu")
    _, _, fast = recorded("silu_f32", ".cu", "y_fast")
    for name, array in {"x": x, "y": y, "fast": fast}.items():
        np.save(name, array)
    given = "--kernel", path, "--input", "x.npy"
    assert cli("generate", "silu", *given, "-o", "set").code == 0
    assert_same_bits(refimpl.load_set("set").expected, y)
    assert refimpl.load_set("set").rules == ("bits",)
    assert cli("diff", "set", "y.npy").code == 0
    assert cli("diff", "set", "fast.npy").code == 1
    assert "--use_fast_math" in cli("explain", "set", "fast.npy", "--kernel", path).out
    assert cli("export", "set", "--format", "npz", "-o", "set.npz").code == 0

    cli("run", "silu", "--device", "interp", *given, "--output", "ours.npy")
    assert_same_bits(np.load("ours.npy"), y)
    at = int(np.flatnonzero((y != fast) & np.isfinite(y))[-1])
    traced = cli("trace", path, f"{x.view('u4')[at]:#010x}", "--json").json
    assert int(traced["result"]["bits"], 16) == y.view("u4")[at]
