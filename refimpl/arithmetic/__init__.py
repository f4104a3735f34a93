"""Every rounding in the project."""

from refimpl.arithmetic.core import SETTINGS, Arithmetic, Operand
from refimpl.arithmetic.lanes import BLOCK, flat_slice, map_blocks
from refimpl.arithmetic.observed import Observation, Observed
from refimpl.arithmetic.rounding import Rounding, narrow, widen

__all__ = [
    "BLOCK",
    "SETTINGS",
    "Arithmetic",
    "Observation",
    "Observed",
    "Operand",
    "Rounding",
    "flat_slice",
    "map_blocks",
    "narrow",
    "widen",
]
