"""One handler for each instruction: it turns the instruction into operations on scalars."""

from refimpl.frontends.spirv.handlers import (
    composites,
    conversions,
    floats,
    geometry,
    integers,
    maths,
    memory,
)
from refimpl.frontends.spirv.handlers.registry import HANDLERS, STATEMENTS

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
