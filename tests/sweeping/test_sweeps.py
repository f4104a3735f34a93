"""What a sweep reports, on models and on every kind of device."""

import json
import os
import pty
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import OPENCL, POCL, VULKAN, need_device
from refimpl.formats import get_format
from refimpl.judge.patterns import patterns
from support import ROOT, need_programs


def failing_inputs(report):
    (verdict,) = report.rules.values()
    return [(each.first, each.last, each.count) for each in verdict.ranges]


def clumsy_tanh(fp, x):
    grown = np.exp(2 * x.astype(np.float64)).astype(x.dtype)
    return fp.div(fp.sub(grown, 1.0), fp.add(grown, 1.0))


@pytest.mark.parametrize(
    ("dtype", "start", "stop"),
    [("f16", 0, 1 << 16), ("bf16", 0, 1 << 16), ("f32", 0x42300000, 0x42330000)],
)
def test_the_report_is_that_of_compare(dtype, start, stop):
    fmt, rules = get_format(dtype), ["ulp:2", "ulp:1,abs:1e-3"]
    x = patterns(fmt, start, stop)
    plain = refimpl.compare("tanh", x, refimpl.evaluate("tanh", x, model=clumsy_tanh), rule=rules)
    text = f"{start:#0{2 + 2 * fmt.size}x}:{stop - 1:#x}"
    swept = refimpl.sweep("tanh", model=clumsy_tanh, dtype=dtype, range=text, rule=rules)
    assert swept.failed and swept.sweep["exhaustive"] == (fmt.size == 2)
    for name in ("checked", "failed", "max_ulp", "histogram", "binades"):
        assert getattr(swept, name) == getattr(plain, name)
    for name, verdict in plain.rules.items():
        worst = tuple(replace(case, index=start + case.index) for case in verdict.worst)
        assert swept.rules[name] == replace(verdict, worst=worst)


@pytest.mark.parametrize(
    ("op", "bits", "fused", "unfused_bits", "unfused"),
    [
        ("tanh", 0x41051593, 2.000, 0x41051593, 2.000),
        ("exp", 0xC2171ADB, 0.910, 0xC2171ADB, 0.910),
        ("log", 0x3F8782AF, 1.291, 0x3F8E8116, 1.298),
        ("sin", 0x4A04F83D, 2.478, 0x4A80CCA2, 2.410),
        ("cos", 0x49899C66, 2.374, 0x49899C66, 2.374),
        ("tan", 0x4AB66E20, 3.471, 0x4AB40E92, 3.563),
        ("asin", 0x3F01C8DF, 0.852, 0x3F0042C1, 0.858),
        ("acos", 0xBF0354E2, 1.257, 0xBF0101FE, 1.256),
        ("atan", 0x3F329EC3, 1.216, 0x3F329EC3, 1.216),
    ],
)
def test_libclcs_worst_errors(op, bits, fused, unfused_bits, unfused):
    for mad, place, error in (("fused", bits, fused), ("unfused", unfused_bits, unfused)):
        around = f"{place - 50_000:#x}:{place + 50_000:#x}"
        report = refimpl.sweep(op, model="libclc", arithmetic={"mad": mad}, range=around, jobs=1)
        assert (round(report.max_ulp, 3), report.max_ulp_at.inputs) == (error, (place,))


@pytest.mark.parametrize("block", [0x00, 0x50, 0x7F])
def test_digests_are_those_of_real_libclc(block):
    table = json.loads((ROOT / "tests/data/libclc-f32-digests.json").read_text())
    whole = f"0x{block:02x}000000:0x{block:02x}ffffff"
    ending = cli("sweep", "tanh", "--model", "libclc", "--range", whole, "--digests", "--json")
    assert ending.json["digests"] == [table["tanh"]["fused"][block]]
    assert ending.json["sweep"]["blocks"] == [block]


@pytest.mark.parametrize(
    ("op", "around", "error", "place"),
    [("tanh", "0.89:0.9", 1.18, "0x1.ca742ap-1"), ("exp", "-5.9:-5.8", 0.95, "-0x1.762532p+2")],
)
def test_pocls_worst_errors_are_the_conformance_suites(op, around, error, place):
    ending = cli("sweep", op, "--device", need_device(POCL), "--range", around, "--json")
    data = ending.json
    assert (ending.code, list(data["rules"])) == (0, ["opencl"])
    assert (round(data["max_ulp"], 2), data["max_ulp_at"]["inputs"][0]["hex"]) == (error, place)


@pytest.mark.parametrize(
    ("wrong", "jobs"), [(0x00412345, 1), (0xD0C00000, 2), (0x7FC12345, 1), (0xFFFFFFFF, 1)]
)
def test_a_kernel_that_is_wrong_for_one_input(wrong, jobs):
    around = f"{wrong - 100_000:#010x}:{min(wrong + 17_000_000 * (jobs - 1), 2**32 - 1):#010x}"
    expr = f"as_uint(x) == {wrong:#x}u ? 0.5f : isnan(x) || fabs(x) < 1e-9f ? x : sign(x)"
    report = refimpl.sweep("tanh", device=need_device(POCL), expr=expr, range=around, jobs=jobs)
    assert not report.passed and failing_inputs(report) == [(wrong, wrong, 1)]


def test_failing_ranges_have_exact_ends():
    kernel = ROOT / "examples/naive_tanh.cl"
    report = refimpl.sweep("tanh", device=need_device(OPENCL), kernel=kernel, range="44:256")
    ((first, last, count),) = failing_inputs(report)
    assert 0x42317210 < first < 0x42317220  # ln(2^128) / 2
    assert (last, count) == (0x43800000, last - first + 1)


def test_vulkan_with_a_formula_for_a_bound():
    report = refimpl.sweep("sqrt", device=need_device(VULKAN), range="1:2", jobs=1)
    assert report.passed and list(report.rules) == ["vulkan"] and report.checked == 2**23 + 1


def test_a_device_is_held_to_a_named_models_bits():
    options = {"device": need_device(POCL), "expr": "x * x", "range": "1:1.01"}
    assert refimpl.sweep("square", model="libclc", **options).rules["bits"].passed
    report = refimpl.sweep("square", model=lambda fp, x: fp.add(x, x), **options)
    assert report.rules["bits"].failed == report.checked and report.max_ulp <= 0.5


def test_the_interpreter_takes_every_f16():
    need_programs("clang-15", "llvm-spirv-15")
    report = refimpl.sweep("square", device="interp", dtype="f16")
    assert report.passed and report.checked == 1 << 16 and report.sweep["exhaustive"]


def c_kernel(folder, body):
    path = folder / "kernel.c"
    path.write_text(f"void k(const float *in, float *out, int n) {{ {body} }}")
    return {"device": need_device("c"), "kernel": path, "entry": "k"}


def test_c_kernels_run_in_the_workers(tmp_path):
    options = c_kernel(tmp_path, "for (int i = 0; i < n; i++) out[i] = in[i] == 2 ? 1 : -in[i];")
    report = refimpl.sweep("neg", range="1.999:2.001", jobs=2, **options)
    assert failing_inputs(report) == [(0x40000000, 0x40000000, 1)]


def test_an_output_that_is_never_written_fails_even_among_nans(tmp_path):
    options = c_kernel(tmp_path, "for (int i = 0; i < n; i++) if (i != 77) out[i] = in[i];")
    report = refimpl.sweep("tanh", range="0x7fc00000:0x7fc0ffff", **options)
    (only,) = report.rules["ulp:4"].ranges
    assert (only.kind, only.first, report.failed) == ("never-written", 0x7FC00000 + 77, 1)


def test_a_write_outside_the_buffer_fails_the_sweep(tmp_path):
    options = c_kernel(tmp_path, "for (int i = -1; i < n; i++) out[i] = -in[i < 0 ? 0 : i];")
    report = refimpl.sweep("neg", range="1.999:2.001", jobs=1, **options)
    assert not report.passed and not report.failed
    # One for each of the two units, and one for the short launch that tries a tail.
    assert [(fault.kind, fault.count) for fault in report.faults] == [("wrote-outside", 3)]


def test_a_crash_is_an_error_that_says_how_far_it_got(tmp_path):
    body = "for (int i = 0; i < n; i++) { if (in[i] > 2) __builtin_trap(); out[i] = -in[i]; }"
    with pytest.raises(refimpl.DeviceError, match=r"(?s)crashed.*after 8,389 of 12,584 inputs"):
        refimpl.sweep("neg", range="1.999:2.001", jobs=1, **c_kernel(tmp_path, body))


def test_f64_and_comparisons_say_that_they_sampled():
    report = refimpl.sweep("tanh", model="libclc", dtype="f64", samples=3000)
    assert report.passed and report.checked == 3000
    assert report.sweep["sampled"] and not report.sweep["exhaustive"]
    ending = cli(
        "sweep", "less", "--device", need_device(POCL), "--expr", "a <= b", "--samples", 9000
    )
    assert ending.code == 1 and "sampled, not exhaustive: 9,000" in ending.out


def test_a_range_smaller_than_the_sample_is_taken_whole():
    report = refimpl.sweep("exp", model="exact", dtype="f64", range=(1.0, 1 + 2.0**-46))
    assert report.checked == 65 and not report.sweep["sampled"]


def test_integers():
    assert refimpl.sweep("neg", model="acl-neon", dtype="i32", range=(-500, 500)).checked == 1001


def test_nothing_judged_is_no_pass():
    report = refimpl.sweep("tanh", model="exact", range="1e10:1.001e10", rule="vulkan")
    assert not report.passed and report.unjudged and not report.checked


def test_waivers_apply(tmp_path):
    waivers = tmp_path / "waivers.toml"
    entry = 'op = "exp"\ndevice = "*"\nrange = "-104:-87"\nreason = "flushes"'
    waivers.write_text(f"format = 1\n[[waiver]]\n{entry}")
    options = {"model": "libclc", "range": "-87.5:-87.25"}
    waived = refimpl.sweep("exp", waivers=waivers, **options)
    assert waived.passed and waived.waived == refimpl.sweep("exp", **options).failed > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("tanh", "name a --device, or a --model"),
        ("tanh --model libclc --expr x", "expr needs a --device"),
        ("tanh --model libclc --range 2:1", "is empty"),
        ("tanh --model libclc --range 1:2 --digests", "try --range 0x3f000000:0x40ffffff"),
        ("tanh --model libclc --dtype f64 --digests", "every f32 input"),
        ("tanh --model libclc --shard 0/2", "I from 1 to N"),
        ("tanh --model libclc --shard 1/2", "needs --checkpoint FILE"),
        ("tanh --model libclc --samples 0", "samples must be"),
        ("tanh --model libclc --jobs 0", "jobs must be"),
        ("tanh --model libclc --jobs 1 --scheduler x", "just one of"),
        ("tanh --model libclc --range 1:1 --resume", "has no checkpoint"),
        ("erf --model libclc", "has no erf"),
        ("gelu --model exact --range 1:1 --rule opencl", "no bound for gelu"),
    ],
)
def test_refusals(arguments, words):
    ending = cli("sweep", *arguments.split(), "--json")
    assert ending.code == 2 and words in ending.json["error"]["message"]


def test_progress_goes_to_a_terminal_only():
    arguments = ["sweep", "tanh", "--model", "libclc", "--range", "1e10:4e10", "-j1", "--json"]
    assert cli(*arguments).err == ""
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-m", "refimpl_cli", *arguments],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        check=True,
    )
    shown = os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert "M/s" in shown and "left" in shown and json.loads(done.stdout)["passed"]
