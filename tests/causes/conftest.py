import pytest

from devices import get_device
from refimpl.api import running


@pytest.fixture(autouse=True)
def _shared_devices(monkeypatch):
    """`refimpl.run` starts a driver for each call, which would cost more than the tests do."""

    class Shared:
        def __init__(self, name):
            self.build = get_device(name).build

        def close(self):
            pass

    monkeypatch.setattr(running, "open_device", Shared)
