"""Waivers: known failures that should be shown but should not fail a build."""

import os
from collections.abc import Mapping

from refimpl.errors import InputError
from refimpl.judge.waivers.reading import inline_waiver, load_waivers, read_waive
from refimpl.judge.waivers.waiver import Waiver

__all__ = ["Waiver", "gather_waivers", "load_waivers", "read_waive"]


def gather_waivers(sources: object) -> list[Waiver]:
    """From a file's path, a mapping that is one waiver, or a list of those."""
    waivers: list[Waiver] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if isinstance(source, str | os.PathLike):
            waivers += load_waivers(source)
        elif isinstance(source, Mapping):
            waivers.append(inline_waiver(source))
        else:
            raise InputError(f"waivers must be a path, a mapping or a list of them, not {source!r}")
    return waivers
