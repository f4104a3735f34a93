"""Outputs that are wrong for no known reason must stay unexplained."""

import itertools
import zlib

import numpy as np
import pytest

import lookalike_calls
import lookalikes
import refimpl
from refimpl.arithmetic import narrow
from refimpl.formats import get_format
from refimpl.ops import OPS
from refimpl.ops.catalogue import FIRST_RELEASE

UNARY = [name for name in FIRST_RELEASE if OPS[name].arity == 1] + ["relu", "elu", "gelu_quick"]
COMPARISONS = [name for name, op in OPS.items() if op.is_boolean]


def in_ulps(y, rng):
    reach = int(2 ** rng.uniform(2.5, 2.5 * y.itemsize + 2 * (y.itemsize - 2)))
    whole = y.view(f"i{y.itemsize}")
    return (whole + rng.integers(-reach, reach + 1, y.size).astype(whole.dtype)).view(y.dtype)


def relative(y, rng):
    return y.astype(np.float64) * (1 + rng.normal(0, 10 ** rng.uniform(-6.5, 0.5), y.size))


def absolute(y, rng):
    return y.astype(np.float64) + rng.normal(0, 10 ** rng.uniform(-12, 1), y.size)


def scattered(y, rng):
    return np.where(rng.random(y.size) < 10 ** rng.uniform(-2, -0.3), absolute(y, rng), y)


def random_bits(y, rng):
    return rng.integers(0, 256, y.nbytes, np.uint8).view(y.dtype)


def shuffled(y, rng):
    return rng.permutation(y)


def constant(y, rng):
    return np.full(y.size, rng.choice([0, 1, np.nan]))


def one_wrong(y, rng):
    wide, index = y.astype(np.float64), rng.integers(y.size)
    wide[index] = rng.choice([0, np.nan, np.inf, wide[index] + 1, -wide[index]])
    return wide


NOISES = (in_ulps, relative, absolute, scattered, random_bits, shuffled, constant, one_wrong)


def assert_unexplained(op, inputs, output, about):
    report = refimpl.explain(op, inputs, output)
    # Noise may be too small to change any bit.
    found = [each.name for each in report.explanations if report.failed or each.kind != "model"]
    assert (found, report.faults) == ([], ()), about


@pytest.mark.parametrize("op", UNARY)
def test_noise(op):
    seed = zlib.crc32(op.encode())
    rng = np.random.default_rng(seed)
    for noise in NOISES:
        dtype = rng.choice(["f32", "f32", "f32", "f16", "bf16"])
        (x,) = refimpl.generate(op, dtype=dtype, count=1087, seed=seed).inputs
        if rng.random() < 0.3:
            x = np.linspace(*OPS[op].focus[0], 1001).astype(x.dtype)
        with np.errstate(all="ignore"):
            y = noise(refimpl.evaluate(op, x), rng).astype(x.dtype)
        assert_unexplained(op, x, y, f"{noise.__name__} in {dtype}")


@pytest.mark.parametrize("op", ["tanh", "sin", "expm1", "gelu_tanh"])
def test_noise_on_all_the_default_inputs(op):
    vectors, rng = refimpl.generate(op), np.random.default_rng(1)
    for noise in (in_ulps, absolute, one_wrong):
        with np.errstate(all="ignore"):
            y = noise(vectors.expected, rng).astype(np.float32)
        assert_unexplained(op, vectors.inputs, y, noise.__name__)


@pytest.mark.parametrize("family", lookalikes.FAMILIES, ids=lambda family: family.__name__)
def test_faults_that_only_resemble_known_ones(family):
    for about, report in itertools.islice(lookalikes.reports(family, seed=0), 12):
        named = {each.kind for each in (*report.explanations, *report.faults)}
        assert named <= family.true_kinds, about


@pytest.mark.parametrize("family", lookalike_calls.FAMILIES, ids=lambda family: family.__name__)
def test_unknown_faults_of_any_call(family):
    for about, true_kinds, report in itertools.islice(lookalike_calls.reports(family, seed=0), 4):
        assert {each.kind for each in (*report.explanations, *report.faults)} <= true_kinds, about


def kinds_named(op, dtype, kernel, rule):
    (x,) = refimpl.generate(op, dtype=dtype, count=2047).inputs
    case = lookalikes.Case(op, get_format(dtype), x, None)
    with np.errstate(all="ignore"):
        report = refimpl.explain(op, x, narrow(kernel(case), case.fmt), rule=rule)
    assert report.failed
    return {each.kind for each in (*report.explanations, *report.faults)}


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
@pytest.mark.parametrize("op", ["tanh", "erf", "expm1", "log", "log1p"])
def test_a_table_in_16_bits_is_neither_cancellation_nor_a_cut_off(op, dtype):
    for steps, rule in itertools.product((10, 16, 100, 256), ("ulp:4", "ulp:16")):

        def table(c, steps=steps):
            return np.where(np.abs(c.x) < 8, c.f(np.rint(c.x * steps) / steps), c.y)

        assert not kinds_named(op, dtype, table, rule), (steps, rule)


@pytest.mark.parametrize(
    ("op", "zeroed"),
    [
        ("softplus", lambda x: x < -17),
        ("silu", lambda x: x < -17.5),
        ("erf", lambda x: np.abs(x) < 2**-6),
        ("tanh", lambda x: np.abs(x) < 2**-7),
        ("gelu", lambda x: x > 5.5),  # where exp(2x) would overflow in f16
    ],
)
def test_a_threshold_in_bf16_near_where_a_formula_would_give_out(op, zeroed):
    named = kinds_named(op, "bf16", lambda c: np.where(zeroed(c.x), 0, c.y), "ulp:4")
    assert named <= {"cut-off"}


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
@pytest.mark.parametrize("op", ["sin", "cos", "tan"])
def test_a_power_of_the_argument_is_no_short_reduction(op, dtype):
    def kernel(c):
        return c.f(np.sign(c.x) * np.abs(c.x) ** (1 + 2.0 ** (3 - c.fmt.precision)))

    assert not kinds_named(op, dtype, kernel, "ulp:4,abs:1e-6")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_but_a_remainder_by_a_rounded_two_pi_is(dtype):
    x = np.linspace(-100, 100, 1000).astype(dtype)
    y = np.cos(np.fmod(x, x.dtype.type(2 * np.pi)).astype("f8")).astype(dtype)
    assert refimpl.explain("cos", x, y).explanations[0].kind == "range-reduction"


@pytest.mark.parametrize("op", COMPARISONS)
@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_flipped_booleans(op, dtype):
    vectors, rng = refimpl.generate(op, dtype=dtype, count=4103), np.random.default_rng(2)
    for flips in (1, 30, 2000):
        y = vectors.expected.copy()
        y[rng.choice(y.size, flips, replace=False)] ^= 1
        assert_unexplained(op, vectors.inputs, y, flips)


def test_one_wrong_value_in_any_of_the_hardest_places():
    vectors = refimpl.generate("sqrt", count=1087)
    for index in (*range(16), *range(-16, 0)):
        y = vectors.expected.copy()
        y[index] = 7 if np.isnan(y[index]) else np.nan
        assert refimpl.diff(vectors, y, explain=True).explanations == (), index


@pytest.mark.parametrize("start", [20, 40, 50, 100])
def test_nans_from_where_nothing_overflows(start):
    vectors = refimpl.generate("tanh", count=16_383)
    with np.errstate(invalid="ignore"):
        y = np.where(vectors.inputs[0] > start, np.float32(np.nan), vectors.expected)
    assert_unexplained("tanh", vectors.inputs, y, start)


def test_short_decimals_are_not_blamed_on_the_kernel(tmp_path):
    x = np.geomspace(1e-44, 4, 500).astype(np.float32)
    y = refimpl.evaluate("tanh", x)
    y[-1] = 2
    np.savetxt(tmp_path / "y.txt", y, "%f")
    assert_unexplained("tanh", x, tmp_path / "y.txt", "")


@pytest.mark.parametrize(("op", "model"), [("sin", "acl-neon"), ("expm1", "ncnn")])
def test_a_models_own_faults_are_not_why_its_bits_were_missed(op, model):
    vectors = refimpl.generate(op, model=model, layout=refimpl.Layout([4096]))
    y = vectors.expected.copy()
    y.view(np.uint32)[np.flatnonzero(np.isfinite(y))[::7]] ^= 1
    report = refimpl.diff(vectors, y, rule="bits", explain=True)
    assert report.failed
    assert report.explanations == ()
