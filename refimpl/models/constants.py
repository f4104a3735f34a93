"""Writing a kernel's constants and thresholds exactly."""

import numpy as np

from refimpl.formats import Format

hex_float = float.fromhex


def hex_floats(text: str) -> tuple[float, ...]:
    return tuple(map(hex_float, text.split()))


def above(x: float, fmt: Format) -> float:
    """The first input for which `> x` holds."""
    return float(np.nextafter(fmt.dtype.type(x), fmt.dtype.type(np.inf)))


def both_signs(*magnitudes: float) -> tuple[float, ...]:
    return (*magnitudes, *(-x for x in magnitudes))
