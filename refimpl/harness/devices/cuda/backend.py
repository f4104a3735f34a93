"""CUDA in the worker, through the driver API."""

from contextlib import ExitStack
from typing import Any

from refimpl.errors import DeviceError
from refimpl.harness.device import Unusable
from refimpl.harness.devices.cuda.driver import (
    bindings,
    call,
    count_gpus,
    cuda_version,
)
from refimpl.harness.launch import LaunchLimits
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.outcome import DeviceInfo

_LOG_BYTES = 1 << 14


class CudaBackend(Backend):
    def devices(self) -> list[DeviceInfo | Unusable]:
        return [_describe(call("cuDeviceGet", number)) for number in range(count_gpus())]

    def open(self, index: int) -> LaunchLimits:
        count_gpus()
        gpu = call("cuDeviceGet", index)
        self.info = _describe(gpu)
        call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", gpu))
        x, y, z = (_attribute(gpu, f"MAX_GRID_DIM_{axis}") for axis in "XYZ")
        return LaunchLimits(
            buffer_bytes=min(call("cuDeviceTotalMem", gpu) // 8, 1 << 29),
            groups=(x, y, z),
            group_size=_attribute(gpu, "MAX_THREADS_PER_BLOCK"),
            image_2d=0,
            image_3d=0,
        )

    def build(self, owner: ExitStack, request: BuildRequest) -> BuiltKernel:
        raise DeviceError("the cuda device cannot build kernels yet")


def _attribute(gpu: Any, name: str) -> int:
    attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", attribute, gpu))


def _describe(gpu: Any) -> DeviceInfo:
    major, minor = (_attribute(gpu, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return DeviceInfo(
        api="cuda",
        name=call("cuDeviceGetName", 256, gpu).partition(b"\0")[0].decode(errors="replace"),
        platform=f"sm_{major}{minor}",
        driver=f"CUDA {cuda_version()}",
        version=f"compute capability {major}.{minor}",
        types=("f16", "bf16", "f32", "f64", "i32"),
    )
