"""Where on the number line some pieces lie."""

from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32


class Places(NamedTuple):
    """The input at t, which runs from -1 up to 1, is middle + t * half."""

    middle: Array  # NaN for infinities and NaN
    half: Array
    width: int

    @classmethod
    def of(cls, firsts: Array, width: int) -> "Places":
        first = F32.from_bits(firsts).astype(np.float64)
        binade = (firsts & F32.infinity_bits) >> F32.fraction_bits
        step = np.ldexp(F32.smallest_subnormal, np.maximum(binade.astype(np.int32) - 1, 0))
        half = np.copysign(step * (width / 2), first)
        return cls(np.where(np.isfinite(first), first + half, np.nan), half, width)

    @property
    def step(self) -> Array:
        """From one input to the next."""
        return self.half * (2 / self.width)

    @property
    def are_evenly_spaced(self) -> bool:
        """Whether there are any, all finite, and with one step."""
        return bool(np.unique(self.half).size == 1 and np.isfinite(self.middle).all())

    def take(self, pieces: Array | slice) -> "Places":
        return Places(self.middle[pieces], self.half[pieces], self.width)
