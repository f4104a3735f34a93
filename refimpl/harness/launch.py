"""Launches, as plain data that every device carries out the same way.

An interface cuts a buffer into batches. A `GuardedKernel` gives each batch its poisoned memory,
hands it to a device's `execute`, and reads the damage. A batch's buffers are its inputs and then
its output, or just one that serves as both if it is in place. Each is `GUARD` bytes,
`Batch.length` elements and `GUARD` bytes more; a kernel's pointer or binding starts after the first
guard band.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.layout import Triple

GUARD = 1 << 16  # a multiple of every device's alignment for offsets, and of a page


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one launch may ask of a device."""

    buffer_bytes: int = 1 << 28  # guard bands included
    groups: Triple = (1 << 30, 1 << 30, 1 << 30)
    group_size: int = 1024


@dataclass(frozen=True)
class Pointer:
    """A kernel argument that is one of the batch's buffers."""

    buffer: int


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """One launch."""

    grid: Triple  # invocations, not work-groups
    local_size: Triple | None = None
    arguments: tuple[Pointer | np.integer[Any], ...] = ()  # or a shader's bindings, from 0
    push: bytes = b""
    offset: int = 0  # elements that bindings skip; only a stream's large batches have any
    visible: int | None = None  # elements that a binding shows; None is all, and the guard band


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Launches that share one set of buffers, and cover `count` places from `start`."""

    start: int
    count: int
    length: int  # `count`, and then slack that belongs to invocations that round the grid up
    dispatches: tuple[Dispatch, ...]
    in_place: bool = False
    spec: tuple[tuple[int, str], ...] = ()  # specialization constants, the job's included
    defines: tuple[str, ...] = ()  # macros that the interface adds to the job's
