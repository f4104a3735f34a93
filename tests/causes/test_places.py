"""Faults of place: from a run and from its bare dump, out of place and in place."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

import refimpl
from devices import POCL
from refimpl import Layout
from refimpl.layout import poison
from support import need_programs

KERNELS = Path(__file__).with_name("places.c")
# glibc's and musl's expf, tanhf and sqrtf are all within this.
RULE = "ulp:4"

both_ways = pytest.mark.parametrize("in_place", [False, True], ids=["out of place", "in place"])


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """The reports of a run, and of a dump from calling the same code with no harness around it."""
    need_programs("cc")
    folder = tmp_path_factory.mktemp("places")

    def judge(op, entry, layout, *defines, inputs=None):
        library = folder / f"{'_'.join(defines) or 'sound'}.so".replace("=", "")
        if not library.exists():
            flags = ["-shared", "-fPIC", *(f"-D{each}" for each in defines)]
            subprocess.run(["cc", *flags, KERNELS, "-o", library, "-lm"], check=True)
        vectors = refimpl.generate(op, layout=layout, inputs=inputs)
        x = vectors.inputs[0].copy()
        y = x if layout.in_place else poison(vectors.storage, np.arange(x.size))
        pointers = (ctypes.c_void_p(each.ctypes.data) for each in (x, y))
        getattr(ctypes.CDLL(library), entry)(*pointers, x.size)
        options = {"rule": RULE, "explain": True}
        ran = refimpl.run(vectors, device="c", kernel=library, entry=entry, **options)
        return ran, refimpl.diff(vectors, y, **options)

    return judge


def kinds(report):
    return {fault.kind for fault in report.faults}


def flat(in_place, count=4103):
    return Layout([count], in_place=in_place)


def rows(in_place):
    return Layout([40, 21], strides=[24, 1], in_place=in_place)


@both_ways
def test_the_corrected_twins_pass(judged, in_place):
    assert all(judged("exp", "exp_in_vectors", flat(in_place)))
    assert all(judged("tanh", "tanh_in_vectors", flat(in_place)))
    assert all(judged("sqrt", "sqrt_in_rows", rows(in_place)))


@both_ways
def test_tail_only(judged, in_place):
    for report in judged("exp", "exp_in_vectors", flat(in_place), "TAIL_IS_EXP2"):
        assert kinds(report) == {"tail-only"}
        assert "the last 7" in report.faults[0].message
        assert report.explanations[0].kind == "body-and-tail"
        assert any("in the tail" in e.name and "exp2" in e.name for e in report.explanations)
    for report in judged("sqrt", "sqrt_in_rows", rows(in_place), "TAIL_IS_ROUGH"):
        assert kinds(report) == {"tail-only"}


@both_ways
@pytest.mark.parametrize("count", [11, 65_599])
def test_a_body_that_drops_nan(judged, in_place, count):
    inputs = np.full(11, np.nan, np.float32) if count == 11 else None
    layout = flat(in_place, count)
    for report in judged("exp", "exp_in_vectors", layout, "BODY_DROPS_NAN", inputs=inputs):
        assert kinds(report) == {"body-only"}
        first, second = report.explanations
        assert (first.kind, second.kind) == ("body-and-tail", "nan-assumed-absent")
        assert count > 11 or report.failed == 8


@both_ways
def test_depends_on_its_neighbours(judged, in_place):
    rng = np.random.default_rng(0)
    unrepeated = rng.uniform(-3, 3, 4103).astype(np.float32)
    unrepeated[rng.choice(4103, 40)] = 5000
    for inputs in (None, unrepeated):
        for report in judged(
            "tanh", "tanh_in_vectors", flat(in_place), "WHOLE_VECTOR", inputs=inputs
        ):
            assert kinds(report) == {"depends-on-neighbours"}
            assert [each.name for each in report.explanations] == ["depends on its neighbours"]


@pytest.mark.parametrize(("op", "width"), [("sin", 4), ("cos", 8), ("tan", 16)])
@pytest.mark.usefixtures("faulty_pocl")
def test_pocls_vector_trigonometry_depends_on_its_neighbours(tmp_path, op, width):
    ran = refimpl.run(op, device=POCL, width=width, explain=True, output=tmp_path / "y.npy")
    dumped = refimpl.explain(refimpl.generate(op), np.load(tmp_path / "y.npy"))
    for report in (ran, dumped):
        assert kinds(report) == {"depends-on-neighbours"}
        assert report.faults[0].count == report.failed
        assert "depends on its neighbours" in refimpl.render_report(report)
        assert [each.kind for each in report.explanations] == ["depends-on-neighbours"]


@both_ways
def test_never_written(judged, in_place):
    for report in judged("sqrt", "sqrt_in_rows", rows(in_place), "ROWS=0"):
        assert kinds(report) == {"never-written"}
        assert [each.name for each in report.explanations] == ["never written: nothing ran"]
    for defines in ("ROWS=30", "COLUMNS=20"):
        for report in judged("sqrt", "sqrt_in_rows", rows(in_place), defines):
            assert kinds(report) == {"never-written"}
            assert [each.kind for each in report.explanations] == ["never-written"]
    for report in judged("exp", "exp_in_vectors", flat(in_place), "NO_TAIL"):
        assert kinds(report) == {"never-written"}


@pytest.mark.parametrize(
    ("in_place", "defines", "verb"),
    [
        (False, ["WRITE_STRIDE=21"], "written"),
        (False, ["READ_STRIDE=21"], "read"),
        (False, ["READ_STRIDE=21", "WRITE_STRIDE=21"], "read and written"),
        (True, ["WRITE_STRIDE=21"], "written"),
        (True, ["READ_STRIDE=21", "WRITE_STRIDE=21"], "read and written"),
    ],
)
def test_right_value_wrong_place(judged, in_place, defines, verb):
    for report in judged("sqrt", "sqrt_in_rows", rows(in_place), *defines):
        assert kinds(report) - {"padding-overwritten"} == {"wrong-place"}
        cause = report.explanations[0]
        assert cause.name == "right value, wrong place: a stride is ignored"
        assert f"are {verb} as if the strides [24, 1] were [21, 1]" in cause.evidence


@both_ways
def test_padding_overwritten(judged, in_place):
    for report in judged("sqrt", "sqrt_in_rows", rows(in_place), "COLUMNS=24"):
        assert (kinds(report), report.failed, report.passed) == ({"padding-overwritten"}, 0, False)
    ignored = Layout([40, 21], strides=[24, 1], in_place=in_place, padding="ignore")
    assert all(judged("sqrt", "sqrt_in_rows", ignored, "COLUMNS=24"))


def test_exchanged_lanes_and_a_stretch_left_at_zero():
    vectors = refimpl.generate("tanh", count=4096)
    exchanged = vectors.expected.reshape(-1, 2)[:, ::-1].reshape(-1)
    assert "XOR 1" in refimpl.diff(vectors, exchanged).faults[0].message
    stopped = np.where(np.arange(4096) < 3072, vectors.expected, np.float32(0))
    assert kinds(refimpl.diff(vectors, stopped)) == {"never-written"}


@both_ways
@pytest.mark.parametrize("order", ["default", "sorted", "rows"])
def test_a_fault_of_value_is_not_laid_to_its_place(in_place, order):
    layout = rows(in_place) if order == "rows" else flat(in_place)
    x = layout.view(refimpl.generate("tanh", layout=layout).inputs[0])
    x = np.sort(x) if order == "sorted" else x
    vectors = refimpl.generate("tanh", inputs=x, layout=layout)
    right = layout.view(vectors.expected)
    with np.errstate(all="ignore"):
        e = np.exp(2 * x)
        faults = {
            "overflow": (e - 1) / (e + 1),
            "x while small": np.where(np.abs(x) < 0.1, x, right),
            "x when large": np.where(np.abs(x) < 9, right, x),
            "zero when negative": np.where(x < 0, 0, right),
            "NaN lost": np.where(np.isnan(x), 1, right),
            "the very largest": np.where(x >= np.sort(x[np.isfinite(x)], None)[-3], 2, right),
        }
    for name, values in faults.items():
        report = refimpl.diff(vectors, layout.embed(values.astype(np.float32), vectors.storage))
        assert report.failed, name
        assert report.faults == (), name


def test_outputs_that_fit_their_neighbours_inputs_by_a_wide_bound_are_not_misplaced():
    x = np.arange(0xC1600000, 0xC1620000, dtype="u4").view("f4")
    y = refimpl.evaluate("silu", x)
    y[np.random.default_rng(0).choice(x.size, 60)] += np.float32(3e-6)
    report = refimpl.compare("silu", x, y, rule="inference")
    assert report.failed and not report.faults
