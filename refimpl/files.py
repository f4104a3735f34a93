"""Reading and writing files so that a failure is a clear error and never a half-written file."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from refimpl.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def explained(action: str, path: PathLike) -> Iterator[None]:
    """Turn an operating system's refusal into "cannot ACTION PATH: reason"."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error


def file_sha256(path: PathLike) -> str:
    with explained("read", path), Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def scratch_name(path: Path) -> Path:
    """An unused name beside `path`, on the same file system, to be renamed onto it."""
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")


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
        target = target.resolve()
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
