import pytest

from support import need_module


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, and may compile CUDA."""
    need_module("cuda.bindings")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def few_launches(monkeypatch):
    """The special values alone are tried in the tail."""
    monkeypatch.setattr("refimpl.harness.tails._LAUNCHES", 1)
