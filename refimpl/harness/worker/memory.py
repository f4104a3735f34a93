"""Memory shared with the worker. It has no name, so the system frees it however its users end."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError
from refimpl.harness.launch import GUARD

Extent = tuple[int, int]  # offset and size in bytes

_LARGEST_MOAT = 1 << 26


class SharedRegion:
    """Buffers in one anonymous file, which stays mapped for as long as any view of it lives."""

    def __init__(self, descriptor: int, extents: Sequence[Extent]) -> None:
        self.descriptor = descriptor
        self.extents = tuple(extents)
        weakref.finalize(self, os.close, descriptor)
        whole = np.frombuffer(mmap.mmap(descriptor, 0), np.uint8)
        self.buffers: list[Array] = [whole[offset : offset + size] for offset, size in extents]

    @classmethod
    def create(cls, sizes: Sequence[int]) -> "SharedRegion":
        """Page-aligned buffers between moats of untouched, and so free, pages.

        A kernel on a CPU that runs far past its guard band lands in a moat, and lives to be told.
        """
        moat = min(16 * max(sizes), _LARGEST_MOAT) // GUARD * GUARD
        extents, end = [], moat
        for size in sizes:
            extents.append((end, size))
            end += -(-size // GUARD) * GUARD + moat
        try:
            descriptor = _anonymous_file()
            os.ftruncate(descriptor, end)
            return cls(descriptor, extents)
        except OSError as error:
            message = f"cannot share {sum(sizes):,} bytes with the driver: {error.strerror}"
            raise DeviceError(message) from error

    @property
    def path(self) -> str | None:
        path = Path(f"/proc/{os.getpid()}/fd/{self.descriptor}")
        return str(path) if path.exists() else None


def _anonymous_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("refimpl")  # unlike /dev/shm, it has no quota of its own
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
