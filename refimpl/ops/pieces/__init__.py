"""An op's true values over runs of consecutive f32 inputs, without evaluating it at each one.

`fitting` has the entry points for values, and `extents` the one for inputs that need none.
"""

from refimpl.ops.pieces.extents import is_flat
from refimpl.ops.pieces.fitting import ROW, Pieces, fit, polynomials

__all__ = ["ROW", "Pieces", "fit", "is_flat", "polynomials"]
