"""Keyword arguments are parsed once, at the door."""

import numpy as np
import pytest

import refimpl
from devices import need_device
from refimpl import InputError
from refimpl.api.choices import Choices
from refimpl.api.options import RunOptions
from refimpl.judge import waivers
from support import ROOT

X = np.float32([0.25, 0.5, 1])
ALL = sorted(RunOptions.__annotations__)


def test_every_option_has_a_field_and_every_field_an_option():
    records = Choices.__annotations__.values()
    assert {name for record in records for name in record.__annotations__} == set(ALL)


def test_none_means_not_given():
    plain = refimpl.generate("neg", count=50)
    names = set(ALL) - {"count", "rule", "allow_flush", "strict_nan", "waivers"}
    same = refimpl.generate("neg", count=50, **dict.fromkeys(names))
    assert same.expected.tobytes() == plain.expected.tobytes()
    with pytest.raises(InputError, match="unknown argument 'count'"):
        refimpl.compare("neg", X, -X, count=None)


def test_inputs_that_are_none_are_not_the_default_ones():
    vectors = refimpl.generate("neg")
    with pytest.raises(InputError, match="the input"):
        refimpl.compare("neg", None, vectors.expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"expr": 1}, "expr must be a string, not 1"),
        ({"kernel": 1}, "kernel must be a path"),
        ({"waivers": [5]}, "waivers must be a path"),
        ({"waivers": "absent.toml"}, "cannot read absent.toml"),
        ({"width": "4"}, "width must be a whole number"),
        ({"spec": [1]}, "spec must be a mapping"),
        ({"defines": ["A", 1]}, "each of defines must be a string, not 1"),
        ({"includes": ["a\0"]}, "includes cannot hold a NUL"),
        ({"build_options": "'"}, "cannot read the build options"),
        ({"strict_nan": "false"}, "strict_nan must be True or False"),
        ({"layout": (3,)}, "layout must be a Layout"),
        ({"rule": []}, "list of rules is empty"),
        ({"rule": "opencll"}, "Did you mean 'opencl'"),
        ({"arithmetic": {"fused": True}}, "must be an Arithmetic"),
        ({"inputs": X, "seed": 0}, "seed chooses among the default inputs"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_before_the_device_is_looked_for(options, words):
    for call in (lambda **more: refimpl.run("neg", **more), refimpl.run_many):
        with pytest.raises(InputError, match=words):
            call(device="no such device", **options)


def test_waivers_are_read_once(monkeypatch):
    read, load = [], waivers.load_waivers
    monkeypatch.setattr(waivers, "load_waivers", lambda path: read.append(path) or load(path))
    options = {"kernel": ROOT / "examples/tanh.c", "count": 100, "explain": True}
    path = ROOT / "tests/fixtures/waivers-1.toml"
    summary = refimpl.run_many(["tanh", "sin"], device=need_device("c"), waivers=path, **options)
    assert len(summary.reports) == 2 and read == [path]
