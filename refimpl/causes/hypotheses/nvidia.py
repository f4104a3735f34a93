"""Recognising NVIDIA's special-function unit in outputs whose kernel is not at hand."""

from refimpl.causes.observations import Observations
from refimpl.device_kinds import DEVICE_KINDS


def may_be_nvidia(seen: Observations) -> bool:
    """A driver names its maker. A dump, a library and the interpreter do not."""
    device = seen.conditions.device
    if device is None or not DEVICE_KINDS[device.api].is_driver:
        return True
    return device.api == "cuda" or "nvidia" in f"{device.name} {device.platform}".lower()
