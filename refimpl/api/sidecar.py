"""A run's saved outputs, and the file beside them that says what else the run showed."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike, atomic_file, explained, file_sha256, resolved, scratch_name
from refimpl.judge import Subject
from refimpl.judge.tails import TailResult, tail_faults
from refimpl.outcome import DeviceInfo, KernelFault
from refimpl.records import device_record, fault_record, fits_format_1, read_device, read_fault
from refimpl.schema import check_fields
from refimpl.vectors.dumps.reading import write_dump

_MAX_BYTES = 1 << 20
_TAIL_2: dict[str, Any] = {"inputs": [int], "body": int, "tail": int, "index": int, "row": int}


@dataclass(frozen=True)
class RunRecord:
    """What a run showed besides its outputs. A dump from anywhere else has an empty one."""

    device: DeviceInfo | None = None
    faults: tuple[KernelFault, ...] = ()
    tails: tuple[TailResult, ...] = ()
    notes: tuple[str, ...] = ()  # for the report; they are not stored

    def shown_in(self, subject: Subject) -> Subject:
        """The subject with the run's faults, and any that its terms find in the run's tails."""
        terms, call = subject.terms, subject.conditions.call
        if not all(each.fits(terms.conditions) for each in self.tails):
            raise InputError(
                f"the dump's device file is not that of a run of {call.op.name} on {call.storage}"
            )
        if subject.expected is not None and subject.model is None:
            # Only the set's own places have bits.
            terms = replace(terms, rules=[rule for rule in terms.rules if rule.name != "bits"])
        faults = (*self.faults, *tail_faults(self.tails, terms))
        return replace(subject, outcome=replace(subject.outcome, faults=faults))


def sidecar_path(dump: PathLike) -> Path:
    return Path(f"{Path(dump)}.device.json")


def save_run(dump: PathLike, values: Array, run: RunRecord) -> None:
    """Write the dump and its record. However that ends, no dump is left without its own record."""
    with explained("write", dump):
        if Path(dump).exists() and not Path(dump).is_file():
            write_dump(dump, values)
            return
        target = resolved(dump)
        staged = scratch_name(target).with_suffix(f".tmp{Path(dump).suffix}")
        try:
            write_dump(staged, values)
            with atomic_file(sidecar_path(dump)) as stream:
                stream.write(_rendered(run, file_sha256(staged)))
                stream.flush()
                target.unlink(missing_ok=True)
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)


def read_sidecar(dump: PathLike) -> RunRecord:
    path = sidecar_path(dump)
    with explained("read", path):
        if not Path(dump).is_file() or not path.is_file():
            return RunRecord()
        with path.open("rb") as stream:
            raw = stream.read(_MAX_BYTES)
    try:
        record = json.loads(raw)
        if type(record["format"]) is not int or record["format"] != _format(record):
            raise InputError(
                f"it has format {record['format']!r}, and this release reads 1, or 2 where there "
                "are fields that 1 lacks"
            )
        if record["dump_sha256"] != file_sha256(dump):
            return RunRecord(notes=(f"{path} describes an earlier dump, so it was not used.",))
        check_fields(record.get("tails", []), [_TAIL_2], "tails.")
        return RunRecord(
            read_device(record["device"]),
            tuple(map(read_fault, record["faults"])),
            tuple(
                TailResult(**each | {"inputs": tuple(each["inputs"])})
                for each in record.get("tails", ())
            ),
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"cannot use {path}: {reason}. Remove it to judge the dump alone"
        ) from None


def _rendered(run: RunRecord, dump_sha256: str) -> bytes:
    assert run.device is not None
    record: dict[str, Any] = {
        "dump_sha256": dump_sha256,
        "device": device_record(run.device),
        "faults": list(map(fault_record, run.faults)),
    }
    if run.tails:
        record["tails"] = [{name: getattr(each, name) for name in _TAIL_2} for each in run.tails]
    return (json.dumps({"format": _format(record)} | record, indent=2) + "\n").encode()


def _format(record: dict[str, Any]) -> int:
    return 1 if fits_format_1(record["device"]) and "tails" not in record else 2
