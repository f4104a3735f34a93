"""Devices, faults and settings as stored files hold them.

Each list of fields belongs to a released format, so it never follows the classes. A device's field
that format 1 lacks is written only when it is set, and the file is then of format 2.
"""

from collections.abc import Mapping
from typing import Any

from refimpl.arithmetic import Arithmetic
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import InputError, unknown
from refimpl.outcome import DeviceInfo, KernelFault
from refimpl.schema import check_fields

_NONE = type(None)

ARITHMETIC_1: dict[str, Any] = {"mad": str, "subnormals": str, "divide": str}
_DEVICE_1: dict[str, Any] = {
    "api": str,
    "name": str,
    "platform": str,
    "driver": str,
    "version": str,
    "types": [str],
    "flushes": [str],
    "truncates": [str],
    "no_inf_nan": [str],
    "embedded": bool,
    "build_options": str,
    "kernel": str,
    "width": int,
    "interface": str,
    "compute": str,
}
_DEVICE_2: dict[str, Any] = {
    "float_controls": [[str]],
    "relaxed_precision": bool,
    "call": str,
    "images": [str],
    "claims": [str],
}
_FAULT_1: dict[str, Any] = {
    "kind": str,
    "message": str,
    "count": int,
    "file": (str, _NONE),
    "line": (int, _NONE),
    "invocation": (int, _NONE),
}


def arithmetic_record(arithmetic: Arithmetic) -> dict[str, str]:
    record = {name: arithmetic.settings()[name] for name in ARITHMETIC_1}
    if Arithmetic(**record).settings() != arithmetic.settings():
        raise InputError(f"no stored format can hold {arithmetic!r}")
    return record


def device_record(device: DeviceInfo) -> dict[str, Any]:
    names = [*_DEVICE_1, *(name for name in _DEVICE_2 if getattr(device, name))]
    return {name: device.to_json()[name] for name in names}


def in_format_1(device: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in device.items() if name in _DEVICE_1}


def fits_format_1(device: Mapping[str, Any] | None) -> bool:
    return device is None or device.keys() <= _DEVICE_1.keys()


def read_device(record: Any) -> DeviceInfo:
    check_fields(record, _DEVICE_1 | _DEVICE_2, "device.", required=("api", "name"))
    if record["api"] not in DEVICE_KINDS:
        raise unknown("API", record["api"], DEVICE_KINDS)
    if any(len(pair) != 2 for pair in record.get("float_controls", ())):
        raise InputError("each of device.float_controls must be a mode and a type")
    fields = {name: _frozen(value) for name, value in record.items()}
    options = record.get("build_options")
    fields["build_options"] = tuple(options.split(" ")) if options else ()
    return DeviceInfo(**fields)


def fault_record(fault: KernelFault) -> dict[str, Any]:
    return {name: getattr(fault, name) for name in _FAULT_1}


def read_fault(record: Any) -> KernelFault:
    check_fields(record, _FAULT_1, "faults.", required=("kind", "message"))
    return KernelFault(**record)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
