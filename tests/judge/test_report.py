import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from refimpl import InputError, compare, diff_pair, evaluate, generate, render_report
from refimpl.bits import as_float, as_uint
from support import ROOT, need_module

WAIVERS = ROOT / "tests/fixtures/waivers-1.toml"


@pytest.fixture(scope="module")
def x():
    return generate("tanh").inputs[0]


def messages(report):
    return [each.message for verdict in report.rules.values() for each in verdict.ranges]


def test_ranges_have_exact_ends_and_honest_counts(x):
    y = evaluate("tanh", x)
    y[x >= 44] = np.nan
    y[np.isnan(x)] = 0
    scattered = (x > 1) & (x < 2) & (as_uint(x) % 2 == 0)
    y[scattered] += 0.01
    report = compare("tanh", x, y)
    found = {each.kind: each for each in report.rules["ulp:4"].ranges}
    assert len(report.rules["ulp:4"].ranges) == 3
    assert as_float(found["unexpected-nan"].first) == x[x >= 44].min()
    assert found["unexpected-nan"].message.startswith("NaN for every x ≥ 44.")
    assert "every NaN input" in found["missing-nan"].message
    low, high = x[scattered].min(), x[scattered].max()
    inaccurate = found["inaccurate"]
    assert as_float([inaccurate.first, inaccurate.last]).tolist() == [low, high]
    assert (inaccurate.count, inaccurate.tested) == (
        scattered.sum(),
        ((x >= low) & (x <= high)).sum(),
    )
    assert report.failed == sum(each.count for each in found.values())


def test_the_report_stays_short_whatever_fails(x):
    noise = as_float(np.random.default_rng(0).integers(0, 1 << 32, x.size, dtype=np.uint32))
    report = compare("tanh", x, noise)
    assert report.failed > 60_000
    assert 10 < len(str(report).splitlines()) < 50
    assert json.loads(render_report(report, "json"), parse_constant=pytest.fail)["passed"] is False


def test_the_order_of_inputs_does_not_change_the_report(x):
    y = np.clip(x, -1, 1)
    order = np.argsort(as_uint(x))
    one, other = compare("tanh", x, y), compare("tanh", x[order], y[order])
    assert (messages(one), one.max_ulp, one.histogram) == (
        messages(other),
        other.max_ulp,
        other.histogram,
    )


def test_an_element_is_checked_or_failed_if_any_rule_says_so():
    x = np.float32([1, 10, np.inf])
    y = evaluate("sin", x)
    y[1] = 0
    report = compare("sin", x, y, rule=["vulkan", "opencl"])
    assert (report.checked, report.failed, report.unjudged) == (3, 1, 0)
    vulkan = report.rules["vulkan"]
    assert (vulkan.passed, vulkan.checked, vulkan.unjudged) == (True, 1, 2)
    assert not report
    nothing = compare("sin", x[1:], y[1:], rule="vulkan")
    assert (nothing.passed, nothing.failed, nothing.max_ulp) == (False, 0, None)
    assert "<failure" in render_report(nothing, "junit")


def test_a_library_tail_is_unjudged_under_bits_and_held_to_two_ulp():
    x = np.linspace(1, 2, 7, dtype=np.float32)
    y = evaluate("exp", x, model="acl-neon")
    as_uint(y)[5] += 1
    report = compare("exp", x, y, model="acl-neon")
    assert report.passed
    assert (report.rules["bits"].unjudged, report.rules["ulp:2"].checked) == (3, 3)
    assert "C library" in report.notes[0]
    as_uint(y)[5] += 2
    assert compare("exp", x, y, model="acl-neon").failed == 1


def test_waived_failures_are_counted_and_a_stale_waiver_is_flagged():
    report = compare("tanh", [np.inf, 0], [0.99999994, 0], rule="opencl", waivers=WAIVERS)
    assert (report.passed, report.failed, report.waived, report.checked) == (True, 0, 1, 2)
    text = render_report(report)
    assert "1 failures in inf on *: tanh stops one step short" in text
    assert "in 0xff800000:0xff800000 matches no failure" in text
    assert compare("tanh", [np.inf, 5], [0.5, 0.5], waivers=WAIVERS).failed == 1
    assert compare("exp", [np.inf], [0.5], waivers=WAIVERS).failed == 1
    assert compare("tanh", [1.0], [0.5], waivers=WAIVERS).failed == 1  # waived on one device only


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 3", "format 3"),
        ("format = 1", "", "must start with"),
        ('range = "inf"', 'range = "2:1"', "waiver 1: the range '2:1' is empty"),
        ('range = "inf"', "range = 5", "text in quotes"),
        ('range = "inf"', "", "lacks range"),
        ("reason =", "raeson =", "Did you mean 'reason'"),
        ('op = "tanh"', 'op = "tnah"', "Did you mean 'tanh'"),
        ("[[waiver]]", "[[waiver", "line"),
    ],
)
def test_bad_waivers_are_refused(tmp_path: Path, old, new, message):
    path = tmp_path / "waivers.toml"
    path.write_text(WAIVERS.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        compare("tanh", [1.0], [1.0], waivers=path)


def test_two_dumps_separate_noise_from_disagreement():
    x = np.linspace(1, 2, 10, dtype=np.float32)
    first, second = evaluate("exp", x), evaluate("exp", x)
    as_uint(second)[:3] += 2
    assert diff_pair("exp", first, second, inputs=x, rule="opencl").passed
    second[5], first[6], first[7], second[7] = 0, 0, 1, 2
    pair = diff_pair("exp", first, second, inputs=x, rule="opencl")
    kinds = {"identical": 4, "noise": 3, "first_fails": 1, "second_fails": 1, "both_fail": 1}
    assert pair.counts == {**kinds, "unjudged": 0}
    assert (pair.passed, pair.disagreements, pair.largest_noise) == (False, 3, 2)
    assert [each.index for each in pair.examples] == [6, 5, 7]
    assert json.loads(render_report(pair, "json"))["differences"]["noise"] == 3
    assert "only the second fails" in render_report(pair)


def test_text_from_users_stays_text(tmp_path):
    need_module("matplotlib")
    path = tmp_path / "waivers.toml"
    hostile = r"<script>alert(1)</script> & ]]> \u001b[31m"
    path.write_text(WAIVERS.read_text().replace("tanh stops one step short", hostile))
    report = compare("tanh", [np.inf, 1], [0.5, 0.5], waivers=path)
    page = render_report(report, "html")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert page.count('src="data:image/png') == page.count("src=") == 2
    root = ElementTree.fromstring(render_report(report, "junit"))
    assert (root.get("tests"), root.get("failures")) == ("1", "1")
    assert r"<script>alert(1)</script> & ]]> \x1b[31m" in root.find(".//failure").text


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f64"])
def test_a_page_is_drawn_for_every_type(dtype):
    need_module("matplotlib")
    x = generate("exp", dtype=dtype, count=500).inputs[0]
    assert render_report(compare("exp", x, x), "html").count("<img") == 2
    page = render_report(compare("less", (x, x), np.ones(500, bool)), "html")
    assert page.count("<img") == page.count('alt="Map of failures"') == 1
