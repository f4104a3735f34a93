"""Putting a set's folder in place, so that it holds the old set or the new one however that ends.

A new set is made in a scratch folder, the stage. Where the target exists, the stage lies inside it
and files are exchanged one by one: the old ones go to `old` in the stage, manifest first, and then
the new ones come out, manifest last. So a stage that holds both `old` and a manifest belongs to an
exchange that was cut short. Readers look there for the old set, and the next writer puts it back.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from refimpl.errors import InputError, true_or_false
from refimpl.files import PathLike, explained, file_sha256, resolved, scratch_name, scratches_of
from refimpl.vectors import manifest
from refimpl.vectors.manifest import Description

_NEW, _OLD = "new", "old"


@contextmanager
def staged_set(path: PathLike, about: Description, *, force: bool) -> Iterator[Path]:
    """A scratch folder for the data files, which become the set if all goes well."""
    force, names = true_or_false("force", force), about.files()
    size = sum(x.size * fmt.size for x, fmt in zip(about.layouts(), names.values(), strict=True))
    with explained("write", path):
        target = resolved(path)
        for abandoned in _cut_short(target):
            _put_back(abandoned, target)
        _replaceable(Path(path), names, force)
        for abandoned in (*scratches_of(target), *scratches_of(target / _NEW)):
            shutil.rmtree(abandoned, ignore_errors=True)
        exists = target.exists()
        target.parent.mkdir(parents=True, exist_ok=True)
        # Inside an existing folder, which may be a mount point or have a read-only parent.
        stage = scratch_name(target / _NEW if exists else target)
        free = shutil.disk_usage(stage.parent).free
        if size > free:
            raise InputError(f"{path} needs {size:,} bytes, but its disk has {free:,} free")
        stage.mkdir()
        try:
            yield stage
            _seal(stage, about)
            if exists:
                _exchange(stage, target, _replaceable(Path(path), names, force))
            else:
                stage.rename(target)
        finally:
            if stage in _cut_short(target):
                _put_back(stage, target)
            shutil.rmtree(stage, ignore_errors=True)


def member(folder: Path, name: str) -> Path:
    """Where one of a set's files is."""
    kept = (stage / _OLD / name for stage in _cut_short(folder))
    return next((path for path in kept if path.exists()), folder / name)


def _seal(stage: Path, about: Description) -> None:
    hashes = {name: file_sha256(stage / name) for name in about.files()}
    (stage / manifest.NAME).write_bytes(manifest.render(about, hashes))
    for file in stage.iterdir():
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def _replaceable(folder: Path, names: Collection[str], force: bool) -> list[str]:
    """The files of the set that is already in `folder`. Nothing else may be touched."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, but a vector set is a folder; choose another path")
    present = {entry.name for entry in {*folder.iterdir()} - {*scratches_of(folder / _NEW)}}
    if not present:
        return []
    try:
        listed = manifest.read_document(folder).get("sha256")
    except InputError as error:
        raise InputError(
            f"{folder} exists and is not a vector set, so not even --force replaces it; "
            f"choose another path or remove it yourself ({error})"
        ) from None
    if not force:
        raise InputError(f"{folder} already holds a vector set; --force (force=True) replaces it")
    known = (manifest.EXPECTED, *manifest.INPUTS)
    owned = [name for name in known if isinstance(listed, dict) and name in listed]
    for name in present.intersection([*names, *owned]):
        if name not in owned or (folder / name).is_dir():
            raise InputError(f"{folder / name} is not part of the set there; move it away first")
    return [name for name in (manifest.NAME, *owned) if name in present]


def _exchange(stage: Path, target: Path, old: list[str]) -> None:
    new = _manifest_last(stage)
    (stage / _OLD).mkdir()
    for name in old:
        (target / name).rename(stage / _OLD / name)
    for name in new:
        (stage / name).rename(target / name)


def _cut_short(folder: Path) -> list[Path]:
    stages = scratches_of(folder / _NEW)
    return [each for each in stages if (each / _OLD).is_dir() and (each / manifest.NAME).exists()]


def _put_back(stage: Path, target: Path) -> None:
    """Undo an exchange, in an order that leaves it cut short until the end."""
    listed = manifest.read_document(stage)["sha256"]
    for name in (manifest.EXPECTED, *manifest.INPUTS):
        if name in listed and not (stage / name).exists():
            (target / name).rename(stage / name)
    for name in _manifest_last(stage / _OLD):
        (stage / _OLD / name).rename(target / name)
    (stage / _OLD).rmdir()


def _manifest_last(folder: Path) -> list[str]:
    return sorted(
        (entry.name for entry in folder.iterdir()), key=lambda name: name == manifest.NAME
    )
