"""NVIDIA's driver API, through cuda-bindings, with its status codes as errors."""

import importlib
from functools import cache
from typing import Any

from refimpl.errors import DeviceError

WITHOUT_A_GPU = "With no GPU, --device interp runs .cu and .ptx files as an sm_90 GPU does"

# What a kernel did, by the status with which the GPU stops it.
_STOPS = {
    "ILLEGAL_ADDRESS": "it read or wrote memory that it does not have",
    "MISALIGNED_ADDRESS": "it read or wrote at an address that is not a multiple of the size read "
    "or written, as a float4 needs a multiple of 16",
    "INVALID_ADDRESS_SPACE": "it used a pointer into the wrong kind of memory",
    "ILLEGAL_INSTRUCTION": "it reached a trap, or an instruction that is illegal",
    "LAUNCH_FAILED": "it reached a trap, or made a memory access that is not allowed",
    "ASSERT": "one of its assertions failed",
    "HARDWARE_STACK_ERROR": "its call stack overflowed or was overwritten",
    "INVALID_PC": "it jumped to an address that holds no code",
    "LAUNCH_TIMEOUT": "it ran for longer than a GPU that drives a display allows",
}
_TAKEN = {
    "OUT_OF_MEMORY": "the GPU has too little memory free",
    "DEVICE_UNAVAILABLE": "the GPU is reserved for another process",
}


class StatusError(DeviceError):
    """A call of the driver failed. `status` is its name for why, as in ILLEGAL_ADDRESS."""

    def __init__(self, message: str, status: str = "") -> None:
        super().__init__(message)
        self.status = status


@cache
def bindings() -> Any:
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        raise DeviceError(
            f"cannot import NVIDIA's cuda-bindings ({error}). Install refimpl's 'cuda' extra: "
            f'pip install ".[cuda]" in a clone. {WITHOUT_A_GPU}. For PyTorch\'s own ops, or a '
            "Python function, the device is torch:cuda",
            "missing",
        ) from error


def call(function: str, *arguments: object) -> Any:
    """What the function gives besides its status, if anything."""
    code, *results = getattr(bindings(), function)(*arguments)
    status = code.name.removeprefix("CUDA_ERROR_")
    if status in _STOPS:
        raise StatusError(f"the GPU stopped the kernel: {_STOPS[status]} ({code.name})", status)
    if status in _TAKEN:
        raise StatusError(f"{_TAKEN[status]} ({code.name}); nvidia-smi shows who uses it", status)
    if status != "CUDA_SUCCESS":
        raise StatusError(f"the driver failed in {function}: {code.name}", status)
    return results[0] if results else None


def count_gpus() -> int:
    """Starts the driver. Raises, saying what is missing, unless there is a GPU."""
    bindings()
    try:
        call("cuInit", 0)
        if count := call("cuDeviceGetCount"):
            return int(count)
        status = "NO_DEVICE"
    except StatusError as error:
        status = error.status
    except (RuntimeError, OSError):  # the bindings load libcuda at their first call
        status = "STUB_LIBRARY"
    why = {
        "STUB_LIBRARY": "NVIDIA's driver is not installed: its library, libcuda, was not found",
        "NO_DEVICE": "NVIDIA's driver finds no GPU; CUDA_VISIBLE_DEVICES, if set, may hide one",
    }.get(status, f"NVIDIA's driver does not start: CUDA_ERROR_{status}")
    raise DeviceError(f"{why}. {WITHOUT_A_GPU}", "missing")


def cuda_version() -> str:
    """The newest CUDA that the driver supports, as in 13.0."""
    major, minor = divmod(call("cuDriverGetVersion") // 10, 100)
    return f"{major}.{minor}"
