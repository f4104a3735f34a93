"""Waivers: known failures that should be shown but should not fail a build."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.decoding import decode_text
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import InputError, unknown
from refimpl.files import PathLike, explained
from refimpl.formats import F32, Format, format_of, get_format
from refimpl.input_ranges import parse_range
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules import get_rule
from refimpl.literals import is_pattern
from refimpl.ops import get_op

FORMAT_VERSION = 1
_MAX_BYTES = 1 << 20
_REQUIRED = ("op", "device", "range", "reason")
_OPTIONAL = ("rule", "dtype")


@dataclass(frozen=True, kw_only=True)
class Waiver:
    op: str
    device: str  # API[:TEXT] as for --device, or * for any device or dump
    range: str  # of the first input, or * for all
    reason: str
    rule: str | None = None
    dtype: str | None = None

    def applies(self, conditions: Conditions) -> bool:
        if (
            self.op != conditions.op.name
            or self._format(conditions.storage) is not conditions.storage
        ):
            return False
        if self.device == "*":
            return True
        device = conditions.device
        api, _, text = self.device.lower().partition(":")
        names = () if device is None or device.api != api else (device.platform, device.name)
        return any(text in name.lower() for name in names)

    def covers(self, rule: str, x: Array) -> Array:
        if self.range == "*" or self.rule not in (None, rule):
            return np.full(x.size, self.rule in (None, rule))
        return parse_range(self.range, format_of(x)).holds(x)

    def _format(self, otherwise: Format) -> Format:
        """The waiver's own type. Bit patterns mean nothing in another, so they default to f32."""
        if self.dtype is not None:
            return get_format(self.dtype)
        return F32 if any(map(is_pattern, self.range.split(":"))) else otherwise


def load_waivers(path: PathLike) -> Sequence[Waiver]:
    with explained("read", path), Path(path).open("rb") as stream:
        raw = stream.read(_MAX_BYTES + 1)
    try:
        if len(raw) > _MAX_BYTES:
            raise InputError("it is over the limit of 1 MiB")
        data = tomllib.loads(decode_text(raw))
        version = data.pop("format", None)
        if version is None:
            raise InputError(f"it must start with the line: format = {FORMAT_VERSION}")
        if type(version) is not int or version != FORMAT_VERSION:
            raise InputError(f"it has format {version!r}, and this release reads {FORMAT_VERSION}")
        entries = data.pop("waiver", [])
        if data or not isinstance(entries, list):
            raise InputError("after `format` it may hold only [[waiver]] tables")
        return [_waiver(number, entry) for number, entry in enumerate(entries, 1)]
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot use the waiver file {path}: {error}") from None


def _waiver(number: int, entry: Any) -> Waiver:
    try:
        if not isinstance(entry, dict):
            raise InputError("it is not a table")
        for key, value in entry.items():
            if key not in _REQUIRED + _OPTIONAL:
                raise unknown("key", key, _REQUIRED + _OPTIONAL)
            if not isinstance(value, str) or not value.strip():
                raise InputError(f"{key} must be text in quotes, and not empty")
        if absent := [key for key in _REQUIRED if key not in entry]:
            raise InputError(f"it lacks {', '.join(absent)}")
        waiver = Waiver(**{key: value.strip() for key, value in entry.items()})
        get_op(waiver.op)
        apis = (*DEVICE_KINDS, "*")
        if waiver.device.lower().partition(":")[0] not in apis:
            raise unknown("device", waiver.device, apis)
        if waiver.rule is not None:
            get_rule(waiver.rule)
        fmt = waiver._format(F32)
        if waiver.range != "*":
            parse_range(waiver.range, fmt)
    except InputError as error:
        raise InputError(f"waiver {number}: {error}") from None
    return waiver
