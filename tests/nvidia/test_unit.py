"""The special-function unit and the approximate instructions, against a GPU's outputs."""

import json
import runpy
from functools import partial

import numpy as np
import pytest

from engine_support import compiled, plainly
from refimpl.formats import F32, get_format
from refimpl.frontends.python.tracer import traced
from refimpl.models import Setting
from refimpl.nvidia.instructions import approximation
from refimpl.nvidia.interpolator import square
from support import ROOT, assert_same_bits, shared

DIGESTS = runpy.run_path(str(ROOT / "benchmarks/digests.py"))
TABLE = DIGESTS["load_table"]()
OF_ONE_AND_A_HALF = {
    "ex2": 0x403504F3,
    "lg2": 0x3F15C01B,
    "rcp": 0x3F2AAAAB,
    "rsqrt": 0x3F5105EB,
    "sqrt": 0x3F9CC470,
    "sin": 0x3F7F5BD5,
    "cos": 0x3D90DE97,
    "tanh": 0x3F67B820,
}
SINGLES = [name for name in TABLE if "ptx" in TABLE[name]]
OTHERS = ["ex2.approx.f16", "ex2.approx.ftz.bf16", "tanh.approx.f16", "tanh.approx.bf16"]
OTHERS += ["rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64", "rsqrt.approx.f64"]


def line_of(instruction):
    name, *modifiers, fmt = instruction.split(".")
    return traced(partial(approximation, name, flushes="ftz" in modifiers), get_format(fmt).dtype)


def test_the_squarer_drops_its_low_columns():
    t = np.arange(1 << 17, dtype=np.int32)
    found = Setting().run(traced(square, t.dtype), t)
    assert_same_bits(found, sum((t >> i & 1) * (t >> 18 - i) for i in range(17)) >> 1)
    assert found[[1000, 0x10000, 0x1FFFF]].tolist() == [0, 8192, 32759]


@pytest.mark.parametrize(("name", "bits"), OF_ONE_AND_A_HALF.items())
def test_one_value_of_each_instruction(name, bits):
    found = Setting().run(line_of(f"{name}.approx.f32"), np.array([1.5], np.float32))
    assert_same_bits(found, F32.from_bits([bits]))


@pytest.mark.parametrize("instruction", SINGLES + OTHERS)
def test_both_engines_give_the_recorded_samples(instruction):
    samples, fmt = np.load(shared("data/nvidia/samples.npz")), instruction.rpartition(".")[2]
    recorded = {"f32": samples["x"], "f64": samples["x64"]}
    x = get_format(fmt).from_bits(recorded.get(fmt, np.arange(1 << 16)))
    for run in (plainly, compiled):
        found = run(line_of(instruction), Setting(), x)
        assert_same_bits(found, samples[instruction].view(x.dtype))


@pytest.mark.parametrize(
    ("instruction", "block"),
    [
        *[(f"{name}.approx.ftz.f32", 0x3F) for name in ("lg2", "rsqrt", "sqrt")],
        *[(f"{name}.approx.ftz.f32", 0xC0) for name in ("sin", "cos")],
        ("ex2.approx.f32", 0xC2),
        ("rcp.approx.f32", 0x7E),
        ("lg2.approx.f32", 0x00),
        ("tanh.approx.f32", 0x40),
    ],
)
@pytest.mark.usefixtures("on_one_engine")
def test_a_busy_block_matches_its_digest(instruction, block):
    assert DIGESTS["block_digest"](instruction, "ptx", block) == TABLE[instruction]["ptx"][block]


@pytest.mark.parametrize(("source", "file"), [("ptx", "digests"), ("vulkan", "vulkan-digests")])
def test_the_digests_are_the_recorded_ones(source, file):
    recorded = json.loads(shared(f"data/nvidia/{file}.json").read_text())
    assert {name: TABLE[name][source] for name in recorded} == recorded
