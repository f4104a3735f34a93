"""A libcuda with no GPU, for the real bindings to call in a worker. The interpreter runs launches.

`installed` makes it the cuda device's driver. It takes PTX and no machine code, so its GPUs claim
to be newer than any compiler.
"""

import ctypes
import json
import os
import subprocess
import time
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np
import pytest

from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import DeviceError
from refimpl.frontends.ptx.entry_point import prepare
from refimpl.frontends.ptx.reader import read_module
from refimpl.frontends.supplied import Supplied, parameter_key
from refimpl.harness.devices.cuda.backend import CudaBackend
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.models.base import Setting

_LIBRARY = """
int (*find)(const char *, void **);
int cuGetProcAddress_v2(const char *name, void **function) { return find(name, function); }
"""
# From cuda.h.
_NO_DEVICE, _INVALID_PTX, _UNSUPPORTED_PTX_VERSION, _INVALID_VALUE = 100, 218, 222, 1
_FAULTS = {"misaligned": 716, "trap": 719}
_ILLEGAL_ADDRESS, _OUT_OF_MEMORY = 700, 2
_DEVICE = {1: 1024, 2: 1024, 3: 1024, 4: 64, 5: 2**31 - 1, 6: 65535, 7: 65535}
_FUNCTION = {0: 1024, 8: 48 << 10}


def build_library(folder):
    (folder / "cuda.c").write_text(_LIBRARY)
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "cuda.c", "-o", "cuda.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "cuda.so"


@contextmanager
def installed(library, gpus=(("Stand-in", 990),)):
    """For the workers that start meanwhile. Each GPU is a name and an architecture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFIMPL_TEST_STAND_IN", json.dumps([str(library), gpus]))
        kind = DEVICE_KINDS["cuda"]._replace(backend=f"{__name__}:StandInBackend")
        patch.setitem(DEVICE_KINDS, "cuda", kind)
        yield


class StandInBackend(CudaBackend):
    def __init__(self):
        super().__init__()
        library, gpus = json.loads(os.environ["REFIMPL_TEST_STAND_IN"])
        self._driver, self._kept = _Driver(gpus), []
        finder = self._as_c(self._find, c_char_p, c_void_p)
        c_void_p.in_dll(ctypes.CDLL(library), "find").value = finder

    def _find(self, name, found):
        method = getattr(self._driver, name.decode(), None)
        _put(found, c_void_p, method and self._as_c(method, *method.__annotations__.values()))

    def _as_c(self, function, *types):
        def call(*arguments):
            try:
                return self._driver.stopped or function(*arguments) or 0
            except BaseException:
                import traceback

                traceback.print_exc()
                os.abort()

        self._kept.append(ctypes.CFUNCTYPE(c_int, *types)(call))
        return ctypes.cast(self._kept[-1], c_void_p).value


def _put(address, type, value):
    type.from_address(address).value = value


class _Driver:
    """Annotations are the C types. A kernel's fault fails every later call, as on a GPU."""

    def __init__(self, gpus):
        self.gpus, self.stopped, self.memory, self.handles = gpus, 0, {}, [None]

    def _handle(self, address, thing):
        _put(address, c_void_p, len(self.handles))
        self.handles.append(thing)

    def _from(self, address):
        """The rest of the allocation that holds an address."""
        for start, array in self.memory.items():
            if 0 <= address - start < array.size:
                return array[address - start :]
        return np.empty(0, np.uint8)

    def cuInit(self, flags: c_uint):
        return 0 if self.gpus else _NO_DEVICE

    def cuDriverGetVersion(self, out: c_void_p):
        _put(out, c_int, 13000)

    def cuDeviceGetCount(self, out: c_void_p):
        _put(out, c_int, len(self.gpus))

    def cuDeviceGet(self, out: c_void_p, number: c_int):
        _put(out, c_int, number)

    def cuDeviceGetName(self, out: c_void_p, size: c_int, gpu: c_int):
        _put(out, ctypes.c_char * size, self.gpus[gpu][0].encode())

    def cuDeviceTotalMem(self, out: c_void_p, gpu: c_int):
        _put(out, c_size_t, (gpu + 1) << 28)

    def cuDeviceGetAttribute(self, out: c_void_p, attribute: c_int, gpu: c_int):
        major, minor = divmod(self.gpus[gpu][1], 10)
        _put(out, c_int, (_DEVICE | {75: major, 76: minor})[attribute])

    def cuDevicePrimaryCtxRetain(self, out: c_void_p, gpu: c_int):
        return _OUT_OF_MEMORY if self.gpus[gpu][0] == "Full" else self._handle(out, gpu)

    def cuCtxSetCurrent(self, context: c_void_p):
        self.gpu = self.gpus[self.handles[context]]

    def cuCtxSynchronize(self):
        pass

    def cuMemAlloc(self, out: c_void_p, size: c_size_t):
        address = max(self.memory, default=0) + (1 << 40)
        self.memory[address] = np.full(size, 0xCD, np.uint8)
        _put(out, c_size_t, address)

    def cuMemFree(self, address: c_size_t):
        del self.memory[address]

    def cuMemcpyHtoD(self, target: c_size_t, source: c_void_p, size: c_size_t):
        self._from(target)[:size] = np.frombuffer(ctypes.string_at(source, size), np.uint8)

    def cuMemcpyDtoH(self, target: c_void_p, source: c_size_t, size: c_size_t):
        assert self._from(source).size >= size
        ctypes.memmove(target, self._from(source).ctypes.data, size)

    def cuMemHostRegister(self, address: c_void_p, size: c_size_t, flags: c_uint):
        pass

    def cuMemHostUnregister(self, address: c_void_p):
        pass

    def cuModuleLoadDataEx(self, out: c_void_p, image: c_char_p):
        module = read_module(image, "the module")
        if float(module.version) > 9.0:
            return _UNSUPPORTED_PTX_VERSION
        if not image.isascii() or int(module.target[0][3:].rstrip("a")) > self.gpu[1]:
            return _INVALID_PTX
        return self._handle(out, module)

    def cuModuleUnload(self, module: c_void_p):
        self.handles[module] = None

    def cuModuleGetFunction(self, out: c_void_p, module: c_void_p, name: c_char_p):
        module, name = self.handles[module], name.decode()
        self._handle(out, (prepare(module, module.name, name), module.entries[name].parameters))

    def cuFuncGetAttribute(self, out: c_void_p, attribute: c_int, function: c_void_p):
        _put(out, c_int, _FUNCTION[attribute])

    def cuLaunchKernel(
        self,
        function: c_void_p,
        gx: c_uint,
        gy: c_uint,
        gz: c_uint,
        x: c_uint,
        y: c_uint,
        z: c_uint,
        shared: c_uint,
        stream: c_void_p,
        values: ctypes.POINTER(c_void_p),
    ):
        if not gx * gy * gz or x * y * z > _FUNCTION[0]:
            return _INVALID_VALUE
        (entry, parameters), memory, nulls = self.handles[function], {}, set()
        for n, parameter in enumerate(parameters):
            data = ctypes.string_at(values[n], parameter.size)
            memory[parameter_key(n)] = np.frombuffer(data, np.uint8)
            if entry.slots[n].is_buffer:
                memory[n] = self._from(address := int.from_bytes(data, "little"))
                nulls |= set() if address else {n}
        launch = Launch(
            grid=(gx * x, gy * y, gz * z),
            local_size=(x, y, z),
            buffers=memory,
            environment=Setting().environment(),
            step_limit=10_000,
        )
        try:
            faults = entry.given(Supplied(nulls=frozenset(nulls))).run(launch)
        except DeviceError as error:
            assert error.kind == "step-limit", error
            time.sleep(60)
        self.stopped = next((_FAULTS.get(each.kind, _ILLEGAL_ADDRESS) for each in faults), 0)
        return 0
