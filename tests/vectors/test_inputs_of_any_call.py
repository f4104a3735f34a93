"""Default inputs for several operands, conversions, ranges and broadcasting."""

import hashlib
import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from refimpl import Layout
from refimpl.arithmetic import widen
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I16, I32, NUMBERS, U8
from refimpl.input_ranges import parse_range, runs_of, size_of
from refimpl.ops import Call, get_op
from refimpl.vectors.hard_values import specials
from refimpl.vectors.inputs import Arrangement, inputs_of
from support import assert_same_bits


def call(op, fmt=F32, output=None, **params):
    return Call(get_op(op), fmt, None, output, params)


def rows(operands):
    return set(zip(*(as_uint(x).ravel().tolist() for x in operands), strict=True))


def contains(x, values):
    return np.isin(as_uint(np.asarray(values).astype(x.dtype)), as_uint(x)).all()


def with_neighbours(values):
    return np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])


def every_value(fmt):
    values = widen(fmt.from_bits(np.arange(1 << fmt.width)))
    return np.unique(values[np.isfinite(values)])


@pytest.mark.parametrize("fmt", [F8E4M3, F8E5M2, I8, U8], ids=str)
def test_one_or_two_8_bit_inputs_are_exhaustive_and_have_a_tail(fmt):
    for op, count in (("relu", 1 << 8), ("add", 1 << 16), ("less", 1 << 16)):
        operands = inputs_of(call(op, fmt))
        assert len(rows(operands)) == count
        assert operands[0].size == count + 63
        assert len(rows(inputs_of(call(op, fmt), count=count))) == count


def test_each_16_bit_operand_takes_every_pattern():
    assert np.array_equal(np.sort(inputs_of(call("neg", I16))[0]), np.arange(-(2**15), 2**15))
    for x in inputs_of(call("swiglu", F16)):
        assert np.unique(as_uint(x)).size == 1 << 16


@pytest.mark.parametrize(("op", "fmt"), [("pow", F32), ("sub", I32), ("fma", F32), ("fma", F8E5M2)])
def test_every_special_meets_every_special(op, fmt):
    operands = inputs_of(call(op, fmt))
    assert set(itertools.product(specials(fmt).tolist(), repeat=len(operands))) <= rows(operands)


def test_the_hardest_pairs_lie_in_a_small_count_and_in_the_tail():
    hardest = set(itertools.product(specials(F32)[:3].tolist(), repeat=2))
    assert hardest <= rows(inputs_of(call("div"), count=63))
    assert hardest <= rows(x[-63:] for x in inputs_of(call("div")))


@pytest.mark.parametrize("fmt", [F16, BF16, F32, F64], ids=str)
@pytest.mark.parametrize("op", ["add", "sub", "mul"])
def test_results_lie_exactly_on_ties_and_at_the_ends(op, fmt):
    pairs = widen(np.array(inputs_of(call(op, fmt), count=1000))).T
    exact = getattr(Fraction, f"__{op}__")
    results = [abs(exact(*map(Fraction, pair))) for pair in pairs[np.isfinite(pairs).all(axis=1)]]
    odd_parts = [r.numerator // (r.numerator & -r.numerator) for r in results if r]
    assert sum(odd.bit_length() == fmt.precision + 1 for odd in odd_parts) >= 20
    assert sum(abs(r / Fraction(fmt.largest) - 1) < 2.0 ** (1 - fmt.precision) for r in results) > 9
    assert sum(0 < r < fmt.smallest_normal for r in results) > 9


@pytest.mark.parametrize("fmt", [I32, I16], ids=str)
@pytest.mark.parametrize("op", ["add", "sub"])
def test_integer_results_lie_on_both_sides_of_overflow(op, fmt):
    a, b = (x.astype(np.int64) for x in inputs_of(call(op, fmt), count=1000))
    results = (a + b if op == "add" else a - b)[(abs(a) > 9) & (abs(b) > 9)]
    assert contains(results, [fmt.lowest - 1, fmt.lowest, fmt.largest, fmt.largest + 1])


def test_each_operands_thresholds_and_focus_meet_ordinary_values_of_the_other():
    swiglu = call("swiglu")
    points = with_neighbours(np.float32(swiglu.op.thresholds(F32)))
    for own, other in itertools.permutations(inputs_of(swiglu)):
        beside_ordinary = own[(np.abs(other) > 0.1) & (np.abs(other) < 250)]
        assert contains(beside_ordinary, points[np.isfinite(points)])
        assert np.histogram(beside_ordinary[np.abs(beside_ordinary) < 8], 64)[0].min() > 20


@pytest.mark.parametrize("fmt", [F32, I32], ids=str)
def test_a_parameter_is_a_threshold(fmt):
    (x,) = inputs_of(call("clamp", fmt, lo=-77, hi=1234567), count=63)
    assert contains(x, [-77, 1234567, 1234566 if fmt is I32 else 1234566.875])


@pytest.mark.parametrize("storage", [F32, F64], ids=str)
@pytest.mark.parametrize("output", [F16, BF16, F8E4M3, F8E5M2, I16, I8, U8], ids=str)
def test_a_cast_has_every_tie_and_both_its_neighbours(storage, output):
    values = every_value(output)
    past = [2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]
    steps = np.concatenate(past)
    ties = ((steps[1:] + steps[:-1]) / 2).astype(storage.dtype)
    assert contains(inputs_of(call("cast", storage, output))[0], with_neighbours(ties))


def test_a_directed_cast_has_every_value_of_its_output_too():
    (x,) = inputs_of(call("cast", F32, F16, rounding="rtz"))
    values = every_value(F16).astype("f4")
    assert contains(x, with_neighbours(values[values != 0]))


def test_a_cast_has_nans_that_are_easily_lost():
    (x,) = inputs_of(call("cast", F32, BF16), count=63)
    assert contains(as_uint(x), [0x7F800001, 0x7F80FFFF, 0x7FFFFFFF, 0xFF80FFFF, 0xFFFFFFFF])


def test_quantize_and_other_ops_get_the_inputs_that_give_ties():
    halves = np.arange(-128, 127, dtype="f4") + 0.5
    (x,) = inputs_of(call("quantize", F32, I8, scale=0.25, zero_point=3))
    assert contains(x, with_neighbours((halves - 3) / 4))
    (x,) = inputs_of(call("relu", F32, I8))
    assert contains(x, with_neighbours(halves[halves > 0]))
    # These are searched for.
    (x,) = inputs_of(call("x * 8 + 1", F32, I8), count=1000)
    assert np.isin(widen(x) * 8 + 1, halves).sum() > 40
    a, b = map(widen, inputs_of(call("a * b", F32, I8), count=1000))
    with np.errstate(invalid="ignore"):
        assert (abs(a * b % 1 - 0.5) < 1e-5).sum() > 100


RANGES = ["finite", "-1:1", "0:inf", "100:400", "3:3", "0", "nan", "-0.03:-0.02"]


@pytest.mark.parametrize("text", RANGES)
@pytest.mark.parametrize(
    "chosen",
    [call("tanh"), call("pow", F64), call("less"), call("mul", BF16), call("cast", F32, F8E4M3)],
    ids=lambda chosen: chosen.op.name,
)
def test_every_operand_lies_in_the_range_and_reaches_its_ends(chosen, text):
    within = parse_range(text, chosen.storage)
    arrangement = Arrangement(chosen, within=within, count=1 << 30)
    for start in (0, 1 << 29):
        for x in arrangement.block(start, start + 2000):
            values = widen(x)
            if text == "nan":
                assert np.isnan(values).all()
                continue
            assert within.low <= values.min() <= values.max() <= within.high
            assert start or (values.min(), values.max()) == (within.low, within.high)


@pytest.mark.parametrize(
    ("op", "fmt", "text"),
    [
        ("exp", F16, "finite"),
        ("exp", F32, "1:1.005"),
        ("exp", F64, "0xfff0000000000000:0xfff0000000000fff"),
        ("div", F32, "0x7f7fff80:0x7f80007f"),
        ("add", I32, "-100:100"),
        ("less", U8, "100:200"),
        ("fma", F16, "1:1.03"),
    ],
)
def test_a_range_of_few_patterns_is_exhausted(op, fmt, text):
    within = parse_range(text, fmt)
    operands = inputs_of(call(op, fmt), within=within)
    assert all(within.holds(x).all() for x in operands)
    assert len(rows(operands)) == size_of(runs_of(within, fmt)) ** len(operands)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (80, 100), (0, 1e-6), (-3e38, 3e38)])
def test_a_range_is_filled_and_keeps_its_hard_values(low, high):
    within = parse_range(f"{low}:{high}", F32)
    (x,), (hard,) = inputs_of(call("exp"), within=within), inputs_of(call("exp"), count=128)
    assert contains(x, hard[within.holds(hard)])
    assert np.unique(x).size > 60_000
    assert np.histogram(widen(x), 50, (low, high))[0].min() > (100 if high < 1e9 else -1)


def broadcast_inputs(chosen, shapes, **options):
    layout = Layout(np.broadcast_shapes(*shapes), operands=[Layout(shape) for shape in shapes])
    arrangement = Arrangement(chosen, layout=layout, **options)
    own = [arrangement.elements(n, 0, layout.operand(n).count) for n in range(len(shapes))]
    own = [x.reshape(shape) for x, shape in zip(own, shapes, strict=True)]
    for x, spread in zip(own, arrangement.block(0, layout.count), strict=True):
        assert_same_bits(np.broadcast_to(x, layout.shape).ravel(), spread)
    return own


SHAPES = [[(70, 75), (75,)], [(70, 1), (1, 70)], [(70, 1), (70, 23)], [(8, 600), (600,)]]


@pytest.mark.parametrize("fmt", [F32, F8E4M3, I8], ids=str)
@pytest.mark.parametrize("shapes", [*SHAPES, [(2, 3), (3,)], [(4, 1, 6), (5, 1)], [(9,), (1,)]])
def test_neighbours_in_a_broadcast_differ(shapes, fmt):
    for x in broadcast_inputs(call("add", fmt), shapes):
        for axis in range(x.ndim):
            same = np.diff(as_uint(x), axis=axis) == 0
            assert np.count_nonzero(same) <= same.size // 50


@pytest.mark.parametrize("shapes", [SHAPES[0], SHAPES[1], SHAPES[3], [(70, 1), (70, 65)]])
def test_specials_meet_in_a_broadcast(shapes):
    met = rows(np.broadcast_arrays(*broadcast_inputs(call("pow"), shapes)))
    assert set(itertools.product(specials(F32).tolist(), repeat=2)) <= met


def test_a_scalar_operand_is_ordinary_and_meets_every_special():
    a, b, c = broadcast_inputs(call("fma"), [(100,), (1,), (1,)])
    assert contains(as_uint(a), specials(F32))
    assert b != c
    assert 0 < abs(b) <= 10
    for x in broadcast_inputs(call("add"), SHAPES[0], within=parse_range("2:3", F32)):
        assert ((x >= 2) & (x <= 3)).all()


@pytest.mark.parametrize("count", [1023, 8191])
def test_no_sort_of_input_keeps_to_some_lanes(count):
    (x,) = inputs_of(call("cast", F32, BF16), count=count)
    a, b, _ = inputs_of(call("fma"), count=count)
    _, bias = broadcast_inputs(call("add"), [(2, count), (count,)])
    column, _ = broadcast_inputs(call("add"), [(count // 64, 64), (count // 64, 1)])
    is_special = [np.isin(as_uint(each).ravel(), specials(F32)) for each in (a, b, bias, column)]
    for sort in (as_uint(x) & 0xFFFF == 0x8000, *is_special):
        for lanes in (3, 4, 8):
            assert np.unique(np.flatnonzero(sort) % lanes).size == lanes


def test_these_bytes_are_the_same_on_every_host():
    """Once released, a change here needs a new RECIPE_VERSION. Each op's own points are fixed."""
    calls = [call("add", fmt) for fmt in NUMBERS if fmt.size != 2]
    calls += [call(op) for op in ("mul", "div", "pow", "atan2", "hypot", "fmod", "fma")]
    calls += [call("cast", F64, F32), call("cast", F32, I8), call("div", F32, F16)]
    digest = hashlib.sha256()
    for each in calls:
        op = replace(each.op.generic, focus=((-10, 10),), thresholds=lambda fmt: [0.1, 44.3])
        each = Call(op, each.storage, None, each.output)
        for within in (None, parse_range("1:100", each.storage)):
            for x in inputs_of(each, seed=7, count=4000, within=within):
                digest.update(as_uint(x).astype(each.storage.uint.newbyteorder("<")).tobytes())
    assert digest.hexdigest() == "618cc393bbe9b4f002bf3be2afdb182cb1e6ff30c555461d65b47f5ae897a6b3"
