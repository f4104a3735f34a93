"""A set's `manifest.json`: what it says, and strict reading of it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refimpl.arithmetic import Arithmetic
from refimpl.errors import InputError
from refimpl.files import PathLike, explained, resolved
from refimpl.formats import Format, get_format
from refimpl.layout import Layout
from refimpl.models.base import Setting
from refimpl.ops import Call, Op, get_op
from refimpl.records import ARITHMETIC_1, arithmetic_record
from refimpl.schema import check_fields, shown

NAME = "manifest.json"
KIND = "refimpl vector set"
FORMAT = 1
EXPECTED = "expected.bin"
INPUTS = ("input0.bin", "input1.bin")
MAX_BYTES = 1 << 20

# Released, so it is spelt out and never derived from the classes.
_SCHEMA: dict[str, Any] = {
    "kind": str,
    "format": int,
    "op": str,
    "types": {"storage": str, "compute": str, "output": str},
    "layout": {
        "shape": [int],
        "strides": [int],
        "offset": int,
        "size": int,
        "padding": str,
        "in_place": bool,
    },
    "model": str,
    "source_sha256": (str, type(None)),
    "arithmetic": ARITHMETIC_1,
    "builtins": str,
    "rules": [str],
    "inputs": dict,
    "sha256": dict,
}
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

    def __post_init__(self) -> None:
        if not self.rules:
            raise InputError("a set needs at least one default rule")
        if self.call.output is not self.storage and self.layout.in_place:
            raise InputError(f"{self.op.name} gives {self.output.dtype}, so it cannot run in place")

    @property
    def call(self) -> Call:
        return Call(self.op, self.storage, self.setting.compute)

    @property
    def output(self) -> Format:
        return self.call.output

    def files(self) -> dict[str, Format]:
        """The data files and their types: the inputs in order, then the expected outputs."""
        return {**dict(zip(INPUTS, self.call.inputs, strict=False)), EXPECTED: self.output}


def render(about: Description, hashes: Mapping[str, str]) -> bytes:
    recipe = about.recipe
    document = {
        "kind": KIND,
        "format": FORMAT,
        "op": about.op.name,
        "types": {
            "storage": about.storage.name,
            "compute": about.call.compute.name,
            "output": about.output.name,
        },
        "layout": {name: getattr(about.layout, name) for name in _SCHEMA["layout"]},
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
    if version != FORMAT:
        raise InputError(
            f"unknown format version {shown(version)}; this release reads format {FORMAT}. "
            "Upgrade refimpl, or generate the set again"
        )
    check_fields(document, _SCHEMA, "")
    inputs, types = document["inputs"], document["types"]
    if str(inputs.get("recipe")) not in _RECIPE_SCHEMAS:
        raise InputError(f"inputs.recipe must be default or given, not {inputs.get('recipe')!r}")
    check_fields(inputs, _RECIPE_SCHEMAS[inputs["recipe"]], "inputs.")
    storage, compute = get_format(types["storage"]), get_format(types["compute"])
    arithmetic = Arithmetic(**document["arithmetic"])
    about = Description(
        op=get_op(document["op"]),
        storage=storage,
        model=document["model"],
        setting=SetSetting(
            arithmetic, document["builtins"], None if compute is storage else compute
        ),
        layout=Layout(**document["layout"]),
        rules=tuple(document["rules"]),
        recipe=Recipe(inputs["version"], inputs["seed"]) if "seed" in inputs else None,
        source_sha256=document["source_sha256"],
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
