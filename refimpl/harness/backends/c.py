"""A C function in a shared library, through ctypes."""

import ctypes
import os
import platform

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError
from refimpl.harness.backends.base import Backend, Built, Recipe
from refimpl.harness.base import Unusable
from refimpl.harness.launch import GUARD, Batch, Limits, Pointer
from refimpl.outcome import DeviceInfo


def load() -> Backend:
    return Host()


def host_info() -> DeviceInfo:
    return DeviceInfo(
        api="c",
        name=f"{platform.machine()} host",
        platform=platform.system(),
        driver=" ".join(platform.libc_ver()).strip(),
        types=("f16", "bf16", "f32", "f64", "i32"),
    )


class Host:
    def devices(self) -> list[DeviceInfo | Unusable]:
        return [host_info()]

    def open(self, index: int) -> Limits:
        return Limits()

    def build(self, recipe: Recipe) -> "Function":
        return Function(recipe)

    def close(self) -> None:
        pass


class Function:
    def __init__(self, recipe: Recipe) -> None:
        assert recipe.entry is not None
        try:
            library = ctypes.CDLL(os.fsdecode(recipe.code))
        except OSError as error:
            reason = str(error).removeprefix(f"{os.fsdecode(recipe.code)}: ")
            raise DeviceError(f"cannot load {recipe.name}: {reason}", "build") from None
        try:
            self._function = library[recipe.entry]
        except AttributeError:
            raise InputError(f"{recipe.name} exports no function {recipe.entry!r}") from None
        self._function.restype = None  # it may be void, so a status means nothing
        self.built = Built(entry=recipe.entry)

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        pointers = [ctypes.c_void_p(buffer.ctypes.data + GUARD) for buffer in buffers]
        for dispatch in batch.dispatches:
            # A count as wide as a register reads the same as an int or as a size_t.
            self._function(
                *(
                    pointers[each.buffer] if isinstance(each, Pointer) else ctypes.c_ssize_t(each)
                    for each in dispatch.arguments
                )
            )
        ctypes.CDLL(None).fflush(None)  # what the function printed

    def feeder(self, batch: Batch, slots: list[Array]) -> None:
        return None

    def close(self) -> None:
        pass
