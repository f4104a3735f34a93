"""Reading a TOML file that a user wrote."""

import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from refimpl.decoding import decode_text
from refimpl.errors import InputError
from refimpl.files import PathLike, explained


class TomlFile(NamedTuple):
    raw: bytes
    text: str
    data: dict[str, Any]


@contextmanager
def toml_file(
    path: PathLike,
    failure: str,
    *,
    most_kib: int = 1024,
    parse_float: Callable[[str], Any] = float,
) -> Iterator[TomlFile]:
    """What is wrong with its contents, here or in the block, is told as "`failure` PATH: why"."""
    with explained("read", path), Path(path).open("rb") as stream:
        raw = stream.read(1024 * most_kib + 1)
    try:
        if len(raw) > 1024 * most_kib:
            limit = f"{most_kib} KiB" if most_kib % 1024 else f"{most_kib // 1024} MiB"
            raise InputError(f"it is over the limit of {limit}")
        text = decode_text(raw)
        yield TomlFile(raw, text, tomllib.loads(text, parse_float=parse_float))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{failure} {path}: {error}") from None
