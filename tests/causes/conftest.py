import pytest

from devices import POCL, get_device


@pytest.fixture(autouse=True)
def _on_shared_devices(shared_devices):
    pass


@pytest.fixture
def faulty_pocl():
    """A test of a real driver's fault skips by its version, never by what refimpl finds."""
    version = get_device(POCL).info.driver
    if not version.startswith(("3.0", "3.1")):
        pytest.skip(f"the fault is that of PoCL 3.0 and 3.1, and this is {version}")
