"""Fitted pieces are within their doubt of MPFR and Arb, and that doubt is small."""

import random

import numpy as np
import pytest

import random_formulas as oracle
import refimpl
from fitted import NAMES, around, firsts_at, op_of, scattered, shares_used
from refimpl.formats import F16, F32
from refimpl.ops import Call, get_op
from refimpl.ops.catalogue import OPS
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.pieces import ROW, fit, polynomials
from refimpl.ops.pieces.slopes import SLOPES

WIDE = 1 << 16
STEPPED = ("floor", "ceil", "trunc", "round_even", "round_away")
USUAL = (
    "x * tanh(softplus(x))",
    "x / (1 + exp(-x))",
    "0.5 * x * (1 + erf(x / sqrt(2)))",
    "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))",
    "max(x, 0) + log(1 + exp(-abs(x)))",
    "30 * tanh(x / 30)",
    "x * clamp(x + 3, 0, 6) / 6",
    "abs(x) ** 1.5",
    "(x > 0) * x",
)
WAVES = (
    *("sin", "cos", "tan", "x + sin(x)**2", "sin(x) / x", "x + sin(sqrt(2) * x)**2 / 1.5"),
    "cos(0.1 * x + 1) * sin(3 * x)",
    "where(x > 0, sin(1 - x / 3)**3, cos(x) * cos(x / 1e20) - sin(-x) * cos(2 * x))",
)


def run_of(first, count=4, width=ROW):
    return (first + np.arange(count) * 37 * width).astype(np.uint32)


def relative_doubts(op, firsts):
    """Of the pieces whose values are ordinary f32 numbers."""
    with np.errstate(all="ignore"):
        size = np.abs(op.estimate(F32.from_bits(firsts + ROW // 2).astype(np.float64)))
    ordinary = (size > F32.smallest_subnormal) & (size < F32.largest)
    return fit(op, firsts, ROW).doubt[ordinary] / size[ordinary]


@pytest.mark.parametrize("text", [*NAMES, *USUAL])
def test_the_doubt_holds_in_all_binades_and_round_every_threshold(text):
    op, rng = op_of(text), np.random.default_rng(1)
    points = [0.0, -0.0, *map(float, op.thresholds(F32)), *(op.turning_points or ())]
    for width, by_horner in ((ROW, False), (WIDE, True)):
        firsts = np.concatenate([scattered(rng, 60, width), around(points[:40], width)])
        assert shares_used(op, firsts, width, rng, by_horner=by_horner).size > 30


@pytest.mark.parametrize("text", ["exp", "log", "gelu", "tanh", "sin", "x + sin(x)**2"])
def test_the_doubt_holds_at_whatever_degree_a_strip_gets_and_at_any_width(text):
    op, rng = op_of(text), np.random.default_rng(2)
    for width in (1, 2, 8, 256, ROW):
        starts = firsts_at([1e-40, 1e-20, 1e-5, 0.01, 0.7, 3, 12, 100, 1e6], 1 << 22)
        assert sum(shares_used(op, run_of(at, 3, width), width, rng).size for at in starts) > 50


def test_the_doubt_holds_for_random_formulas():
    seeded, rng, checked = random.Random(3), np.random.default_rng(3), 0
    for _ in range(80):
        op = op_of(oracle.text_of(oracle.random_formula(seeded, ["x"], 3)) + " * 1")
        firsts = np.concatenate([scattered(rng, 16, ROW), around([0, 0.3, 1, -1], ROW, (-1, 0))])
        checked += shares_used(op, firsts, ROW, rng).size
    assert checked > 2000


@pytest.mark.parametrize("text", WAVES)
def test_waves_are_given_closely_in_every_large_binade(text):
    op, rng = op_of(text), np.random.default_rng(4)
    for start in firsts_at([(-2.0) ** n * 1.7 for n in range(10, 128, 9)], 1 << 22):
        assert shares_used(op, run_of(start), ROW, rng).size == 12
        size = np.abs(op.estimate(F32.from_bits(start + np.arange(64)).astype(np.float64))).max()
        assert fit(op, run_of(start), ROW).doubt.max() < 2.0**-41 * max(size, 1)


def test_the_tangent_is_within_its_doubt_at_the_input_nearest_a_pole():
    op, hardest = op_of("tan"), [16367173 * 2.0**72]
    assert abs(np.tan(hardest[0])) > 2**29
    assert shares_used(op, firsts_at(hardest, 2), 2, np.random.default_rng(5), lanes=2).size == 2


@pytest.mark.parametrize("text", [name for name in (*NAMES, *USUAL) if name not in STEPPED])
def test_nearly_all_ordinary_pieces_have_a_small_doubt(text):
    op = op_of(text)
    firsts = np.random.default_rng(6).integers(0, 2**32 // ROW, 2000).astype(np.uint32) * ROW
    if text in ("sin", "cos", "tan"):
        firsts = firsts[np.abs(F32.from_bits(firsts)) < 4]
    wanted = 2.0**-39 if "erf" in text or text == "gelu" else 2.0**-44
    assert (relative_doubts(op, firsts) < wanted).mean() > 0.97


@pytest.mark.parametrize("text", ["x - sin(x)", "x - tanh(x)", "exp(x) - 1 - x"])
def test_terms_that_cancel_at_tiny_inputs_are_still_given(text):
    op, firsts = op_of(text), firsts_at([1e-12, -1e-8, 1e-4, 0.01, 0.5], ROW)
    assert (relative_doubts(op, firsts) < 2.0**-34).all()
    assert shares_used(op, firsts, ROW, np.random.default_rng(7)).size == 15


@pytest.mark.parametrize(
    "text",
    [
        "x * tanh(exp(x))",
        "x * (exp(x) * (exp(x) + 2) / (exp(x) * (exp(x) + 2) + 2))",
        "x * (1 - 2 / ((1 + exp(x))**2 + 1))",
        "1 - 1 / cosh(x)**2",
        "sqrt(x) + abs(exp(-x) * sin(x**2))",
    ],
)
def test_a_part_that_overflows_but_no_longer_matters_does_no_harm(text):
    op, firsts = op_of(text), firsts_at([600, 1000, 1e5, 1e20, 3e38], ROW)
    assert (fit(op, firsts, ROW).doubt < 2.0**-40 * F32.from_bits(firsts).astype(float)).all()
    assert shares_used(op, firsts, ROW, np.random.default_rng(7)).size == 15


def test_the_doubt_covers_a_saturated_part_that_is_magnified():
    op = op_of("x + 1000 * tanh(17.1 + sin(1e9 * x**2))**2 - 1000")
    firsts = firsts_at([1.3, 1.7], ROW)
    assert shares_used(op, firsts, ROW, np.random.default_rng(7), lanes=50).size == 100


@pytest.mark.parametrize(
    ("text", "at"),
    [
        ("where(x == 1.5, 0, x)", 1.5),
        ("where(x == f32(1.3), 0, x)", 1.3),
        ("where(x > 1.3 and x < 1.3000003, 0, x)", 1.3),
        ("x + exp(-1e14 * (x - 1.3)**2)", 1.3),
        ("x + 1e-20 / (1e-14 + (x - 1.3)**2)", 1.3),
        ("x + 1e-9 * tanh(1e9 * (x - 1.3))", 1.3),
        ("x + 1e-9 * abs(x - 1.3)", 1.3),
        ("x + 1e-9 * floor(x / 1.3)", 1.3),
        ("x + 1e-9 * (x % 1.3)", 1.3),
        ("x + 1e-30 / (x - f32(1.3))", 1.3),
        ("x + 0 * log(abs(x - f32(1.3)))", 1.3),
        ("copysign(x, round_even(x - 1.3))", 1.3),
        ("f16(x)", 1 + 2.0**-11),
    ],
)
def test_a_spike_or_a_step_is_refused_and_what_lies_clear_of_it_is_not(text, at):
    op, firsts = op_of(text), firsts_at([at, at + 0.125 + 2.0**-12], 256)
    for doubt in fit(op, firsts, 256).doubt, polynomials(op, firsts, 256)[1]:
        assert doubt[0] == np.inf
        assert doubt[1] < 2.0**-40


def test_infinities_and_nans_are_never_given():
    firsts = np.uint32([0x7F800000, 0x7FC00000, 0xFF800000, 0xFFFFF000])
    for text in ("tanh", "sign", "sin", "where(isnan(x), 1, 2)", "where(x < inf, 1, 2)"):
        assert (fit(op_of(text), firsts, ROW).doubt == np.inf).all()
        assert fit(op_of(text), firsts[:1], ROW).doubt[0] == np.inf
    assert fit(op_of("log"), firsts_at([-1.5], ROW), ROW).doubt[0] == np.inf


def test_no_pieces_are_no_trouble():
    for text in ("exp", "sin", "tan"):
        assert fit(op_of(text), np.uint32([]), ROW).doubt.size == 0
        assert polynomials(op_of(text), np.uint32([]), WIDE)[1].size == 0


def test_an_op_whose_form_is_not_known_has_no_pieces(monkeypatch):
    monkeypatch.setitem(OPS, "mish", OPS["mish"])
    refimpl.register_op("mish", lambda x: x + 1)
    firsts = firsts_at([1.5], ROW)
    for op in op_of("mish"), op_of("2 * mish(x)"), Call(get_op("cast"), F32, output=F16).op:
        assert fit(op, firsts, ROW) is None
        assert polynomials(op, firsts, WIDE) is None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_slope_bounds_how_far_its_function_moves_in_the_complex_plane(name):
    mp = oracle.MP.clone()
    mp.prec = 200
    exact = {
        "exp2": lambda z: mp.power(2, z),
        "exp10": lambda z: mp.power(10, z),
        "log2": lambda z: mp.log(z, 2),
        "cbrt": lambda z: mp.cbrt(z) if z.real > 0 else -mp.cbrt(-z),
        "sigmoid": lambda z: 1 / (1 + mp.exp(-z)),
        "softplus": lambda z: mp.log1p(mp.exp(z)) if z.real < 0 else z + mp.log1p(mp.exp(-z)),
    }.get(name) or getattr(mp, name)
    rng = np.random.default_rng(8)
    centres = rng.choice([-1, 1], 60) * 2 ** rng.uniform(-4, 3, 60)
    radii = 2 ** rng.uniform(-5, 2, 60)
    with np.errstate(all="ignore"):
        reaches = SLOPES[name](centres, radii) * radii
    assert np.isfinite(reaches).sum() >= 5
    for centre, radius, reach in zip(centres, radii, reaches, strict=True):
        for eighth in range(5 if reach < np.inf else 0):
            z = centre + radius * mp.expjpi(eighth / 4)
            assert abs(exact(z) - exact(mp.mpc(centre))) <= reach * (1 + 1e-12), (centre, radius)
