"""Devices that run kernels."""

import pkgutil
from typing import NamedTuple

from refimpl.device_kinds import DEVICE_KINDS, kind_of
from refimpl.errors import DeviceError
from refimpl.harness.device import Chunk, Device, Program, Unusable
from refimpl.harness.job import Job
from refimpl.outcome import DeviceInfo

__all__ = ["Chunk", "Device", "Job", "Program", "list_devices", "open_device"]


def open_device(name: str) -> Device:
    """The device for "API[:TEXT]": the first usable one with TEXT in its platform or name."""
    kind: type[Device] = pkgutil.resolve_name(kind_of(name).device)
    return kind(name.partition(":")[2])


class Survey(NamedTuple):
    usable: list[DeviceInfo]
    unusable: list[Unusable]
    unavailable: dict[str, str]  # for each API that has no usable device, why


def list_devices() -> Survey:
    survey = Survey([], [], {})
    for api, kind in DEVICE_KINDS.items():
        why = "none of its devices is usable"
        try:
            for found in pkgutil.resolve_name(kind.device).survey():
                if isinstance(found, Unusable):
                    survey.unusable.append(found)
                else:
                    survey.usable.append(found)
        except DeviceError as error:
            why = str(error)
        if not any(info.api == api for info in survey.usable):
            survey.unavailable[api] = why
    return survey
