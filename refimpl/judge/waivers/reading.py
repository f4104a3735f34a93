"""Reading waivers: from a TOML file, from a mapping, or from the text of `--waive`."""

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import InputError, unknown
from refimpl.files import PathLike
from refimpl.formats import F32, F64, NUMBERS, get_format
from refimpl.input_ranges import parse_range
from refimpl.judge.rules import get_rule
from refimpl.judge.waivers.waiver import ANY, WAIVABLE, Waiver
from refimpl.ops import get_op
from refimpl.ops.aliases import own_name
from refimpl.ops.parameters import bind
from refimpl.toml_files import toml_file

_REQUIRED = ("op", "device", "range", "reason")
_KEYS_1 = (*_REQUIRED, "rule", "dtype")
_KEYS_2 = (*_KEYS_1, "kind", "range_b", "range_c", "out_dtype", "params")
_RANGES = ("range", "range_b", "range_c")
_NARROWING = {"kind", *_RANGES}  # with none of these, a waiver would cover every failure
_INLINE = {"op": ANY, "device": ANY, "reason": "waived inline"}
_KEY = re.compile(r"(?:^|(?<=[\s,;]))([A-Za-z_][\w.-]*)=(?!=)")


def read_waive(text: str) -> dict[str, Any]:
    """`KEY=VALUE ...` as a mapping. Bare words before it are kinds of failure or a range."""
    bare, *rest = _KEY.split(text)
    pairs, kinds = [], []
    for word in re.findall(r"[^\s,;]+", bare):
        if re.match(r"[-+.\d*]|(nan|inf|infinity|finite)(:|$)", word, re.IGNORECASE):
            pairs.append(("range", word))
        else:
            kinds.append(word)
    pairs += [("kind", ",".join(kinds))] * bool(kinds)
    while rest:
        key, value, *rest = rest
        if key == "reason":  # it runs to the end, whatever it holds
            value += "".join(f"{k}={v}" for k, v in zip(rest[::2], rest[1::2], strict=True))
            rest = []
        pairs.append((key, value.strip() if key == "reason" else value.strip(" \t\n,;")))
    entry: dict[str, Any] = {}
    for key, value in pairs:
        table, name = entry, key.replace("-", "_")
        if key.startswith("params.") and isinstance(entry.setdefault("params", {}), dict):
            table, name = entry["params"], key.removeprefix("params.")
        if name in table:
            raise InputError(f"cannot read --waive {text!r}: it gives {key} twice")
        table[name] = value
    return entry


def load_waivers(path: PathLike) -> Sequence[Waiver]:
    with toml_file(path, "cannot use the waiver file") as (_, _, data):
        version = data.pop("format", None)
        if version is None:
            raise InputError("it must start with the line: format = 1 (or 2)")
        if type(version) is not int or version not in (1, 2):
            raise InputError(f"it has format {version!r}, and this release reads 1 and 2")
        entries = data.pop("waiver", [])
        if data or not isinstance(entries, list):
            raise InputError("after `format` it may hold only [[waiver]] tables")
        return [_stored(number, entry, version) for number, entry in enumerate(entries, 1)]


def _stored(number: int, entry: Any, version: int) -> Waiver:
    try:
        if not isinstance(entry, dict):
            raise InputError("it is not a table")
        if version == 1 and (later := [key for key in entry if key in _KEYS_2[len(_KEYS_1) :]]):
            raise InputError(f"the key {later[0]} needs format = 2 at the top of the file")
        return _waiver(entry)
    except InputError as error:
        raise InputError(f"waiver {number}: {error}") from None


def inline_waiver(source: Mapping[str, Any]) -> Waiver:
    """What it leaves out is the run's own, and its values may be Python's as well as text."""
    try:
        return _waiver(_as_entry(source))
    except InputError as error:
        given = " ".join(f"{key}={value}" for key, value in source.items())
        raise InputError(f"cannot use the waiver {given!r}: {error}") from None


def _as_entry(source: Mapping[str, Any]) -> dict[str, Any]:
    entry = _INLINE | {key: value for key, value in source.items() if value is not None}
    for key in entry.keys() & _RANGES:
        ends = entry[key] if isinstance(entry[key], list | tuple) else [entry[key]]
        if all(isinstance(end, numbers.Real) for end in ends):
            entry[key] = ":".join(map(_number, ends))
    for key in entry.keys() & {"dtype", "out_dtype"}:
        entry[key] = entry[key] if isinstance(entry[key], str) else get_format(entry[key]).name
    if _NARROWING.isdisjoint(entry) and all(key in _KEYS_2 for key in entry):
        raise InputError("it needs a range or a kind of failure; for every failure, give range=*")
    return {"dtype": ANY} | entry


def _number(value: Any) -> str:
    return str(value).lower() if isinstance(value, numbers.Integral) else repr(float(value))


def _waiver(entry: Mapping[str, Any]) -> Waiver:
    fields = {key: _field(key, value) for key, value in entry.items()}
    if not _NARROWING.isdisjoint(fields):
        fields.setdefault("range", ANY)
    if absent := [key for key in _REQUIRED if key not in fields]:
        raise InputError(f"it lacks {', '.join(absent)}")
    waiver = Waiver(**fields)
    if waiver.op != ANY:
        waiver = replace(waiver, op=_check_against_op(waiver))
    apis = (*DEVICE_KINDS, ANY)
    if waiver.device.lower().partition(":")[0] not in apis:
        raise unknown("device", waiver.device, apis)
    if waiver.rule is not None:
        get_rule(waiver.rule)
    if waiver.out_dtype is not None:
        waiver = replace(waiver, out_dtype=get_format(waiver.out_dtype).name)
    _check_ranges(waiver)
    return waiver


def _field(key: str, value: Any) -> Any:
    if key not in _KEYS_2:
        raise unknown("key", key, _KEYS_2)
    if key == "params":
        if not isinstance(value, Mapping):
            raise InputError("params is a table, as in {alpha = 0.2}; in --waive, params.alpha=0.2")
        return {name: _param(name, each) for name, each in value.items()} or None
    if key == "kind" and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{key} must be text in quotes, and not empty")
    if key != "kind":
        return value.strip()
    kinds = [each.strip() for each in value.split(",")]
    for kind in kinds:
        if kind == "never-written":
            raise InputError("an output that was never written cannot be waived")
        if kind not in WAIVABLE:
            raise unknown("kind of failure", kind, WAIVABLE)
    return ",".join(kinds)


def _param(name: str, value: Any) -> str:
    if not isinstance(value, str | numbers.Real):
        raise InputError(f"the parameter {name} is one number or word, not {value!r}")
    return value.strip() if isinstance(value, str) else _number(value)


def _check_against_op(waiver: Waiver) -> str:
    """The op's own name, which for a formula does not depend on how it was spaced."""
    op, params = get_op(own_name(waiver.op)), waiver.params or {}
    if (last := max(waiver.ranges, default=0)) >= op.arity:
        raise InputError(f"it has {_RANGES[last]}, but {op.name} takes {', '.join(op.operands)}")
    # Unlike a call, a waiver need not give every parameter.
    is_known = params.keys() <= {each.name for each in op.params}
    bind(op.name, [each for each in op.params if each.name in params or not is_known], params, F64)
    return op.name


def _check_ranges(waiver: Waiver) -> None:
    """A waiver for whichever type the run has must make sense in at least one."""
    errors = []
    for fmt in (F32, *NUMBERS) if waiver.dtype == ANY else (waiver.input_type(F32),):
        try:
            for text in waiver.ranges.values():
                parse_range(text, fmt)
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]
