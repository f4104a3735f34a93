"""Putting a set's folder in place without losing anything that was there."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from refimpl.errors import InputError
from refimpl.files import PathLike, explained, scratch_name
from refimpl.vectors import manifest


@contextmanager
def staged_set(path: PathLike, names: Collection[str], size: int, *, force: bool) -> Iterator[Path]:
    """A scratch folder whose data files, `names`, and manifest become the set if all goes well."""
    with explained("write", path):
        target = Path(path).resolve()
        _replaceable(Path(path), names, force)
        exists = target.exists()
        target.parent.mkdir(parents=True, exist_ok=True)
        # Inside an existing folder, which may be a mount point or have a read-only parent.
        stage = scratch_name(target / "new" if exists else target)
        free = shutil.disk_usage(stage.parent).free
        if size > free:
            raise InputError(f"{path} needs {size:,} bytes, but its disk has {free:,} free")
        stage.mkdir()
        try:
            yield stage
            if exists:
                _swap(stage, target, _replaceable(Path(path), names, force, stage.name))
            else:
                stage.rename(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _replaceable(folder: Path, names: Collection[str], force: bool, ours: str = "") -> list[str]:
    """The files of the set that is already in `folder`. Nothing else may be touched."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, but a vector set is a folder; choose another path")
    present = {entry.name for entry in folder.iterdir()} - {ours}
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


def _swap(stage: Path, target: Path, old: list[str]) -> None:
    """Exchange the files by renaming. The manifest leaves first and arrives last."""
    new = sorted((entry.name for entry in stage.iterdir()), key=lambda name: name == manifest.NAME)
    kept = scratch_name(target / "old")
    moves = [(target / name, kept / name) for name in old]
    moves += [(stage / name, target / name) for name in new]
    kept.mkdir()
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if destination.exists() and not source.exists():
                destination.rename(source)
        kept.rmdir()
        raise
    shutil.rmtree(kept)
