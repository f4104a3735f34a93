"""One handler for each instruction: it turns the instruction into operations on scalars."""

from refimpl.spirv.handlers import (
    composites,
    conversions,
    floats,
    geometry,
    integers,
    maths,
    memory,
)
from refimpl.spirv.handlers.registry import HANDLERS, STATEMENTS

__all__ = [
    "HANDLERS",
    "STATEMENTS",
    "composites",
    "conversions",
    "floats",
    "geometry",
    "integers",
    "maths",
    "memory",
]
