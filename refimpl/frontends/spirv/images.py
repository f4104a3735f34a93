"""Images and samplers as plain values, so that variables and calls need no special treatment.

An image is the address of its texels, its extent and a number for its format. A sampler is its
addressing mode. Most of these are constants, and what they rule out is folded away.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

import numpy as np

from refimpl.frontends.spirv.binary import RawInstruction
from refimpl.frontends.spirv.datatypes import ImageShape, Type, scalar_type, struct_type
from refimpl.ir.errors import Unsupported
from refimpl.ir.routine import U32, U64, DType

CHANNELS = 4
# What a channel may hold, by SPIR-V's number for that.
CHANNEL_TYPES: dict[int, DType] = {
    number: np.dtype(name)
    for number, name in enumerate(("i1", "i2", "i4", "u1", "u2", "u4", "f2", "f4"), 7)
}
NO_IMAGE = 0
ANY_FORMAT = 1  # before a launch has said: an image is taken to hold what the kernel asks for

_QUALIFIERS = {1: "f4", 2: "f2", 21: "i4", 22: "i2", 23: "i1", 30: "u4", 31: "u2", 32: "u1"}
_OTHER_DIMENSIONS = {3: "a cube image", 5: "a buffer image"}
_READ_ONLY, _WRITE_ONLY, _LINEAR = 0, 1, 1


class Addressing(IntEnum):
    """What reading outside an image gives, or else why no read is carried out."""

    NONE = 0
    CLAMP_TO_EDGE = 1
    CLAMP = 2  # zeros
    NORMALISED = 3
    LINEAR = 4


REFUSED = {
    Addressing.NORMALISED: "a sampler with normalised coordinates",
    Addressing.LINEAR: "a sampler with linear filtering",
}


SAMPLER = replace(scalar_type(U32), is_sampler=True)


def image_type(words: Sequence[int], sampled: RawInstruction | None) -> Type:
    """From the operands of OpTypeImage, and the declaration of the first."""
    _, dimensions, depth, is_array, is_multisampled, _, qualifier, *access = words
    if dimensions > 2:
        raise Unsupported(_OTHER_DIMENSIONS.get(dimensions, "an image that is not 1-D, 2-D or 3-D"))
    for has, what in (
        (depth == 1, "a depth image"),
        (is_array, "an image with layers"),
        (is_multisampled, "a multisampled image"),
        (qualifier and qualifier not in _QUALIFIERS, "an image format other than four numbers"),
    ):
        if has:
            raise Unsupported(what)
    shape = ImageShape(
        axes=dimensions + 1,
        channel=np.dtype(_QUALIFIERS[qualifier]) if qualifier else None,
        is_signed=bool(sampled.words[2]) if sampled and sampled.name == "TypeInt" else None,
        is_read_only=access == [_READ_ONLY],
        is_write_only=access == [_WRITE_ONLY],
    )
    return _handle([U64, U32, U32, U32, U32], shape)


def with_sampler(image: Type) -> Type:
    return _handle([*(dtype for _, dtype in image.leaves), U32], image.image)


def _handle(dtypes: list[DType], shape: ImageShape | None) -> Type:
    parts = list(map(scalar_type, dtypes))
    return replace(struct_type(parts, [None] * len(parts), packed=False), image=shape)


def addressing(words: Sequence[int]) -> Addressing:
    """From the operands of OpConstantSampler."""
    mode, is_normalised, filtering = words
    if filtering == _LINEAR:
        return Addressing.LINEAR
    repeats = mode > Addressing.CLAMP  # as only normalised coordinates can
    return Addressing.NORMALISED if is_normalised or repeats else Addressing(mode)
