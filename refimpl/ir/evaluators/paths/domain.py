"""What a kind of value must offer in order to be run through a kernel."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from refimpl.bits import Array
from refimpl.ir.routine import DType, Operation

# An array, or tuples of them nested to any depth. Lanes lie along the last axis, which is missing
# or has length 1 if all lanes agree. In every domain, a typed array stands for just those bits.
Lanes: TypeAlias = Any


def taken(value: Lanes, at: Array) -> Lanes:
    """The value in some of its lanes."""
    if isinstance(value, tuple):
        parts = [taken(each, at) for each in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if isinstance(value, np.ndarray) and value.ndim and value.shape[-1] > 1:
        return value.take(at, axis=-1)
    return value


class Domain(ABC):
    """`origins` says of each lane which of the run's first lanes it is, or was copied from."""

    @abstractmethod
    def apply(self, operation: Operation, dtype: DType, origins: Array, *operands: Lanes) -> Lanes:
        """The result of a self-contained operation."""

    @abstractmethod
    def ways(self, condition: Lanes) -> tuple[Array, Array]:
        """Where it may hold, and where it may not."""

    @abstractmethod
    def merged(self, first: Lanes, in_first: Array, second: Lanes, in_second: Array) -> Lanes:
        """One value in some lanes and another in others. Where both count, either may be meant."""

    @abstractmethod
    def address(self, value: Lanes) -> tuple[Array, Array]:
        """Its bits, and where they are uncertain."""

    @abstractmethod
    def alone(self, origin: int) -> "Domain":
        """The same, for a run that has just this one of its lanes."""

    def element(self, bits: Array) -> Lanes:
        """The value of what is read from a buffer of elements."""
        return bits

    def halves(self, operation: Operation, result: Lanes) -> tuple[Array, Lanes, Lanes] | None:
        """Where a result is better followed as two cases, and the value in each."""
        return None

    def sides(self, operation: Operation, x: Lanes, y: Lanes) -> tuple[Array, Lanes, Lanes] | None:
        """The same for `x`, which is about to be compared with `y`."""
        return None
