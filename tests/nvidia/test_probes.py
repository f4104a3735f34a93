"""What ptxas does to a few instructions, against a GPU's outputs."""

import json

import numpy as np
import pytest

from ptx_support import HEADER, launch, run_body
from support import assert_same_bits, shared

REGISTERS = ".reg .f32 t, s, u; .reg .pred p; .reg .b16 h<3>; .reg .f64 e<2>; .reg .b32 r0;"


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(shared("data/nvidia/probes.npz")))


def test_every_probe(recorded):
    probes = json.loads(shared("data/nvidia/probes.json").read_text())
    inputs = dict(zip("abcd", recorded["inputs"], strict=True))
    assert len(probes) == 116
    differing = []
    for name, probe in probes.items():
        body = probe["ptx"].replace("[o+32768]", "[%at1]")  # a store that only keeps a branch
        found = run_body(f"{REGISTERS} mov.b32 z, 0; {body}", inputs, "y z")
        differing += [name] * (not np.array_equal(found, recorded[name]))
    assert differing == []


def test_approximations_of_constants(recorded):
    names = [name for name in recorded if name.startswith("const_") and "div" not in name]
    assert len(names) == 15
    for name in names:
        instruction, constants = (
            name.removeprefix("const_").replace("_", "."),
            recorded["constants"],
        )
        stores = (
            f"{instruction} t, 0f{bits:08X}; st.global.f32 [q + {4 * n}], t;"
            for n, bits in enumerate(constants)
        )
        body = f".reg .b64 q; ld.param.u64 q, [out]; {' '.join(stores)}"
        found = np.zeros_like(constants)
        assert not launch(
            f"{HEADER} .entry k(.param .u64 out) {{ {REGISTERS} {body} }}", [found], 1
        )
        assert_same_bits(found, recorded[name])


@pytest.mark.parametrize("instruction", ["div.approx.ftz.f32", "div.full.f32"])
def test_division_by_constants(instruction, recorded):
    rows = recorded[f"const_{instruction.replace('.', '_')}"]
    for bits, expected in zip(recorded["constants"], rows, strict=False):
        found = run_body(f"{instruction} y, a, 0f{bits:08X};", {"a": recorded["inputs"][0]})
        assert_same_bits(found, expected)
