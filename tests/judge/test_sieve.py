"""A sieve gives the plain judge's report, to the last bit, and settles most lanes itself.

REFIMPL_TEST_ROUNDS=N repeats the random cases with N seeds.
"""

import os
import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import refimpl
from refimpl import Layout
from refimpl.arithmetic import BLOCK, widen
from refimpl.bits import as_uint
from refimpl.errors import InputError
from refimpl.formats import F32, get_format
from refimpl.input_ranges import parse_range
from refimpl.judge import Conditions, Subject, Terms, engine, get_rules, judge, points, sifting
from refimpl.judge.shortcuts import by_ceilings, curves
from refimpl.judge.terms import Reference
from refimpl.judge.waivers import Waiver
from refimpl.layout import poison
from refimpl.models import MODELS
from refimpl.ops import OPS, Call, get_op, rounded
from refimpl.outcome import DeviceInfo, Outcome

COUNT = 3 * BLOCK + 77
ROUNDS = range(int(os.environ.get("REFIMPL_TEST_ROUNDS", "1")))
UNARY = [
    name for name, op in OPS.items() if op.arity == 1 and not (op.is_users or op.is_conversion)
]
FORMULAS = ("x * tanh(softplus(x))", "exp(x) - 1", "where(x < 1.5, x, 0)", "log(1 - x * x)")
PARAMS = {"clamp": {"lo": -0.3, "hi": 6}}
RULES = (
    *("bits", "opencl", "opencl-relaxed", "vulkan", "inference", "in-range"),
    *("ulp:0", "ulp:1", "ulp:4", "ulp:0.75,abs:1e-7", "rel:1e-6", "ulp:2,rel:3e-7,abs:1e-30"),
)
SPECIALS = F32.from_bits(
    [
        sign | bits
        for sign in (0, F32.sign_mask)
        for bits in (0, 1, 0x7FFFFF, 0x800000, 0x3F800000, 0x7F7FFFFF, 0x7F800000, 0x7FC00001)
    ]
)
INPUTS = {
    "uniform": lambda rng, n: rng.uniform(-4, 4, n),
    "normal": lambda rng, n: rng.standard_normal(n),
    "wide": lambda rng, n: rng.uniform(-110, 110, n),
    "sorted": lambda rng, n: np.linspace(-10, 10, n),
    "every binade": lambda rng, n: F32.from_bits(rng.integers(0, 1 << 32, n)),
    "few values": lambda rng, n: rng.integers(-200, 200, n) / 64,
    "half zeros": lambda rng, n: np.maximum(rng.standard_normal(n), 0),
    "tiny": lambda rng, n: rng.standard_normal(n) * 2.0**-125,
}


def stepped(y, steps):
    return (y.view(np.int32) + np.asarray(steps, np.int32)).view(np.float32)


def somewhere(rng, y, values, count=50):
    y = y.copy()
    y[rng.integers(0, y.size, count)] = rng.choice(values, count)
    return y


DAMAGE = {
    "none": lambda rng, x, y: y,
    "noise": lambda rng, x, y: stepped(y, rng.integers(-2, 3, y.size)),
    "rare noise": lambda rng, x, y: stepped(
        y, rng.integers(-6, 7, y.size) * (rng.random(y.size) < 1e-3)
    ),
    "one step": lambda rng, x, y: stepped(y, 1),
    "one lane": lambda rng, x, y: stepped(y, 3 * (np.arange(y.size) % 4 == 1)),
    "absolute": lambda rng, x, y: (y + np.float32(1)) - np.float32(1),
    "specials": lambda rng, x, y: somewhere(rng, y, SPECIALS),
    "flushed": lambda rng, x, y: np.where(np.abs(y) < F32.smallest_normal, y * np.float32(0), y),
    "zero signs": lambda rng, x, y: np.where(y == 0, -y, y),
    "tail": lambda rng, x, y: np.where(x < -2, y * np.float32(1.0001), y),
    "unwritten": lambda rng, x, y: np.where(
        np.arange(y.size) // 900 == 40, poison(F32, np.arange(y.size)), y
    ),
}


@pytest.fixture(autouse=True)
def _scaled_down(monkeypatch):
    """So that a few blocks fare as millions of lanes would."""
    monkeypatch.setattr(points, "_PLOTTED", 1 << 12)
    monkeypatch.setattr(by_ceilings, "_OFF_BEAT", 1 << 8)
    monkeypatch.setattr(by_ceilings.CeilingSieve, "step", 2 * BLOCK)
    monkeypatch.setattr(sifting, "_LEAST_F32", 1)
    monkeypatch.setattr(sifting, "_should_compile", lambda count: True)
    monkeypatch.setattr(curves, "_WORTH_FITTING", 64)


@pytest.fixture
def both_ways(monkeypatch):
    """Gives the report that both ways reach, and the share of lanes that the sieve settled."""

    def run(check):
        sieves = []

        def kept(subject):
            sieves.append(sifting.sieve_for(subject))
            return sieves[-1]

        with monkeypatch.context() as patch:
            patch.setattr(engine, "sieve_for", lambda subject: None)
            plain = check()
            patch.setattr(engine, "sieve_for", kept)
            sifted = check()
        assert sifted == plain
        for form in ("json", "text"):
            assert refimpl.render_report(sifted, form) == refimpl.render_report(plain, form)
        for name, verdict in plain.rules.items():
            assert sifted.rules[name].worst_case == verdict.worst_case
        assert [x.tobytes() for x in sifted.points] == [x.tobytes() for x in plain.points]
        settled = sieves[0].tally.overall.checked if sieves[0] else 0
        return sifted, settled / (plain.checked + plain.unjudged)

    return run


@np.errstate(all="ignore")
def arrays(op, inputs, damage, seed=0, count=COUNT):
    rng, call = np.random.default_rng(seed), Call(get_op(op), F32, params=PARAMS.get(op, {}))
    x = somewhere(rng, INPUTS[inputs](rng, count).astype(np.float32), SPECIALS)
    return call, x, DAMAGE[damage](rng, x, rounded(call.op, [x]))


def subject_of(call, x, y, rules, waivers=(), **more):
    conditions = Conditions(call=call, **more)
    terms = Terms(conditions, get_rules(rules, conditions), waivers)
    return Subject(terms=terms, layout=Layout([x.size]), inputs=[x], outcome=Outcome(y))


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("op", [*UNARY, *FORMULAS])
def test_any_op_rules_inputs_and_damage(both_ways, op, seed):
    pick = random.Random(f"{op} {seed}")
    # A formula's true values are slow to find far from 1.
    inputs = pick.choice(list(INPUTS)[: 4 if op in FORMULAS else None])
    call, x, y = arrays(op, inputs, pick.choice(list(DAMAGE)), seed)
    waiver = Waiver(op="*", device="*", range="-3:-1", reason="known")
    subject = None
    while subject is None or not sifting._has_ceilings(subject):
        try:
            subject = subject_of(
                call,
                x,
                y,
                pick.sample(RULES, pick.choice([1, 1, 2, 3])),
                pick.choice([(), (), (waiver,)]),
                allow_flush=pick.random() < 0.3,
                strict_nan=pick.random() < 0.3,
                range=pick.choice([None, None, None, parse_range("-1.3:77", F32)]),
                device=pick.choice([None, DeviceInfo(api="opencl", name="", flushes=("f32",))]),
            )
        except InputError:  # one of the rules has nothing to say of this op
            continue
    both_ways(lambda: judge(subject))


@pytest.mark.parametrize("engine_name", ["numpy", "compiled"])
@pytest.mark.parametrize(
    ("op", "inputs", "damage", "rule", "least"),
    [
        ("gelu", "uniform", "none", "ulp:4", 0.97),
        ("gelu", "normal", "noise", "ulp:4", 0.97),
        ("gelu", "every binade", "none", "ulp:4", 0.55),
        ("gelu", "normal", "absolute", "inference", 0.97),
        ("gelu", "normal", "tail", None, 0.94),
        ("exp", "sorted", "noise", "vulkan", 0.97),
        ("log", "normal", "none", "opencl", 0.97),
        ("relu", "normal", "none", "ulp:0", 0.97),
        ("tanh", "half zeros", "rare noise", "opencl", 0.97),
        ("sigmoid", "normal", "noise", ["inference", "in-range"], 0.97),
        (FORMULAS[0], "uniform", "noise", "ulp:4", 0.9),
    ],
)
def test_most_lanes_are_settled(
    both_ways, monkeypatch, engine_name, op, inputs, damage, rule, least
):
    if engine_name == "compiled":
        pytest.importorskip("llvmlite")
    monkeypatch.setenv("REFIMPL_ENGINE", engine_name)
    _, x, y = arrays(op, inputs, damage)
    assert both_ways(lambda: refimpl.compare(op, x, y, rule=rule))[1] > least


@pytest.mark.parametrize("inputs", ["normal", "every binade"])
def test_one_wrong_output_is_found_wherever_it_lies(inputs):
    call, x, y = arrays("gelu", inputs, "none")
    specials = np.flatnonzero(np.isin(x.view(np.uint32), SPECIALS.view(np.uint32)))[:4]
    edges = [0, 1, 15, 16, BLOCK - 1, BLOCK, 2 * BLOCK - 1, 2 * BLOCK, COUNT - 17, COUNT - 1]
    for index in [*edges, *specials, *(specials + 1)]:
        wrong = y.copy()
        wrong[index] = 1 if np.isnan(y[index]) else F32.from_bits(y.view(np.uint32)[index] ^ 8)
        report = judge(subject_of(call, x, wrong, ["ulp:4"]))
        assert (report.failed, report.worst_case.index) == (1, index)


def test_the_note_on_inference_is_the_same(both_ways):
    _, x, y = arrays("gelu", "normal", "absolute")
    report, _ = both_ways(lambda: refimpl.compare("gelu", x, y))
    assert any("would pass --rule inference, with" in note for note in report.notes)


def test_results_outside_the_range_are_all_counted(both_ways):
    _, x, y = arrays("tanh", "wide", "noise")
    report, _ = both_ways(lambda: refimpl.compare("tanh", x, y))
    assert any(note.startswith(f"{np.sum(np.abs(y) > 1):,} results") for note in report.notes)


def test_unjudged_poison_is_unwritten_only_in_a_block_where_some_fails(both_ways):
    _, x, y = arrays("exp", "normal", "none")
    lanes = np.array([5, 6, 2 * BLOCK + 5])
    x[lanes], y[lanes] = [1, 1e30, 1e30], poison(F32, lanes)
    report, _ = both_ways(lambda: refimpl.compare("exp", x, y, rule="inference"))
    assert report.failed == 2


@pytest.mark.parametrize("damage", ["none", "rare noise", "unwritten"])
def test_a_model_s_bits(both_ways, damage):
    _, x, _ = arrays("tanh", "normal", "none")
    y = DAMAGE[damage](np.random.default_rng(1), x, refimpl.evaluate("tanh", x, model="libclc"))
    rules = ["bits", "opencl"]
    report, share = both_ways(lambda: refimpl.compare("tanh", x, y, model="libclc", rule=rules))
    assert report.passed == (damage == "none") and share > 0.95


@pytest.mark.parametrize("model", ["exact", "libclc"])
@pytest.mark.parametrize(
    "layout", [Layout([COUNT]), Layout([250, 397], strides=[400, 1], offset=3)], ids=str
)
def test_a_set_in_a_layout(both_ways, model, layout):
    vectors = refimpl.generate("exp", model=model, layout=layout)
    y, place = np.array(vectors.expected), layout.positions(np.array([70_001]))
    y[place] = 0.3
    report, share = both_ways(lambda: refimpl.diff(vectors, y, rule="bits"))
    assert (report.failed, report.worst_case.index) == (1, 70_001) and share > 0.5


def test_what_a_sieve_cannot_vouch_for_goes_to_the_plain_judge():
    call, x, y = arrays("tanh", "normal", "none", count=99)
    plain = subject_of(call, x, y, ["ulp:4"])
    of_exp = subject_of(Call(OPS["exp"], F32), x, y, ["ulp:4"]).terms
    assert sifting.sieve_for(plain)
    for subject in (
        subject_of(call, x, y, ["vulkan"]),  # its bound is inherited
        subject_of(call, x, y, ["monotonic"]),
        replace(plain, bounds=(y, y)),
        replace(plain, outcome=Outcome(y, unwritten=np.arange(99) == 5)),
        replace(plain, terms=replace(of_exp, reference=Reference(MODELS["acl-neon"]))),  # a C tail
    ):
        assert sifting.sieve_for(subject) is None


def test_compiling_waits_for_enough_work(monkeypatch):
    pytest.importorskip("llvmlite")
    monkeypatch.undo()
    monkeypatch.delenv("REFIMPL_ENGINE", raising=False)
    monkeypatch.setattr(sifting, "_lanes_so_far", 0)
    call, x = Call(OPS["abs"], F32), np.ones(1 << 22, np.float32)
    small, large = (subject_of(call, each, each, ["ulp:4"]) for each in (x[: 8 * BLOCK], x))
    sieves = map(sifting.sieve_for, (small, large, large, small))
    assert list(map(bool, sieves)) == [False, False, True, False]
    monkeypatch.setenv("REFIMPL_ENGINE", "numpy")
    assert sifting.sieve_for(large) is None


@pytest.mark.parametrize(
    ("op", "options", "damage"),
    [
        ("gelu", {"dtype": "bf16"}, "none"),
        ("tanh", {"dtype": "f16", "rule": "vulkan"}, "by input"),
        ("sigmoid", {"dtype": "f16", "rule": ["ulp:1,abs:1e-3", "in-range"]}, "by input"),
        ("sin", {"dtype": "bf16", "rule": "inference"}, "by input"),
        ("exp", {"dtype": "f16", "out_dtype": "f32"}, "rare noise"),
        (
            "exp",
            {"dtype": "f16", "rule": "bits", "model": "libclc", "compute": "f32"},
            "rare noise",
        ),
        ("exp", {"dtype": "f16"}, "unwritten"),
        (FORMULAS[0], {"dtype": "f8e4m3"}, "rare noise"),
    ],
)
@np.errstate(all="ignore")
def test_narrow_inputs_are_settled_by_their_repeats(both_ways, op, options, damage):
    rng, fmt = np.random.default_rng(0), get_format(options["dtype"])
    x = somewhere(rng, rng.standard_normal(3 * COUNT) * 3, widen(SPECIALS)).astype(fmt.dtype)
    y = refimpl.evaluate(op, x, **{key: options[key] for key in options.keys() - {"rule"}}).copy()
    bits = as_uint(y)
    if damage == "by input":
        bits += as_uint(x) % 3 == 0
    elif damage == "rare noise":
        bits += (rng.integers(1, 7, y.size) * (rng.random(y.size) < 1e-3)).astype(bits.dtype)
    elif damage == "unwritten":  # a run, and some by chance among other failures
        lanes = np.r_[5 * BLOCK + 3 : 5 * BLOCK + 9, 4 * BLOCK : 7 * BLOCK : 5000]
        y[5 * BLOCK : 6 * BLOCK : 100], y[lanes] = -1, poison(fmt, lanes)
    assert both_ways(lambda: refimpl.compare(op, x, y, **options))[1] > 0.7


def test_memory_does_not_grow_with_the_count(monkeypatch):
    monkeypatch.setattr(engine, "DIAGNOSED_UP_TO", 0)
    monkeypatch.setattr(engine, "_CENSUS_BLOCK", BLOCK)
    call, x, y = arrays("exp", "uniform", "tail")
    peaks = []
    for times in (1, 5, 20):
        subject = subject_of(call, np.tile(x, times), np.tile(y, times), ["ulp:4"])
        tracemalloc.start()
        judge(subject)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 15 * COUNT  # under a byte for each further lane
