"""A set's `manifest.json`: what it says, and strict reading of it."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refimpl.arithmetic import Arithmetic
from refimpl.errors import InputError
from refimpl.files import PathLike, explained, resolved
from refimpl.formats import Format, get_format
from refimpl.input_ranges import parse_range
from refimpl.layout import Layout
from refimpl.models.base import Setting
from refimpl.ops import Call, Op, get_op
from refimpl.ops.parameters import Params
from refimpl.records import ARITHMETIC_1, arithmetic_record
from refimpl.schema import check_fields, shown

NAME = "manifest.json"
KIND = "refimpl vector set"
FORMAT = 2  # the newest. A set is written as format 1 if that can hold it
EXPECTED = "expected.bin"
INPUTS = ("input0.bin", "input1.bin", "input2.bin")
MAX_BYTES = 1 << 20

# Released, so they are spelt out and never derived from the classes.
_TYPES_1 = ("f16", "bf16", "f32", "f64", "i32")
_PLACES: dict[str, Any] = {"shape": [int], "strides": [int], "offset": int, "size": int}
_SCHEMA_1: dict[str, Any] = {
    "kind": str,
    "format": int,
    "op": str,
    "types": {"storage": str, "compute": str, "output": str},
    "layout": _PLACES | {"padding": str, "in_place": bool},
    "model": str,
    "source_sha256": (str, type(None)),
    "arithmetic": ARITHMETIC_1,
    "builtins": str,
    "rules": [str],
    "inputs": dict,
    "sha256": dict,
}
_ADDED_IN_2: dict[str, Any] = {
    "formula": (str, type(None)),
    "params": dict,
    "operand_layouts": [_PLACES],
    "range": (str, type(None)),
}
_SCHEMAS = {1: _SCHEMA_1, 2: _SCHEMA_1 | _ADDED_IN_2}
_RECIPE_SCHEMAS: dict[str, Any] = {
    "default": {"recipe": str, "version": int, "seed": int},
    "given": {"recipe": str},
}


@dataclass(frozen=True)
class SetSetting(Setting):
    """`VectorSet` is public, so its fields stay as released, with the compute type in here."""

    compute: Format | None = None  # if it is not the storage type


@dataclass(frozen=True)
class Recipe:
    """How default inputs were chosen. With the rest of a manifest, it rebuilds them."""

    version: int
    seed: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    """Everything about a set but its data."""

    op: Op
    storage: Format
    model: str
    setting: SetSetting
    layout: Layout
    rules: tuple[str, ...]  # the rules that apply when none is asked for
    recipe: Recipe | None = None  # None if the inputs were given
    source_sha256: str | None = None  # of the kernel that stood as the model
    params: Params = ()  # as the kernel receives them
    out_dtype: Format | None = None  # if it had to be named
    range: str | None = None  # the inputs were chosen in it, or are judged only in it

    def __post_init__(self) -> None:
        if not self.rules:
            raise InputError("a set needs at least one default rule")
        if self.call.output is not self.storage and self.layout.in_place:
            raise InputError(f"{self.op.name} gives {self.output.dtype}, so it cannot run in place")

    @property
    def call(self) -> Call:
        return Call(self.op, self.storage, self.setting.compute, self.out_dtype, self.params)

    @property
    def output(self) -> Format:
        return self.call.output

    def layouts(self) -> list[Layout]:
        """Those of `files()`, in the same order."""
        return [*map(self.layout.operand, range(self.op.arity)), self.layout]

    def files(self) -> dict[str, Format]:
        """The data files and their types: the inputs in order, then the expected outputs."""
        return {**dict(zip(INPUTS, self.call.inputs, strict=False)), EXPECTED: self.output}


def render(about: Description, hashes: Mapping[str, str]) -> bytes:
    recipe, call = about.recipe, about.call
    added = {
        "formula": None if about.op.formula in ("", about.op.name) else about.op.formula,
        "params": call.spelt_params(),
        "operand_layouts": [_fields(each, _PLACES) for each in about.layout.operands],
        "range": about.range,
    }
    has_old_types = {call.storage.name, call.compute.name} <= set(_TYPES_1)
    is_format_1 = has_old_types and not (
        any(added.values()) or call.op.formula or call.has_own_output or call.op.arity > 2
    )
    document = {
        "kind": KIND,
        "format": 1 if is_format_1 else 2,
        "op": about.op.name,
        "types": {
            "storage": about.storage.name,
            "compute": call.compute.name,
            "output": about.output.name,
        },
        "layout": _fields(about.layout, _SCHEMA_1["layout"]),
        **({} if is_format_1 else added),
        "model": about.model,
        "source_sha256": about.source_sha256,
        "arithmetic": arithmetic_record(about.setting.arithmetic),
        "builtins": about.setting.builtins,
        "rules": about.rules,
        "inputs": {"recipe": "default", "version": recipe.version, "seed": recipe.seed}
        if recipe
        else {"recipe": "given"},
        "sha256": dict(hashes),
    }
    return (json.dumps(document, indent=2) + "\n").encode()


def _fields(layout: Layout, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(layout, name) for name in names}


def is_set(path: str) -> bool:
    """Whether a path is a set's folder or its manifest. Any text may be asked about."""
    manifest = path if Path(path).name == NAME else Path(path, NAME)
    return os.path.isfile(manifest)  # noqa: PTH113 (never raises)


def read_document(folder: Path) -> dict[str, Any]:
    """The JSON of a folder that is a set, of any version."""
    path = folder / NAME
    with explained("read", path):
        if not folder.is_dir():
            problem = "is a file" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {problem}; a vector set is a folder with a {NAME}")
        if not path.is_file():
            raise InputError(f"{folder} is not a vector set: it has no {NAME}")
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 MiB for a manifest")
    try:
        document = json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise InputError(f'{path} is not a vector set\'s manifest: it lacks "kind": "{KIND}"')
    return document


def read(folder: Path) -> tuple[Description, dict[str, str]]:
    """What a set's manifest describes, and the hash of each data file."""
    document = read_document(folder)
    try:
        return _interpret(document)
    except InputError as error:
        raise InputError(f"{folder / NAME}: {error}") from None


def _interpret(document: dict[str, Any]) -> tuple[Description, dict[str, str]]:
    version = document.get("format")
    check_fields(version, int, "the format version")
    if version not in _SCHEMAS:
        raise InputError(
            f"unknown format version {shown(version)}; this release reads formats 1 to {FORMAT}. "
            "Upgrade refimpl, or generate the set again"
        )
    check_fields(document, _SCHEMAS[version], "")
    inputs, types = document["inputs"], document["types"]
    if str(inputs.get("recipe")) not in _RECIPE_SCHEMAS:
        raise InputError(f"inputs.recipe must be default or given, not {inputs.get('recipe')!r}")
    check_fields(inputs, _RECIPE_SCHEMAS[inputs["recipe"]], "inputs.")
    storage, compute = get_format(types["storage"]), get_format(types["compute"])
    arithmetic = Arithmetic(**document["arithmetic"])
    op = get_op(document["op"], document.get("formula") or "")
    named_output = get_format(types["output"]) if version > 1 else None
    params = document.get("params", {})
    check_fields(params, dict.fromkeys(params, str), "params.")
    call = Call(op, storage, compute, named_output, params)
    if (inputs_range := document.get("range")) is not None:
        parse_range(inputs_range, storage)
    operands = [Layout(**each) for each in document.get("operand_layouts", ())]
    if len(operands) not in (0, op.arity):
        raise InputError(f"operand_layouts has {len(operands)} entries, not {op.arity}")
    about = Description(
        op=op,
        storage=storage,
        model=document["model"],
        setting=SetSetting(
            arithmetic, document["builtins"], None if compute is storage else compute
        ),
        layout=Layout(**document["layout"], operands=operands),
        rules=tuple(document["rules"]),
        recipe=Recipe(inputs["version"], inputs["seed"]) if "seed" in inputs else None,
        source_sha256=document["source_sha256"],
        params=call.params,
        out_dtype=call.output if call.has_own_output else None,
        range=inputs_range,
    )
    if types["output"] != about.output.name:
        raise InputError(
            f"{about.op.name} on {storage} gives {about.output}, not {types['output']}"
        )
    hashes = document["sha256"]
    check_fields(hashes, dict.fromkeys(about.files(), str), "sha256.")
    for digest in [*hashes.values(), about.source_sha256]:
        if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
            raise InputError(f"{shown(digest)} is not a SHA-256 hash of 64 hex digits")
    return about, {name: digest.lower() for name, digest in hashes.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"{shown(key)} appears twice")
        fields[key] = value
    return fields


def refuse_member(path: PathLike) -> None:
    """Refuse to write something else over one of a set's files."""
    with explained("write", path):
        target = resolved(path)
        if target.name in (NAME, EXPECTED, *INPUTS) and target.with_name(NAME).exists():
            raise InputError(f"{path} belongs to a vector set; choose another name")
