"""ACL's Window: the part of a tensor that one call of a kernel covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from refimpl.errors import InputError

MAX_DIMENSIONS = 6


class Dimension(NamedTuple):
    """The coordinates from `start` up to, but not including, `end`."""

    start: int = 0
    end: int = 1
    step: int = 1


@dataclass(frozen=True, init=False)
class Window:
    """Six dimensions in ACL's order: X, the row, comes first, so it is NumPy's last axis.

    Each is (start, end) or (start, end, step). Those left out are (0, 1, 1).
    """

    dimensions: tuple[Dimension, ...]

    def __init__(self, *dimensions: Sequence[int]) -> None:
        if len(dimensions) > MAX_DIMENSIONS:
            raise InputError(f"a window has {MAX_DIMENSIONS} dimensions, not {len(dimensions)}")
        unused = [Dimension()] * (MAX_DIMENSIONS - len(dimensions))
        object.__setattr__(self, "dimensions", (*map(_dimension, dimensions), *unused))

    def __getitem__(self, dimension: int) -> Dimension:
        if not _is_whole(dimension) or not 0 <= dimension < MAX_DIMENSIONS:
            raise InputError(f"a window's dimensions are 0 (X) to 5, not {dimension!r}")
        return self.dimensions[dimension]

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self.dimensions)

    def with_range(self, dimension: int, start: int, end: int) -> "Window":
        """The same window, but for one dimension's start and end."""
        changed = (start, end, self[dimension].step)
        return Window(*(changed if i == dimension else old for i, old in enumerate(self)))

    def split(self, dimension: int, parts: int, *, spread: bool = False) -> list["Window"]:
        """Cut one dimension into `parts` windows, some of which may be empty.

        As in v19.08, the last takes the whole remainder. With `spread`, as in v24.11, the first
        few take one more iteration each.
        """
        if not _is_whole(parts) or parts < 1:
            raise InputError(f"a window splits into 1 or more parts, not {parts!r}")
        start, end, step = self[dimension]
        each, remainder = divmod((end - start) // step, parts)
        if spread:
            counts = [each + 1] * remainder + [each] * (parts - remainder)
        else:
            counts = [each] * (parts - 1) + [each + remainder]
        cuts = accumulate((count * step for count in counts), initial=start)
        return [self.with_range(dimension, low, high) for low, high in pairwise(cuts)]


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _dimension(given: Sequence[int]) -> Dimension:
    if not (isinstance(given, Sequence) and len(given) in (2, 3) and all(map(_is_whole, given))):
        raise InputError(f"a dimension is whole numbers (start, end[, step]), not {given!r}")
    dimension = Dimension(*map(int, given))
    start, end, step = dimension
    if step < 1 or end < start or (end - start) % step:
        raise InputError(f"{dimension} must reach its end from its start in whole, positive steps")
    return dimension
