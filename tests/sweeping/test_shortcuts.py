"""Every shortcut gives the plain path's tally, to the last bit.

REFIMPL_TEST_ROUNDS=N repeats the random cases with N seeds.
"""

import os
import random
from dataclasses import asdict, replace

import numpy as np
import pytest

from refimpl.arithmetic import BLOCK
from refimpl.formats import F32, F64
from refimpl.judge import Code, Conditions, Terms, get_rule, get_rules
from refimpl.judge.patterns import patterns
from refimpl.judge.shortcuts import has_shortcuts, tally_consecutive
from refimpl.judge.shortcuts.envelopes import IRREGULAR, envelopes
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.waivers import Waiver
from refimpl.ops import OPS, Call, get_op, rounded, true_values
from refimpl.outcome import DeviceInfo
from refimpl.sweeping.coverage import CHUNK

UNARY = [
    name for name, op in OPS.items() if op.arity == 1 and not (op.is_users or op.is_conversion)
]
MISH = "x * tanh(softplus(x))"
FORMULAS = (
    *(MISH, "x / (1 + exp(-x))", "cap * tanh(x / cap)", "x + sin(x)**2", "exp(x) - 1"),
    *("where(x < 1.5, x, 0)", "x * x * x", "log(1 - x * x)", "f16(x) / 3"),
)
PARAMS = {"clamp": {"lo": -0.3, "hi": 6}, "cap * tanh(x / cap)": {"cap": 30}}
RULES = (
    *("bits", "opencl", "opencl-embedded", "opencl-relaxed", "vulkan"),
    *("ulp:0", "ulp:1", "ulp:4", "ulp:0.75,abs:1e-7", "inference", "rel:1e-6,abs:1e-30"),
)
ROUNDS = range(int(os.environ.get("REFIMPL_TEST_ROUNDS", "1")))
FLUSHING = DeviceInfo(api="opencl", name="flushing", flushes=("f32",), truncates=("f32",))
ONE, INFINITY, SIGN = 0x3F800000, 0x7F800000, 0x80000000


def call_of(op, compute=F32):
    return Call(get_op(op), F32, compute, params=PARAMS.get(op, {}))


def terms_for(op, *rules, waivers=(), compute=F32, **more):
    conditions = Conditions(call=call_of(op, compute), **more)
    return Terms(conditions, get_rules(rules, conditions), waivers)


def plain_data(value):
    if isinstance(value, dict):
        return {key: plain_data(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def both_ways(terms, start, output, expected=None):
    output = output.view(np.float32)
    assert has_shortcuts(terms)
    quick = tally_consecutive(terms, start, output, expected)
    x = patterns(F32, start, start + output.size)
    plain = terms.tally(start, [x], output, expected)
    assert plain_data(asdict(quick)) == plain_data(asdict(plain))
    if np.ptp(output.view(np.uint32)) == 0:  # as a stream gives such outputs
        quick = tally_consecutive(terms, start, np.broadcast_to(output[:1], x.shape), expected)
        assert plain_data(asdict(quick)) == plain_data(asdict(plain))
    return quick


def exact_bits(op, start, count):
    return rounded(call_of(op).op, [patterns(F32, start, start + count)]).view(np.uint32)


def some_inputs(op, chance):
    """A run in one binade: across one of the op's thresholds, from its start, or anywhere."""
    count = chance.choice([1, 2, 5, BLOCK // 4, BLOCK + 7, 3 * BLOCK + 11])
    with np.errstate(over="ignore"):
        landmarks = np.array([*call_of(op).op.thresholds(F32), 1, -1], np.float32).view(np.uint32)
    place = chance.choice(
        [
            int(chance.choice(landmarks)) - chance.randrange(count),
            chance.choice([0, ONE, INFINITY, chance.randrange(256) << 23]),
            chance.randrange(SIGN),
            chance.randrange(0x30000000, 0x43000000),
        ]
    )
    start = max(place, 0) ^ chance.choice([0, SIGN])
    return start, min(count, CHUNK - start % CHUNK)


def some_outputs(op, start, count, chance):
    """What a right kernel, a sloppy one or a broken one might return."""
    right, inputs = exact_bits(op, start, count), np.arange(count, dtype=np.uint32) + start
    noise = np.random.default_rng(chance.getrandbits(32))
    step = np.uint32(chance.choice([0, 0, 1, -1, 2, -3, 5, 9000, -(1 << 23)]) % 2**32)
    special = chance.choice([0, 1, ONE, INFINITY - 1, INFINITY, INFINITY + 77, 0x7FC00000])
    output = chance.choice(
        [
            right.copy(),
            right + step,
            right + noise.integers(-2, 3, count).astype(np.uint32),
            right + noise.integers(-40, 41, count).astype(np.uint32) * step,
            np.where(right & INFINITY, right, right & SIGN),
            np.full(count, right[chance.randrange(count)]) + step,
            np.full(count, special | chance.choice([0, SIGN]), np.uint32),
            inputs + step,
        ]
    )
    if chance.random() < 0.3:
        output[chance.randrange(count)] ^= chance.choice([1, 64, SIGN, 1 << 30])
    return output


def some_terms(op, start, count, chance):
    more = {
        "allow_flush": chance.random() < 0.3,
        "strict_nan": chance.random() < 0.2,
        "composed": chance.random() < 0.3,
        "device": chance.choice([None, None, FLUSHING]),
        "compute": chance.choice([F32] * 9 + [F64]),
    }
    conditions = Conditions(call=call_of(op, more.pop("compute")), **more)
    usable = [name for name in RULES if get_rule(name).lacks(conditions) is None]
    low, high = sorted(start + chance.randrange(count) for _ in range(2))
    covered = chance.choice([f"{low:#010x}:{high:#010x}", "*", "-inf:1", "nan"])
    waivers = [Waiver(op=op, device="*", range=covered, reason="known")] * (chance.random() < 0.2)
    rules = chance.sample(usable, chance.choice([1, 1, 2]))
    return terms_for(op, *rules, waivers=waivers, **more)


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("op", [*UNARY, *FORMULAS])
def test_any_outputs_under_any_rules(op, seed):
    for case in range(14):
        chance = random.Random(f"{op} {seed} {case}")
        start, count = some_inputs(op, chance)
        terms = some_terms(op, start, count, chance)
        output, expected = some_outputs(op, start, count, chance), None
        if any(rule.name == "bits" for rule in terms.rules) and chance.random() < 0.6:
            other = some_outputs(op, start, count, chance)
            expected = chance.choice([output, other]).view(np.float32)
        both_ways(terms, start, output, expected)


@pytest.fixture
def judged_in_full(monkeypatch):
    """The sizes of the sets of lanes that the shortcuts leave to the full judge."""
    sizes, tally = [], Strip.tally

    def counting(strip, lanes):
        sizes.append(lanes.size)
        return tally(strip, lanes)

    monkeypatch.setattr(Strip, "tally", counting)
    return sizes


def off_by(steps):
    return lambda op, start, count: exact_bits(op, start, count) + np.uint32(steps % 2**32)


def scattered(op, start, count):
    steps = np.random.default_rng(0).integers(100, 1 << 22, count, np.uint32)
    return exact_bits(op, start, count) - steps


def constant(bits):
    return lambda op, start, count: np.full(count, bits, np.uint32)


@pytest.mark.parametrize(
    ("op", "rule", "start", "kernel", "code"),
    [
        ("tanh", "opencl", 0x00000000, exact_bits, Code.PASSED),  # subnormals come back as they are
        ("tanh", "opencl", 0x8D800000, exact_bits, Code.PASSED),
        ("tanh", "bits", 0x50000000, exact_bits, Code.PASSED),
        ("tanh", "opencl", 0x7F900000, exact_bits, Code.PASSED),
        ("tanh", "vulkan", 0x20400000, constant(0), Code.PASSED),
        ("tanh", "vulkan", 0x50400000, constant(0x7FC00000), Code.UNJUDGED),
        ("tanh", "ulp:4", 0x50000000, constant(0x7FC00000), Code.UNEXPECTED_NAN),
        ("tanh", "ulp:4", 0x20400000, constant(0), Code.INACCURATE),
        ("tanh", "ulp:4", 0xA0400000, constant(SIGN), Code.INACCURATE),
        ("exp", "ulp:1", 0x28400000, constant(ONE + 1), Code.PASSED),  # errors in long plateaus
        ("exp", "ulp:0", 0xAB400000, constant(ONE + 1), Code.INACCURATE),
        ("exp", "ulp:0", 0x2B400000, constant(ONE - 1), Code.INACCURATE),
        ("exp", "opencl", 0xD0000000, exact_bits, Code.PASSED),
        ("exp", "opencl", 0x50000000, exact_bits, Code.PASSED),
        ("log", "opencl", 0xC0000000, exact_bits, Code.PASSED),
        ("sin", "ulp:4", 0xC0004321, off_by(50), Code.INACCURATE),  # by the screen
        ("tanh", "ulp:4", 0xD0400000, scattered, Code.INACCURATE),
        ("exp", "ulp:4", 0x10400000, scattered, Code.INACCURATE),
        ("exp", "bits", 0x3F000000, off_by(2), Code.BITS_DIFFER),
        ("sin", "opencl", 0x4A000000, exact_bits, Code.PASSED),
        ("exp", "vulkan", 0xC0A00000, exact_bits, Code.PASSED),
        (MISH, "ulp:4", 0x3F000000, exact_bits, Code.PASSED),
        (MISH, "ulp:4", 0x10000000, exact_bits, Code.PASSED),  # 3x / 5, whose errors repeat
        (MISH, "ulp:4", 0x50000000, exact_bits, Code.PASSED),
        (MISH, "ulp:4", 0x50400000, off_by(-1), Code.PASSED),  # all on a bin's edge, as PoCL's are
        ("tanh(2 * x)", "ulp:4", 0x50400000, constant(ONE - 1), Code.PASSED),
        (MISH, "ulp:4", 0xD0000000, exact_bits, Code.PASSED),
        (MISH, "ulp:4", 0x7F900000, exact_bits, Code.PASSED),
        (MISH, "ulp:4", 0xD0000000, constant(0x7FC00000), Code.UNEXPECTED_NAN),
        ("exp(x) - 1", "ulp:4", 0x1A900000, constant(0), Code.INACCURATE),
        (MISH, "ulp:4", 0xBF400000, off_by(50), Code.INACCURATE),
    ],
)
def test_shortcuts_are_taken(op, rule, start, kernel, code, judged_in_full):
    count = 3 * BLOCK
    tally = both_ways(terms_for(op, rule), start, kernel(op, start, count))
    assert tally.overall.counts[code] == count
    assert sum(judged_in_full) < count / 25


@pytest.mark.parametrize(
    ("op", "rule"),
    [("tanh", "bits"), ("tanh", "opencl"), ("tanh", "ulp:4"), ("sin", "ulp:4"), (MISH, "ulp:4")],
)
@pytest.mark.parametrize(
    "start", [0x00000000, 0x80400000, 0x1F000000, 0x3F000000, 0xD0000000, 0x7F800000, 0xFFFE8000]
)
def test_one_wrong_output_is_found_in_any_lane(start, op, rule):
    count, terms = 3 * BLOCK, terms_for(op, rule)
    right = exact_bits(op, start, count)
    for lane in (0, 1, BLOCK - 1, BLOCK, 40_001, 2 * BLOCK, count - 1):
        output = right.copy()
        output[lane] ^= 1 << 29
        tally = tally_consecutive(terms, start, output.view(np.float32), None)
        (failures,) = tally.rules[rule].failures.values()
        assert tally.overall.failed == 1
        assert [case.inputs for case in failures.worst] == [(start + lane,)]


@pytest.mark.parametrize(
    ("formula", "usual"),
    [
        ("where(x == 1.5009765625, 0.25, x)", "x + 0"),
        ("x + exp(-1e16 * (x - 1.5009765625)**2)", "x + 0"),
        ("max(1 - 1e8 * abs(x - 1.5009765625), 0)", "0 * x"),
        ("asin(1e8 * (x - 1.5009765625)) + 1", "sqrt(-x)"),
    ],
)
def test_a_formula_that_differs_at_one_input_is_not_smoothed_over(formula, usual):
    start, count = 0x3FBF0000, 4 * BLOCK
    tally = both_ways(terms_for(formula, "ulp:4"), start, exact_bits(usual, start, count))
    (failures,) = tally.rules["ulp:4"].failures.values()
    assert [case.inputs for case in failures.worst] == [(0x3FC02000,)]


@pytest.mark.parametrize(("op", "start"), [("relu", 0x31800000), (MISH, 0x50000000)])
def test_a_small_error_among_outputs_that_have_none_is_the_record(op, start):
    output = exact_bits(op, start, 3 * BLOCK)
    output[40_001] += 2
    tally = both_ways(terms_for(op, "ulp:4"), start, output)
    assert tally.overall.largest.inputs == (start + 40_001,)


def test_errors_of_as_many_steps_are_twice_as_large_at_a_power_of_two():
    """The sample has none of the inputs whose true value is one."""
    op, start, count = "where(x == 1.5009765625, 1, x)", 0x3FBF0000, 4 * BLOCK
    tally = both_ways(terms_for(op, "ulp:8"), start, exact_bits(op, start, count) + 3)
    assert (tally.overall.max_ulp, tally.overall.largest.inputs) == (6, (0x3FC02000,))


@pytest.mark.parametrize("start", [0, SIGN + 5, 0x007F0000])
def test_flushed_zeros_inside_the_bound_are_no_measure_of_error(start):
    tally = both_ways(terms_for("tanh", "vulkan"), start, np.zeros(BLOCK + 9, np.uint32))
    assert tally.overall.counts[Code.PERMITTED_FLUSH] >= BLOCK
    assert sum(tally.histogram) <= 1


@pytest.mark.parametrize("op", [name for name in UNARY if OPS[name].asymptotes])
def test_outputs_in_step_with_inputs_near_an_asymptotes_end(op):
    for start in (0xB1DC7F66, 0x30DC0000, 0x22300000, 0x43400000):
        both_ways(terms_for(op, "ulp:1"), start, np.arange(2000, dtype=np.uint32) + (start - 1))


@pytest.mark.parametrize(("op", "edge"), [("exp", 0x42B17218), ("square", 0xDF800000)])
@pytest.mark.parametrize("kernel", [exact_bits, constant(0x7FC00000), constant(INFINITY)])
def test_overflow_is_unjudged_under_vulkan_from_the_same_input_on(op, edge, kernel):
    start, count = edge - 2 * BLOCK - 9, 2 * BLOCK + 9 + BLOCK * (op == "exp")
    tally = both_ways(terms_for(op, "vulkan"), start, kernel(op, start, count))
    assert 0 <= tally.overall.unjudged - (start + count - edge) <= 3
    beyond = both_ways(terms_for(op, "vulkan"), edge, kernel(op, edge, BLOCK))
    assert beyond.overall.unjudged == BLOCK


@pytest.mark.parametrize("mode", ["DenormFlushToZero", "RoundingModeRTZ"])
def test_no_shortcut_is_taken_where_the_correctly_rounded_result_can_fail(mode):
    device = DeviceInfo(api="vulkan", name="mock", float_controls=((mode, "f32"),))
    assert not has_shortcuts(terms_for("square", "ulp:4", "vulkan", device=device))
    assert has_shortcuts(terms_for("square", "ulp:4", device=device))


@pytest.mark.parametrize("op", ["neg", "square", "reciprocal"])
def test_any_outputs_under_other_float_controls(op):
    modes = ("DenormPreserve", "SignedZeroInfNanPreserve", "RoundingModeRTE")
    for case in range(25):
        chance = random.Random(f"{op} {case}")
        controls = tuple((mode, "f32") for mode in chance.sample(modes, 2))
        device = DeviceInfo(api="vulkan", name="mock", float_controls=controls)
        start, count = some_inputs(op, chance)
        output = some_outputs(op, start, count, chance)
        both_ways(terms_for(op, "vulkan", device=device), start, output)


@pytest.mark.parametrize("skew", [1 - 2.0**-49, 1 + 2.0**-49])
def test_the_screen_allows_for_an_estimate_at_the_edge_of_its_margin(skew):
    op = replace(OPS["tanh"], estimate=lambda x: np.tanh(x) * skew)
    conditions = Conditions(call=Call(op, F32))
    # tanh is a hair under x here, so one step down is within 1 ULP and one step up is not.
    start, steps = 0x1E700000, np.tile([-1, 1, 0, 7], 2000)
    output = (start + np.arange(steps.size) + steps).astype(np.uint32)
    tally = both_ways(Terms(conditions, get_rules(["ulp:1"], conditions)), start, output)
    assert tally.overall.failed == steps.size / 2


def test_the_third_worst_failure_ties_with_its_neighbours():
    count = 20_000
    both_ways(terms_for("round_even", "ulp:1"), 0x4B000000 - count, np.ones(count, np.uint32))


def test_a_constant_that_is_right_only_in_the_middle():
    start, count = 0x3F000000, 3 * BLOCK
    output = np.full(count, exact_bits("exp", start, count)[40_001])
    tally = both_ways(terms_for("exp", "ulp:4", "bits"), start, output)
    assert 0 < tally.rules["bits"].counts[Code.PASSED] < tally.rules["ulp:4"].counts[Code.PASSED]


def test_a_constant_nan_matches_one_payload():
    start, count = 0x7FC10000, 2 * BLOCK
    output = np.full(count, start + 12_345, np.uint32)
    terms = terms_for("tanh", "bits", strict_nan=True)
    both_ways(terms, start, output)
    tally = both_ways(terms, start, output, exact_bits("tanh", start, count).view(np.float32))
    assert tally.overall.failed == count - 1


def formulas():
    found = {}
    for op in UNARY:
        for rule, composed in (("vulkan", False), ("vulkan", True), ("opencl-relaxed", False)):
            conditions = Conditions(call=call_of(op), composed=composed)
            if get_rule(rule).lacks(conditions) is None:
                found.setdefault(get_rule(rule).describe(conditions), (op, rule, composed))
    return [case for text, case in found.items() if "inherited" in text]


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize(("op", "rule", "composed"), formulas())
@np.errstate(all="ignore")
def test_a_formulas_envelope_holds_for_every_lane(op, rule, composed, seed):
    terms, chance = terms_for(op, rule, composed=composed), random.Random(f"{op} {seed}")
    edges = np.array([0, BLOCK])
    # Where formulas stop applying: tan's gap at pi/2, tanh's overflow, and asinh's ragged edges.
    hard = {"tan": [0x3FC8D000], "tanh": [0x42AFC000, 0x422BC000]}
    hard["asinh"] = [base + n * BLOCK for base in (0xC4800000, 0xC4950000) for n in range(0, 12, 2)]
    everyday = [chance.randrange(0x3A000000, 0x46000000, BLOCK) for _ in range(3)]
    for start in [*hard.get(op, ()), *(each | chance.choice([0, SIGN]) for each in everyday)]:
        x = patterns(F32, start + 1, start + 1 + BLOCK)
        envelope = envelopes(Strip(terms, start + 1, x), edges)[rule]
        truth = true_values(OPS[op], [x])
        allowance = terms.rules[0].allowance(terms.conditions, [x], truth)
        if envelope.base[0] != IRREGULAR:
            assert (allowance.judged == (envelope.base[0] == Code.PASSED)).all()
        if envelope.base[0] == Code.PASSED:
            reach = np.maximum(*(np.abs(end - truth.value) for end in allowance.span))
            assert (allowance.absolute >= envelope.least_absolute[0]).all()
            assert (reach <= envelope.most_absolute[0]).all()


@pytest.mark.parametrize(
    ("op", "options", "rule"),
    [
        ("tanh", {}, "rel:1e-6"),
        ("tanh", {}, "in-range"),
        ("tanh", {}, "monotonic"),
        ("tanh", {"output": F64}, "ulp:4"),
        ("cast", {"output": F32, "params": {"rounding": "rtz"}}, "ulp:0"),
        ("add", {}, "ulp:0"),
    ],
)
def test_what_breaks_their_assumptions_goes_to_the_full_judge(op, options, rule):
    conditions = Conditions(call=Call(get_op(op), F32, **options))
    assert not has_shortcuts(Terms(conditions, get_rules([rule], conditions)))
