"""Binades: the values that share a sign and an exponent, or for integers a sign and a length."""

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format


def binade_count(fmt: Format) -> int:
    return 1 << (fmt.width - fmt.fraction_bits) if fmt.is_float else 2 * fmt.width + 1


def binades_of(x: Array, fmt: Format) -> Array:
    """Each value's binade. They are numbered in the order of the values."""
    if fmt.is_float:
        return fmt.rank(x) >> fmt.fraction_bits
    fraction, length = np.frexp(x.astype(np.float64))
    return np.asarray(fmt.width + np.where(fraction < 0, -length, length))


def binade_ends(binade: int, fmt: Format) -> tuple[int, int]:
    """The bits of the least and the greatest value in a binade, NaNs left out."""
    if fmt.is_float:
        first = binade << fmt.fraction_bits
        ends = as_uint(fmt.unrank([first, first | fmt.fraction_mask])).tolist()
        low, high = (
            end & fmt.sign_mask | min(end & fmt.magnitude_mask, fmt.last_bits) for end in ends
        )
        return low, high
    size = 1 << abs(binade - fmt.width)
    low, high = (size // 2, size - 1) if binade >= fmt.width else (1 - size, -size // 2)
    return max(low, int(fmt.lowest)) % (1 << fmt.width), high % (1 << fmt.width)
