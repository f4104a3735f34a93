"""The ways to call a kernel. Each runtime's is a file in `stored/`, such as a user could write."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from refimpl.errors import unknown
from refimpl.harness.interfaces.interface import CALL_FLAGS, Interface
from refimpl.harness.interfaces.reading import load_interface

__all__ = ["CALL_FLAGS", "DEFAULT", "STORED", "Interface", "get_interface"]

DEFAULT = Interface()
STORED = ("default", "acl", "executorch", "ggml", "mnn", "ncnn", "opencv", "xnnpack")


def get_interface(name: str) -> Interface:
    """A stored one, or a user's file."""
    if name.lower().endswith(".toml"):
        return load_interface(Path(name))
    if name not in STORED:
        raise unknown("interface", name, (*STORED, "FILE.toml"))
    return _stored(name)


@cache
def _stored(name: str) -> Interface:
    """A runtime may have a file for each language."""
    if name == DEFAULT.name:
        return DEFAULT
    paths = sorted(Path(__file__).with_name("stored").glob(f"{name}*.toml"))
    parts = [load_interface(path, name) for path in paths]
    conventions = tuple(each for part in parts for each in part.conventions)
    return replace(parts[-1], conventions=conventions)
