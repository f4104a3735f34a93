"""Waivers by kind, parameter and operand, in a file of format 2 and inline."""

import json

import numpy as np
import pytest

from commandline import cli
from refimpl import InputError, compare, render_report
from refimpl.judge.waivers import read_waive
from support import ROOT

F = np.float32
FIRST, SECOND = (ROOT / f"tests/fixtures/waivers-{n}.toml" for n in (1, 2))
CAPPED = "cap * tanh(x / cap)"


def counts(report):
    return report.waived, report.failed


def test_a_formula_is_matched_by_its_meaning_its_parameters_and_the_kind():
    x, y = F([1e4, 1e-40, 1]), F([np.nan, 0, 5])
    assert counts(compare(CAPPED, x, y, params={"cap": "3e1"}, waivers=SECOND)) == (2, 1)
    assert counts(compare(CAPPED, x, y, params={"cap": 50}, waivers=SECOND)) == (0, 3)


def test_every_operand_and_the_output_type_can_limit_a_waiver():
    a, b, y = F([-3, -3, 3]), F([2, 3, 2]), np.full(3, np.nan, np.float16)
    assert counts(compare("pow", (a, b), y, out_dtype="f16", waivers=SECOND)) == (1, 2)
    assert counts(compare("pow", (a, b), y.astype(F), waivers=SECOND)) == (0, 3)
    c, y = F([0, 0, 1]), F([1, np.nan, 1])
    assert counts(compare("fma", (a, b, c), y, waivers=SECOND)) == (1, 2)


def test_a_parameter_is_rounded_as_the_calls_is():
    x, y = np.float16([-1]), np.float16([5])
    for alpha, waived in ((0.01, 1), ("0.010001", 1), (0.2, 0)):
        waiver = {"range": "*", "params": {"alpha": alpha}}
        assert compare("leaky_relu", x, y, waivers=waiver).waived == waived


def test_files_and_mappings_add_up():
    x, y = F([np.inf, 1e-40, 2, 3]), F([0.5, 0, 5, 5])
    waivers = [FIRST, {"kind": "flushed", "reason": "FTZ"}, {"range": (1, 2.5)}, {"range": -7}]
    report = compare("tanh", x, y, waivers=waivers)
    assert counts(report) == (3, 1)
    assert "1 failures at any input on * (kind flushed): FTZ" in str(report)
    assert "The waiver for tanh on * in -7 matches no failure." in report.notes
    listed = json.loads(render_report(report, "json"))["waivers"]
    assert [each["matched"] for each in listed if each["kind"] == "flushed"] == [1]


def test_an_inline_waiver_can_still_name_its_op_device_and_rule():
    for limit in ({"op": "exp"}, {"device": "vulkan"}, {"rule": "ulp:1"}, {"dtype": np.float16}):
        assert compare("tanh", [1.0], [5.0], waivers={"range": "*"} | limit).failed


def test_inline_bit_patterns_are_of_the_runs_type():
    assert compare("exp", np.float16([1]), np.float16([5]), waivers={"range": "0x3c00"}).passed


def test_a_range_that_the_type_lacks_waives_nothing():
    x = np.uint8([0x7F, 0x7E])  # NaN, and the largest value
    options = {"dtype": "f8e4m3", "waivers": {"range": "inf"}}
    assert counts(compare("tanh", x, np.uint8([0, 0]), **options)) == (0, 2)


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("flushed", {"kind": "flushed"}),
        ("-inf:-88", {"range": "-inf:-88"}),
        ("inf flushed,zero-sign", {"range": "inf", "kind": "flushed,zero-sign"}),
        ("nan-bits nan", {"range": "nan", "kind": "nan-bits"}),
        ("range=0, rule=ulp:4,abs:1e-6", {"range": "0", "rule": "ulp:4,abs:1e-6"}),
        ("op=a==b range-b=0", {"op": "a==b", "range_b": "0"}),
        ("* params.lo=0 params.hi=6", {"range": "*", "params": {"lo": "0", "hi": "6"}}),
        ("1:2 reason=see bug=7, op=x", {"range": "1:2", "reason": "see bug=7, op=x"}),
    ],
)
def test_the_text_of_waive(text, entry):
    assert read_waive(text) == entry


def test_waive_on_the_command_line(tmp_path):
    x, y = tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(x, F([np.inf, 1e-40, 3]))
    np.save(y, F([0.5, 0, 5]))
    command = ["diff", "--op", "tanh", "--input", str(x), str(y), "--waivers", str(FIRST)]
    assert cli(*command, "--waive", "flushed").code == 1
    assert cli(*command, "--waive", "flushed", "--waive", "3 reason=known").code == 0
    assert cli(*command, "--waive", "flused").code == 2
    assert cli(*command, "--waive", "1 2").code == 2


@pytest.mark.parametrize(
    ("waiver", "message"),
    [
        ({}, "needs a range or a kind"),
        ({"reason": "all"}, "needs a range or a kind"),
        ({"knid": "flushed"}, "Did you mean 'kind'"),
        ({"kind": "flush"}, "Did you mean 'flushed'"),
        ({"kind": "never-written"}, "cannot be waived"),
        ({"kind": []}, "not empty"),
        ({"range": "2:1"}, "is empty"),
        ({"range": "*", "op": "exp", "range_b": "0"}, "range_b, but exp takes x"),
        ({"range": "*", "op": "elu", "params": {"alhpa": 1}}, "Did you mean 'alpha'"),
        ({"range": "*", "op": "elu", "params": {"alpha": "x"}}, "the parameter alpha"),
        ({"range": "*", "params": "alpha"}, "params is a table"),
        ({"range": "*", "out_dtype": "f17"}, "unknown type"),
        (7, "must be a path, a mapping or a list"),
    ],
)
def test_a_bad_inline_waiver_is_refused(waiver, message):
    with pytest.raises(InputError, match=message):
        compare("exp", [0.0], [1.0], waivers=waiver)


def test_a_newer_key_needs_the_newer_format(tmp_path):
    path = tmp_path / "waivers.toml"
    path.write_text(SECOND.read_text().replace("format = 2", "format = 1"))
    with pytest.raises(InputError, match="waiver 1: the key params needs format = 2"):
        compare("exp", [0.0], [1.0], waivers=path)
