"""Where an op, or a part of one, has stopped varying in any way that matters."""

import numpy as np

from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.terms import Term
from refimpl.ops.op import Op
from refimpl.ops.pieces.extents import Extent, extents_of
from refimpl.ops.pieces.forms import evaluator_of, form_of

_TINY, _HUGE = 2.0**-151, 2.0**129  # in f32, these round to zero and to infinity with room to spare
_NARROW, _VANISHED = 2.0**-44, 2.0**-600  # an extent's width: relatively, and absolutely


@np.errstate(all="ignore")
def is_flat(op: Op, low: float, high: float) -> bool:
    """Whether the true values of all f32 inputs from `low` to `high` are alike, and not ordinary.

    They are all NaN, or the same infinity or zero; or they have one sign, and are all under 2^-151
    or all over 2^129. False where that cannot be shown.
    """
    if not (root := form_of(op)):
        return False
    found = extents_of(evaluator_of(root), low, high)[root]
    if not isinstance(found, Extent):
        return found is not None
    return found.sign != 0 and (found.size.high < _TINY or found.size.low > _HUGE)


def saturated(evaluator: Evaluator, low: float, high: float) -> dict[Term, tuple[float, float]]:
    """The steps that all but keep one value over these inputs: that, and how far they stray."""
    extents, found = extents_of(evaluator, low, high), {}
    for step in evaluator.schedule.steps:
        if isinstance(own := extents[step], Extent):
            middle, width = own.low / 2 + own.high / 2, own.high - own.low
            if width < abs(middle) * _NARROW + _VANISHED:
                found[step] = middle, width
        elif own is not None:
            found[step] = float(own), 0.0
    return found
