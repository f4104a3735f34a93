"""A constant, an infinity or x itself beyond a threshold, and the faults that look like one."""

import numpy as np
import pytest

import refimpl
from devices import LAVAPIPE, POCL


def explain(op, change, dtype="f32", x=None):
    """The explanations of a kernel that is right but for `change(x, y)`."""
    x = refimpl.generate(op, dtype=dtype, count=8191).inputs[0] if x is None else x
    with np.errstate(all="ignore"):
        y = change(x.astype("f8"), refimpl.evaluate(op, x).astype("f8")).astype(x.dtype)
    report = refimpl.explain(op, x, y)
    assert report.failed
    return report.explanations


def below(limit, value=0):
    return lambda x, y: np.where(x < limit, value, y)


@pytest.mark.parametrize(
    ("op", "dtype", "change", "words"),
    [
        ("sigmoid", "f32", below(-30), "0 for x < -30"),
        ("sigmoid", "bf16", below(-30), "0 for x < -30"),
        ("sigmoid", "f16", below(-10), "0 for x < -10"),
        ("silu", "f32", below(-20), "0 for x < -20"),
        ("softplus", "f64", below(-40), "0 for x < -40"),
        ("gelu", "f32", below(-6), "0 for x < -6"),
        ("gelu_tanh", "f32", below(-5), "0 for x < -5"),
        ("expm1", "f32", below(-10, -1), "-1 for x < -10"),
        # Just short of where exp(-x) overflows, and of where results become subnormal.
        ("sigmoid", "f32", below(-88), "0 for x < -88"),
        ("exp", "f32", below(-87), "0 for x < -87"),
        ("exp", "f32", lambda x, y: np.where(x > 80, np.inf, y), "inf for x > 80"),
        ("softplus", "f32", lambda x, y: np.where(x > 10, x, y), "x itself for x > 10"),
        ("tanh", "f32", lambda x, y: np.where(abs(x) > 5, np.sign(x), y), "±1 for |x| > 5"),
        ("sin", "f32", lambda x, y: np.where(abs(x) > 2**23, 0, y), "0 for |x| > 2^23"),
        ("cos", "f64", lambda x, y: np.where(abs(x) > 2**30, 1, y), "1 for |x| > 2^30"),
        ("tanh", "f32", lambda x, y: np.where(abs(x) < 1e-7, 0, y), "0 for |x| < 1e-07"),
        ("expm1", "f32", lambda x, y: np.where(abs(x) < 1e-7, 0, y), "0 for |x| < 1e-07"),
        ("sinh", "f16", lambda x, y: np.where(abs(x) < 2e-4, 0, y), "0 for |x| < 0.0002"),
        ("sin", "f32", lambda x, y: np.where(abs(x) < 0.1, x, y), "x itself for |x| < 0.1"),
        ("exp2", "f32", lambda x, y: np.clip(y, 2.0**-20, 8), "8 for x > 3, and 9.536743e-07 for"),
    ],
)
def test_a_cut_off_is_named_alone_with_its_threshold(op, dtype, change, words):
    (found,) = explain(op, change, dtype)
    assert (found.kind, found.rank) == ("cut-off", 1)
    assert words in found.name


def test_the_evidence_gives_the_inputs_on_both_sides():
    x = np.linspace(-40, 40, 321, dtype=np.float32)
    (found,) = explain("sigmoid", below(-30), x=x)
    assert "between x = -30.25 and -30" in found.evidence
    assert "reproduces 40 of 40 failures" in found.evidence


def test_inputs_in_order_cannot_tell_a_threshold_from_a_stretch_of_the_buffer():
    x = np.linspace(-40, 40, 321, dtype=np.float32)
    for inputs, doubt in ((x, True), (x[::-1], True), (np.roll(x, 20), False)):
        (found,) = explain("sigmoid", below(-30), x=inputs)
        assert ("a bad stretch of the buffer" in found.evidence) == doubt


@pytest.mark.parametrize("style", ["%g", "%f", "%.4e"])
def test_a_cut_off_in_a_dump_of_short_decimals(tmp_path, style):
    x = np.linspace(-40, 40, 801, dtype=np.float32)
    np.savetxt(tmp_path / "y.txt", np.where(x > 4, 1, refimpl.evaluate("sigmoid", x)), style)
    names = [each.name for each in refimpl.explain("sigmoid", x, tmp_path / "y.txt").explanations]
    assert names == ["cut-off: the result is 1 for x > 4"]


def test_inputs_that_leave_room_for_an_overflow_show_no_cut_off():
    for last in (1, 60):
        x = np.append(np.linspace(-last, 1, 100), [-90, -92, -94, -96]).astype(np.float32)
        assert "cut-off" not in [each.kind for each in explain("sigmoid", below(-88.8), x=x)]


@pytest.mark.parametrize(
    ("op", "change", "kind"),
    [
        ("exp", lambda x, y: np.where(y < 2.0**-126, 0, y), "subnormals"),
        ("sigmoid", lambda x, y: 1 / (1 + np.exp(-x).astype("f4")), "overflow"),
        ("expm1", lambda x, y: np.exp(x).astype("f4") - 1, "cancellation"),
    ],
)
def test_a_constant_that_has_a_mechanism_is_no_cut_off(op, change, kind):
    assert {each.kind for each in explain(op, change)} - {"model"} == {kind}


@pytest.mark.parametrize("device", [POCL, LAVAPIPE])
def test_a_clamp_leads_and_the_nans_that_it_loses_follow(device):
    report = refimpl.run("exp", device=device, expr="exp(min(x, 88.0f))", explain=True)
    first, *others = report.explanations
    assert first.name.startswith("cut-off: the result is 1.65")
    assert first.name.split(", behind only")[0].endswith("for x > 88")
    assert "nan-assumed-absent" in [each.kind for each in others if each.rank > 1]
