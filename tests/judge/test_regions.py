"""Failures of several operands, told by region. Every sentence is checked against the elements."""

import json
import re

import numpy as np
import pytest

from judging import judge_outcome
from refimpl import Layout, render_report
from refimpl.arithmetic import BLOCK, narrow, widen
from refimpl.formats import BF16, F8E4M3, F16, F32, F64, I8, I32, U8
from refimpl.judge import FIRST_FAILURE, LAST_CHECKED, Block, Code, Conditions, Terms, get_rules
from refimpl.judge.cells import decode
from refimpl.judge.tally import Tally
from refimpl.judge.traits import traits
from refimpl.literals import parse_bits, value_of
from refimpl.ops import OPS, Call, rounded
from refimpl.outcome import Outcome
from refimpl.render.maps import _shares, failure_map
from support import need_module

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

KINDS = {
    "zero": lambda x, fmt: x == 0,
    "-0": lambda x, fmt: (x == 0) & np.signbit(x),
    "+0": lambda x, fmt: (x == 0) & ~np.signbit(x),
    "not zero": lambda x, fmt: x != 0,
    "NaN": lambda x, fmt: x != x,
    "not NaN": lambda x, fmt: x == x,
    "infinite": lambda x, fmt: np.isinf(x),
    "+inf": lambda x, fmt: x == np.inf,
    "-inf": lambda x, fmt: x == -np.inf,
    "finite": lambda x, fmt: np.isfinite(x),
    "negative": lambda x, fmt: x < 0,
    "positive": lambda x, fmt: x > 0,
    "subnormal": lambda x, fmt: (x != 0) & (abs(x) < fmt.smallest_normal),
    "normal": lambda x, fmt: (abs(x) >= fmt.smallest_normal) & (abs(x) <= fmt.largest),
    "a whole number": lambda x, fmt: np.fmod(x, 1) == 0,
    "fractional": lambda x, fmt: abs(np.fmod(x, 1)) > 0,
    **dict.fromkeys(("odd", "an odd whole number"), lambda x, fmt: abs(np.fmod(x, 2)) == 1),
    **dict.fromkeys(("even", "an even whole number"), lambda x, fmt: np.fmod(x, 2) == 0),
}
TESTS = {"<": np.less, ">": np.greater, "≤": np.less_equal, "≥": np.greater_equal}
TESTS |= {"=": np.equal, "≠": np.not_equal}
SEVERAL = r"((?:\|?[abc]\|?, )?\|?[abc]\|? and \|?[abc]\|?)"
CLAUSE = re.compile(rf"(?:{SEVERAL} (?:are|have) |)(?:in range and not zero|(?! and ).)+")


def meaning(clause, block):
    """The elements of which a clause is true, as a reader would work it out."""
    fmt = block.conditions.storage
    named = dict(zip("abc", map(widen, block.inputs), strict=False))
    a, b, *_ = operands = list(named.values())

    def value(text):
        if text.startswith("|"):
            return abs(value(text.strip("|")))
        if text.startswith("2^"):
            return 2.0 ** int(text[2:])
        known = named | {"a * b": a * b, "a / b": a / b} | {f"-{k}": -v for k, v in named.items()}
        if text in known:
            return known[text]
        return value_of(parse_bits(text, fmt), fmt) if fmt.is_float else int(text)

    def holds(x, text):
        sign, _, other = text.partition(" ")
        return TESTS[sign](x, value(other)) if sign in TESTS else KINDS[text](x, fmt)

    if match := re.fullmatch(rf"{SEVERAL} are (?:both|all) (.*)", clause):
        return np.all([holds(value(x), match[2]) for x in re.split(", | and ", match[1])], axis=0)
    if match := re.fullmatch(r"(an|no) operand is (.*)", clause):
        return np.any([holds(x, match[2]) for x in operands], axis=0) == (match[1] == "an")
    if " or " in clause:
        return np.any([meaning(each, block) for each in clause.strip("()").split(" or ")], axis=0)
    if clause.startswith("a and b have"):
        return (a == a) & (b == b) & ((np.signbit(a) == np.signbit(b)) == ("same" in clause))
    if match := re.fullmatch(r"(.*) is close to (.*) \(to 1 part in ([\d,]+)\)", clause):
        ratio, near = value(match[1]) / value(match[2]), 1 + 1 / int(match[3].replace(",", ""))
        return (ratio >= 1 / near) & (ratio <= near)
    if clause == "a / b overflows":
        return abs(a / b) > fmt.largest
    if match := re.fullmatch(r"the true result is (.*)", clause):
        return meaning_of_result(match[1], block.conditions.op.estimate(*operands), fmt)
    if match := re.fullmatch(r"([abc]) is (.*)", clause):
        return holds(named[match[1]], match[2])
    subject, rest = re.fullmatch(r"(.*) ([<>≤≥=≠] .*)", clause).groups()
    return holds(value(subject), rest)


def meaning_of_result(text, true, fmt):
    within = (true >= fmt.lowest) & (true <= fmt.largest)
    vanishes = (true != 0) & (abs(true) <= fmt.smallest_subnormal / 2)
    others = {
        f"too small for {fmt}": vanishes,
        "subnormal": KINDS["subnormal"](true, fmt) & ~vanishes,
        f"within the range of {fmt}": within,
        f"beyond the range of {fmt}": np.isfinite(true) & ~within,
        "in range and not zero": within & (true != 0),
    }
    return others[text] if text in others else KINDS[text](true, fmt)


def operands(fmt, arity, count=6000):
    """Specials against each other, any patterns, small whole numbers, and near pairs."""
    rng = np.random.default_rng(arity)
    sizes = [0, 1, 2, 3, 0.5, fmt.smallest_subnormal, fmt.largest, np.inf, np.nan]
    specials = narrow(np.array([*sizes, *(-np.array(sizes))]), fmt)
    columns = []
    for _ in range(arity):
        anything = np.frombuffer(rng.bytes(count * fmt.size), fmt.dtype)
        small = narrow(rng.integers(-40, 40, count) / 4, fmt)
        near = (columns or [anything])[0].view(fmt.uint) ^ rng.choice(
            [0, 1, fmt.sign_mask + 1], count
        ).astype(fmt.uint)
        choices = [anything, anything, small, rng.choice(specials, count), near]
        bits = np.choose(rng.integers(0, 5, count), [each.view(fmt.uint) for each in choices])
        columns.append(fmt.from_bits(bits))
    return columns


def checked(op, inputs, output, fmt, rule="ulp:4"):
    """The report, once the counts in each of its sentences have been confirmed."""
    conditions = Conditions(call=Call(OPS[op], fmt))
    report = judge_outcome(conditions, Layout([output.size]), inputs, Outcome(output), rule)
    block = Block(conditions, inputs, output)
    codes = report.applied[0].assess(block)
    taken = dict.fromkeys((code.kind for code in Code), np.zeros(output.size, bool))
    for each in report.rules[rule].ranges:
        for sentence in each.regions or [each.message]:
            inside = (codes <= LAST_CHECKED) | (codes >= FIRST_FAILURE)
            where = re.search(r" where (.*)", re.sub(r" \([\d,]+ checked\)$", "", sentence))
            text = "" if where is None else where[1].removesuffix(")" * ("at a = " in sentence))
            while text:
                clause = CLAUSE.match(text)[0]
                inside &= meaning(clause, block)
                text = text[len(clause) :].removeprefix(" and ")
            assert ("remaining" in sentence) >= (inside & taken[each.kind]).any(), sentence
            inside &= ~taken[each.kind]
            taken[each.kind] = taken[each.kind] | inside
            failing = (inside & (codes == Code[each.kind.upper().replace("-", "_")])).sum()
            every = "for every" in sentence and failing == inside.sum()
            said = f"({failing:,} checked)" if every else f"{failing:,} of {inside.sum():,} "
            assert said in sentence
    assert sum(each.count for each in report.rules[rule].ranges) == report.failed
    return report


def flush(x):
    return np.where(abs(x) < F32.smallest_normal, x * 0, x)


@pytest.mark.parametrize(
    ("op", "kernel", "words"),
    [
        (
            "pow",
            lambda a, b, y: np.where((a < 0) & (b % 2 == 1) & (a > -np.inf), np.nan, y),
            r"NaN for .* pairs? where a < 0 and .*b is an odd whole number",
        ),
        (
            "atan2",
            lambda a, b, y: np.where((a == 0) & (b == 0), np.nan, y),
            "NaN for every pair where a and b are both zero",
        ),
        ("div", lambda a, b, y: a / flush(b), "b is subnormal"),
        ("mul", lambda a, b, y: flush(y), "where the true result is subnormal"),
        ("hypot", lambda a, b, y: np.sqrt(a * a + b * b), r"\|a\| ≥ \S+e\+19 or \|b\| ≥ \S+e\+19"),
        ("floor_mod", lambda a, b, y: np.fmod(a, b), "a and b have opposite signs"),
        (
            "add",
            lambda a, b, y: np.where(abs(y) < abs(a) / 1000, 7, y),
            "for every pair where a is close to -b",
        ),
        (
            "fma",
            lambda a, b, c, y: np.where(np.isinf(c), np.nan, y),
            "triples? where c is infinite",
        ),
    ],
)
def test_a_fault_is_told_by_its_region(op, kernel, words):
    inputs = operands(F32, OPS[op].arity)
    output = kernel(*inputs, rounded(OPS[op], inputs)).astype(np.float32)
    assert re.search(words, str(checked(op, inputs, output, F32)))


@pytest.mark.parametrize("fmt", [F16, BF16, F64, F8E4M3, I8, U8, I32], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_sentences_are_true_of_faults_that_follow_no_band(fmt, seed):
    op, rng = "sub" if fmt is not F64 else "minimum", np.random.default_rng(seed)
    a, b = inputs = operands(fmt, 2, 2000)
    cuts = rng.choice(widen(a)[np.isfinite(widen(a))], 3)
    wrong = (widen(a) > cuts[0]) & (widen(b) < cuts[1]) | (abs(widen(b)) == abs(cuts[2]))
    output = rounded(OPS[op], inputs)
    output.view(fmt.uint)[wrong | (rng.random(2000) < 0.002)] ^= 1
    assert checked(op, inputs, output, fmt, "ulp:0").failed


@pytest.mark.parametrize(
    ("op", "fmt"), [("mul", F32), ("sub", I8), ("add", F8E4M3), ("fma", F16)], ids=str
)
def test_every_trait_holds_of_just_the_elements_that_it_names(op, fmt):
    inputs, conditions = operands(fmt, OPS[op].arity), Conditions(call=Call(OPS[op], fmt))
    output = rounded(OPS[op], inputs)
    tally = Terms(conditions, get_rules(["bits"], conditions)).tally(0, inputs, output)
    cells, block = decode(tally.rules["bits"].cells, fmt), Block(conditions, inputs, output)
    found = traits(cells, conditions.call)
    assert len(found) > 25
    for trait in found:
        assert cells.counts[trait.holds].sum() == meaning(trait.text, block).sum(), trait.text


def test_failures_at_random_get_no_region():
    inputs = operands(F32, 2)
    output = rounded(OPS["fmin"], inputs)
    output.view(np.uint32)[(np.arange(output.size) % 97 == 5) & (abs(output) > 0)] ^= 64
    first = checked("fmin", inputs, output, F32, "bits").rules["bits"].ranges[0]
    assert re.fullmatch(r"different bits for \d+ of 6,000 pairs", first.message)


def test_a_comparison_keeps_its_one_range_and_gains_regions():
    a, b = inputs = operands(F32, 2)
    output = np.where((a == 0) & (b == 0), a.view(np.uint32) == b.view(np.uint32), a == b)
    report = checked("equal", inputs, output.view(np.uint8), F32, "bits")
    (only,) = json.loads(render_report(report, "json"))["rules"]["bits"]["ranges"]
    assert only["message"] == f"wrong result: {report.failed} of 6,000 elements"
    assert (only["count"], only["tested"]) == (report.failed, 6000)
    assert "a and b are both zero" in only["regions"][0] in str(report)


def test_cells_merge_in_any_order_and_stop_growing():
    conditions = Conditions(call=Call(OPS["add"], F16))
    terms, rng = Terms(conditions, get_rules(["ulp:0"], conditions)), np.random.default_rng(0)
    a, b = F16.from_bits(rng.integers(0, 1 << 16, (2, 200_000)))
    output = np.where(a > 3, a, a + b)
    whole, pieces = terms.tally(0, [a, b], output).rules["ulp:0"].cells, Tally()
    for lanes in np.array_split(rng.permutation(a.size), 7):
        pieces.merge(terms.tally(0, [a[lanes], b[lanes]], output[lanes]))
    assert all(map(np.array_equal, whole.columns, pieces.rules["ulp:0"].cells.columns))
    assert whole.counts.sum() == a.size > 10 * whole.buckets.size


def test_the_map_has_a_across_and_b_up():
    need_module("matplotlib")
    a, b = inputs = operands(F32, 2)
    output = np.where((a < 0) & (b > 0), np.float32(7), rounded(OPS["fmin"], inputs))
    report = checked("fmin", inputs, output, F32)
    cells = decode(report.cells["ulp:4"], F32)
    size = cells.places.max() + 1
    rows, columns = np.nonzero(_shares(cells, 0, 1, size) > 0)
    assert rows.min() > size / 2 > columns.max()
    assert failure_map(report).startswith(b"\x89PNG")
    assert '<img alt="Map of failures"' in render_report(report, "html")


def test_blocks_before_the_first_failure_are_counted_too():
    a, b = inputs = operands(F16, 2, 2 * BLOCK + 50)
    output, late = rounded(OPS["fmax"], inputs), np.arange(a.size) >= 2 * BLOCK
    output[late & (a > 0) & (b > 0)] = -1
    report = checked("fmax", inputs, output, F16)
    assert report.failed and report.cells["ulp:4"].counts.sum() == a.size
