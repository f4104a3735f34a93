"""How far a sweep has come, as a file: a checkpoint to resume, or a shard's result to merge."""

import base64
import hashlib
import itertools
import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.errors import InputError
from refimpl.files import PathLike, explained, write_text
from refimpl.judge import Code
from refimpl.judge.buckets import Buckets
from refimpl.judge.cells import recoded
from refimpl.judge.tally import Failures, Sample, Scores, Tally
from refimpl.records import fault_record, fits_format_1, in_format_1, read_fault
from refimpl.sweeping.settings import SweepSettings, needs_format_3
from refimpl.sweeping.unit import Findings

# A checkpoint names units by number, so cutting inputs into other units is a new format too.
# Format 2 is format 1 with a device that has later fields. Format 3 adds the rest of a call and of
# a waiver to the settings, combinations of operands as units, and each rule's cells. Format 4 is
# for a sweep without shortcuts, which must not be continued or merged with one that took them.
_FORMATS = (1, 2, 3, 4)
_SAMPLE_1 = ("negative_severity", "rank", "position", "inputs", "output", "wanted", "error")
_KIND = "refimpl sweep"
_MAX_BYTES = 1 << 27
_CODES = {code.kind: code for code in Code}


@dataclass
class State:
    shard: tuple[int, int] = (1, 1)
    done: set[int] = field(default_factory=set)  # units, by number
    findings: Findings = field(default_factory=Findings)

    def assigned(self, units: int) -> range:
        """Units are dealt out in turn, since the costly ones lie together."""
        return range(self.shard[0] - 1, units, self.shard[1])


@dataclass(frozen=True)
class Checkpointing:
    """Where a sweep keeps its state: nowhere, in a file, or in a folder until the sweep ends."""

    place: PathLike | None
    resume: bool
    shard: tuple[int, int]

    def __post_init__(self) -> None:
        """Refuse what can be refused before a driver starts."""
        if self.shard[1] > 1 and (self.place is None or self.is_temporary):
            raise InputError("a shard needs --checkpoint FILE, which is what the merge reads")
        if self.place is None and self.resume:
            raise InputError("resume needs the checkpoint to continue from")
        if self.place and os.path.lexists(self.place) and not (self.is_temporary or self.resume):
            raise InputError(
                f"{self.place} exists; pass --resume to continue from it, or remove it"
            )

    @property
    def is_temporary(self) -> bool:
        return self.place is not None and os.path.isdir(self.place)  # noqa: PTH112

    def start(self, settings: SweepSettings) -> tuple[State, Path | None]:
        """The state to go on from, and the file to keep it in."""
        units, ours = settings.coverage.units, _identifying(settings.to_json())
        if self.place is None or (self.is_temporary and len(units) == 1 and not self.resume):
            return State(self.shard), None
        path = Path(self.place)
        if self.is_temporary:
            name = settings.coverage.op.name
            path /= f"{name if name.isidentifier() else 'formula'}-{fingerprint(ours)[:16]}.json"
        if not self.resume:
            return State(self.shard), path
        if self.is_temporary and not path.exists():
            raise InputError(
                f"{path.parent} has no checkpoint of a sweep with these settings; repeat the "
                "interrupted command exactly, or leave out --resume to start afresh"
            )
        stored, state = _load(path)
        theirs = _identifying(stored) | {"shard": state.shard}
        if how := "; ".join(_differences(ours | {"shard": self.shard}, theirs)):
            raise InputError(f"cannot resume from {path}, which has other settings: its {how}")
        _check_counts(state, units, path)
        return state, path


def merge(paths: Sequence[PathLike]) -> tuple[SweepSettings, State]:
    """The whole of a sweep from each of its shards, finished and given just once."""
    shards, whole, seen = list(map(_load, paths)), State(), dict[int, PathLike]()
    first, count = shards[0][0], shards[0][1].shard[1]
    settings = SweepSettings.from_json(first)
    for path, (stored, state) in zip(paths, shards, strict=True):
        index, units = state.shard[0], settings.coverage.units
        if how := "; ".join(_differences(first, stored)):
            raise InputError(f"{path} is from another sweep than {paths[0]}: its {how}")
        if state.shard[1] != count:
            raise InputError(
                f"{path} is one of {state.shard[1]} shards, but {paths[0]} is one of {count}"
            )
        if index in seen:
            raise InputError(f"shard {index}/{count} is repeated: {seen[index]} and {path}")
        seen[index] = path
        _check_counts(state, units, path)
        if len(state.done) < len(state.assigned(len(units))):
            raise InputError(f"{path} is unfinished; run its sweep again with --resume")
        whole.findings.merge(state.findings)
        whole.done |= state.done
    if len(seen) < count:
        absent = (f"{index}/{count}" for index in range(1, count + 1) if index not in seen)
        listed = ", ".join(itertools.islice(absent, 10)) + ", ..." * (count - len(seen) > 10)
        raise InputError(f"the sweep is incomplete; missing shards: {listed}")
    return settings, whole


def fingerprint(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _identifying(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as format 1 has them. What format 2 adds follows from the kernel's hash."""
    return {**settings, "device": settings["device"] and in_format_1(settings["device"])}


def _differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    """How other settings differ from ours, in words."""
    for key in {**ours, **theirs}:
        own, other = ours.get(key), theirs.get(key)
        if isinstance(own, dict) and isinstance(other, dict):
            yield from (f"{key} {inner}" for inner in _differences(own, other))
        elif own != other and key.endswith("sha256"):
            yield f"{key.removesuffix('_sha256')} is not the same"
        elif own != other:
            yield f"{key} is {json.dumps(other)}, not {json.dumps(own)}"


def save(settings: SweepSettings, state: State, path: PathLike) -> None:
    stored, findings, tally = settings.to_json(), state.findings, state.findings.tally
    body = {
        "settings": stored,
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
    head = {"kind": _KIND, "format": _format(stored), "sha256": fingerprint(body)}
    write_text(path, json.dumps(head | body, allow_nan=False) + "\n")


def _load(path: PathLike) -> tuple[dict[str, Any], State]:
    """The settings as they are stored, which need not be any that this process can read."""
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
        raise InputError(f"{path} has format {version!r}, and this release reads 1 to 4")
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
        return data["settings"], State((index, count), set(data["done"]), findings)
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _check_counts(state: State, units: Sequence[range], path: PathLike) -> None:
    """Refuse a state that has not judged each input of the units that it claims, once."""
    are_its_own = state.done <= set(state.assigned(len(units)))
    judged = sum(state.findings.tally.overall.counts)
    if not are_its_own or judged != sum(len(units[number]) for number in state.done):
        raise InputError(f"{path} is damaged: its counts do not match the inputs that it covers")


def _format(settings: Mapping[str, Any]) -> int:
    if "no_shortcuts" in settings:
        return 4
    if needs_format_3(settings):
        return 3
    return 1 if fits_format_1(settings["device"]) else 2


def _scores_data(scores: Scores) -> dict[str, Any]:
    data: dict[str, Any] = {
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
    if scores.cells.buckets.size:
        data["cells"] = {
            "operands": len(scores.cells.firsts),
            "kinds": list(_CODES),  # what the codes in the keys stand for
            "buckets": _packed(scores.cells),
        }
    return data


def _scores(data: Mapping[str, Any]) -> Scores:
    scores = Scores(largest=data["largest"] and _sample(data["largest"]))
    for kind, count in data["counts"].items():
        scores.counts[_CODES[kind]] = count
    for kind, failures in data["failures"].items():
        worst = list(map(_sample, failures["worst"]))
        keys, counts, (firsts,), (lasts,) = _unpacked(failures["buckets"], 1).columns
        scores.failures[_CODES[kind]] = Failures(keys, counts, firsts, lasts, worst)
    if cells := data.get("cells"):
        table = _unpacked(cells["buckets"], cells["operands"])
        scores.cells.add(recoded(table, [_CODES[kind] for kind in cells["kinds"]]))
    return scores


def _sample_data(sample: Sample) -> list[Any]:
    return [getattr(sample, name) for name in _SAMPLE_1]


def _sample(values: Sequence[Any]) -> Sample:
    sample = Sample(**dict(zip(_SAMPLE_1, values, strict=True)))
    return sample._replace(inputs=tuple(sample.inputs))


def _packed(table: Buckets) -> str:
    """Column by column. The differences along each repeat, and so compress to little."""
    columns = np.vstack([column.astype(np.uint64) for column in table.columns])
    steps = np.diff(columns, prepend=np.uint64(0)).astype("<u8")
    return base64.b64encode(zlib.compress(steps.tobytes(), 1)).decode()


def _unpacked(text: str, operands: int) -> Buckets:
    raw = zlib.decompressobj().decompress(base64.b64decode(text), _MAX_BYTES)
    keys, counts, *ends = np.frombuffer(raw, "<u8").reshape(2 + 2 * operands, -1).cumsum(axis=1)
    return Buckets(keys.astype(np.intp), counts.astype(np.int64), *np.split(np.array(ends), 2))
