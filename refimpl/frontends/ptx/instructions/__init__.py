"""What each instruction does, taken literally. What ptxas changes is in `refimpl.nvidia`."""

from refimpl.frontends.ptx.instructions import (
    bits,
    comparisons,
    conversions,
    floats,
    integers,
    moves,
)

__all__ = ["bits", "comparisons", "conversions", "floats", "integers", "moves"]
