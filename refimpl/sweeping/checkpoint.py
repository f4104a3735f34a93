"""How far a sweep has come, as a file: a checkpoint to resume, or a shard's result to merge."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.errors import InputError
from refimpl.files import PathLike, explained, write_text
from refimpl.judge import Code
from refimpl.judge.tally import NAN_BUCKET, Failures, Sample, Scores, Tally
from refimpl.records import fault_record, fits_format_1, in_format_1, read_fault
from refimpl.sweeping.work import Findings

# A checkpoint names units by number, so cutting inputs into other units is a new format too.
# Format 2 is format 1 with a device that has later fields.
_FORMATS = (1, 2)
_SAMPLE_1 = ("negative_severity", "rank", "position", "inputs", "output", "wanted", "error")
_KIND = "refimpl sweep"
_MAX_BYTES = 1 << 27
_CODES = {code.kind: code for code in Code}


@dataclass
class State:
    """`settings` is JSON data: all that the report depends on, and nothing else."""

    settings: Mapping[str, Any]
    shard: tuple[int, int] = (1, 1)
    done: set[int] = field(default_factory=set)  # units, by number
    findings: Findings = field(default_factory=Findings)

    def assigned(self, units: int) -> range:
        """Units are dealt out in turn, since the costly ones lie together."""
        return range(self.shard[0] - 1, units, self.shard[1])


def fingerprint(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def identifying(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as format 1 has them. What format 2 adds follows from the kernel's hash."""
    return {**settings, "device": settings["device"] and in_format_1(settings["device"])}


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str:
    """How other settings differ from ours, in words; empty if they do not."""
    found = []
    for key in {**ours, **theirs}:
        own, other = ours.get(key), theirs.get(key)
        if isinstance(own, dict) and isinstance(other, dict):
            found += [f"{key} {inner}" for inner in differences(own, other).split("; ") if inner]
        elif own != other and key.endswith("sha256"):
            found.append(f"{key.removesuffix('_sha256')} is not the same")
        elif own != other:
            found.append(f"{key} is {json.dumps(other)}, not {json.dumps(own)}")
    return "; ".join(found)


def save(state: State, path: PathLike) -> None:
    findings, tally = state.findings, state.findings.tally
    body = {
        "settings": state.settings,
        "shard": state.shard,
        "done": sorted(state.done),
        "overall": _scores_data(tally.overall),
        "rules": {name: _scores_data(scores) for name, scores in tally.rules.items()},
        "histogram": tally.histogram,
        "binades": sorted(tally.binades.items()),
        "waived": sorted(tally.waived.items()),
        "faults": [(start, fault_record(fault)) for start, fault in findings.faults],
        "digests": sorted(findings.digests.items()),
    }
    head = {"kind": _KIND, "format": _format(state.settings), "sha256": fingerprint(body)}
    write_text(path, json.dumps(head | body, allow_nan=False) + "\n")


def load(path: PathLike) -> State:
    with explained("read", path), Path(path).open("rb") as stream:
        raw = stream.read(_MAX_BYTES)
    try:
        data = json.loads(raw)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or data.pop("kind", None) != _KIND:
        raise InputError(
            f"{path} is not a sweep's checkpoint (as --checkpoint writes), or is cut short"
        )
    if (version := data.pop("format", None)) not in _FORMATS:
        raise InputError(f"{path} has format {version!r}, and this release reads 1 and 2")
    try:
        if version != (held := _format(data["settings"])):
            raise ValueError(f"it says format {version}, and this release reads {held} in it")
        if data.pop("sha256") != fingerprint(data):
            raise ValueError("it does not match its checksum")
        tally = Tally(
            _scores(data["overall"]),
            {name: _scores(scores) for name, scores in data["rules"].items()},
            data["histogram"],
            dict(data["binades"]),
            dict(data["waived"]),
        )
        faults = [(start, read_fault(fault)) for start, fault in data["faults"]]
        index, count = data["shard"]
        findings = Findings(tally, faults, dict(data["digests"]))
        return State(data["settings"], (index, count), set(data["done"]), findings)
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def check_counts(state: State, units: Sequence[range], path: PathLike) -> None:
    """Refuse a state that has not judged each input of the units that it claims, once."""
    if not state.done <= set(state.assigned(len(units))) or sum(
        state.findings.tally.overall.counts
    ) != sum(len(units[number]) for number in state.done):
        raise InputError(f"{path} is damaged: its counts do not match the inputs that it covers")


def _format(settings: Mapping[str, Any]) -> int:
    return 1 if fits_format_1(settings["device"]) else 2


def _scores_data(scores: Scores) -> dict[str, Any]:
    return {
        "counts": {code.kind: scores.counts[code] for code in Code if scores.counts[code]},
        "largest": scores.largest and _sample_data(scores.largest),
        "failures": {
            code.kind: {
                "buckets": _packed(failures),
                "worst": list(map(_sample_data, failures.worst)),
            }
            for code, failures in scores.failures.items()
        },
    }


def _scores(data: Mapping[str, Any]) -> Scores:
    scores = Scores(largest=data["largest"] and _sample(data["largest"]))
    for kind, count in data["counts"].items():
        scores.counts[_CODES[kind]] = count
    for kind, failures in data["failures"].items():
        worst = list(map(_sample, failures["worst"]))
        scores.failures[_CODES[kind]] = _unpacked(failures["buckets"], worst)
    return scores


def _sample_data(sample: Sample) -> list[Any]:
    return [getattr(sample, name) for name in _SAMPLE_1]


def _sample(values: Sequence[Any]) -> Sample:
    sample = Sample(**dict(zip(_SAMPLE_1, values, strict=True)))
    return sample._replace(inputs=tuple(sample.inputs))


def _packed(failures: Failures) -> str:
    """Up to 65,537 rows of four numbers. Their differences repeat, and so compress to little."""
    columns = (failures.buckets, failures.counts, failures.firsts, failures.lasts)
    table = np.stack([column.astype(np.uint64) for column in columns])
    steps = np.diff(table, prepend=np.uint64(0)).astype("<u8")
    return base64.b64encode(zlib.compress(steps.tobytes(), 1)).decode()


def _unpacked(text: str, worst: list[Sample]) -> Failures:
    raw = zlib.decompressobj().decompress(base64.b64decode(text), 32 * (NAN_BUCKET + 1))
    buckets, counts, firsts, lasts = np.frombuffer(raw, "<u8").reshape(4, -1).cumsum(axis=1)
    return Failures(buckets.astype(np.intp), counts.astype(np.int64), firsts, lasts, worst)
