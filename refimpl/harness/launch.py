"""Launches, as plain data that every device carries out the same way.

An interface cuts a buffer into batches. A `GuardedKernel` gives each batch its poisoned memory,
hands it to a device's `execute`, and reads the damage. A batch's buffers are its inputs and then
its output; in place, the first input is left out, and the output serves as both. Each is `GUARD`
bytes, `Batch.room` elements and `GUARD` bytes more; a kernel's pointer or binding starts after the
first guard band.
"""

from dataclasses import dataclass

import numpy as np

from refimpl.formats import Format
from refimpl.layout import Triple

GUARD = 1 << 16  # a multiple of every device's alignment for offsets, and of a page
OFFSET_ALIGNMENT = 256  # the most that Vulkan lets a device demand of a binding's offset
VECTOR_BYTES = 64  # in the widest vector, which a C function may load from a struct


@dataclass(frozen=True, kw_only=True)
class LaunchLimits:
    """What one launch may ask of a device."""

    buffer_bytes: int = 1 << 28  # guard bands included
    groups: Triple = (1 << 30, 1 << 30, 1 << 30)
    group_size: int = 1024
    image_2d: int = 1 << 14  # the longest side, in texels; 0 if the device has no images
    image_3d: int = 1 << 11


@dataclass(frozen=True)
class Pointer:
    """A kernel argument that is one of the batch's buffers."""

    buffer: int


@dataclass(frozen=True)
class Image:
    """One of the batch's buffers, as an image whose texels hold four elements each.

    The texels are the buffer's first elements, x running fastest. Nothing is filtered.
    """

    buffer: int
    extent: Triple  # in texels
    format: Format


@dataclass(frozen=True)
class ConstantData:
    """Memory for the kernel to read: a uniform buffer, a constant buffer, or a struct in C."""

    data: bytes


@dataclass(frozen=True)
class Sampler:
    """OpenCL's sampler_t: whole coordinates, the nearest texel, and clamping to the edge."""


class SizeT(np.uintp):
    """A number as wide as a pointer, which for an exported runner need not be this host's."""


class IntptrT(np.intp):
    """The same, with a sign."""


# A NumPy scalar is a number, and bytes are a vector or a struct, by value. None is a null pointer,
# or a binding that the shader does not use.
Passed = Pointer | Image | ConstantData | Sampler | np.generic | bytes | None


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """One launch."""

    grid: Triple  # invocations, not work-groups
    local_size: Triple | None = None
    arguments: tuple[Passed, ...] = ()  # or a shader's bindings, from 0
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
    # The elements in each input buffer, if the inputs have layouts of their own.
    input_sizes: tuple[int, ...] = ()

    def size(self, buffer: int) -> int:
        """The elements that a buffer holds."""
        return self.input_sizes[buffer] if buffer < len(self.input_sizes) else self.count

    def room(self, buffer: int) -> int:
        """A short input gets the output's room, so a kernel that takes it for as long survives."""
        return max(self.size(buffer), self.length)

    def visible(self, buffer: int, dispatch: Dispatch) -> int | None:
        """As `Dispatch.visible`, for one of the buffers."""
        is_own = dispatch.visible is not None and self.size(buffer) != self.count
        return self.size(buffer) if is_own else dispatch.visible
