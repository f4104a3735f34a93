"""A library's tensors, between guard bands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of
from refimpl.harness.guards import poisoned
from refimpl.harness.launch import GUARD
from refimpl.layout import Layout
from refimpl.outcome import KernelFault

Place = Callable[[Array, slice, Layout], tuple[Any, Callable[[], Array]]]  # `Arrays.place`


class GuardedTensor:
    """`tensor` is a view, in some layout, of a copy of a whole buffer."""

    def __init__(self, place: Place, name: str, buffer: Array, layout: Layout) -> None:
        fmt, guard = format_of(buffer), GUARD // buffer.itemsize
        # Inputs get the other poison, so that copying one's guard band to the output's shows.
        band = poisoned(fmt, -guard, 0, second=name != "the output")
        self._name, self._part = name, slice(guard, guard + buffer.size)
        self._before = np.concatenate([band, buffer, band])
        self.tensor, self._read = place(self._before, self._part, layout)

    def read(self) -> Array:
        return self._read()[self._part]

    def damage(self, *, is_input: bool = False) -> Iterator[KernelFault]:
        changed, part = as_uint(self._read()) != as_uint(self._before), self._part
        stretches = [
            ("wrote-outside", "before the start of", 0, part.start),
            ("wrote-outside", "past the end of", part.stop, changed.size),
            *[("input-modified", "of", part.start, part.stop)] * is_input,
        ]
        for kind, where, start, stop in stretches:
            if count := int(np.count_nonzero(changed[start:stop])):
                index = start + int(changed[start:stop].argmax()) - part.start
                message = (
                    f"The function wrote {count:,} element{'s' * (count > 1)} {where} "
                    f"{self._name}, first at index {index}."
                )
                if kind == "input-modified":
                    message += " If it is meant to work in place, give --in-place (in_place=)."
                yield KernelFault(kind, message, count, topic=f"{where} {self._name}")


@dataclass
class Lender:
    """Memory for a function that makes its own output, full of one poison.

    Left to itself, an allocator may hand back the right results of an earlier kernel.
    """

    place: Place
    fmt: Format
    count: int  # the output's elements
    second: bool
    lent: list[GuardedTensor] = field(default_factory=list)
    byte: int | None = None  # if instead the allocator itself fills memory, with this

    @property
    def is_used(self) -> bool:
        return bool(self.lent) or self.byte is not None

    @property
    def poison(self) -> Array:
        if self.byte is not None:
            return np.full(self.fmt.size, self.byte, np.uint8).view(self.fmt.dtype)
        return poisoned(self.fmt, 0, 1, second=self.second)

    def lend(self, layout: Layout) -> Any:
        buffer = np.repeat(self.poison, layout.size)
        self.lent.append(GuardedTensor(self.place, "the output", buffer, layout))
        return self.lent[-1].tensor
