"""An op's true values over runs of consecutive f32 inputs, without evaluating it at each one.

`fitting` has the entry points for values, and `flatness` the one for inputs that need none.
"""

from refimpl.ops.pieces.fitting import ROW, Pieces, fit, polynomials
from refimpl.ops.pieces.flatness import is_flat

__all__ = ["ROW", "Pieces", "fit", "is_flat", "polynomials"]
