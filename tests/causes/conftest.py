import sys

import pytest

import refimpl
from devices import POCL, get_device


@pytest.fixture(autouse=True)
def _shared_devices(monkeypatch):
    """`refimpl.run` starts a driver for each call, which would cost more than the tests do."""

    class Shared:
        def __init__(self, name):
            self.build = get_device(name).build

        def close(self):
            pass

    monkeypatch.setattr(sys.modules[refimpl.run.__module__], "open_device", Shared)


@pytest.fixture
def faulty_pocl():
    """A test of a real driver's fault skips by its version, never by what refimpl finds."""
    version = get_device(POCL).info.driver
    if not version.startswith(("3.0", "3.1")):
        pytest.skip(f"the fault is that of PoCL 3.0 and 3.1, and this is {version}")
