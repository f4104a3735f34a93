"""Faults rebuilt from public reports: the default inputs catch each, and no cause is wrong."""

import json

import pytest

import refimpl
from devices import POCL
from refimpl.ops import OPS
from support import shared

KERNEL = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void unary(__global const {type} *in, __global {type} *out, int n)
{{
    const int i = get_global_id(0);
    if (i < n) {{
        const {type} x = in[i];
        out[i] = {expression};
    }}
}}
"""


@pytest.fixture(autouse=True)
def _pown():
    refimpl.register_op("pown", lambda x: x**-33, focus=(-20, 20))
    yield
    del OPS["pown"]


@pytest.mark.parametrize(
    ("op", "rule", "kinds"),
    [
        ("sigmoid", "ulp:4,abs:1e-6", []),  # its exp saturates the bits, as no known formula does
        ("sigmoid", "ulp:4", ["cancellation"]),
        ("erf", "ulp:2", ["cut-off"]),
        ("atan", "ulp:4", ["wrong-lanes"]),
        ("exp", "ulp:4", ["cut-off"]),
        ("pown", "ulp:16", ["overflow"]),
    ],
)
def test_a_reported_fault(tmp_path, op, rule, kinds):
    entries = json.loads(shared("cases/reported.json").read_text())
    (entry,) = [each for each in entries if (each["op"], each["rule"]) == (op, rule)]

    def run(which):
        kernel, dtype = tmp_path / f"{which}.cl", entry["dtype"]
        name = {"f32": "float", "f64": "double"}[dtype]
        kernel.write_text(KERNEL.format(type=name, expression=entry[which]))
        return refimpl.run(op, device=POCL, kernel=kernel, dtype=dtype, rule=rule, explain=True)

    report = run("faulty")
    assert report.failed
    assert [each.kind for each in report.explanations] == kinds
    assert run("sound").passed
