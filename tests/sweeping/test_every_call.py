"""Sweeps of several operands, parameters, formulas and output types."""

import hashlib
import importlib
import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import OPENCL, need_device
from refimpl import InputError, render_report
from refimpl.arithmetic import widen
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I16, I32
from refimpl.input_ranges import parse_range
from refimpl.judge.patterns import patterns
from refimpl.ops import OPS, Call, get_op
from refimpl.sweeping import coverage as coverage_module
from refimpl.sweeping.coverage import Coverage
from refimpl.sweeping.digests import Digest
from support import ROOT

FIXTURE = ROOT / "tests/fixtures/checkpoint-format-3/done.json"
# What the fixture was made by.
FORMULA = "cap * a / b"
STORED = {"model": "exact", "dtype": "f8e5m2", "out_dtype": "f16", "range": "0:2", "jobs": 1}
STORED |= {"params": {"cap": 3}, "arithmetic": {"subnormals": "flush"}, "rule": "ulp:0"}
STORED |= {"waivers": {"kind": "flushed", "range_b": "1:2", "reason": "known"}}


def chosen(op, fmt, text=None, samples=None, **more):
    call = Call(get_op(op), fmt, **more)
    return Coverage.choose(call, text and parse_range(text, fmt), samples, 0, False)


@pytest.fixture
def small_units(monkeypatch):
    importlib.import_module("refimpl.api.sweep")  # or its modules would keep the patched size
    monkeypatch.setattr(coverage_module, "CHUNK", 1 << 12)


@pytest.mark.parametrize(
    ("covered", "total", "is_exhaustive"),
    [
        (("add", F16), 2**32, True),
        (("swiglu", BF16), 2**32, True),
        (("mul", I16), 2**32, True),
        (("bf16(a / 3) == b", BF16), 2**32, True),
        (("add", F16, "finite"), 63_488**2, False),
        (("add", F16, None, 1000), 1000, False),
        (("less", F16), 2**24, False),
        (("less", F16, None, "all"), 2**32, True),
        (("less", F16, "1:2", "all"), 1025 * 2**16, False),
        (("less", F8E4M3), 2**16, True),
        (("add", I8), 2**16, True),
        (("fma", F8E4M3), 2**24, True),
        (("fma", F16), 2**24, False),
        (("pow", F32), 2**24, False),
        (("pow", F32, "1:1.0001"), 840**2, False),
        (("pow", F64), 2**20, False),
    ],
    ids=str,
)
def test_how_many_inputs_are_taken(covered, total, is_exhaustive):
    coverage = chosen(*covered)
    assert (sum(map(len, coverage.units)), coverage.is_exhaustive) == (total, is_exhaustive)


@pytest.mark.parametrize("fmt", [F32, I32], ids=str)
def test_a_cast_takes_every_input(fmt):
    assert chosen("cast", fmt, output=F16).describe() == f"all 4,294,967,296 {fmt} inputs"


@pytest.mark.parametrize(
    ("op", "fmt", "text"), [("add", I8, "-9:70"), ("fma", F8E5M2, "-1e-4:0.01")]
)
def test_each_combination_in_the_range_comes_once(op, fmt, text, small_units):
    coverage, every = chosen(op, fmt, text), patterns(fmt, 0, 256)
    held = as_uint(every)[parse_range(text, fmt).holds(every)].tolist()
    parts = [np.stack(list(map(as_uint, coverage.operands(unit)))).T for unit in coverage.units]
    assert len(parts) > 1
    wanted = itertools.product(held, repeat=coverage.op.arity)
    assert list(map(tuple, np.concatenate(parts).tolist())) == list(wanted)


def test_a_pairs_number_is_its_two_patterns():
    a, b = chosen("add", F16).operands(range(0xFFFEFFFF, 1 << 32))
    assert (as_uint(a).astype(np.int64) << 16 | as_uint(b)).tolist() == [
        *range(0xFFFEFFFF, 1 << 32)
    ]


@pytest.mark.parametrize(("op", "fmt"), [("pow", F32), ("fma", F16), ("mul", I32)])
def test_samples_keep_every_operand_in_the_range(op, fmt):
    coverage = chosen(op, fmt, "-3:20000", 20_000)
    for x in map(widen, coverage.operands(range(20_000))):
        assert -3 <= x.min() < 0 and 10_000 < x.max() <= 20_000


def test_samples_begin_with_the_hard_inputs_and_go_on_to_cancel():
    a, b = chosen("add", F32, None, 40_000).operands(range(40_000))
    assert ((a[:10_000] == np.inf) & (b[:10_000] == -np.inf)).any()
    assert np.count_nonzero(a[10_000:] == -b[10_000:]) > 500


def sloppy_product(fp, a, b):
    with np.errstate(all="ignore"):
        return np.where((widen(a) < 0) & (widen(b) < 0), a, (widen(a) * widen(b)).astype(a.dtype))


def test_shards_of_every_pair_give_the_report_of_compare(tmp_path, small_units):
    options = {"model": sloppy_product, "dtype": "f8e5m2", "rule": "ulp:0", "jobs": 1}
    paths = [tmp_path / f"{number}.json" for number in (1, 2)]
    for number, path in enumerate(paths, 1):
        refimpl.sweep("mul", shard=(number, 2), checkpoint=path, **options)
    merged = refimpl.merge_sweeps(paths[::-1])
    every = patterns(F8E5M2, 0, 256)
    a, b = np.repeat(every, 256), np.tile(every, 256)
    plain = refimpl.compare("mul", (a, b), sloppy_product(None, a, b), rule=options["rule"])
    assert merged.sweep["exhaustive"] and (merged.rules, merged.histogram) == (
        plain.rules,
        plain.histogram,
    )
    assert "where a and b are both negative" in str(merged)


def test_format_3_merges_resumes_and_is_still_written(tmp_path):
    fresh = refimpl.sweep(FORMULA, checkpoint=tmp_path / "fresh.json", **STORED)
    assert fresh.failed and fresh.waived
    assert render_report(refimpl.merge_sweeps(FIXTURE), "json") == render_report(fresh, "json")
    (tmp_path / "old.json").write_bytes(FIXTURE.read_bytes())
    assert refimpl.sweep(FORMULA, checkpoint=tmp_path / "old.json", resume=True, **STORED) == fresh
    new, old = (json.loads(path.read_text()) for path in (tmp_path / "fresh.json", FIXTURE))
    assert (new["format"], new["settings"]) == (3, old["settings"])


@pytest.mark.parametrize(
    ("op", "change", "words"),
    [
        ("cap * b / a", {}, "formula is"),
        (FORMULA, {"params": {"cap": 4}}, 'params cap is "3", not "4"'),
        (FORMULA, {"out_dtype": "f32"}, 'out_dtype is "f16", not "f32"'),
        (FORMULA, {"waivers": STORED["waivers"] | {"range_b": "1:1.5"}}, "waivers is"),
    ],
)
def test_another_call_neither_resumes_nor_merges(op, change, words, tmp_path):
    first, second = tmp_path / "1.json", tmp_path / "2.json"
    refimpl.sweep(FORMULA, checkpoint=first, shard="1/2", **STORED)
    with pytest.raises(InputError, match=words):
        refimpl.sweep(op, checkpoint=first, shard="1/2", resume=True, **STORED | change)
    refimpl.sweep(op, checkpoint=second, shard="2/2", **STORED | change)
    with pytest.raises(InputError, match=words):
        refimpl.merge_sweeps([second, first])


@pytest.mark.parametrize(
    ("op", "options", "version"),
    [
        ("mish", {"range": "1"}, 1),
        ("less", {"samples": 100}, 1),
        ("tanh", {"range": "1", "waivers": {"range": "1", "reason": "known"}}, 1),
        ("tanh", {"range": "1", "waivers": {"kind": "flushed", "reason": "known"}}, 3),
        ("less", {"samples": "all", "dtype": "f16", "range": "1"}, 3),
        ("elu", {"range": "1"}, 3),
        ("x * x", {"range": "1"}, 3),
    ],
    ids=str,
)
def test_only_a_checkpoint_that_needs_format_3_has_it(op, options, version, tmp_path):
    report = refimpl.sweep(op, model="exact", checkpoint=tmp_path / "c.json", jobs=1, **options)
    stored = (tmp_path / "c.json").read_text()
    assert json.loads(stored)["format"] == version
    assert version == 3 or '"cells"' not in stored
    assert report.passed and refimpl.merge_sweeps(tmp_path / "c.json") == report


def test_a_formula_travels_to_any_worker(small_units):
    options = {"model": "exact", "dtype": "f8e4m3", "params": {"k": 2}}
    alone = refimpl.sweep("silu(a) / b + k", jobs=1, **options)
    assert alone.passed and alone == refimpl.sweep("silu(a) / b + k", jobs=2, **options)
    with ThreadPoolExecutor(2) as executor:
        assert alone == refimpl.sweep("silu(a) / b + k", executor=executor, **options)
    coverage = chosen("cast", F32, output=I8, params={"saturate": True})
    assert pickle.loads(pickle.dumps(coverage)) == coverage


def test_a_wrong_step_between_two_units_is_found(small_units):
    def dips_at_two(fp, x):
        return np.where(x == 2, np.float32(1.5), x)

    for text in ("1.9999:2.0001", "1.9999:2"):
        report = refimpl.sweep("copy", model=dips_at_two, range=text, rule="monotonic", jobs=1)
        assert report.failed == 1 and "falls from copy(1.9999999)" in report.notes[0]


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        ("add", {"samples": "all"}, "1.84e\\+19 pairs of f32 inputs, and a sweep takes at most"),
        ("add", {"samples": "every"}, "a whole number or 'all'"),
        ("add", {"dtype": "f16", "range": "1:2", "digests": True}, "every pair of a 16-bit type"),
        ("tanh", {"range": "1", "rule": "consistent"}, "consistent"),
        ("tanh", {"samples": 99, "rule": "monotonic"}, "never holds them together"),
    ],
    ids=str,
)
def test_what_cannot_be_swept_is_refused(op, options, words):
    with pytest.raises(InputError, match=words):
        refimpl.sweep(op, model="exact", jobs=1, **options)


@pytest.mark.parametrize("fmt", [F16, F8E4M3, I8, F64], ids=str)
def test_a_digest_hashes_the_output_types_bits(fmt):
    noise = np.frombuffer(np.random.default_rng(0).bytes(fmt.size << 17), fmt.uint)
    bits = np.concatenate([np.ones(1 << 17, fmt.uint), noise])
    digest = Digest(fmt)
    digest.update(bits.view(fmt.dtype))
    if fmt.is_float:
        bits[np.isnan(widen(bits.view(fmt.dtype)))] = fmt.nan_bits
    assert digest.text() == hashlib.sha256(bits.tobytes()).hexdigest()[:16]


def test_a_driver_takes_pairs_and_casts():
    device = ["--device", need_device(OPENCL), "--jobs", "1", "--compute", "f32"]
    pairs = cli("sweep", "a / b", "--dtype", "f16", "--range", "1:1.1", "--samples", "all", *device)
    assert "PASS" in pairs.out and "only the 10,609 pairs of f16 inputs in [1, 1.1]" in pairs.out
    options = {"out_dtype": "f16", "range": "65500:65600", "device": OPENCL, "jobs": 1}
    assert refimpl.sweep("cast", **options).passed
    truncated = refimpl.sweep("cast", params={"saturate": True}, expr="x", **options)
    assert "infinity for every x in [65520, 65600]" in str(truncated)


def test_a_users_op_is_not_taken_for_the_built_in_one_of_its_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(OPS, "mish", OPS["mish"])
        refimpl.register_op("mish", abs)
        assert refimpl.sweep("mish", model="exact", range="1", checkpoint=tmp_path / "c.json")
    with pytest.raises(InputError, match="your own mish"):
        refimpl.merge_sweeps(tmp_path / "c.json")
