import os
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("RUSTICL_ENABLE", "llvmpipe")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def shared_devices(monkeypatch):
    """`refimpl.run` starts a driver for each call, which would cost more than most tests do.

    A driver that is already running does not see a test's folder or environment.
    """
    import refimpl
    from devices import get_device

    class Shared:
        def __init__(self, name):
            self.build = get_device(name).build

        def close(self):
            pass

    monkeypatch.setattr(sys.modules[refimpl.run.__module__], "open_device", Shared)


@pytest.fixture
def on_one_engine():
    """NumPy however long the work; or, if REFIMPL_ENGINE says so, machine code, which must run."""
    from engine_support import engine, lanes_by_engine

    name = os.environ.get("REFIMPL_ENGINE") or "numpy"
    with engine(name), lanes_by_engine() as lanes:
        yield
    if name == "compiled":
        assert lanes["compiled"] or not lanes["numpy"]  # a lone built-in has nothing to compile
    else:
        assert not lanes["compiled"]
