"""Devices that run kernels."""

from typing import NamedTuple

from refimpl.errors import DeviceError, InputError, unknown
from refimpl.harness.base import INTERFACES, Chunk, Device, Job, Program, Unusable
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
    """The device for "API[:TEXT]": the first usable one with TEXT in its platform or name."""
    if not isinstance(name, str):
        raise InputError(f"a device is named by a string such as 'opencl:portable', not {name!r}")
    api, _, text = name.partition(":")
    api = api.lower()
    if api not in APIS:
        raise unknown("device", api, APIS)
    if api == "interp":
        from refimpl.harness.devices.interp import InterpDevice

        return InterpDevice(text)
    from refimpl.harness.driver import DriverDevice

    return DriverDevice(api, text)


class Survey(NamedTuple):
    usable: list[DeviceInfo]
    unusable: list[Unusable]
    unavailable: dict[str, str]  # for each API that has no usable device, why


def list_devices() -> Survey:
    from refimpl.harness.backends.c import host_info
    from refimpl.harness.discovery import try_each

    survey = Survey([], [], {})
    for api in ("opencl", "vulkan"):
        why = "none of its devices is usable"
        try:
            for attempt in try_each(api, lambda _: True):
                if isinstance(attempt, Unusable):
                    survey.unusable.append(attempt)
                else:
                    attempt.worker.close()
                    survey.usable.append(attempt.info)
        except DeviceError as error:
            why = str(error)
        if not any(info.api == api for info in survey.usable):
            survey.unavailable[api] = why
    survey.usable.extend([host_info(), open_device("interp").info])
    return survey
