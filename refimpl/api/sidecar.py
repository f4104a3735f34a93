"""The file beside a saved dump that says which device made it."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from refimpl.errors import InputError, unknown
from refimpl.files import PathLike, explained, file_sha256, write_text
from refimpl.outcome import APIS, DeviceInfo, KernelFault

FORMAT_VERSION = 1
_MAX_BYTES = 1 << 20


def sidecar_path(dump: PathLike) -> Path:
    return Path(f"{Path(dump)}.device.json")


def write_sidecar(dump: PathLike, device: DeviceInfo, faults: tuple[KernelFault, ...]) -> None:
    if not Path(dump).is_file():
        return
    record = {
        "format": FORMAT_VERSION,
        "dump_sha256": file_sha256(dump),
        "device": asdict(device),
        "faults": [asdict(fault) for fault in faults],
    }
    write_text(sidecar_path(dump), json.dumps(record, indent=2) + "\n")


def read_sidecar(dump: PathLike) -> tuple[DeviceInfo | None, tuple[KernelFault, ...], list[str]]:
    """The device, the faults that its run showed, and any notes for the report."""
    path = sidecar_path(dump)
    with explained("read", path):
        if not Path(dump).is_file() or not path.is_file():
            return None, (), []
        with path.open("rb") as stream:
            raw = stream.read(_MAX_BYTES)
    try:
        record = json.loads(raw)
        if type(record["format"]) is not int or record["format"] != FORMAT_VERSION:
            raise InputError(f"it has format {record['format']!r}, and this release reads 1")
        if record["dump_sha256"] != file_sha256(dump):
            return None, (), [f"{path} describes an earlier dump, so it was not used."]
        device = _checked(DeviceInfo, record["device"], DeviceInfo(api="", name=""))
        if device.api not in APIS:
            raise unknown("API", device.api, APIS)
        faults = [_checked(KernelFault, each, KernelFault("", "")) for each in record["faults"]]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"cannot use {path}: {reason}. Remove it to judge the dump alone"
        ) from None
    return device, tuple(faults), []


def _checked(kind: Any, record: dict[str, Any], blank: Any) -> Any:
    """An instance of `kind` whose fields have the same types as those of `blank`."""
    made = kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in record.items()})
    for field in fields(kind):
        model = getattr(blank, field.name)
        if model is not None and type(getattr(made, field.name)) is not type(model):
            raise InputError(f"{field.name} must be of type {type(model).__name__}")
    return made
