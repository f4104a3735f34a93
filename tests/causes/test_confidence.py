"""A cause claims only the failures that it makes, and needs enough of them."""

import re

import numpy as np
import pytest
from scipy.special import erf

import refimpl
from commandline import cli
from devices import LAVAPIPE, POCL
from refimpl.ops import OPS


def reproduced(explanation):
    return int(re.search(r"reproduces ([\d,]+) of", explanation.evidence)[1].replace(",", ""))


def test_an_overflow_does_not_claim_the_errors_of_the_drivers_exp(tmp_path):
    vectors = refimpl.generate("sigmoid", count=8191)
    options = {"expr": "1.0 / (1.0 + exp(-x))", "rule": "ulp:4", "output": tmp_path / "y.npy"}
    report = refimpl.run(vectors, device=LAVAPIPE, explain=True, **options)
    with np.errstate(all="ignore"):
        overflows = np.isinf(np.exp(-vectors.inputs[0].astype("f8")).astype("f4"))
    there = refimpl.compare(
        "sigmoid", vectors.inputs[0][overflows], np.load(tmp_path / "y.npy")[overflows]
    )
    (found,) = [each for each in report.explanations if each.kind == "overflow"]
    assert reproduced(found) == there.failed < report.failed / 2
    assert found.name.endswith(f", behind only {there.failed:,} of {report.failed:,} failures")
    assert f"other {report.failed - there.failed:,}, which a driver's usual" in found.evidence


def test_a_minor_cause_never_leads(tmp_path):
    vectors = refimpl.generate("tanh", tmp_path / "set", count=4095)
    y = np.nan_to_num(vectors.expected, nan=1) * np.float32(1.0001)
    assert refimpl.diff(vectors, y, explain=True).explanations == ()
    (found,) = refimpl.explain(vectors, y).explanations
    assert (found.kind, found.rank) == ("nan-assumed-absent", 2)
    np.save(tmp_path / "y.npy", y)
    out = cli("explain", tmp_path / "set", tmp_path / "y.npy").out
    assert out.index("unexplained") < out.index("NaN assumed absent")


@pytest.fixture
def pown():
    refimpl.register_op("pown", lambda x: x**-33, focus=(-20, 20))
    yield "pown"
    del OPS["pown"]


def pown_by_powers(x):
    with np.errstate(all="ignore"):
        return 1 / (x.astype("f8") ** 33).astype("f4")


def exp_that_overflows_early(x):
    with np.errstate(all="ignore"):
        return np.where(x > 709.78271114955743, np.inf, np.exp(x))


@pytest.mark.usefixtures("pown")
@pytest.mark.parametrize(
    ("op", "x", "kernel", "kind"),
    [
        ("pown", np.float32([-14.715557]), pown_by_powers, "overflow"),
        ("pown", np.float32([2, -14.715557, 14.8, 15, 1]), pown_by_powers, "overflow"),
        ("exp", np.float64([709.782712]), exp_that_overflows_early, "cut-off"),
        ("sqrt", np.float32([4]), lambda x: x, "never-written"),
    ],
)
def test_a_few_values_tell_nothing_but_their_follow_up_does(tmp_path, op, x, kernel, kind):
    report = refimpl.explain(op, x, kernel(x), rule="ulp:16")
    assert (report.passed, report.explanations) == (False, ())
    assert re.search("too few values.*--follow-up", report.notes[-1])
    refimpl.explain(op, x, kernel(x), rule="ulp:16", follow_up=tmp_path / "next")
    vectors = refimpl.load_set(tmp_path / "next")
    report = refimpl.explain(vectors, kernel(vectors.inputs[0]), rule="ulp:16")
    assert report.explanations[0].kind == kind


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f64", "i32"])
def test_a_follow_up_holds_the_failing_operands_and_their_neighbours(tmp_path, dtype):
    a, b = (x[40:41] for x in refimpl.generate("less", dtype=dtype, count=64).inputs)
    refimpl.explain("less", (a, b), refimpl.evaluate("less", a, b) ^ 1, follow_up=tmp_path / "s")
    first, second = (x.view(f"u{a.itemsize}") for x in refimpl.load_set(tmp_path / "s").inputs)
    beside = set(first[second == b.view(second.dtype)].tolist())
    own = int(a.view(first.dtype)[0])
    assert own in beside
    assert {own - 1, own + 1} & beside


def test_adding_a_half_is_blamed_for_its_rounding_and_not_for_its_ties():
    options = {"device": POCL, "explain": True, "count": 8191}
    report = refimpl.run("round_away", expr="copysign(floor(fabs(x) + 0.5f), x)", **options)
    (found,) = report.explanations
    assert found.name.startswith("the sum with 0.5 is itself rounded")
    assert "ties go" not in found.name
    (found,) = refimpl.run("round_even", expr="floor(x + 0.5f)", **options).explanations
    assert "ties go up" in found.name


def test_pytorchs_bf16_gelu_cancels_near_where_an_f16_exp_would_overflow():
    (x,) = refimpl.generate("gelu", dtype="bf16").inputs
    with np.errstate(all="ignore"):
        wide = x.astype("f4")
        y = (wide * (1 + erf(wide.astype("f8") * 0.5**0.5).astype("f4")) * 0.5).astype(x.dtype)
    found = refimpl.explain("gelu", x, y).explanations
    assert found[0].kind == "cancellation"
    assert not any("in f16" in each.name for each in found)


def test_a_square_that_underflows_gradually_is_not_flushing():
    (x,) = refimpl.generate("abs", dtype="f16").inputs
    with np.errstate(all="ignore"):
        y = np.sqrt(x * x)
    names = [each.name for each in refimpl.explain("abs", x, y).explanations]
    assert names == ["an intermediate overflows: x^2"]
