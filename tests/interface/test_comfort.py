"""What `help()` and a notebook show."""

import inspect
import pydoc
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import refimpl
from commandline import cli
from kernels import glsl
from refimpl.harness.interfaces import STORED
from refimpl.testing import assert_golden
from support import ROOT, need_programs

HOSTILE = "<img src=x onerror=f()>&amp;"
PUBLIC = [getattr(refimpl, name) for name in refimpl.__all__]


@pytest.mark.parametrize(
    "function", [*filter(inspect.isfunction, PUBLIC), assert_golden], ids=lambda f: f.__name__
)
def test_help_names_every_keyword(function):
    parameters = inspect.signature(function).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    text = pydoc.plain(pydoc.render_doc(function))
    for name, each in parameters.items():
        assert each.annotation is not each.empty or re.search(rf"(?m)^ +{name} +\S", text), name


def test_a_signature_has_just_the_keywords_that_are_taken():
    x = np.float32([1])
    keywords = dict.fromkeys(list(inspect.signature(refimpl.compare).parameters)[3:])
    assert {"rule", "dtype", "layout"} <= keywords.keys()
    assert refimpl.compare("neg", x, -x, **keywords).passed
    assert "count" not in keywords
    assert {"kernel", "args", "only"} <= inspect.signature(refimpl.run).parameters.keys()


class Cell(HTMLParser):
    """The tags and the text of what a notebook is given."""

    def __init__(self, thing):
        super().__init__()
        self.tags, self.text, self.unclosed = set(), "", []
        self.feed(thing._repr_html_())
        assert self.unclosed == []

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.unclosed.append(tag)

    def handle_endtag(self, tag):
        assert self.unclosed.pop() == tag

    def handle_data(self, data):
        if self.unclosed[-1] == "style":  # which must leave other cells alone
            selectors = ",".join(re.findall(r"([^{}]+)\{", data)).split(",")
            assert all(each.strip().startswith(".refimpl") for each in selectors)
        else:
            self.text += data


def test_reports_display_with_users_text_as_text():
    x, waiver = np.float32([1, 2]), {"range": "1", "reason": HOSTILE}
    report = refimpl.compare("neg", x, x, waivers=waiver)
    pair = refimpl.diff_pair("neg", x, -x, inputs=x, waivers=waiver)
    for result in (report, pair):
        cell = Cell(result)
        assert "img" not in cell.tags
        assert HOSTILE in cell.text
        assert "0xc0000000" in cell.text  # the -2 that was wanted
    assert "details" in Cell(pair).tags
    assert repr([report]).startswith("[<Report FAIL neg f32: 2 checked, 1 failed")
    assert "\n" not in repr([report, pair])


def test_a_trace_and_a_suite_display(tmp_path):
    need_programs("glslangValidator")
    kernel, suite = tmp_path / "k.comp", tmp_path / "s.toml"
    kernel.write_text(glsl(f"y[i] = x[i] * x[i]; /* {HOSTILE} */"))
    cell = Cell(refimpl.trace(kernel, 1e30))
    assert "first overflow" in cell.text
    suite.write_text(f'format = 1\n[[check]]\nname = "{HOSTILE}"\nop = "x * x"\nkernel = "k.comp"')
    table = Cell(refimpl.run(suite, device="interp", count=9))
    assert "1 of 1 checks passed" in table.text
    for each in (cell, table):
        assert "img" not in each.tags
        assert HOSTILE in each.text


def test_a_report_shows_the_call_that_was_worked_out():
    need_programs("glslangValidator")
    options = {"device": "interp", "kernel": ROOT / "examples/relu.comp", "count": 9}
    report = refimpl.run("relu", **options)
    call = report.conditions.device.call
    assert call.startswith("--bind 'out, x'")
    assert f"\n  call    {call}\n" in str(report)
    assert f"call{call}" in Cell(report).text
    several = refimpl.run_many(["relu", "abs"], **options)
    assert f"\nCalled with\n  - abs f32: {call}\n" in f"{several}\n"
    assert f'name="call" value="{call}"' in refimpl.render_report(report, "junit")


def test_list_gives_each_stored_interface_a_summary():
    entries = cli("list", "interfaces", "--json").json["interfaces"]
    assert [each["name"] for each in entries if each["summary"]] == list(STORED)
    assert re.search(r"(?m)^  ggml +ggml's ", cli("list", "interfaces").out)
