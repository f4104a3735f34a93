"""CUDA in the worker, through the driver API."""

import ctypes
import operator
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError
from refimpl.harness.device import Unusable
from refimpl.harness.devices.cuda.driver import (
    StatusError,
    bindings,
    call,
    count_gpus,
    cuda_version,
)
from refimpl.harness.devices.cuda.modules import load_feeding, load_module
from refimpl.harness.launch import GUARD, Batch, ConstantData, LaunchLimits, Passed, Pointer
from refimpl.harness.signature import Signature
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.harness.worker.feeding import GUARD_WORDS, Feed
from refimpl.layout import Triple, times
from refimpl.outcome import DeviceInfo

_FEEDING_BLOCK = 256


class CudaBackend(Backend):
    def devices(self) -> list[DeviceInfo | Unusable]:
        return [_describe(call("cuDeviceGet", number)) for number in range(count_gpus())]

    def open(self, index: int) -> LaunchLimits:
        count_gpus()
        gpu = call("cuDeviceGet", index)
        call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", gpu))
        self.info = _describe(gpu)
        self.block_sides = [_attribute(gpu, f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"]
        x, y, z = (_attribute(gpu, f"MAX_GRID_DIM_{axis}") for axis in "XYZ")
        return LaunchLimits(
            buffer_bytes=min(call("cuDeviceTotalMem", gpu) // 8, 1 << 29),
            groups=(x, y, z),
            group_size=_attribute(gpu, "MAX_THREADS_PER_BLOCK"),
            image_2d=0,
            image_3d=0,
        )

    def build(self, owner: ExitStack, request: BuildRequest) -> "CudaKernel":
        assert request.signature is not None and request.entry is not None
        module = load_module(owner, request.code, request.name, self.info)
        function = call("cuModuleGetFunction", module, request.entry.encode())
        return CudaKernel(self, function, request.signature)


class CudaKernel(BuiltKernel):
    def __init__(self, backend: CudaBackend, function: Any, signature: Signature) -> None:
        self._backend, self._function = backend, function
        # Its registers may allow fewer threads than the device does.
        self.signature = replace(signature, largest_group=self._query("MAX_THREADS_PER_BLOCK"))
        # No call says how large an `extern __shared__` array is, so that gets all that is left.
        self._shared_bytes = self._query("MAX_DYNAMIC_SHARED_SIZE_BYTES")

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        with ExitStack() as owner:
            wholes = [_copy(owner, buffer) for buffer in buffers]
            self._enqueue(batch, _memory(owner, batch, wholes))
            call("cuCtxSynchronize")
            for buffer, whole in zip(buffers, wholes, strict=True):
                call("cuMemcpyDtoH", buffer.ctypes.data, whole, buffer.size)

    def feeder(self, owner: ExitStack, batch: Batch, slots: list[Array]) -> Feed | None:
        """Inputs never leave the GPU, and outputs go straight to the shared memory."""
        try:
            module = load_feeding(owner, batch, self._backend.info)
        except DeviceError:  # a PTX file needs no compiler, so there may be none that suits
            return None
        prepare, check = (call("cuModuleGetFunction", module, x) for x in (b"prepare", b"check"))
        source, output, flag = (_allocate(owner, n) for n in (slots[0].size, slots[0].size, 4))
        memory = _memory(owner, batch, [source, output])
        blocks = -(-(batch.length + 2 * GUARD_WORDS) // _FEEDING_BLOCK)
        shape = (blocks, 1, 1), (_FEEDING_BLOCK, 1, 1)
        for slot in slots:
            with suppress(StatusError):  # memory that cannot be pinned is only slower
                call("cuMemHostRegister", slot.ctypes.data, slot.size, 0)
                owner.callback(_unpin, slot)

        def feed(start: int, slot: int) -> bool:
            values = np.uint64(source), np.uint64(output), np.uint64(flag), np.uint32(start)
            damaged = np.zeros(1, np.uint32)
            _launch(prepare, *shape, values)
            self._enqueue(batch, memory)
            _launch(check, *shape, values)
            call("cuMemcpyDtoH", slots[slot].ctypes.data + GUARD, output + GUARD, 4 * batch.count)
            call("cuMemcpyDtoH", damaged.ctypes.data, flag, 4)
            return not damaged[0]

        return feed

    def _enqueue(self, batch: Batch, memory: dict[Passed, int]) -> None:
        for dispatch in batch.dispatches:
            block = dispatch.local_size
            assert block is not None
            if any(map(operator.gt, block, sides := self._backend.block_sides)):
                raise InputError(f"a block is at most {times(sides)} threads, not {times(block)}")
            x, y, z = map(operator.floordiv, dispatch.grid, block)
            values = [
                each if isinstance(each, np.generic | bytes) else np.uint64(memory[each])
                for each in dispatch.arguments
            ]
            _launch(self._function, (x, y, z), block, values, self._shared_bytes)

    def _query(self, name: str) -> int:
        attribute = getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(call("cuFuncGetAttribute", attribute, self._function))


def _launch(
    function: Any,
    blocks: Triple,
    block: Triple,
    values: Sequence[np.generic | bytes],
    shared: int = 0,
) -> None:
    """The driver takes the address of a list of the arguments' addresses."""
    data = [each if isinstance(each, bytes) else each.tobytes() for each in values]
    addresses = (ctypes.c_char_p * len(data))(*data)
    call("cuLaunchKernel", function, *blocks, *block, shared, 0, ctypes.addressof(addresses), 0)


def _memory(owner: ExitStack, batch: Batch, wholes: Sequence[int]) -> dict[Passed, int]:
    """The address for each argument that is a pointer."""
    memory: dict[Passed, int] = {Pointer(at): whole + GUARD for at, whole in enumerate(wholes)}
    for each in (each for dispatch in batch.dispatches for each in dispatch.arguments):
        if isinstance(each, ConstantData) and each not in memory:
            memory[each] = _copy(owner, np.frombuffer(each.data, np.uint8))
    return memory | {None: 0}


def _allocate(owner: ExitStack, size: int) -> int:
    address = int(call("cuMemAlloc", size))
    # Freeing fails too once the GPU has stopped a kernel, and must not hide why it did.
    owner.callback(bindings().cuMemFree, address)
    return address


def _copy(owner: ExitStack, array: Array) -> int:
    address = _allocate(owner, array.size)
    call("cuMemcpyHtoD", address, array.ctypes.data, array.size)
    return address


def _unpin(array: Array) -> None:
    bindings().cuMemHostUnregister(array.ctypes.data)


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
