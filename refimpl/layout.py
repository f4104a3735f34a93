"""Where a tensor's elements lie in a buffer, and what fills the gaps."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided

from refimpl.bits import Array, as_uint
from refimpl.errors import InputError, true_or_false, unknown
from refimpl.formats import U8, Format, format_of
from refimpl.tensors import is_tensor, to_numpy

Padding = Literal["keep", "ignore"]
Triple = tuple[int, int, int]  # a size along each axis of a launch

_MAX_DIMENSIONS = 8
_MAX_ELEMENTS = 1 << 40


def times(sizes: Iterable[int]) -> str:
    """As in 8×8×1."""
    return "×".join(map(str, sizes))


@dataclass(frozen=True, init=False)
class Layout:
    """A shape in NumPy's order, so the last axis is a row. Strides and offsets count elements.

    `size` is the whole buffer; by default it ends with the outermost axis's last full stride.
    `padding` says whether a kernel must keep what lies between the elements. With `in_place`,
    the first input and the output are one buffer; otherwise the output starts as poison.

    The inputs lie as the output does, unless `operands` gives a layout for each. Their shapes
    then broadcast to this one, as in NumPy.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    size: int
    padding: Padding
    in_place: bool
    operands: "tuple[Layout, ...]" = ()

    def __init__(
        self,
        shape: Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        size: int | None = None,
        padding: Padding = "keep",
        in_place: bool = False,
        operands: "Sequence[Layout]" = (),
    ) -> None:
        shape = _counts("shape", shape, least=1)
        strides = _dense(shape) if strides is None else _counts("strides", strides, least=1)
        (offset,) = _counts("offset", [offset], least=0)
        if not 1 <= len(shape) <= _MAX_DIMENSIONS:
            raise InputError(f"a shape has 1 to {_MAX_DIMENSIONS} dimensions, not {len(shape)}")
        if len(strides) != len(shape):
            raise InputError(f"shape {shape} needs {len(shape)} strides, not {len(strides)}")
        if padding not in ("keep", "ignore"):
            raise unknown("padding policy", padding, ("keep", "ignore"))
        span = 1
        for stride, extent in sorted(zip(strides, shape, strict=True)):
            if extent > 1 and stride < span:
                raise InputError(
                    f"strides {strides} make elements of shape {shape} overlap: "
                    f"the stride {stride} must be at least {span}"
                )
            span += (extent - 1) * stride
        if size is None:
            size = offset + max(span, *(s * n for s, n in zip(strides, shape, strict=True)))
        (size,) = _counts("size", [size], least=1)
        if size < offset + span:
            raise InputError(f"the layout needs {offset + span} elements, but its size is {size}")
        if size > _MAX_ELEMENTS:
            raise InputError(f"a buffer of {size} elements is over the limit of 2^40")
        vars(self).update(shape=shape, strides=strides, offset=offset, size=size)  # it is frozen
        vars(self).update(padding=padding, in_place=true_or_false("in_place", in_place))
        vars(self).update(operands=self._checked(operands))

    def _checked(self, operands: "Sequence[Layout]") -> "tuple[Layout, ...]":
        if not isinstance(operands, Sequence) or not all(isinstance(x, Layout) for x in operands):
            raise InputError(f"operands must be a list with a Layout for each, not {operands!r}")
        for each in operands:
            if broadcast([each.shape, self.shape]) != self.shape:
                raise InputError(
                    f"an operand of shape {each.shape} does not fit an output of shape {self.shape}"
                )
        if self.in_place and operands and not self.lies_as(operands[0]):
            raise InputError("in place, the first operand must have the output's shape and strides")
        if all(map(self.lies_as, operands)):
            return ()
        return tuple(
            Layout(x.shape, strides=x.strides, offset=x.offset, size=x.size) for x in operands
        )

    def lies_as(self, other: "Layout") -> bool:
        """Whether both put the same elements in the same places."""
        names = ("shape", "strides", "offset", "size")
        return all(getattr(self, name) == getattr(other, name) for name in names)

    def operand(self, number: int) -> "Layout":
        """How an input's own buffer is laid out."""
        return self.operands[number] if self.operands else self

    @property
    def shared(self) -> "Layout":
        """The output's layout, for every operand too."""
        return replace(self, operands=()) if self.operands else self

    def views(self, inputs: Sequence[Array]) -> list[Array]:
        """What each element of the output is computed from, given the inputs' whole buffers."""
        own = (self.operand(number).view(x) for number, x in enumerate(inputs))
        return [np.broadcast_to(x, self.shape) if self.operands else x for x in own]

    def spread(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The inputs' whole buffers as they would be in the `shared` layout."""
        if not self.operands:
            return inputs
        return [
            buffer if self.lies_as(own) else self.embed(x, format_of(x))
            for own, buffer, x in zip(self.operands, inputs, self.views(inputs), strict=True)
        ]

    @property
    def count(self) -> int:
        """The number of elements, padding left out."""
        return math.prod(self.shape)

    @property
    def row(self) -> int:
        return self.shape[-1]

    @property
    def is_dense(self) -> bool:
        """Whether the buffer is just the elements, in order."""
        axes = zip(self.shape, self.strides, _dense(self.shape), strict=True)
        return self.size == self.count and all(n == 1 or s == dense for n, s, dense in axes)

    def view(self, buffer: Array) -> Array:
        """The elements of a whole 1-D buffer, in the tensor's shape, sharing its memory."""
        buffer = to_numpy(buffer) if is_tensor(buffer) else buffer
        if buffer.shape != (self.size,):
            raise InputError(f"the layout covers {self.size} elements, not {buffer.size}")
        bits = as_uint(buffer)[self.offset :]
        steps = [stride * bits.strides[0] for stride in self.strides]
        return as_strided(bits, self.shape, steps).view(buffer.dtype)

    def positions(self, indices: Array) -> Array:
        """Where in the buffer the elements with these flat indices lie."""
        coordinates = np.unravel_index(indices, self.shape)
        steps = (c * stride for c, stride in zip(coordinates, self.strides, strict=True))
        return np.asarray(self.offset + sum(steps))

    def is_padding(self, positions: Array) -> Array:
        """Which of these places in the buffer hold no element."""
        rest = positions - self.offset
        outside = rest < 0
        for stride, extent in sorted(zip(self.strides, self.shape, strict=True), reverse=True):
            if extent > 1:
                coordinate, rest = np.divmod(rest, stride)
                outside |= coordinate >= extent
        return np.asarray(outside | (rest != 0))

    def embed(self, values: Array, fmt: Format) -> Array:
        """A whole buffer that holds `values`, with poison in the gaps."""
        if self.is_dense:
            return values.reshape(-1)
        buffer = poison(fmt, np.arange(self.size))
        self.view(buffer)[...] = values.reshape(self.shape)
        return buffer


def broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape of the result, by NumPy's rule."""
    for axis in range(1, max(map(len, shapes)) + 1):
        extents = sorted({shape[-axis] for shape in shapes if len(shape) >= axis} - {1})
        if len(extents) > 1:
            raise InputError(
                f"the shapes {' and '.join(map(str, shapes))} do not broadcast: they have unequal "
                f"lengths, {extents[0]} and {extents[1]}, on axis {-axis}. Counting from the "
                "last axis, lengths must be equal or 1"
            )
    return np.broadcast_shapes(*shapes)


def poison(fmt: Format, positions: Array, *, second: bool = False) -> Array:
    """What fills these places of a buffer before a kernel runs; negative ones are guard bands.

    Neighbouring places differ, so a copied gap shows. Floats are negative, finite and not whole,
    and integers negative, so every op changes them. The `second` poison differs everywhere.
    """
    code = np.asarray(positions).astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B1) + 0x2B
    if fmt is U8:
        return ((code & 0x3F) + (0x80 if second else 0x40)).astype(np.uint8)
    if not fmt.is_float:
        low = max(fmt.width - 8, 4)
        return fmt.from_bits(
            (code & (1 << low) - 1) | (0xB5 if second else 0xA5) << fmt.width - 8 >> low << low
        )
    exponent = fmt.bias + (2 if second else 1)
    fraction = ((code << 1) | 1) & fmt.fraction_mask
    return fmt.from_bits(fraction | (fmt.sign_mask | exponent << fmt.fraction_bits))


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _counts(what: str, values: Sequence[int], least: int) -> tuple[int, ...]:
    if not isinstance(values, Sequence | np.ndarray):
        raise InputError(f"{what} must be a sequence of whole numbers, not {values!r}")
    for value in values:
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{what} takes whole numbers from {least} up, not {value!r}")
    return tuple(int(value) for value in values)
