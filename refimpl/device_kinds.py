"""The kinds of device. This module is light, so every layer and `--help` can read it."""

from typing import NamedTuple

from refimpl.errors import InputError, unknown


class DeviceKind(NamedTuple):
    """What is known of a kind without loading it."""

    name: str  # the API of `--device API[:TEXT]`, of waivers and of stored files
    device: str  # its subclass of `harness.Device`, as MODULE:NAME
    language: str | None = None  # opencl, glsl, cuda or c, if it takes just one
    suffixes: tuple[str, ...] = ()  # of the files that are meant for it
    default_rule: str | None = None  # the specification that it must keep
    backend: str = ""  # its subclass of `Backend`, as MODULE:NAME, if it runs in a worker
    is_driver: bool = False  # installed on the system, parallel by itself and costly to open
    interprets: bool = False  # it computes as `Job.setting` says
    is_library: bool = False  # a Python package, whose kernels are functions of its arrays


_HERE = "refimpl.harness.devices"
_C_TEXT = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
_KINDS = (
    DeviceKind(
        "opencl",
        f"{_HERE}.opencl:OpenCLDevice",
        language="opencl",
        suffixes=(".cl",),
        default_rule="opencl",
        backend=f"{_HERE}.opencl.backend:OpenCLBackend",
        is_driver=True,
    ),
    DeviceKind(
        "vulkan",
        f"{_HERE}.vulkan:VulkanDevice",
        language="glsl",
        suffixes=(".comp", ".glsl", ".spv"),
        default_rule="vulkan",
        backend=f"{_HERE}.vulkan.backend:VulkanBackend",
        is_driver=True,
    ),
    DeviceKind(
        "cuda",
        f"{_HERE}.cuda:CudaDevice",
        language="cuda",
        suffixes=(".cu", ".cuh", ".ptx"),
        default_rule="cuda",
        backend=f"{_HERE}.cuda.backend:CudaBackend",
        is_driver=True,
    ),
    DeviceKind(
        "c",
        f"{_HERE}.c:CDevice",
        language="c",
        suffixes=(*_C_TEXT, ".so", ".dylib"),
        backend=f"{_HERE}.c:CBackend",
    ),
    DeviceKind("interp", f"{_HERE}.interp:InterpDevice", interprets=True),
    DeviceKind("numpy", f"{_HERE}.python.numpy:NumpyDevice", is_library=True),
    DeviceKind("torch", f"{_HERE}.python.torch:TorchDevice", is_library=True),
    DeviceKind("jax", f"{_HERE}.python.jax:JaxDevice", is_library=True),
    DeviceKind("onnxruntime", f"{_HERE}.python.onnxruntime:OnnxRuntimeDevice", is_library=True),
)
DEVICE_KINDS = {kind.name: kind for kind in _KINDS}


def kind_of(device: object) -> DeviceKind:
    """The kind that "API[:TEXT]" names."""
    if not isinstance(device, str):
        raise InputError(f"a device is named by a string such as 'opencl:portable', not {device!r}")
    api = device.partition(":")[0].lower()
    if api in ("cpu", "gpu", "mps", "tpu", "xpu"):
        library = "jax" if api in ("gpu", "tpu") else "torch"
        raise InputError(
            f"unknown device {device!r}. Name what runs the kernel first, as in "
            f"'{library}:{device}'. Choose from: {', '.join(DEVICE_KINDS)}"
        )
    if api not in DEVICE_KINDS:
        raise unknown("device", api, DEVICE_KINDS)
    return DEVICE_KINDS[api]
