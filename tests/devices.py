"""The real drivers that tests run on. A test that lacks one skips, or in CI fails."""

import functools
import os
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from refimpl.errors import DeviceError
from refimpl.formats import format_of
from refimpl.harness import Job, open_device
from refimpl.harness.interfaces import CALL_FLAGS, get_interface
from refimpl.layout import Layout
from refimpl.ops import Call, get_op
from support import missing, need_programs

POCL = "opencl:portable"
RUSTICL = "opencl:rusticl"
LAVAPIPE = "vulkan:llvmpipe"

# For tests that any driver of an API should pass; set these to try a GPU.
OPENCL = os.environ.get("REFIMPL_TEST_OPENCL", POCL)
VULKAN = os.environ.get("REFIMPL_TEST_VULKAN", LAVAPIPE)


@functools.cache
def _opened(name):
    try:
        return open_device(name)
    except DeviceError as error:
        if error.kind != "missing":
            raise
        return str(error)


def get_device(name):
    """The open device, which all tests share."""
    if name.startswith("vulkan"):
        need_programs("glslangValidator")
    if name == "c":
        need_programs("cc")
    device = _opened(name)
    return missing(device) if isinstance(device, str) else device


def get_gpu():
    """The open cuda device. No CI has one, so without it a test always skips."""
    device = _opened("cuda")
    return pytest.skip(device) if isinstance(device, str) else device


def need_device(name):
    """The same name, for `--device`, once the device is known to be there."""
    get_device(name)
    return name


@contextmanager
def validated(monkeypatch, capsys):
    """A Vulkan device under Khronos' validation layer, which must have nothing to say."""
    need_device(VULKAN)
    folders = os.environ.get("XDG_DATA_DIRS", "/usr/local/share:/usr/share").split(":")
    layer = "vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
    if not any(Path(folder, layer).exists() for folder in folders):
        missing("the Khronos validation layer is not installed")
    for name, value in {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        "VK_LOADER_DEBUG": "layer",
        "REFIMPL_DRIVER_LOG": "1",
    }.items():
        monkeypatch.setenv(name, value)
    with closing(open_device(VULKAN)) as device:
        yield device
    log = capsys.readouterr().err
    assert 'Insert instance layer "VK_LAYER_KHRONOS_validation"' in log
    assert not [x for x in log.splitlines() if "Validation Error" in x or "Validation Warning" in x]


def run_on(name, op, *inputs, layout=None, interface="default", **options):
    """The `Outcome` of one `Job` on whole 1-D buffers."""
    compute, output = options.pop("compute", None), options.pop("output", None)
    call = Call(get_op(op), format_of(inputs[0]), compute, output, options.pop("params", {}))
    flags = {flag: options.pop(flag) for flag in CALL_FLAGS if flag in options}
    job = Job(call=call, interface=get_interface(interface).overridden(flags), **options)
    with closing(get_device(name).build(job)) as program:
        return program.run(inputs, layout or Layout([inputs[0].size]))
