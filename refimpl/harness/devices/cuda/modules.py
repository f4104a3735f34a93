"""Loading code onto the GPU, and saying why the driver will not have it."""

import ctypes
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from refimpl.harness import kernels
from refimpl.harness.devices.cuda.driver import StatusError, bindings, call
from refimpl.harness.launch import Batch
from refimpl.harness.source import SM_90
from refimpl.harness.worker.feeding import macros
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import DEFAULT_TIMEOUT, Flags, ToolError

_LOG_BYTES = 1 << 14
_TOO_NEW = "Update the driver, or build it with an older CUDA"


def architecture(gpu: DeviceInfo) -> int:
    """90 for sm_90."""
    return int(gpu.platform.removeprefix("sm_"))


def load_module(owner: ExitStack, code: bytes, name: str, gpu: DeviceInfo) -> Any:
    """`code` is a cubin, or PTX, which the driver compiles."""
    log, option = bytearray(_LOG_BYTES), bindings().CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    image = ctypes.create_string_buffer(code)  # which ends with a zero, as PTX must
    try:
        module = call("cuModuleLoadDataEx", ctypes.addressof(image), 2, options, [log, len(log)])
    except StatusError as error:
        said = log.partition(b"\0")[0].decode(errors="replace").strip()
        message = f"{gpu.name} cannot load {name}: {_reason(error, code, gpu)}\n{said}".rstrip()
        raise ToolError(message, "build", said) from None
    owner.callback(bindings().cuModuleUnload, module)
    return module


def load_feeding(owner: ExitStack, batch: Batch, gpu: DeviceInfo) -> Any:
    """The kernels that go before and after the one under test in a sweep."""
    from refimpl.toolchain.cuda.compiler import cuda_compiler

    path, flags = Path(kernels.__file__).with_name("feeding.cu"), Flags(defines=macros(batch))
    with cuda_compiler(path, flags, "", min(architecture(gpu), SM_90), DEFAULT_TIMEOUT) as compiler:
        return load_module(owner, compiler.compile(), "the feeding kernels", gpu)


def _reason(error: StatusError, code: bytes, gpu: DeviceInfo) -> str:
    def directive(pattern: bytes) -> str:
        found = re.search(rb"^\s*\." + pattern, code, re.MULTILINE)
        return found[1].decode() if found else ""

    if code.startswith(b"\x7fELF"):
        if error.status in ("INVALID_IMAGE", "NO_BINARY_FOR_GPU", "INVALID_SOURCE"):
            return f"its compiler may be newer than the driver, which has {gpu.driver}. {_TOO_NEW}"
        return str(error)
    if error.status == "UNSUPPORTED_PTX_VERSION":
        version = directive(rb"version\s+([\d.]+)")
        return f"it is PTX {version}, which is too new for a driver with {gpu.driver}. {_TOO_NEW}"
    number = directive(rb"target\s+sm_(\d+)")
    if int(number or 0) > architecture(gpu) or error.status == "NO_BINARY_FOR_GPU":
        target = directive(rb"target\s+(\w+)")
        return f"it is PTX for {target}. Build it for this GPU, which is {gpu.platform}"
    return "the driver finds its PTX invalid" if error.status == "INVALID_PTX" else str(error)
