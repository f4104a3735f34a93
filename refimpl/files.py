"""Reading and writing files so that a failure is a clear error and never a half-written file."""

import glob
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from refimpl.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def explained(action: str, path: PathLike) -> Iterator[None]:
    """Turn an operating system's refusal into "cannot ACTION PATH: reason"."""
    if "\0" in str(path):
        raise InputError(f"cannot {action} {str(path)!r}: a path cannot hold a NUL character")
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error


def resolved(path: PathLike) -> Path:
    """The absolute path with no links in it. It need not exist, but it must be able to."""
    with explained("follow", path), suppress(FileNotFoundError, NotADirectoryError):
        Path(path).stat()
    return Path(path).resolve()


def file_sha256(path: PathLike) -> str:
    with explained("read", path), Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def scratch_name(path: Path) -> Path:
    """An unused name beside `path`, on the same file system, to be renamed onto it."""
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")


def scratches_of(path: Path) -> list[Path]:
    """Whatever has one of `scratch_name`'s names for `path`."""
    pattern = glob.escape(str(path.with_name(f".{path.name[:100]}."))) + "[0-9a-f]" * 8 + ".tmp"
    return [Path(found) for found in glob.glob(pattern)]  # noqa: PTH207 (never raises)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose contents replace `path` only if the block finishes."""
    with explained("write", path):
        target = Path(path)
        if target.exists() and not target.is_file():
            # A pipe or a device cannot be replaced, and a folder fails here by name.
            with target.open("wb") as stream:
                yield stream
            return
        target = resolved(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = scratch_name(target)
        try:
            with scratch.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_file(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))
