"""The maths that a driver's library would supply."""

import numpy as np

from refimpl.bits import Array
from refimpl.models.base import Setting
from refimpl.models.builtins import call_builtin
from refimpl.ops import rounded
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.catalogue.library import FUNCTIONS, SUPPLIED, TAKE_AN_INTEGER, divide_to_nearest

__all__ = ["CATALOGUED", "FUNCTIONS", "SUPPLIED", "TAKE_AN_INTEGER", "divide_to_nearest", "supply"]

CATALOGUED = ()


def supply(name: str, setting: Setting, *operands: Array) -> Array:
    """A library function of lanes or of uniform values. Integer operands have a sign."""
    if CATALOGUE.get(name) is FUNCTIONS[name]:
        return call_builtin(name, np.asarray(operands[0]), setting)
    spread = np.broadcast_arrays(*operands)
    lanes = [x.ravel().view(f"i{x.itemsize}" if x.dtype.kind == "u" else x.dtype) for x in spread]
    result = rounded(FUNCTIONS[name], lanes, flushes=setting.arithmetic.flushes)
    return result.reshape(spread[0].shape)
