"""Devices that run kernels."""

from contextlib import ExitStack, closing

from refimpl.errors import DeviceError, InputError, unknown
from refimpl.harness.base import INTERFACES, Chunk, Device, Job, Program
from refimpl.harness.streaming import stream
from refimpl.outcome import APIS, DeviceInfo

__all__ = [
    "APIS",
    "INTERFACES",
    "Chunk",
    "Device",
    "Job",
    "Program",
    "list_devices",
    "open_device",
    "stream",
]


def open_device(name: str) -> Device:
    """The device for "API[:TEXT]": the first whose platform or name contains TEXT, in any case."""
    if not isinstance(name, str):
        raise InputError(f"a device is named by a string such as 'opencl:portable', not {name!r}")
    api, _, text = name.partition(":")
    api = api.lower()
    if api not in APIS:
        raise unknown("device", api, APIS)
    if api == "interp":
        from refimpl.harness.interp import InterpDevice

        return InterpDevice(text)
    from refimpl.harness.driver import DriverDevice

    return DriverDevice(api, text)


def list_devices() -> tuple[list[DeviceInfo], dict[str, str]]:
    """Every device, and for each API that has none, why."""
    from refimpl.harness.backends.c import host_info
    from refimpl.harness.driver import devices_of
    from refimpl.harness.worker import Worker

    found: list[DeviceInfo] = []
    unavailable = {}
    with ExitStack() as stack:
        for api in ("opencl", "vulkan"):
            try:
                found += devices_of(stack.enter_context(closing(Worker(api))), api)
            except DeviceError as error:
                unavailable[api] = str(error)
    return [*found, host_info(), open_device("interp").info], unavailable
