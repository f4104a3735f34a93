"""A polynomial for each piece, with a proven bound on its distance from a term.

Callers silence NumPy's floating-point warnings.
"""

from collections.abc import Sequence

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.ops.formulas.evaluation import MARGIN, Evaluator
from refimpl.ops.pieces.discs import OUTWARD, absolute_error
from refimpl.ops.pieces.nodes import UNIT_ROUNDOFF, Nodes, chebyshev
from refimpl.ops.pieces.places import Places
from refimpl.ops.pieces.remainders import NEGLIGIBLE, remainders_of

_STRAGGLERS = 1 / 128  # the share of pieces, as beside a zero, that may miss what is wanted
_LEAST_STAND_IN = F32.largest * 2.0**48  # no smaller result of `Evaluator.values` is one


def interpolate(evaluator: Evaluator, places: Places, counts: Sequence[int]) -> tuple[Array, Array]:
    """A row of coefficients for each piece, and its doubt, which covers evaluating it in float64.

    The number of coefficients is the least of the ascending `counts` that is enough.
    """
    choices = [chebyshev(count, places.width) for count in counts]
    remainders, size = remainders_of(evaluator, places, choices), places.middle.size
    too_rough = remainders.bounds > np.maximum(remainders.wanted, remainders.bounds[-1] * 2)
    choice = int((np.count_nonzero(too_rough, axis=1) <= size * _STRAGGLERS).argmax())
    nodes, remainder = choices[choice], remainders.bounds[choice]

    coefficients, doubt = np.zeros((size, counts[choice])), np.full(size, np.inf)
    if (is_useful := remainder < remainders.useless).any():
        useful = slice(None) if is_useful.all() else np.flatnonzero(is_useful)
        found, error = _through(evaluator, places.take(useful), nodes)
        if not (is_sound := error < np.inf).all():
            found[:, ~is_sound], error[~is_sound] = 0, np.inf
        coefficients[useful, : nodes.t.size] = found.T
        doubt[useful] = (error + remainder[useful]) * OUTWARD
    # The remainder's bound is loose, so the last coefficients often turn out to be needless.
    for count in counts[:choice]:
        rest = np.abs(coefficients.T[count:], order="C").sum(axis=0) * OUTWARD
        if (rest <= np.fmax(remainders.wanted, doubt / 4)).all():
            return coefficients[:, :count].copy(), doubt + rest
    return coefficients, doubt


def _through(evaluator: Evaluator, places: Places, nodes: Nodes) -> tuple[Array, Array]:
    """A column of coefficients for each piece, and what errors and roundings may add."""
    values, error = _values(evaluator, places.middle + nodes.t[:, None] * places.half)
    # Differences from one value are small, and so then is what solving for coefficients loses.
    level = values[nodes.t.size // 2]
    rises = values - level
    coefficients = nodes.to_coefficients @ rises
    coefficients[0] += level
    evaluating = np.abs(coefficients).sum(axis=0) * (2 * nodes.t.size * UNIT_ROUNDOFF)
    solving = np.abs(rises).max(axis=0) * nodes.rounding
    return coefficients, error * nodes.lebesgue + solving + evaluating + 2.0**-1000


def _values(evaluator: Evaluator, x: Array) -> tuple[Array, Array]:
    """The term at a column of f32 inputs for each piece, and the worst error in each column."""
    found = evaluator.estimate([x.ravel()], F32.precision)
    values = found.value.reshape(x.shape)
    error = absolute_error(found).reshape(x.shape).max(axis=0)
    vague = np.flatnonzero(~(error <= 4 * MARGIN * np.abs(values).max(axis=0) + NEGLIGIBLE))
    if vague.size:  # float64 cancels or overflows on the way
        values = values.copy()
        values[:, vague] = evaluator.values(x[:, vague])
        size = np.abs(values[:, vague]).max(axis=0)
        # Those are good to a share of an ULP, which stops shrinking among the subnormals.
        closer = 4 * MARGIN * np.maximum(size, F32.smallest_normal)
        error[vague] = np.where(size < _LEAST_STAND_IN, closer, np.inf)
    return values, error
