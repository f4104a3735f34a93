"""Drivers that fail in ways that the ones here do not, by way of bindings that are wrapped."""

import textwrap
from contextlib import closing

import pytest

import refimpl
from commandline import cli
from devices import LAVAPIPE, POCL, RUSTICL, need_device
from kernels import opencl
from refimpl.errors import DeviceError
from refimpl.harness import open_device


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Has new workers run some code on the bindings, as `real`, when they import them."""

    def wrap(module, code):
        for name in (POCL, RUSTICL) if module == "pyopencl" else (LAVAPIPE,):
            need_device(name)
        head = f"import sys\nsys.path.remove({str(tmp_path)!r})\ndel sys.modules[{module!r}]\n"
        text = f"{head}import {module} as real\n{textwrap.dedent(code)}"
        (tmp_path / f"{module}.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    return wrap


# As the PoCL wheel fails on a CPU that its compiler does not know.
POCL_CANNOT_BUILD = """
    Program = real._cl._Program
    def refusing(context, source):
        if context.devices[0].platform.name.startswith("Portable"):
            source = "#error unknown target CPU 'generic'"
        return Program(context, source)
    real._cl._Program = refusing
"""
POCL_CRASHES = POCL_CANNOT_BUILD.replace('source = "#', '__import__("os").abort() # "')
POCL_FAILS_A_QUERY = """
    extensions = real.Device.extensions
    def failing(device):
        if device.platform.name.startswith("Portable"):
            device.get_info(0)
        return extensions.fget(device)
    real.Device.extensions = property(failing)
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (POCL_CANNOT_BUILD, "older than this CPU. Install another driver"),
        (POCL_CRASHES, "crashed"),
        (POCL_FAILS_A_QUERY, "fails a query"),
    ],
    ids=["build", "crash", "query"],
)
def test_an_unusable_device_is_listed_and_passed_over(wrap, code, reason):
    wrap("pyopencl", code)
    listing = cli("list", "devices", "--json").json
    assert [each["platform"] for each in listing["devices"] if each["api"] == "opencl"] == [
        "rusticl"
    ]
    assert reason in listing["unusable"][0]["reason"]
    with closing(open_device("opencl")) as device:
        assert device.info.platform == "rusticl"
    with pytest.raises(DeviceError, match=f"(?s)is unusable: .*{reason}") as error:
        open_device(POCL)
    assert error.value.kind == "missing"


def test_devices_leaves_out_the_unusable(wrap):
    wrap("pyopencl", POCL_CANNOT_BUILD)
    assert [name.split()[0] for name in refimpl.devices()] == ["opencl:llvmpipe", "vulkan:llvmpipe"]


def test_a_lost_device_costs_one_op(wrap, tmp_path):
    wrap(
        "vulkan",
        f"""
        import pathlib
        mark, submit = pathlib.Path({str(tmp_path / "lost")!r}), real.vkQueueSubmit
        def lost(*arguments):
            raise real.VkErrorDeviceLost()
        if not mark.exists():
            mark.touch()
            real.vkQueueSubmit = lost
        """,
    )
    summary = refimpl.run_many(["abs", "neg", "floor"], device=LAVAPIPE, count=100)
    assert list(summary.errors) == ["abs"]
    assert [report.passed for report in summary.reports] == [True, True]


REFUSED_IMPORT = """
    allocate = real.vkAllocateMemory
    def refusing(device, info, allocator):
        if info.pNext != real.ffi.NULL:
            raise real.exception_codes.get(-1000072003, KeyError(-1000072003))
        return allocate(device, info, allocator)
    real.vkAllocateMemory = refusing
"""
COARSE_IMPORT = """
    query, allocate = real.vkGetPhysicalDeviceProperties2, real.vkAllocateMemory
    def coarse(device, properties):
        query(device, properties)
        found = real.ffi.cast("VkPhysicalDeviceExternalMemoryHostPropertiesEXT *", properties.pNext)
        if found.sType == real.VkPhysicalDeviceExternalMemoryHostPropertiesEXT().sType:
            found.minImportedHostPointerAlignment = 1 << 21
    def checking(device, info, allocator):
        assert info.pNext == real.ffi.NULL, "a misaligned import"
        return allocate(device, info, allocator)
    real.vkGetPhysicalDeviceProperties2, real.vkAllocateMemory = coarse, checking
"""


@pytest.mark.parametrize("feed", ["host", "device"])
@pytest.mark.parametrize("code", [REFUSED_IMPORT, COARSE_IMPORT], ids=["refused", "alignment"])
def test_memory_that_cannot_be_imported_is_copied(wrap, monkeypatch, code, feed):
    wrap("vulkan", code)
    monkeypatch.setenv("REFIMPL_FEED", feed)
    assert refimpl.sweep("neg", device=LAVAPIPE, range="1:1.01", jobs=1).passed


SMALL_CONSTANT_MEMORY = """
    real.Device.max_constant_buffer_size = 1 << 16
    set_arg = real.Kernel.set_arg
    def checking(kernel, index, value):
        assert index or value.size <= 1 << 16, "over the limit of __constant memory"
        set_arg(kernel, index, value)
    real.Kernel.set_arg = checking
"""


def test_a_constant_input_stays_within_64_kib(wrap, check, write):
    wrap("pyopencl", SMALL_CONSTANT_MEMORY)
    source = opencl("if (i < n) out[i] = -in[i];", ", int n").replace("__global", "__constant", 1)
    assert check(source, device=POCL).passed
    kernel = write("k.cl", source)
    assert refimpl.sweep("neg", device=POCL, kernel=kernel, range="1:1.01", jobs=1).passed
