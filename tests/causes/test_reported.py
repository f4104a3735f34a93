"""Faults rebuilt from public reports: the default inputs catch each, and no cause is wrong."""

import json

import pytest

import refimpl
from devices import POCL
from support import shared

# For each entry in order: its op, ours, our options, and the kinds of cause, best first.
ROWS = [
    # Its exp saturates the bits, as no known formula does, so only the source shows that.
    ("sigmoid", "sigmoid", {}, ["exponent-wrap"]),
    ("minimum", "minimum", {}, ["nan-assumed-absent", "zero-sign"]),
    ("mul", "mul", {}, ["subnormals"]),
    # Within this range a * b is finite.
    ("chain", "exp(a * b - a * b)", {"range": "-1e19:1e19"}, ["cancellation"]),
    ("chain", "where(isnan(x), 0, x)", {}, ["nan-assumed-absent"]),
    ("pown", "x ** -33", {}, ["overflow"]),
    ("sigmoid", "sigmoid", {}, ["cancellation"]),
    ("cast", "cast", {"params": {"rounding": "rtz"}}, ["rounding-mode"]),
    ("pow", "pow", {}, ["lost-sign"]),
    ("erf", "erf", {}, ["cut-off"]),
    ("atan", "atan", {}, ["wrong-lanes"]),
    ("quantize", "quantize", {"params": {"scale": 2, "zero_point": 23}}, ["tie-rule"]),
    ("exp", "exp", {}, ["cut-off"]),
    ("atan2", "atan2", {}, ["cut-off"]),
]


@pytest.fixture(scope="module")
def entries():
    return json.loads(shared("cases/reported.json").read_text())


def test_every_entry_has_a_row(entries):
    assert [each["op"] for each in entries] == [row[0] for row in ROWS]


@pytest.mark.parametrize("number", range(len(ROWS)), ids=[row[1] for row in ROWS])
def test_a_reported_fault(entries, number):
    entry, (_, op, options, kinds) = entries[number], ROWS[number]
    given = {key: entry[key] for key in ("dtype", "out_dtype", "rule") if key in entry}

    def run(which):
        return refimpl.run(op, device=POCL, expr=entry[which], explain=True, **given, **options)

    report = run("faulty")
    assert report.failed
    assert [each.kind for each in report.explanations] == kinds
    assert run("sound").passed
