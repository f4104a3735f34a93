import pytest

import refimpl
from devices import need_device
from kernels import home_of


@pytest.fixture
def write(tmp_path):
    """Puts text in a new file and returns its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def check(write, shared_devices):
    """`refimpl.run` on a kernel's source, on the device that its language goes with."""

    def check(source, op="neg", **options):
        device, name = home_of(source)
        device = need_device(options.pop("device", device))
        return refimpl.run(op, device=device, kernel=write(name, source), **options)

    return check
