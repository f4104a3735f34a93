"""A polynomial for each piece, with a proven bound on its distance from a term.

Callers silence NumPy's floating-point warnings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.ops.formulas.evaluation import MARGIN, Evaluator
from refimpl.ops.pieces.discs import OUTWARD, Disc, absolute_error, disc_of
from refimpl.ops.pieces.nodes import UNIT_ROUNDOFF, Nodes, chebyshev

_WANTED = 2.0**-47  # a remainder, as a share of the value, that is not worth making smaller
_USELESS = 2.0**-26  # and one that would settle hardly a lane
_NEGLIGIBLE = 2.0**-260  # far under the least f32
_STRAGGLERS = 1 / 128  # the share of pieces, as beside a zero, that may miss what is wanted
# Trial radii in steps between inputs, of which an input has 2^23 or more, unless it is subnormal.
_USUAL_RADIUS, _OTHER_RADII = 2.0**21, (2.0**19, 2.0**17, 2.0**15)
_FIXED_RADIUS = 2.0**-3  # for tiny inputs at which terms cancel, as in x - sin(x)
_NEARLY_STAND_IN = (
    2.0**48
)  # `Evaluator.values` gives stand-ins only beyond so many times f32's ends


class Places(NamedTuple):
    """Where pieces lie: the input at t is middle + t * half."""

    middle: Array  # NaN for infinities and NaN
    half: Array
    width: int

    @classmethod
    def of(cls, firsts: Array, width: int) -> "Places":
        first = F32.from_bits(firsts).astype(np.float64)
        binade = (firsts & F32.infinity_bits) >> F32.fraction_bits
        step = np.ldexp(F32.smallest_subnormal, np.maximum(binade.astype(np.int32) - 1, 0))
        half = np.copysign(step * (width / 2), first)
        return cls(np.where(np.isfinite(first), first + half, np.nan), half, width)

    @property
    def are_evenly_spaced(self) -> bool:
        """Whether there are any, all finite, and with one step between inputs."""
        return bool(np.unique(self.half).size == 1 and np.isfinite(self.middle).all())

    def take(self, pieces: Array | slice) -> "Places":
        return Places(self.middle[pieces], self.half[pieces], self.width)


def interpolate(evaluator: Evaluator, places: Places, counts: Sequence[int]) -> tuple[Array, Array]:
    """A row of coefficients for each piece, and its doubt, which covers evaluating it in float64.

    The number of coefficients is the first of the ascending `counts` that is enough.
    """
    choices = [chebyshev(count, places.width) for count in counts]
    remainders, wanted, size = _remainders(evaluator, places, choices)
    too_rough = np.count_nonzero(remainders > np.maximum(wanted, remainders[-1] * 2), axis=1)
    choice = int((too_rough <= size.size * _STRAGGLERS).argmax())
    nodes, remainder = choices[choice], remainders[choice]

    coefficients, doubt = np.zeros((size.size, counts[choice])), np.full(size.size, np.inf)
    is_useful = remainder < _USELESS * size + _NEGLIGIBLE
    if is_useful.any():
        useful = slice(None) if is_useful.all() else np.flatnonzero(is_useful)
        found, error = _through(evaluator, places.take(useful), nodes)
        if not (is_sound := error < np.inf).all():
            found[:, ~is_sound], error[~is_sound] = 0, np.inf
        coefficients[useful, : nodes.t.size] = found.T
        doubt[useful] = (error + remainder[useful]) * OUTWARD
    return coefficients, doubt


def _remainders(
    evaluator: Evaluator, places: Places, choices: Sequence[Nodes]
) -> tuple[Array, Array, Array]:
    """For each choice and piece, the most that interpolating exact values could be off by.

    Then for each piece the remainder that is wanted, and a bound on its values.
    """
    widths = 2 / places.width  # half-widths of a piece in a step between inputs
    usual = np.array([[1.0], [max(_USUAL_RADIUS * widths, 4)]])
    found, (centre, radius) = _within(evaluator, places, usual, choices)
    wanted = _WANTED * np.abs(centre) + _NEGLIGIBLE
    size = np.where(np.isnan(places.middle), np.nan, np.abs(centre) + radius[0])
    again = np.flatnonzero(~(found[len(choices) // 2] <= wanted) & (size < np.inf))
    if again.size:
        places = places.take(again)
        ratios = np.empty((len(_OTHER_RADII) + 2, again.size))
        ratios[0], ratios[-1] = 1, np.maximum(_FIXED_RADIUS / np.abs(places.half), 2)
        ratios[1:-1] = np.maximum(np.array(_OTHER_RADII)[:, None] * widths, 2)
        found[:, again] = np.fmin(found[:, again], _within(evaluator, places, ratios, choices)[0])
    return found, wanted, size


def _within(
    evaluator: Evaluator, places: Places, ratios: Array, choices: Sequence[Nodes]
) -> tuple[Array, Disc]:
    """Remainders from discs whose radii are so many half-widths of a piece; and the term's disc.

    Hermite's formula gives the remainder as an integral round the disc's edge, of the term less any
    constant, over the distance to the lane and to each node. No distance is under ratio - 1.
    """
    centre, radius = disc_of(evaluator, Disc(places.middle, ratios * np.abs(places.half)))
    radius = np.broadcast_to(radius, (len(ratios), places.middle.size))
    nearness = 1 / (ratios[1:] - 1)
    scale = radius[1:] * (ratios[1:] * nearness)
    # Raising a bound keeps it true, and keeps it from underflowing.
    bounds = (
        np.fmin.reduce(scale * np.maximum(nearness**nodes.t.size, 2.0**-600), initial=np.inf)
        * (nodes.product + 2.0**-300)
        for nodes in choices
    )
    return np.stack(list(bounds)), Disc(centre, radius)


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
    vague = np.flatnonzero(~(error <= 4 * MARGIN * np.abs(values).max(axis=0) + _NEGLIGIBLE))
    if vague.size:  # float64 cancels or overflows on the way
        values = values.copy()
        values[:, vague] = evaluator.values(x[:, vague])
        size = np.abs(values[:, vague]).max(axis=0)
        closer = 2 * MARGIN * size + F32.smallest_subnormal / _NEARLY_STAND_IN
        error[vague] = np.where(size < F32.largest * _NEARLY_STAND_IN, closer, np.inf)
    return values, error
