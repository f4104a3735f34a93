"""Wrong ways to index a buffer."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from refimpl.bits import Array
from refimpl.layout import Layout

Addressing: TypeAlias = Callable[[Array], Array]  # from flat indices to places in the buffer

REVERSED = "in reverse order"


class Indexing(NamedTuple):
    text: str
    places: Addressing
    variety: str = ""
    verb: str = "read and written"  # what is done with these places


def strided(layout: Layout, strides: Sequence[int], offset: int) -> Addressing:
    def place(index: Array) -> Array:
        axes = zip(np.unravel_index(index, layout.shape), strides, strict=True)
        return np.asarray(offset + sum(at * stride for at, stride in axes))

    return place


def other_strides(layout: Layout) -> Iterator[Indexing]:
    own, dense = layout.strides, Layout(layout.shape).strides
    if layout.offset:
        yield Indexing(f"as if the offset {layout.offset} were 0", strided(layout, own, 0))
    others = [dense]
    for axis in range(len(own) - 1):
        others.append((*own[:axis], own[axis + 1] * layout.shape[axis + 1], *own[axis + 1 :]))
    for strides in dict.fromkeys(others):
        for offset in dict.fromkeys([layout.offset, 0]) if strides != own else ():
            text = f"as if the strides {list(own)} were {list(strides)}"
            also = "" if offset == layout.offset else " and the offset 0"
            yield Indexing(text + also, strided(layout, strides, offset), "a stride is ignored")


def other_orders(layout: Layout) -> Iterator[Indexing]:
    def swapped(mask: int) -> Addressing:
        return lambda index: layout.positions(
            np.where(index ^ mask < layout.count, index ^ mask, index)
        )

    if len(layout.shape) > 1:
        transposed = Layout(layout.shape[::-1]).strides[::-1]
        yield Indexing("in transposed order", strided(layout, transposed, layout.offset))
    yield Indexing(REVERSED, lambda index: layout.positions(layout.count - 1 - index))
    for step in (1, -1, 2, -2, 3, -3, 4, -4, 8, -8):
        text = f"{abs(step)} too {'late' if step > 0 else 'early'} in the buffer"
        yield Indexing(text, strided(layout, layout.strides, layout.offset + step))
    for mask in (1, 2, 3, 4, 7):
        yield Indexing(f"with the lanes of each vector exchanged (index XOR {mask})", swapped(mask))


def some_of(indices: Array, most: int) -> Array:
    """At an uneven pace, which keeps in step with no row and no pattern of inputs."""
    if indices.size <= most:
        return indices
    return indices[np.unique((np.arange(most) * 0.6180339887 % 1 * indices.size).astype(np.intp))]
