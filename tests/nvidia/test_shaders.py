"""`--builtins nvidia` and the model `nvidia`, against what NVIDIA's Vulkan driver returned."""

import json

import numpy as np
import pytest

import refimpl
from interpreting import need_compiler, write
from refimpl.models.ncnn import OP_TYPES
from support import assert_same_bits, shared


def recorded(name):
    return {key: bits.view(np.float32) for key, bits in np.load(shared(f"data/{name}")).items()}


@pytest.mark.parametrize("op", OP_TYPES[:16])
def test_unaryop_and_the_models_give_an_h200s_bits(op):
    need_compiler(".comp")
    gpu = recorded("devices/h200-vulkan.npz")
    shader = refimpl.load_kernel(shared("upstream/unaryop.comp"), interface="ncnn")
    for model in (shader, "ncnn", "nvidia"):
        assert_same_bits(refimpl.evaluate(op, gpu["x"], model=model, builtins="nvidia"), gpu[op])


def test_whole_activations_give_an_h200s_bits(tmp_path):
    gpu = recorded("nvidia/shaders.npz")
    for name, formula in json.loads(shared("data/nvidia/shaders.json").read_text()).items():
        kernel = refimpl.load_kernel(write(tmp_path, ".comp", f"outputs[i] = {formula};"))
        assert_same_bits(kernel(gpu["x"], builtins="nvidia"), gpu[name])
