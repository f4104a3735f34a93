"""`--no-shortcuts` sends every output to the full judge, and its checkpoints say so."""

import json

import pytest

import refimpl
from commandline import cli
from refimpl.errors import InputError
from refimpl.judge import Terms
from refimpl.render import render_report
from support import ROOT

FIXTURE = ROOT / "tests/fixtures/checkpoint-format-4/done.json"
# What the fixture was made by.
STORED = {"model": "libclc", "range": "0.99:1.01", "rule": "ulp:0.75", "jobs": 1}


@pytest.fixture
def assessed(monkeypatch):
    """The sizes of the blocks that the full judge takes."""
    sizes, assess = [], Terms.assess

    def counting(terms, block, *arguments, **keywords):
        sizes.append(block.output.size)
        return assess(terms, block, *arguments, **keywords)

    monkeypatch.setattr(Terms, "assess", counting)
    return sizes


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("tanh", STORED),
        ("tanh", STORED | {"range": "100:101"}),
        ("x * tanh(softplus(x))", {"model": "exact", "range": "1:1.02", "jobs": 1}),
        ("cast", {"model": "exact", "out_dtype": "f16", "range": "1:1.02", "jobs": 1}),
    ],
)
def test_every_output_is_judged_in_full_and_the_report_is_the_same(op, options, assessed):
    quick = refimpl.sweep(op, **options)
    assert sum(assessed) < quick.sweep["inputs"] / 10
    assessed.clear()
    plain = refimpl.sweep(op, no_shortcuts=True, **options)
    assert sum(assessed) >= plain.sweep["inputs"]
    assert render_report(plain, "json") == render_report(quick, "json")


def test_format_4_merges_resumes_and_is_still_written(tmp_path):
    new, old = tmp_path / "new.json", tmp_path / "old.json"
    flags = [f"--{name}={value}" for name, value in STORED.items()]
    assert cli("sweep", "tanh", *flags, "--no-shortcuts", "--checkpoint", new).code == 1
    written, stored = (json.loads(path.read_text()) for path in (new, FIXTURE))
    assert (written["format"], written["settings"]) == (4, stored["settings"])

    old.write_bytes(FIXTURE.read_bytes())
    resumed = refimpl.sweep("tanh", no_shortcuts=True, checkpoint=old, resume=True, **STORED)
    fresh = refimpl.sweep("tanh", **STORED)
    for report in (resumed, refimpl.merge_sweeps(FIXTURE)):
        assert report.failed == fresh.failed > 0
        assert report.max_ulp == pytest.approx(fresh.max_ulp)


def test_work_that_took_shortcuts_is_neither_continued_nor_merged(tmp_path):
    first, second = tmp_path / "1.json", tmp_path / "2.json"
    refimpl.sweep("tanh", checkpoint=first, shard="1/2", **STORED)
    with pytest.raises(InputError, match="no_shortcuts is"):
        refimpl.sweep(
            "tanh", no_shortcuts=True, checkpoint=first, shard="1/2", resume=True, **STORED
        )
    refimpl.sweep("tanh", no_shortcuts=True, checkpoint=second, shard="2/2", **STORED)
    with pytest.raises(InputError, match="no_shortcuts is"):
        refimpl.merge_sweeps([second, first])


def test_it_is_true_or_false():
    with pytest.raises(InputError, match="no_shortcuts"):
        refimpl.sweep("tanh", no_shortcuts="no", **STORED)
