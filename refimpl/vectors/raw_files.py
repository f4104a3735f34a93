"""Headerless little-endian buffers, mapped and written a block at a time."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from refimpl.arithmetic import flat_slice
from refimpl.bits import Array, as_uint, native
from refimpl.formats import Format

CHUNK = 1 << 20  # elements


def write_raw(stream: BinaryIO, values: Array) -> None:
    for start in range(0, values.size, CHUNK):
        bits = as_uint(flat_slice(values, start, start + CHUNK))
        stream.write(np.ascontiguousarray(bits, bits.dtype.newbyteorder("<")).data)


def map_raw(path: Path, fmt: Format) -> Array:
    """A file that is not empty, as a read-only array."""
    return native(np.memmap(path, fmt.uint.newbyteorder("<"), mode="r")).view(fmt.dtype)
