"""The rules `in-range`, `monotonic` and `consistent`."""

import itertools

import numpy as np
import pytest

import refimpl
from refimpl import InputError, compare, diff_pair, evaluate
from refimpl.arithmetic import BLOCK
from refimpl.formats import F32, I8, get_format
from refimpl.judge import Conditions, get_rule
from refimpl.ops import OPS, Call

F = np.float32
PARAMS = {"clamp": {"lo": -1, "hi": 5}}


def kinds(report):
    return sorted({each.kind for verdict in report.rules.values() for each in verdict.ranges})


def indices(report):
    return sorted(case.index for verdict in report.rules.values() for case in verdict.worst)


def stepped(values, steps):
    return F32.unrank(F32.rank(values).astype(np.int64) + steps)


@pytest.mark.parametrize("dtype", ["f16", "f8e4m3", "f8e5m2", "i8"])
def test_correct_rounding_has_every_property_on_every_input(dtype):
    fmt, tried = get_format(dtype), 0
    patterns = np.arange(0, 1 << fmt.width, 1 if fmt.size == 1 else 7)
    x = fmt.from_bits(np.r_[patterns, patterns[::5]])
    for name, op in OPS.items():
        if op.arity > 1 or op.is_conversion or op.is_users or fmt not in op.types:
            continue
        params = PARAMS.get(name, {})
        conditions = Conditions(call=Call(op, fmt, params=params))
        rules = ["in-range", "monotonic", "consistent"]
        rules = [rule for rule in rules if not get_rule(rule).lacks(conditions)]
        report = compare(name, x, evaluate(name, x, params=params), rule=rules, params=params)
        assert all(verdict.passed for verdict in report.rules.values()), name
        assert not report.notes
        tried += 1
    assert tried >= 5


@pytest.mark.parametrize(
    ("op", "x", "y", "found"),
    [
        ("sigmoid", 0, 1, []),
        ("sigmoid", 0, -0.0, []),
        ("sigmoid", 30, 1.0000001, ["out-of-range"]),
        ("sigmoid", -200, -1e-45, ["out-of-range"]),
        ("sigmoid", 100, np.nan, ["unexpected-nan"]),
        ("sigmoid", 100, np.inf, ["out-of-range"]),
        ("exp", 0, np.inf, []),
        ("atan", 0, 1.5707964, []),  # pi/2, rounded up
        ("atan", 1e30, 1.5707965, ["out-of-range"]),
        ("rsqrt", -0.0, -np.inf, []),
    ],
)
def test_in_range(op, x, y, found):
    report = compare(op, F([x]), F([y]), rule="in-range")
    assert (report.checked, kinds(report)) == (1, found)


def test_in_range_follows_parameters_and_types():
    limits = {"rule": "in-range", "params": {"lo": 0, "hi": 6}}
    assert compare("clamp", F([7, 7]), F([6, 6.5]), **limits).failed == 1
    # f32's pi/2 is more than f64's, and is what a kernel that computes in f32 has to store.
    x, y = F([1e30]), F([np.pi / 2]).astype(np.float64)
    assert compare("atan", x, y, rule="in-range", out_dtype="f64").passed
    assert compare("atan", x.astype(np.float64), y, rule="in-range").failed
    assert compare("sqrt", F([-1, np.nan, 1]), F([-1, -1, 1]), rule="in-range").unjudged == 2


@pytest.mark.parametrize(
    ("op", "rule", "reason"),
    [
        ("sinh", "in-range", "whose range has no end"),
        ("x / sin(x)", "in-range", "whose range is not known"),
        ("sin", "monotonic", "where it turns is not known"),
        ("add", "monotonic", "one operand, and add has 2"),
    ],
)
def test_a_rule_with_nothing_to_say_is_refused(op, rule, reason):
    with pytest.raises(InputError, match=reason):
        compare(op, (F([1]), F([1])) if op == "add" else F([1]), F([1]), rule=rule)


def test_a_wrong_step_is_found_across_blocks_in_any_order():
    x = np.linspace(-8, 8, 2 * BLOCK + 1, dtype=F)
    y = evaluate("sigmoid", x)
    y[BLOCK] = stepped(y[BLOCK - 1 : BLOCK], -1)[0]
    order = np.random.default_rng(0).permutation(x.size)
    for lanes in (np.arange(x.size), order):
        report = compare("sigmoid", x[lanes], y[lanes], rule="monotonic")
        assert (report.failed, report.unjudged, kinds(report)) == (1, 0, ["wrong-step"])
        assert lanes[report.worst_case.index] == BLOCK
        assert report.worst_case.expected == y[BLOCK - 1].view(np.uint32)
        assert f"falls from sigmoid({x[BLOCK - 1]!s}) = " in report.notes[0]
        assert "to sigmoid(0) = " in report.notes[0]
        assert not report.faults


@pytest.mark.parametrize("op", ["tanh", "erfc", "silu", "cosh", "relu", "reciprocal"])
def test_monotonic_agrees_with_a_look_at_every_pair(op):
    turn = {"silu": -1.2784645, "cosh": 0, "reciprocal": 0}.get(op)
    chance, verdicts = np.random.default_rng(1), set()
    for _ in range(25):
        x = chance.choice(F([-3, -2, -1, -0.5, 0.5, 1, 2]), 5)
        true = evaluate(op, x)
        y = true + chance.choice(F([0, 0, 0, 0.2, -0.2, 3, -3]), 5)
        wrong = False
        for i, j in itertools.permutations(range(5), 2):
            if x[i] < x[j] and not (turn is not None and x[i] < turn < x[j]):
                wrong |= bool(y[j] > y[i] if true[j] < true[i] else y[j] < y[i])
        assert bool(compare(op, x, y, rule="monotonic").failed) == wrong, (x, y)
        verdicts.add(wrong)
    assert verdicts == {True, False}


def test_a_spike_is_blamed_and_not_its_neighbour():
    x = F([1, 2, 3, 4])
    for spike in (-5, 5):
        y = evaluate("tanh", x) + F([0, spike, 0, 0])
        assert indices(compare("tanh", x, y, rule="monotonic")) == [1]


def test_a_nan_fails_and_hides_no_step_but_where_it_is_right_takes_no_part():
    report = compare("exp", F([1, 2, 3]), F([30, np.nan, 20]), rule="monotonic")
    assert kinds(report) == ["unexpected-nan", "wrong-step"]
    report = compare("log", F([-1, np.nan, 1, 2]), F([9, 9, 0, 0.7]), rule="monotonic")
    assert (report.passed, report.unjudged) == (True, 2)


def test_monotonic_takes_integers_and_a_falling_scale():
    x = np.arange(-128, 128).astype(I8.dtype)
    options = {"rule": "monotonic", "params": {"scale": -0.5, "zero_point": 3}}
    y = (x.astype(F) - 3) * F(-0.5)
    assert compare("dequantize", x, y, **options).passed
    assert compare("dequantize", x, -y, **options).failed
    wrapped = np.arange(0, 200, dtype=F)
    options = {"rule": "monotonic", "out_dtype": "i8", "params": {"saturate": True}}
    assert compare("cast", wrapped, wrapped.astype(int).astype(I8.dtype), **options).failed == 1


def test_the_odd_one_out_is_inconsistent_and_both_places_are_named():
    x = np.r_[np.linspace(1, 2, BLOCK + 9, dtype=F), F([1, 1])]
    y = evaluate("exp", x)
    assert compare("exp", x, y, rule="consistent").checked == 3
    y[-1:] = stepped(y[-1:], 1)
    report = compare("exp", x, y, rule=["ulp:4", "consistent"])
    assert (report.failed, indices(report), report.faults) == (1, [x.size - 1], ())
    assert report.notes == (
        "Not consistent: exp(1) is 2.7182817 (0x402df854) at index 0, but 2.718282 (0x402df855) "
        f"at index {x.size - 1:,}.",
    )


def test_of_two_outputs_the_worse_is_inconsistent():
    assert indices(compare("exp", F([0, 0]), F([1.1, 1]), rule="consistent")) == [0]
    assert indices(compare("exp", F([0, 0]), F([1, 1.1]), rule="consistent")) == [1]


def test_consistent_goes_by_the_bits_of_every_operand_and_of_the_result():
    a, b = F([1, 1, 1, 0, -0.0]), F([2, 3, 2, 1, 1])
    report = compare("mul", (a, b), a * b, rule="consistent")
    assert (report.passed, report.checked) == (True, 2)
    assert compare("sin", F([0, 0]), F([0, -0.0]), rule="consistent").failed == 1
    nans = F32.from_bits([0x7FC00000, 0xFFC00001])
    assert compare("log", F([-1, -1]), nans, rule="consistent").passed
    assert compare("log", F([-1, -1]), nans, rule="consistent", strict_nan=True).failed == 1


def test_with_nothing_to_compare_nothing_passes():
    for rule, x in (("consistent", [1, 2]), ("monotonic", [1, 1])):
        report = compare("exp", F(x), evaluate("exp", F(x)), rule=rule)
        assert (report.passed, report.failed) == (False, 0)
        assert f"Rule {rule} judged nothing" in report.notes[0]


@pytest.mark.parametrize("dtype", ["f32", "f16", "f8e4m3"])
@pytest.mark.parametrize("op", ["tanh", "pow"])
def test_default_inputs_show_a_tail_that_differs(op, dtype):
    vectors = refimpl.generate(op, dtype=dtype, count=65_599)
    assert refimpl.diff(vectors, vectors.expected, rule="consistent").passed
    y = vectors.expected.copy()
    y.view(vectors.output.uint)[-3:] ^= 1
    assert refimpl.diff(vectors, y, rule="consistent", strict_nan=True).failed


@pytest.mark.parametrize(
    ("rule", "x", "y", "kind"),
    [
        ("in-range", [1, 2, 3], [0.7, 0.9, 1.5], "out-of-range"),
        ("monotonic", [1, 2, 3], [0.7, 0.9, 0.1], "wrong-step"),
        ("consistent", [3, 3, 3], [0.9, 0.9, 0.1], "inconsistent"),
    ],
)
def test_waivers_ranges_and_pairs(rule, x, y, kind):
    x, y = F(x), F(y)
    report = compare("tanh", x, y, rule=rule, waivers={"kind": kind, "range": "3"})
    assert (report.passed, report.waived) == (True, 1)
    assert not any(note.startswith("Not ") for note in report.notes)
    assert not compare("tanh", x, y, rule=rule, range="0:2").failed
    good = np.r_[y[:2], y[1]]
    assert diff_pair("tanh", good, y, inputs=x, rule=rule).counts["second_fails"] == 1


@pytest.mark.parametrize(
    ("rule", "x", "sure", "vague"),
    [
        ("monotonic", [1, 1.0001], "0.7616 0.7612", "0.7616 0.7616"),
        ("consistent", [1, 1], "0.7616 0.7612", "0.7616 0.7616"),
    ],
)
def test_short_decimals_fail_only_what_is_certain(tmp_path, rule, x, sure, vague):
    dump = tmp_path / "y.txt"
    dump.write_text(sure.replace(" ", "\n"))
    assert compare("tanh", F(x), dump, rule=rule).failed == 1
    dump.write_text(vague.replace(" ", "\n"))
    with pytest.raises(InputError, match="too short"):
        compare("tanh", F(x), dump, rule=rule)
    dump.write_text("0.7616\n0.9640\n")
    assert compare("tanh", F([1, 2]), dump, rule="monotonic").passed


@pytest.mark.parametrize("spike", [1, -1])
@pytest.mark.parametrize("at", [1.0, 1 - 2.0**-24, 1.00001, -1.0])
def test_a_sweep_names_a_wrong_step_even_between_two_launches(at, spike):
    def model(fp, x):
        return np.where(x == F(at), x + F(spike), x)

    ends = sorted((at * 0.9999, at * 1.0001))
    report = refimpl.sweep("copy", model=model, range=ends, rule="monotonic", jobs=1)
    assert (report.failed, report.unjudged) == (1, 0)
    assert report.worst_case.inputs == (F(at).view(np.uint32),)
    (note,) = report.notes
    for x in (F(at), stepped(F([at]), spike)[0]):
        assert f"copy({str(x).removesuffix('.0')}) = " in note


@pytest.mark.parametrize(
    ("rule", "dtype", "reason"),
    [("consistent", "f16", "each input once"), ("monotonic", "f64", "sampled")],
)
def test_a_sweep_refuses_what_it_cannot_see(rule, dtype, reason):
    with pytest.raises(InputError, match=reason):
        refimpl.sweep("exp", model="exact", dtype=dtype, rule=rule)
