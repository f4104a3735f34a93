"""Compilers' PTX and single instructions, against what an H100 and an H200 returned."""

import numpy as np
import pytest

from ptx_support import launch, prepared, run_body
from support import SHARED, assert_same_bits, shared

KERNELS = sorted(path.name for path in (SHARED / "data/nvidia/kernels").glob("*.ptx"))
TRITON_BLOCK = 256


@pytest.mark.parametrize("name", KERNELS or ["none"])
def test_a_compiled_kernel_gives_the_gpus_bits(name):
    path = shared(f"data/nvidia/kernels/{name}")
    recorded = np.load(path.with_name(name.split(".")[0] + ".npz"))
    expected = recorded["y_fast" if ".fast" in name else "y"]
    kernel, y = prepared(path.read_text()), np.zeros_like(expected)
    threads = y.size // TRITON_BLOCK * kernel.required_size[0] if "triton" in name else y.size
    assert not launch(kernel, [recorded["a"], recorded["b"], y, np.int32(y.size)], threads)
    assert_same_bits(y, expected)


def test_an_approximate_instruction_gives_the_gpus_bits():
    samples = np.load(shared("data/nvidia/samples.npz"))
    spellings = [name for name in samples if "." in name]
    assert len(spellings) > 20
    for spelling in spellings:
        expected = samples[spelling]
        if spelling.startswith("div"):
            inputs = {"a": samples["div_a"], "b": samples["div_b"]}
        elif expected.itemsize == 2:
            inputs = {"a": np.arange(1 << 16, dtype=np.uint16)}
        else:
            inputs = {"a": samples["x64" if expected.itemsize == 8 else "x"]}
        actual = run_body(f"{spelling} y, {', '.join(inputs)};", inputs)
        assert np.array_equal(actual, expected), spelling
