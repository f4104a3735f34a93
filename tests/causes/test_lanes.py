"""Faults confined to some lanes of each vector, and faults of value that only look so."""

import numpy as np
import pytest

import refimpl
from devices import POCL


def fault_of(op, x, y):
    report = refimpl.compare(op, x, y.astype(x.dtype), explain=True)
    assert report.failed
    return report


@pytest.mark.parametrize("dtype", ["f32", "f16", "f64"])
@pytest.mark.parametrize(
    ("length", "lanes", "words"),
    [
        (2, [1], "lane 1 of each 2"),
        (3, [2], "lane 2 of each 3"),
        (4, [3], "lane 3 of each 4"),
        (8, [4, 5, 6, 7], "lanes 4, 5, 6, 7 of each 8"),
        (16, range(1, 16), "every lane but 0 of each 16"),
        (64, [63], "lane 63 of each 64"),
    ],
)
def test_the_lanes_are_named(dtype, length, lanes, words):
    vectors = refimpl.generate("tanh", dtype=dtype, count=4103)
    wrong = np.isin(np.arange(4103) % length, lanes) & (np.arange(4103) < 4096)
    with np.errstate(all="ignore"):
        report = fault_of("tanh", vectors.inputs[0], vectors.expected * np.where(wrong, 1.02, 1))
    (found,) = report.explanations
    assert found.kind == "wrong-lanes"
    assert words in found.evidence


def test_one_lane_of_a_real_vector_beside_the_drivers_own_failures():
    expr = "(float4)(tanh(x.s012), tanh(x.s2))"
    report = refimpl.run("tanh", device=POCL, expr=expr, width=4, explain=True)
    assert report.explanations[0].kind == "wrong-lanes"
    assert "lane 3 of each 4" in report.explanations[0].evidence


def test_one_lane_of_a_comparison():
    vectors = refimpl.generate("less", count=4096)
    y = vectors.expected.copy()
    y[1::4] = 0
    assert "lane 1 of each 4" in refimpl.diff(vectors, y).faults[0].message


def test_evenly_spaced_inputs_show_a_lane_that_is_far_off():
    x = np.linspace(-3, 3, 1000, dtype=np.float32)
    y = np.where(np.arange(1000) % 4 == 2, 0, refimpl.evaluate("exp", x))
    assert [fault.kind for fault in fault_of("exp", x, y).faults] == ["wrong-lanes"]


def test_small_inputs_that_fail_are_not_laid_to_their_larger_neighbours():
    (x,) = refimpl.generate("reciprocal", dtype="f16", count=4095).inputs
    with np.errstate(all="ignore"):
        for step in (10, 16, 100, 256):
            entry = np.where(np.abs(x) < 8, np.rint(x.astype("f8") * step) / step, x)
            assert fault_of("reciprocal", x, 1 / entry).faults == ()


def test_a_grid_of_inputs_that_puts_the_hard_values_in_one_lane():
    x = np.arange(0, 200, 0.25, dtype=np.float32)
    report = fault_of("round_even", x, refimpl.evaluate("round_away", x))
    assert (report.faults, report.explanations[0].kind) == ((), "tie-rule")
    table = refimpl.evaluate("sqrt", np.floor(2 * x) / 2)
    assert fault_of("sqrt", x, table).faults == ()
    pairs = np.stack([x, -x], axis=1).ravel() / 64
    assert fault_of("tanh", pairs, np.abs(refimpl.evaluate("tanh", pairs))).faults == ()
    tiled = np.tile(np.float32([1, 2, 0, 3]), 500)
    assert fault_of("sqrt", tiled, np.where(tiled == 0, np.nan, np.sqrt(tiled))).faults == ()


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f64"])
@pytest.mark.parametrize("op", ["exp", "sqrt", "tanh"])
def test_a_drift_or_one_bad_stretch_has_nothing_to_do_with_vectors(op, dtype):
    vectors, index = refimpl.generate(op, dtype=dtype, count=4103), np.arange(4103)
    unit = 2.0**-vectors.storage.precision
    drifts = [ulps * unit * way / 4103 for ulps in (20, 50, 1000) for way in (index, index[::-1])]
    stretches = [(index >= a) & (index < b) for a, b in ((0, 16), (0, 32), (8, 40), (1000, 1016))]
    for number, error in enumerate([*drifts, *(each / 10 for each in stretches)]):
        with np.errstate(all="ignore"):
            report = fault_of(op, vectors.inputs[0], vectors.expected.astype("f8") * (1 + error))
        assert report.faults == (), number


def test_ties_that_lie_in_some_lanes_are_no_fault_of_those_lanes():
    ties = (np.random.default_rng(0).integers(0x3000, 0x5000, 3000) << 16 | 0x8000)[:, None]
    bits = (ties + np.array([0, -1, 1])).ravel().astype(np.uint32)
    output = ((bits + 0x8000) >> 16).astype(np.uint16)
    report = refimpl.compare("cast", bits.view(np.float32), output, out_dtype="bf16")
    assert report.failed and not report.faults


def test_a_wrong_lane_of_two_operands_is_named():
    a, b = np.random.default_rng(0).normal(size=(2, 4000)).astype(np.float32)
    output = np.where(np.arange(4000) % 4 == 2, a * a, a * b)
    assert [fault.kind for fault in refimpl.compare("mul", (a, b), output).faults] == [
        "wrong-lanes"
    ]
